"""One workspace in memory, under the edits made so far."""

import json
from functools import lru_cache
from hashlib import sha256

import polars as pl

from beadtrace.auditing.edits.edit import Edit, Operation
from beadtrace.auditing.edits.editor import Comparison, Editor
from beadtrace.auditing.edits.search import Suggestion
from beadtrace.auditing.exploring.saved_edits import SavedEdits
from beadtrace.errors import InputError

Edits = tuple[Edit, ...]


class OpenWorkspace:
    def __init__(self, attempts: pl.DataFrame, factors: list[str], saved: SavedEdits) -> None:
        self.original = Editor(attempts, factors)
        self.name, self.factors, self._saved = self.original.workspace, factors, saved
        self.students = attempts["student"].n_unique()
        self._undone: list[Edit] = []
        # An editor is as large as the workspace, and a comparison is small.
        self._editor = lru_cache(maxsize=3)(self._make_editor)
        self._comparison = lru_cache(maxsize=256)(self._compare_last)
        self._overall = lru_cache(maxsize=1)(self._compare_all)
        self._suggestions = lru_cache(maxsize=1)(self._search)
        self._begin()
        if self.edits and not self._can_replay():  # They were made on other rows or other KCs.
            saved.forget_history(self.name)
            self._begin()

    @property
    def edits(self) -> Edits:
        return self._saved.edits(self.name)

    @property
    def editor(self) -> Editor:
        return self._editor(self.edits)

    @property
    def kcs(self) -> list[str]:
        return self.editor.kcs

    @property
    def revision(self) -> str:
        """Differs between any two lists of edits."""
        return sha256(repr(self.edits).encode()).hexdigest()[:16]

    @property
    def is_changed(self) -> bool:
        return bool(self.edits) or self._start is not self.original

    @property
    def to_redo(self) -> Edit | None:
        return self._undone[-1] if self._undone else None

    def has_made(self, edit: str) -> bool:
        """edit: as a finding holds it."""
        return Edit.from_dict(json.loads(edit)) in self.edits

    def comparison(self, number: int) -> Comparison:
        """What the edit with this number, from 1, did to the model before it."""
        return self._comparison(self.edits[:number])

    def overall(self) -> Comparison:
        """What the whole patch does to the log's own model."""
        alone = len(self.edits) == 1 and self._start is self.original
        return self.comparison(1) if alone else self._overall(self.edits)

    def suggestions(self) -> list[Suggestion]:
        return self._suggestions(self.edits)

    def make(self, edit: Edit) -> None:
        self._keep((*self.edits, edit))
        self._undone.clear()

    def undo(self) -> None:
        if not self.edits:
            raise InputError("There is no edit to undo.")
        *kept, last = self.edits
        self._keep(tuple(kept))
        self._undone.append(last)

    def redo(self) -> None:
        if not self._undone:
            raise InputError("There is no edit to redo.")
        self._keep((*self.edits, self._undone[-1]))
        self._undone.pop()

    def _keep(self, edits: Edits) -> None:
        self._saved.save(self.name, edits, self._patch_after(edits))

    def _begin(self) -> None:
        rows = self._saved.start(self.name)
        self._start = self.original if rows.is_empty() else self.original.patched(rows)
        self._editor.cache_clear()
        # A patch may name steps or KCs that this log lacks, as when it is filtered. They stay.
        attempts = self.original.attempts()
        named = attempts if self.original.answers.names_steps else {"kc": self.original.kcs}
        if keys := [key for key in ("problem", "step", "kc") if key in rows and key in named]:
            known = pl.DataFrame({key: named[key] for key in keys})
            rows = rows.join(known, on=keys, how="anti", nulls_equal=True)
        self._beyond_the_log = rows

    def _patch_after(self, edits: Edits) -> pl.DataFrame:
        return pl.concat([self._beyond_the_log, self._editor(edits).patch()], how="diagonal")

    def _can_replay(self) -> bool:
        try:
            return self._saved.holds(self.name, self._patch_after(self.edits))
        except InputError:
            return False

    def _make_editor(self, edits: Edits) -> Editor:
        return self._start.edited(*edits) if edits else self._start

    def _search(self, edits: Edits) -> list[Suggestion]:
        found = self._editor(edits).suggestions()
        # In a log without steps a split can be found, but not made.
        usable = (s for s in found if s.edit.steps or s.edit.operation is Operation.MERGE)
        return sorted(usable, key=lambda suggestion: -(suggestion.verdict.low or 0))

    def _compare_last(self, edits: Edits) -> Comparison:
        return self._editor(edits[:-1]).compare(self._editor(edits))

    def _compare_all(self, edits: Edits) -> Comparison:
        return self.original.compare(self._editor(edits))
