"""Refusing a spreadsheet that would fill memory, before its reader sees it.

The reader holds every cell up to the farthest, so one stray cell can ask for terabytes.
"""

import io
import re
import zipfile
from dataclasses import dataclass
from xml.parsers import expat

from beadtrace.errors import InputError
from beadtrace.logs.tabular.sources import ZIP_MAGIC, File

SPARSE_SHEET_CELLS = 2_000_000
MAX_SHEET_COLUMNS = 2000  # The reader's time grows with their square.

_REFERENCE = re.compile(r"([A-Za-z]{0,8})([0-9]{1,12})")


def check_extent(file: File, content: bytes) -> None:
    is_xlsx = False
    if content.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            file.check_expansion(sum(part.file_size for part in book.infolist()))
            is_xlsx = not any(
                name.lower().endswith(("workbook.bin", "content.xml")) for name in book.namelist()
            )
            for part in book.infolist():
                _check_part(file.name, book.read(part))
    if not is_xlsx and file.path is None:  # Others cannot be checked, so never come from afar.
        raise InputError(f"{file.name}: save this spreadsheet as .xlsx or as CSV.")


def _check_part(name: str, xml: bytes) -> None:
    if b"sheetData" not in xml:
        return
    extent, parser = _Extent(), expat.ParserCreate()
    parser.StartElementHandler = extent.visit
    parser.Parse(xml, True)
    if extent.width > MAX_SHEET_COLUMNS:
        raise InputError(
            f"{name}: a sheet has more columns than the limit of {MAX_SHEET_COLUMNS:,}. "
            "Clear any cells far to the right of the table, or save it as CSV."
        )
    if extent.width * extent.height > max(SPARSE_SHEET_CELLS, len(xml)):
        raise InputError(
            f"{name}: a nearly empty sheet spans more than the limit of {SPARSE_SHEET_CELLS:,} "
            "cells. Clear any cells far from the table, or save it as CSV."
        )


@dataclass
class _Extent:
    """Of the cells that hold something. Those that are only formatted take no memory."""

    width: int = 0
    height: int = 0
    row: int = 0
    cell: str = ""  # The last reference given in this row, such as B7.
    cells_since: int = 0

    def visit(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "row":
            self.row = int(attributes.get("r", self.row + 1))
            self.cell, self.cells_since = "", 0
        elif tag == "c" and "r" in attributes:
            self.cell, self.cells_since = attributes["r"], 0
        elif tag == "c":
            self.cells_since += 1
        elif tag in ("v", "is", "f"):
            reference = _REFERENCE.fullmatch(self.cell or "0")
            if reference is None:
                raise ValueError(f"no cell is called {self.cell!r}")
            column = 0
            for letter in reference[1].upper():
                column = column * 26 + ord(letter) - ord("A") + 1
            self.width = max(self.width, column + self.cells_since)
            self.height = max(self.height, self.row, int(reference[2]))
