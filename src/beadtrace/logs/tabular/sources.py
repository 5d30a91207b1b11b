"""The `File` class, which decompresses and decodes a file's content, and ZIP archives."""

import bz2
import codecs
import gzip
import hashlib
import lzma
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from beadtrace.errors import InputError, Option

MIB = 2**20
BLOCK_BYTES = 8 * MIB
MAX_LINE = 16 * MIB
MAX_EXPANSION = 250  # Real logs compress by 10 to 50 times.
EXPANSION_ALLOWANCE = 64 * MIB

ZIP_MAGIC = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"\xfd7zXZ": lzma}
_DECOMPRESSORS[rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"] = bz2
# Excel's encodings in the West. Short text cannot tell the other code pages from the last one.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


class NotATableError(InputError):
    """A file holds no table that can be read as a log. One found in a folder is just skipped."""


@dataclass(eq=False)
class File:
    """A file on disk, in an archive or at a URL. It can be pickled for another machine to read."""

    name: str
    open: Callable[[], IO[bytes]]
    size: int
    path: Path | None = None  # Set for a file on this machine's disks.
    in_folder: bool = False  # The user named only its folder or archive, so it may be no log.
    encoding: str | None = None  # The encoding that the user gave, if any.
    most_bytes: int | None = None  # A limit on its size once unpacked.
    version: str | None = None  # Changes whenever the content does. None where that is not sure.
    share_read: float = 0.0  # From 0 to 1, for the progress bar.
    detected: str | None = None  # The encoding, once text that is not plain ASCII has been read.

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "archive"}

    @property
    def stem(self) -> str:
        """The file's name without its folder and up to two extensions, such as .csv.gz."""
        return re.sub(r"(\.[a-zA-Z][a-zA-Z0-9]{1,6}){1,2}$", "", Path(self.name).name)

    def head(self) -> bytes:
        """Return the start of the decompressed content, which is enough to tell the file's type."""
        return next(self.chunks(MIB // 4), b"")

    def text_head(self) -> str:
        """Return the start of the content as text, or "" if the file is not text."""
        try:
            return b"".join(self._as_utf8([self.head()])).decode()
        except NotATableError:
            return ""

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """Yield the content, decompressed if need be, in chunks of about `size` bytes.

        Each chunk runs on to the end of a line, unless that is far away.
        """
        with reporting_damage(self.name), self.open() as raw:
            magic = raw.read(10)
            raw.seek(0)
            unpack = next((f for m, f in _DECOMPRESSORS.items() if re.match(m, magic)), None)
            stream, produced = unpack.open(raw) if unpack else raw, 0
            while chunk := stream.read(size or BLOCK_BYTES) + stream.readline(MIB // 16):
                produced += len(chunk)
                self.check_expansion(produced, raw.tell())
                self.share_read = raw.tell() / max(self.size, 1)
                yield chunk

    def text(self, longest_line: int = MAX_LINE) -> Iterator[bytes]:
        """Yield the content as UTF-8, in blocks of whole lines that end in LF or CRLF."""
        carried, old_mac = b"", None
        for chunk in self._as_utf8(self.chunks()):
            if old_mac is None:
                old_mac = re.match(rb"[^\r\n]*\r(?![\r\n])", chunk) is not None
            if old_mac:
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = chunk.rfind(b"\n") + 1
            if len(carried) + (chunk.find(b"\n") if end else len(chunk)) > longest_line:
                cause = f"a line is longer than the limit of {longest_line // MIB} MiB"
                raise InputError(f"{self.name}: {cause}. Check that it has one row a line.")
            if end:
                yield carried + chunk[:end]
            carried = chunk[end:] if end else carried + chunk
        yield from filter(None, [carried])

    def _as_utf8(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Convert chunks to UTF-8. The first that is not plain ASCII shows the encoding."""
        chunks = iter(chunks)
        for chunk in chunks:
            if chunk.isascii() and b"\0" not in chunk[:100]:
                yield chunk
                continue
            from chardet import detect

            found = detect(chunk, include_encodings=_ENCODINGS, max_bytes=len(chunk))["encoding"]
            self.detected = self.encoding or found
            if not (found and self.detected):
                raise NotATableError(f"{self.name}: not text. Save it as CSV UTF-8 or as .xlsx.")
            try:
                for text in codecs.iterdecode(chain([chunk], chunks), self.detected):
                    yield text.removeprefix("\N{BYTE ORDER MARK}").encode()
            except UnicodeError as error:
                cause = f"{self.name}: not all {self.detected} text."
                advice = "Save it as CSV UTF-8 or as .xlsx; or, for a log, name its encoding, as"
                raise InputError(f"{cause} {advice} ", Option("encoding", "latin-1")) from error

    def check_expansion(self, unpacked: int, packed: int | None = None) -> None:
        """Raise `InputError` if the content has grown past a limit while it was unpacked.

        unpacked, packed: the bytes produced so far, and the stored bytes that they came from.
        """
        if self.most_bytes is not None and unpacked > self.most_bytes:
            cause = f"larger, once unpacked, than the limit of {self.most_bytes:,} bytes"
            raise InputError(f"{self.name}: {cause} for a table of this kind.")
        if unpacked > max(EXPANSION_ALLOWANCE, MAX_EXPANSION * (packed or self.size)):
            cause = f"expands to more than {MAX_EXPANSION} times its size, which is the limit"
            raise InputError(f"{self.name}: {cause}. If it is a real log, unpack it first.")

    def sha256(self) -> str:
        """Return the SHA-256 of the file's bytes as they are stored, without decompressing."""
        digest = hashlib.sha256()
        with reporting_damage(self.name), self.open() as raw:
            while block := raw.read(BLOCK_BYTES):  # In object storage, each read is a request.
                digest.update(block)
        return digest.hexdigest()

    def joined(self, blocks: Iterable[bytes], limit: int, advice: str) -> bytes:
        """Join the blocks from `chunks` or `text`. More than `limit` bytes raises `InputError`."""
        whole = bytearray()
        for block in blocks:
            whole += block
            if len(whole) > limit:
                raise InputError(f"{self.name}: over the limit of {limit // MIB} MiB. {advice}")
        return bytes(whole)

    @cached_property
    def archive(self) -> zipfile.ZipFile:
        """The file opened as a ZIP archive. It stays open, and each process opens its own."""
        return zipfile.ZipFile(self.path or self.open())

    def open_member(self, name: str) -> IO[bytes]:
        return self.archive.open(name)


@contextmanager
def reporting_damage(name: str, kind: str = "file") -> Iterator[None]:
    """Turn a failure to read, unpack or parse a file into an `InputError` that names it.

    Libraries fail on damaged input in many ways, panics among them.
    """
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{name}: cannot be read ({error.strerror}).") from error
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        fault = f"a truncated or damaged {kind} ({cause})"
        raise InputError(f"{name}: {fault}. Export or download it again.") from error


def is_visible(relative: str) -> bool:
    """Return whether a path may be data: false for hidden files of systems, Excel and Spark."""
    litter = (".", "~$", "__MACOSX", "_SUCCESS", "_metadata", "_common_metadata")
    return not any(part.startswith(litter) for part in relative.split("/"))


def unzipped(file: File) -> list[File]:
    """Return a `File` for each visible member of a ZIP archive, in name order.

    A spreadsheet, or any other file, gives a list of just itself.
    """
    with reporting_damage(file.name), file.open() as raw:
        if raw.read(4) != ZIP_MAGIC:
            return [file]
        with zipfile.ZipFile(raw) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
    file.check_expansion(sum(sizes.values()))
    if {"[Content_Types].xml", "mimetype"} & sizes.keys():
        return [file]
    names = sorted(name for name in sizes if not name.endswith("/") and is_visible(name))
    if not names:
        raise InputError(f"{file.name}: the archive is empty or damaged. Make or fetch it again.")
    inner = replace(file, path=None, in_folder=file.in_folder or len(names) > 1)
    members = ((f"{file.name}/{n}", partial(file.open_member, n), sizes[n]) for n in names)
    return [replace(inner, name=name, open=opener, size=size) for name, opener, size in members]
