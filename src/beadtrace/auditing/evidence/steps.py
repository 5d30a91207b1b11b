"""The steps table: how students fared on each step, and which wrong answers they shared."""

from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.tables import COUNT, NUMBER, TEXT, schema
from beadtrace.compiled import kernel
from beadtrace.logs.schema import KC_SEPARATOR, PRACTICE, ROLES, SCAFFOLD, SURVEY
from beadtrace.models.coding import Coded, pair, read_only
from beadtrace.models.histories import Bools, Floats, Histories, Ints

FEWEST_SHARING = 3
"""Typed text can hold personal details, so an answer shows only if this many students gave it."""

LONGEST_STEP = 600.0  # Seconds. A longer one holds a break.

_NAMES = ("workspace", "problem", "step")  # The last two are null where the log names none.
# An answer that is also accepted was marked wrong for something else, such as a hint.
_IS_WRONG = ~pl.col("correct").any().over("item", "answer")

STEPS = schema(
    **dict.fromkeys(_NAMES, TEXT),
    kcs=TEXT,  # Every KC that it was ever tagged with, joined by KC_SEPARATOR.
    students=COUNT,
    attempts=COUNT,
    error_rate=NUMBER,  # With partial credit, the share of marks lost.
    common_error=TEXT,  # The wrong answer that the most students gave.
    common_error_share=NUMBER,  # Of the step's wrong attempts.
    hints=NUMBER,  # The mean for an attempt, like `seconds`.
    seconds=NUMBER,
    role=TEXT,
)
# Whether a step tests the student, as a survey prompt or a scaffold does not.
IS_ASSESSED = ~pl.col("role").is_in([SURVEY, SCAFFOLD]).fill_null(False)


def steps_of(attempts: pl.DataFrame) -> pl.DataFrame:
    """Summarise attempts by step: students, error rate, commonest error, hints and seconds.

    Returns a table with the columns of `STEPS` and a row for each step. Where the log names no
    steps, there is a row for each set of KCs.
    """
    if attempts.is_empty():
        return STEPS.to_frame()
    histories = Histories(attempts)
    return with_kcs_as_text(step_table(histories, shared_answers(histories)))


def wrong_answers_of(attempts: pl.DataFrame) -> pl.DataFrame:
    """Return a table of each step's wrong answers that three or more students gave.

    A step's commonest comes first. Each row has the step's names, the `answer`, its `students` and
    `attempts`, and its `share` of the step's wrong attempts.
    """
    histories = Histories(attempts)
    answers = shared_answers(histories).filter(_IS_WRONG)
    names = _step_names(histories) if len(attempts) else STEPS.to_frame().select(_NAMES)
    return names[answers["item"]].hstack(answers.drop("item", "correct", "variety", "runner_up"))


def with_kcs_as_text(steps: pl.DataFrame) -> pl.DataFrame:
    """Join each list of KCs in a table into one text."""
    return steps.with_columns(pl.col(pl.List(TEXT)).list.join(KC_SEPARATOR))


def step_table(histories: Histories, answers: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each step, with its KCs, students, error rate and commonest wrong answer.

    The columns are those of `STEPS`, but `kcs` holds lists. Row i is item i of `histories.items`.

    answers: the result of `shared_answers`.
    """
    items, count = histories.items.ids, histories.items.names.height
    totals = np.zeros((count, 7))
    scores, hints, seconds = (_numbers(histories, name) for name in ("score", "hints", "seconds"))
    starts, last_student = histories.student_starts, np.full(count, -1)
    _add_up(items, starts, histories.correct, scores, hints, seconds, last_student, totals)
    students, attempts, errors, hints, with_hints, seconds, timed = totals.T
    with np.errstate(invalid="ignore"):
        means = {
            "error_rate": errors / attempts,
            "hints": hints / with_hints,
            "seconds": (seconds / timed).round(3),
        }
    counts = {"students": students.astype(np.int64), "attempts": attempts.astype(np.int64)}
    figures = pl.DataFrame(counts | means | {"kcs": _kcs_of_items(histories)}, nan_to_null=True)
    commonest = answers.filter(_IS_WRONG).unique("item", keep="first")
    commonest = commonest.select("item", common_error="answer", common_error_share="share")
    return (
        _step_names(histories)
        .hstack(figures)
        .with_columns(item=pl.int_range(count, dtype=pl.Int32), role=_roles_of_items(histories))
        .join(commonest, on="item", how="left", maintain_order="left")
        .select(STEPS.names())
    )


def shared_answers(histories: Histories) -> pl.DataFrame:
    """Return a table of the answers that three or more students gave to each item.

    An item's commonest comes first, and the table is empty if the log has no answers. The columns
    are `item`, `answer`, `correct`, `students`, `attempts`, `share` (of the item's attempts that
    were marked the same way), `variety` (how many different answers the item has) and `runner_up`
    (the students who gave the next commonest answer that was marked the same way).
    """
    if "answer" not in histories.columns or not len(histories):
        counts = dict.fromkeys(("students", "attempts", "variety", "runner_up"), COUNT)
        named = {"item": pl.Int32(), "answer": TEXT, "correct": pl.Boolean()}
        return pl.DataFrame(schema={**named, **counts, "share": NUMBER})
    items, correct = histories.items.ids, histories.correct
    answers = (
        pl.DataFrame({"item": items, "student": histories.students.ids, "correct": correct})
        .with_columns(histories.column("answer"))
        .filter(pl.col("answer") != "")
        .group_by("item", "answer", "correct")
        .agg(students=pl.col("student").n_unique().cast(COUNT), attempts=pl.len().cast(COUNT))
        .sort("item", -pl.col("students"), -pl.col("attempts"), "answer", "correct")
        .with_columns(
            variety=pl.col("answer").n_unique().over("item").cast(COUNT),
            runner_up=pl.col("students").shift(-1).over("item", "correct"),
        )
        .filter(pl.col("students") >= FEWEST_SHARING)
    )
    cells = 2 * answers["item"].to_numpy() + answers["correct"].to_numpy()
    share = pl.col("attempts") / np.bincount(2 * items + correct)[cells]
    return answers.with_columns(pl.col("item").cast(pl.Int32), share=share)


def _roles_of_items(histories: Histories) -> pl.Expr:
    """Return an expression for each step's commonest role, such as practice or pretest."""
    if "role" not in histories.columns:
        return pl.lit(PRACTICE)
    role, (items, names) = histories.column("role"), histories.items
    counts = [np.bincount(items, (role == each).to_numpy(), names.height) for each in ROLES]
    return pl.lit(pl.Series(ROLES).gather(np.argmax(counts, axis=0)))


def _step_names(histories: Histories) -> pl.DataFrame:
    """Return each item's workspace, problem and step, with null for what the log does not name.

    `histories.named_items` will not do, since it names such steps after their KCs.
    """
    return histories.items.names.select(
        name if name in histories.columns else pl.lit(None, TEXT).alias(name) for name in _NAMES
    )


def _kcs_of_items(histories: Histories) -> pl.Series:
    (items, names), tags = histories.items, histories.tags
    numbers = pl.select(item=pl.int_range(names.height))
    if not len(tags.ids):
        return pl.repeat([], names.height, dtype=pl.List(TEXT), eager=True)
    kcs = Coded(tags.ids, tags.names.select("kc"))
    lists = pair(Coded(histories.per_tag(items), numbers), kcs).names.group_by("item").agg("kc")
    return numbers.join(lists, on="item", how="left", maintain_order="left")["kc"].fill_null([])


def _numbers(histories: Histories, column: str) -> Any:
    """Return a column as floats with NaN for blanks, or an empty array if the log lacks it."""
    if column not in histories.columns:
        return read_only(np.empty(0, np.float32))
    return read_only(histories.column(column).cast(pl.Float32).to_numpy())


@kernel
def _add_up(
    items: Ints,
    starts: Ints,
    correct: Bools,
    scores: Floats,
    hints: Floats,
    seconds: Floats,
    last_student: Ints,
    totals: Floats,
) -> None:
    """Add each attempt to its item's row of `totals`.

    The columns are students, attempts and errors; then the sum and count of hints, and of
    seconds.
    """
    for student in range(len(starts) - 1):
        for row in range(starts[student], starts[student + 1]):
            item = items[row]
            totals[item, 0] += last_student[item] != student
            totals[item, 1] += 1
            score = scores[row] if len(scores) and scores[row] >= 0 else correct[row]
            totals[item, 2] += 1 - score
            last_student[item] = student
            if len(hints) and hints[row] >= 0:
                totals[item, 3] += hints[row]
                totals[item, 4] += 1
            if len(seconds) and 0 <= seconds[row] <= LONGEST_STEP:
                totals[item, 5] += seconds[row]
                totals[item, 6] += 1
