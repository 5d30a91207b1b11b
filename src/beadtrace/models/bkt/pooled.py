"""Fitting one set of rates to each KC, and saying how far each fit can be trusted."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beadtrace.models.bkt.fisher_scoring import Optima, Search, maximise
from beadtrace.models.bkt.rates import FORGET, GUESS, LEARN, SLIP, TYPICAL, Limits, possible
from beadtrace.models.bkt.trie import LESSON, KcSequences, build_tries
from beadtrace.models.histories import Bools, Floats, Ints
from beadtrace.models.simd import LANES
from beadtrace.parallel import map_ranges

_FEW_ATTEMPTS, _FEW_IF_CONSTANT = 20, 50
# Pseudo-observations of each typical rate: for a KC with few attempts, and for one whose many
# attempts fit a range of rates equally well.
_WEAK_PRIOR, _TIE_BREAKER = 2.0, 1e-3

# Each start's place between the limits of prior, learn, guess, slip and forget. Of 96 candidates,
# these eight between them reached the best optimum of every KC in six real logs.
_STARTS = np.array(
    [
        [0.308, 0.011, 0.468, 0.282, 0.014],
        [0.500, 0.002, 0.700, 0.200, 0.002],
        [0.223, 0.029, 0.964, 0.023, 0.004],
        [0.785, 0.009, 0.831, 0.921, 0.612],
        [0.749, 0.197, 0.901, 0.682, 0.553],
        [0.700, 0.500, 0.050, 0.700, 0.300],
        [0.291, 0.699, 0.634, 0.793, 0.178],
        [0.133, 0.708, 0.110, 0.596, 0.846],
    ]
)


class PooledFit(NamedTuple):
    """Plain BKT's fitted rates for each KC, with the likelihood, convergence and amount of data."""

    rates: Floats
    information: Floats  # (KC, rate, rate)
    log_likelihood: Floats
    converged: Bools
    attempts: Ints
    students: Ints
    constant: Bools
    pseudo_counts: Floats  # (KC, yes or no, rate); zero but for KCs with little data.


def fit_pooled(
    sequences: KcSequences,
    limits: Limits,
    starts: int,
    max_iterations: int,
    seed: int,
    jobs: int | None,
    begin_at: Floats | None = None,
) -> PooledFit:
    """Fit one set of BKT rates to each KC by Fisher scoring, and return a `PooledFit`.

    Each KC keeps its best of several starts. One with little data is drawn towards typical rates.
    begin_at: (KC, rate), in place of the usual starts for each KC where it is not NaN.
    """
    first_tags = sequences.first_tags
    count, symbols = len(first_tags) - 1, sequences.symbols
    by_kc = [symbols[first:end] for first, end in pairwise(first_tags.tolist())]
    rights, lessons = (
        np.array([np.count_nonzero(own == symbol) for own in by_kc], int) for symbol in (1, LESSON)
    )
    attempts = np.diff(first_tags) - lessons
    constant = (rights == 0) | (rights == attempts)
    longest = np.maximum.reduceat(np.diff(sequences.starts), sequences.kc_starts[:-1])
    # Sequences of n answers fall into 2**n patterns, which can settle one rate fewer than that.
    too_short = 2 ** np.minimum(longest, 3) - 1 < limits.free.sum(axis=1)
    few = attempts < np.where(constant, _FEW_IF_CONSTANT, _FEW_ATTEMPTS)
    by_data = np.where(few, _WEAK_PRIOR, _TIE_BREAKER * (constant | too_short))
    strength = by_data[:, None] * limits.free
    pseudo_counts = np.stack([strength * TYPICAL, strength * (1 - TYPICAL)], axis=1)

    usable = limits._replace(low=possible(limits.low), high=possible(limits.high))
    points = _starting_points(usable, starts, seed, begin_at)
    bounds = np.stack([usable.low, usable.high], axis=1)

    def fit_range(first: int, last: int) -> Optima:
        kcs, caps = slice(first, last), limits.guess_plus_slip
        search = Search(points[kcs], bounds[kcs], caps[kcs], pseudo_counts[kcs], max_iterations)
        return maximise(build_tries(sequences, first, last), search)

    ranges = map_ranges(fit_range, first_tags, jobs)
    rates, log_likelihood, triangles, converged = map(np.concatenate, zip(*ranges, strict=True))
    rates = np.where(limits.free, rates, limits.low)
    information = np.empty((count, 5, 5))
    below, above = np.tril_indices(5)
    information[:, below, above] = information[:, above, below] = triangles
    log_likelihood -= log_prior(rates, pseudo_counts) + lessons * np.log(0.5)
    students = np.diff(sequences.kc_starts)
    return PooledFit(
        rates, information, log_likelihood, converged, attempts, students, constant, pseudo_counts
    )


def log_prior(rates: Floats, pseudo_counts: Floats) -> Floats:
    """Return the log of the beta prior that the pseudo-counts put on each row of rates."""
    inside = np.where(pseudo_counts[:, 0] > 0, rates, 0.5)
    terms = pseudo_counts[:, 0] * np.log(inside) + pseudo_counts[:, 1] * np.log1p(-inside)
    return np.asarray(np.einsum("ij->i", terms))


def _starting_points(limits: Limits, starts: int, seed: int, begin_at: Floats | None) -> Floats:
    """Return the BKT rates from which each KC's fit starts, as (KC, batch, rate, 8 starts).

    The first eight are fixed, and any others random. A KC's row of `begin_at` replaces them all.
    """
    further = np.random.default_rng(seed).random((-(-starts // LANES) * LANES - LANES, 5))
    further[:, [LEARN, FORGET]] **= 3
    places = np.concatenate([_STARTS, further]).reshape(-1, LANES, 5).transpose(0, 2, 1)
    low, high = limits.low[:, None, :, None], limits.high[:, None, :, None]
    points = low + places * (high - low)
    room = np.minimum(high[:, :, GUESS], limits.guess_plus_slip[:, None, None] - points[:, :, SLIP])
    points[:, :, GUESS] = low[:, :, GUESS] + places[:, GUESS] * (room - low[:, :, GUESS]).clip(0)
    if begin_at is not None:
        given = begin_at.clip(limits.low, limits.high)
        given[:, SLIP] = np.minimum(given[:, SLIP], limits.guess_plus_slip - limits.low[:, GUESS])
        given[:, GUESS] = np.minimum(given[:, GUESS], limits.guess_plus_slip - given[:, SLIP])
        points = np.where(np.isnan(given)[:, None, :, None], points, given[:, None, :, None])
    return np.ascontiguousarray(points)
