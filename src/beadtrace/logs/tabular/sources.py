"""Files and archives: the one place that decompresses and decodes."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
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
from typing import IO, Any, cast

from beadtrace.errors import InputError, Option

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
        with reporting_damage(self.name), self.open() as raw:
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
        with reporting_damage(self.name), self.open() as raw:
            return hashlib.file_digest(cast("io.BufferedIOBase", raw), "sha256").hexdigest()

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
        copy = scratch_file(self)
        with reporting_damage(self.name), copy.open("wb") as file:
            file.writelines(self.chunks())
        return copy


def scratch_file(owner: object) -> Path:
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
def reporting_damage(name: str) -> Iterator[None]:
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


def is_visible(relative: str) -> bool:
    """False for what operating systems, Excel and Spark leave beside the data."""
    litter = (".", "~$", "__MACOSX", "_SUCCESS", "_metadata", "_common_metadata")
    return not any(part.startswith(litter) for part in relative.split("/"))


def unzipped(file: File) -> list[File]:
    """The files in a ZIP archive. Any other file, and a spreadsheet, stands for itself."""
    with reporting_damage(file.name):
        with file.open() as raw:
            if raw.read(4) != ZIP_MAGIC:
                return [file]
        archive = zipfile.ZipFile(file.path or file.open())
    members = archive.infolist()
    file.check_expansion(sum(member.file_size for member in members))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return [file]
    members = [m for m in members if not m.filename.endswith("/") and is_visible(m.filename)]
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
