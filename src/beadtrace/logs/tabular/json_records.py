"""Reading JSON files of records, either as one array or as one record a line."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from beadtrace.errors import InputError
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.logs.tabular.sheet import Sheet, sheet_of_rows
from beadtrace.logs.tabular.sources import MIB, File, NotATableError

MAX_DOCUMENT = 256 * MIB
_RECORDS_FOR_HEADER = 10_000


def is_json(text: str) -> bool:
    """Return whether text starts like a JSON array or object."""
    return re.match(r'((//|```).*)?\s*(\[\s*[\[\]{]|\{\s*["}])', text) is not None


def records(file: File) -> Iterator[Any]:
    """Yield each record of a JSON array or JSON Lines file. Whole numbers are kept as text."""
    opening = file.text_head().lstrip().partition("\n")[0].strip()
    if opening.startswith("{") and opening.endswith("}"):
        lines = (line for block in file.text(MAX_DOCUMENT) for line in block.splitlines())
        yield from (_parsed(line, file, at) for at, line in enumerate(lines) if line.strip())
    else:
        advice = "Write one record a line, which has no limit."
        whole = _parsed(file.joined(file.text(MAX_DOCUMENT), MAX_DOCUMENT, advice), file, 0)
        yield from whole if isinstance(whole, list) else [whole]


def records_sheet(file: File) -> Sheet:
    """Open a JSON file as a sheet with a row per record. Nested keys give names like `user.id`."""
    start = islice(records(file), _RECORDS_FOR_HEADER)
    try:
        header = list(dict.fromkeys(key for record in start for key in _flat(record)))
    except InputError as error:
        raise NotATableError(error) from error  # A folder may hold any JSON beside a log.

    def rows() -> Iterator[list[Any]]:
        for number, record in enumerate(map(_flat, records(file)), 1):
            yield [number, *(cell_of(record.get(key)) for key in header)]

    return sheet_of_rows(file.name, header, rows, typed=True, unit="record")


def at(value: Any, *path: str) -> Any:
    """Return the value at a path of keys in nested dictionaries, or None if a key is missing."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def cell_of(value: Any) -> str | None:
    """Convert a JSON value to a cell's text. A list is joined with `~~`; an object gives None."""
    if isinstance(value, list):
        value = KC_SEPARATOR.join(str(item) for item in value if isinstance(item, str | float))
    if value is None or isinstance(value, dict):
        return None
    return str(value).encode("utf-8", "backslashreplace").decode()  # JSON allows lone surrogates.


def _flat(record: Any, prefix: str = "") -> dict[str, Any]:
    """Flatten a record's nested objects into one dictionary, with keys such as `user.id`."""
    found: dict[str, Any] = {}
    for key, value in record.items() if isinstance(record, dict) else ():
        is_nested = isinstance(value, dict) and prefix.count(".") < 10
        found |= _flat(value, f"{prefix}{key}.") if is_nested else {prefix + key: value}
    return found


def _parsed(text: bytes, file: File, lines_above: int) -> Any:
    try:
        return json.loads(text, parse_int=str)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "nested more deeply than the limit of about 1,000 levels")
        at_line = f"{file.name}, line {lines_above + getattr(error, 'lineno', 1)}"
        raise InputError(f"{at_line}: invalid JSON ({cause}). Export it again.") from error
