"""Safe writing of files: a failed write loses nothing, and a successful one destroys nothing.

A command never replaces one of its inputs. Unless the user forces it, nor does it replace a file
that it did not write, or that has changed since. A hidden record beside the files lists which ones
a command wrote, and keeps them from being read as part of a log.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile, gettempdir, mkdtemp
from typing import TYPE_CHECKING, TypeGuard

from beadtrace.errors import InputError
from beadtrace.parallel import thread_map

if TYPE_CHECKING:
    import polars as pl

StrPath = str | os.PathLike[str]

RECORD_PATTERN = ".beadtrace-*.json"
_RECORD_VERSION = 1
_FLUSHES_AT_ONCE = 8  # Each waits for the disk, which can serve several together.
_OTHERS, _CHANGED = "did not write it", "it has changed since it was written"
_SCRATCH = ".beadtrace-scratch-"
# A spreadsheet runs a cell that starts like this. Apostrophes count so that quoting can be undone.
_FORMULA_START = r"'*[=+\-@\t\r]"


# The name of the command that is running, and whether the user has told it to replace any file.
_command: ContextVar[tuple[str | None, bool]] = ContextVar("command", default=(None, False))


@contextmanager
def running(command: str, force: bool = False) -> Iterator[None]:
    """Note, for the length of a `with` block, which command is writing files.

    force: whether it may replace files that it did not write. It still replaces no input.
    """
    token = _command.set((command, force or _command.get()[1]))
    try:
        yield
    finally:
        _command.reset(token)


def is_url(place: StrPath) -> bool:
    return "://" in os.fspath(place)


def local_path(path: StrPath) -> Path:
    """Return a user's path as a `Path`, with `~` expanded. A URL is refused."""
    if is_url(path):
        raise InputError(f"{path}: this must be a path on this machine, not a URL.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's method raises on `~draft.csv`.


def is_local(source: object) -> TypeGuard[StrPath]:
    """Return whether a source is a path on this machine, and not a URL, a frame or the like."""
    return isinstance(source, str | os.PathLike) and not is_url(source)


@contextmanager
def writing_to(path: StrPath) -> Iterator[None]:
    """Within a `with` block, turn a failure to write into an `InputError` that names the path."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        # Polars wraps the system's error in one of its own when it writes Parquet.
        number = re.search(r"\(os error (\d+)\)", str(error))
        if not (number or isinstance(error, OSError)):
            raise
        cause = os.strerror(int(number[1])) if number else getattr(error, "strerror", None)
        place = Path(*(part for part in Path(path).parts if not part.startswith(_SCRATCH)))
        raise InputError(
            f"{place}: cannot write here ({cause or error}). "
            "Choose a place that you can write to and that has free space."
        ) from error


@contextmanager
def scratch_folder(parent: StrPath | None = None) -> Iterator[Path]:
    """Yield a temporary folder that only this user can read, and delete it afterwards.

    Scratch files may hold student ids. A process that is killed cannot remove its own, so this
    first clears what such a process left in the same place.

    parent: where to make the folder; by default, the system's temporary folder.
    """
    place = Path(gettempdir()) if parent is None else local_path(parent)
    _clear_dead_scratch(place)
    with _locked_scratch(place) as folder:
        yield folder


@contextmanager
def _locked_scratch(parent: Path) -> Iterator[Path]:
    """Yield a new temporary folder, and hold a lock that shows that its process is alive."""
    from filelock import FileLock

    with writing_to(parent):
        parent.mkdir(parents=True, exist_ok=True)
        holder = Path(mkdtemp(prefix=_SCRATCH, dir=parent.absolute()))
    try:
        with FileLock(holder / "lock", thread_local=False):
            (holder / _SCRATCH).mkdir()
            yield holder / _SCRATCH
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def _clear_dead_scratch(parent: Path) -> None:
    """Delete the temporary folders that killed processes left in `parent`."""
    from filelock import FileLock

    for folder in parent.glob(f"{_SCRATCH}*/{_SCRATCH}"):
        with suppress(OSError):  # The lock is held, or the folder is another user's.
            with FileLock(folder.parent / "lock", timeout=0):
                pass
            shutil.rmtree(folder.parent)


def take_lock(file: Path, refusal: str) -> AbstractContextManager[object]:
    """Lock a file now, for a `with` block to release. A process that is killed releases it too.

    If another process has the lock, this raises an `InputError` that says `refusal`.
    """
    from filelock import FileLock, Timeout

    try:
        return FileLock(file).acquire(blocking=False)
    except Timeout:
        raise InputError(refusal) from None


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Write a file atomically: yield a temporary path, and move it to `path` on success."""
    target = local_path(path)
    with writing_to(target), _locked_scratch(target.parent) as folder:
        yield folder / target.name
        _flush(folder / target.name)
        (folder / target.name).replace(target)


@contextmanager
def output_files(
    *paths: StrPath | None,
    inputs: object = (),
    made_from: Iterable[Path] = (),
    extends: bool = False,
    again: bool = True,
) -> Iterator[None]:
    """Guard a `with` block that writes files which the user named, and record them afterwards.

    It raises `InputError` before the block runs if a file cannot or may not be written.

    inputs: all that the command reads: paths, folders and patterns, in any nesting of lists and
        dicts, such as `[logs, reading, model]`. Anything else in there is ignored.
    made_from: where the output is itself a log, the files that it repeats.
    extends: whether the work keeps what a file holds already, so that nothing can be lost.
    again: whether the command may replace its own file. Not where that holds the user's work.
    """
    targets, places = [local_path(path) for path in paths if path is not None], _places(inputs)
    sources = [Path(os.path.abspath(file)) for file in made_from]  # noqa: PTH100
    command = _command.get()[0]
    for number, target in enumerate(targets):
        with writing_to(target):
            if target.is_dir():
                raise InputError(f"{target} is a folder. Name a file to write.")
            if target.resolve() in (other.resolve() for other in targets[:number]):
                raise InputError(f"{target}: this command already writes that file. Name another.")
            record = _Record.of(target.parent, target.name)
            is_ours = record.holds(target.name)
            _refuse_input(target, places, is_ours and not record.is_log(target.name, sources))
            is_anothers = None not in (command, record.command) and command != record.command
            if target.exists() and not extends:
                if is_anothers or not record.files:
                    _refuse_replacing(target, _OTHERS)
                elif not is_ours:
                    _refuse_replacing(target, _CHANGED)
                elif not again:
                    _refuse_replacing(target, "it holds your earlier work")
            _try_writing(target.parent)
    yield
    for target in filter(Path.is_file, targets):
        near = [file for file in sources if _is_inside(target, file.parent)]
        record = _Record.of(target.parent, target.name)
        # A result that lies among its inputs is no part of their log. Any other file may be one.
        is_result = (record.files and not record.logs) or any(_is_inside(target, p) for p in places)
        first = [os.path.relpath(file, target.parent) for file in near[:1]]
        record.logs = {} if is_result and not sources else {target.name: first}
        record.files, record.command = {target.name: [_digest(target)]}, command
        record.save()


def _refuse_replacing(file: Path, why: str) -> None:
    """Raise `InputError` for a file that is in the way, unless the user gave --force."""
    if not _command.get()[1]:
        raise InputError(
            f"{file}: this command would replace it, but {why}. Write somewhere else, or move the "
            "file; or, on the command line, add --force."
        )


@dataclass(frozen=True)
class OutputFolder:
    """An output folder whose file names a command chooses, written without losing other files."""

    folder: StrPath
    command: str
    names: Collection[str] = ()  # Names or patterns for `check` to look at before any is written.
    inputs: object = ()  # As in `output_files`.
    logs: Collection[str] = ()  # Files that are meant to be read as a log.

    @property
    def path(self) -> Path:
        return local_path(self.folder)

    def check(self, more: Iterable[str] = ()) -> None:
        """Raise `InputError` now, before any work, if the folder's files may not be written.

        more: further file names to check, besides the patterns in `names`.
        """
        folder, places = self.path, _places(self.inputs)
        with writing_to(folder):
            record = _Record.of(folder, self.command)
            there = {file for name in self.names for file in folder.glob(name)}
            for file in sorted(there | {folder / n for n in more if (folder / n).exists()}):
                name = file.relative_to(folder).as_posix()
                _refuse_input(file, places, is_ours := record.holds(name))
                if not is_ours:
                    _refuse_replacing(file, _CHANGED if name in record.files else _OTHERS)
            _try_writing(folder)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty staging folder, whose files move into the output folder on success.

        Unchanged files of an earlier run that are not written again are removed.
        """
        self.check()
        folder = self.path
        with writing_to(folder), scratch_folder(folder) as staging:
            yield staging
            self._move_in(staging)

    def _move_in(self, staging: Path) -> None:
        """Move the files from `staging` into the output folder, and record their checksums.

        An earlier run's files that were not written again are deleted, unless changed or being
        read.
        """
        folder, record = self.path, _Record.of(self.path, self.command)
        new = {f.relative_to(staging).as_posix(): f for f in staging.rglob("*") if f.is_file()}
        self.check(new)
        read = _places(self.inputs)
        stale = [
            name
            for name in record.files.keys() - new.keys()
            if record.holds(name) and not _is_among(folder / name, read)
        ]
        list(thread_map(_flush, new.values(), _FLUSHES_AT_ONCE))
        # The record comes first and allows either version, so a killed command can run again.
        for name, file in new.items():
            versions = (version for version in (file, folder / name) if version.exists())
            record.files[name] = list(dict.fromkeys(map(_digest, versions)))
        record.logs = {name: [] for name in self.logs}
        record.save()
        for name, file in new.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(folder / name)
        for name in stale:
            (folder / name).unlink()
            del record.files[name]
        record.files |= {name: record.files[name][:1] for name in new}
        record.save()


def own_outputs(records: Iterable[Path], beside: Collection[Path]) -> set[Path]:
    """Return the set of result files that beadtrace wrote, which must not be read as a log.

    records: the hidden records to consult.
    beside: all the files that are about to be read.
    """
    return {
        record.path.parent / name
        for record in map(_Record.at, records)
        for name in record.files
        if not record.is_log(name, beside)
    }


@dataclass
class _Record:
    """The hidden JSON file that lists the files that a command wrote, with their checksums."""

    path: Path
    files: dict[str, list[str]] = field(default_factory=dict)  # Each file's SHA-256.
    logs: dict[str, list[str]] = field(default_factory=dict)  # Those that are logs, with sources.
    command: str | None = None  # The one that wrote a named file.

    @classmethod
    def of(cls, folder: Path, command: str) -> _Record:
        """Load a folder's record of what one command wrote there, or an empty one if there is none.

        command: the command's name or, for the record of a file that the user named, that file's.
        """
        return cls.at(folder / RECORD_PATTERN.replace("*", command.replace(" ", "-")))

    @classmethod
    def at(cls, path: Path) -> _Record:
        """Load the record at a path. If it is missing or damaged, return one that lists no file."""
        try:
            stored = json.loads(path.read_bytes())
            files, logs = (
                {name: list(map(str, values)) for name, values in stored[key].items()}
                for key in ("files", "logs")
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return cls(path)
        inside = {n: d for n, d in files.items() if _is_inside(path.parent / n, path.parent)}
        return cls(path, inside, logs, stored.get("command"))

    def holds(self, name: str) -> bool:
        """Return whether the named file is in the record, and is unchanged since it was written."""
        file = self.path.parent / name
        return name in self.files and file.is_file() and _digest(file) in self.files[name]

    def is_log(self, name: str, beside: Collection[Path]) -> bool:
        """Return whether a file that beadtrace wrote should be read as a log.

        A converted log should not, if the file that it was made from is read `beside` it.
        """
        folder = self.path.parent
        sources = (Path(os.path.abspath(folder / s)) for s in self.logs.get(name, ()))  # noqa: PTH100
        return name in self.logs and not (any(s in beside for s in sources) and self.holds(name))

    def save(self) -> None:
        stored: dict[str, object] = {"files": self.files, "logs": self.logs}
        stored["format_version"] = _RECORD_VERSION
        stored |= {"command": self.command} if self.command else {}
        write_text(json.dumps(stored, indent=1, sort_keys=True), self.path)


def _places(inputs: object) -> list[Path]:
    """List the existing paths that a command's arguments name or match, however they are nested."""
    if isinstance(inputs, Mapping):
        inputs = list(inputs.values())
    if isinstance(inputs, list | tuple | set):
        return [place for given in inputs for place in _places(given)]
    if not isinstance(inputs, str | os.PathLike) or not (name := os.fspath(inputs)):
        return []
    name = os.path.expanduser(name.removeprefix("file://"))  # noqa: PTH111
    found = [name] if os.path.exists(name) else glob.glob(name, recursive=True)  # noqa: PTH110, PTH207
    return list(map(Path, found))


def _refuse_input(file: Path, places: list[Path], is_ours: bool) -> None:
    """Raise `InputError` if writing `file` would overwrite one of the command's inputs.

    places: the files and folders that the command reads. A file within such a folder counts as an
    input unless `is_ours`, which says that beadtrace wrote it as a result.
    """
    in_folder = not is_ours and any(_is_inside(file, place) for place in places)
    if file.exists() and (in_folder or _is_among(file, places)):
        raise InputError(f"{file}: this command reads that file. Write to another.")


def _is_among(file: Path, places: list[Path]) -> bool:
    return any(map(file.samefile, places))


def _is_inside(file: Path, folder: Path) -> bool:
    return any(folder.resolve() in f.parents for f in (file.resolve(), file.parent.resolve() / "_"))


def _try_writing(folder: Path) -> None:
    """Raise `OSError` if a folder cannot be written.

    It also deletes the temporary folders that killed processes left there.
    """
    _clear_dead_scratch(folder)
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    TemporaryFile(dir=nearest).close()


def flush_to_disk(file: Path) -> None:
    """Force a file's content onto the disk, so that it would survive a power cut.

    On macOS, `fsync` stops at the drive's cache. Emptying that too is slow, so reports do without.
    """
    if sys.platform == "darwin":
        import fcntl

        with file.open("rb+") as written, suppress(OSError):  # Network and FAT volumes refuse it.
            fcntl.fcntl(written.fileno(), fcntl.F_FULLFSYNC)
            return
    _flush(file)


def _flush(file: Path) -> None:
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def quote_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each text cell that a spreadsheet would run as a formula."""
    import polars as pl

    return table.with_columns(pl.col(pl.String).str.replace(f"^({_FORMULA_START})", "'$1"))


def unquote_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Remove the apostrophes that `quote_formulas` put before cells that look like formulas."""
    import polars as pl

    return table.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA_START})", "$1"))


def write_csv(table: pl.DataFrame, path: StrPath) -> None:
    """Write a table as a CSV file, atomically, so that a spreadsheet runs no cell as a formula."""
    with replacing(path) as scratch:
        quote_formulas(table).write_csv(scratch)


def write_text(text: str, path: StrPath) -> None:
    """Write text to a file as UTF-8, atomically."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
