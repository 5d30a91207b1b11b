"""Compare the families of learning curves on held-out students."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from beadtrace.auditing.trials.sample_size import students_needed
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, Estimate, mean_interval
from beadtrace.evaluation.splits import fold_numbers
from beadtrace.models.histories import Floats, Histories
from beadtrace.parallel import thread_map
from beadtrace.progress import Progress, silent
from beadtrace.study.curves import families
from beadtrace.study.curves.families import FAMILIES, FLAT, Family, fit
from beadtrace.study.curves.sequences import PracticeSequences, sequences_of

FOLDS = 4
FEWEST_ANSWERS, _FEWEST_OF_EACH_OUTCOME = 300, 30
_LEAST_LEARNING = 1e-4  # In log loss per answer. A smaller gain may be the optimiser's rounding.
_Z_ONE_SIDED = 1.645


@dataclass(frozen=True)
class FamilyStanding:
    """How well one family predicts held-out students. `low` and `high` bound `behind` at 95%."""

    family: str
    log_loss: float  # Per held-out answer.
    behind: float  # Its log loss minus the best family's.
    low: float
    high: float
    typical: list[float]  # A typical student's accuracy at each opportunity.


@dataclass(frozen=True)
class CurveComparison:
    """The families ranked by held-out log loss, with the size of the data."""

    students: int
    answers: int
    kcs: int
    standings: list[FamilyStanding] = field(default_factory=list)  # Best first, with "flat".
    best: str | None = None  # None where the data are too few or show no learning.
    rivals: list[str] = field(default_factory=list)  # Those that `best` does not clearly beat.
    students_needed: int | None = None  # To settle it, if the present differences are real.
    nearly_one_outcome: bool = False  # Almost every answer is right, or almost every one wrong.


def compare_families(
    histories: Histories, seed: int = 0, progress: Progress = silent
) -> CurveComparison:
    """Cross-validate each family of curves over students, and rank them in a `CurveComparison`.

    A flat curve is fitted too. Unless the best family clearly beats it, the log shows no learning
    and no family is named. Hill leads only if it clearly beats the exponential. With too little
    data, or nearly all answers alike, nothing is fitted and the ranking is empty.
    """
    sequences = sequences_of(histories, seed)
    size = sequences.students, len(sequences.correct), sequences.kcs
    if sequences.students < FEWEST_STUDENTS or len(sequences.correct) < FEWEST_ANSWERS:
        return CurveComparison(*size)
    if np.bincount(sequences.correct, minlength=2).min() < _FEWEST_OF_EACH_OUTCOME:
        # The families would differ only in how near to certainty their fits can creep.
        return CurveComparison(*size, nearly_one_outcome=True)

    candidates = {**FAMILIES, "flat": FLAT}
    losses: dict[str, Floats] = {}
    typical = {}
    with threadpool_limits(1):
        for name, family in candidates.items():
            progress("Fitting learning curves", len(losses), len(candidates))
            losses[name], typical[name] = _cross_validate(family, sequences, seed)
    lengths = np.diff(sequences.starts)
    students = np.repeat(sequences.student, lengths)

    def per_answer(loss: Floats) -> Estimate:
        return mean_interval(np.repeat(loss / lengths, lengths), students, seed)

    ranked = sorted(candidates, key=lambda name: losses[name].sum())
    if ranked[0] == "hill":
        # Hill's extra parameter lets it imitate an exponential, so it must win clearly to lead.
        lead = per_answer(losses["exponential"] - losses["hill"])
        if lead.value < _Z_ONE_SIDED * lead.se:
            ranked.sort(key=lambda name: name != "exponential")
    behind = {name: per_answer(losses[name] - losses[ranked[0]]) for name in ranked}
    log_loss = {name: float(losses[name].sum() / lengths.sum()) for name in ranked}
    standings = [
        FamilyStanding(name, log_loss[name], *behind[name][:3], typical[name]) for name in ranked
    ]
    if behind["flat"].low <= _LEAST_LEARNING:
        return CurveComparison(*size, standings)
    rivals = [name for name in ranked[1:] if behind[name].low <= 0]
    leads = (behind[name] for name in rivals)
    needed = (students_needed(sequences.students, lead.se, lead.value) for lead in leads)
    return CurveComparison(*size, standings, ranked[0], rivals, max(needed, default=None))


def _cross_validate(
    family: Family, sequences: PracticeSequences, seed: int
) -> tuple[Floats, list[float]]:
    """Cross-validate one family of learning curves over students.

    Returns the held-out log loss of each student's answers on each KC, and a typical student's
    accuracy at each opportunity.
    """
    folds = fold_numbers(sequences.students, FOLDS, seed)[sequences.student]
    trained = [np.flatnonzero(folds != fold) for fold in range(FOLDS)]
    losses = np.empty(len(folds))
    fits = list(thread_map(partial(fit, family, sequences), trained))
    for fold, parameters in enumerate(fits):
        tested = np.flatnonzero(folds == fold)
        losses[tested] = -families.log_likelihoods(family, parameters, sequences, tested)[0]
    opportunities = 1 + int(np.quantile(sequences.cell_practice[sequences.cell], 0.9))
    curves = [families.typical_curve(family, parameters, opportunities) for parameters in fits]
    return losses, np.median(curves, axis=0).round(4).tolist()
