"""Maximum likelihood for each KC: damped Fisher scoring inside limits, eight starts at a time."""

from typing import NamedTuple

import numpy as np

from beadtrace.compiled import helper, kernel
from beadtrace.models.bkt.compiled_step import likelihoods, posterior, transition
from beadtrace.models.bkt.rates import FORGET, GUESS, LEARN, MOST_FACTORS, PRIOR, SLIP
from beadtrace.models.bkt.trie import LESSON, Tries
from beadtrace.models.histories import Bools, Floats
from beadtrace.models.simd import LANES, load, log, store

# Rows of a pass's sums: the log-likelihood, its gradient, and the information's lower triangle.
_GRADIENT, _INFORMATION, _SUMS = 1, 6, 21
_STATE = 7  # A belief, and the derivatives of `unknown` by each rate.

_TOLERANCE = 1e-5  # A start has converged when its predicted gain is less than this.
_PATIENCE = 20  # A start is dropped when this many such steps would not pass the leader
_WORTHWHILE = 0.01  # by this much,
_SAME_OPTIMUM = 0.03  # or when no rate is further than this from the leader's.
_NEAR_OPTIMUM = 3.0  # Steps that change the log-likelihood by less tell of the true curvature.
# Far from the optimum, the information can overstate it. Steps double while they beat their
# predicted gain.
_UNDERSHOOT, _LONGEST_STRIDE = 1.5, 16.0

# Rows of the work array. Kernels that allocate nothing compile and run faster.
_POINT, _SLOPE, _TRIAL, _MOVE, _FREE, _FACTOR = range(6)
_WORK_ROWS = _FACTOR + 5

_LONGEST_STEP = 0.3
_APPROACH = 0.05  # A step leaves this share of the way to 0 or 1, where other slopes can vanish.
_SUM = 5  # Stands for the cap on guess + slip, beside the rates' own bounds.


class Optima(NamedTuple):
    """The best BKT rates found for each KC, with their log-likelihood and Fisher information."""

    rates: Floats
    objective: Floats
    information: Floats  # The lower triangle, row by row.
    converged: Bools


class Search(NamedTuple):
    """The starting rates, bounds and priors for fitting BKT. Each array has a row per KC."""

    starts: Floats  # (KC, batch, rate, lane)
    bounds: Floats  # (KC, low or high, rate)
    caps: Floats  # On guess + slip.
    pseudo_counts: Floats  # (KC, yes or no, rate)
    iterations: int


class _Points(NamedTuple):
    """The BKT rates of eight starts, with the log-likelihood, gradient and information at each."""

    rates: Floats  # (rate, lane)
    sums: Floats  # (_SUMS, lane)


class _Scratch(NamedTuple):
    """Working arrays, made beforehand because kernels that allocate nothing are faster."""

    states: Floats
    steps: Floats  # Each lane's damping, stride, and predicted gain.
    curvature: Floats
    work: Floats


def maximise(tries: Tries, search: Search) -> Optima:
    """Fit each KC's BKT rates by Fisher scoring from several starts, and return the `Optima`.

    For each KC they hold the best start's rates, its log-likelihood with the log prior added, its
    Fisher information, and whether it converged.
    """
    kcs, batches = search.starts.shape[:2]
    found = np.empty((kcs, batches, _SUMS + 6))
    states = np.empty(((tries.slots.max(initial=0) + 1) * _STATE, LANES))
    tried, best = (_Points(np.zeros((5, LANES)), np.zeros((_SUMS, LANES))) for _ in range(2))
    scratch = _Scratch(states, np.zeros((3, LANES)), np.empty((5, 5)), np.empty((_WORK_ROWS, 5)))
    _optimise(tries, search, tried, best, scratch, found.reshape(-1, _SUMS + 6))
    top = found[np.arange(kcs), found[:, :, 0].argmax(axis=1)]
    return Optima(top[:, _SUMS:-1], top[:, 0], top[:, _INFORMATION:_SUMS], top[:, -1] < _TOLERANCE)


@kernel
def _optimise(
    tries: Tries, search: Search, tried: _Points, kept: _Points, scratch: _Scratch, found: Floats
) -> None:
    """Run Fisher scoring from each batch of eight starts, and write the best result in `found`.

    A row of `found` holds the log-likelihood, gradient and information, then the rates, and then
    the gain that one more step is predicted to make.
    """
    starts, bounds, caps, pseudo_counts, iterations = search
    (trial, trial_sums), (best, sums) = tried, kept
    states, steps, curvature, work = scratch
    damping, strides, predicted = steps[0], steps[1], steps[2]
    for task in range(len(found)):
        kc, batch = task // starts.shape[1], task % starts.shape[1]
        for lane in range(LANES):
            predicted[lane], damping[lane], sums[0, lane] = np.inf, 0.1, -np.inf
            for i in range(5):
                trial[i, lane] = best[i, lane] = starts[kc, batch, i, lane]
        leader = 0
        for _ in range(iterations + 1):
            _pass(tries, kc, states, trial, trial_sums)
            for lane in range(LANES):
                if predicted[lane] < _TOLERANCE:
                    continue
                _add_pseudo_counts(pseudo_counts[kc], trial, trial_sums, lane)
                gained = trial_sums[0, lane] - sums[0, lane]
                if abs(gained) < _NEAR_OPTIMUM or not gained > predicted[lane] / 2:
                    strides[lane] = 1.0
                elif gained > _UNDERSHOOT * predicted[lane]:
                    strides[lane] = min(2 * strides[lane], _LONGEST_STRIDE)
                if gained > predicted[lane] / 2:
                    damping[lane] /= 5
                elif not gained > 0:
                    damping[lane] = max(damping[lane] * 8, 0.01)
                for i in range(5):
                    work[0, i] = trial[i, lane] - best[i, lane]
                    work[1, i] = sums[_GRADIENT + i, lane] - trial_sums[_GRADIENT + i, lane]
                if gained > 0:
                    for i in range(5):
                        best[i, lane] = trial[i, lane]
                    for row in range(_SUMS):
                        sums[row, lane] = trial_sums[row, lane]
                for i in range(5):
                    for j in range(i + 1):
                        entry = sums[_INFORMATION + i * (i + 1) // 2 + j, lane]
                        curvature[i, j] = curvature[j, i] = entry / strides[lane]
                if abs(gained) < _NEAR_OPTIMUM:
                    _add_secant(curvature, work)
                for i in range(5):
                    curvature[i, i] += damping[lane] * curvature[i, i] + 1e-7
                    work[0, i], work[1, i] = best[i, lane], sums[_GRADIENT + i, lane]
                predicted[lane] = _propose(curvature, bounds[kc], caps[kc], work)
                for i in range(5):
                    trial[i, lane] = work[2, i]
                if sums[0, lane] > sums[0, leader]:
                    leader = lane

            keep_going = predicted[leader] >= _TOLERANCE
            for lane in range(LANES):
                apart = 0.0
                for i in range(5):
                    apart = max(apart, abs(best[i, lane] - best[i, leader]))
                if predicted[lane] >= _TOLERANCE and apart > _SAME_OPTIMUM:
                    behind = sums[0, leader] - sums[0, lane]
                    keep_going |= _PATIENCE * predicted[lane] > behind + _WORTHWHILE
            if not keep_going:
                break
        for row in range(_SUMS):
            found[task, row] = sums[row, leader]
        for i in range(5):
            found[task, _SUMS + i] = best[i, leader]
        found[task, _SUMS + 5] = predicted[leader]


@helper
def _add_pseudo_counts(pseudo_counts: Floats, rates: Floats, sums: Floats, lane: int) -> None:
    """Add a beta prior on each BKT rate to the log-likelihood, gradient and information in `sums`.

    lane: which of the eight starting points, fitted side by side, to add it to.
    """
    for i in range(5):
        yes, no, rate = pseudo_counts[0, i], pseudo_counts[1, i], rates[i, lane]
        if yes + no > 0:
            rest = 1 - rate
            sums[0, lane] += yes * np.log(rate) + no * np.log(rest)
            sums[_GRADIENT + i, lane] += yes / rate - no / rest
            sums[_INFORMATION + i * (i + 3) // 2, lane] += yes / rate / rate + no / rest / rest


@helper
def _pass(tries: Tries, kc: int, states: Floats, rates: Floats, sums: Floats) -> None:
    """Compute one KC's BKT log-likelihood, gradient and Fisher information, and put them in `sums`.

    It goes once down the trie of the KC's answer sequences, for eight sets of rates at a time.
    The letters p, l, g, s, f stand for the rates: d_ is the derivative of `unknown`, c_ that of the
    answer's chance, g_ the gradient, and two letters an entry of the information.
    """
    root, end = tries.starts[kc], tries.starts[kc + 1]
    outcomes, counts, parents, slots = tries.symbols, tries.counts, tries.parents, tries.slots
    prior, learn, forget = load(rates, PRIOR), load(rates, LEARN), load(rates, FORGET)
    guess, slip = load(rates, GUESS), load(rates, SLIP)
    persistence = 1.0 - learn - forget
    zero = prior * 0.0
    known, unknown = prior, 1.0 - prior
    d_p, d_l, d_g, d_s, d_f = zero - 1.0, zero, zero, zero, zero
    total = g_p = g_l = g_g = g_s = g_f = zero
    pp = lp = ll = gp = gl = gg = sp = sl = sg = ss = fp = fl = fg = fs = ff = zero
    product, factors = zero + 1.0, 0
    for node in range(root + 1, end):
        parent = root + parents[np.uint64(node)]
        at = slots[np.uint64(parent)] * _STATE
        if parent != node - 1:
            known, unknown = load(states, at), load(states, at + 1)
            d_p, d_l, d_g = load(states, at + 2), load(states, at + 3), load(states, at + 4)
            d_s, d_f = load(states, at + 5), load(states, at + 6)
        elif slots[np.uint64(node)] * _STATE != at:  # A sibling will need this state.
            for row, value in enumerate((known, unknown, d_p, d_l, d_g, d_s, d_f)):
                store(states, at + row, value)

        # Half an answer is as likely known as unknown, and its chance is 0.5 under any rates.
        outcome, count = outcomes[np.uint64(node)], float(counts[np.uint64(node)])
        correct = outcome - 1.5 * (outcome == LESSON)
        sign = 2.0 * correct - 1.0
        if_known, if_unknown = likelihoods(correct, guess, slip)
        chance = known * if_known + unknown * if_unknown
        inverse, gap = 1.0 / chance, if_unknown - if_known
        by_guess, by_slip = sign * unknown, sign * known
        c_p, c_l, c_f = gap * d_p, gap * d_l, gap * d_f
        c_g, c_s = gap * d_g + by_guess, gap * d_s - by_slip

        if count == 1 and factors < MOST_FACTORS:
            product, factors = product * chance, factors + 1
        elif count == 1:
            total, product, factors = total + log(product), chance, 1
        else:
            total += count * log(chance)
        weight = count * inverse
        g_p, g_l, g_g = g_p + weight * c_p, g_l + weight * c_l, g_g + weight * c_g
        g_s, g_f = g_s + weight * c_s, g_f + weight * c_f
        weight = weight / (1.0 - chance)
        w_p, w_l, w_g = weight * c_p, weight * c_l, weight * c_g
        w_s, w_f = weight * c_s, weight * c_f
        pp, lp, ll = pp + w_p * c_p, lp + w_l * c_p, ll + w_l * c_l
        gp, gl, gg = gp + w_g * c_p, gl + w_g * c_l, gg + w_g * c_g
        sp, sl, sg, ss = sp + w_s * c_p, sl + w_s * c_l, sg + w_s * c_g, ss + w_s * c_s
        fp, fl, fg = fp + w_f * c_p, fl + w_f * c_l, fg + w_f * c_g
        fs, ff = fs + w_f * c_s, ff + w_f * c_f

        known, unknown = posterior(known, unknown, if_known, if_unknown)
        scale = persistence * inverse
        carry = scale * inverse * if_known * if_unknown
        d_p, d_l, d_f = carry * d_p, carry * d_l - unknown, carry * d_f + known
        d_g = carry * d_g + scale * known * by_guess
        d_s = carry * d_s + scale * unknown * by_slip
        known, unknown = transition(known, unknown, learn, forget)

    gradient = (g_p, g_l, g_g, g_s, g_f)
    information = (pp, lp, ll, gp, gl, gg, sp, sl, sg, ss, fp, fl, fg, fs, ff)
    for row, value in enumerate((total + log(product), *gradient, *information)):
        store(sums, row, value)


@helper
def _add_secant(curvature: Floats, work: Floats) -> None:
    """Apply a damped BFGS update to the information matrix, which helps where BKT fits badly.

    work[0] is the last step, and work[1] the fall in the gradient over it.
    """
    seen = expected = 0.0
    for i in range(5):
        work[2, i] = 0.0
        for j in range(5):
            work[2, i] += curvature[i, j] * work[0, j]
        seen += work[0, i] * work[1, i]
        expected += work[0, i] * work[2, i]
    if expected > 0:
        trust = 1.0 if seen > 0.2 * expected else 0.8 * expected / (expected - seen)
        seen = trust * seen + (1 - trust) * expected
        for i in range(5):
            work[1, i] = trust * work[1, i] + (1 - trust) * work[2, i]
        for i in range(5):
            for j in range(5):
                added = work[1, i] * work[1, j] / seen
                curvature[i, j] += added - work[2, i] * work[2, j] / expected


@helper
def _propose(curvature: Floats, bounds: Floats, cap: float, work: Floats) -> float:
    """Take one bounded Newton step: put the new rates in work[2], and return the predicted gain.

    work[0] is the present point, and work[1] its gradient. The point moves towards the quadratic's
    maximum. A rate that meets a bound is held there, and the others go on.
    """
    at_cap = work[_POINT, GUESS] + work[_POINT, SLIP] > cap - 1e-9
    for i in range(5):
        rate, slope, low, high = work[_POINT, i], work[_SLOPE, i], bounds[0, i], bounds[1, i]
        # At the cap, lowering guess makes room for slip, and the other way round.
        rival = max(0.0, work[_SLOPE, GUESS + SLIP - i]) if at_cap and GUESS <= i <= SLIP else 0.0
        work[_FREE, i] = low < high and (rate > low or slope > 0) and (rate < high or slope < rival)
        work[_TRIAL, i] = rate
    gain = stiffness = 0.0
    for _ in range(6):
        full_gain = _solve(curvature, stiffness, work)
        share, blocked, edge = 1.0, -1, 0.0
        room = max(0.0, cap - work[_TRIAL, GUESS] - work[_TRIAL, SLIP])
        rise = work[_MOVE, GUESS] + work[_MOVE, SLIP]
        if stiffness == 0 and rise > room:
            share, blocked = room / rise, _SUM
        for i in range(5):
            move, rate = work[_MOVE, i], work[_POINT, i]
            if move > 0:
                limit = min(bounds[1, i], rate + _LONGEST_STEP, 1 - (1 - rate) * _APPROACH)
            else:
                limit = max(bounds[0, i], rate - _LONGEST_STEP, rate * _APPROACH)
            if abs(move) * share > abs(limit - work[_TRIAL, i]):
                share, blocked, edge = (limit - work[_TRIAL, i]) / move, i, limit
        for i in range(5):
            moved = work[_TRIAL, i] + share * work[_MOVE, i]
            work[_TRIAL, i] = min(max(moved, bounds[0, i]), bounds[1, i])
        gain += full_gain * share * (2 - share)
        if blocked < 0:
            break
        if blocked == _SUM:
            stiffness = 1e7 * (curvature[GUESS, GUESS] + curvature[SLIP, SLIP])
        else:
            work[_TRIAL, blocked], work[_FREE, blocked] = edge, 0.0
    larger = GUESS if work[_TRIAL, GUESS] > work[_TRIAL, SLIP] else SLIP
    work[_TRIAL, larger] -= max(0.0, work[_TRIAL, GUESS] + work[_TRIAL, SLIP] - cap)
    return gain


@helper
def _solve(curvature: Floats, stiffness: float, work: Floats) -> float:
    """Solve by Cholesky for the Newton move of the free rates, and return its predicted gain.

    `stiffness` resists any change in guess + slip. The factor's diagonal is kept inverted.
    """
    gain = 0.0
    for i in range(5):
        slope = work[_SLOPE, i]
        for j in range(5):
            slope -= curvature[i, j] * (work[_TRIAL, j] - work[_POINT, j])
        slope *= work[_FREE, i]
        pivot = curvature[i, i] + stiffness * (GUESS <= i <= SLIP)
        for j in range(i):
            entry = curvature[i, j] + stiffness * (i == SLIP and j == GUESS)
            entry *= work[_FREE, i] * work[_FREE, j]
            for k in range(j):
                entry -= work[_FACTOR + i, k] * work[_FACTOR + j, k]
            entry = work[_FACTOR + i, j] = entry * work[_FACTOR + j, j]
            pivot -= entry * entry
            slope -= entry * work[_MOVE, j]
        work[_FACTOR + i, i] = 1 / np.sqrt(max(pivot, 1e-12 * curvature[i, i]))
        work[_MOVE, i] = slope * work[_FACTOR + i, i]
        gain += work[_MOVE, i] * work[_MOVE, i] / 2
    for i in range(4, -1, -1):
        for j in range(i + 1, 5):
            work[_MOVE, i] -= work[_FACTOR + j, i] * work[_MOVE, j]
        work[_MOVE, i] *= work[_FACTOR + i, i]
    return gain
