"""The `Editor` class, which tests edits to one workspace's KC model quickly."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from beadtrace.arrays import place_in_run
from beadtrace.auditing.edits.edit import Edit, Operation, steps_in
from beadtrace.auditing.edits.held_out import Conclusion, Scorer, Verdict
from beadtrace.auditing.edits.parts import StepFacts
from beadtrace.auditing.edits.patch import step_mapping, step_patch
from beadtrace.auditing.edits.search import Search, Suggestion
from beadtrace.auditing.evidence.answers import Answers, KcRows, union
from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.auditing.stopping.roles import practice_of, with_roles
from beadtrace.errors import InputError, did_you_mean
from beadtrace.evaluation.intervals import wilson
from beadtrace.files import StrPath
from beadtrace.logs import apply_kc_mapping
from beadtrace.logs.content import FACTS, SUBJECTS, read_content
from beadtrace.logs.schema import SCORE
from beadtrace.models.histories import Floats, Histories, Ints

ROW = "_row"
_NO_ROWS = np.zeros(0, np.intp)
_CURVES = pl.Schema(
    {"kc": pl.String(), "opportunity": pl.Int64(), "students": pl.Int64()}
    | dict.fromkeys(("error_rate", "low", "high"), pl.Float64())
)


@dataclass(frozen=True)
class Comparison:
    """The held-out test of a change to the KC model, with learning curves before and after it."""

    verdict: Verdict
    before: pl.DataFrame
    after: pl.DataFrame


class Editor:
    """One workspace under one KC model, prepared so that edits can be tested quickly.

    attempts: the attempts of one workspace, as `read` gives them.
    factors: columns of `attempts` that describe steps.
    content: the steps' names, text or embeddings, as `--content` takes them.

    An editor never changes: `edited` returns another. Edits are tested on the workspace's practice,
    and change only that. Tests, surveys and scaffolds keep their KCs.
    """

    def __init__(
        self,
        attempts: pl.DataFrame | Histories,
        factors: Sequence[str] = (),
        content: StrPath | pl.DataFrame | None = None,
    ) -> None:
        self._given = attempts.attempts if isinstance(attempts, Histories) else attempts
        if (count := self._given["workspace"].n_unique()) != 1:
            raise InputError(f"An edit belongs to one workspace, and these attempts have {count}.")
        self.workspace: str = self._given["workspace"][0]
        self.factors = tuple(factors)
        self.answers = Answers(practice_in(self._given))
        self.facts = StepFacts(self.answers, self.factors, content_table(content))
        self.scorer = Scorer(self.answers, self.answers.kcs)
        # What each of the log's KCs has become, through merges and renamings.
        self._by_kc = self.answers.histories.kcs.names.with_columns(kcs=pl.concat_list("kc"))

    @property
    def kcs(self) -> list[str]:
        """The names of the KCs, sorted."""
        return sorted(self.scorer.kcs)

    def try_edit(self, *edits: Edit) -> Comparison:
        """Test these edits together on held-out students, and leave this editor as it is.

        Returns a `Comparison`, with the verdict and the learning curves before and after.
        """
        return self.compare(self.edited(*edits))

    def edited(self, *edits: Edit) -> Self:
        """Return a new editor in which these edits have been made, one after another."""
        kcs, by_kc = dict(self.scorer.kcs), self._by_kc
        for edit in edits:
            self._apply(edit, kcs)
            if edit.operation in (Operation.MERGE, Operation.RENAME):
                new = pl.col("kcs").list.eval(pl.element().replace(edit.kcs, edit.new_kc))
                by_kc = by_kc.with_columns(new.list.unique(maintain_order=True))
        return self._under(kcs, by_kc)

    def patched(self, mapping: pl.DataFrame) -> Self:
        """Return a new editor under a patch or a whole KC model.

        Rows for other workspaces are ignored.
        """
        remapped = Histories(apply_kc_mapping(self.practice, mapping, strict=False))
        by_kc = self._by_kc
        if not self.answers.names_steps:
            by_kc = apply_kc_mapping(by_kc, mapping, strict=False)
        # A log that is ordered by KC is arranged anew under new KCs.
        back = self.answers.histories.in_caller_order(np.arange(len(self.answers)))[remapped.rows]
        kcs = {kc: np.sort(back[rows]) for kc, rows in Answers(remapped).kcs.items()}
        return self._under(kcs, by_kc)

    def compare(self, after: "Editor") -> Comparison:
        """Compare this KC model with that of an editor that `edited` or `patched` returned.

        Returns a `Comparison`, with the held-out verdict and the learning curves of the KCs that
        differ.
        """
        old, new = _differing(self.scorer.kcs, after.scorer.kcs)
        return Comparison(self.verdict(after), self.curves(old), after.curves(new))

    def verdict(self, after: "Editor") -> Verdict:
        """Test whether another editor's KC model predicts held-out students better than this.

        Returns a `Verdict`. Its outcome is NO_ORDER if the change joins attempts of different KCs
        in a log that has no order across KCs.
        """
        verdict = self.scorer.verdict_on(*self.gains(after))
        if self.answers.histories.ordered_by_kc:
            new = _differing(self.scorer.kcs, after.scorer.kcs)[1]
            if any(np.ptp(self.answers.first_kc[rows]) for rows in new.values()):
                return Verdict(Conclusion.NO_ORDER, verdict.attempts, verdict.students)
        return verdict

    def gains(self, after: "Editor") -> tuple[Ints, Floats]:
        """Return the attempts at the KCs that differ in `after`, and each one's held-out gain.

        Both are arrays. A gain is the log-likelihood under `after` minus that under this KC model.
        """
        old, new = _differing(self.scorer.kcs, after.scorer.kcs)
        return self.scorer.gains(list(old.values()), list(new.values()))

    def suggestions(self) -> list[Suggestion]:
        """Search for edits that improve this KC model. Return a list of `Suggestion`, best first.

        Two of them may concern the same KC.
        """
        return self.search.suggestions()

    @cached_property
    def search(self) -> Search:
        """The `Search` that finds edits to this KC model. It is made on first use."""
        return Search(self.scorer, self.facts)

    def curves(self, kcs: Iterable[str]) -> pl.DataFrame:
        """Return a table of these KCs' error rates by opportunity, from 1, with 95% intervals."""
        curves = [_CURVES.to_frame()]
        for kc in kcs:
            rows = self._rows_of(kc, self.scorer.kcs)
            place = place_in_run(self.answers.student[rows])
            students, errors = np.bincount(place), np.bincount(place, 1 - self.answers.score[rows])
            columns = kc, np.arange(len(students)) + 1, students, errors / students
            named = dict(zip(_CURVES, (*columns, *wilson(errors, students)), strict=True))
            curves.append(pl.DataFrame(named, _CURVES))
        return pl.concat(curves)

    def steps(self, kc: str | None = None, opportunity: int | None = None) -> pl.DataFrame:
        """Return a table of steps with their KCs, students, attempts, error rate and factors.

        It lists all steps, or only those of one `kc`, or of one `opportunity` on it.
        """
        table = self.attempts_at(kc, opportunity)
        factors = (name for name in self.factors if name not in StepName._fields)
        return (
            table.group_by(self.answers.named_by or "kcs")
            .agg(
                *[pl.col("kcs").explode().drop_nulls().unique().sort()] * self.answers.names_steps,
                pl.col("student").n_unique().alias("students"),
                pl.len().alias("attempts"),
                (1 - SCORE.mean()).alias("error_rate"),
                *(pl.col(name).mode().sort().first() for name in factors),
            )
            .sort(self.answers.named_by or "kcs")
        )

    def attempts_at(self, kc: str | None, opportunity: int | None = None) -> pl.DataFrame:
        """Return a table of the practice attempts at a KC, or at one opportunity of it, from 1.

        If `kc` is None, it has all the workspace's practice.
        """
        if kc is None:
            return self.practice
        rows = self._rows_of(kc, self.scorer.kcs)
        if opportunity is not None:
            rows = rows[place_in_run(self.answers.student[rows]) == opportunity - 1]
        return self.practice[self.answers.histories.rows[rows]]

    def rows(self, kc: str, opportunity: int | None = None) -> Ints:
        """Return the original table's row numbers for a KC's attempts, or for one opportunity."""
        return self.attempts_at(kc, opportunity)[ROW].to_numpy()

    def attempts(self) -> pl.DataFrame:
        """Return the original attempts table, with its KCs replaced by this editor's."""
        numbered = self._given.with_columns(pl.row_index(ROW))
        return numbered.update(self.practice[ROW, "kcs"], on=ROW).drop(ROW)

    def mapping(self) -> pl.DataFrame | None:
        """Return a table of steps' KCs for `write_kc_model`, or None if the log names no steps."""
        return step_mapping(self._given, self.attempts()["kcs"])[0]

    def patch(self, *, other_steps: bool = False) -> pl.DataFrame:
        """Return a table of the steps whose KCs have changed, with their new KCs.

        In a log that names no steps, it lists the changed KCs.

        other_steps: also list the KCs that were merged or renamed. In a later log, the steps that
            this one lacks then follow their KC, and are not left behind under its old name.
        """
        by_kc = self._by_kc.filter(pl.col("kcs") != pl.concat_list("kc"))
        if not self.answers.names_steps:
            return by_kc
        rows = self.answers.histories.rows[self._rows_at_changed_steps()]
        steps = step_patch(self.answers.histories.attempts[rows], self.practice["kcs"][rows])
        return pl.concat([by_kc, steps], how="diagonal") if other_steps and len(by_kc) else steps

    @cached_property
    def practice(self) -> pl.DataFrame:
        """The attempts that are practice, under this KC model."""
        histories = self.answers.histories
        if self.scorer.kcs is self.answers.kcs:
            return histories.attempts
        combination = self.scorer.combination
        lists: list[list[str]] = [[] for _ in range(combination.max() + 1)]
        for kc in self.kcs:
            for number in np.unique(combination[self.scorer.kcs[kc]]):
                lists[number].append(kc)
        kcs = pl.Series("kcs", lists, pl.List(pl.String))
        return histories.attempts.with_columns(kcs[histories.in_caller_order(combination)])

    def _rows_at_changed_steps(self) -> Ints:
        """Return the practice attempts on every step whose KCs now differ from the log's."""
        own, now, item = self.answers.kcs, self.scorer.kcs, self.answers.item
        changed = np.zeros(item.max() + 1, bool)
        for kc in set().union(*_differing(own, now)):
            moved = np.setxor1d(own.get(kc, _NO_ROWS), now.get(kc, _NO_ROWS), assume_unique=True)
            changed[item[moved]] = True
        # In a patch a blank name matches any, so every step that has a name must then be listed.
        blanks = self.answers.histories.items.names.filter(changed).null_count()
        return np.flatnonzero(changed[item] | any(blanks.row(0)))

    def _under(self, kcs: KcRows, by_kc: pl.DataFrame) -> Self:
        """Return a copy of this editor that has another KC model."""
        editor = copy(self)
        for cached in ("practice", "search"):
            vars(editor).pop(cached, None)
        editor.scorer, editor._by_kc = Scorer(self.answers, kcs), by_kc
        return editor

    def _apply(self, edit: Edit, kcs: KcRows) -> None:
        """Make one edit in `kcs`, the mapping from each KC to its attempts, in place."""
        rows = union([self._rows_of(kc, kcs) for kc in edit.kcs])
        if edit.operation is Operation.RENAME and edit.new_kc in kcs.keys() - edit.kcs:
            raise InputError(f"{self.workspace} has a KC {edit.new_kc!r} already; merge them.")
        if edit.operation not in (Operation.MERGE, Operation.RENAME):
            chosen = self._rows_at(edit.steps)
            rows = np.intersect1d(rows, chosen, assume_unique=True) if edit.kcs else chosen
            if not len(rows):
                needs = f"has the KC {edit.kcs[0]!r}" if edit.kcs else "is practice"
                raise InputError(f"None of the steps chosen {needs}.")
        leaving = np.zeros(len(self.answers), bool)
        leaving[rows] = True
        for kc in list(kcs) if edit.operation is Operation.RETAG else set(edit.kcs):
            if (left := leaving[kcs[kc]]).all():
                del kcs[kc]
            elif left.any():
                kcs[kc] = kcs[kc][~left]
        if edit.new_kc:
            kcs[edit.new_kc] = union([kcs.get(edit.new_kc, _NO_ROWS), rows])

    def _rows_of(self, kc: str, kcs: KcRows) -> Ints:
        """Return a KC's attempts in the model `kcs`. An unknown KC raises `InputError`."""
        if kc not in kcs:
            raise InputError(f"{self.workspace} has no KC {kc!r}.{did_you_mean(kc, kcs)}")
        return kcs[kc]

    def _rows_at(self, steps: Sequence[StepName]) -> Ints:
        """Return the practice attempts on these steps. An unknown step raises `InputError`."""
        if not self.answers.names_steps:
            raise InputError("The log names no steps, so its KCs can only be merged or renamed.")
        if not steps:
            raise InputError("Choose at least one step.")
        ids = self.answers.step_ids
        unknown = set(steps) - ids.keys()  # Those that are not practice are passed over.
        if unknown and (unknown := unknown - set(steps_in(self._given))):
            raise InputError(
                f"{self.workspace} has no step {min(map(str, unknown))!r}. Name each step by its "
                "problem and its own name, as in steps.csv."
            )
        return np.flatnonzero(np.isin(self.answers.item, [ids[s] for s in steps if s in ids]))


def practice_in(attempts: pl.DataFrame) -> Histories:
    """Return one workspace's practice as `Histories`, with the original row numbers in `ROW`.

    Tests, surveys and scaffolds are left out, and so are steps that are recognised as prompts.
    """
    return practice_of(with_roles(Histories(attempts.with_columns(pl.row_index(ROW)))))


def content_table(content: StrPath | pl.DataFrame | None) -> pl.DataFrame | None:
    """Return the content file that describes the steps as a table, reading it if need be.

    None gives None.
    """
    if isinstance(content, pl.DataFrame) and {*SUBJECTS, *FACTS} <= {*content.columns}:
        return content
    return None if content is None else read_content(content)


def workspace_rows(attempts: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Return the sorted names of a log's workspaces, and the row numbers of each."""
    groups = attempts.select("workspace").with_row_index().group_by("workspace").all()
    names, rows = groups.sort("workspace")
    return names, rows


def _differing(before: KcRows, after: KcRows) -> tuple[KcRows, KcRows]:
    """Return each of two KC models without the KCs that have the same attempts in both."""
    same = {kc for kc in before.keys() & after.keys() if np.array_equal(before[kc], after[kc])}
    old, new = ({kc: kcs[kc] for kc in sorted(kcs.keys() - same)} for kcs in (before, after))
    return old, new
