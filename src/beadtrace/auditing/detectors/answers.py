"""What students answered: a wrong key, a right answer refused, and a common error."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtr

from beadtrace.auditing.detectors.effect import Details, Effect, Kind, Lack, Results, Skipped
from beadtrace.auditing.detectors.shares import NEARLY_NONE, p_of_at_least, share_se
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.models.histories import Ints

_EVERYWHERE = 0.25  # Of the steps.
# Short enough that equal floats mean equal values.
_NUMBER = r"^([-+]?(?:[0-9]{1,9}(?:\.[0-9]{0,6})?|\.[0-9]{1,6}))(?:/0*([1-9][0-9]{0,5}))?$"


def refused_answers(evidence: Evidence) -> Results:
    """Check the answers marked wrong for a wrong key, a right answer refused, or a common error.

    Yields the effects of each of the three checks, or `Skipped` if the log lacks the answers' text.
    """
    if not evidence.sample.has("answer"):
        yield Skipped([Kind.WRONG_KEY, Kind.MARKED_WRONG, Kind.COMMON_ERROR], Lack.ANSWERS)
        return
    refused = _refused(evidence)
    # A log that refuses the very text it accepts, step after step, holds a later answer than the
    # one that it marked, or counts a hint as an error.
    answers = evidence.baseline.given.join(refused, "item", "semi").drop_nulls("answer")
    marks = answers.group_by("item", "answer").agg(both_ways=pl.n_unique("correct") > 1)
    steps = marks.group_by("item").agg(pl.any("both_ways"))["both_ways"]
    if steps.sum() > max(1, _EVERYWHERE * len(steps)):
        yield Skipped([Kind.MARKED_WRONG], Lack.FIRST_ANSWERS)
        refused = refused.filter(pl.col("answer").ne_missing(pl.col("accepted")))
    yield from _marked_wrong(evidence, refused)
    yield from _wrong_key(evidence, refused.filter(~pl.col("equal")))
    yield from _common_error(evidence, refused.filter(~pl.col("equal")))


def _wrong_key(evidence: Evidence, refused: pl.DataFrame) -> Results:
    """Measure, for each step, whether abler students prefer an answer that is marked wrong.

    Yields an `Effect` for each step, whose estimate is the highest correlation between ability and
    giving one such answer. If the answer key is right, every such correlation is negative.
    """
    baseline = evidence.baseline
    steps = (
        baseline.given.filter(baseline.first_meeting)
        .group_by("item")
        .agg(
            takers=pl.len(),
            mean=pl.col("ability").sort().mean(),
            spread=pl.col("ability").sort().std(),
            of_right=pl.col("ability").filter("correct").sort().mean(),
        )
    )
    share, ability = pl.col("sampled") / pl.col("takers"), pl.col("ability")
    correlation = (ability - pl.col("mean")) / pl.col("spread") * (share / (1 - share)).sqrt()
    is_preferred = (ability > pl.col("of_right")).fill_null(True)
    best = (
        refused.join(steps, "item")
        .filter(pl.col("takers") >= FEWEST_STUDENTS, pl.col("spread") > 0, share < 1)
        .with_columns(
            estimate=pl.when(is_preferred).then(correlation).otherwise(correlation.clip(None, 0)),
            rivals=pl.len().over("item"),
        )
        .sort("item", -pl.col("estimate"), "answer")
        .unique("item", keep="first", maintain_order=True)
    )
    estimate, se = best["estimate"].to_numpy(), best["takers"].to_numpy() ** -0.5

    def details(at: int) -> Details:
        answer = best.row(at, named=True)
        rows = np.flatnonzero(baseline.step == answer["item"])
        gave, right = np.isin(rows, _attempts_with(evidence, answer)), evidence.sample.correct[rows]
        ablest = baseline.ability[rows] >= np.quantile(baseline.ability[rows], 2 / 3)
        facts = _facts(answer) | {
            "ablest": [ablest.sum(), gave[ablest].sum(), right[ablest].sum()],
            "others": [(~ablest).sum(), gave[~ablest].sum(), right[~ablest].sum()],
        }
        mended = np.maximum(gave, evidence.sample.score[rows])
        return Details(rows=rows, facts=facts, mended=mended)

    p_value = best["rivals"].to_numpy() * ndtr(-estimate / se)
    for at, step in enumerate(best["item"]):
        own = partial(details, at)
        yield Effect(Kind.WRONG_KEY, estimate[at], se[at], own, p_value[at], step=step)


def _marked_wrong(evidence: Evidence, refused: pl.DataFrame) -> Results:
    """Measure each step's share of students marked wrong for an answer equal to the right one.

    An example is "0.5" where the tutor accepts "1/2". Yields an `Effect` for each step, unless its
    right answer varies between students.
    """
    # Where most right answers differ, the step's numbers vary between students.
    first = (
        refused.filter(pl.col("accepted_share") >= 0.5)
        .sort("item", ~pl.col("equal"), maintain_order=True)
        .unique("item", keep="first", maintain_order=True)
    )
    hits = (first["students"] * first["equal"]).to_numpy()
    takers = first["step_students"].to_numpy()

    def details(at: int) -> Details:
        answer = first.row(at, named=True)
        # One text that is marked both ways has a cause of its own, such as a group or a date.
        precedes = None if answer["answer"] == answer["accepted"] else Kind.GAMING
        rows = _attempts_with(evidence, answer)
        return Details(rows=rows, facts=_facts(answer), mended=1.0, precedes=precedes)

    se, p_value = share_se(hits / takers, takers), p_of_at_least(hits, takers, NEARLY_NONE)
    for at, step in enumerate(first["item"]):
        share, own = hits[at] / takers[at], partial(details, at)
        yield Effect(Kind.MARKED_WRONG, share, se[at], own, p_value[at], step=step)


def _common_error(evidence: Evidence, refused: pl.DataFrame) -> Results:
    """Measure, for each step, how far its commonest wrong answer leads the next commonest.

    Yields an `Effect` for each step, with the lead as a share of the step's students. With two
    choices all errors agree, so there the wrong answer is compared with the right one.
    """
    leaders = refused.unique("item", keep="first", maintain_order=True).with_columns(
        rival=pl.coalesce("runner_up", "accepted_by", 0)
    )
    given, rival, takers = (
        leaders[name].to_numpy() for name in ("students", "rival", "step_students")
    )
    lead = (given - rival) / takers

    def details(at: int) -> Details:
        answer = leaders.row(at, named=True)
        # Feedback brings those who make this mistake to do as well as the step's other students.
        others = max(answer["step_attempts"] - answer["attempts"], 1)
        mended = min((1 - answer["error_rate"]) * answer["step_attempts"] / others, 1)
        return Details(rows=_attempts_with(evidence, answer), facts=_facts(answer), mended=mended)

    se = np.sqrt(((given + rival) / takers - lead**2).clip(0) / takers)
    p_value = p_of_at_least(given, given + rival, 0.5)
    for at, step in enumerate(leaders["item"]):
        own = partial(details, at)
        yield Effect(Kind.COMMON_ERROR, lead[at], se[at], own, p_value[at], step=step)


def _refused(evidence: Evidence) -> pl.DataFrame:
    """Return a table of the wrong-marked answers that several students gave, with step totals.

    `accepted` is the step's commonest right answer, and `equal` says whether the two have one
    value. A step on which every row holds one answer has only a placeholder, and is left out.
    """
    baseline = evidence.baseline
    answers = baseline.choosers.filter(
        baseline.is_assessed[baseline.choosers["item"].to_numpy()], pl.col("variety") > 1
    )
    accepted = (
        answers.filter("correct")
        .unique("item", keep="first")
        .select("item", accepted="answer", accepted_by="students", accepted_share="share")
    )
    refused = answers.filter(~pl.col("correct")).join(
        accepted, "item", "left", maintain_order="left"
    )
    steps = baseline.steps[refused["item"]].select(
        "error_rate", step_students="students", step_attempts="attempts"
    )
    wrong, right = (
        pl.col(name).str.replace_all(r"\s+", " ").str.strip_chars()
        for name in ("answer", "accepted")
    )
    # Spaces, and how a number is written, make no difference. Case may.
    equal = (wrong == right) | (_value(wrong) == _value(right))
    return (
        refused.hstack(steps)
        .with_columns(equal=equal.fill_null(False))
        .filter(pl.col("step_students") >= FEWEST_STUDENTS)
    )


def _value(answer: pl.Expr) -> pl.Expr:
    """Return an expression for the number that an answer spells as a decimal or a fraction.

    It is null for any other answer.
    """
    top, bottom = (answer.str.extract(_NUMBER, part).cast(pl.Float64) for part in (1, 2))
    return top / bottom.fill_null(1)


def _attempts_with(evidence: Evidence, answer: dict[str, object]) -> Ints:
    """Return the sample's rows at which this answer to its step was marked wrong."""
    gave = (pl.col("item") == answer["item"]) & (pl.col("answer") == answer["answer"])
    rows = evidence.baseline.given.select(pl.arg_where(gave & ~pl.col("correct")))
    return rows.to_series().to_numpy().astype(np.intp)


def _facts(answer: dict[str, object]) -> dict[str, object]:
    """Return a dict of the values in a row of `_refused` that a finding's text quotes."""
    names = "answer", "accepted", "accepted_by", "students", "step_students", "share"
    return {name: answer[name] for name in names}
