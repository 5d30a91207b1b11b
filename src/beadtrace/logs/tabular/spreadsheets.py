"""Reading spreadsheets such as .xlsx, through fastexcel."""

import io
import re
import zipfile
from dataclasses import dataclass
from functools import partial
from xml.parsers import expat

import polars as pl

from beadtrace.errors import InputError, Message
from beadtrace.logs.tabular import sheet as sheets
from beadtrace.logs.tabular.sheet import IsHeader, Sheet
from beadtrace.logs.tabular.sources import MIB, ZIP_MAGIC, File, NotATableError, reporting_damage

SPREADSHEET_MAGIC = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
MAX_SPREADSHEET = 256 * MIB
SPARSE_SHEET_CELLS = 2_000_000
MAX_SHEET_COLUMNS = 2000  # The reader's time grows with their square.

_OTHER_KINDS = re.compile(r"(?i)(workbook\.bin|content\.xml)$")  # Parts of .xlsb and .ods.
_REFERENCE = re.compile(r"([A-Za-z]{0,8})([0-9]{1,12})")


def grids(file: File) -> dict[str, pl.DataFrame]:
    """Map the name of each visible, non-empty tab of a spreadsheet to a frame of its text."""
    import fastexcel

    content = file.joined(file.chunks(), MAX_SPREADSHEET, "Save the sheet as CSV.")
    with reporting_damage(file.name, "spreadsheet"):
        _check_size(file, content)
        book = fastexcel.read_excel(content)
        load = partial(book.load_sheet, header_row=None, skip_rows=0, dtypes="string")
        tabs = map(load, book.sheet_names)
        found = {t.name: pl.DataFrame(t) for t in tabs if t.visible == "visible" and t.height}
    if not found:
        raise NotATableError(f"{file.name}: the spreadsheet is empty. Export it again.")
    return found


def spreadsheet_tabs(file: File, is_header: IsHeader) -> list[Sheet]:
    """Open each visible tab of a spreadsheet as a sheet, skipping any title rows."""
    tabs = grids(file)
    names = {tab: file.name + f", sheet {tab!r}" * (len(tabs) > 1) for tab in tabs}
    return [_grid_sheet(grid, names[tab], is_header) for tab, grid in tabs.items()]


def _grid_sheet(grid: pl.DataFrame, name: str, is_header: IsHeader) -> Sheet:
    """Make a sheet of one tab's cells: find its header, and drop a last row of totals."""
    top = [[cell or "" for cell in row] for row in grid.head(sheets.HEADER_SEARCH_ROWS).rows()]
    above = sheets.header_row(top, is_header)
    body, notes = grid.slice(above + 1), set[Message]()
    if body.height and sheets.is_closing_row([cell or "" for cell in body.row(-1)]):
        body, notes = body.head(-1), {sheets.CLOSING_ROW_NOTE}
    blocks = sheets.frame_sheet(body, first_row=above + 2).blocks
    return Sheet(name, [cell.strip() for cell in top[above]], blocks, notes=notes)


def _check_size(file: File, content: bytes) -> None:
    """Refuse a spreadsheet that would take too much memory, as one stray distant cell can cause."""
    is_xlsx = False
    if content.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            file.check_expansion(sum(part.file_size for part in book.infolist()))
            is_xlsx = not any(map(_OTHER_KINDS.search, book.namelist()))
            for part in book.infolist():
                _check_part(file.name, book.read(part))
    if not is_xlsx and file.path is None:  # Others cannot be checked, so never come from afar.
        raise InputError(f"{file.name}: save this spreadsheet as .xlsx or as CSV.")


def _check_part(name: str, xml: bytes) -> None:
    """Refuse one XML part of an .xlsx file if it is a sheet that spans too many cells."""
    if b"sheetData" not in xml:
        return
    used, parser = _UsedRange(), expat.ParserCreate()
    parser.StartElementHandler = used.on_element
    parser.Parse(xml, True)
    advice = "Clear any cells far from the table, or save it as CSV."
    if used.width > MAX_SHEET_COLUMNS:
        raise InputError(f"{name}: a sheet has more columns than {MAX_SHEET_COLUMNS:,}. {advice}")
    if used.width * used.height > max(SPARSE_SHEET_CELLS, len(xml)):
        cause = f"a nearly empty sheet spans more than the limit of {SPARSE_SHEET_CELLS:,} cells"
        raise InputError(f"{name}: {cause}. {advice}")


@dataclass
class _UsedRange:
    """Measures how many rows and columns of an .xlsx sheet hold values, as its XML is parsed."""

    width: int = 0
    height: int = 0
    row: int = 0
    cell: str = ""  # The last reference given in this row, such as B7.
    cells_since: int = 0

    def on_element(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "row":
            self.row, self.cell, self.cells_since = int(attributes.get("r", self.row + 1)), "", 0
        elif tag == "c":
            self.cell = attributes.get("r", self.cell)
            self.cells_since = 0 if "r" in attributes else self.cells_since + 1
        elif tag in ("v", "is", "f"):
            if not (reference := _REFERENCE.fullmatch(self.cell or "0")):
                raise ValueError(f"no cell is called {self.cell!r}")
            column = sum((int(c, 36) - 9) * 26**n for n, c in enumerate(reference[1][::-1]))
            self.width = max(self.width, column + self.cells_since)
            self.height = max(self.height, self.row, int(reference[2]))
