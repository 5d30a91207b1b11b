"""One KC hides different skills: splitting it predicts held-out students better."""

import numpy as np

from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector, Results
from beadtrace.auditing.detectors.edit_findings import (
    commonest_steps,
    edit_search,
    error_bar,
    follow_bars,
    gain_from,
    in_whole_workspace,
)
from beadtrace.auditing.detectors.finding import Finding, NotAssessed, Tested
from beadtrace.auditing.edits.parts import Basis
from beadtrace.auditing.edits.search import Search, Suggestion

_PARTS = {
    Basis.STEP_WORD: "the steps with “{}” in their name",
    Basis.STEP_NAME: "the steps named “{}”",
    Basis.STEP_SHAPE: "the steps named like “{}”",
    Basis.PROBLEM: "the steps of problems with “{}” in their name",
    Basis.ONE_STEP: "“{}”",
    Basis.POSITION: "the steps that come {}",
    Basis.NEIGHBOUR: "the steps that mostly come {}",
    Basis.TOGETHER: "the steps that are practised {}",
    Basis.PERIOD: "{} and so on",
    Basis.LEARNING: "a group of steps whose answers go together",
    Basis.DIFFICULTY: "the harder steps",
}


def find(context: Context, _: tuple[()]) -> Results:
    search = context.shared(edit_search)
    if not search.answers.names_steps:
        yield NotAssessed("The log names no steps, so only peaks in a curve can show a split.")
    yield Tested(len(search.splittable))
    for split in search.splits:
        yield _finding(context, search, split)


def _finding(context: Context, search: Search, split: Suggestion) -> Finding:
    answers, (kc,) = search.answers, split.edit.kcs
    rows, which = search.kcs[kc], _PARTS[split.basis].format(split.detail)
    rest = np.setdiff1d(rows, split.rows, assume_unique=True)
    bars = [error_bar("The part", answers, split.rows, True), error_bar("The rest", answers, rest)]
    if split.harder is None:
        why = "Traced apart, the two are predicted better than their difficulty explains."
        bars += follow_bars(answers, rows, split.rows, "on the other part", "on the same part")
    else:
        why = (
            f"At equal practice and ability it is {abs(split.harder):.1f} logits "
            f"{'harder' if split.harder > 0 else 'easier'}. That is the main evidence: with so "
            "few students, the gain from tracing it apart could be the luck of the search."
        )
    edit, steps = in_whole_workspace(context, split.edit)
    if edit is None:
        examples = ""
        action = (
            f"Find the step behind {which}, and give it its own KC. An export with steps names it."
        )
    else:
        examples = f" Its steps include {commonest_steps(answers, split.rows, most=8)}."
        count = f"{len(edit.steps):,} step{'s' * (len(edit.steps) > 1)}"
        action = f"Give {which} ({count}) a KC of their own, with its own hints."
    return Finding(
        kc=kc,
        p_value=split.p_value,
        evidence=f"One part of this KC is {which}: {len(split.rows) / len(rows):.0%} of its "
        f"attempts, with {bars[0].value:.0%} errors against {bars[1].value:.0%}. {why}{examples}",
        action=action,
        gain=gain_from(context, split.verdict),
        benefit="Success on one part would stop counting as mastery of the other.",
        steps=steps,
        edit=edit,
        measure="Error rate",
        bars=bars,
    )


DETECTOR = Detector(
    kind="merged_kc",
    title="One KC hides different skills",
    needs=(PRACTISED_KCS,),
    thresholds=(),  # It reports what the search for edits finds.
    find=find,
    one_fix=True,
    causes=("degenerate_fit", "no_learning", "too_hard", "wheel_spinning"),
)
