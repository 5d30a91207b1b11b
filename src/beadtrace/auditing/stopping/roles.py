"""Which of a workspace's attempts are practice, and which are prompts, scaffolds or tests.

A prompt is a rating, a preference or a button that a tutor has marked as if it were a problem.
"""

import numpy as np
import polars as pl
from scipy.special import ncfdtr

from beadtrace.auditing.stopping.candidates import RULE_PENALTY
from beadtrace.auditing.stopping.inference import Inference, infer_rule, student_sample
from beadtrace.auditing.stopping.rule import FEWEST_STUDENTS, KnownRule
from beadtrace.evaluation.intervals import STRICT_SIGNIFICANCE
from beadtrace.logs.schema import PRACTICE, SURVEY
from beadtrace.models.histories import Bools, Histories

# A prompt's answers correlate no more than this with ability. A rating of confidence comes close.
_MOST_CORRELATION = 0.25
# Setting a step aside must move the rule's log likelihood by this much, for each student who met
# the step, to show that the tutor counts it or ignores it.
_NATS_A_STUDENT = 0.2


class _Practice(Histories):
    """A workspace's practice attempts, with a link, `whole`, to its attempts of every role."""

    def __init__(self, whole: Histories, chosen: Bools) -> None:
        super().__init__(whole.coded[whole.rows[chosen]])
        self.whole = whole


# Whether nothing stated an attempt's role, also in a table that lacks either column.
ROLE_ASSUMED = pl.coalesce("^role_assumed$", pl.coalesce("^role$", pl.lit(None)).is_null())


def with_roles(histories: Histories) -> Histories:
    """Mark as `survey` the steps that only ask for a rating, a preference or a click (prompts).

    histories: one workspace's attempts. A role that the log or the user stated is never changed.

    Returns the same attempts with the columns `role` and `role_assumed`; or, where no prompt is
    recognised, `histories` itself. Attempts without a `role` are practice.
    """
    practice = practice_of(histories)
    prompts = find_prompts(practice)
    if prompts.is_empty():
        return histories
    named = histories.items.names.with_row_index().join(prompts, prompts.columns, nulls_equal=True)
    is_prompt = histories.in_caller_order(np.isin(histories.items.ids, named["index"]))
    role = pl.coalesce("^role$", pl.lit(PRACTICE))
    role = pl.when(ROLE_ASSUMED & pl.Series(is_prompt)).then(pl.lit(SURVEY)).otherwise(role)
    return Histories(histories.attempts.with_columns(role=role, role_assumed=ROLE_ASSUMED))


def recognised_prompts(histories: Histories) -> Bools:
    """Return whether each attempt has a role of `survey` that was inferred, and not stated."""
    if "role_assumed" not in histories.columns:
        return np.zeros(len(histories), bool)
    return histories.equals("role", SURVEY) & histories.equals("role_assumed", True)


def practice_of(histories: Histories) -> Histories:
    """Return the `Histories` of a workspace's practice, without tests, surveys and scaffolds.

    A workspace with no practice, such as a test, keeps all but its surveys, or failing that
    everything. If nothing is left out, the result is `histories` itself.
    """
    if "role" not in histories.columns:
        return histories
    practice = histories.equals("role", PRACTICE)
    chosen = practice if practice.any() else ~histories.equals("role", SURVEY)
    return _Practice(histories, chosen) if chosen.any() and not chosen.all() else histories


def all_roles(practice: Histories) -> Histories:
    """Return the attempts, of every role, from which `practice_of` chose these.

    If it left none out, the result is `practice` itself.
    """
    return practice.whole if isinstance(practice, _Practice) else practice


def find_prompts(practice: Histories) -> pl.DataFrame:
    """Find the steps that are not real questions but prompts, such as ratings or buttons.

    Returns their rows of the table `practice.items.names`, or an empty table if there are none.

    A whole group meets a prompt once and at one place, and their answers say little of their
    ability. So it is with a broken question too, so a prompt must also differ from the problems:
    in the form of its answers or, where those are not logged, in that the stopping rule ignores it.
    """
    named = {"problem", "step"} & set(practice.columns)
    if not named or practice.ordered_by_kc or practice.students.names.height < FEWEST_STUDENTS:
        return pl.DataFrame()
    sample, _ = student_sample(practice)
    (item, names), student, placed = sample.items, sample.students.ids, _is_placed(sample)
    if not placed.any() or (steps := _suspects(sample, placed)).is_empty():
        return pl.DataFrame()
    # Students who met nothing else would drop out of some of the fits that are compared.
    comparable = np.isin(student, student[~np.isin(item, steps["item"])])

    def rule_without(aside: pl.DataFrame, most_rules: int | None = None) -> Inference:
        kept = sample.of_attempts(comparable & ~np.isin(item, aside["item"]))
        return infer_rule(kept, KnownRule(), thorough=False, most_rules=most_rules)[0]

    def loss(restored: pl.DataFrame) -> float:
        """Return what the rule loses if these steps count, in units of the least that tells."""
        # A further rule, for the students who met a prompt, would make up for much of the loss.
        rules = 1 + len(without.others) if without.rule.has_mastery else None
        gain = rule_without(steps.join(restored, "item", "anti"), rules).gain or 0
        least = RULE_PENALTY + _NATS_A_STUDENT * int(max(restored["students"]))
        return ((without.gain or 0) - gain) / least

    if not comparable.any() or not (without := rule_without(steps)).rule.has_mastery:
        sure = steps.filter("has_answers", "stands_out", pl.col("p") < STRICT_SIGNIFICANCE)
        return names[sure["item"] if len(sure) and comparable.any() and loss(steps) > -1 else []]
    # Without a question that the rule did count, one rule looks like a mixture of two.
    doubtful = steps.filter(stands_out=False)
    if len(doubtful) and (without.others or loss(doubtful) < 1):
        without = rule_without(steps := steps.filter("stands_out"))
    # A step that stands out is a prompt unless the rule counts it, which takes marks that vary.
    # Any other could be a problem of a post-test, unless its place is fixed from the start.
    needed = pl.when(~pl.col("stands_out")).then(1).when("marks_vary").then(-1)
    tested = steps.filter(pl.any_horizontal("stands_out", "is_early")).with_columns(least=needed)
    rows = zip(tested.iter_slices(1), tested["least"], strict=True)
    return names[[step["item"][0] for step, least in rows if not least or loss(step) > least]]


def _is_placed(sample: Histories) -> Bools:
    """Return whether each attempt is at a step that is set once for everyone, as a survey is.

    Either most meetings are at one place, counted from the start or from the end, or most of the
    workspace's students meet the step just once.
    """
    item, student, starts = sample.items.ids, sample.students.ids, sample.student_starts
    meetings, row, size = np.bincount(item), np.arange(len(item)), np.int64(len(item))
    cells, counts = np.unique(item * size + student, return_counts=True)
    placed = 2 * np.bincount(cells // size, counts == 1) > meetings.clip(len(starts) - 1)
    for place in (row - starts[student], starts[student + 1] - 1 - row):
        cells, counts = np.unique(item * size + place, return_counts=True)
        placed[cells[2 * counts > meetings[cells // size]] // size] = True
    return np.asarray((placed & (meetings >= FEWEST_STUDENTS))[item])


def _suspects(sample: Histories, placed: Bools) -> pl.DataFrame:
    """Return a table of the steps that might be survey prompts or buttons, and not real questions.

    placed: whether each attempt is at a step that is set once for everyone. Only those are
        examined.

    Returns `item`, `students` and what is known of each. `p` is the chance of so weak a relation to
    ability if its true correlation were `_MOST_CORRELATION`, by a one-way analysis of variance.
    """
    item, student, starts = sample.items.ids, sample.students.ids, sample.student_starts
    given = pl.lit(sample.column("answer") if "answer" in sample.columns else None, pl.String)
    rows = pl.DataFrame({"item": item, "correct": sample.correct})
    place, left = np.arange(len(item)) - starts[student], starts[student + 1] - np.arange(len(item))
    rows = rows.with_columns(answer=given.str.to_lowercase(), place=place, left=left)
    # The form of an answer is 0 if it is not logged, 1 for a number or a letter, and 2 for words.
    letters = rows["answer"].replace({"true": "t", "false": "f"})  # These answer real questions.
    form = (letters.str.contains(r"\p{L}{2}").cast(pl.Int8) + 1).fill_null(0).to_numpy()
    usual_form = np.bincount(form[~placed] if np.sum(~placed) >= FEWEST_STUDENTS else form).argmax()
    # Ability is the mean residual on the student's other steps whose answers have the usual form.
    expected = (np.bincount(item, sample.correct) + sample.correct.mean()) / (np.bincount(item) + 1)
    counted = (sample.correct - expected[item]) * (form == usual_form), form == usual_form
    total, count = (np.bincount(student, each)[student] - each for each in counted)
    rows = rows.with_columns(form=form, ability=total / count.clip(1)).filter(placed)
    same = "item", "correct", "answer"
    rows = rows.with_columns(alike=pl.len().over(same), mean=pl.mean("ability").over(same))

    # Answers are few if their effective number is under the square root of the students'.
    has_answers, few_answers = pl.median("form") >= 1, pl.mean("alike") > pl.len().sqrt()
    # No real question gets full marks, or the same words, from a great many. One number from them
    # all, marked wrong, shows a wrong key.
    is_unanimous = pl.min("alike") == pl.len().clip(round(1 / STRICT_SIGNIFICANCE))
    is_button = is_unanimous & (pl.col("correct").any() | (pl.median("form") == 2))
    lengthens = pl.corr("correct", "left", method="spearman").fill_nan(0).abs()
    steps = rows.group_by("item", maintain_order=True).agg(
        students=pl.len(),
        answers=(1 / pl.col("alike")).sum().round(),
        share=(pl.var("mean") / pl.var("ability")).fill_nan(0),
        has_answers=has_answers,
        marks_vary=pl.n_unique("correct") > 1,
        is_early=pl.var("place") < pl.var("left"),
        stands_out=is_button | (has_answers & few_answers & (pl.median("form") != usual_form)),
        may_be_ignored=~has_answers & (lengthens < _MOST_CORRELATION + 2 / pl.len().sqrt()),
    )
    n, answers, share = steps["students", "answers", "share"].to_numpy().T
    between, within = np.maximum(answers - 1, 1), np.maximum(n - answers, 1)
    ratio = share / np.maximum(1 - share, 1e-9) * within / between
    p = ncfdtr(between, within, n / (_MOST_CORRELATION**-2 - 1), ratio)
    could_be = pl.any_horizontal("stands_out", "may_be_ignored")
    return steps.with_columns(p=p).filter(p < 1 - STRICT_SIGNIFICANCE, could_be)
