"""Saving the workbench's edits: a patch file for other commands, and a history file for undo.

The patch is authoritative. Editing goes on from one that was changed by hand or made elsewhere.
"""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.auditing.edits.edit import Edit
from beadtrace.errors import InputError, Option
from beadtrace.files import StrPath, is_url, local_path, output_files, write_text, writing_to
from beadtrace.logs import read_kc_mapping, write_kc_patch

Edits = tuple[Edit, ...]
KcModels = StrPath | Sequence[StrPath] | None

FORMAT_VERSION = 1

_SCHEMA = pl.Schema(
    dict.fromkeys(("workspace", "problem", "step", "kc"), pl.String()) | {"kcs": pl.List(pl.String)}
)


def log_key(logs: Sequence[str], kc_model: KcModels) -> str:
    """Return a short hash of the paths of the first of `logs` and of its KC models.

    It is stored with a patch file, to record which log the patch belongs to.
    """
    places = (name if is_url(name) else _relative(name) for name in _sources(logs, kc_model))
    return sha256("\n".join(places).encode()).hexdigest()[:8]


def default_patch(logs: Sequence[str], kc_model: KcModels) -> Path:
    """Return the default path of a log's patch file, named after the log and its KC models.

    The path is in the current folder. If the patch of another log has that name already, the name
    gains this log's key.
    """
    names = " ".join(Path(name).name.partition(".")[0] for name in _sources(logs, kc_model))
    words, key = re.findall(r"\w+", names[:60]), log_key(logs, kc_model)
    plain, keyed = (Path("-".join([*words, *more, "patch.csv"])) for more in ([], [key]))
    is_taken = _stored_history(plain).get("log") not in (key, None)
    return keyed if is_taken or keyed.exists() else plain


class SavedEdits:
    """The patch file on disk, with the history of edits in each workspace that produced it."""

    def __init__(self, path: StrPath, inputs: object = (), log: str | None = None) -> None:
        """Open a patch, which need not exist yet.

        inputs: the files that are being read, which the patch must not replace.
        log: the `log_key` to record, so that no other log takes this patch by default.
        """
        self.path, self._inputs = local_path(path), inputs
        if self.path.suffix.lower() != ".csv":
            raise InputError(f"{self.path}: a patch is a CSV file. Give a name that ends in .csv.")
        with output_files(self.path, inputs=inputs, extends=True):
            self._digest = self._digest_now()
        self.patch, stored = self._read_patch(), _stored_history(self.path)
        self._log, self._start = stored.get("log") or log, self.patch
        self._edits, self._shared = dict[str, Edits](), list[dict[str, int]]()
        self._load_history(stored)

    def edits(self, workspace: str) -> Edits:
        """Return the edits made in a workspace, oldest first."""
        return self._edits.get(workspace, ())

    def made_with(self, workspace: str, number: int) -> dict[str, int]:
        """Find the workspaces that share a workspace's edit number `number`, counted from 1.

        Returns that edit's number in each of them, by name, with this workspace included.
        """
        together = (group for group in self._shared if group.get(workspace) == number)
        return dict(next(together, {workspace: number}))

    def start(self, workspace: str) -> pl.DataFrame:
        """Return the workspace's rows of the patch as they were before its first edit."""
        return _without_unused_keys(self._start.filter(workspace=workspace))

    def holds(self, workspace: str, rows: pl.DataFrame) -> bool:
        """Return whether the saved patch has exactly these rows for the workspace."""
        tables = self.patch, _replaced(self.patch, {workspace: rows})
        saved, given = (t.filter(workspace=workspace).sort(pl.exclude("kcs")) for t in tables)
        return saved.equals(given)

    def forget_history(self, workspace: str) -> None:
        """Discard a workspace's undo history, and keep its rows of the patch."""
        self._start = _replaced(self._start, {workspace: self.patch.filter(workspace=workspace)})
        self._edits.pop(workspace, None)
        for group in self._shared:
            group.pop(workspace, None)

    def mapping(self) -> pl.DataFrame:
        """Return the patch in the form that `apply_kc_mapping` takes."""
        return _without_unused_keys(self.patch)

    def save(self, edits: dict[str, Edits], rows: dict[str, pl.DataFrame]) -> None:
        """Save the patch and its history after an edit or an undo, in one or more workspaces.

        edits: each workspace's whole list of edits from now on.
        rows: each workspace's whole patch after them.

        An empty patch deletes the file. Raises `InputError` if another program has changed it.
        """
        if self._digest_now() != self._digest:
            raise InputError(
                f"{self.path}: another program has changed this file, so the edit was not made. "
                "Start the workbench again, and it goes on from the file as it is now."
            )
        patch = _replaced(self.patch, rows)
        with output_files(self.path, inputs=self._inputs, extends=True), writing_to(self.path):
            if patch.is_empty():
                self.path.unlink(missing_ok=True)
            else:
                write_kc_patch(_without_unused_keys(patch), self.path)
        self.patch, self._digest = patch, self._digest_now()
        before = {name: len(self.edits(name)) for name in edits}
        after = {name: len(made) for name, made in edits.items()}
        if before in self._shared and sum(after.values()) < sum(before.values()):
            self._shared.remove(before)
        elif len(edits) > 1:
            self._shared.append(after)
        self._edits |= edits
        history = {
            "format_version": FORMAT_VERSION,
            "patch": self._digest,
            "start": self._start.to_dicts(),
            "edits": {name: [e.to_dict() for e in made] for name, made in self._edits.items()},
            "shared": self._shared,  # This key and the next are optional.
            "log": self._log,
        }
        write_text(json.dumps(history), _history_file(self.path))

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

    def _load_history(self, stored: dict[str, Any]) -> None:
        """Restore the stored undo history, unless it is damaged or the patch has changed."""
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            if (stored["format_version"], stored["patch"]) == (FORMAT_VERSION, self._digest):
                edits = {name: tuple(map(Edit.from_dict, e)) for name, e in stored["edits"].items()}
                self._start, self._edits = pl.DataFrame(stored["start"], _SCHEMA), edits
                self._shared = stored.get("shared", [])


def _sources(logs: Sequence[str], kc_model: KcModels) -> list[str]:
    """List the paths of the first log and of its KC models, without any URL's query string."""
    models = [kc_model] if isinstance(kc_model, str | os.PathLike) else kc_model or []
    return [str(name).partition("?")[0] for name in (logs[0], *models)]


def _relative(path: str) -> str:
    """Make a path absolute, and remove the current folder's path if it starts with that."""
    return str(Path(path).parent.resolve() / Path(path).name).removeprefix(str(Path.cwd()))


def _history_file(patch: Path) -> Path:
    return patch.with_name(f".{patch.name}.history.json")


def _stored_history(patch: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_history_file(patch).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _replaced(patch: pl.DataFrame, rows: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Return the patch with the rows of some workspaces replaced by new ones."""
    tables = [patch.filter(~pl.col("workspace").is_in(list(rows))), *rows.values()]
    return pl.concat(tables, how="diagonal").sort("workspace", maintain_order=True)


def _without_unused_keys(patch: pl.DataFrame) -> pl.DataFrame:
    """Drop the columns of a patch that are null in every row. An empty patch loses only `kc`."""
    if patch.is_empty():
        return patch.drop("kc")
    return patch.select(column.name for column in patch if column.count())
