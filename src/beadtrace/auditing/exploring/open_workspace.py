"""One workspace that the workbench has in memory, with the edits made to it so far."""

from functools import lru_cache
from hashlib import sha256

import polars as pl

from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.edits.editor import Comparison, Editor
from beadtrace.auditing.edits.search import Suggestion
from beadtrace.auditing.exploring.saved_edits import Edits, SavedEdits
from beadtrace.errors import InputError


class OpenWorkspace:
    """One workspace in the workbench: its current KC model, its edits, and the test of each."""

    def __init__(self, original: Editor, saved: SavedEdits) -> None:
        self.original, self._saved = original, saved
        self.name, self.factors = original.workspace, list(original.factors)
        self.students = original.answers.histories.students.names.height
        # An editor is as large as the workspace, and a comparison is small.
        self._editor = lru_cache(maxsize=3)(self._make_editor)
        self._comparison = lru_cache(maxsize=256)(self._compare)
        self._suggestions = lru_cache(maxsize=1)(Editor.suggestions)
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
        """A hash of the edits so far.

        Forms carry it, so that one from an outdated page is refused.
        """
        return sha256(repr(self.edits).encode()).hexdigest()[:16]

    @property
    def is_changed(self) -> bool:
        return bool(self.edits) or self._start is not self.original

    def number_of(self, edit: Edit) -> int | None:
        """Return the number, from 1, of an earlier edit with the same effect as this one, or None.

        The name of the new KC is ignored, unless the edit moves steps into another of the log's
        KCs.
        """

        def effect(each: Edit) -> tuple[object, ...]:
            joined = {each.new_kc} & set(self.original.kcs) - set(each.kcs)
            return set(each.kcs), set(each.steps), joined, each.new_kc is None

        effects = list(map(effect, self.edits))
        return effects.index(effect(edit)) + 1 if effect(edit) in effects else None

    def can_make(self, edit: Edit) -> bool:
        """Return whether an edit can still be applied, because its KCs and steps still exist."""
        try:
            return bool(self.editor.edited(edit))
        except InputError:
            return False

    def comparison(self, number: int) -> Comparison:
        """Return the `Comparison` of the KC models just before and after edit `number`, from 1.

        It has the held-out verdict and the learning curves.
        """
        return self._comparison(self.edits[: number - 1], self.edits[:number])

    def overall(self) -> Comparison:
        """Return the `Comparison` of the log's own KC model with the current one, after all edits.

        It has the held-out verdict and the learning curves.
        """
        return self._comparison(() if self._start is self.original else None, self.edits)

    def suggestions(self) -> list[Suggestion]:
        """Return a list of the search's `Suggestion`s for the current KC model, best first.

        In a log that names no steps, only merges are listed.
        """
        # In a log without steps a split can be found, but not made.
        return [s for s in self._suggestions(self.editor) if s.edit.steps or len(s.edit.kcs) > 1]

    def patch_after(self, edits: Edits) -> tuple[pl.DataFrame, list[str]]:
        """Return the workspace's patch rows and KC names as they would be after these edits."""
        editor = self._editor(edits)
        return pl.concat([self._beyond_the_log, editor.patch()], how="diagonal"), editor.kcs

    def _begin(self) -> None:
        """Set the starting KC model to the one that the saved patch gave before the first edit.

        It also sets aside the patch's rows for steps or KCs that this log lacks, so that they are
        kept.
        """
        rows = self._saved.start(self.name)
        self._start = self.original if rows.is_empty() else self.original.patched(rows)
        self._editor.cache_clear()
        # A patch may name steps or KCs that this log lacks, as when it is filtered. They stay.
        attempts = self.original.practice
        named = attempts if self.original.answers.names_steps else {"kc": self.original.kcs}
        if keys := [key for key in ("problem", "step", "kc") if key in rows and key in named]:
            known = pl.DataFrame({key: named[key] for key in keys})
            rows = rows.join(known, on=keys, how="anti", nulls_equal=True)
        self._beyond_the_log = rows

    def _can_replay(self) -> bool:
        """Return whether the saved edits, made on this log, lead to the saved patch."""
        try:
            return self._saved.holds(self.name, self.patch_after(self.edits)[0])
        except InputError:
            return False

    def _make_editor(self, edits: Edits) -> Editor:
        return self._start.edited(*edits) if edits else self._start

    def _compare(self, before: Edits | None, after: Edits) -> Comparison:
        """Compare the KC models that two lists of edits lead to. None means the log's own model."""
        start = self.original if before is None else self._editor(before)
        return start.compare(self._editor(after))
