"""Describing, converting and splitting a log of any size, without holding it in memory."""

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from beadtrace.arguments import checked
from beadtrace.files import StrPath, output_files, running, scratch_folder, writing_to
from beadtrace.logs import batches
from beadtrace.logs.attempts import as_coded, as_table, joined
from beadtrace.logs.batches import load, resolve_in_batches, split, store
from beadtrace.logs.datashop_columns import datashop_kc_models
from beadtrace.logs.detection import Log, OnlyKcModelError, detect, kc_model_paths
from beadtrace.logs.kc_mapping import choose_kc_model, mapping_in
from beadtrace.logs.options import Options, ReadOptions
from beadtrace.logs.schema import HIDDEN, POSITION, LogSource
from beadtrace.logs.summary import Summary
from beadtrace.logs.tabular import File, Sheet, is_stream, stored_files
from beadtrace.logs.verdict import OrderSource
from beadtrace.logs.writers import check_native_name, write_native
from beadtrace.parallel import ThreadPool, result_of
from beadtrace.progress import Progress, silent


@dataclass(frozen=True)
class Piece:
    """One workspace's attempts, stored in scratch files that any process can load."""

    name: str
    rows: int
    digest: str  # Changes only if this workspace's rows do.
    columns: tuple[str, ...]  # The whole log's columns, which loading fills in.
    places: tuple[str, ...]  # The paths or URLs of its scratch files.

    def load(self) -> pl.DataFrame:
        """Load the workspace's attempts, as `read` would give them."""
        return as_table(self.load_coded())

    def load_coded(self) -> pl.DataFrame:
        """Load the attempts with codes in place of names, which takes a third of the memory."""
        return as_coded(joined(list(map(load, self.places))).rechunk(), self.columns)


@dataclass(frozen=True)
class Partitioned:
    """A log that has been split by workspace."""

    summary: Summary
    digests: dict[str, str]  # The SHA-256 of the log and of each KC model file.
    pieces: list[Piece]


@checked
def inspect(
    sources: LogSource, *, progress: Progress = silent, **options: Unpack[ReadOptions]
) -> Summary:
    """Describe a log, or a KC model file, without holding it in memory.

    sources, options: as for `read`.

    Returns a `Summary` of what `read` would find, drop and assume.
    """
    try:
        log = detect(sources, Options.of(options))
    except OnlyKcModelError as only:
        return _kc_model_summary(only.sheet, next(iter(Options.of(options).kc_model), None))
    with scratch_folder() as scratch:
        return resolve_in_batches(log, scratch, lambda *_: [None], progress)[0]


@checked
def convert(
    sources: LogSource,
    out: StrPath,
    *,
    force: bool = False,
    progress: Progress = silent,
    **options: Unpack[ReadOptions],
) -> Summary:
    """Write a log's first attempts to a file in beadtrace's own format, and return its `Summary`.

    sources, options: as for `read`.
    out: the file to write: .parquet, .csv, .tsv or .csv.gz.
    force: whether to replace a file that `convert` did not write, or that has changed since.
    """
    check_native_name(out)
    log = detect(sources, Options.of(options))
    read = [layout.file.path for layout in log.layouts if layout.file and layout.file.path]
    writing = output_files(out, inputs=[sources, options], made_from=read)
    with running("convert", force), writing, scratch_folder() as scratch:
        # Batches hold whole workspaces, so their rows are regrouped to restore the input's order.
        def deal(rows: pl.DataFrame, _: object) -> list[tuple[int, str]]:
            hands = split(rows, rows[POSITION] // batches.BATCH_ROWS)
            return [(number, store(hand, scratch)) for number, hand in hands]

        summary, dealt = resolve_in_batches(log, scratch, deal, progress, with_positions=True)
        parts = {number: scratch / f"{number}.parquet" for number, _ in sorted(dealt)}
        for done, (number, part) in enumerate(parts.items(), 1):
            rows = joined([load(place) for hand, place in dealt if hand == number])
            table = as_table(rows.sort(POSITION), summary.columns)
            with writing_to(part):
                table.write_parquet(part, compression="lz4")
            progress("Writing", done, len(parts))
        write_native(pl.scan_parquet(list(parts.values()), glob=False), out)
    return summary


def _kc_model_summary(sheet: Sheet, asked: str | None) -> Summary:
    """Return the `Summary` of a KC model file, which has steps and KCs but no attempts."""
    models = datashop_kc_models(sheet.header)
    model = choose_kc_model(models, asked, sheet.name)
    steps = mapping_in(sheet, model)
    steps = steps if "workspace" in steps else steps.with_columns(workspace=pl.lit(""))
    tags = steps.select("workspace", "kcs").explode("kcs", empty_as_null=False).unique()
    workspaces = steps.select(pl.col("workspace").unique().sort())
    counts = steps.height, 0, 0, None, workspaces.height, tags["kcs"].n_unique(), tags.height, 0
    note = f"This is a KC model of {steps.height:,} steps. Give it beside a log to use it."
    found = steps.columns, dict[str, int](), [note], model, list(models), workspaces
    return Summary("datashop-kc-model", *counts, *found)


def partition(
    sources: Any,
    scratch: StrPath,
    *,
    progress: Progress = silent,
    executor: Executor | None = None,
    at_once: int = 1,
    **options: Unpack[ReadOptions],
) -> Partitioned:
    """Split a log into a `Piece` for each workspace, holding only a few in memory at a time.

    sources, options: as for `read`.
    scratch: the path or fsspec URL of a folder for the pieces' files.
    executor: runs the reading in other processes. Its workers must be able to reach the log and
        the scratch folder, and to receive closures, as loky's and Dask's can.
    at_once: how many tasks to submit to the executor ahead of the one that is due.

    Returns a `Partitioned`: the log's summary, its files' digests, and the pieces in name order.
    """
    find = partial(detect, sources, Options.of(options))
    log = result_of(executor.submit(find)) if executor else find()
    keep = partial(_pieces, scratch, log.rule.source is OrderSource.FILE)
    files = [file for some in (*log.stored.values(), *log.kc_files.values()) for file in some]
    with ThreadPool(1) as beside:
        hashing = {file: (executor or beside).submit(file.sha256) for file in files}
        summary, pieces = resolve_in_batches(log, scratch, keep, progress, executor, at_once)
        hashes = {file: result_of(digest) for file, digest in hashing.items()}
    pieces = [replace(piece, columns=tuple(summary.columns)) for piece in pieces]
    digests = _input_digests(log, summary.students, hashes)
    return Partitioned(summary, digests, sorted(pieces, key=lambda piece: piece.name))


def list_files(sources: Any, options: Options) -> list[tuple[str, str, int, str | None]] | None:
    """Return the place, name, size and `File.version` of each file that reading would open.

    No file is opened. The result is None if a source is a frame, a stream or a web address.
    """
    places = [*sources] if isinstance(sources, list | tuple) else [sources]
    places += kc_model_paths(options)
    if any(not isinstance(place, str | os.PathLike) or is_stream(place) for place in places):
        return None
    return [(str(p), f.name, f.size, f.version) for p in places for f in stored_files(p)]


def _pieces(
    folder: StrPath, in_file_order: bool, attempts: pl.DataFrame, stored: Mapping[str, list[str]]
) -> list[Piece]:
    """Store each workspace's attempts in `folder`, and return a `Piece` that can load each.

    in_file_order: whether `order` is only the row's position in the log.
    stored: the scratch files that hold exactly a workspace's attempts, which need no rewriting.
    """
    attempts, pieces = as_coded(attempts), []
    # An order taken from the file counts other workspaces' rows too, and so may `revisit`.
    left_out = {"workspace", "revisit", *["order"] * in_file_order}
    own = [name for name in attempts.columns if name not in left_out]
    hashes = attempts[own].hash_rows().alias(HIDDEN)
    for name, rows in split(attempts.hstack([hashes]), attempts["workspace"]):
        row_hashes = rows.drop_in_place(HIDDEN).to_numpy().tobytes()
        digest = hashlib.sha256(str([name, own]).encode() + row_hashes).hexdigest()
        places = stored.get(name) or [store(rows, folder)]
        pieces.append(Piece(name, rows.height, digest, (), tuple(places)))
    return pieces


def _input_digests(log: Log, students: int, hashes: dict[File, str]) -> dict[str, str]:
    """Map a name that is safe to share to the SHA-256 of the log, and of each KC model file.

    A path can name a person. So folders are left out, and a log of one student or from several
    places is called "3 files" or the like.
    """
    logs = [file for files in log.stored.values() for file in files]
    named = {Path(place).name: files for place, files in log.kc_files.items()}
    if len(log.stored) == 1 and students > 1:
        (place,) = log.stored
        named = {Path(place).name or Path(place).absolute().name: logs} | named
    elif logs:
        named = {f"{len(logs):,} file{'s' * (len(logs) > 1)}": logs} | named
    each = {name: "".join(hashes[file] for file in files) for name, files in named.items()}
    return {n: hashlib.sha256(h.encode()).hexdigest() if h[64:] else h for n, h in each.items()}
