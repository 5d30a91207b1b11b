"""Candidate splits of a KC that come from clustering its steps by context, text or answers."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from beadtrace.arrays import pairs_within, place_in_run, renumbered
from beadtrace.auditing.edits import limits
from beadtrace.auditing.edits.parts import Basis, KcAttempts, Part, log_odds
from beadtrace.auditing.evidence.gap import FOLDS, without_each_fold
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.models.histories import Bools, Floats, Ints


def clusters(kc: KcAttempts) -> Iterator[Part]:
    """Yield candidate parts of a KC, by clustering its steps on text, context and answers.

    Where the KC has few steps, each step alone is a candidate too. In a log that names no steps,
    the candidates are periodic patterns in the learning curve.
    """
    if not kc.answers.names_steps:
        yield from _periodic(kc)
        return
    facts, weights = kc.facts, kc.attempts / len(kc.rows)
    if facts.texts:
        points = _dense(kc, facts.texts.vectors, limits.MOST_COLUMNS)[0]
        for side in _splits_on_principal_axes(points, weights, 0):
            yield Part(Basis.TEXT, "alike", side[kc.step])
    if len(kc.items) <= limits.FEW + 1:
        for number, step in enumerate(kc.answers.steps_at(kc.items)):
            yield Part(Basis.ONE_STEP, str(step), kc.step == number)
    for labels in facts.by_context:  # This is correspondence analysis.
        shares, columns = _dense(kc, labels.shares, 2 * limits.MOST_LABELS)
        profiles = shares / shares.sum(axis=1, keepdims=True).clip(1e-9)
        for side in _splits_on_principal_axes(
            profiles / np.sqrt(weights @ profiles), weights, limits.LEAST_SHARE
        ):
            typical = np.argmax(weights * (side - weights @ side) @ shares)
            basis, name = labels.names[int(columns[typical])]
            yield Part(basis, name, side[kc.step])
    steps = np.arange(len(kc.items))
    names = steps if facts.step_names is None else renumbered(facts.step_names[kc.items])
    for group in (names, steps) if names.max() < steps.max() else (steps,):
        if 0 < group.max() < len(kc.rows) / FEWEST_STUDENTS:
            yield _by_difficulty(kc, group[kc.step])
            yield from _by_learning(kc, group[kc.step])


def _periodic(kc: KcAttempts) -> Iterator[Part]:
    """Yield sets of opportunities, such as every third, at which a KC's curve peaks or dips.

    One unusual step makes such a pattern if every problem has it.
    """
    place = place_in_run(kc.student)
    students, rights = np.bincount(place), np.bincount(place, kc.answers.correct[kc.rows])
    curve = log_odds(rights, students)[students >= limits.LEAST_ATTEMPTS]
    for period in range(2, min(limits.LONGEST_PROBLEM, len(curve) // limits.FEW) + 1):
        turns = curve[: limits.FEW * period].reshape(-1, period)
        apart = (turns - turns.mean(axis=1, keepdims=True)) * period / (period - 1)
        least = np.maximum(apart.min(axis=0), -apart.max(axis=0))
        for phase in np.flatnonzero(least > limits.MUCH_HARDER / 2):
            listed = ", ".join(str(phase + 1 + turn * period) for turn in range(limits.FEW))
            yield Part(Basis.PERIOD, f"opportunities {listed}", place % period == phase)


def _dense(kc: KcAttempts, matrix: sparse.csr_array, most: int) -> tuple[Floats, Ints]:
    """Return a KC's rows of a sparse matrix of all steps, in the `most` columns that weigh most.

    The numbers of those columns are returned too.
    """
    weights = kc.attempts @ abs(own := matrix[kc.items])
    used = np.flatnonzero(weights)
    columns = used[np.argsort(-weights[used], kind="stable")[:most]]
    return own[:, columns].toarray(), columns


def _splits_on_principal_axes(
    points: Floats, weights: Floats, least_variance: float
) -> Iterator[Bools]:
    """Split the steps in two along each leading principal component, and yield the smaller side.

    Each side is a mask over the steps, which are the rows of `points`.
    """
    points = points - weights @ points
    variances, axes = np.linalg.eigh(points.T * weights @ points)
    first = axes.T[variances > least_variance][::-1][: min(limits.FEW, len(points) - 1)]
    sides = _best_cut(first @ points.T, np.tile(weights, (len(first), 1)))
    yield from sides ^ (sides @ weights > 1 / 2)[:, None]


def _best_cut(values: Floats, weights: Floats) -> Bools:
    """Split each row of values at the threshold that maximises the variance between the two sides.

    This is Otsu's method. Returns whether each value lies above its row's threshold.
    """
    order = np.argsort(values, kind="stable")
    ranked, weight = (np.take_along_axis(each, order, -1) for each in (values, weights))
    below, total = weight.cumsum(-1), (weight * ranked).cumsum(-1)
    share = below / below[..., -1:]
    between = np.square(total - share * total[..., -1:]) / (share * (1 - share) + 1e-9)
    return np.asarray(values > np.take_along_axis(ranked, between.argmax(-1, keepdims=True), -1))


def _by_difficulty(kc: KcAttempts, group: Ints) -> Part:
    """Cluster a KC's steps in two by error rate, and return the harder ones as a `Part`.

    The clustering is cross-fitted: each student is tested on the part found without their fold.

    group: for each attempt, the number of its step or step name.
    """
    groups, wrong = group.max() + 1, ~kc.answers.correct[kc.rows]
    cells = kc.student % FOLDS * groups + group
    counts, excess = (without_each_fold(cells, t, groups) for t in (None, wrong - wrong.mean()))
    sides = _best_cut(excess / (counts + FOLDS), counts + 1e-9)
    return _cross_fitted(Basis.DIFFICULTY, "harder", kc, group, sides)


def _by_learning(kc: KcAttempts, group: Ints) -> Iterator[Part]:
    """Yield a candidate split of a KC into two sets of steps that seem to be learned separately.

    Steps go together if a student who does unexpectedly well on one does so on the other. With more
    than a few steps, the clustering is cross-fitted over folds of students. Nothing is yielded if
    there are too few or too many steps, or if the clusters look like noise.
    """
    groups = int(group.max()) + 1
    if not 2 < groups <= limits.MOST_COLUMNS:
        return
    surprise, student = kc.answers.surprise[kc.rows], kc.student
    earlier, later = pairs_within(student, limits.LONGEST_PROBLEM // 2)
    product = surprise[earlier] * surprise[later]
    product -= product.mean()
    cells = (student[earlier] % FOLDS * groups + group[earlier]) * groups + group[later]
    sums, squares = (without_each_fold(cells, t, groups, groups) for t in (product, product**2))
    links = (sums + sums.swapaxes(1, 2)) / np.sqrt(squares + squares.swapaxes(1, 2) + 1)
    strengths, axes = np.linalg.eigh(links[-1])
    side = axes[:, -1] > 0
    side ^= 2 * side[group].sum() > len(group)
    # With few groups, correcting for every possible part costs less power than cross-fitting.
    if groups <= 2 * limits.FEW:
        yield Part(Basis.LEARNING, "apart", side[group], choices=2 ** (groups - 1))
    elif strengths[-1] > 3 * strengths.std():  # Noise alone reaches 2, by the semicircle law.
        sides = np.linalg.eigh(links[:-1])[1][:, :, -1] > 0
        sides ^= (sides != side).mean(axis=1, keepdims=True) > 1 / 2
        yield _cross_fitted(Basis.LEARNING, "apart", kc, group, np.vstack([sides, side]))


def _cross_fitted(basis: Basis, name: str, kc: KcAttempts, group: Ints, sides: Bools) -> Part:
    """Build a `Part` on which each student is tested as it was found without their fold.

    A split that was chosen from the answers would otherwise overfit. It counts as nameable if
    nearly all its steps stay on one side, whichever fold is left out.

    group: for each attempt, the number of its step or step name.
    sides: whether each group is in the part, with each fold left out in turn and then with none.
    """
    stable = (sides == sides[-1]).all(axis=0)[group].mean() >= 1 - limits.LEAST_SHARE
    unseen = sides[kc.student % FOLDS, group]
    return Part(basis, name, sides[-1][group], unseen=unseen, nameable=bool(stable))
