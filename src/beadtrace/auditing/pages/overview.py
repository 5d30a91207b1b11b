"""What can be said across workspaces."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import comb
from statistics import median

from beadtrace.auditing.pages.briefs import Brief

LARGEST_GAPS = 20


@dataclass(frozen=True)
class CommonFault:
    kind: str
    briefs: list[Brief]
    high: int  # In how many of them it is of high severity.
    kcs: list[tuple[str, int]]  # The KCs that have it in several workspaces, and in how many.


@dataclass(frozen=True)
class Group:
    name: str
    workspaces: int
    largest: list[Brief]  # Its members among the largest gaps.
    median_gap: float


@dataclass(frozen=True)
class Grouping:
    attribute: str
    groups: list[Group]  # The one with the most surprising share of the largest gaps first.
    measured: int
    largest: int
    beyond_chance: bool  # Of the first group's share.


def title(briefs: list[Brief]) -> str:
    if len(briefs) == 1:
        return "What to change in this workspace"
    if any(brief.row["priority"] is not None for brief in briefs):
        return "Where to redesign first"
    return "These workspaces cannot be ranked"


def scales(briefs: list[Brief]) -> dict[str, tuple[float, float]]:
    """The ends of the bars of each metric, shared so that workspaces can be compared."""

    def values(*columns: str) -> list[float]:
        ranked = (brief.row for brief in briefs if brief.row["priority"] is not None)
        return [row[column] or 0.0 for row in ranked for column in columns]

    gaps = values("gap_low", "gap_high")
    return {
        "failure": (0.0, max([0.1, *values("failure_high")])),
        "gap": (min([0.0, *gaps]), max([0.05, *gaps])),
    }


def points(briefs: list[Brief]) -> dict[str, list[object]]:
    """The columns that the portfolio's charts draw."""
    drawn = ("workspace", "priority", "attempts", "auc_gap", "failure_rate")
    return {
        **{name: [brief.row[name] for brief in briefs] for name in drawn},
        "anchor": [brief.anchor for brief in briefs],
    }


def common_faults(briefs: list[Brief]) -> list[CommonFault]:
    grave: dict[str, list[Brief]] = defaultdict(list)
    mild: dict[str, list[Brief]] = defaultdict(list)
    kcs: dict[str, Counter[str]] = defaultdict(Counter)
    for brief in briefs:
        for findings in brief.by_kind:
            kcs[findings[0]["kind"]].update(sorted({f["kc"] for f in findings} - {None}))
        for finding in brief.faults:
            (grave if finding["severity"] == "high" else mild)[finding["kind"]].append(brief)
    faults = [
        CommonFault(kind, grave[kind] + mild[kind], len(grave[kind]), _recurring(kcs[kind]))
        for kind in sorted({*grave, *mild})
    ]
    return sorted(faults, key=lambda fault: (-fault.high, -len(fault.briefs)))


def _recurring(kcs: Counter[str]) -> list[tuple[str, int]]:
    """Where every workspace numbers its KCs alike, a name recurs a little by chance."""
    least = max(3, kcs.total() / 4)
    return [(kc, workspaces) for kc, workspaces in kcs.most_common(2) if workspaces >= least]


def groupings(briefs: list[Brief]) -> list[Grouping]:
    """The largest gaps by each attribute that sorts workspaces into groups."""
    measured = [brief for brief in briefs if brief.row["gap_rank"] is not None]
    measured.sort(key=lambda brief: brief.row["gap_rank"])
    leading = measured[: min(LARGEST_GAPS, len(measured) // 3)]
    largest = {brief.anchor for brief in leading if brief.has_gap and brief.row["gap_low"] > 0}
    members: dict[str, dict[str, list[Brief]]] = defaultdict(lambda: defaultdict(list))
    for brief in measured:
        for attribute, value in brief.attributes.items():
            members[attribute][value].append(brief)
    dividing = {
        attribute: groups
        for attribute, groups in members.items()
        if 1 < len(groups) < len(measured)
    }
    comparisons = sum(map(len, dividing.values()))

    def chance(group: Group) -> float:
        return chance_of_at_least(len(group.largest), group.workspaces, len(largest), len(measured))

    found = []
    for attribute, named in dividing.items():
        groups = [
            Group(
                name,
                len(group),
                [brief for brief in group if brief.anchor in largest],
                median(brief.row["auc_gap"] for brief in group),
            )
            for name, group in named.items()
        ]
        groups.sort(key=lambda group: (chance(group), -group.median_gap))
        beyond_chance = chance(groups[0]) * comparisons < 0.05
        found.append(Grouping(attribute, groups, len(measured), len(largest), beyond_chance))
    return sorted(found, key=lambda grouping: chance(grouping.groups[0]))


def chance_of_at_least(hits: int, members: int, drawn: int, total: int) -> float:
    """The chance that `drawn` workspaces picked at random hold this many of a group's members."""
    ways = (comb(members, k) * comb(total - members, drawn - k) for k in range(hits, drawn + 1))
    return sum(ways) / comb(total, drawn)
