"""Splits of a KC's steps that the answers themselves suggest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from beadtrace.auditing.detectors.runs import pairs_within
from beadtrace.models.histories import Bools, Floats, Ints

_MOST_DENSE = 100  # Groups, up to which a dense product is the quicker.


class Surprises(NamedTuple):
    """One entry an attempt on the KC, student by student."""

    group: Ints  # Steps in one group stay together.
    student: Ints
    surprise: Floats  # The outcome less its predicted chance.
    variance: Floats


Discovery = Callable[[Surprises, int], Bools]
"""Given the number of groups, marks the harder side. Groups never seen are left unmarked."""


def by_difficulty(seen: Surprises, groups: int) -> Bools:
    """Rank the groups by difficulty, and cut where the two sides differ most surely."""
    excess, weight = (np.bincount(seen.group, terms, groups) for terms in seen[2:])
    excess -= weight * excess.sum() / weight.sum()
    met = np.flatnonzero(weight)
    harder = np.zeros(groups, bool)
    if len(met) > 1:
        ranked = met[np.argsort(excess[met] / (weight[met] + 2), kind="stable")]
        below = np.cumsum(weight[ranked])[:-1]
        sureness = np.cumsum(excess[ranked])[:-1] ** 2 / ((below + 1) * (weight.sum() - below + 1))
        harder[ranked[: sureness.argmax() + 1]] = True
    return harder


def by_kinship(seen: Surprises, groups: int) -> Bools:
    """Part the groups so that a student's surprises go together within sides, not across them.

    This finds two skills of equal difficulty: knowing one says nothing of the other.
    """
    group, counts = seen.group, np.bincount(seen.group, minlength=groups)
    mean = np.bincount(group, seen.surprise, groups) / np.maximum(counts, 1)
    centred = seen.surprise - mean[group]
    earlier, later = pairs_within(seen.student, reach=4)
    products = centred[earlier] * centred[later]
    products -= products.sum() / max(len(products), 1)
    scale = 1 / np.sqrt(counts + 1)
    products *= scale[group[earlier]] * scale[group[later]]
    links = sparse.csr_array((products, (group[earlier], group[later])), (groups, groups))
    if groups <= _MOST_DENSE:
        links = links.toarray()
    links = links + links.T

    # Power iteration. Adding each vector's own growth makes the most positive eigenvalue lead.
    vector, shift = np.cos(np.arange(groups)) * (counts > 0), 0.0
    for _ in range(60):
        vector /= np.linalg.norm(vector) or 1.0
        grown = links @ vector
        shift = max(shift, float(np.linalg.norm(grown)))
        vector = grown + shift * vector
    side = vector > 0
    return np.asarray(side if (mean * counts)[side].sum() < 0 else vector < 0)
