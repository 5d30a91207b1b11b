"""Paths, folders, archives and URLs as files: the one place that decompresses and decodes."""

import bz2
import codecs
import glob
import gzip
import hashlib
import io
import lzma
import os
import posixpath
import re
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from beadtrace.errors import InputError, Option, did_you_mean
from beadtrace.files import RECORD_PATTERN, StrPath, local_path, own_outputs

MIB = 2**20
BLOCK_BYTES = 8 * MIB
MAX_LINE = 16 * MIB
MAX_EXPANSION = 250  # Real logs compress by 10 to 50 times.
EXPANSION_ALLOWANCE = 64 * MIB

ZIP_MAGIC = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# zipfile raises the last three for encrypted members, unknown methods and impossible offsets.
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ZIP_DAMAGE = (*_DAMAGE, RuntimeError, ValueError, OverflowError)
_HEAD_BYTES = MIB // 4


@dataclass
class File:
    name: str
    open: Callable[[], IO[bytes]]
    size: int
    path: Path | None = None  # Set for a file on this machine's disks.
    in_folder: bool = False  # Found, not named by the user, so it may be anything.
    encoding: str | None = None  # None where the user has no option to name one.
    most_bytes: int | None = None  # A limit on its size once unpacked.
    share_read: float = 0.0

    @classmethod
    def of_bytes(cls, content: bytes, name: str) -> "File":
        return cls(name, partial(io.BytesIO, content), len(content))

    @property
    def stem(self) -> str:
        """The name without its folder and its kind, such as .csv.gz."""
        return re.sub(r"(\.[a-zA-Z][a-zA-Z0-9]{1,6}){1,2}$", "", Path(self.name).name)

    def head(self) -> bytes:
        return next(self.chunks(_HEAD_BYTES), b"")

    def text_head(self) -> str:
        """Enough of the start to tell what the file is. It may be no text at all."""
        return next(self._as_utf8([self.head()], "replace"), b"").decode(errors="replace")

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """The content, decompressed if its first bytes say so."""
        size = size or BLOCK_BYTES
        with _reporting_damage(self.name), self.open() as raw:
            magic = raw.read(10)
            raw.seek(0)
            unpack = next((f for m, f in _DECOMPRESSORS.items() if re.match(m, magic)), None)
            stream, produced = unpack(raw) if unpack else raw, 0
            while chunk := stream.read(
                size if unpack or not self.path else _to_line_end(raw, size)
            ):
                produced += len(chunk)
                self.check_expansion(produced, raw.tell())
                self.share_read = raw.tell() / max(self.size, 1)
                yield chunk

    def text(self, longest_line: int = MAX_LINE) -> Iterator[bytes]:
        """The content as UTF-8, in blocks of whole lines that end in LF or CRLF."""

        def blocks() -> Iterator[bytes]:
            return self._whole_lines(self._as_utf8(self.chunks(), "strict"), longest_line)

        for number, block in enumerate(blocks()):
            try:
                if not block.isascii():
                    block.decode()
            except UnicodeDecodeError as error:
                above = chain(islice(blocks(), number), [block[: error.start]])
                raise self.not_text(1 + sum(text.count(b"\n") for text in above)) from error
            yield block

    def not_text(self, line: int | None = None) -> InputError:
        near = f", line {line}" if line else ""
        if self.encoding is None:
            return InputError(f"{self.name}{near}: not UTF-8 text. Save it as CSV UTF-8 or .xlsx.")
        return InputError(
            f"{self.name}{near}: not {self.encoding.upper()} text. Name its encoding, such as ",
            (Option("encoding", "cp1252"), " (Windows), ", Option("encoding", "latin-1"), " or "),
            (Option("encoding", "utf-16"), "; or save it as CSV UTF-8 or as .xlsx."),
        )

    def _as_utf8(self, chunks: Iterable[bytes], errors: str) -> Iterator[bytes]:
        if self.encoding and codecs.lookup(self.encoding).name != "utf-8":
            chunks = map(str.encode, codecs.iterdecode(chunks, self.encoding, errors))
        try:
            for number, chunk in enumerate(chunks):
                yield chunk if number else chunk.removeprefix(codecs.BOM_UTF8)
        except UnicodeError as error:
            raise self.not_text() from error

    def _whole_lines(self, chunks: Iterable[bytes], longest: int) -> Iterator[bytes]:
        carried, old_mac = b"", None
        for chunk in chunks:
            if old_mac is None:
                old_mac = re.match(rb"[^\r\n]*\r(?![\r\n])", chunk) is not None
            if old_mac:
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = chunk.rfind(b"\n") + 1
            if len(carried) + (chunk.find(b"\n") if end else len(chunk)) > longest:
                raise InputError(
                    f"{self.name}: a line is longer than the limit of {longest // MIB} MiB. "
                    "Check that the file has one row a line."
                )
            if end:
                yield carried + chunk[:end]
            carried = chunk[end:] if end else carried + chunk
        if carried:
            yield carried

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
        with _reporting_damage(self.name), self.open() as raw:
            return hashlib.file_digest(raw, "sha256").hexdigest()  # type: ignore[arg-type]

    def joined(self, blocks: Iterable[bytes], limit: int, advice: str) -> bytes:
        """All of `chunks` or `text`, for a reader that needs the whole."""
        whole = bytearray()
        for block in blocks:
            whole += block
            if len(whole) > limit:
                raise InputError(f"{self.name}: over the limit of {limit // MIB} MiB. {advice}")
        return bytes(whole)

    @cached_property
    def unpacked_copy(self) -> Path:
        """The content as a plain file on disk, which lasts as long as this object does."""
        copy = _scratch_file(self)
        with _reporting_damage(self.name), copy.open("wb") as file:
            file.writelines(self.chunks())
        return copy


def _scratch_file(owner: object) -> Path:
    handle, name = tempfile.mkstemp(prefix="beadtrace-")
    os.close(handle)
    weakref.finalize(owner, Path(name).unlink, missing_ok=True)
    return Path(name)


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


@contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """Binary readers fail in many ways on a damaged file, panics among them."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0][:200]
        raise InputError(
            f"{name}: a truncated or damaged {kind} ({cause}). Export or download it again."
        ) from error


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
    with _reporting_damage(shown(place)):
        files = _remote_files(place) if is_url(place) else _local_files(local_path(place))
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
        inside = [p for p in path.rglob("*") if _is_visible(p.relative_to(path).as_posix())]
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

        copy = _scratch_file(opened)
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
        if _is_visible(relative)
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
        replace(
            file,
            name=f"{file.name}/{member.filename}",
            open=partial(archive.open, member),
            size=member.file_size,
            path=None,
            in_folder=file.in_folder or len(members) > 1,
        )
        for member in sorted(members, key=lambda member: member.filename)
    ]
