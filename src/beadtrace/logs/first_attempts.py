"""Telling first attempts from retries and duplicates.

A *visit* is one student's stay on one problem. A second row on a step within a visit is a retry or
a duplicate. The log's `view` column says where visits start. Without one, a visit lasts until the
student turns to another problem, or leaves for half an hour. Where a log names no steps, a
problem's rows on the same KCs count as one step.

Duplicates also arise where several files of one log overlap, as cumulative exports do.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from beadtrace.arrays import Array, hash_counts, place_in_run, repeats_last, sort_keys
from beadtrace.logs import order
from beadtrace.logs.kc_names import as_codes, as_lists
from beadtrace.logs.order import Sequences
from beadtrace.logs.schema import ATTEMPT, IS_HINT, POSITION, SOURCE, VIEW
from beadtrace.logs.verdict import Evidence
from beadtrace.parallel import prefetched

_SECOND = 10**6
_LONGEST_PAUSE = 1800 * _SECOND  # Within one visit.
_RESENT_WITHIN = 2 * _SECOND  # Nobody reads and answers a step again in less.
_ITEM = ("problem", "step")
_STEP = (*_ITEM, VIEW, "revisit")


class _Comparison:
    """Some students' rows, listed by student and step, each compared with the one before it.

    actions: whether the log has a row for every action. some: one of the sequences' `blocks`.

    `listing` has the rows' places in the block, and `at` their places in the whole table. In that
    order, `same_step` marks a row on the step of the one before it, `same_visit` one that is also
    in the same visit, and `is_copy` one that has the same outcome at the same instant.
    """

    def __init__(self, sequences: Sequences, actions: bool, some: slice) -> None:
        block = sequences.block(some, *_STEP, "kcs", "order", "time", "correct", ATTEMPT)
        keys = hash_counts(block.ids) + _step_keys(block, actions)
        listing, ranked = sort_keys(keys)
        if ATTEMPT in block.rows:  # Tries in one tick of the clock may lie in any order.
            ranks = pl.DataFrame([keys, block.numbers("order"), block.numbers(ATTEMPT)])
            listing = ranks.with_row_index().sort(*ranks.columns, "index")["index"].to_numpy()
        self.block, self.listing, self.same_step = block, listing, repeats_last(ranked)
        self.at = sequences.at(some).take(listing)
        self.opens = None  # Whether each row opens a visit, where the log does not say.
        self.correct, is_instant, goes_on = self.numbers("correct"), self._instant(), self.same_step
        if ATTEMPT in block.rows:
            tries = self.numbers(ATTEMPT)
            is_instant = (is_instant | repeats_last(self.numbers("order"))) & repeats_last(tries)
            goes_on = tries != 1
        elif not actions:
            self.opens = ~_stays_on_problem(block)
            goes_on = repeats_last(np.cumsum(self.opens).take(listing)) | block.has(VIEW)[listing]
        self.is_copy = self.same_step & is_instant & repeats_last(self.correct)
        self.same_visit = (self.same_step & goes_on) | self.is_copy

    def numbers(self, name: str) -> Array:
        """Return a column of the block as numbers, in the order of `listing`."""
        return self.block.numbers(name).take(self.listing)

    def _instant(self) -> Array:
        """Mark the rows that come too soon after the one before them to be another answer."""
        if "time" not in self.block.rows:
            return np.zeros(len(self.listing), bool)
        pause = np.diff(time := self.numbers("time"), prepend=0)
        soon = self.same_step & (abs(pause) < _RESENT_WITHIN)
        # A clock that shows only minutes or days gives separate answers one time.
        soon[soon] = (pause[soon] != 0) | (time[soon] % (60 * _SECOND) != 0)
        return np.asarray(soon)

    def evidence(self) -> Evidence:
        """Count the retries and the later returns to a step, as an `Evidence`.

        The counts show whether the log is a drill, in which a repeated step is a new question.
        """
        columns, student = self.block.rows.columns, self.block.ids
        retries = np.flatnonzero(self.same_visit & ~self.is_copy)
        is_return = self.same_step[~self.same_visit]  # For each visit to a step.
        found = Evidence(returns=int(np.count_nonzero(is_return)))
        if ATTEMPT in columns:
            opens = self.numbers(ATTEMPT)[~self.same_visit] == 1
            found = replace(found, opened=int(opens.sum()), unopened=int((~opens).sum()))
            return replace(found, unnamed_retries=len(retries) * set(_ITEM).isdisjoint(columns))
        if self.opens is None or VIEW in columns:
            return found
        met = np.diff(np.flatnonzero(~is_return), append=len(is_return))  # Visits to each step.
        whose = student.take(self.listing.compress(~self.same_step))
        # A step returns after a visit to another problem.
        every = np.bincount(student.compress(self.opens)).take(whose)
        chance = float((met * (met - 1) / np.maximum(every - met, every / 2)).sum())
        after_right = self.correct[retries[self.correct[retries - 1] == 1]]
        undone, redone = (int((after_right == outcome).sum()) for outcome in (0, 1))
        return replace(found, retries=len(retries), by_chance=chance, undone=undone, redone=redone)


@dataclass(frozen=True)
class RepeatedSteps:
    """The visits in which a student has several rows on one step: retries or duplicates.

    `at` lists the rows by student and step, in order. The other arrays compare each listed row with
    the one before it.
    """

    rows: pl.DataFrame
    evidence: Evidence
    at: Array  # Each listed row's place in `rows`.
    same_visit: Array
    is_copy: Array  # It has the same outcome at the same instant.

    @classmethod
    def find(cls, sequences: Sequences, actions: bool) -> Self:
        """Find the rows that repeat a step within a visit, and return them as `RepeatedSteps`.

        actions: whether the log has a row for every action. All rows are then listed.
        """

        def in_block(some: slice) -> tuple[Any, ...]:
            one = _Comparison(sequences, actions, some)
            kept = np.flatnonzero(one.same_visit | np.roll(one.same_visit, -1) | actions)
            return one.evidence(), one.at[kept], one.same_visit[kept], one.is_copy[kept]

        counts, *arrays = zip(*prefetched(in_block, sequences.blocks()), strict=True)
        return cls(sequences.rows, sum(counts, Evidence()), *map(np.concatenate, arrays))

    def first_attempts(self, is_drill: bool) -> pl.DataFrame:
        """Return the rows without duplicates and, unless `is_drill`, without retries.

        In a log of actions, each first attempt gets the total hints, errors and seconds on its step
        in that visit.
        """
        rows, follows = self.rows, self.is_copy if is_drill else self.same_visit
        if IS_HINT not in rows:
            return merged(rows, self.at, follows)
        wrong = ~pl.col("correct") & ~pl.col(IS_HINT)
        parts = {"hints": pl.col(IS_HINT), "errors": wrong}
        parts = {name: part.cast(pl.Int32) for name, part in parts.items() if name not in rows}
        parts |= {"seconds": pl.col("seconds")} if "seconds" in rows else {}
        for name, part in parts.items():
            own = rows.select(part).to_series().gather(self.at).set(pl.Series(self.is_copy), None)
            visits = pl.DataFrame({"part": own, "visit": np.cumsum(~follows)})
            total = pl.when(pl.col("part").count() > 0).then(pl.col("part").sum()).over("visit")
            totals = own.clear(rows.height).scatter(self.at, visits.select(total).to_series())
            rows = rows.with_columns(totals.alias(name))
        rows = merged(rows, self.at, follows)
        rows = rows.filter(pl.col(ATTEMPT) == 1) if ATTEMPT in rows else rows
        return rows.drop(IS_HINT, ATTEMPT, strict=False)


def count_revisits(sequences: Sequences) -> Array:
    """Number each row that directly repeats a step but is a real first attempt: 1, 2 and so on.

    Returns an array in the table's order, in which other rows have 0. Without this `revisit`
    column, reading the table again would drop the repeats as retries.
    """
    sequences = replace(sequences, rows=sequences.rows.drop(VIEW, strict=False))
    numbers = np.zeros(sequences.rows.height, np.int32)
    for one in prefetched(partial(_Comparison, sequences, False), sequences.blocks()):
        follows = one.same_visit | (one.same_step & repeats_last(one.numbers("order")))
        if follows.any():
            numbers[one.at] = place_in_run(np.cumsum(~follows))
    return numbers


@dataclass(frozen=True)
class SimultaneousRows:
    """A student's rows that share a time or order and a step, and differ at most in their KCs.

    Some exports write one answer as a row for each of its KCs. Such rows always have the same
    outcome.
    """

    rows: pl.DataFrame
    at: Array
    follows: Array  # Whether each listed row shares the moment of the one before it.

    @classmethod
    def find(cls, sequences: Sequences, is_numbered: bool) -> Self:
        """Find the groups of rows that share a moment and a step, as `SimultaneousRows`.

        is_numbered: whether the log has an order column, so that a shared order can be a moment.
        """
        rows, time = sequences.rows, sequences.numbers("time")
        shares = repeats_last(time)
        if (shares & sequences.linked).any() or "time" not in rows or rows["time"].has_nulls():
            same_order = sequences.same_order & is_numbered
            named = sequences.has("problem", "step")
            # A date alone is no moment, unless the rows have the same order or step as well.
            is_timed = time[shares] % (86_400 * _SECOND) != 0
            shares[shares] = is_timed | (same_order if is_numbered else named)[shares]
            if "problem" in rows and (is_whole := named & ~sequences.has("step")).any():
                same_order |= is_whole & _stays_on_problem(sequences)
            shares |= same_order & ~sequences.has("time")
        if not (shares := shares & sequences.linked).any():
            return cls(rows, np.zeros(0, int), np.zeros(0, bool))
        keys = hash_counts(np.cumsum(~shares)) + sequences.hashed(*_STEP)
        listing = np.flatnonzero((shares | np.roll(shares, -1)) & sequences.has("correct"))
        moves, ranked = sort_keys(keys[listing])
        return cls(rows, sequences.at()[listing[moves]], repeats_last(ranked))

    def evidence(self) -> Evidence:
        """Return an `Evidence` that counts the simultaneous groups, and those that disagree."""
        moment, agrees = np.cumsum(~self.follows), repeats_last(self._correct())
        shared, mixed = (len(np.unique(moment[self.follows & test])) for test in (True, ~agrees))
        return Evidence(moments=shared, disagreeing=mixed)

    def answers(self) -> pl.DataFrame:
        """Return the table with simultaneous rows of the same outcome merged into one answer."""
        keys = 2 * np.cumsum(~self.follows) + self._correct()
        listing = np.argsort(keys, kind="stable")
        return merged(self.rows, self.at[listing], repeats_last(keys[listing]))

    def _correct(self) -> Array:
        return self.rows["correct"].gather(self.at).to_numpy()


def merged(rows: pl.DataFrame, at: Array, follows: Array) -> pl.DataFrame:
    """Return the table with each listed group of rows collapsed into its first row.

    at: row numbers, listed group by group.
    follows: whether each listed row is in the group of the one before it.

    Where a group's KCs differ, the row gets those of its right answers, or else of all its errors.
    """
    if not follows.any():
        return rows
    kcs, group = as_codes(rows["kcs"]), np.cumsum(~follows)
    varies = np.isin(group, group[follows & ~repeats_last(kcs.to_physical().to_numpy()[at])])
    if varies.any():
        members = rows.select("correct", kcs)[at[varies]].with_columns(group=group[varies])
        members = members.with_columns(as_lists(members["kcs"]))
        has_kcs, name = pl.col("kcs").list.len() > 0, pl.col("kcs").explode(empty_as_null=False)
        members = members.filter(pl.col("correct") == (has_kcs & "correct").any().over("group"))
        lists = members.group_by("group").agg(name.unique(maintain_order=True), n=pl.len())
        joined = pl.when(pl.col("n") > 1).then(pl.col("kcs").list.sort()).otherwise("kcs")
        source = np.arange(rows.height)
        source[at[~follows][lists["group"].to_numpy() - 1]] = rows.height + np.arange(lists.height)
        new = as_codes(lists.select(joined).to_series())
        rows = rows.with_columns(pl.concat([kcs, new]).gather(source))
    kept = np.ones(rows.height, bool)
    kept[at[follows]] = False
    return rows.filter(kept)


def _step_keys(sequences: Sequences, actions: bool) -> Array:
    """Hash each row's step, so that rows on the same step have equal keys.

    A row with no outcome, or whose step cannot be identified, gets a key that no other row has.
    """
    rows, keys = sequences.rows, sequences.hashed(*_STEP)
    if "step" in rows and not (rows["step"].has_nulls() or rows["correct"].has_nulls()):
        return keys
    named = sequences.has("problem", "step")
    by_kcs = ~named if actions else ~sequences.has("step")
    keys = keys + sequences.hashed("kcs") * by_kcs
    is_alone = ~((named | (ATTEMPT in rows)) & sequences.has("correct"))
    return np.asarray(keys + hash_counts(np.arange(rows.height)) * is_alone)


def _stays_on_problem(sequences: Sequences) -> Array:
    """Mark the rows that continue the previous row's problem, with no pause over half an hour."""
    problems = sequences.hashed("problem" if "problem" in sequences.rows else "step")
    stays, time = sequences.linked & repeats_last(problems), sequences.numbers("time")
    if "time" in sequences.rows:
        stays[1:] &= ~(time[1:] - time[:-1] > _LONGEST_PAUSE)
    return np.asarray(stays)


def without_overlaps(rows: pl.DataFrame, moment: str | None) -> pl.DataFrame:
    """Return the rows with only one copy of each answer that several files repeat.

    moment: the name of the time or order column, on which copies must agree, or None.

    The nth of several like rows in one file repeats only the nth in another. The file with most of
    the student's work in the workspace wins, or else the later one, which has the newest status.
    Its row takes the place at which the answer first comes.
    """
    shared = _in_several_files(rows)
    shared = shared.filter(rows[moment].gather(shared["at"]).is_not_null()) if moment else shared
    details = [moment or "", *_ITEM, "correct", "kcs", ATTEMPT, IS_HINT]
    answers = (
        shared.with_columns(details=order.hashed(rows[shared["at"]], details))
        .with_columns(nth=pl.int_range(pl.len()).over("sequence", "details", SOURCE))
        .sort(pl.len().over("sequence", SOURCE), SOURCE, descending=True)
        .group_by("sequence", "details", "nth")
        .agg(pl.col("at").first(), place=pl.col("at").min())
    )
    if answers.height == shared.height:
        return rows
    source = pl.int_range(rows.height, dtype=pl.UInt32, eager=True).scatter(shared["at"], None)
    source = source.scatter(answers["place"], answers["at"])
    places = [rows[POSITION].filter(source.is_not_null())] if POSITION in rows else []
    return rows[source.drop_nulls()].with_columns(places)


def overlap_evidence(rows: pl.DataFrame, is_numbered: bool) -> Evidence:
    """Return an `Evidence` of clashes between a student's untimed answers in different files.

    If the log `is_numbered`, a clash is one order with different answers. Otherwise it is one step
    in several files. Either puts the order in doubt.
    """
    rows = rows.filter(pl.col("time").is_null()) if "time" in rows else rows
    shared = _in_several_files(rows)
    rows = rows[shared["at"]]
    step = order.hashed(rows, [name for name in _ITEM if name in rows] or ["kcs"])
    answer = order.hashed(rows, ["correct", *_ITEM])
    shared = shared.hstack(rows["order", "kcs"]).with_columns(step=step, answer=answer)

    def count(*keys: str, answers: int) -> int:
        found = (pl.col(SOURCE).n_unique() > 1) & (pl.col("answer").n_unique() >= answers)
        return int(shared.group_by("sequence", *keys).agg(found)[SOURCE].sum())

    if not is_numbered:
        return Evidence(unplaced=count("step", answers=1))
    return Evidence(renumbered=count("order", "kcs", answers=2), crossed=count("order", answers=2))


def _in_several_files(rows: pl.DataFrame) -> pl.DataFrame:
    """Return a table of the rows whose student has work on that workspace in several files.

    Its columns are the row number `at`, the file's number `SOURCE`, and the hash `sequence`.
    """
    table, files = rows.select(SOURCE, sequence=order.hashed(rows, order.SEQUENCE)), pl.col(SOURCE)
    return table.with_row_index("at").filter((files.min() != files.max()).over("sequence"))
