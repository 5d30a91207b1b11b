"""Paths, folders, patterns and URLs as the files that they name."""

import glob
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from beadtrace.errors import InputError, did_you_mean
from beadtrace.files import RECORD_PATTERN, StrPath, local_path, own_outputs
from beadtrace.logs.tabular.sources import File, is_visible, reporting_damage, scratch_file


def is_url(place: StrPath) -> bool:
    return "://" in os.fspath(place)


def file_system(place: StrPath) -> tuple[Any, str]:
    """The fsspec file system of a path or URL, and the path within it."""
    import fsspec

    if not is_url(place):
        return fsspec.filesystem("file", auto_mkdir=True), str(local_path(place).absolute())
    try:
        system, path = fsspec.core.url_to_fs(os.fspath(place))
    except (ImportError, ValueError) as error:
        raise InputError(f"{shown(place)}: cannot use this kind of address. {error}") from error
    return system, path


def shown(place: StrPath) -> str:
    """A place's name for messages. A URL's password and query may be secrets."""
    name = os.fspath(place)
    if not is_url(name):
        return name
    scheme, _, rest = name.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def stored_files(place: StrPath, encoding: str | None = None) -> list[File]:
    """The file at a place, or those in the folder or matching the pattern, in name order."""
    if place == "":  # An unset shell variable must not mean the current folder.
        raise InputError("A file's name is empty. Name a file or folder.")
    with reporting_damage(shown(place)):
        files = _remote_files(place) if is_url(place) else _local_files(local_path(place))
    if not files and is_url(place):
        raise InputError(f"{shown(place)}: no file was found. Check the address and your access.")
    if not files:
        raise InputError(
            f"{shown(place)}: there are no files here, other than beadtrace's own results. "
            "Give a file or its folder."
        )
    return [replace(file, encoding=encoding) for file in files]


def _local_files(path: Path) -> list[File]:
    def found(file: Path, in_folder: bool) -> File:
        return File(str(file), lambda: file.open("rb"), file.stat().st_size, file, in_folder)

    if path.is_file():
        return [found(path, in_folder=False)]
    if path.is_dir():
        inside = [p for p in path.rglob("*") if is_visible(p.relative_to(path).as_posix())]
        return [found(file, in_folder=True) for file in _not_our_own(inside)]
    if path.exists():
        raise InputError(f"{path}: a pipe or device cannot be read twice. Save it to a file first.")
    if "*" in str(path):  # Windows shells leave patterns to the program.
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        return [found(file, in_folder=False) for file in _not_our_own(list(matches))]
    beside = (p.name for p in path.parent.iterdir()) if path.parent.is_dir() else ()
    raise InputError(f"{path}: no such file or folder.{did_you_mean(path.name, beside)}")


def _not_our_own(paths: list[Path]) -> list[Path]:
    files = {Path(os.path.abspath(path)): path for path in sorted(paths) if path.is_file()}  # noqa: PTH100
    folders = {folder for parent in {f.parent for f in files} for folder in (parent, parent.parent)}
    ours = own_outputs((r for folder in folders for r in folder.glob(RECORD_PATTERN)), files)
    # Version 0.1 kept no record of what `refine` wrote.
    refined = (file.parent for file in files if file.name == "refinement.json")
    ours |= {f / name for f in refined for name in ("kc_model.txt", "refined_log.parquet")}
    return [path for file, path in files.items() if file not in ours]


def _remote_files(url: StrPath) -> list[File]:
    system, root = file_system(url)

    def found(path: str, name: str, in_folder: bool) -> File:
        # A file is read several times and from its end, which not every server allows.
        def opened() -> IO[bytes]:
            return copy.open("rb")

        copy = scratch_file(opened)
        with _reporting_download(name):
            system.get_file(path, str(copy))
        return File(name, opened, copy.stat().st_size, None, in_folder)

    with _reporting_download(shown(url)):
        if "*" in shown(url):
            matches = system.glob(root, detail=True)
            paths = sorted(path for path, info in matches.items() if info["type"] == "file")
            return [found(path, shown(system.unstrip_protocol(path)), False) for path in paths]
        if not shown(url).endswith("/") and system.isfile(root):
            return [found(root, shown(url), in_folder=False)]
        inside = {path: posixpath.relpath(path, root) for path in sorted(system.find(root))}
    return [
        found(path, posixpath.join(shown(url), relative), in_folder=True)
        for path, relative in inside.items()
        if is_visible(relative)
    ]


@contextmanager
def _reporting_download(name: str) -> Iterator[None]:
    """Each file system has errors of its own, whose text may repeat a secret in the URL."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or getattr(error, "status", type(error).__name__)
        raise InputError(
            f"{name}: cannot be downloaded ({cause}). Check the address and your access to it."
        ) from error
