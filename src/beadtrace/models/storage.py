"""Saved models: a zip of one JSON header, NumPy arrays and Parquet tables. Loading runs no code."""

import io
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import numpy as np
import polars as pl

import beadtrace
from beadtrace.errors import InputError
from beadtrace.files import StrPath, local_path, replacing

FORMAT = "beadtrace model"
FORMAT_VERSION = 3
MOST_BYTES = 4 * 2**30  # Unpacked.
_HEADER = "model.json"
_SECTIONS = ("options", "state", "training")
_DAMAGE = (
    BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
    pl.exceptions.PolarsError,
)


class Stored(NamedTuple):
    """A model file's contents. Its mappings hold NumPy arrays, Polars frames and JSON data."""

    model: str
    options: dict[str, Any]
    state: dict[str, Any]
    reading: dict[str, Any]
    training: dict[str, Any]  # What any model keeps of its log: `Training` and `FullMarks`.
    fit: str  # See `digest`.


def digest(state: Mapping[str, Any]) -> str:
    """Return a short hash of a model's fitted state. Equal states give equal hashes."""
    hashed = blake2b(digest_size=8)
    for _, value in sorted(state.items()):
        for part in value.get_columns() if isinstance(value, pl.DataFrame) else [value]:
            if isinstance(part, pl.Series):
                part = part.to_numpy() if part.dtype.is_numeric() else part.to_list()
            if isinstance(part, np.ndarray):
                hashed.update(part.tobytes())
            else:
                hashed.update(json.dumps(part, default=_plain).encode())
    return hashed.hexdigest()


def write(stored: Stored, path: StrPath) -> None:
    """Save a model as a zip file, atomically. The same model always gives the same bytes."""
    members: dict[str, bytes] = {}
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "package_version": beadtrace.__version__,
        "model": stored.model,
        "reading": stored.reading,
        "fit": stored.fit,
        **{section: _pack(section, getattr(stored, section), members) for section in _SECTIONS},
    }
    text = json.dumps(header, indent=1, default=_plain)
    with replacing(path) as scratch, ZipFile(scratch, "w") as archive:
        for name, content in {_HEADER: text.encode(), **members}.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)


@contextmanager
def opened(path: StrPath) -> Iterator[Stored]:
    """Read a saved model of any release, and yield its contents as a `Stored`.

    An error within the `with` block is reported as a damaged file.
    """
    try:
        file = local_path(path).open("rb")
    except OSError as error:
        raise InputError(
            f"{path}: cannot read this model ({error.strerror or error}). Check the path."
        ) from error
    try:
        with file, ZipFile(file) as archive:
            yield _read(archive)
    except InputError as error:
        raise InputError(f"{path}: ", error) from error
    except (*_DAMAGE, OSError) as error:
        raise InputError(
            f"{path}: not a beadtrace model, or a damaged or cut-off one. "
            "Copy it again, or fit and save a new one."
        ) from error


def is_model(path: StrPath) -> bool:
    """Return whether the file is a zip with a model's header."""
    try:
        with ZipFile(local_path(path)) as archive:
            return _HEADER in archive.namelist()
    except (*_DAMAGE, OSError):
        return False


def _read(archive: ZipFile) -> Stored:
    """Read a model's open zip file as a `Stored`, or refuse one that is too large or too new."""
    if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
        raise InputError(f"it unpacks to over {MOST_BYTES >> 30} GiB, which no model does.")
    header = json.loads(archive.read(_HEADER))
    if header["format"] != FORMAT:
        raise ValueError(header["format"])
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"saved by a newer beadtrace ({header.get('package_version')}) in format version "
            f"{header['format_version']}; this one reads up to {FORMAT_VERSION}. Upgrade beadtrace."
        )
    reading = dict(header["reading"])
    if header["format_version"] == 1 and "column" in reading:  # It kept the flags as typed.
        pairs = (flag.partition("=") for flag in reading.pop("column"))
        reading["columns"] = {role.strip().lower(): name for role, _, name in pairs}
    header.setdefault("training", {})  # Formats 1 and 2 have no fingerprints, and name no fit.
    options, state, training = (_unpack(section, header, archive) for section in _SECTIONS)
    fit = str(header.get("fit") or digest(state))
    return Stored(header["model"], options, state, reading, training, fit)


def _pack(section: str, values: Mapping[str, Any], members: dict[str, bytes]) -> dict[str, Any]:
    """Serialise a mapping's arrays and tables as files for the zip, and return a dict of the rest.

    The files are added to `members`, in a folder named `section`.
    """
    plain = {}
    for key, value in values.items():
        buffer = io.BytesIO()
        if isinstance(value, np.ndarray):
            np.save(buffer, value, allow_pickle=False)
            members[f"{section}/{key}.npy"] = buffer.getvalue()
        elif isinstance(value, pl.DataFrame):
            value.write_parquet(buffer)
            members[f"{section}/{key}.parquet"] = buffer.getvalue()
        else:
            plain[key] = value
    return plain


def _unpack(section: str, header: dict[str, Any], archive: ZipFile) -> dict[str, Any]:
    """Return one section of a saved model as a dict of its header's values, arrays and tables."""
    values = dict(header[section])
    for name in archive.namelist():
        if name.startswith(f"{section}/"):
            key, _, kind = name.removeprefix(f"{section}/").rpartition(".")
            buffer = io.BytesIO(archive.read(name))
            values[key] = (
                np.load(buffer, allow_pickle=False) if kind == "npy" else pl.read_parquet(buffer)
            )
    return values


def _plain(value: object) -> Any:
    """Convert for JSON the NumPy numbers and paths that users pass as options."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"A model cannot store a {type(value).__name__}.")
