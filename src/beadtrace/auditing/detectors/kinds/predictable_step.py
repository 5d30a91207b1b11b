"""An earlier step gives the answer away: it predicts this one better than the KC's history does."""

import numpy as np

from beadtrace.auditing.detectors.bars import Bar, share_bar
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import (
    ORDER_ACROSS_KCS,
    PRACTISED_KCS,
    Detector,
    Results,
)
from beadtrace.auditing.detectors.edit_findings import (
    commonest_steps,
    edit_search,
    gain_from,
    in_whole_workspace,
)
from beadtrace.auditing.detectors.finding import Finding, Tested
from beadtrace.auditing.edits.dependence import Dependence, Thresholds, find_dependence
from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.edits.search import Search


def find(context: Context, thresholds: Thresholds) -> Results:
    search = context.shared(edit_search)
    found, examined = find_dependence(search.scorer, search.facts, thresholds)
    names, copied = [*search.kcs, None], {copy.kc for copy in search.copies}
    yield Tested(len(search.practised))
    for each in found:
        if names[each.kc] not in copied:
            p_value = each.verdict.p_value(examined / max(len(search.practised), 1))
            yield _finding(context, search, each, names[each.kc], p_value)


def _finding(
    context: Context, search: Search, found: Dependence, kc: str | None, p_value: float
) -> Finding:
    answers, bars = search.answers, []
    for label, outcome in ("a right answer", True), ("a wrong answer", False):
        rows = found.later[answers.correct[found.earlier] == outcome]
        bars += [
            share_bar(f"After {label}", answers.correct[rows].sum(), len(rows), flagged=True),
            Bar(f"Expected after {label}", float(answers.chance[rows].mean())),
        ]
    lag = int(np.median(found.later - found.earlier))
    before = commonest_steps(answers, found.earlier, most=2)
    before = before or ("the step before" if lag == 1 else f"the step {lag} before")
    which = commonest_steps(answers, found.later) or "these steps"
    steps = None
    if kc is not None:
        steps = in_whole_workspace(context, Edit.remove_tag(kc, search.steps(found.later))).steps
    return Finding(
        kc=kc,
        p_value=p_value,
        evidence=f"Students are right on {which} {bars[0].value:.0%} of the time after a right "
        f"answer on {before}, and {bars[2].value:.0%} after a wrong one ({len(found.later):,} "
        f"pairs). Ability and difficulty would give {bars[1].value:.0%} and {bars[3].value:.0%}. "
        f"Such steps are {found.share:.0%} of the attempts {'at this' if kc else 'without a'} KC.",
        action=f"Stop crediting {which}, or redesign so that a fresh decision is needed.",
        gain=gain_from(context, found.verdict, waived=kc if found.share > 0.9 else None),
        benefit="Mastery would no longer rest on answers that repeat an earlier one.",
        steps=steps,
        measure="Share right on the later step",
        bars=bars,
    )


DETECTOR = Detector(
    kind="predictable_step",
    title="An earlier step gives the answer away",
    needs=(PRACTISED_KCS, ORDER_ACROSS_KCS),
    thresholds=Thresholds(),
    find=find,
    one_fix=True,
    causes=("duplicate_kc", "merged_kc"),
    imitates=("degenerate_fit", "no_learning", "too_hard", "wheel_spinning"),
)
