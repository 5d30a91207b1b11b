"""Fit the planner's priors across students, and check them on students left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beadtrace.evaluation.intervals import bootstrap
from beadtrace.evaluation.splits import fold_numbers
from beadtrace.soroban.guidance import DECOMPOSITION
from beadtrace.tutor import factors, growth, joint
from beadtrace.tutor.history import Floats, Results, Rows, as_history
from beadtrace.tutor.priors import Priors, prior_tables

LEAST_STUDENTS, _LEAST_ANSWERS = 10, 10
_FOLDS, _ROUNDS = 3, 6
_PRIOR_STUDENTS = 2.0  # The defaults weigh as much as this many students.


@dataclass(frozen=True)
class PriorsFit:
    """The result of `fit_priors`: the fitted `priors`, whether to `adopt` them, and the `reason`.

    The losses are held-out log losses on each student's first answers; None with too few students.
    The gain's bounds are a 95% interval over students.
    """

    priors: Priors
    adopt: bool
    reason: str
    students: int
    loss_before: float | None = None
    loss_after: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None


def fit_priors(
    histories: Sequence[Results], seed: int = 0, current: Priors | None = None
) -> PriorsFit:
    """Fit what the tutor expects of a new child (its priors) to many children's histories.

    Returns a `PriorsFit`. Its priors are fitted to all the children, and its `adopt` is true only
    if such a fit clearly beats `current` in three-fold cross-validation over children. With fewer
    than ten children who have ten answers each, nothing is fitted and the priors stay as `current`.
    """
    current = current or Priors()
    every = (as_history(history).rows[: joint.WINDOW] for history in histories)
    students = [rows for rows in every if len(rows) >= _LEAST_ANSWERS]
    if len(students) < LEAST_STUDENTS:
        reason = (
            f"Fitting needs {LEAST_STUDENTS} children with {_LEAST_ANSWERS} answers or more; "
            f"there are {len(students)}."
        )
        return PriorsFit(current, False, reason, len(students))
    folds = fold_numbers(len(students), _FOLDS, seed % 2**64)
    fitted = [
        _fit([rows for rows, fold in zip(students, folds, strict=True) if fold != left_out])
        for left_out in range(_FOLDS)
    ]
    before = np.array([_log_loss(rows, current) for rows in students])
    after = np.array([_log_loss(rows, fitted[f]) for rows, f in zip(students, folds, strict=True)])
    gains = before - after
    _, low, high, _ = bootstrap(lambda drawn: drawn @ gains / len(gains), len(gains), seed % 2**64)
    verdict = "better than" if low > 0 else "no better, beyond chance, than"
    reason = f"The fitted priors predict children left out of the fit {verdict} those in use."
    losses = float(before.mean()), float(after.mean())
    return PriorsFit(_fit(students), low > 0, reason, len(students), *losses, low, high)


def _log_loss(rows: Rows, priors: Priors) -> float:
    rows = rows[: joint.FIRST_ANSWERS]
    before, _ = joint.trail(rows, prior_tables(priors, None))
    chance = joint.answer_chance(before.prod(axis=1))
    losses = -np.log(np.where(rows["correct"], chance, 1 - chance))
    own_work = rows["help"] < DECOMPOSITION  # The prediction is of an answer without help.
    return float(losses[own_work].sum() / max(own_work.sum(), 1))


def _fit(students: list[Rows]) -> Priors:
    """Fit priors to these students' results by expectation-maximisation.

    In each round the priors become the mean of the posteriors, pulled a little towards the
    defaults.
    """
    default = Priors()
    # Starting with most weight on each skill's own entry lets those entries find their values.
    priors = Priors(kinds=(*[0.1] * (len(default.kinds) - 1), 0.5))
    practised = np.array([joint.uses(rows).any(axis=0) for rows in students])
    practised = practised[:, : factors.FIRST_TRANSFER]  # The transfers' prior is not fitted.
    usual_mean, usual_spread = np.array(default.starts).T
    for _ in range(_ROUNDS):
        beliefs = [joint.replay(rows, prior_tables(priors, None)) for rows in students]
        learners = np.array([belief.learner for belief in beliefs])
        firsts = [belief.first[: factors.FIRST_TRANSFER] for belief in beliefs]
        states = np.einsum("ns,nspl->spl", practised, firsts)
        counts = practised.sum(axis=0) + _PRIOR_STUDENTS
        levels = states.sum(axis=1)
        mean = (levels @ growth.LEVELS + _PRIOR_STUDENTS * usual_mean) / counts
        square = levels @ growth.LEVELS**2 + _PRIOR_STUDENTS * (usual_mean**2 + usual_spread**2)
        paces = states.sum(axis=2) + _PRIOR_STUDENTS * np.array(default.skill_paces)
        priors = Priors(
            kinds=_blend(learners.sum(axis=(0, 1)), default.kinds),
            paces=_blend(learners.sum(axis=(0, 2)), default.paces),
            starts=_plain(np.column_stack([mean, np.sqrt(square / counts - mean**2)])),
            skill_paces=_plain(paces / counts[:, None]),
        )
    return priors


def _blend(totals: Floats, default: tuple[float, ...]) -> tuple[float, ...]:
    weights = totals + _PRIOR_STUDENTS * np.array(default)
    return tuple((weights / weights.sum()).tolist())


def _plain(table: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))
