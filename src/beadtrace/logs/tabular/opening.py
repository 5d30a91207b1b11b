"""Opening files and frames as sheets. A file's type is told by its first bytes, not its name."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from beadtrace.arguments import is_pandas
from beadtrace.errors import InputError
from beadtrace.logs.tabular.cells import NAMES
from beadtrace.logs.tabular.delimited import delimited_sheet
from beadtrace.logs.tabular.json_records import is_json, records_sheet
from beadtrace.logs.tabular.sheet import BLOCK_ROWS, IsHeader, Sheet, numbered
from beadtrace.logs.tabular.sources import File, reporting_damage
from beadtrace.logs.tabular.spreadsheets import SPREADSHEET_MAGIC, spreadsheet_tabs

PARQUET_MAGIC = b"PAR1"
_AS_CODES: Any = {pl.String: NAMES, pl.List(pl.String): pl.List(NAMES)}


def open_sheets(file: File, is_header: IsHeader) -> list[Sheet]:
    """Return a list of sheets: one for a Parquet, JSON or CSV file, or one per spreadsheet tab."""
    if (head := file.head()).startswith(PARQUET_MAGIC):
        return [_parquet_sheet(file)]
    if head.startswith(SPREADSHEET_MAGIC):
        return spreadsheet_tabs(file, is_header)
    return [records_sheet(file) if is_json(file.text_head()) else delimited_sheet(file, is_header)]


def as_frame(source: Any) -> pl.DataFrame | None:
    """Convert a Polars or pandas frame, or a NumPy matrix, to a Polars frame. Otherwise None."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source if isinstance(source, pl.DataFrame) else source.collect()
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return pl.DataFrame(source, [str(n + 1) for n in range(source.shape[1])], orient="row")
    if not is_pandas(source):
        return None
    columns = {}
    if any(name is not None and name not in source.columns for name in source.index.names):
        source = source.reset_index()
    for name, column in source.items():
        if str(name) in columns:
            raise InputError(f"The frame has two columns named {name!r}. Rename or drop one.")
        try:
            columns[str(name)] = pl.from_pandas(column)
        except (TypeError, ValueError, OverflowError):  # Mixed types.
            columns[str(name)] = pl.from_pandas(column.astype("string"))
    return pl.DataFrame(columns)


def _parquet_sheet(file: File) -> Sheet:
    """Open a Parquet file as a sheet. Folder names such as `workspace=a` become columns."""
    with reporting_damage(file.name, "Parquet file"), file.open() as raw:
        is_plain, footer = raw.read(4) == PARQUET_MAGIC, None
        if is_plain and not file.path:  # Only the machine that reads the rows should fetch them.
            raw.seek(file.size - 8)
            raw.seek(max(file.size - 8 - int.from_bytes(raw.read(4), "little"), 0))
            footer = PARQUET_MAGIC + raw.read()

    @contextmanager
    def scanning(part: bytes | None = None) -> Iterator[pl.LazyFrame]:
        source: Any = part or (is_plain and file.path)
        with reporting_damage(file.name, "Parquet file"), ExitStack() as held:
            if not source:  # The copy has no name, so even a kill leaves nothing.
                (source := held.enter_context(TemporaryFile())).writelines(file.chunks())
                source.seek(0)
            yield pl.scan_parquet(source, glob=False, hive_partitioning=False)

    with scanning(footer) as scan:
        header, height = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    file.check_expansion(height * len(header))
    # Spark and Arrow keep a column's value in the folder's name: workspace=a/part-0.parquet.
    folders = re.findall(r"([^/\\=]+)=([^/\\]*)(?=[/\\])", file.name) if file.in_folder else []
    constants = {key: pl.lit(unquote(value)) for key, value in folders if key not in header}

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        columns = (pl.nth(position).alias(str(position)) for position in sorted(set(wanted)))
        with scanning() as scan:
            # The file holds most text as codes already, so this cast is nearly free.
            chosen = scan.with_columns(**constants).select(columns).cast(_AS_CODES)
            done = 0
            for block in chosen.collect_batches(chunk_size=BLOCK_ROWS):
                yield numbered(block, done + 1)
                file.share_read = (done := done + block.height) / height

    return Sheet(file.name, [*header, *constants], blocks, typed=True)
