"""The variants in which a rate differs by class: an item, a pair of items, a group of students.

A *slot* is a row of rates. The first slots are the KCs' own; each class of each KC adds one.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.errors import InputError, Option, did_you_mean
from beadtrace.models.bkt.trie import LESSON, sequences_by_kc
from beadtrace.models.coding import Coded, compact, encode, pair
from beadtrace.models.histories import Bools, Floats, Histories, Ints, item_columns

ClassColumn = str | bool

HALF_MARKS = 0.5  # Where an answer must be simply right or wrong, this score is right.
FIRST_ANSWERS = ("first answer wrong", "first answer right", "first a lesson")
ITEM_SEPARATOR = " / "
RATES_OF = {
    "prior": ("prior",),
    "transition": ("learn", "forget"),
    "emission": ("guess", "slip"),
}
PART_OF = {rate: part for part, rates in RATES_OF.items() for rate in rates}
_NO_SLOTS = pl.DataFrame(schema={"owner": pl.Int32, "part": str, "class": str, "previous": str})


class Variant(NamedTuple):
    """The options that let a BKT rate differ within a KC, by a class such as the item.

    Each field is the name of the column that holds the classes, True for the default, or False.
    """

    multilearn: ClassColumn
    multigs: ClassColumn
    multiprior: ClassColumn
    multipair: ClassColumn

    @property
    def by_first_answer(self) -> bool:
        """Whether the prior depends on the student's first answer on the KC."""
        return self.multiprior is True


class Slots(NamedTuple):
    """For each tag (one KC of one attempt), the rows of the table of BKT rates that it uses."""

    kcs: Ints
    prior: Ints  # Matters only at a student's first tag of a KC.
    transition: Ints
    emission: Ints
    table: pl.DataFrame  # A row per slot; `owner` is its KC, and `part` is null for a KC's own.
    run_starts: Ints  # Bounds of the tags whose order is known.
    firsts: Ints | None  # The tags that open a sequence, where a variant needed them.
    names: pl.DataFrame  # Each KC's workspace and name.
    by_first_answer: bool  # As in `Variant`.


class SlotRates(NamedTuple):
    """BKT's five rates for each KC and each class within it, and the spread of ability."""

    rates: Floats  # (slot, rate)
    spread: float


def outcome_codes(histories: Histories) -> Ints:
    """Return an outcome for each KC of each attempt: 1 for at least half marks, 0 for less.

    A row without an answer gets `LESSON`.
    """
    if histories.is_binary:
        return histories.per_tag(histories.correct).view(np.int8)
    codes = np.where(histories.answered, histories.scores >= HALF_MARKS, LESSON)
    return histories.per_tag(codes.astype(np.int8))


def own_slots(kcs: int) -> pl.DataFrame:
    """Return plain BKT's table of slots (sets of rates): a row for each of `kcs` KCs.

    The column `owner` numbers the KCs from 0. The columns that describe a class are null.
    """
    owners = pl.DataFrame({"owner": np.arange(kcs, dtype=np.int32)})
    return pl.concat([_NO_SLOTS, owners], how="diagonal")


def assign_slots(histories: Histories, kcs: Coded, variant: Variant) -> Slots:
    """Return `Slots`: the sets of rates that a variant needs for a log, and each attempt's sets.

    There is a set, called a slot, for each KC, and one for each class (such as an item) of each KC.
    Each KC of each attempt gets a slot for its prior, one for learn and forget, and one for guess
    and slip.
    """
    run_starts = histories.first_tags(histories.sequence_starts)
    tables = [own_slots(kcs.names.height)]
    owners = Coded(kcs.ids, tables[0][["owner"]])

    def add(part: str, classes: Coded) -> Ints:
        ids = classes.ids + np.int32(sum(table.height for table in tables))
        tables.append(classes.names.with_columns(part=pl.lit(part)))
        return ids

    prior = transition = emission = kcs.ids
    firsts = None
    if variant.multiprior or variant.multipair:
        previous = _previous_tags(kcs, run_starts)
        firsts = np.flatnonzero(previous < 0)
    if variant.multiprior:
        if variant.by_first_answer:
            answers = outcome_codes(histories)[firsts].astype(np.int32)
            groups = compact(answers, pl.DataFrame({"class": FIRST_ANSWERS}))
        else:
            ids, names = _labels(histories, variant.multiprior)
            groups = compact(ids[firsts], names)
        prior = kcs.ids.copy()
        prior[firsts] = add("prior", pair(Coded(kcs.ids[firsts], owners.names), groups))
    if variant.multilearn:
        transition = add("transition", pair(owners, _labels(histories, variant.multilearn)))
    if variant.multipair:
        ids, names = _labels(histories, variant.multipair)
        names = pl.concat([names, names.clear(1)])  # A first attempt belongs to no pair.
        before, now = ids.take(previous), ids.copy()
        before[firsts] = now[firsts] = names.height - 1
        pairs = pair(
            pair(owners, Coded(now, names)), Coded(before, names.rename({"class": "previous"}))
        )
        transition = add("transition", pairs)
    if variant.multigs:
        emission = add("emission", pair(owners, _labels(histories, variant.multigs)))
    table = pl.concat(tables, how="diagonal")
    used = kcs.ids, prior, transition, emission
    return Slots(*used, table, run_starts, firsts, kcs.names, variant.by_first_answer)


def tags_using(slots: Slots, marked: Bools) -> Bools:
    """For each KC of each attempt, return whether it uses a row of rates that `marked` flags."""
    if not marked.any():
        return np.zeros(len(slots.kcs), np.bool_)
    used = marked.take(slots.kcs)
    for ids in (slots.prior, slots.transition, slots.emission):
        if ids is not slots.kcs:
            used |= marked.take(ids)
    return used


def class_label(attempt_columns: list[str], column: ClassColumn) -> list[str]:
    """Return the log's columns that a BKT option such as `multigs` groups attempts by.

    True stands for the problem and step. A log without the columns raises `InputError`.
    """
    if column is True:
        if not (named_by := item_columns(attempt_columns)):
            raise InputError(
                "This BKT variant needs items, and the log has no problem or step column. "
                "Name the column that holds the classes, as in multigs='template'."
            )
        return named_by
    if column not in attempt_columns:
        raise InputError(
            f"This BKT variant needs the column {column!r}, and the log has only "
            f"{', '.join(attempt_columns)}.{did_you_mean(str(column), attempt_columns)}"
            " To keep a file's column, read it with ",
            Option("factors", [column]),
            ".",
        )
    return [str(column)]


def _labels(histories: Histories, column: ClassColumn) -> Coded:
    """Return the class, such as the item, of each KC of each attempt, as `Coded` ids and names."""
    named_by = class_label(histories.columns, column)
    ids, names = encode(pl.DataFrame([histories.column(name) for name in named_by]))
    if any(dtype.is_nested() for dtype in names.dtypes):
        raise InputError(f"The column {column!r} holds lists. A class needs one value a row.")
    label = pl.concat_str(pl.all().cast(pl.String), separator=ITEM_SEPARATOR, ignore_nulls=True)
    merged = encode(names.select(label.replace("", None).alias("class")))
    return compact(histories.per_tag(merged.ids.take(ids)), merged.names)


def _previous_tags(kcs: Coded, run_starts: Ints) -> Ints:
    """For each KC of each attempt, return the index of the student's previous one on that KC.

    It is -1 at the student's first attempt on the KC.
    """
    tags = np.arange(len(kcs.ids), dtype=np.int32)
    sequences = sequences_by_kc(tags, kcs.ids, kcs.names.height, run_starts)
    tags[sequences.symbols[1:]] = sequences.symbols[:-1]
    tags[sequences.symbols[sequences.starts[:-1]]] = -1
    return tags
