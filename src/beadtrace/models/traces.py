"""Fading memories of what a student did before each event."""

from collections.abc import Sequence

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.models.histories import Floats, Histories, Ints, offsets


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The runs start, start + 1, ... of the given lengths, end to end."""
    bounds = offsets(lengths)
    return np.asarray(np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1]))


def tags_on_every_attempt(histories: Histories) -> tuple[Ints, Ints]:
    """The starts and ids of `histories.kcs`, with one further id for attempts without a KC."""
    starts, ids, names = histories.kcs
    lengths = np.diff(starts)
    if lengths.all():
        return starts, ids
    return offsets(np.maximum(lengths, 1)), np.insert(ids, starts[:-1][lengths == 0], names.height)


def traces(
    ids: Ints, values: Floats, starts: Ints, decays: Sequence[float], floor: float = -np.inf
) -> Floats:
    """Sum the values of earlier events with the same id, afresh in each run of `starts`.

    Each such event multiplies the sum so far by the decay: 0 keeps the last value, 1 the total.
    No sum sinks below `floor`.
    ids: (events,) from 0. values: (events, kinds). Returns (events, kinds * decays), by kind.
    """
    width = values.shape[1] * len(decays)
    summed = np.empty((len(ids), width), np.float32)
    _trace(
        np.require(ids, np.int32, ["C", "W"]),
        np.require(values, np.float32, ["C", "W"]),
        np.require(starts, np.int64, ["C", "W"]),
        np.array(decays, np.float64),
        float(floor),
        np.zeros((int(ids.max(initial=0)) + 1, width)),
        summed,
    )
    return summed


@kernel
def _trace(
    ids: Ints,
    values: Floats,
    starts: Ints,
    decays: Floats,
    floor: float,
    memory: Floats,
    summed: Floats,
) -> None:
    for run in range(len(starts) - 1):
        for t in range(starts[run], starts[run + 1]):
            column = 0
            for kind in range(values.shape[1]):
                for decay in decays:
                    held = memory[ids[t], column]
                    summed[t, column] = held
                    memory[ids[t], column] = max(held * decay + values[t, kind], floor)
                    column += 1
        for t in range(starts[run], starts[run + 1]):
            for column in range(memory.shape[1]):
                memory[ids[t], column] = 0
