"""Saved models: a zip of one JSON header, NumPy arrays and Parquet tables. Loading runs no code."""

import io
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import numpy as np
import polars as pl

import beadtrace
from beadtrace.errors import InputError
from beadtrace.files import StrPath, replacing
from beadtrace.models.base import Model
from beadtrace.models.catalog import model_class

FORMAT = "beadtrace model"
FORMAT_VERSION = 1
MOST_BYTES = 4 * 2**30  # Unpacked.
_HEADER = "model.json"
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


def save(model: Model, path: StrPath) -> None:
    """Write the model atomically. The same model always gives the same bytes."""
    model._require_fitted()
    members: dict[str, bytes] = {}
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "package_version": beadtrace.__version__,
        "model": model.name,
        "reading": dict(model.reading),
        "options": _pack("options", model.options, members),
        "state": _pack("state", model._state(), members),
    }
    text = json.dumps(header, indent=1, default=_plain)
    with replacing(path) as scratch, ZipFile(scratch, "w") as archive:
        for name, content in {_HEADER: text.encode(), **members}.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)


def load(path: StrPath) -> Model:
    """Open a model that `save` wrote, in this release or an earlier one."""
    try:
        with Path(path).open("rb") as file:
            return _read(file)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(
            f"{path}: cannot read this model ({error.strerror or error}). Check the path."
        ) from error


def _read(file: io.BufferedReader) -> Model:
    try:
        with ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(f"it unpacks to over {MOST_BYTES >> 30} GiB, which no model does.")
            header = json.loads(archive.read(_HEADER))
            if header["format"] != FORMAT:
                raise ValueError(header["format"])
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"saved by a newer beadtrace ({header.get('package_version')}) in format "
                    f"version {header['format_version']}; this one reads up to {FORMAT_VERSION}. "
                    "Upgrade beadtrace."
                )
            model = model_class(header["model"])(**_unpack("options", header, archive))
            model._restore(_unpack("state", header, archive))
            model.reading = dict(header["reading"])
    except InputError:
        raise
    except (*_DAMAGE, OSError) as error:
        raise InputError(
            "not a beadtrace model, or a damaged or cut-off one. "
            "Copy it again, or make a new one with `beadtrace fit`."
        ) from error
    model._is_fitted = True
    return model


def _pack(section: str, values: Mapping[str, Any], members: dict[str, bytes]) -> dict[str, Any]:
    """Move arrays and tables into `members`, and return the plain data that is left."""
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
    """NumPy's numbers and paths, which users pass as options."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"A model cannot store a {type(value).__name__}.")
