"""Finding test answers that a model could predict only because it has already seen them.

Every way of scoring uses these checks. A fitted model keeps `Fingerprints` of its training log, so
it can recognise a training student later, under any id, without holding ids or answers.
"""

import warnings
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import cache
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
import polars as pl

from beadtrace.compiled import kernel
from beadtrace.errors import InputError
from beadtrace.models.coding import ranges
from beadtrace.models.histories import Bools, Floats, Histories, Ints, first_kcs, item_columns
from beadtrace.models.keys import Keys, combine
from beadtrace.models.tracer import FitWarning

_STRETCHES = (128, 28)  # Answers in a row. The longer finds copies whose answers surprise little.
_KEPT_ONE_IN = 16  # A copy shares many overlapping stretches, so a sample of them finds it.
_LEAST_SHARED = 0.1  # Of a copy's stretches. Long honest histories share one now and then.
_FALSE_ALARMS = 1e-3  # The chance that an honest student is taken for a copy.
_PRIOR_ANSWERS = 10  # An item's rate is drawn towards the log's by this many answers.
# With more attempts than this for each parameter, a model cannot memorise a student: scoring it on
# its own training log flatters its log loss by under 0.001. It then keeps no fingerprints.
_ATTEMPTS_A_PARAMETER = 1000
_BASE = 0x9E3779B97F4A7C15  # Of the polynomial hash. It is odd, so it has an inverse.
# In real logs an answer differs from the last at least 0.85 times as often as from an earlier one.
# The more that answers persist, the lower this ratio may naturally be.
_NATURAL_RATIO = 0.7, 0.9
_SIGNIFICANT = 3.0  # Standard errors.


class Leak(StrEnum):
    """Why an answer is not a fair test of a model."""

    COPIED_ANSWER = "copied_answer"
    BOTH_SIDES = "both_sides"
    COPIED_STUDENT = "copied_student"


_FAULTS = {
    Leak.COPIED_ANSWER: "may be copies, since such rows repeat an earlier outcome far more often "
    "than real answers do",
    Leak.BOTH_SIDES: "belong to students who are on both sides of the split",
    Leak.COPIED_STUDENT: "belong to training students, or to copies of them under other ids",
}
_UNCHECKED = (
    "These answers overlap the training log's in time or order, and a saved model does not know "
    "its students. If one log was split by rows and not by student, the scores are wrong."
)


class Fingerprints(NamedTuple):
    """Hashes of stretches of training students' answers, which identify them without their ids."""

    hashes: Keys
    students: int

    @classmethod
    def of(cls, histories: Histories) -> Self:
        """Return a log's `Fingerprints`: a sample of the hashes of 28 and 128 answers in a row.

        Each student's sample is evenly spaced back from their last answer but one, so that a
        history of 30 has a stretch clear of both its ends. The longer stretch up to the last answer
        is kept too.
        """
        answers = combine(_item_keys(histories), histories.correct)
        hashes, starts = _hashes(answers, _stretch_starts(histories)), histories.student_starts
        last, counts = starts[1:] - 1, np.diff(starts) // _KEPT_ONE_IN
        sample = (last - 1).repeat(counts) - _KEPT_ONE_IN * ranges(0, counts)
        kept = np.append(hashes[:, sample], hashes[0, last])
        return cls(pl.Series(kept).unique().sort().to_numpy(), histories.students.names.height)


class Training(NamedTuple):
    """What a fitted model remembers of its training log, by which to check a test log."""

    fingerprints: Fingerprints | None = None
    extent: list[int] | None = None  # The log's first and last `order`, and its number of attempts.
    ends: pl.DataFrame | None = None  # See `ends_of`. It has hashes of ids, and so is never saved.

    @classmethod
    def of(cls, log: Histories, parameters: int | None, ends: pl.DataFrame | None = None) -> Self:
        """Return the `Training` record of a log, by which to recognise its students in a test.

        No hashes of answers are kept if the model has too few `parameters` to memorise a student.
        """
        can_memorise = parameters is None or len(log) < _ATTEMPTS_A_PARAMETER * parameters
        return cls(Fingerprints.of(log) if can_memorise else None, _extent(log.coded), ends)


def ends_of(histories: Histories) -> pl.DataFrame:
    """Return a table with two rows for each history: its first attempt, and its last.

    The columns are those of `Histories.places`: `order`, and hashes of `student` and `sequence`.
    """
    starts = histories.sequence_starts
    return histories.places(np.column_stack([starts[:-1], starts[1:] - 1]).ravel())


def _extent(rows: pl.DataFrame) -> list[int]:
    """Return a list of a table's lowest `order`, its highest, and its number of rows."""
    return list(rows.select(pl.min("order"), last=pl.max("order"), size=pl.len()).row(0))


def leaks_of_fitted(
    models: Iterable[Training], test: Histories, *, keep: bool = False, whole: bool = False
) -> tuple[dict[Leak, Bools], list[str]]:
    """Check a test log against fitted models' training logs, and refuse a split by rows.

    keep: whether only to tell of such a split. whole: whether to refuse also a training student's
    history that starts elsewhere, as their later answers do.

    Returns a dict of masks by `Leak`, and a list of warnings for the user. The masks mark the
    answers that may copy an earlier one, and those of students who match a model's fingerprints.
    """
    seen, doubts = np.zeros(len(test), np.bool_), []
    places = cache(lambda: test.places(np.arange(len(test))))
    for fingerprints, extent, ends in models:
        if fingerprints:
            seen |= copied_students(test, fingerprints)
        if ends is not None:
            doubts += _divided_histories(test, places(), ends, keep, whole)
        elif extent and _may_be_divided(places(), extent):
            doubts.append(_UNCHECKED)
    return {Leak.COPIED_ANSWER: copied_answers(test), Leak.COPIED_STUDENT: seen}, doubts


def copied_students(test: Histories, training: Fingerprints) -> Bools:
    """Mark the attempts of each test student whose answers match a training student's.

    Honest students match too, as when both get every question right. So a match counts only where
    chance would rarely give it, or where so many students match that it is more likely a copy.
    """
    keys, firsts, starts = _item_keys(test), _stretch_starts(test), test.student_starts
    hashes = _hashes(combine(keys, test.correct), firsts)
    known = pl.Series(training.hashes).implode()
    matched = pl.Series(hashes.ravel()).is_in(known).to_numpy().reshape(hashes.shape)
    lengths, last = np.diff(starts), starts[1:] - 1

    # A stretch can be matched by each training student who met the same items in the same order.
    asked = pl.DataFrame(_hashes(keys, firsts), orient="col")
    alike = asked.select(pl.len().over(name).alias(name) for name in asked.columns).to_numpy().T
    rivals = alike * max(training.students / len(lengths), 1.0)
    chance = -np.expm1(-rivals * _chance_of_outcomes(test, firsts))

    sampled = np.ceil(lengths / _KEPT_ONE_IN)  # About how many stretches a copy would match.
    telling = (matched & (chance < (_FALSE_ALARMS / sampled).repeat(lengths))).any(axis=0)
    is_rare = np.add.reduceat(telling, starts[:-1], dtype=int) > _LEAST_SHARED * sampled
    # The students whose endings do not match, against how many would not by chance, show the share
    # who are honest. Bayes' rule then asks for odds of 4 to 1 on a copy.
    ends_alike, by_chance = matched[0, last], chance[0, last]
    honest = ((~ends_alike).sum() + 1) / ((1 - by_chance).sum() + 1)
    is_likely = ends_alike & (1 - honest > 4 * honest * by_chance)
    return np.asarray(is_rare | is_likely).repeat(lengths)


def copied_answers(histories: Histories) -> Bools:
    """Mark the attempts that may repeat an earlier answer, in a log that has such copies.

    A copy follows its original directly, or has the same item. Each such kind of row is tested as
    a whole, and marked as a whole: to mark only the rows that agree would bias the rest.
    """
    items, kcs = histories.items.ids, first_kcs(histories.kcs) + 1
    latest = np.full((3, max(items.max(), kcs.max()) + 1), -1)
    kinds, counts = np.zeros(len(histories), np.int8), np.zeros((5, 2, 2, 2))
    has_items = bool(item_columns(histories.columns))
    rows = histories.answered, histories.correct.view(np.int8), items, kcs
    _compare_answers(histories.sequence_starts, *rows, has_items, latest, kinds, counts)
    return np.array([_agree_too_often(table) for table in counts])[kinds]


def set_aside(
    leaks: Mapping[Leak, Bools],
    scored: Bools,
    histories: Histories,
    *,
    keep: bool = False,
    warn: str | None = None,
) -> tuple[Bools, pl.Series, list[str]]:
    """Drop the unfair answers that `leaks` marks from the mask `scored`, unless none would remain.

    keep: whether to leave them in, and only say so. warn: if given, each kind that is taken out
    also issues a `FitWarning`, which ends with these words.
    Returns the new mask, each attempt's reason for removal or null, and sentences for the user.
    """
    reasons, sentences = pl.Series("reason", dtype=pl.String).clear(len(scored)), []
    for leak, marked in leaks.items():
        if not (marked := marked & scored).any():
            continue
        students = len(np.unique(histories.students.ids[marked]))
        fault = f"{marked.sum():,} answers of {students:,} students {_FAULTS[leak]}"
        if keep or (marked == scored).all():
            why = "as asked" if keep else "since no others remain"
            sentences.append(f"{fault}. They were scored, {why}, so the scores may flatter.")
            continue
        scored, reasons = scored & ~marked, reasons.scatter(np.flatnonzero(marked), leak.value)
        sentences.append(f"{fault}. They were set aside.")
        if warn:
            warnings.warn(f"{fault}, {warn}.", FitWarning, stacklevel=4)
    return scored, reasons, sentences


def _share_an_order(rows: pl.DataFrame, first: object) -> bool:
    """Return whether test rows can be placed among a training log's, whose `order` starts here.

    Two files that each number their rows from the same start have no order between them.
    """
    return rows["order"].min() != first or not rows["order"].is_unique().all()


def _may_be_divided(rows: pl.DataFrame, extent: list[int]) -> bool:
    """Return whether training answers could lie in the gaps between a student's test answers.

    A saved model knows only the `extent` of its training log, and so can say no more than that.
    rows: the `Histories.places` of every test attempt.
    """
    (first, last, _), order = extent, pl.col("order")
    gaps = (order.diff() > 1) & (order > first) & (order.shift() < last)
    is_other_part = _share_an_order(rows, first) and _extent(rows) != extent
    return is_other_part and rows.select(gaps.over("sequence").any()).item()


def _divided_histories(
    test: Histories, rows: pl.DataFrame, ends: pl.DataFrame, keep: bool, whole: bool
) -> list[str]:
    """Check for students whose history is divided between the training rows and the test rows.

    Returns a list with one warning if there are any, and an empty one if not. Unless `keep`, it
    raises `InputError` instead if `whole`, or if training answers lie in the gaps between a
    student's test answers, as in a split by rows.

    rows: the `Histories.places` of every test attempt. ends: see `ends_of`.
    """
    spans = rows.group_by("sequence").agg(low=pl.min("order"), high=pl.max("order"))
    absent = ends.join(rows, on=rows.columns, how="anti").join(spans, on="sequence")
    comparable = _share_an_order(rows, ends["order"].min())
    within = absent.filter(pl.col("order").is_between("low", "high"), comparable)
    shared = rows[test.sequence_starts[:-1]].join(ends, on="student", how="semi")
    alike = shared.join(ends, on=rows.columns, how="semi")
    divided = {*within["student"], *shared.join(alike, on="student", how="anti")["student"]}
    if not divided:
        return []
    fault = (
        f"{len(divided):,} students have some answers in these rows and others in the training rows"
    )
    if keep or not (whole or within.height):
        return [f"{fault}. Each was predicted from these rows alone, so the scores may mislead."]
    raise InputError(
        f"{fault}, so a score would be wrong. Split by student, as in cv=bt.StudentFolds(5), or "
        "use bt.evaluate. To predict for students whom the model has seen, give their whole "
        "histories."
    )


@kernel
def _compare_answers(
    starts: Ints,
    answered: Bools,
    right: Ints,
    items: Ints,
    kcs: Ints,
    has_items: bool,
    latest: Ints,
    kinds: Ints,
    counts: Floats,
) -> None:
    """Tally how answers agree with the earlier answer that each may copy, and with a control.

    Each answer gets a kind in `kinds`, by the source that it may copy: the previous answer, on the
    same item (1), the same KC (2) or another KC (3), or an older one on the same item (4). The
    control is the nearest other answer, on the same KC if there is one. `counts` is filled by kind
    and by the three outcomes. `latest` is working space for the last rows on each item and KC.
    """
    for run in range(len(starts) - 1):
        previous = before = -1
        for t in range(starts[run], starts[run + 1]):
            if not answered[t]:
                continue
            source, on_item, on_kc = previous, latest[0, items[t]], latest[1, kcs[t]]
            if has_items and starts[run] <= on_item < previous:
                kinds[t], source = 4, on_item
            elif previous >= 0:
                kinds[t] = 1 if on_item == previous else 2 if on_kc == previous else 3
            for control in (on_kc, latest[2, kcs[t]], previous, before):
                if control >= starts[run] and control != source:
                    counts[kinds[t], right[t], right[source], right[control]] += 1
                    break
            latest[0, items[t]], latest[1, kcs[t]], latest[2, kcs[t]] = t, t, on_kc
            previous, before = t, previous


def _agree_too_often(counts: Floats) -> bool:
    """Return whether answers match their suspected originals far more often than their controls.

    counts: by the answer's outcome, the source's and the control's. The test must hold after both
    outcomes, since learning alone hides errors that follow right answers.
    """
    differing = np.array([counts[0], counts[1, ::-1, ::-1]])  # By whether those two differ from it.
    by_control = differing[:, :, 1].sum(axis=1) / differing.sum(axis=(1, 2)).clip(1)
    ratio = np.clip(_NATURAL_RATIO[1] - (1 - by_control.sum()), *_NATURAL_RATIO)
    excess = np.array([[0, ratio], [-1, ratio - 1]])
    total, variance = ((differing * excess**power).sum(axis=(1, 2)) for power in (1, 2))
    return bool((total > _SIGNIFICANT * np.sqrt(variance)).all())


def _chance_of_outcomes(histories: Histories, firsts: Ints) -> Floats:
    """For each stretch of answers, estimate the chance that another student gets the same outcomes.

    A stretch goes from `firsts` to each attempt. The result is the larger of two estimates: from
    each item's success rate, and from the stretch's own.
    """
    items, right = histories.items.ids, histories.correct
    rights = np.bincount(items, right) + _PRIOR_ANSWERS * right.mean()
    rates = (rights / (np.bincount(items) + _PRIOR_ANSWERS))[items]
    logs = np.log(np.where(right, rates, 1 - rates))
    by_item, wins, size = (_totals(each, firsts) for each in (logs, right, np.ones_like(right)))
    factorials = np.log(np.arange(max(_STRETCHES) + 1).clip(1)).cumsum()
    by_own_rate = factorials[wins] + factorials[size - wins] - factorials[size]
    return np.asarray(np.exp(np.maximum(by_item, by_own_rate)))


def _item_keys(histories: Histories) -> Keys:
    """Return a key for each attempt's item, which is the same in every log and release."""
    ids, names = histories.items
    text = pl.concat_str(pl.all(), separator="\x1f", ignore_nulls=True).cast(pl.Binary)
    return np.fromiter(map(crc32, names.select(text).to_series().to_list()), np.uint64)[ids]


def _stretch_starts(histories: Histories) -> Ints:
    """Return where the stretches of 128 and of 28 attempts that end at each attempt start.

    The array is (2, attempts). No stretch starts before its student's first attempt.
    """
    starts = histories.student_starts
    reach = np.arange(1, len(histories) + 1) - np.array(_STRETCHES)[:, None]
    return np.asarray(np.maximum(reach, starts[:-1].repeat(np.diff(starts))))


def _hashes(keys: Keys, firsts: Ints) -> Keys:
    """For each attempt, return one hash of all the keys from position `firsts` up to its own."""
    up, down = (np.full(len(keys), pow(_BASE, n, 2**64), np.uint64).cumprod() for n in (1, -1))
    return np.asarray(_totals((keys + 1) * down, firsts) * up * np.uint64(_BASE))


def _totals(values: np.ndarray, firsts: Ints) -> np.ndarray:
    """Return the sum of the values from `firsts` up to each position, inclusive."""
    sums = np.insert(values.cumsum(), 0, 0)
    return np.asarray(sums[1:] - sums.take(firsts))
