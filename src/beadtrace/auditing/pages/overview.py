"""What can be said across workspaces."""

from collections import defaultdict
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import polars as pl

from beadtrace.auditing.grouping import grouped
from beadtrace.auditing.pages.briefs import IS_CLEAR, Brief, auc_columns
from beadtrace.auditing.pages.figures import histogram, scatter, trend
from beadtrace.auditing.pages.findings import SINCE, Findings, to_fix
from beadtrace.auditing.selection.tables import HIGH
from beadtrace.auditing.tables import SHORT_LIST, Row
from beadtrace.evaluation.intervals import SIGNIFICANCE

LARGEST_GAPS = 20
_TRENDS = {"error_rate": "Errors", "high": "High findings", "avoidable_errors": "Avoidable errors"}


class CommonFault(NamedTuple):
    """A kind of fault, and the workspaces that have it."""

    title: str
    briefs: list[Brief]
    high: int  # In how many of them it is of high severity.


class Group(NamedTuple):
    """The workspaces that share one value of an attribute, such as one course."""

    name: str
    workspaces: int
    largest: list[Brief]  # Its members among the largest gaps.
    median_gap: float


class Grouping(NamedTuple):
    """The workspaces grouped by one attribute, with where the largest AUC gaps are among them."""

    attribute: str
    groups: list[Group]  # The one with the most surprising share of the largest gaps first.
    measured: int
    largest: int
    beyond_chance: bool  # Of the first group's share.


def overview(shown: Findings, briefs: list[Brief], href: Callable[[Brief], str]) -> dict[str, Any]:
    """Return a dict of the template values for the part of the report that covers all workspaces.

    That is the findings to fix first, the ranking, the charts and the table of workspaces. `href`
    gives the address of a workspace's own page.
    """
    tables = shown.tables
    history = tables.details["history"].to_dicts()
    points = [brief.row | {"href": href(brief)} for brief in briefs]
    rates = [rate for rate in ("failure_rate", "quit_rate") if any(row[rate] for row in points)]
    # The charts leave out a rate of too few students, as the quartiles in their captions do.
    judged = [row | {rate: row[f"judged_{rate}"] for rate in rates} for row in points]
    charted = [rate for rate in rates if any(row[rate] for row in judged)]
    has_gaps = any(brief.row["auc_gap"] is not None for brief in briefs)
    return {
        "title": "What to fix first",
        "first_to_fix": shown.first_to_fix(),
        "more_to_fix": max(to_fix(tables.findings).height - SHORT_LIST, 0),
        "hardest_steps": shown.hardest_steps(),
        "is_small": shown.is_small,
        "since": shown.since_last_run(),
        "history": history,
        "notes": tables.notes,
        "trends": {name: trend(history, column) for column, name in _TRENDS.items() if history[1:]},
        "SHORT_LIST": SHORT_LIST,
        "SINCE": SINCE,
        "brief_named": {brief.name: brief for brief in briefs},
        "summary": tables.summary,
        "briefs": briefs,
        "href": href,
        "ranked": [brief for brief in briefs if brief.row["priority"] is not None],
        "rates": rates,
        "has_gaps": has_gaps,
        "scales": scales([row for row in points if row["priority"] is not None]),
        "histograms": {rate: histogram(judged, rate) for rate in charted},
        "gap_against": {
            "failure_rate": "failure_rate" in charted
            and scatter(judged, "auc_gap", "failure_rate"),
            "attempts": scatter(points, "attempts", "auc_gap"),
        },
        "slice_means": slice_means(tables.details["slices"]),
        "common_faults": common_faults(briefs),
        "groupings": groupings(briefs),
        "aucs": auc_columns(tables),
        "remapped": "remap_auc_gap" in tables.workspaces,
    }


def scales(ranked: list[Row]) -> dict[str, tuple[float, float]]:
    """Return the lowest and highest value for the bars of rates, and for those of AUC gaps.

    They are pairs in a dict, under "rate" and "gap". All the `ranked` workspaces share these
    ranges, so that their bars can be compared.
    """

    def values(*columns: str) -> list[float]:
        return [row[column] or 0.0 for row in ranked for column in columns]

    gaps = values("gap_low", "gap_high")
    return {
        "rate": (0.0, max([0.1, *values("failure_high", "quit_high")])),
        "gap": (min([0.0, *gaps]), max([0.05, *gaps])),
    }


def slice_means(slices: pl.DataFrame) -> list[Row]:
    """Average the metrics of each group of students, such as a class, over the workspaces.

    Returns a dict for each group and metric, whose `value` is the mean weighted by students. Each
    also counts the workspaces in which the group was clearly `higher` or `lower` than the other
    students.
    """
    clear = pl.col("difference").filter(IS_CLEAR)
    return (
        slices.group_by("slice", "metric", maintain_order=True)
        .agg(
            workspaces=pl.len(),
            value=pl.col("value").dot("students") / pl.sum("students"),
            tested=pl.count("q_value"),
            higher=(clear > 0).sum(),
            lower=(clear < 0).sum(),
        )
        .to_dicts()
    )


def common_faults(briefs: list[Brief]) -> list[CommonFault]:
    """List a `CommonFault` for each kind of fault, with the workspaces that have it.

    The kind that is most often of high severity comes first.
    """
    pairs = ((finding, brief) for brief in briefs for finding in brief.faults)
    faults = []
    for title, own in sorted(grouped(pairs, lambda pair: pair[0]["title"]).items()):
        grave = [brief for finding, brief in own if finding["severity"] == HIGH]
        mild = [brief for finding, brief in own if finding["severity"] != HIGH]
        faults.append(CommonFault(title, grave + mild, len(grave)))
    return sorted(faults, key=lambda fault: (-fault.high, -len(fault.briefs)))


def groupings(briefs: list[Brief]) -> list[Grouping]:
    """Test whether the largest AUC gaps cluster in one group of workspaces, such as one course.

    Returns a `Grouping` for each attribute that divides the workspaces, the most clustered first.
    """
    measured = [brief for brief in briefs if brief.row["gap_rank"] is not None]
    measured.sort(key=lambda brief: brief.row["gap_rank"])
    leading = measured[: min(LARGEST_GAPS, len(measured) // 3)]
    largest = {brief.name for brief in leading if brief.has_gap and brief.row["gap_low"] > 0}
    members: dict[str, dict[str, list[Brief]]] = defaultdict(lambda: defaultdict(list))
    for brief in measured:
        for attribute, value in brief.attributes.items():
            members[attribute][value].append(brief)
    dividing = {name: groups for name, groups in members.items() if 1 < len(groups) < len(measured)}
    comparisons = sum(map(len, dividing.values()))

    def chance(group: Group) -> float:
        return chance_of_at_least(len(group.largest), group.workspaces, len(largest), len(measured))

    def summed_up(name: str, own: list[Brief]) -> Group:
        gap = median(brief.row["auc_gap"] for brief in own)
        return Group(name, len(own), [brief for brief in own if brief.name in largest], gap)

    found = []
    for attribute, named in dividing.items():
        groups = [summed_up(name, own) for name, own in named.items()]
        groups.sort(key=lambda group: (chance(group), -group.median_gap))
        beyond_chance = chance(groups[0]) * comparisons < SIGNIFICANCE
        found.append(Grouping(attribute, groups, len(measured), len(largest), beyond_chance))
    return sorted(found, key=lambda grouping: chance(grouping.groups[0]))


def chance_of_at_least(hits: int, members: int, drawn: int, total: int) -> float:
    """Return the chance that `drawn` random workspaces include `hits` or more of a group.

    The group has `members` of the `total` workspaces, and the draws are without replacement.
    """
    from scipy.stats import hypergeom  # Slow to import, and most audits have no groups.

    return float(hypergeom.sf(hits - 1, total, members, drawn))
