"""Edits on disk: the patch that other commands read, and beside it the history that undo needs.

The patch is the record. If it is changed by hand, or comes from elsewhere, editing goes on from it.
"""

import json
import os
import re
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.auditing.edits.edit import Edit
from beadtrace.errors import InputError, Option
from beadtrace.files import StrPath, local_path, output_files, replacing, writing_to
from beadtrace.logs import read_kc_mapping, write_kc_patch

FORMAT_VERSION = 1

_SCHEMA = pl.Schema(
    dict.fromkeys(("workspace", "problem", "step", "kc"), pl.String()) | {"kcs": pl.List(pl.String)}
)


def default_patch(logs: Sequence[str], kc_model: StrPath | Sequence[StrPath] | None) -> Path:
    """Named for the log and its KC model, so that work on another starts afresh."""
    models = [kc_model] if isinstance(kc_model, str | os.PathLike) else kc_model or []
    names = (
        Path(str(name).partition("?")[0]).name.partition(".")[0] for name in (logs[0], *models)
    )
    return Path("-".join([*re.findall(r"\w+", " ".join(names)[:60]), "patch.csv"]))


class SavedEdits:
    def __init__(self, path: StrPath, inputs: object = ()) -> None:
        """inputs: what is being read, and so must not be replaced."""
        self.path, self._inputs = local_path(path), inputs
        self._history = self.path.with_name(f".{self.path.name}.history.json")
        if self.path.suffix.lower() != ".csv":
            raise InputError(f"{self.path}: a patch is a CSV file. Give a name that ends in .csv.")
        with output_files(self.path, inputs=inputs):
            self._digest = self._digest_now()
        self.patch = self._read_patch()
        self._start, self._edits = self._read_history() or (self.patch, {})

    def edits(self, workspace: str) -> tuple[Edit, ...]:
        return self._edits.get(workspace, ())

    def start(self, workspace: str) -> pl.DataFrame:
        """The workspace's rows of the patch as it was before the first of `edits`."""
        return _without_unused_keys(self._start.filter(workspace=workspace))

    def holds(self, workspace: str, rows: pl.DataFrame) -> bool:
        """Whether these are the workspace's rows of the patch."""
        saved, given = (
            table.filter(workspace=workspace).sort(pl.exclude("kcs"))
            for table in (self.patch, _replaced(self.patch, workspace, rows))
        )
        return saved.equals(given)

    def forget_history(self, workspace: str) -> None:
        self._start = _replaced(self._start, workspace, self.patch.filter(workspace=workspace))
        self._edits.pop(workspace, None)

    def mapping(self) -> pl.DataFrame:
        return _without_unused_keys(self.patch)

    def save(self, workspace: str, edits: tuple[Edit, ...], rows: pl.DataFrame) -> None:
        """rows: the workspace's whole patch after these edits."""
        if self._digest_now() != self._digest:
            raise InputError(
                f"{self.path}: another program has changed this file, so the edit was not made. "
                "Start the workbench again, and it goes on from the file as it is now."
            )
        patch = _replaced(self.patch, workspace, rows)
        with output_files(self.path, inputs=self._inputs), writing_to(self.path):
            if patch.is_empty():
                self.path.unlink(missing_ok=True)
            else:
                write_kc_patch(_without_unused_keys(patch), self.path)
        self.patch, self._digest = patch, self._digest_now()
        self._edits[workspace] = edits
        history = {
            "format_version": FORMAT_VERSION,
            "patch": self._digest,
            "start": self._start.to_dicts(),
            "edits": {name: [e.to_dict() for e in made] for name, made in self._edits.items()},
        }
        with replacing(self._history) as scratch:
            scratch.write_text(json.dumps(history), encoding="utf-8")

    def _digest_now(self) -> str | None:
        with writing_to(self.path):
            return sha256(self.path.read_bytes()).hexdigest() if self.path.exists() else None

    def _read_patch(self) -> pl.DataFrame:
        if self._digest is None or not self.path.stat().st_size:
            return _SCHEMA.to_frame()
        patch = pl.concat([_SCHEMA.to_frame(), read_kc_mapping(self.path)], how="diagonal")
        if patch["workspace"].has_nulls():
            raise InputError(
                f"{self.path}: the workbench would replace this file, which is not a patch with a "
                "workspace on every row. To start from it, give it to ",
                Option("kc_model"),
                ", and name a new file to keep the edits in.",
            )
        return patch

    def _read_history(self) -> tuple[pl.DataFrame, dict[str, tuple[Edit, ...]]] | None:
        """None unless it is whole and is that of the patch as it is now."""
        try:
            stored: dict[str, Any] = json.loads(self._history.read_bytes())
            if (stored["format_version"], stored["patch"]) != (FORMAT_VERSION, self._digest):
                return None
            edits = {name: tuple(map(Edit.from_dict, e)) for name, e in stored["edits"].items()}
            return pl.DataFrame(stored["start"], _SCHEMA), edits
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None


def _replaced(patch: pl.DataFrame, workspace: str, rows: pl.DataFrame) -> pl.DataFrame:
    others = patch.filter(pl.col("workspace") != workspace)
    return pl.concat([others, rows], how="diagonal").sort("workspace", maintain_order=True)


def _without_unused_keys(patch: pl.DataFrame) -> pl.DataFrame:
    if patch.is_empty():
        return patch.drop("kc")
    return patch.select(column.name for column in patch if column.count())
