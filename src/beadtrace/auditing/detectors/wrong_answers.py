"""The wrong answers that students share, each beside the answer that its step accepts."""

import re
from fractions import Fraction

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import Need
from beadtrace.auditing.steps import shared_answers
from beadtrace.models.histories import Ints

ANSWERS = Need(
    lambda context: context.sample.has("answer"), "The log does not hold what students answered."
)

_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30}|\d{1,30}/0*[1-9]\d{0,29})")


def wrong_answers(context: Context) -> pl.DataFrame:
    """`shared_answers` for the wrong ones, with the step's figures and its accepted answer.

    `accepted` is the step's commonest right answer, `accepted_share` its share of the right
    attempts, and `equal` whether the two have one value.
    """
    histories = context.workspace.histories
    accepted = (
        shared_answers(histories, correct=True)
        .unique("item", keep="first")
        .select("item", accepted="answer", accepted_by="students", accepted_share="share")
    )
    answers = context.wrong_answers.join(accepted, on="item", how="left", maintain_order="left")
    steps = context.steps[answers["item"]].select(
        "problem", "step", "kcs", "error_rate", step_students="students", step_attempts="attempts"
    )
    equal = [
        right is not None and _value(wrong) == _value(right)
        for wrong, right in answers.select("answer", "accepted").iter_rows()
    ]
    return answers.hstack(steps).with_columns(
        equal=pl.Series(equal, dtype=pl.Boolean), kc=pl.col("kcs").list.first()
    )


def attempts_with(context: Context, answers: pl.DataFrame) -> Ints:
    """The wrong attempts of the sample that gave one of these answers to its `item`."""
    sample = context.sample
    rows = context.attempts_at(answers["item"].to_numpy())
    rows = rows[~sample.correct[rows]]
    given = pl.DataFrame(
        {"row": rows, "item": context.items[rows], "answer": sample.column("answer").gather(rows)}
    )
    return np.sort(given.join(answers, on=["item", "answer"], how="semi")["row"].to_numpy())


def _value(answer: str) -> Fraction | str:
    """Spaces around a number and how it is written make no difference. Case may, so it stays."""
    text = " ".join(answer.split())
    return Fraction(text) if _NUMBER.fullmatch(text) else text
