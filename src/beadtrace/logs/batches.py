"""Resolving a log of any size, with little more than its largest workspace in memory.

To resolve rows is to order them and keep the first attempts (see `attempts`). That needs all of a
workspace's rows together, so there are two stages:

1. Dealing: each group of files is read, and its rows are written to scratch files by *bucket*. A
   bucket is a hash of the workspace's name, so one workspace never lies in two.
2. Resolving: the scratch files of a few whole buckets, called a *batch*, are loaded and resolved.

The tasks of both stages share only the scratch folder, so they can run on any machine.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import uuid4

import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath, is_url, writing_to
from beadtrace.logs.attempts import joined, resolve
from beadtrace.logs.detection import Log
from beadtrace.logs.events import Remarks
from beadtrace.logs.layout import Layout
from beadtrace.logs.pipeline import typed_rows
from beadtrace.logs.schema import POSITION
from beadtrace.logs.summary import Summary, Tally, summarise
from beadtrace.logs.tabular import file_system, shown
from beadtrace.logs.verdict import Evidence, OrderSource, Rule, Verdict
from beadtrace.parallel import grouped, ordered_map, prefetched
from beadtrace.progress import Progress, silent

Kept = TypeVar("Kept")
Keep = Callable[[pl.DataFrame, Mapping[Any, list[str]]], list[Kept]]
"""A function that is given each batch's attempts, and stores or returns what its caller wants.

If a batch is resolved twice, only the second result is kept. The second argument maps a workspace
to the scratch files that already hold exactly its attempts, where resolving changed nothing.
"""

HELD_ROWS = 1_500_000  # The rows that dealing holds in memory before it writes them.
BATCH_ROWS = 500_000  # Small workspaces are resolved together, up to this many rows.
TASK_BYTES = 2**28  # Small files are read together, up to this many bytes.
_BUCKETS = 1024  # Workspaces beyond this many share scratch files.
_FEWEST_PARQUET_ROWS = 20_000  # An Arrow stream is quicker for fewer, and Parquet for more.


def store(table: pl.DataFrame, folder: StrPath) -> str:
    """Write a table to a new file in a scratch folder, and return the file's path or URL."""
    content, kind = BytesIO(), "arrow" if table.height < _FEWEST_PARQUET_ROWS else "parquet"
    if kind == "arrow":
        table.write_ipc_stream(content, compression="lz4")
    else:
        table.write_parquet(content, compression="lz4", statistics=False, row_group_size=HELD_ROWS)
    root = str(folder).rstrip("/") if is_url(folder) else file_system(folder)[1]
    system, path = file_system(place := f"{root}/{uuid4()}.{kind}")
    with writing_to(shown(folder)):
        system.makedirs(path.rpartition("/")[0], exist_ok=True)
        system.pipe_file(path, content.getvalue())
    return place


def load(place: str) -> pl.DataFrame:
    """Read the table in a scratch file that `store` wrote."""
    system, path = file_system(place)
    try:
        content = system.cat_file(path)
    except OSError as error:
        cause = f"{shown(place)}: cannot read this scratch file ({error.strerror or error})."
        raise InputError(f"{cause} Every machine must be able to reach its folder.") from error
    return pl.read_ipc_stream(content) if place.endswith("arrow") else pl.read_parquet(content)


def split(table: pl.DataFrame, keys: pl.Series) -> Iterator[tuple[Any, pl.DataFrame]]:
    """Group a table's rows by `keys`, and yield each key with its rows in their original order."""
    runs = keys.rle().struct.unnest()
    if runs.height == runs["value"].n_unique():  # Rows that lie together need no copying.
        for (length, key), end in zip(runs.iter_rows(), runs["len"].cum_sum(), strict=True):
            yield key, table.slice(end - length, length)
        return
    groups = keys.to_frame("key").with_row_index("at").group_by("key", maintain_order=True).all()
    yield from zip(groups["key"], map(table.rechunk().__getitem__, groups["at"]), strict=True)


class _Part(NamedTuple):
    """A scratch file of parsed rows, from workspaces whose names hash to the same `bucket`."""

    bucket: int
    place: str
    rows: int
    owner: str | None  # The workspace, if there is only one.
    start: int = 0  # What to add to its `POSITION` column to number the rows of the whole log.


@dataclass
class _Dealt:
    """The scratch files that were written from a group of the log's files, and remarks on them."""

    parts: list[_Part] = field(default_factory=list)
    remarks: Remarks = field(default_factory=Remarks)
    empty: pl.DataFrame = field(default_factory=pl.DataFrame)  # Every column, and no rows.


class _Done(NamedTuple, Generic[Kept]):
    """The result for some workspaces: what `keep` returned, counts, and how rows were read."""

    kept: list[Kept]
    tally: Tally
    verdict: Verdict


def resolve_in_batches(
    log: Log,
    scratch: StrPath,
    keep: Keep[Kept],
    progress: Progress = silent,
    executor: Executor | None = None,
    at_once: int = 1,
    with_positions: bool = False,
) -> tuple[Summary, list[Kept]]:
    """Reduce a log to first attempts a few workspaces at a time, and pass each batch to `keep`.

    scratch: a folder for the rows between the two stages.
    executor: runs the tasks. It must be able to send closures, as loky and Dask can. By default,
        the tasks run on this process's threads.
    at_once: how many tasks to submit to the executor ahead of the one that is due.
    with_positions: whether the attempts need their row numbers in the whole log, as `POSITION`.

    Returns the log's `Summary`, and the lists that `keep` returned, joined into one.
    """
    numbered = with_positions or log.rule.source is OrderSource.FILE
    files = [layout.file for layout in log.layouts if layout.file]
    total = sum(file.size for file in files) or 1
    most = min(TASK_BYTES, total // at_once)
    groups = list(grouped(log.layouts, lambda one: one.file.size if one.file else 0, most))

    def report() -> None:
        progress("Reading", sum(file.size * file.share_read for file in files), total)

    def run(work: Callable[[Any], Any], tasks: Iterable[Any], here: Any) -> Iterable[Any]:
        return ordered_map(executor, work, tasks, at_once) if executor else here(work, tasks)

    deal = partial(_deal, scratch, numbered, len(groups) == 1, None if executor else report)
    buckets, remarks, empty, start = defaultdict(list), Remarks(), pl.DataFrame(), 0
    for count, dealt in enumerate(run(deal, groups, map), 1):
        for part in dealt.parts:
            buckets[part.bucket].append(part._replace(start=start))
        start += sum(part.rows for part in dealt.parts)
        remarks.add(dealt.remarks)
        empty = joined([empty, dealt.empty])
        progress("Reading", count, len(groups))

    sized = grouped(buckets.values(), lambda parts: sum(part.rows for part in parts), BATCH_ROWS)
    batches = [[part for parts in some for part in parts] for some in sized]
    # Each batch is first resolved by its own verdict, and again if the whole log's differs. A new
    # verdict can change the evidence for later steps of `resolve` only, so this loop ends.
    done: dict[int, _Done[Kept]] = {}
    waiting, verdict = dict(enumerate(batches)), None
    while waiting:
        work = partial(_resolve_batch, log.rule, verdict, empty, keep)
        for number, one in zip(waiting, run(work, waiting.values(), prefetched), strict=True):
            done[number] = one
            progress("Checking workspaces", len(done), len(batches))
        verdict = sum((one.tally.evidence for one in done.values()), Evidence()).verdict(log.rule)
        waiting = {n: batches[n] for n, one in done.items() if one.verdict != verdict}
    summary = summarise(log, remarks, [one.tally for one in done.values()])
    return summary, [kept for one in done.values() for kept in one.kept]


def _resolve_batch(
    rule: Rule, verdict: Verdict | None, empty: pl.DataFrame, keep: Keep[Kept], batch: list[_Part]
) -> _Done[Kept]:
    """Load some workspaces' scratch files, keep the first attempts, and pass those to `keep`.

    verdict: how to interpret the whole log, or None to infer that from this batch.
    empty: a table with all the log's columns, so that every batch gets the same ones.

    Returns a `_Done`: what `keep` returned, the batch's counts, and the verdict that was used.
    """
    tables, places = [load(part.place) for part in batch], defaultdict(list)
    is_whole = all(table.width == empty.width for table in tables)
    if POSITION in empty:
        tables = [t.with_columns(t[POSITION] + p.start) for t, p in zip(tables, batch, strict=True)]
    found = resolve(rows := joined([empty, *tables]).rechunk(), rule, verdict)
    if found.attempts is rows and is_whole and all(part.owner for part in batch):
        for part in batch:
            places[part.owner].append(part.place)
    return _Done(keep(found.attempts, places), Tally.of(found), found.verdict)


def _deal(
    scratch: StrPath, numbered: bool, is_all: bool, report: Any, layouts: list[Layout]
) -> _Dealt:
    """Read some of a log's tables, and spread their rows over scratch files by workspace.

    numbered: whether to add `POSITION`, counted from the first row of these sheets.
    is_all: whether these are all the log's sheets. A small log then needs only one file.
    report: a function to call now and then to show progress, or None.

    Returns a `_Dealt`: the scratch files, the remarks on the rows, and an empty table of the
    columns.
    """
    dealt = _Dealt()

    def stored(keyed: tuple[int, pl.DataFrame]) -> _Part:
        bucket, table = keyed
        owner, *others = table["workspace"].unique()
        return _Part(bucket, store(table, scratch), table.height, None if others else owner)

    def flushed(held: list[pl.DataFrame], buckets: int) -> Iterator[tuple[int, pl.DataFrame]]:
        table = joined(held)
        held.clear()
        dealt.empty = joined([dealt.empty, table.clear()])
        return split(table, table["workspace"].hash() % buckets)

    def by_bucket() -> Iterator[tuple[int, pl.DataFrame]]:
        held, position = list[pl.DataFrame](), 0
        for table in typed_rows(layouts, dealt.remarks):
            positions = {POSITION: pl.int_range(pl.len()) + position} if numbered else {}
            held.append(table.with_columns(**positions))
            position += table.height
            if sum(map(len, held)) >= HELD_ROWS:
                yield from flushed(held, _BUCKETS)
                if report:
                    report()
        if held:
            yield from flushed(held, 1 if is_all and position <= BATCH_ROWS else _BUCKETS)

    dealt.parts = list(prefetched(stored, by_bucket()))  # Reading goes on while parts are written.
    return dealt
