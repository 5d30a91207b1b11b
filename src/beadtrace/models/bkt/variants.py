"""Fitting rates by class, and ability: EM from the pooled fit, accelerated by extrapolation.

With hundreds of classes a KC, Fisher scoring's matrix would cost more than the passes it saves.
The extrapolation is SQUAREM (Varadhan & Roland, 2008).
"""

from typing import Any

import numpy as np
import polars as pl

from beadtrace.compiled import kernel
from beadtrace.errors import InputError
from beadtrace.models.bkt import report
from beadtrace.models.bkt.classes import PART_OF, SlotRates, Slots
from beadtrace.models.bkt.forward_backward import ForwardBackward
from beadtrace.models.bkt.parameters import CLASS_SCHEMA
from beadtrace.models.bkt.pooled import PooledFit, log_prior
from beadtrace.models.bkt.rates import GUESS, PRIOR, RATES, SHIFTS, SLIP, Limits, by_level
from beadtrace.models.histories import Bools, Floats, Histories, offsets

SHRINKAGE = 4.0  # Pseudo-observations that draw each class's rate towards its KC's.
_INSIDE = 0.02  # EM is slow to leave a bound, so it starts this far from 0 and 1.
_SPREADS = 1e-3, 0.5, 3.0  # Least, first and most.
_TOLERANCE = 0.02  # A KC has converged when two passes add less than this to its objective.
_MOST_RATES_FOR_ERRORS = 2000


class VariantProblem:
    """Fits BKT with rates by class, ability or partial credit, and gives its standard errors."""

    def __init__(
        self, histories: Histories, slots: Slots, limits: Limits, jobs: int | None
    ) -> None:
        """Arrange the log's answers for EM. `limits` bounds the rates of each KC and class."""
        self._slots, self._owners = slots, slots.table["owner"].to_numpy()
        self._passes = ForwardBackward(histories.per_tag(histories.scores), slots, jobs)
        self._limits = limits
        self._own = slots.table["part"].is_null().to_numpy()
        used = np.zeros((slots.table.height, len(RATES)), np.bool_)
        for rate, part in PART_OF.items():
            holders = slots.table["part"].eq_missing(part).to_numpy()
            used[:, RATES.index(rate)] = holders if holders.any() else self._own
        used[self._own, PRIOR] |= slots.by_first_answer
        self._free = used & limits.free
        # The user may fix a class's rate at another value than its KC's.
        fixed_apart = ~limits.free & (limits.high != limits.high[self._owners])
        self._by_class = used & ~self._own[:, None] & (limits.free | fixed_apart)

    def fit(
        self, pooled: PooledFit, ability: bool, max_iterations: int, begin_at: SlotRates | None
    ) -> tuple[SlotRates, Bools]:
        """Fit the BKT variant by accelerated EM, from `begin_at` or else plain BKT's fit, `pooled`.

        Returns the fitted `SlotRates`, and a mask of the KCs that converged.
        """
        held = np.where(self._limits.free, pooled.rates[self._owners], self._limits.low)
        self._limits = self._limits._replace(
            low=np.where(self._free, self._limits.low, held),
            high=np.where(self._free, self._limits.high, held),
        )
        centre = self._allowed(held.clip(_INSIDE, 1 - _INSIDE))
        shrinking = SHRINKAGE * np.stack([centre, 1 - centre], axis=1)
        pseudo_counts = np.where(
            self._own[:, None, None], pooled.pseudo_counts[self._owners], shrinking
        )
        pseudo_counts *= self._free[:, None]

        # KCs are fitted apart, each at its own pace, unless ability ties them together.
        count = self._passes.kc_count
        tolerance = _TOLERANCE * (count if ability else 1)
        active, longest = np.ones(count, np.bool_), np.full(count, 4.0)
        start = SlotRates(centre, _SPREADS[1] if ability else 0.0)
        if begin_at is not None:
            rates = self._allowed(np.where(np.isnan(begin_at.rates), centre, begin_at.rates))
            spread = _clip_spread(begin_at.spread or start.spread) if ability else 0.0
            start = SlotRates(rates, spread)
        score, once = self._improve(start, pseudo_counts, active)
        for _ in range(max_iterations):
            score_once, twice = self._improve(once, pseudo_counts, active)
            leap, length = self._extrapolate(start, once, twice, longest)
            new_score, after = self._improve(leap, pseudo_counts, active)
            failed = active & ~(new_score >= score_once)
            longest = np.where(failed, np.maximum(length / 4, 1), np.maximum(longest, length * 4))
            new_score = np.where(failed, score_once, new_score)
            start = self._where(active, self._where(failed, once, leap), start)
            once = self._where(active, self._where(failed, twice, after), once)
            active &= (new_score - score > tolerance) | (failed & (length > 1))
            score = new_score
            if not active.any():
                break
        return once, ~active

    def class_table(self, rates: Floats) -> pl.DataFrame:
        """Return the `class_params` table, with a row for each rate of each class."""
        slots = self._slots
        varied = [ids for ids in slots[1:4] if ids is not slots.kcs]
        attempts = sum(
            (np.bincount(ids, minlength=len(rates)) for ids in varied), np.zeros(len(rates), int)
        )
        table = self._table(rates, self._by_class)
        return table.with_columns(attempts=attempts[self._by_class.nonzero()[0]]).cast(CLASS_SCHEMA)

    def standard_errors(self, fitted: SlotRates) -> pl.DataFrame:
        """Return a table with a row for each fitted rate, and its standard error in `se`.

        The errors come from the observed information, by finite differences of the gradient with
        abilities held. One is null if it is over 0.5 or its rate is on a bound. A KC with more than
        2,000 rates raises `InputError`.
        """
        (rates, spread), names = fitted, self._slots.names
        inside = self._free & ~report.on_bound(rates, self._limits)
        slots, columns = inside.nonzero()
        order = np.argsort(self._owners[slots], kind="stable")
        slots, columns = slots[order], columns[order]
        sizes = np.bincount(self._owners[slots], minlength=names.height)
        if sizes.max(initial=0) > _MOST_RATES_FOR_ERRORS:
            raise InputError(
                f"The KC {names['kc'][int(sizes.argmax())]!r} has {sizes.max():,} rates, and "
                f"standard errors stop at {_MOST_RATES_FOR_ERRORS:,}. Use fewer classes."
            )
        firsts, everyone = offsets(sizes)[:-1], np.ones(names.height, np.bool_)
        weights = self._ability_weights(fitted, everyone)[1] if spread else None

        def gradient(at: Floats, active: Bools) -> Floats:
            _, yes, no, _ = self._expect(SlotRates(at, spread), active, weights)
            free = slots, columns
            return np.asarray(yes[free] / at[free] - no[free] / (1 - at[free]))

        values = rates[slots, columns]
        steps, base = 1e-5 * values * (1 - values), gradient(rates, everyone)
        information = [np.empty((size, size)) for size in sizes]
        for nth in range(sizes.max(initial=0)):  # The nth rate of every KC at once.
            moved, at = rates.copy(), (firsts + nth)[sizes > nth]
            moved[slots[at], columns[at]] += steps[at]
            change = base - gradient(moved, sizes > nth)
            for kc in np.flatnonzero(sizes > nth):
                own = change[firsts[kc] : firsts[kc] + sizes[kc]]
                information[kc][nth] = own / steps[firsts[kc] + nth]
        shrinking = np.where(self._own[slots], 0, SHRINKAGE / (values * (1 - values)))
        errors = np.full(rates.shape, np.nan)
        for first, matrix in zip(firsts, information, strict=True):
            at = np.arange(first, first + len(matrix))
            symmetric = (matrix + matrix.T) / 2 + np.diag(shrinking[at])
            [se] = report.standard_errors(symmetric[None], at[None] >= 0)
            errors[slots[at], columns[at]] = se
        errors[errors > report.USELESS_ERROR] = np.nan
        table = self._table(rates, self._free)
        return table.with_columns(se=pl.Series(errors[self._free], nan_to_null=True))

    def _table(self, rates: Floats, wanted: Bools) -> pl.DataFrame:
        """Return a table with a row for each rate that `wanted` marks: its KC, class and value."""
        slots, columns = wanted.nonzero()
        return (
            self._slots.names[self._owners[slots]]
            .with_columns(parameter=pl.Series(RATES).gather(columns))
            .hstack(self._slots.table["class", "previous"][slots])
            .with_columns(value=rates[wanted])
        )

    def _ability_weights(self, point: SlotRates, active: Bools) -> tuple[float, Floats]:
        """Return the total log-likelihood, and the posterior of ability as (sequence, level).

        A sequence is one student's answers on one KC, and its posterior is that student's.
        """
        levels, shares = by_level(point.rates, point.spread)
        logs, _ = self._passes.sweep(levels, None, active)
        runs = self._passes.runs
        totals = np.column_stack([np.bincount(runs, level) for level in logs.T])
        peaks = totals.max(axis=1, keepdims=True)
        joint = np.exp(totals - peaks) * shares
        evidence = joint.sum(axis=1, keepdims=True)
        return float((np.log(evidence) + peaks).sum()), (joint / evidence).take(runs, axis=0)

    def _expect(
        self, point: SlotRates, active: Bools, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats, float]:
        """Take EM's E-step.

        Returns each sequence's log-likelihood, the expected counts for each rate, those against it,
        and the next spread of ability.
        weights: each sequence's posterior over ability, or None for no ability and a spread of 0.
        """
        if weights is None:
            logs, counts = self._passes.sweep(point.rates, np.ones(len(self._passes.runs)), active)
            return logs, counts[:, :, 0], counts[:, :, 1], 0.0
        levels, _ = by_level(point.rates, point.spread)
        logs, counts = self._passes.sweep(levels, weights, active)
        # Counts at the mean ability that have the same slope and curvature as these, in logits.
        trials = counts[:, :, 0] + counts[:, :, 1]
        slopes, curvatures = counts[:, :, 0] - trials * levels, trials * levels * (1 - levels)
        variances = (point.rates * (1 - point.rates)).clip(1e-300)
        total = curvatures.sum(axis=2) / variances
        yes = total * point.rates + slopes.sum(axis=2)
        move = (slopes * SHIFTS).sum() / max((curvatures * SHIFTS**2).sum(), 1e-9)
        return logs, yes, total - yes, point.spread + float(move)

    def _improve(
        self, point: SlotRates, pseudo_counts: Floats, active: Bools
    ) -> tuple[Floats, SlotRates]:
        """Take one step of EM from the BKT rates in `point`.

        Returns each KC's penalised log-likelihood before the step, and the `SlotRates` after it.
        With ability, which ties the KCs together, every KC gets the total over all of them.
        """
        total, weights = self._ability_weights(point, active) if point.spread else (0.0, None)
        logs, yes, no, spread = self._expect(point, active, weights)
        scores: Any = np.bincount(self._owners, log_prior(point.rates, pseudo_counts))
        if point.spread:
            scores, spread = np.full_like(scores, scores.sum() + total), _clip_spread(spread)
        else:
            scores += np.add.reduceat(logs, self._passes.kc_starts[:-1])
        rates = point.rates.copy()
        _maximise(yes + pseudo_counts[:, 0], no + pseudo_counts[:, 1], *self._limits, rates)
        return scores, SlotRates(rates, spread)

    def _extrapolate(
        self, start: SlotRates, once: SlotRates, twice: SlotRates, longest: Floats
    ) -> tuple[SlotRates, Floats]:
        """Speed up EM by extrapolating from the rates before and after two steps (SQUAREM).

        Returns the extrapolated rates, and each KC's step length, which is at most `longest`.
        """
        move, bend = once.rates - start.rates, twice.rates - 2 * once.rates + start.rates
        moved, bent = (np.bincount(self._owners, np.einsum("ij,ij->i", x, x)) for x in (move, bend))
        if start.spread:
            moved[:], bent[:] = moved.sum(), bent.sum()
        length = np.sqrt(moved / (bent + 1e-300)).clip(1, longest)

        def leap(length: Any, start: Any, once: Any, twice: Any) -> Any:
            return start + 2 * length * (once - start) + length**2 * (twice - 2 * once + start)

        rates = leap(length[self._owners, None], start.rates, once.rates, twice.rates)
        rates = self._allowed(rates.clip(twice.rates / 4, 1 - (1 - twice.rates) / 4))
        spread = start.spread and _clip_spread(
            leap(length[0], start.spread, once.spread, twice.spread)
        )
        return SlotRates(rates, spread), length

    def _allowed(self, rates: Floats) -> Floats:
        """Return the nearest rates that lie within the limits."""
        allowed = rates.copy()
        _maximise(rates, 1 - rates, *self._limits, allowed)
        return allowed

    def _where(self, kcs: Bools, chosen: SlotRates, other: SlotRates) -> SlotRates:
        """Merge two sets of rates: `chosen` for the KCs marked in `kcs`, `other` for the rest."""
        rates = np.where(kcs[self._owners, None], chosen.rates, other.rates)
        return SlotRates(rates, (chosen if kcs[0] else other).spread)


def _clip_spread(spread: float) -> float:
    return float(np.clip(spread, _SPREADS[0], _SPREADS[2]))


@kernel
def _maximise(
    yes: Floats, no: Floats, low: Floats, high: Floats, caps: Floats, rates: Floats
) -> None:
    """Take EM's M-step: set each BKT rate to yes / (yes + no), within its bounds, in place.

    Guess + slip is kept within `caps`. A rate without counts keeps its value.
    """
    for slot in range(len(rates)):
        for rate in range(5):
            total = yes[slot, rate] + no[slot, rate]
            best = yes[slot, rate] / total if total > 1e-12 else rates[slot, rate]
            rates[slot, rate] = min(max(best, low[slot, rate]), high[slot, rate])
        cap = caps[slot]
        if rates[slot, GUESS] + rates[slot, SLIP] > cap and low[slot, GUESS] < high[slot, GUESS]:
            least, most = cap - rates[slot, SLIP], rates[slot, GUESS]
            least, most = max(least, low[slot, GUESS]), min(most, cap - low[slot, SLIP])
            for _ in range(30):  # Bisect along guess + slip = cap.
                guess = (least + most) / 2
                slip = cap - guess
                by_guess = yes[slot, GUESS] / guess - no[slot, GUESS] / (1 - guess)
                by_slip = yes[slot, SLIP] / slip - no[slot, SLIP] / (1 - slip)
                least, most = (guess, most) if by_guess > by_slip else (least, guess)
            rates[slot, GUESS], rates[slot, SLIP] = least, cap - least
