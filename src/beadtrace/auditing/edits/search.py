"""The search for edits to a KC model, which both the audit and `refine` use."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from beadtrace.arrays import place_in_run, renumbered, sum_before
from beadtrace.auditing.edits import limits
from beadtrace.auditing.edits.copies import Copy, find_copies
from beadtrace.auditing.edits.edit import Edit, Operation
from beadtrace.auditing.edits.held_out import Conclusion, Scorer, Verdict
from beadtrace.auditing.edits.history import rough_split_gains, transfer_scores
from beadtrace.auditing.edits.names import merged_name, own_name, part_name
from beadtrace.auditing.edits.parts import NAMED_IN_LOG, Basis, KcAttempts, Part, StepFacts
from beadtrace.auditing.edits.splits import Split, StepSpread, best_split, difficulties
from beadtrace.auditing.evidence.answers import members, union
from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.evaluation.groups import q_values
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, SIGNIFICANCE, Z
from beadtrace.models.histories import Ints

MOST_PAIRED_KCS = 1000
_LEAST_TO_TRACE = 100  # Attempts, before a new KC is looked for among them.
_FEWER_WEIGHTS = 10  # Needing fewer weights gains even a useless edit about this likelihood ratio.


@dataclass(frozen=True)
class Suggestion:
    """An edit that the search found, with its evidence."""

    edit: Edit  # Without steps where the log names none; such an edit cannot be applied.
    verdict: Verdict
    basis: Basis
    p_value: float  # With allowance for the other candidates on its KC.
    rows: Ints  # The attempts whose KCs it changes, in the order of the histories.
    detail: str = ""  # The name, word or neighbour that marks its steps.
    factor: str | None = None
    harder: float | None = None  # In logits, for a split that rests on that and not on learning.
    nameable: bool = True  # Whether an author could say what its steps have in common.

    @property
    def reason(self) -> Literal["learning", "difficulty", "simplicity"]:
        """Why the edit is worth making.

        It says better which practice helps with which step; or a named part is much harder, which
        a tutor's BKT cannot know; or one KC does as well as two.
        """
        if len(self.edit.kcs) > 1 and self.basis in (Basis.FACTOR, Basis.SAME_STEPS):
            return "simplicity"
        return "learning" if self.harder is None else "difficulty"


class Overlap(NamedTuple):
    """Two KCs that tag some of the same attempts, with the counts that have both and either."""

    wider: str
    narrower: str
    both: int  # Attempts.
    either: int


class Search:
    """Finds splits, merges and changes of tags for one KC model, each kind on first use."""

    def __init__(self, scorer: Scorer, facts: StepFacts, settled: Set[str] = frozenset()) -> None:
        """Prepare to search every KC but the `settled`, where an earlier search found nothing."""
        self.settled = settled
        self.scorer, self.facts, self.answers, self.kcs = scorer, facts, scorer.answers, scorer.kcs
        by_size = sorted(self.kcs, key=lambda kc: (-len(self.kcs[kc]), kc))
        self.practised = [kc for kc in by_size if len(self.kcs[kc]) >= limits.LEAST_ATTEMPTS]
        students = {kc: self.answers.students(self.kcs[kc]) for kc in self.practised}
        met = [kc for kc in self.practised if students[kc] >= FEWEST_STUDENTS]
        # A split shows only in the attempts that follow a student's first.
        self.splittable = [kc for kc in met if len(self.kcs[kc]) - students[kc] >= _LEAST_TO_TRACE]
        self.paired = [] if self.answers.histories.ordered_by_kc else met[:MOST_PAIRED_KCS]

    def suggestions(self) -> list[Suggestion]:
        """Return a `Suggestion` for each edit that passes its test, by rising p-value, then size.

        Those that rest on a test hold at a false discovery rate of 5% within each operation.
        """
        passed = [*self._merges_of_identical_kcs(), *self._merges_by_factor()]
        for found, tested in (
            (self.splits, len(self.splittable)),
            ([each for each in self.merges if not self._differ(*each.edit.kcs)], len(self.paired)),
            (self.removals, len(self.overlaps)),
            (self.additions, 1),
        ):
            adjusted = q_values([each.p_value for each in found], tested)
            passed += [s for s, q in zip(found, adjusted, strict=True) if q <= SIGNIFICANCE]
        return sorted(passed, key=lambda each: (each.p_value, len(each.rows)))

    @cached_property
    def splits(self) -> list[Suggestion]:
        """The best significant split of each KC that has one."""
        # Answers that belong to another KC would pass for a skill of their own.
        mistagged = {copy.kc for copy in self.copies} | {s.edit.kcs[0] for s in self.removals}
        spread, skipped, found = StepSpread(self.scorer, self.facts), mistagged | self.settled, []
        for name in (kc for kc in self.splittable if kc not in skipped):
            if split := best_split(self.scorer, spread, KcAttempts(self.facts, self.kcs[name])):
                found.append(self.as_suggestion(name, split))
        return found

    @cached_property
    def copies(self) -> list[Copy]:
        """The KCs whose answers duplicate another KC's, in a log that names no steps."""
        return find_copies(self.answers)

    @cached_property
    def merges(self) -> list[Suggestion]:
        """Suggested merges of pairs of KCs, where practice on one predicts success on the other."""
        copied = {copy.kc for copy in self.copies}  # A repeated answer is no transfer.
        if len(names := [kc for kc in self.paired if kc not in copied]) < 2:
            return []
        kcs = {kc: self.kcs[kc] for kc in names}
        least = np.sqrt(np.log(len(kcs)) / 2)  # Half of what the best partner scores by chance.
        pairs = {
            (min(kc, other), max(kc, other)): (Basis.TRANSFER, len(kcs) - 1)
            for kc, scores in enumerate(transfer_scores(self.answers, list(kcs.values())))
            for other in np.argsort(-scores, kind="stable")[: limits.FEW].tolist()
            if scores[other] > least
        }
        if texts := self.facts.texts:  # Text names one partner, so there is no choice to allow for.
            centroids = texts.centroids(self.facts.documents(kcs))
            cosines = (centroids @ centroids.T).toarray() * (1 - np.eye(len(kcs)))
            for kc, other in enumerate(cosines.argmax(axis=1).tolist()):
                if cosines[kc, other] > 0:
                    pairs[min(kc, other), max(kc, other)] = Basis.TEXT, 1
        unsettled = sorted(pair for pair in pairs if not self.settled >= {names[n] for n in pair})
        tested = (self._merge(names[a], names[b], *pairs[a, b]) for a, b in unsettled)
        merges, taken = [], set[str]()
        for merge in sorted(filter(None, tested), key=lambda merge: -(merge.verdict.gain or 0)):
            if not taken.issuperset(merge.edit.kcs):
                merges.append(merge)
                taken.update(merge.edit.kcs)
        return merges

    @cached_property
    def overlaps(self) -> list[Overlap]:
        """Pairs of KCs that tag many of the same attempts.

        Each KC is paired with at most one larger KC: the one whose attempts are most like its own.
        """
        if not self.practised or self.scorer.tags.max() < 2:
            return []
        combination, rows = self.scorer.combination, [self.kcs[kc] for kc in self.practised]
        sizes = np.array([len(each) for each in rows])
        cells = np.repeat(np.arange(len(rows)), sizes), combination[np.concatenate(rows)]
        credits = sparse.csr_array((np.ones(sizes.sum(), np.intp), cells))
        pairs = sparse.triu(credits @ (credits > 0).T, 1).tocoo()
        either = sizes[pairs.row] + sizes[pairs.col] - pairs.data
        found: dict[int, Overlap] = {}
        for pair in np.lexsort((pairs.row, -pairs.data / either)).tolist():
            wider, narrower, both = pairs.row[pair], pairs.col[pair], int(pairs.data[pair])
            if both >= max(limits.LEAST_ATTEMPTS, limits.LEAST_SHARE * sizes[narrower]):
                names = self.practised[wider], self.practised[narrower]
                found.setdefault(narrower, Overlap(*names, both, int(either[pair])))
        return list(found.values())

    @cached_property
    def removals(self) -> list[Suggestion]:
        """Suggested edits that take one KC off the steps that it shares with another."""
        partial = (each[:2] for each in self.overlaps if each.both < each.either)
        pairs = ((a, b) for a, b in partial if {a, b} - self.settled)
        return _significant(_best(self._removal(b, a), self._removal(a, b)) for a, b in pairs)

    @cached_property
    def additions(self) -> list[Suggestion]:
        """Suggested edits that add a KC to untagged steps, or to a factor's level across KCs."""
        if not self.answers.names_steps:
            return []
        untagged = np.flatnonzero(self.scorer.tags == 0)
        found = _significant(self._tags_from_text(untagged))
        untagged = np.setdiff1d(untagged, union([each.rows for each in found]), assume_unique=True)
        by_factor = self._tags_for_factors() if self.facts.factors and self.paired else ()
        return found + _significant([*self._tags_by_name(untagged), *by_factor])

    def steps(self, rows: Ints) -> tuple[StepName, ...]:
        """Return the names of the steps that these attempts are on, or () if the log names none."""
        if not self.answers.names_steps:
            return ()
        return self.answers.steps_at(np.flatnonzero(np.bincount(self.answers.item[rows])))

    def as_suggestion(self, name: str, split: Split) -> Suggestion:
        """Turn a `Split` of the KC `name` into a `Suggestion`, and choose a name for the new KC."""
        part, texts = split.part, self.facts.texts
        rows, rest = self.kcs[name][part.rows], self.kcs[name][~part.rows]
        stem, ending = name, "again" if part.name == f"after {name}" else part.name
        if texts and self.answers.names_steps and part.basis not in NAMED_IN_LOG:
            # The words describe the part in full, so those of earlier splits are dropped.
            stem = name if name in self.answers.kcs else name.partition(" - ")[0]
            ending = texts.name(self.facts.step[rows], self.facts.step[rest]) or ending
        edit = Edit(Operation.SPLIT, (name,), part_name(stem, ending, self.kcs), self.steps(rows))
        detail = ending if part.basis is Basis.TEXT else part.name
        found = part.basis, split.p_value, rows, detail, part.factor, split.harder
        return Suggestion(edit, split.verdict, *found, part.nameable and bool(edit.steps))

    def _merge(self, first: str, second: str, basis: Basis, partners: int) -> Suggestion | None:
        """Test merging two KCs, and return a `Suggestion` if it is significant, or else None.

        KCs that share many attempts give None, as do those that gain only within a problem.

        partners: how many KCs the second was chosen from, for which the p-value is corrected.
        """
        old = [self.kcs[first], self.kcs[second]]
        rows = union(old)
        if len(old[0]) + len(old[1]) - len(rows) > limits.LEAST_SHARE * len(old[1]):
            return None  # KCs that share steps are a matter of tags.
        part = np.isin(rows, old[1], assume_unique=True)
        if rough_split_gains(self.answers, rows, part[None], sign=-1)[0] < np.log(partners) - 1:
            return None
        gains = self.scorer.gains(old, [rows])[1]
        verdict = self.scorer.verdict_on(rows, gains)
        if (p_value := verdict.p_value(_FEWER_WEIGHTS * partners)) >= SIGNIFICANCE:
            return None
        # The steps of one problem go right or wrong together, whatever skills they need.
        place = place_in_run(self.answers.visit[rows])
        others = np.where(part, *(sum_before(side * 1.0, place) for side in (~part, part)))
        if gains[others == 0].sum() <= 0:
            return None
        edit = Edit.merge((first, second), merged_name(first, second, self.kcs))
        return Suggestion(edit, verdict, basis, p_value, rows)

    def _merges_of_identical_kcs(self) -> Iterator[Suggestion]:
        """Yield a merge for each pair of KCs that tag exactly the same attempts."""
        for wider, narrower, both, either in self.overlaps:
            if both == either:
                rows = self.kcs[narrower]
                verdict = Verdict(Conclusion.SAME, both, self.answers.students(rows), 0, 0, 0)
                edit = Edit.merge((wider, narrower), merged_name(wider, narrower, self.kcs))
                yield Suggestion(edit, verdict, Basis.SAME_STEPS, 0, rows)

    def _merges_by_factor(self) -> Iterator[Suggestion]:
        """Yield merges of two KCs that together cover about the steps of one level of a factor.

        A pair is skipped if its KCs differ in difficulty, or are learned separately.
        """
        pairs, sizes = {}, np.array([len(self.kcs[kc]) for kc in self.paired])
        for labels in self.facts.by_factor if len(sizes) > 1 else ():
            held = [labels.shares[self.facts.step[self.kcs[kc]]].sum(axis=0) for kc in self.paired]
            for (_, level), attempts in zip(labels.names, np.transpose(held), strict=True):
                two = np.sort(np.argsort(-attempts, kind="stable")[:2])
                both = attempts[two].sum()
                jaccard = both / (sizes[two].sum() + attempts.sum() - both)
                if jaccard > 1 / 2 and (attempts[two] > limits.LEAST_SHARE * sizes[two]).all():
                    pairs[self.paired[two[0]], self.paired[two[1]]] = level, labels.factor
        for kcs, (level, factor) in pairs.items():
            rows = union(old := [self.kcs[kc] for kc in kcs])
            differ = len(rows) < sum(map(len, old)) or self._differ(*kcs)  # Or they share steps.
            if not differ and self.scorer.verdict([rows], old).p_value() >= SIGNIFICANCE:
                verdict = self.scorer.verdict(old, [rows])
                edit = Edit.merge(kcs, own_name(level, self.kcs.keys() - kcs))
                yield Suggestion(edit, verdict, Basis.FACTOR, 1.0, rows, level, factor)

    def _differ(self, first: str, second: str) -> bool:
        """Return whether one of two KCs is significantly, and much, harder than the other."""
        kc = KcAttempts(self.facts, union([self.kcs[first], self.kcs[second]]))
        part = Part(Basis.TRANSFER, second, np.isin(kc.rows, self.kcs[second], assume_unique=True))
        [harder], [se] = difficulties(kc, [part])
        return bool(abs(harder) > max(limits.MUCH_HARDER, Z * se))

    def _removal(self, kc: str, other: str) -> Suggestion:
        """Test taking `kc` off the steps that it shares with `other`.

        Returns a `Suggestion`, whether or not it is significant.
        """
        rows = self.kcs[kc]
        shared = np.isin(rows, self.kcs[other], assume_unique=True)
        verdict = self.scorer.verdict([rows], [rows[~shared]])
        edit = Edit(Operation.REMOVE_TAG, (kc,), None, self.steps(rows[shared]))
        found = Basis.SHARED_STEPS, verdict.p_value(2 * _FEWER_WEIGHTS), rows[shared], other
        return Suggestion(edit, verdict, *found, nameable=bool(edit.steps))

    def _addition(self, kc: str, rows: Ints, basis: Basis, candidates: int) -> Suggestion:
        """Test adding `kc` to these attempts, as one of this many `candidates`.

        Returns a `Suggestion`, whether or not it is significant.
        """
        old = [self.kcs[kc]] if kc in self.kcs else []
        verdict = self.scorer.verdict(old, [union([*old, rows])])
        edit = Edit(Operation.ADD_TAG, (), kc, self.steps(rows))
        return Suggestion(edit, verdict, basis, verdict.p_value(candidates), rows)

    def _tags_from_text(self, untagged: Ints) -> Iterator[Suggestion]:
        """Suggest tagging each untagged step with the KC whose steps have the most similar text."""
        if self.facts.texts and self.kcs and len(untagged):
            steps, step = np.unique(self.facts.step[untagged], return_inverse=True)
            nearest, cosine = self.facts.texts.nearest(steps, self.facts.documents(self.kcs))
            groups = members(np.where(cosine > 0, nearest, len(self.kcs))[step], len(self.kcs))
            for kc, group in zip(self.kcs, groups, strict=False):
                if len(group):
                    yield self._addition(kc, untagged[group], Basis.TEXT, 1)

    def _tags_by_name(self, untagged: Ints) -> Iterator[Suggestion]:
        """Suggest a KC for the untagged steps of each common name.

        It is a new KC, or the existing one whose answers correlate most with theirs, whichever
        tests better.
        """
        items, names = self.answers.item[untagged], self.facts.step_names
        name = renumbered(items if names is None else names[items])
        by_size = sorted(members(name, name.max(initial=0) + 1), key=len, reverse=True)
        groups = [untagged[g] for g in by_size[: limits.MOST_LABELS] if len(g) >= _LEAST_TO_TRACE]
        if not groups:
            return
        kcs = len(self.paired)
        scores = transfer_scores(self.answers, [*(self.kcs[kc] for kc in self.paired), *groups])
        for rows, transfer in zip(groups, scores[kcs:, :kcs], strict=True):
            problem, step = self.answers.steps_at(self.answers.item[rows[:1]])[0]
            own = own_name(step or problem or "untagged", self.kcs)
            options = [self._addition(own, rows, Basis.STEP_NAME, len(groups))]
            if kcs:
                host = self.paired[transfer.argmax()]
                options.append(self._addition(host, rows, Basis.TRANSFER, len(groups) * kcs))
            yield _best(*options)

    def _tags_for_factors(self) -> Iterator[Suggestion]:
        """Suggest an extra KC for each level of a factor whose steps lie in several KCs."""
        tagged = np.flatnonzero(self.scorer.tags)
        levels = list(KcAttempts(self.facts, tagged).named(self.facts.by_factor))
        sizes = np.bincount(self.scorer.combination)
        for level in levels:
            rows = tagged[level.rows]
            within = np.bincount(self.scorer.combination[rows], minlength=len(sizes))
            if np.count_nonzero((within > 0) & (within < sizes)) > 1:
                name = own_name(level.name, self.kcs)
                found = self._addition(name, rows, Basis.FACTOR, len(levels))
                yield replace(found, factor=level.factor)


def _significant(found: Iterable[Suggestion]) -> list[Suggestion]:
    return [each for each in found if each.p_value < SIGNIFICANCE]


def _best(*options: Suggestion) -> Suggestion:
    """Return the suggestion with the lowest p-value or, among equals, the highest gain."""
    return min(options, key=lambda option: (option.p_value, -(option.verdict.gain or 0)))
