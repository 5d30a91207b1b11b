"""From whatever the user gave to the logs in it, each with its format and layout."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import local_path
from beadtrace.logs.formats import ednet, sequences, xapi
from beadtrace.logs.formats.catalog import (
    EDNET,
    HMM_SCALABLE,
    NATIVE,
    SEQUENCES,
    THREE_LINE,
    XAPI,
    Format,
    datashop_kc_models,
    format_named,
    recognise,
)
from beadtrace.logs.kc_mapping import choose_kc_model, is_kc_model, mapping_in, read_kc_mapping
from beadtrace.logs.layout import Layout, lay_out
from beadtrace.logs.options import Options
from beadtrace.logs.schema import ALWAYS, OPTIONAL
from beadtrace.logs.tabular.cells import listed
from beadtrace.logs.tabular.delimited import first_lines, text_sheet
from beadtrace.logs.tabular.opening import as_frame, frame_sheet, open_sheets
from beadtrace.logs.tabular.sheet import NotATableError, Sheet, header_key
from beadtrace.logs.tabular.sources import File, is_url, shown, stored_files, unzipped

_HMM_LINE = re.compile(r'"?([12](\.0)?|\.)"?(\t[^\t]*){3}\t?')


class OnlyKcModelError(InputError):
    def __init__(self, sheet: Sheet) -> None:
        super().__init__(f"{sheet.name}: a KC model, with no students. Give it beside a log.")
        self.sheet = sheet


@dataclass
class Log:
    layouts: list[Layout] = field(default_factory=list)
    stored: dict[str, list[File]] = field(default_factory=dict)  # By the place that was named.
    files: list[File] = field(default_factory=list)  # Those being read, for progress.
    notes: list[str] = field(default_factory=list)


class _Found(NamedTuple):
    file: File | None  # None for a frame.
    sheet: Sheet
    format: Format | None


def detect(source: Any, options: Options) -> Log:
    log = Log()
    skipped: list[tuple[str, InputError]] = []
    found = list(_Opener(options, log, skipped).open(source))
    kc_files = [item.sheet for item in found if is_kc_model(item.sheet.header)]
    found = _with_ednet_marked([f for f in found if not is_kc_model(f.sheet.header)], options)
    mappings, asked = _kc_model_files(kc_files if found else [], options, log)

    tabs = Counter(id(item.file) for item in found)
    for file, sheet, format in found:
        sheet.lossy = format is not None and format.stray_bytes
        if format in (SEQUENCES, THREE_LINE):
            sheet = sequences.unfolded(sheet)
        try:
            layout = lay_out(sheet, format or NATIVE, options, asked)
        except NotATableError as error:
            if format or file is None or not (file.in_folder or tabs[id(file)] > 1):
                raise
            skipped.append((sheet.name, error))
            continue
        if mappings:
            layout.mappings, layout.kc_model = list(mappings.values()), ", ".join(mappings)
        if file is None:
            used = {*layout.wanted} - {*layout.levels.values()}
            taken = {*ALWAYS, *OPTIONAL, *layout.factors}
            layout.carried = [
                at for at, name in enumerate(sheet.header) if at not in used and name not in taken
            ]
        log.layouts.append(layout)
        log.files += [file] if file else []

    if not log.layouts:
        if kc_files:
            raise OnlyKcModelError(kc_files[0])
        raise skipped[0][1] if skipped else InputError("No log was given. Name a file or folder.")
    if skipped:
        names = listed(Path(name).name for name, _ in skipped)
        log.notes.append(f"Skipped as not being logs: {names}.")
    _check_alike(log)
    return log


@dataclass
class _Opener:
    options: Options
    log: Log
    skipped: list[tuple[str, InputError]]
    seen: set[str] = field(default_factory=set)
    labels: Counter[str] = field(default_factory=Counter)
    statements: xapi.Register = field(default_factory=xapi.Register)

    @property
    def forced(self) -> Format | None:
        return format_named(self.options.format) if self.options.format else None

    def open(self, source: Any) -> Iterator[_Found]:
        if (frame := as_frame(source)) is not None:
            yield _Found(None, frame_sheet(frame), self.forced or recognise(frame.columns))
        elif isinstance(source, str | os.PathLike):
            yield from self._open_place(os.fspath(source))
        elif isinstance(source, Iterable) and not isinstance(source, bytes | dict):
            for one in source:
                yield from self.open(one)
        else:
            raise InputError(
                f"Cannot read a {type(source).__name__} as a log. Give a path, a folder, a list "
                "of them, or a Polars or pandas frame."
            )

    def _open_place(self, place: str) -> Iterator[_Found]:
        stored = self.log.stored.setdefault(shown(place), stored_files(place))
        for archive in stored:
            identity = str(archive.path.resolve()) if archive.path else archive.name
            if identity in self.seen:
                continue
            self.seen.add(identity)
            for file in unzipped(archive):
                try:
                    yield from self._open_file(file)
                except NotATableError as error:
                    if not file.in_folder:
                        raise
                    self.skipped.append((file.name, error))

    def _open_file(self, file: File) -> Iterator[_Found]:
        head, forced = file.head(), self.forced
        lines = first_lines(head)
        lists = sequences.line_layout(lines) if forced in (None, SEQUENCES) else None
        if forced is XAPI or (forced is None and xapi.is_json(head)):
            asked_for = [*self.options.columns.values(), *self.options.factors]
            yield _Found(file, xapi.statements_sheet(file, asked_for, self.statements), XAPI)
        elif forced is THREE_LINE or lists:
            self.labels[file.stem] += 1
            label = file.stem + "+" * (self.labels[file.stem] - 1)
            sheet = sequences.lines_sheet(file, lists or sequences.THREE_LINES, label)
            yield _Found(file, sheet, SEQUENCES if lists == sequences.SIX_LINES else THREE_LINE)
        elif _is_hmm(lines, forced):
            yield _Found(file, text_sheet(file, list(HMM_SCALABLE.roles), "\t", 0), HMM_SCALABLE)
        else:
            for sheet in open_sheets(file, head, self._is_header):
                known = recognise(sheet.header)
                yield _Found(
                    file, sheet, forced if forced and (known or not file.in_folder) else known
                )

    def _is_header(self, row: Sequence[str]) -> bool:
        if recognise(row) or (len(row) > 2 and is_kc_model(row)):
            return True
        named = {header_key(name) for name in self.options.columns.values() if name}
        return bool(named) and len(row) > 1 and named <= set(map(header_key, row))


def _is_hmm(lines: Sequence[str], forced: Format | None) -> bool:
    """Forced on a table with a header, the format only gives the coding of outcomes."""
    start = [line for line in lines[:-1] or lines if line.strip()]
    if forced is HMM_SCALABLE:
        return not any(recognise(re.split(r"[\t,;]", line)) for line in start[:1])
    return forced is None and bool(start) and all(map(_HMM_LINE.fullmatch, start[:3]))


def _with_ednet_marked(found: list[_Found], options: Options) -> list[_Found]:
    students = [item for item in found if item.format is EDNET]
    if not students:
        return found

    def is_questions(item: _Found) -> bool:
        return all(item.sheet.find(name) is not None for name in ednet.QUESTION_COLUMNS)

    rest = [item for item in found if item.format is not EDNET]
    questions = next(filter(is_questions, rest), None) or next(
        _Opener(Options(), Log(), []).open(ednet.questions_near(students[0].file))
    )
    if not is_questions(questions):
        raise InputError(
            f"{questions.sheet.name}: needs the columns {listed(ednet.QUESTION_COLUMNS)}. "
            "Use the file from EdNet's contents."
        )
    named = [(file.stem if file else "u", sheet) for file, sheet, _ in students]
    with_students = replace(EDNET, roles={**EDNET.roles, "student": "student"})
    marked = _Found(students[0].file, ednet.marked_sheet(named, questions.sheet), with_students)
    return [marked, *(item for item in rest if item is not questions)]


def _kc_model_files(
    kc_files: list[Sheet], options: Options, log: Log
) -> tuple[dict[str, pl.DataFrame], str | None]:
    """The mappings to apply, by name, and the KC model that is left to find in the log."""
    paths = [n for n in options.kc_model if is_url(n) or os.path.isfile(local_path(n))]  # noqa: PTH113
    asked, *more = [name for name in options.kc_model if name not in paths] or [None]
    if more:
        raise InputError(
            f"--kc-model: neither {asked!r} nor {more[0]!r} is a file, and a log is read with one "
            "of its KC models. Name one, and any files to apply on top of it."
        )
    if paths:
        log.stored |= {shown(path): stored_files(path) for path in paths}
        return {Path(shown(path)).name: read_kc_mapping(path) for path in paths}, asked
    if asked is None and len(kc_files) > 1:
        raise InputError(
            f"There are several KC model files: {listed(sheet.name for sheet in kc_files)}. "
            "Choose one with --kc-model."
        )
    for sheet in kc_files:
        try:
            model = choose_kc_model(datashop_kc_models(sheet.header), asked, sheet.name)
        except InputError:
            continue  # The log itself may have it.
        log.notes.append(f"The KCs are those of {model!r} in {Path(sheet.name).name}.")
        return {model: mapping_in(sheet, model)}, None
    return {}, asked


def _check_alike(log: Log) -> None:
    """A folder that holds one data set in two exports would count every answer twice."""
    first = log.layouts[0]
    in_folder = any(file.in_folder for file in log.files)
    for other in log.layouts[1:]:
        same_rule = (other.actions, other.format.order_is_id) == (
            first.actions,
            first.format.order_is_id,
        )
        if not same_rule or (in_folder and other.format != first.format):
            raise InputError(
                f"{first.sheet.name} is {first.format.name}, but {other.sheet.name} is "
                f"{other.format.name}. Name the files you mean; to combine formats, "
                "convert each first."
            )
