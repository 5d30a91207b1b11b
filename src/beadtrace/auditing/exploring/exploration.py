"""The log that the workbench has open. Only the workspaces being looked at are in memory."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.edits.editor import Editor, content_table
from beadtrace.auditing.edits.limits import FIRST_SCREENED
from beadtrace.auditing.evidence.steps import steps_of
from beadtrace.auditing.exploring.open_workspace import OpenWorkspace
from beadtrace.auditing.exploring.saved_edits import Edits, SavedEdits
from beadtrace.auditing.tables import AuditTables, distinct_steps, is_simulated
from beadtrace.errors import InputError, did_you_mean
from beadtrace.logs import Partitioned, apply_kc_mapping, write_kc_model

_OPEN_AT_ONCE = 2


class Exploration:
    """An open log and the edits made to its KC model. It makes, undoes and redoes edits."""

    def __init__(
        self,
        log: Partitioned,
        saved: SavedEdits,
        factors: list[str],
        template: Any = None,
        content: Any = None,
    ) -> None:
        """Open a log that has been split by workspace, with the edits saved so far.

        template: a KC model exported from DataShop, whose step ids an export takes.
        content: the steps' text, as `--content` takes it.
        """
        self.log, self.saved, self.factors, self.template = log, saved, factors, template
        self.content = content_table(content)
        self.pieces = {piece.name: piece for piece in log.pieces}
        smallest = min(log.pieces, key=lambda piece: piece.rows).load()
        self.simulated = is_simulated(smallest["student"])
        self.names_steps = "problem" in smallest or "step" in smallest
        self._few_attempts = smallest.head(FIRST_SCREENED).rechunk()
        self.workspace = lru_cache(_OPEN_AT_ONCE)(self._open)
        self._undone: list[dict[str, Edit]] = []  # Each with its form in each of its workspaces.
        several = self.pieces if len(self.pieces) > 1 else ()
        self._kcs = {name: set(self._steps(name)["kcs"].explode().unique()) for name in several}

    @property
    def edited(self) -> list[str]:
        """The names of the workspaces whose KCs the saved patch changes."""
        return sorted(self.pieces.keys() & set(self.saved.patch["workspace"]))

    def workspaces_with(self, kc: str | None) -> list[str]:
        """List the workspaces that now have a KC, or all of them for None.

        A log with only one workspace gives an empty list.
        """
        return [name for name, kcs in self._kcs.items() if kc is None or kc in kcs]

    def make(self, edits: dict[str, Edit]) -> None:
        """Apply one edit to the KC model and save it. `edits` gives its form in each workspace.

        If it fails in any workspace, none changes.
        """
        self._add(edits)
        self._undone = [undone for undone in self._undone if not undone.keys() & edits.keys()]

    def undo(self, workspace: str) -> None:
        """Undo a workspace's last edit, there and in every other workspace where it was made."""
        if not (count := len(self.workspace(workspace).edits)):
            raise InputError("There is no edit to undo.")
        numbers = self.saved.made_with(workspace, count)
        made = {name: edits for name in numbers if (edits := self.workspace(name).edits)}
        for name in (name for name in made if len(made[name]) > numbers[name]):
            raise InputError(f"This edit is also in {name}. Undo the later edits there first.")
        self._save({name: edits[:-1] for name, edits in made.items()})
        self._undone.append({name: edits[-1] for name, edits in made.items()})

    def to_redo(self, workspace: str) -> dict[str, Edit]:
        """Return the edit that `redo` would make, by workspace, or {} if there is none."""
        return next((edits for edits in reversed(self._undone) if workspace in edits), {})

    def redo(self, workspace: str) -> None:
        """Make again the edit that was last undone in a workspace."""
        if not (edits := self.to_redo(workspace)):
            raise InputError("There is no edit to redo.")
        self._add(edits)
        self._undone = [undone for undone in self._undone if undone is not edits]

    def warm_up(self) -> None:
        """Load or compile the numba kernels now, so that the first edit does not wait for them."""
        Editor(self._few_attempts).scorer.verdict([], [np.arange(1)])
        steps_of(self._few_attempts)

    def check_audit(self, audit: AuditTables, folder: object) -> None:
        """Raise `InputError` if an audit was made from another log or KC model than this one."""
        audited = dict(audit.workspaces.select("workspace", "attempts").rows())
        is_same_log = audited == {name: piece.rows for name, piece in self.pieces.items()}
        then, now = audit.summary["reading"], self.log.summary.as_json()
        facts = "kc_model", "workspace_kcs", "untagged"
        if not is_same_log or any(then[fact] != now[fact] for fact in facts):
            what = "KC model" if is_same_log else "log"
            raise InputError(
                f"{folder}: this is an audit of another {what}. Give the same log and reading "
                "options as the audit had, or leave the folder out."
            )

    def write_kc_model(self, path: Path, name: str) -> None:
        """Write the edited KC model, with every step of the log, as a file for DataShop."""
        steps = pl.concat(map(self._steps, self.pieces))
        write_kc_model(steps.clear(), path, name, self.template, log=steps)

    def _steps(self, name: str) -> pl.DataFrame:
        """Return a workspace's distinct steps, with their KCs under the patch."""
        steps = distinct_steps(self.pieces[name].load())
        if self.saved.patch.is_empty():
            return steps
        return apply_kc_mapping(steps, self.saved.mapping(), strict=False)

    def _add(self, edits: dict[str, Edit]) -> None:
        self._save({name: (*self.workspace(name).edits, edit) for name, edit in edits.items()})

    def _save(self, edits: dict[str, Edits]) -> None:
        after = {name: self.workspace(name).patch_after(made) for name, made in edits.items()}
        self.saved.save(edits, {name: rows for name, (rows, _) in after.items()})
        self._kcs |= {name: set(kcs) for name, (_, kcs) in after.items() if name in self._kcs}

    def _open(self, name: str) -> OpenWorkspace:
        if name not in self.pieces:
            raise InputError(f"The log has no workspace {name!r}.{did_you_mean(name, self.pieces)}")
        editor = Editor(self.pieces[name].load(), self.factors, self.content)
        return OpenWorkspace(editor, self.saved)
