"""Listing the files that a path, folder, pattern or URL stands for."""

import glob
import os
import posixpath
import re
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import quote

from beadtrace.errors import InputError, did_you_mean
from beadtrace.files import RECORD_PATTERN, StrPath, is_url, local_path, own_outputs, scratch_folder
from beadtrace.logs.tabular.sources import MIB, File, is_visible, reporting_damage


def is_stream(place: StrPath) -> bool:
    """Return whether a path is a pipe or an HTTP address, which must be copied before reading."""
    if is_url(place):
        return bool(re.search("https?://", os.fspath(place)))
    return os.path.exists(path := local_path(place)) and path.is_fifo()  # noqa: PTH110


def file_system(place: StrPath) -> tuple[Any, str]:
    """Return the fsspec file system for a path or URL, and the path within that system."""
    import fsspec

    url = os.fspath(place)
    if not is_url(url):
        return fsspec.filesystem("file", auto_mkdir=True), str(local_path(url).absolute())
    if re.match("https?://", url):
        # A signed link must be sent exactly as given, and through any proxy that the user has set.
        web = fsspec.filesystem("http", encoded=True, client_kwargs={"trust_env": True})
        return web, quote(url, safe="%/:?#[]@!$&'()*+,;=")
    try:
        return cast("tuple[Any, str]", fsspec.core.url_to_fs(url))
    except (ImportError, ValueError) as error:
        raise InputError(f"{shown(place)}: cannot use this kind of address. {error}") from error


def shown(place: StrPath) -> str:
    """Return a path or URL for use in a message, without a URL's password or query."""
    name = os.fspath(place)
    return re.sub(r"://[^/]*@", "://", name.partition("?")[0]) if is_url(name) else name


def stored_files(place: StrPath, encoding: str | None = None) -> list[File]:
    """Return a `File` for each file at a path, folder, pattern or URL, in name order.

    Hidden files in a folder are left out, and so are beadtrace's own results in a local folder or
    pattern. If there is no file, it raises `InputError`.
    """
    if place == "":  # An unset shell variable must not mean the current folder.
        raise InputError("A file's name is empty. Name a file or folder.")
    with reporting_damage(shown(place)):
        files = _remote_files(str(place)) if is_url(place) else _local_files(local_path(place))
    if not files:
        advice = "Check the address and your access." if is_url(place) else "Check the name."
        raise InputError(f"{shown(place)}: no file was found, or only our own results. {advice}")
    return [replace(file, encoding=encoding) for file in files]


def streamed_file(name: str, stream: IO[bytes], in_folder: bool = False) -> File:
    """Copy a stream to a temporary file, so that it can be read again, and return its `File`."""

    def opened() -> IO[bytes]:
        return copy.open("rb")

    held = ExitStack()
    weakref.finalize(opened, held.close)  # The copy lasts as long as anything can open it.
    copy = held.enter_context(scratch_folder()) / "copy"
    with copy.open("wb") as file:
        file.writelines(iter(partial(stream.read, MIB), b""))
    return File(name, opened, copy.stat().st_size, None, in_folder)


def _local_files(path: Path) -> list[File]:
    def found(file: Path, in_folder: bool) -> File:
        whole = file.absolute()  # Another process may have another working folder.
        status, opener = file.stat(), lambda: whole.open("rb")
        return File(str(file), opener, status.st_size, whole, in_folder, version=_version(status))

    if path.is_file():
        return [found(path, in_folder=False)]
    if path.is_dir():
        inside = [p for p in path.rglob("*") if is_visible(p.relative_to(path).as_posix())]
        return [found(file, in_folder=True) for file in _not_our_own(inside)]
    if path.is_fifo():
        with path.open("rb") as pipe:
            return [streamed_file(str(path), pipe)]
    if "*" in str(path):  # Windows shells leave patterns to the program.
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        return [found(file, in_folder=False) for file in _not_our_own(list(matches))]
    beside = (p.name for p in path.parent.iterdir()) if path.parent.is_dir() else ()
    raise InputError(f"{path}: no such file or folder.{did_you_mean(path.name, beside)}")


def _version(status: os.stat_result) -> str | None:
    """Return a text that changes whenever a local file does, made from its inode and times.

    It is None for a file changed so recently that another change could leave its times the same.
    """
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = 0.05 if changed % 10**7 else 2.0  # Some file systems count whole seconds, or twos.
    is_settled = time.time() - changed / 1e9 > tick
    return f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}" if is_settled else None


def _not_our_own(paths: list[Path]) -> list[Path]:
    """Return the files among these paths, leaving out results that beadtrace itself wrote."""
    files = {Path(os.path.abspath(path)): path for path in sorted(paths) if path.is_file()}  # noqa: PTH100
    folders = {folder for parent in {f.parent for f in files} for folder in (parent, parent.parent)}
    ours = own_outputs((r for folder in folders for r in folder.glob(RECORD_PATTERN)), files)
    return [path for file, path in files.items() if file not in ours]


def _remote_files(url: str) -> list[File]:
    """Return a `File` for each file at a URL, which may name one file, a folder or a pattern.

    Files on the web are downloaded at once. Those in object storage are opened when they are read.
    """
    system, root = file_system(url)
    system.invalidate_cache()  # A notebook or a worker may have listed this place before.

    def found(path: str, name: str, in_folder: bool) -> File:
        if "https" not in system.protocol:  # Storage is read by whichever machine gets the file.
            info, opener = system.info(path), partial(_open_stored, system, path)
            version = info.get("ETag") or info.get("etag")
            return File(name, opener, info["size"], None, in_folder, version=version)
        with system.open(path, "rb", block_size=0) as stream:  # Many servers take no ranges.
            return streamed_file(name, stream, in_folder)

    with _reporting_download(shown(url)):
        if "*" in shown(url):
            matches = system.glob(root, detail=True)
            paths = sorted(path for path, info in matches.items() if info["type"] == "file")
            return [found(path, shown(system.unstrip_protocol(path)), False) for path in paths]
        if "?" in url or (not url.endswith("/") and system.isfile(root)):
            return [found(root, shown(url), in_folder=False)]
        inside = {path: posixpath.relpath(path, root) for path in sorted(system.find(root))}
        visible = {path: relative for path, relative in inside.items() if is_visible(relative)}
        return [found(path, posixpath.join(shown(url), n), True) for path, n in visible.items()]


def _open_stored(system: Any, path: str) -> IO[bytes]:
    """Open a file with the standard methods, and without the 50 MB that s3fs would read ahead."""
    return BufferedReader(system.open(path, "rb", block_size=MIB // 4))


@contextmanager
def _reporting_download(name: str) -> Iterator[None]:
    """Turn any error in a download into an `InputError` that repeats no secret from the URL."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or getattr(error, "status", type(error).__name__)
        cause = "no file was found" if isinstance(error, FileNotFoundError) else cause
        raise InputError(f"{name}: cannot be downloaded ({cause}). Check the address.") from error
