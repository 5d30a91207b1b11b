"""Forward and backward passes over each skill's chain of states.

An answer ties several chains together. Given the other skills' mean levels it is linear in each
one's level, `offset + slope * level`; that pair is its message to the skill. Repeating the two
passes is expectation propagation, and a first forward pass alone is a filter.

Beliefs carry two zeros in front and hindsight two behind, so that a climb is a plain shift.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from beadtrace.compiled import helper, kernel
from beadtrace.tutor.history import Floats, Rows
from beadtrace.tutor.support import CEILING

Singles = NDArray[np.float32]
PAD = 2
_VECTORISE = {"reassoc", "contract"}  # Not all of fastmath: seconds may be NaN.

_RETRY_FLOOR, _WORKED, _SOLVED = 0.3, 2, 3
_COINCIDENCE = 0.5  # How often a miss from some other cause looks like a suspect's slip.
_RUSHED_SECONDS, _RUSHED_CEILING = 1.5, 0.6


@helper
def _mean(belief: Singles, level: Singles) -> np.float32:
    total = np.float32(0)
    for i in range(len(belief)):
        total += belief[i] * level[i]
    return total


@helper
def _moves(model: Singles, level_of_help: int) -> tuple[Singles, Singles, Singles, Singles]:
    worked = int(level_of_help >= _WORKED)
    return model[worked, 0], model[worked, 1], model[worked, 2], model[worked, 3]


@partial(kernel, fastmath=_VECTORISE)
def forward(
    rows: Rows,
    beliefs: Singles,
    hindsight: Singles,
    model: Singles,
    floors: Floats,
    messages: Singles,
    trail: Singles,
) -> Floats:
    """Carry `beliefs` (n_skills, PAD + n_states) through `rows`, and write the `messages`.

    Returns the chance in each row that all its skills work, judged without its own answer.
    floors: by level of help, the chance of a right answer when the skills fail.
    model: without and with worked help, the rows stay, climb one, climb two, leap, landing and
        level, padded like `beliefs`.
    hindsight: for each (row, skill) entry, the likelihood of later answers; empty to filter.
    messages: (n_entries, 2); empty to keep none.
    trail: each entry's mean level before and after its row, (n_entries, 2); empty likewise.
    """
    n_skills, n_states = len(beliefs), beliefs.shape[1] - PAD
    landing, level = model[0, 4], model[0, 5]
    ahead = np.empty((n_skills, n_states), np.float32)
    used, means = np.empty(n_skills, np.int64), np.empty(n_skills)
    own, totals, entry = np.empty(n_skills), np.empty(n_skills), 0
    chances = np.ones(len(rows))
    for index in range(len(rows)):
        row = rows[index]
        stay, one, two, leap = _moves(model, row["help"])
        count, all_work, suspects_work = 0, 1.0, 1.0
        for skill in range(n_skills):
            used[count] = skill
            count += row["skills"] >> skill & 1
        for k in range(count):
            skill = used[k]
            if len(trail):
                trail[entry + k, 0] = _mean(beliefs[skill], level)
            leapt = mass = moment = np.float32(0)
            for i in range(n_states):
                leapt += beliefs[skill, i + 2] * leap[i + 2]
            for i in range(n_states):
                ahead[k, i] = value = (
                    beliefs[skill, i + 2] * stay[i + 2]
                    + beliefs[skill, i + 1] * one[i + 1]
                    + beliefs[skill, i] * two[i]
                    + leapt * landing[i + 2]
                )
                mass += value
                moment += value * level[i + 2]
            means[k] = own[k] = moment / mass
            totals[k] = mass
            if len(hindsight):
                mass = moment = np.float32(0)
                for i in range(n_states):
                    value = ahead[k, i] * hindsight[entry + k, i]
                    mass += value
                    moment += value * level[i + 2]
                means[k] = moment / mass
            chances[index] *= means[k]
            if row["judged"] >> skill & 1:
                all_work *= means[k]
            if row["suspects"] >> skill & 1:
                suspects_work *= means[k]

        floor = max(floors[row["help"]], _RETRY_FLOOR * (row["retry"] > 0))
        rushed = not row["correct"] and row["seconds"] < _RUSHED_SECONDS
        span = max((_RUSHED_CEILING if rushed else CEILING) - floor, 0.0)
        trust = 1 - _COINCIDENCE if row["suspects"] else 0.0
        for k in range(count):
            skill = used[k]
            offset = floor
            if row["suspects"] >> skill & 1:
                mixed = trust * suspects_work + (1 - trust) * all_work
                worked, slope = False, span * mixed / means[k]
            elif row["judged"] >> skill & 1:
                worked, slope = row["correct"] > 0, span * (1 - trust) * all_work / means[k]
                offset += span * trust * suspects_work
            else:
                seen = (row["credited"] | row["blamed"]) >> skill & 1
                worked, slope = row["credited"] >> skill & 1 > 0, span * seen
            if worked and row["help"] == _SOLVED:
                slope = 0.0  # Copying the solution shows nothing.
            offset, slope = (offset, slope) if worked else (1 - offset, -slope)
            scale = 1 / (totals[k] * (offset + slope * own[k]))
            base, rise = np.float32(offset * scale), np.float32(slope * scale)
            if len(messages):
                messages[entry + k, 0], messages[entry + k, 1] = base, rise
            for i in range(n_states):
                beliefs[skill, i + 2] = ahead[k, i] * (base + rise * level[i + 2])
            if len(trail):
                trail[entry + k, 1] = _mean(beliefs[skill], level)
        entry += count
    return chances


@partial(kernel, fastmath=_VECTORISE)
def backward(
    rows: Rows, n_skills: int, hindsight: Singles, model: Singles, messages: Singles
) -> Singles:
    """Fill `hindsight` from the `messages`; return the likelihood of each skill's first state."""
    n_states = hindsight.shape[1]
    landing, level = model[0, 4], model[0, 5]
    later = np.ones((n_skills, n_states), np.float32)
    weighed, entry = np.zeros(n_states + PAD, np.float32), len(messages)
    for index in range(len(rows) - 1, -1, -1):
        stay, one, two, leap = _moves(model, rows[index]["help"])
        for skill in range(n_skills - 1, -1, -1):
            if not rows[index]["skills"] >> skill & 1:
                continue
            entry -= 1
            offset, slope, landed = messages[entry, 0], messages[entry, 1], np.float32(0)
            for i in range(n_states):
                hindsight[entry, i] = later[skill, i]
            for i in range(n_states):
                weighed[i] = value = later[skill, i] * (offset + slope * level[i + 2])
                landed += value * landing[i + 2]
            scale = np.float32(1) / landed
            for i in range(n_states):
                moved = stay[i + 2] * weighed[i] + one[i + 2] * weighed[i + 1]
                later[skill, i] = (moved + two[i + 2] * weighed[i + 2]) * scale + leap[i + 2]
    return later
