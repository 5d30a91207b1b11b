"""The forward and backward passes over each factor's chain of hidden states.

An answer ties several chains together. Given the other factors' mean levels, its likelihood is
linear in each one's level, `offset + slope * level`; that pair is its message to the factor.
Repeating the two passes is expectation propagation, and a first forward pass alone is a filter.

Arrays over states carry `PAD` zeros in front, or for `backward` behind, so that a climb of one or
two levels is a plain shift. An *entry* is one factor in one row, in the order of the rows.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from beadtrace.compiled import allocating_kernel, helper
from beadtrace.tutor.factors import BIT_OF, N_FACTORS, uses_factor
from beadtrace.tutor.growth import REFERENCE_LOAD
from beadtrace.tutor.history import Floats, Rows
from beadtrace.tutor.support import CEILING

Singles = NDArray[np.float32]
PAD = 2
_VECTORISE = {"reassoc", "contract"}  # Not all of fastmath: seconds may be NaN.

_RETRY_FLOOR, _WORKED, _SOLVED = 0.3, 2, 3
_RUSHED_SECONDS, _RUSHED_CEILING = 1.5, 0.6


@helper
def _mean(belief: Singles, levels: Singles, load: int) -> np.float32:
    total = np.float32(0)
    for i in range(len(belief)):
        total += belief[i] * levels[load, i]
    return total


@helper
def _transitions(model: Singles, level_of_help: int) -> tuple[Singles, Singles, Singles, Singles]:
    worked = int(level_of_help >= _WORKED)
    return model[worked, 0], model[worked, 1], model[worked, 2], model[worked, 3]


@helper
def _draws_on(row: np.void, factor: int) -> bool:
    """Return whether a result depends on one of the learner model's factors."""
    return bool(uses_factor(row["skills"], factor) | (factor == row["ability"]))


@helper
def _load(row: np.void, factor: int) -> int:
    """Give the problem length (load) at which to look up a factor's chance of working.

    The ability to keep track gets the problem's own. A skill does not depend on length, so it gets
    the reference load, at which its level is its chance.
    """
    return np.int64(row["load"]) if factor == row["ability"] else REFERENCE_LOAD  # type: ignore[return-value]


@partial(allocating_kernel, fastmath=_VECTORISE)
def forward(
    rows: Rows,
    beliefs: Singles,
    future: Singles,
    model: Singles,
    levels: Singles,
    floors: Floats,
    messages: Singles,
    trail: Singles,
) -> Floats:
    """Update `beliefs` in place with each result in `rows`: the hidden Markov forward pass.

    `beliefs` is (n_factors, PAD + n_states), where a factor is a skill or ability that an answer
    needs. Each answer's evidence on each of its factors is written to `messages`.
    Returns the chance in each row that all its factors work, judged without its own answer.
    future: for each entry, the likelihood of later answers, from `backward`; empty to filter.
    model: without and with worked help, each state's chance to stay, climb one, climb two or leap,
        and then where a leap lands.
    levels: at each load, each state's chance of working.
    floors: by level of help, the chance of a right answer when a factor fails.
    messages: (n_entries, 2); empty to keep none.
    trail: each entry's mean level before and after its row, (n_entries, 2); empty likewise.
    """
    n_states, landing = beliefs.shape[1] - PAD, model[0, 4]
    ahead = np.empty((N_FACTORS, n_states), np.float32)
    used, means = np.empty(N_FACTORS, np.int64), np.empty(N_FACTORS)
    own, totals, entry = np.empty(N_FACTORS), np.empty(N_FACTORS), 0
    chances = np.ones(len(rows))
    for index in range(len(rows)):
        row = rows[index]
        stay, one, two, leap = _transitions(model, row["help"])
        count, all_work, suspects_work = 0, 1.0, 1.0
        for factor in range(N_FACTORS):
            used[count] = factor
            count += _draws_on(row, factor)
        for k in range(count):
            factor = used[k]
            load = _load(row, factor)
            if len(trail):
                trail[entry + k, 0] = _mean(beliefs[factor], levels, load)
            leapt = mass = moment = np.float32(0)
            for i in range(n_states):
                leapt += beliefs[factor, i + 2] * leap[i + 2]
            for i in range(n_states):
                ahead[k, i] = value = (
                    beliefs[factor, i + 2] * stay[i + 2]
                    + beliefs[factor, i + 1] * one[i + 1]
                    + beliefs[factor, i] * two[i]
                    + leapt * landing[i + 2]
                )
                mass += value
                moment += value * levels[load, i + 2]
            means[k] = own[k] = moment / mass
            totals[k] = mass
            if len(future):
                mass = moment = np.float32(0)
                for i in range(n_states):
                    value = ahead[k, i] * future[entry + k, i]
                    mass += value
                    moment += value * levels[load, i + 2]
                means[k] = moment / mass
            means[k] = max(means[k], 1e-30)
            chances[index] *= means[k]
            if row["judged"] >> BIT_OF[factor] & 1:
                all_work *= means[k]
            if row["suspects"] >> BIT_OF[factor] & 1:
                suspects_work *= means[k]

        floor = max(floors[row["help"]], _RETRY_FLOOR * (row["retry"] > 0))
        rushed = not row["correct"] and row["seconds"] < _RUSHED_SECONDS
        span = max((_RUSHED_CEILING if rushed else CEILING) - floor, 0.0)
        trust = row["signature_weight"] if row["suspects"] else 0.0
        for k in range(count):
            factor, offset = used[k], floor
            load, bit = _load(row, factor), BIT_OF[factor]
            if row["suspects"] >> bit & 1:
                mixed = trust * suspects_work + (1 - trust) * all_work
                worked, slope = False, span * mixed / means[k]
            elif row["judged"] >> bit & 1:
                worked, slope = row["correct"] > 0, span * (1 - trust) * all_work / means[k]
                offset += span * trust * suspects_work
            else:
                seen = (row["credited"] | row["blamed"]) >> bit & 1
                worked, slope = row["credited"] >> bit & 1 > 0, span * seen
            if worked and row["help"] == _SOLVED:
                slope = 0.0  # Copying the solution shows nothing.
            offset, slope = (offset, slope) if worked else (1 - offset, -slope)
            scale = 1 / (totals[k] * (offset + slope * own[k]))
            base, rise = np.float32(offset * scale), np.float32(slope * scale)
            if len(messages):
                messages[entry + k, 0], messages[entry + k, 1] = base, rise
            for i in range(n_states):
                beliefs[factor, i + 2] = ahead[k, i] * (base + rise * levels[load, i + 2])
            if len(trail):
                trail[entry + k, 1] = _mean(beliefs[factor], levels, load)
        entry += count
    return chances


@partial(allocating_kernel, fastmath=_VECTORISE)
def backward(
    rows: Rows, future: Singles, model: Singles, levels: Singles, messages: Singles
) -> Singles:
    """Run the hidden Markov backward pass over the results `rows`, from `forward`'s `messages`.

    It fills `future` with the likelihood of later answers, for each state of each skill or ability
    in each row. Returns the likelihood of all the answers for each starting state.
    """
    n_states, landing = future.shape[1], model[0, 4]
    later = np.ones((N_FACTORS, n_states), np.float32)
    weighed, entry = np.zeros(n_states + PAD, np.float32), len(messages)
    for index in range(len(rows) - 1, -1, -1):
        row = rows[index]
        stay, one, two, leap = _transitions(model, row["help"])
        for factor in range(N_FACTORS - 1, -1, -1):
            if not _draws_on(row, factor):
                continue
            entry, load = entry - 1, _load(row, factor)
            offset, slope, landed = messages[entry, 0], messages[entry, 1], np.float32(0)
            for i in range(n_states):
                future[entry, i] = later[factor, i]
            for i in range(n_states):
                weighed[i] = value = later[factor, i] * (offset + slope * levels[load, i + 2])
                landed += value * landing[i + 2]
            scale = np.float32(1) / landed
            for i in range(n_states):
                moved = stay[i + 2] * weighed[i] + one[i + 2] * weighed[i + 1]
                later[factor, i] = (moved + two[i + 2] * weighed[i + 2]) * scale + leap[i + 2]
    return later
