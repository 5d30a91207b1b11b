"""Steps count toward no KC."""

from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.bars import share_bar
from beadtrace.auditing.detectors.chance import p_of_at_least
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import Detector, Results
from beadtrace.auditing.detectors.edit_findings import (
    commonest_steps,
    edit_search,
    gain_from,
    in_whole_workspace,
)
from beadtrace.auditing.detectors.finding import Finding, Gain, Tested
from beadtrace.auditing.detectors.sample import MIN_STUDENTS
from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.edits.held_out import SIGNIFICANCE
from beadtrace.auditing.edits.search import Search
from beadtrace.models.histories import Ints


class Thresholds(NamedTuple):
    least_share: float = 0.03  # Of the attempts.


def find(context: Context, thresholds: Thresholds) -> Results:
    search = context.shared(edit_search)
    answers, untagged = search.answers, np.flatnonzero(search.scorer.tags == 0)
    yield Tested(1)
    if len(untagged) < thresholds.least_share * len(answers):
        return
    wrong = ~answers.correct
    bars = [
        share_bar("Attempts", len(untagged), len(answers), flagged=True),
        share_bar("Errors", wrong[untagged].sum(), wrong.sum(), flagged=True),
    ]
    steps = commonest_steps(answers, untagged)
    action, edit, gain = _remedy(context, search, untagged)
    yield Finding(
        kc=None,
        p_value=p_of_at_least(len(untagged), len(answers), thresholds.least_share / 2),
        evidence=f"{bars[0].value:.0%} of attempts have no KC, and they hold {bars[1].value:.0%} "
        f"of all errors.{f' They are on {steps}.' * bool(steps)}",
        action=action,
        gain=gain,
        benefit="The tutor would learn from answers that it now ignores.",
        steps=context.steps.filter(pl.col("kcs").list.len() == 0),
        edit=edit,
        measure="Share on steps without a KC",
        bars=bars,
    )


def _remedy(context: Context, search: Search, untagged: Ints) -> tuple[str, Edit | None, Gain]:
    if not search.kcs:  # Such a workspace is usually meant to be untraced.
        return "If this workspace is meant to adapt to students, give its steps KCs.", None, Gain()
    action = "Give a KC to each step that students get wrong, and drop or automate the rest."
    if context.sample.students < MIN_STUDENTS:
        return action, None, Gain()
    if best := min(search.additions, key=lambda each: each.p_value, default=None):
        tag = f"“{best.edit.new_kc}”" if best.edit.new_kc in search.kcs else "a KC of its own"
        action += f" Begin by giving {commonest_steps(search.answers, best.rows)} {tag}."
        return action, in_whole_workspace(context, best.edit).edit, gain_from(context, best.verdict)
    verdict = search.scorer.verdict([], [untagged])
    return action, None, gain_from(context, verdict if verdict.p_value() < SIGNIFICANCE else None)


DETECTOR = Detector(
    kind="unmapped_steps",
    title="Steps count toward no KC",
    thresholds=Thresholds(),
    find=find,
    one_fix=True,
)
