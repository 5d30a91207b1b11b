"""An attempts table as the integer arrays that models and statistics work on."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.arrays import repeats_last, run_bounds, sort_groups
from beadtrace.compiled import kernel
from beadtrace.logs.kc_names import as_lists, decoded
from beadtrace.logs.order import hashed, is_flagged, sequence_columns, unmoved_starts
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.logs.tabular import NAMES
from beadtrace.models.coding import Coded as Coded
from beadtrace.models.coding import Ints as Ints
from beadtrace.models.coding import compact, encode_column, pair, ranges
from beadtrace.models.coding import encode as encode
from beadtrace.models.coding import offsets as offsets
from beadtrace.parallel import cached_property, run_all, threads_for

Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]


class Tags(NamedTuple):
    """Each attempt's KCs. Attempt t has ids[starts[t]:starts[t + 1]], and each entry is a tag."""

    starts: Ints
    ids: Ints
    names: pl.DataFrame  # workspace, kc; sorted.


class Histories:
    """An attempts table as cached integer arrays, sorted by student and then by order of attempt.

    Arrays are built on first use and kept, so models that share one `Histories` share the work.
    None of them may be changed in place. The table's names may still be the reader's codes.
    """

    def __init__(self, attempts: pl.DataFrame) -> None:
        self._table = attempts

    def __len__(self) -> int:
        return self._table.height

    @cached_property
    def attempts(self) -> pl.DataFrame:
        """The original attempts table, with its rows in the order in which it was given."""
        return decoded(self.coded)

    @property
    def coded(self) -> pl.DataFrame:
        """The attempts table with its names still stored as codes, for making other `Histories`."""
        return self._table

    @property
    def columns(self) -> list[str]:
        """The names of the table's columns."""
        return self._table.columns

    @cached_property
    def ordered_by_kc(self) -> bool:
        """Whether the log orders a student's attempts only within each KC, and not across KCs."""
        return is_flagged(self._table, "ordered_by_kc")

    @cached_property
    def rows(self) -> Ints:
        """For each attempt in this sorted order, its row number in the original table."""
        return np.arange(len(self)) if self._moves is None else self._moves

    def rows_of(self, attempts: Ints) -> Ints:
        """Convert positions in this sorted order to row numbers in the original table."""
        return attempts if self._moves is None else self._moves[attempts]

    def places(self, attempts: Ints) -> pl.DataFrame:
        """Return a table of these attempts' `order`, and hashes of their `student` and `sequence`.

        A sequence is here a student's attempts in a workspace or, in a log with no order across
        KCs, on one of its KCs.
        """
        keys = sequence_columns(self._table)
        rows = decoded(self.coded[[*keys, "order"]][self.rows_of(attempts)])
        return rows.select("order", student=hashed(rows, ["student"]), sequence=hashed(rows, keys))

    def column(self, name: str) -> pl.Series:
        """Return one of the table's columns, in the order of these histories."""
        column, rows = self._table[name], self._table_rows()
        return decoded((column if rows is None else column[rows]).to_frame()).to_series()

    def equals(self, name: str, value: str | bool) -> Bools:
        """Return whether each attempt has this value in a column, without decoding the column."""
        flags, rows = self._table[name].eq_missing(value).to_numpy(), self._table_rows()
        return flags if rows is None else flags.take(rows)

    def has(self, name: str) -> bool:
        """Return whether any attempt has a value in this column."""
        filled = self._table[name].count() if name in self._table else 0
        return filled > 0 and (filled == self._table.height or self.column(name).count() > 0)

    def _table_rows(self) -> Ints | None:
        """Return each attempt's row number in `_table`, or None if they are in the same order."""
        return self._moves

    def in_caller_order(self, values: NDArray[Any]) -> NDArray[Any]:
        """Reorder per-attempt values from this sorted order back to that of the caller's table."""
        if self._moves is None:
            return values
        restored = np.empty_like(values)
        restored[self._moves] = values
        return restored

    def of_students(self, chosen: Bools) -> "Histories":
        """Return the histories of some students. `chosen` has a boolean for each student."""
        return _Subset(self, chosen)

    def of_attempts(self, chosen: Bools) -> "Histories":
        """Return the `Histories` of the attempts that the mask `chosen` marks."""
        if chosen.all():
            return self
        students = np.zeros(self.students.names.height, np.bool_)
        students[self.students.ids[chosen]] = True
        if (students[self.students.ids] == chosen).all():
            return self.of_students(students)
        return Histories(self.coded[self.rows[chosen]])

    def by_workspace(self, jobs: int | None = None) -> "Histories":
        """Return a `Histories` of the same attempts, not sorted by student if the file allows.

        It suits models that follow each KC alone, and need no `students`. In most files each
        student's attempts in a workspace already lie together and in order. Then no row is moved,
        and `sequence_starts` bounds those stretches. Otherwise this `Histories` is returned itself.
        """
        if "_moves" in vars(self) or (self.ordered_by_kc and not self.one_kc_each):
            return self
        tasks = lambda: unmoved_starts(self._table), lambda: self._kc_ids
        starts, _ = run_all(tasks, threads_for(len(self), jobs) > 1)
        return self if starts is None else _Unmoved(self, np.append(starts, len(self)))

    @cached_property
    def correct(self) -> Bools:
        """Whether each attempt got full marks. It is False for a lesson."""
        correct = self._table["correct"].fill_null(False)
        return self._arranged(correct.to_numpy(writable=True))

    @cached_property
    def is_binary(self) -> bool:
        """Whether every attempt is simply right or wrong, with no lesson or partial credit."""
        return "score" not in self._table and not self._table["correct"].has_nulls()

    @cached_property
    def scores(self) -> Floats:
        """Each attempt's share of full marks, and NaN for a lesson, which has no answer."""
        if self.is_binary:
            return self.correct.astype(np.float64)
        scores = self.column("score" if "score" in self._table else "correct").cast(pl.Float64)
        return np.where(self.column("correct").is_null(), np.nan, scores.to_numpy())

    @cached_property
    def answered(self) -> Bools:
        """Whether each attempt has an answer, and so is not a lesson."""
        return np.ones(len(self), np.bool_) if self.is_binary else ~np.isnan(self.scores)

    @cached_property
    def students(self) -> Coded:
        """Each attempt's student, as a `Coded`: ids into a sorted table of names."""
        return self._arranged_codes(self._students)

    @cached_property
    def student_starts(self) -> Ints:
        """Where each student's attempts start, and where the last one's end."""
        ids, names = self.students
        return np.searchsorted(ids, np.arange(names.height + 1, dtype=np.int32))

    @cached_property
    def sequence_starts(self) -> Ints:
        """Where each ordered sequence starts, and the last ends.

        A sequence is a student's attempts or, in a log with no order across KCs, those on one KC.
        """
        if not self.ordered_by_kc:
            return self.student_starts
        return np.union1d(run_bounds(first_kcs(self.kcs)), self.student_starts)

    @cached_property
    def latest_times(self) -> pl.Series:
        """For each attempt, the student's latest time so far, in microseconds since 1970."""
        lengths, time = np.diff(self.sequence_starts), pl.col("time")
        table = {"time": self.column("time"), "of": np.arange(len(lengths)).repeat(lengths)}
        latest = time.cast(pl.Int64).cum_max().forward_fill().over("of")
        return pl.DataFrame(table).select(latest).to_series()

    @cached_property
    def workspaces(self) -> Coded:
        """Each attempt's workspace, as a `Coded`: ids into a sorted table of names."""
        return self._arranged_codes(self._workspaces)

    @cached_property
    def kcs(self) -> Tags:
        """Each attempt's KCs, as `Tags` of offsets and ids. A KC is a name within a workspace."""
        if self.one_kc_each:
            return Tags(np.arange(len(self) + 1), *self.tags)
        tags = self._tags
        return tags if self._moves is None else _take_tags(tags, self._moves)

    @cached_property
    def tags(self) -> Coded:
        """A `Coded` with the id of each KC of each attempt, in one flat array, and the KCs' names.

        This is `kcs` without the offsets that say where each attempt's KCs start.
        """
        if self.one_kc_each:
            return self._arranged_codes(self._kc_ids)
        return Coded(self.kcs.ids, self.kcs.names)

    @cached_property
    def one_kc_each(self) -> bool:
        """Whether every attempt has exactly one KC."""
        return self._kc_names[0] is None

    def tags_on_every_attempt(self) -> tuple[Ints, Ints]:
        """Return the offsets and ids of `kcs`, with a placeholder KC where an attempt has none.

        The placeholder's id is one past the last real KC's.
        """
        starts, ids, names = self.kcs
        if self.one_kc_each or (lengths := np.diff(starts)).all():
            return starts, ids
        filled = np.insert(ids, starts[:-1][lengths == 0], names.height)
        return offsets(np.maximum(lengths, 1)), filled

    def first_tags(self, attempts: Ints) -> Ints:
        """Return the index in `kcs.ids` of the first KC of each of these attempts."""
        return attempts if self.one_kc_each else self.kcs.starts[attempts]

    @cached_property
    def tag_rows(self) -> Ints:
        """For each tag (one KC of one attempt) in `kcs.ids`, the number of its attempt."""
        attempts = np.arange(len(self))
        return attempts if self.one_kc_each else np.repeat(attempts, np.diff(self.kcs.starts))

    def per_tag(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeat each attempt's value once for each of its KCs, to align with `kcs.ids`."""
        return values if self.one_kc_each else values.take(self.tag_rows)

    @cached_property
    def items(self) -> Coded:
        """Each attempt's item, as a `Coded`: ids into a sorted table of names.

        An item is a workspace, problem and step or, in a log with neither of those two, a workspace
        and a set of KCs.
        """
        named_by, kcs = item_columns(self.columns), pl.col("kcs")
        if not named_by and not self.one_kc_each:
            kcs = kcs.list.unique(maintain_order=True)
        table = self._table if named_by else decoded(self._table.select("kcs"))
        names = table.select(named_by or kcs.list.join(KC_SEPARATOR).alias("step"))
        return self._arranged_codes(pair(self._workspaces, encode(names)))

    def items_by(self, columns: Sequence[str]) -> Coded:
        """Return a `Coded` of each attempt's item, named by `columns`, such as a training log's.

        A column that this log lacks is blank, as it is for a tracer that is not given it.
        """
        if list(columns) == (own := ["workspace", *item_columns(self.columns)]):
            return self.items
        return encode(or_blank(self.items.names[own], *columns)).at(self.items.ids)

    @property
    def named_items(self) -> Coded:
        """The same as `items`, but always with the columns `workspace`, `problem` and `step`."""
        ids, names = self.items
        return Coded(ids, or_blank(names, "workspace", "problem", "step"))

    def _arranged(self, values: NDArray[Any]) -> NDArray[Any]:
        """Reorder values from the caller's order of rows to that of these histories."""
        return values if self._moves is None else values.take(self._moves)

    def _arranged_codes(self, coded: Coded) -> Coded:
        return Coded(self._arranged(coded.ids), coded.names)

    # The rest are in the caller's order.

    @cached_property
    def _students(self) -> Coded:
        return encode_column(self._table["student"])

    @cached_property
    def _workspaces(self) -> Coded:
        return encode_column(self._table["workspace"])

    @cached_property
    def _kc_names(self) -> tuple[Ints | None, Coded]:
        """The offsets of each attempt's KCs, or None if each has one, and the KCs' coded names."""
        if (kcs := self._table["kcs"]).dtype != NAMES:
            return _flattened(kcs)
        # Only the distinct codes become lists, which take many times the memory.
        codes = encode_column(kcs)
        starts, names = _flattened(as_lists(codes.names["kcs"].cast(NAMES)))
        if starts is None:
            return None, codes._replace(names=codes.names.rename({"kcs": "kc"}))
        lengths = np.diff(starts)[codes.ids]
        return offsets(lengths), names.at(ranges(starts[codes.ids], lengths))

    @cached_property
    def _kc_ids(self) -> Coded:
        """An id for the pair of workspace and KC name in each tag, in the caller's order."""
        (starts, names), workspaces = self._kc_names, self._workspaces
        if starts is not None:
            workspaces = Coded(np.repeat(workspaces.ids, np.diff(starts)), workspaces.names)
        return pair(workspaces, names)

    @cached_property
    def _tags(self) -> Tags:
        starts = self._kc_names[0]
        if starts is None:
            return Tags(np.arange(len(self) + 1), *self._kc_ids)
        return _take_tags(Tags(starts, *self._kc_ids), np.arange(len(self)))

    @cached_property
    def _moves(self) -> Ints | None:
        """The permutation that sorts the table by student and order, or None if it is sorted.

        If the log is ordered only within KCs, it sorts by student, first KC and order.
        """
        students = self._students
        if self.ordered_by_kc:
            kc_names = pl.DataFrame({"kc": np.arange(self._tags.names.height + 1)})
            students = pair(students, compact(first_kcs(self._tags) + 1, kc_names))
        groups, order = students.ids, self._table["order"].to_numpy()
        in_order = repeats_last(groups)[1:] & (order[1:] >= order[:-1])
        if (in_order | (groups[1:] > groups[:-1])).all():
            return None
        return sort_groups(groups.astype(np.uint64) << np.uint64(32), order)[0]


class _Unmoved(Histories):
    """Histories that keep the caller's order of rows, unsorted. See `Histories.by_workspace`."""

    def __init__(self, whole: Histories, stretch_starts: Ints) -> None:
        vars(self).update(vars(whole), _moves=None, sequence_starts=stretch_starts)


class _Subset(Histories):
    """The histories of some students, which reuse the ids of the whole `Histories` to save time."""

    def __init__(self, whole: Histories, chosen: Bools) -> None:
        super().__init__(whole._table)
        self._moves = None
        self._whole, self._chosen = whole, chosen.copy()
        self._kept = np.flatnonzero(np.repeat(chosen, np.diff(whole.student_starts)))

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def coded(self) -> pl.DataFrame:
        return self._table[self._table_rows()]

    def _table_rows(self) -> Ints:
        rows = self._whole._table_rows()
        return self._kept if rows is None else rows[self._kept]

    @cached_property
    def correct(self) -> Bools:
        return self._whole.correct.take(self._kept)

    @cached_property
    def _students(self) -> Coded:
        lengths = np.diff(self._whole.student_starts)[self._chosen]
        ids = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        return Coded(ids, self._whole.students.names.filter(self._chosen))

    @cached_property
    def workspaces(self) -> Coded:
        return self._part_of(self._whole.workspaces)

    @cached_property
    def kcs(self) -> Tags:
        if self._whole.one_kc_each:
            return Tags(np.arange(len(self) + 1), *self.tags)
        starts, ids, names = _take_tags(self._whole.kcs, self._kept)
        return Tags(starts, *compact(ids, names))

    @cached_property
    def tags(self) -> Coded:
        if self._whole.one_kc_each:
            return self._part_of(self._whole.tags)
        return Coded(self.kcs.ids, self.kcs.names)

    @cached_property
    def one_kc_each(self) -> bool:
        return self._whole.one_kc_each or bool((np.diff(self.kcs.starts) == 1).all())

    @cached_property
    def items(self) -> Coded:
        return self._part_of(self._whole.items)

    def _part_of(self, coded: Coded) -> Coded:
        return compact(coded.ids.take(self._kept), coded.names)


def _flattened(lists: pl.Series) -> tuple[Ints | None, Coded]:
    """Flatten a column of lists of KCs, and return each list's offset and the KCs as ids.

    The offsets are None if every list has exactly one KC.
    """
    # Polars would copy the chunks into one before it flattened them.
    chunks = (chunk.explode(empty_as_null=True, keep_nulls=True) for chunk in lists.get_chunks())
    starts, flat = None, pl.concat(chunks)
    if flat.has_nulls() or len(flat) != len(lists):
        lists = lists.list.drop_nulls() if flat.has_nulls() else lists
        starts, flat = offsets(lists.list.len().fill_null(0).to_numpy()), flat.drop_nulls()
    return starts, encode_column(flat.alias("kc"))


def item_columns(columns: Container[str]) -> list[str]:
    """List those of the names "problem" and "step" that are among a log's columns."""
    return [name for name in ("problem", "step") if name in columns]


def or_blank(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Select these columns of a table, with null text for any that it lacks."""
    absent = {name: pl.lit(None, pl.String) for name in columns if name not in table}
    return table.with_columns(**absent).select(columns)


def first_kcs(tags: Tags) -> Ints:
    """Return the id of each attempt's first KC, or -1 where it has none."""
    first = np.append(tags.ids, np.int32(-1)).take(tags.starts[:-1])
    first[tags.starts[1:] == tags.starts[:-1]] = -1
    return first


def _take_tags(tags: Tags, rows: Ints) -> Tags:
    """Return the `Tags` of the attempts in `rows`, in that order, without repeated KCs."""
    starts, ids = np.empty(len(rows) + 1, np.int64), np.empty_like(tags.ids)
    _copy_tags(tags.starts, tags.ids, rows, np.full(tags.names.height, -1), starts, ids)
    return Tags(starts, ids[: starts[-1]], tags.names)


@kernel
def _copy_tags(
    starts: Ints, ids: Ints, rows: Ints, last_row: Ints, new_starts: Ints, new_ids: Ints
) -> None:
    """Copy these attempts' KC ids into new arrays, dropping a KC that an attempt lists twice."""
    new_starts[0] = kept = 0
    for position, row in enumerate(rows):
        for tag in range(starts[row], starts[row + 1]):
            kc = ids[tag]
            if last_row[kc] != row:
                last_row[kc] = row
                new_ids[kept] = kc
                kept += 1
        new_starts[position + 1] = kept
