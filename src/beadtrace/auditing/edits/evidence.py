"""The sampled attempts that a search reads, and the questions that it asks of them."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.sample import Sample, choose_students
from beadtrace.auditing.detectors.statistics import Effect
from beadtrace.auditing.detectors.transfer import compare_readings
from beadtrace.auditing.edits.judge import Judge, Kc
from beadtrace.auditing.edits.steps import Level, Steps
from beadtrace.evaluation.splits import fold_numbers
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.models.logistic.solver import Matrix

FOLDS = 5
LEAST_ATTEMPTS = 10  # For a learning curve of their own.

# More attempts than these change no decision, since a change must also be large enough to matter.
_ATTEMPTS_A_KC, _ATTEMPTS_A_STEP = 8000, 100
_MOST_FACTOR_LEVELS, _MOST_NAME_LEVELS = 16, 6
_PAIRS, _FEWEST_PARTNERS = 600, 3  # Tried for a merge in each round: in all, and for each KC.


class Evidence:
    """Arrays have one entry a sampled attempt, student by student."""

    def __init__(self, workspace: Histories, steps: Steps, allowed: Bools, seed: int) -> None:
        """allowed: the students whose answers may be read."""
        wanted = max(_ATTEMPTS_A_KC * workspace.kcs.names.height, _ATTEMPTS_A_STEP * len(steps))
        chosen = allowed & choose_students(workspace, round(wanted / allowed.mean()), seed)
        sample = Sample(workspace, chosen)
        self.steps = steps
        self.step = steps.of_row[workspace.rows][chosen[workspace.students.ids]]
        rows = np.arange(len(sample))
        self._rows_of_step = sparse.csr_array(
            (np.ones(len(rows), bool), (self.step, rows)), (len(steps), len(rows))
        )
        self.student = sample.student
        self.folds = fold_numbers(sample.students, FOLDS, seed)[self.student]
        self._baseline = Baseline(sample, BKT(seed=seed, jobs=1).fit(sample.histories))
        self._attempts = pl.DataFrame(
            {"student": sample.histories.column("student"), "correct": sample.correct}
        ).with_columns(workspace=pl.lit(""), order=pl.int_range(pl.len()))
        self.refit(steps.kcs)

    def refit(self, kcs: pl.Series) -> None:
        """Fit AFM afresh, given each step's KCs."""
        relabelled = self._attempts.with_columns(kcs.gather(self.step))
        self.judge = Judge(Histories(relabelled), self.folds)

    def kc(self, name: str, steps: Ints) -> Kc:
        return Kc(name, steps, np.sort(self._rows_of_step[steps].indices).astype(np.intp))

    def transfer(self, first: Ints, second: Ints) -> Effect:
        """How much better two sets of rows are predicted as one skill than as two, an attempt."""
        rows = np.union1d(first, second)
        return compare_readings(self._baseline, rows, np.isin(rows, second)).lead

    def levels_within(self, kc: Kc) -> Iterator[Level]:
        """The levels that divide a KC, the user's factors first, each kind by its promise."""
        place = np.searchsorted(kc.steps, self.step[kc.rows])
        terms = np.ones(len(place)), self.judge.surprise[kc.rows], self.judge.variance[kc.rows]
        per_step = np.stack([np.bincount(place, term, len(kc.steps)) for term in terms], axis=1)
        member = self.steps.membership[kc.steps].tocoo()
        present, level = np.unique(member.col, return_inverse=True)
        inside = np.stack([np.bincount(level, term[member.row]) for term in per_step.T])
        outside = per_step.sum(axis=0)[:, None] - inside
        dividing = np.flatnonzero(np.minimum(inside[0], outside[0]) >= LEAST_ATTEMPTS)
        promise = sum(
            side[1, dividing] ** 2 / (side[2, dividing] + 1) for side in (inside, outside)
        )
        order = present[dividing[np.argsort(-promise, kind="stable")]]
        ranked = [self.steps.levels[at] for at in order]
        for given, most in (True, _MOST_FACTOR_LEVELS), (False, _MOST_NAME_LEVELS):
            yield from [each for each in ranked if (each.factor in self.steps.factors) == given][
                :most
            ]

    def partners(self, kcs: list[Kc]) -> dict[Kc, list[Kc]]:
        """For each KC, those on other steps with which students' surprises agree most."""
        if not kcs:
            return {}
        rows = np.concatenate([kc.rows for kc in kcs])
        owner = np.repeat(np.arange(len(kcs)), [len(kc.rows) for kc in kcs])
        tagged = sparse.csr_array((np.ones(len(rows)), (owner, rows)))
        surprise = sparse.csr_array((self.judge.surprise[rows], (owner, self.student[rows])))
        scale = sparse.diags_array(1 / np.sqrt(np.bincount(owner)))
        agreement, overlap = surprise @ surprise.T @ scale, tagged @ tagged.T
        most = max(_PAIRS // len(kcs), _FEWEST_PARTNERS)
        found = {}
        for number, kc in enumerate(kcs):
            others, scores = _row(agreement, number)
            ranked = others[np.lexsort((others, -scores))]
            apart = ranked[~np.isin(ranked, _row(overlap, number)[0])]
            found[kc] = [kcs[other] for other in apart[:most]]
        return found


def _row(matrix: Matrix, number: int) -> tuple[Ints, Floats]:
    entries = slice(*matrix.indptr[number : number + 2])
    return matrix.indices[entries], matrix.data[entries]
