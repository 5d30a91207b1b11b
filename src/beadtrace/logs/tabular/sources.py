"""Paths, folders, archives and URLs as files that can be read in bounded pieces."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from beadtrace.errors import InputError, did_you_mean
from beadtrace.files import RECORD_PATTERN, StrPath, local_path, own_outputs

MIB = 2**20
MAX_EXPANSION = 250  # Real logs compress by 10 to 50 times.
EXPANSION_ALLOWANCE = 64 * MIB

ZIP_MAGIC = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# zipfile raises the last three for encrypted members, unknown methods and impossible offsets.
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ZIP_DAMAGE = (*_DAMAGE, RuntimeError, ValueError, OverflowError)


@dataclass
class File:
    name: str
    open: Callable[[], IO[bytes]]
    size: int
    path: Path | None = None  # Set for a file on this machine's disks.
    in_folder: bool = False  # Found, not named by the user, so it may be anything.
    most_bytes: int | None = None  # A limit on its size once unpacked.
    share_read: float = 0.0

    @classmethod
    def of_bytes(cls, content: bytes, name: str) -> "File":
        return cls(name, partial(io.BytesIO, content), len(content))

    @property
    def stem(self) -> str:
        return Path(self.name).name.partition(".")[0]

    def head(self, size: int = MIB // 4) -> bytes:
        return next(self.chunks(size), b"")

    def chunks(self, size: int = 8 * MIB) -> Iterator[bytes]:
        """The content, decompressed if its first bytes say so."""
        with _reporting_damage(self.name), self.open() as raw:
            magic = raw.read(8)
            raw.seek(0)
            unpack = next((f for m, f in _DECOMPRESSORS.items() if magic.startswith(m)), None)
            stream, produced = unpack(raw) if unpack else raw, 0
            while chunk := stream.read(
                size if unpack or not self.path else _to_line_end(raw, size)
            ):
                produced += len(chunk)
                self.check_expansion(produced, raw.tell())
                self.share_read = raw.tell() / max(self.size, 1)
                yield chunk

    def check_expansion(self, unpacked: int, packed: int | None = None) -> None:
        if self.most_bytes is not None and unpacked > self.most_bytes:
            raise InputError(
                f"{self.name}: larger, once unpacked, than the limit of {self.most_bytes:,} bytes "
                "for a table of this kind. Check that it is the right file."
            )
        if unpacked > max(EXPANSION_ALLOWANCE, MAX_EXPANSION * (packed or self.size)):
            raise InputError(
                f"{self.name}: expands to more than {MAX_EXPANSION} times its size, which is the "
                "limit. If it is a real log, unpack it first."
            )

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with _reporting_damage(self.name), self.open() as raw:
            while chunk := raw.read(MIB):
                digest.update(chunk)
        return digest.hexdigest()

    def content(self, limit: int, advice: str) -> bytes:
        whole = bytearray()
        for chunk in self.chunks():
            whole += chunk
            if len(whole) > limit:
                raise InputError(f"{self.name}: over the limit of {limit // MIB} MiB. {advice}")
        return bytes(whole)


def _to_line_end(file: IO[bytes], size: int) -> int:
    """A chunk that ends with a line need not be cut and joined, which would copy it twice."""
    start = file.tell()
    file.seek(start + size)
    rest = len(file.readline(MIB // 16))
    file.seek(start)
    return size + rest


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, *_ZIP_DAMAGE) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{name}: cannot be read ({error.strerror}).") from error
        raise InputError(
            f"{name}: truncated, damaged or unreadable ({error}). Export or download it again."
        ) from error


def is_url(place: StrPath) -> bool:
    return "://" in os.fspath(place)


def file_system(place: StrPath) -> tuple[Any, str]:
    """The fsspec file system of a path or URL, and the path within it."""
    import fsspec

    if not is_url(place):
        return fsspec.filesystem("file", auto_mkdir=True), str(Path(place).absolute())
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


def stored_files(place: StrPath) -> list[File]:
    """The file at a place, or those in the folder or matching the pattern, in name order."""
    if place == "":  # An unset shell variable must not mean the current folder.
        raise InputError("A file's name is empty. Name a file or folder.")
    with _reporting_damage(shown(place)):
        files = _remote_files(place) if is_url(place) else _local_files(local_path(place))
    if not files:
        raise InputError(f"{shown(place)}: there are no files here. Give a file or its folder.")
    return files


def _local_files(path: Path) -> list[File]:
    def found(file: Path, in_folder: bool) -> File:
        return File(str(file), lambda: file.open("rb"), file.stat().st_size, file, in_folder)

    if path.is_file():
        return [found(path, in_folder=False)]
    if path.is_dir():
        every = set(path.resolve().rglob("*"))
        ours = own_outputs((p for p in every if p.match(RECORD_PATTERN)), every)
        inside = (p.relative_to(path.resolve()) for p in sorted(every - ours) if p.is_file())
        return [found(path / p, in_folder=True) for p in inside if _is_visible(p.as_posix())]
    if path.exists():
        raise InputError(f"{path}: a pipe or device cannot be read twice. Save it to a file first.")
    if "*" in path.name:  # Windows shells leave patterns to the program.
        return [found(file, in_folder=False) for file in sorted(path.parent.glob(path.name))]
    beside = (p.name for p in path.parent.iterdir()) if path.parent.is_dir() else ()
    raise InputError(f"{path}: no such file or folder.{did_you_mean(path.name, beside)}")


def _remote_files(url: StrPath) -> list[File]:
    system, root = file_system(url)

    def found(path: str, name: str, in_folder: bool) -> File:
        return File(name, partial(system.open, path), system.size(path) or 0, None, in_folder)

    if system.isfile(root):
        return [found(root, shown(url), in_folder=False)]
    inside = {path: posixpath.relpath(path, root) for path in sorted(system.find(root))}
    return [
        found(path, posixpath.join(shown(url), relative), in_folder=True)
        for path, relative in inside.items()
        if _is_visible(relative)
    ]


def _is_visible(relative: str) -> bool:
    """False for what operating systems, Excel and Spark leave beside the data."""
    litter = (".", "~$", "__MACOSX", "_SUCCESS", "_metadata", "_common_metadata")
    return not any(part.startswith(litter) for part in relative.split("/"))


def unzipped(file: File) -> list[File]:
    """The files in a ZIP archive. Any other file, and a spreadsheet, stands for itself."""
    with _reporting_damage(file.name):
        with file.open() as raw:
            if raw.read(4) != ZIP_MAGIC:
                return [file]
        archive = zipfile.ZipFile(file.path or file.open())
    members = archive.infolist()
    file.check_expansion(sum(member.file_size for member in members))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return [file]
    members = [m for m in members if not m.filename.endswith("/") and _is_visible(m.filename)]
    if not members:
        raise InputError(
            f"{file.name}: the archive is empty or damaged. Make or download it again."
        )
    return [
        File(
            f"{file.name}/{member.filename}",
            partial(archive.open, member),
            member.file_size,
            in_folder=file.in_folder or len(members) > 1,
            most_bytes=file.most_bytes,
        )
        for member in sorted(members, key=lambda member: member.filename)
    ]
