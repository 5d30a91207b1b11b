"""Two KCs take credit for the same answers. `kc` is the one to keep on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.bars import Bar, share_bar
from beadtrace.auditing.detectors.chance import p_of_at_least
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import Detector, Results
from beadtrace.auditing.detectors.edit_findings import (
    commonest_steps,
    edit_search,
    gain_from,
    in_whole_workspace,
)
from beadtrace.auditing.detectors.finding import Finding, Tested
from beadtrace.auditing.edits.copies import Copy
from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.edits.search import Overlap, Search, Suggestion

_ONE_DECISION = "One mastery decision would rest on each body of evidence, where now two do."


class Thresholds(NamedTuple):
    # Of the attempts at either KC, those that credit both. No test can tell such KCs apart.
    inseparable: float = 0.95


def find(context: Context, thresholds: Thresholds) -> Results:
    search = context.shared(edit_search)
    yield Tested(len(search.overlaps) + len(search.copies))
    twins = [each for each in search.overlaps if each.both >= thresholds.inseparable * each.either]
    for overlap in twins:
        yield _twins(context, search, overlap)
    told = {frozenset(overlap[:2]) for overlap in twins}
    for removal in search.removals:
        if {*removal.edit.kcs, removal.detail} not in told:
            yield _second_tag(context, search, removal)
    for copy in search.copies:
        yield from _copied(context, search, copy)


def _twins(context: Context, search: Search, overlap: Overlap) -> Finding:
    kc, twin, both, either = overlap
    bars = [share_bar(name, both, len(search.kcs[name]), True) for name in (kc, twin)]
    edit, steps = in_whole_workspace(context, Edit.merge((kc, twin), kc))
    return Finding(
        kc=kc,
        related_kc=twin,
        p_value=p_of_at_least(both, either, 0.5),
        evidence=f"{bars[1].value:.0%} of the attempts at “{twin}” also credit “{kc}”, and "
        f"{bars[0].value:.0%} the other way round. An answer moves both, so the tutor cannot tell "
        "which a student lacks.",
        action=f"Keep one of “{kc}” and “{twin}”, or add steps that need each without the other.",
        gain=gain_from(context, None, waived=twin),
        benefit=_ONE_DECISION,
        steps=steps,
        edit=edit,
        measure="Share of attempts that credit both KCs",
        bars=bars,
    )


def _second_tag(context: Context, search: Search, removal: Suggestion) -> Finding:
    kc, (extra,) = removal.detail, removal.edit.kcs
    bars = [share_bar(name, len(removal.rows), len(search.kcs[name]), True) for name in (kc, extra)]
    edit, steps = in_whole_workspace(context, removal.edit)
    which = commonest_steps(search.answers, removal.rows) or "those steps"
    return Finding(
        kc=kc,
        related_kc=extra,
        p_value=removal.p_value,
        evidence=f"{bars[1].value:.0%} of the attempts at “{extra}” also credit “{kc}”. Answers "
        f"are predicted better when those count toward “{kc}” alone.",
        action=f"Remove “{extra}” from {which}.",
        gain=gain_from(context, removal.verdict),
        benefit=_ONE_DECISION,
        steps=steps,
        edit=edit,
        measure="Share of attempts that credit both KCs",
        bars=bars,
    )


def _copied(context: Context, search: Search, copy: Copy) -> Iterator[Finding]:
    rows = search.kcs[copy.kc]
    if copy.period is None:
        where = f"The answers on “{copy.kc}” that follow one on “{copy.source}” repeat it"
    elif copy.period == 1:
        where = f"A student's run of answers on “{copy.kc}” repeats that on “{copy.source}”"
    else:
        places = ", ".join(str(copy.phase + 1 + turn * copy.period) for turn in range(3))
        where = (
            f"Opportunities {places} and so on of “{copy.kc}” are the step of “{copy.source}”, "
            "credited a second time"
        )
    if len(copy.rows) == len(rows):
        gain = gain_from(context, None, waived=copy.kc)
    else:
        rest = np.setdiff1d(rows, copy.rows, assume_unique=True)
        gain = gain_from(context, search.scorer.verdict([rows], [copy.rows, rest]))
        if copy.period and not gain.nats:  # The place in the list is then only a guess.
            return
    same = share_bar("The same outcome", copy.same, copy.pairs, flagged=True)
    yield Finding(
        kc=copy.source,
        related_kc=copy.kc,
        p_value=min(
            1.0, len(search.kcs) ** 2 * p_of_at_least(copy.same, copy.pairs, copy.by_chance)
        ),
        evidence=f"{where}: {same.value:.0%} of {copy.pairs:,} pairs of answers are the same, "
        f"where chance would give {copy.by_chance:.0%}.",
        action=f"Remove the second tag, “{copy.kc}”, from the steps of “{copy.source}”.",
        gain=gain,
        benefit=_ONE_DECISION,
        measure="Share of pairs of answers",
        bars=[same, Bar("Expected of two different steps", copy.by_chance)],
    )


DETECTOR = Detector(
    kind="double_credit",
    title="Two KCs take credit for the same steps",
    thresholds=Thresholds(),
    find=find,
    one_fix=True,
    retires_related_kc=True,
)
