"""Finding the tables in whatever the user gave as a log, and recognising each one's format."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from io import BufferedIOBase, BytesIO, RawIOBase, TextIOBase
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.errors import InputError, Option, look_up
from beadtrace.files import is_url, local_path
from beadtrace.logs import kc_mapping, tabular
from beadtrace.logs.content import read_content
from beadtrace.logs.datashop_columns import datashop_kc_models, is_kc_model
from beadtrace.logs.formats.base import Format, Found
from beadtrace.logs.formats.catalog import FORMATS, NATIVE, recognise
from beadtrace.logs.layout import Layout, lay_out
from beadtrace.logs.options import Options
from beadtrace.logs.tabular import File, NotATableError, Sheet, header_key, shown, stored_files
from beadtrace.logs.verdict import OrderSource, Rule


class OnlyKcModelError(InputError):
    """The user gave only a KC model file, where a log was needed."""

    def __init__(self, sheet: Sheet) -> None:
        super().__init__(f"{sheet.name}: a KC model, with no students. Give it beside a log.")
        self.sheet = sheet

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args  # As a cluster's worker sends it back.


@dataclass
class Log:
    """A log that is ready to be read: its tables and their layouts. Only headers have been read."""

    layouts: list[Layout] = field(default_factory=list)
    rule: Rule = field(default_factory=Rule)
    stored: dict[str, list[File]] = field(default_factory=dict)  # By the place that was named.
    kc_files: dict[str, list[File]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, InputError] = field(default_factory=dict)  # Files that are no logs.

    @property
    def name(self) -> str:
        return self.layouts[0].sheet.name + (" and the rest" if len(self.layouts) > 1 else "")


def detect(source: Any, options: Options) -> Log:
    """Open a source, recognise the format of each table in it, and find their columns.

    See `read` for the sources that it takes. Returns a `Log` with a `Layout` for each table, whose
    rows are yet to be converted. If no table is a log, it raises `InputError`.
    """
    if options.content is not None:
        options = replace(options, content=read_content(options.content))
    log, forced = Log(), look_up("format", options.format, FORMATS) if options.format else None
    found = list(_tables(source, options, forced, log, set()))
    kc_files = [one.sheet for one in found if one.sheet and is_kc_model(one.sheet.header)]
    found = [one for one in found if not (one.sheet and is_kc_model(one.sheet.header))]
    found = _reshaped(_without_other_tables(found, options, log), options)
    mappings, asked = _kc_model_files(kc_files if found else [], options, log)
    tabs = Counter(one.file for one in found)
    for one in found:
        try:
            log.layouts.append(lay_out(one, one.format or NATIVE, options, asked, mappings))
        except NotATableError as error:
            if one.format or one.file is None or not (one.file.in_folder or tabs[one.file] > 1):
                raise
            log.skipped[one.table.name] = error
    if not log.layouts:
        nothing = next(iter(log.skipped.values()), InputError("No log was given. Name a file."))
        raise OnlyKcModelError(kc_files[0]) if kc_files else nothing
    for number, layout in enumerate(log.layouts if len(log.layouts) > 1 else ()):
        layout.source = number
    log.rule = _rule(log.layouts, options)
    return log


def _tables(
    source: Any, options: Options, forced: Format | None, log: Log, seen: set[object]
) -> Iterator[Found]:
    """Yield a `Found` for every table in a path, frame, stream or list of them.

    Files already in `seen` are skipped. The files listed, and any that hold no table, are recorded
    in `log`.
    """
    source = BytesIO(source.read().encode()) if isinstance(source, TextIOBase) else source
    if (frame := tabular.as_frame(source)) is not None:
        sheet = tabular.frame_sheet(frame)
        yield Found(None, sheet, forced or recognise(sheet.header, options))
    elif isinstance(source, str | os.PathLike | BufferedIOBase | RawIOBase):
        if isinstance(source, str | os.PathLike):
            place, stored = os.fspath(source), stored_files(source, options.encoding)
        else:
            place = f"stream {len(log.stored) + 1}"
            stored = [replace(tabular.streamed_file(place, source), encoding=options.encoding)]  # type: ignore[arg-type]
        log.stored[shown(place)] = stored
        for archive in stored:
            identity = archive.path.resolve() if archive.path else (archive.name, place)
            for file in () if identity in seen else tabular.unzipped(archive):
                try:
                    yield from _tables_in(file, options, forced)
                except NotATableError as error:
                    if not file.in_folder:
                        raise
                    log.skipped[file.name] = error
            seen.add(identity)
    elif isinstance(source, list | tuple | set | Iterator):
        for one in source:
            yield from _tables(one, options, forced, log, seen)
    else:
        wanted = "Give a path, a folder, a list of them, or a Polars or pandas frame."
        raise InputError(f"Cannot read a {type(source).__name__} as a log. {wanted}")


def _tables_in(file: File, options: Options, forced: Format | None) -> Iterator[Found]:
    """Yield a `Found` for each table in a file, with its format if forced or recognised."""
    text, is_header = file.text_head(), partial(_is_header, options)
    formats = [forced] if forced else FORMATS.values()
    format = next((f for f in formats if f.fits_text and f.fits_text(text)), None)
    if forced and forced.fits_text and text and not file.in_folder:
        has_header = any(map(is_header, tabular.FirstRows.likeliest(text, is_header).rows[:1]))
        format = None if has_header else forced
    if format:
        yield Found(file, format.open(file) if format.open else None, format)
    for sheet in () if format else tabular.open_sheets(file, is_header):
        known = recognise(sheet.header, options)
        is_meant = known or not file.in_folder or (forced and forced.last_resort)
        yield Found(file, sheet, forced if forced and is_meant else known)


def _is_header(options: Options, row: Sequence[str]) -> bool:
    """Return whether a row is the header of a known format or of a KC model file.

    A row with all the columns that the user named is also a header.
    """
    format = recognise(row, options)
    if (format and (options.questions or not format.last_resort)) or is_kc_model(row):
        return True
    named = {header_key(name) for name in options.columns.values() if name}
    return bool(named) and len(row) > 1 and named <= set(map(header_key, row))


def _without_other_tables(found: list[Found], options: Options, log: Log) -> list[Found]:
    """Return the tables found, without beadtrace's own predictions if a real log is among them.

    In that case a table that only looks like a gradebook also loses its format, so that it is not
    read as a quiz.
    """
    headers = {one: one.sheet.header for one in found if one.file and one.sheet}
    ours = {one for one, names in headers.items() if any(n[:9] == "p_correct" for n in names)}
    is_told = options.format or options.questions
    guesses = {one for one in found if one.format and one.format.last_resort and not is_told}
    logs = {one for one in found if one.format} - guesses
    if not (set(found) if "correct" in options.columns else logs) - ours:
        return found
    for one in guesses:
        one.format = None
    log.skipped |= {one.table.name: InputError("Predictions.") for one in ours}
    return [one for one in found if one not in ours]


def _reshaped(found: list[Found], options: Options) -> list[Found]:
    """Convert tables of wide or headerless formats to one row per answer, keeping file order."""
    groups: dict[str | None, list[Found]] = {None: []}
    for one in found:
        groups.setdefault(one.format.name if one.format else None, []).append(one)
    for name, group in groups.items():
        if name and (reshape := FORMATS[name].reshape):
            reshape(group, groups[None], options)
    places = {one.file: place for place, one in enumerate(found)}
    return sorted((one for group in groups.values() for one in group), key=lambda o: places[o.file])


def kc_model_paths(options: Options) -> list[str]:
    """Return the entries of `kc_model` that name files."""
    return [n for n in options.kc_model if is_url(n) or os.path.isfile(local_path(n))]  # noqa: PTH113


def _kc_model_files(
    kc_files: list[Sheet], options: Options, log: Log
) -> tuple[dict[str, pl.DataFrame], str | None]:
    """Load the KC model files that the user named, or that lie beside the log.

    Returns a dict of their mappings by name, and the name of the KC model to take from the log's
    own columns, or None if there is none to take.
    """
    paths = kc_model_paths(options)
    names = [name for name in options.kc_model if name not in paths]
    asked, more = next(iter(names), None), names[1:]
    if more:
        cause = f": neither {asked!r} nor {more[0]!r} is a file, and a log takes one KC model."
        raise InputError(Option("kc_model"), cause, " Name one, and any files to apply on top.")
    if paths:
        log.kc_files = {shown(path): stored_files(path) for path in paths}
        names = [Path(shown(path)).name for path in paths]
        names = [name + "+" * names[:number].count(name) for number, name in enumerate(names)]
        mappings = dict(zip(names, map(kc_mapping.read_kc_mapping, paths), strict=True))
        return {n: kc_mapping.with_steps_named(m, kc_files) for n, m in mappings.items()}, asked
    by_id = [sheet for sheet in kc_files if sheet.find("Step Name") is None]
    if asked is None and len(by_id or kc_files) > 1:
        cause = f"There are several KC model files: {tabular.listed(s.name for s in kc_files)}."
        raise InputError(f"{cause} Choose one with ", Option("kc_model"), ".")
    for sheet in (*by_id, *kc_files):
        try:
            model = kc_mapping.choose_kc_model(datashop_kc_models(sheet.header), asked, sheet.name)
        except InputError:
            continue  # The log itself may have it.
        log.notes.append(f"The KCs are those of {model!r} in {Path(sheet.name).name}.")
        mapping = kc_mapping.mapping_in(sheet, model)
        return {model: kc_mapping.with_steps_named(mapping, kc_files)}, None
    return {}, asked


def _rule(layouts: list[Layout], options: Options) -> Rule:
    """Combine the formats of a log's tables and the options into one `Rule` for reading its rows.

    The rule says what orders the rows and what repeats mean. Incompatible formats are refused.
    """
    first, in_folder = layouts[0], any(one.file and one.file.in_folder for one in layouts)
    kinds = [(o.actions, o.format.order_is_id, in_folder and o.format.name) for o in layouts]
    # A folder that holds one data set in two exports would count every answer twice.
    for other in (one for one, kind in zip(layouts, kinds, strict=True) if kind != kinds[0]):
        both = ", but ".join(f"{one.sheet.name} is {one.format.name}" for one in (first, other))
        raise InputError(f"{both}. Name the files you mean; to combine formats, convert each.")
    # One file's numbers and another's times or positions make no one order.
    if len({o.order_source for o in layouts}) > 1 and all("time" in o.roles for o in layouts):
        for layout in layouts:
            layout.roles.pop("order", None)
    is_mixed, format = len({layout.order_source for layout in layouts}) > 1, first.format
    return Rule(
        OrderSource.COLUMN if is_mixed else first.order_source,
        *(first.actions, format.prepared, format.order_is_id, format.in_sittings, is_mixed),
        attempt_is_guess=not format.actions and "attempt" not in options.columns,
        time_is_guess=format.roles.get("time") == "time" and "time" not in options.columns,
        copies=options.copies,
        where=options.where,
    )
