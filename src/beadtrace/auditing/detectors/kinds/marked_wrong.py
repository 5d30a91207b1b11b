"""An answer that is marked wrong, though its step accepts one of the same value."""

from typing import Any, NamedTuple

import polars as pl

from beadtrace.auditing.detectors.bars import Bar, share_bar
from beadtrace.auditing.detectors.chance import p_of_at_least
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import Detector, Results
from beadtrace.auditing.detectors.finding import Finding, Tested
from beadtrace.auditing.detectors.gains import gain_of_mending
from beadtrace.auditing.detectors.phrases import quoted, step_names
from beadtrace.auditing.detectors.wrong_answers import ANSWERS, attempts_with, wrong_answers


class Thresholds(NamedTuple):
    students: int = 5
    of_students: float = 0.05  # Who met the step.
    stray: float = 0.01  # The share that slips of the log might explain: the null.
    accepted_share: float = 0.5  # With less, the step's numbers may differ between students.
    # Where this share of the well-tried steps mark the very text that they accept as wrong, the log
    # holds a later answer than the one that was marked, or counts help as an error.
    everywhere: float = 0.25
    errors: int = 20  # For a step to be well tried.


def find(context: Context, limit: Thresholds) -> Results:
    answers = context.shared(wrong_answers).filter(pl.col("accepted_share") >= limit.accepted_share)
    same_text = pl.col("answer") == pl.col("accepted")
    well_tried = answers.filter(pl.col("error_rate") * pl.col("step_attempts") >= limit.errors)
    both_ways = well_tried.filter(same_text).height
    yield Tested(answers["item"].n_unique())
    if both_ways > 1 and both_ways >= limit.everywhere * well_tried["item"].n_unique():
        yield _marked_both_ways(answers.filter(same_text), limit)
        answers = answers.filter(~same_text)
    refused = answers.filter(
        "equal",
        pl.col("students") >= limit.students,
        pl.col("students") >= limit.of_students * pl.col("step_students"),
    ).sort("students", descending=True, maintain_order=True)
    for found in refused.partition_by("kc"):
        top, more = found.row(0, named=True), found["item"].n_unique() - 1
        if top["answer"] == top["accepted"]:
            action = "Find out why one answer is marked both ways: a changed key, or two versions."
        else:
            action = "Accept every form of the answer, or say in the problem which form is wanted."
        rest = f" The same happens on {more:,} more of its steps."
        yield Finding(
            kc=top["kc"],
            p_value=_p_value(top, limit),
            evidence=_evidence(found) + rest * bool(more),
            action=action,
            gain=gain_of_mending(context, attempts_with(context, found), share=1),
            benefit=f"{found['attempts'].sum():,} answers would no longer be marked wrong.",
            steps=found.unique("item", keep="first", maintain_order=True),
            measure="Share of the step's students",
            bars=_bars(top),
        )


def _marked_both_ways(found: pl.DataFrame, limit: Thresholds) -> Finding:
    """No gain is claimed, since the log cannot tell which of two causes it is."""
    found = found.sort("students", descending=True, maintain_order=True)
    top = found.row(0, named=True)
    return Finding(
        kc=None,
        p_value=_p_value(top, limit),
        evidence=f"On {found.height:,} steps, {found['attempts'].sum():,} wrong attempts hold the "
        f"very answer that is accepted. {_evidence(found)}",
        action="Check what the log records. It may keep a student's last answer and not the first, "
        "which hides their real errors. If it keeps the first, the grading is at fault.",
        benefit="The wrong answers in steps.csv could then be trusted.",
        steps=found,
        measure="Share of the step's students",
        bars=_bars(top),
    )


def _p_value(top: dict[str, Any], limit: Thresholds) -> float:
    return p_of_at_least(top["students"], top["step_students"], limit.stray)


def _evidence(found: pl.DataFrame) -> str:
    top = found.row(0, named=True)
    return (
        f"On {step_names(found.head(1))}, {quoted(top['answer'])} is marked wrong for "
        f"{top['students']:,} students, and {quoted(top['accepted'])} right for "
        f"{top['accepted_by']:,}."
    )


def _bars(top: dict[str, Any]) -> list[Bar]:
    return [
        share_bar("Marked wrong", top["students"], top["step_students"], flagged=True),
        share_bar("Marked right", top["accepted_by"], top["step_students"]),
    ]


DETECTOR = Detector(
    kind="marked_wrong",
    title="A right answer is marked wrong",
    needs=(ANSWERS,),
    thresholds=Thresholds(),
    find=find,
    causes=("too_hard", "no_learning", "wheel_spinning", "degenerate_fit"),
    holds_students_back=True,
)
