"""Sequences cut into windows and dealt to lanes, which the network runs side by side."""

from math import ceil
from typing import NamedTuple

import numpy as np

from beadtrace.models.coding import ranges
from beadtrace.models.dkt.matrices import TILE
from beadtrace.models.histories import Bools, Ints

_PREDICTION_LANES, _PREDICTION_WINDOW = 32, 32


class Windows(NamedTuple):
    """The batches that the LSTM runs: which attempts each takes, as arrays of (batches, lanes).

    A lane is one place in a batch, and holds a window of one student's consecutive attempts. It
    goes on from the lane's window in the batch before, unless it is `opening`.
    """

    firsts: Ints
    lengths: Ints  # 0 where a lane has nothing to do.
    opening: Bools
    order: Ints  # The lanes, longest window first, so that those of a tile end together.


def training_windows(
    starts: Ints, attempts: int, lanes: int, window: int, rng: np.random.Generator
) -> Windows:
    """Cut shuffled sequences into training batches, as `Windows`, with about `attempts` in all.

    Each batch has `lanes` windows of up to `window` attempts, and sequences are repeated as needed.
    Lanes stay full to the end, so a batch mixes long sequences with short, and starts with ends.
    """
    lengths = np.diff(starts)
    epochs = ceil(attempts / starts[-1])
    order = np.concatenate([rng.permutation(len(lengths)) for _ in range(epochs)])
    pieces = -(-lengths[order] // window)
    sequence, piece = np.repeat(order, pieces), ranges(0, pieces)
    steps = ceil(len(piece) * attempts / (epochs * starts[-1]) / lanes)
    dealt = np.arange(steps * lanes).reshape(lanes, steps).T % len(piece)
    return cut(starts, sequence[dealt], piece[dealt] * window, window)


def prediction_windows(starts: Ints) -> Windows:
    """Cut students' sequences into `Windows` for prediction, with like lengths side by side."""
    lengths = np.diff(starts)
    lanes = min(_PREDICTION_LANES, len(lengths))
    # The last group is filled up with repeats.
    groups = np.resize(np.argsort(lengths, kind="stable")[::-1], (-(-len(lengths) // lanes), lanes))
    groups[-1, len(lengths) - (len(groups) - 1) * lanes :] = np.argmin(lengths)
    steps = -(-lengths[groups[:, 0]] // _PREDICTION_WINDOW)
    sequence, within = np.repeat(groups, steps, axis=0), ranges(0, steps)
    return cut(starts, sequence, within[:, None] * _PREDICTION_WINDOW, _PREDICTION_WINDOW)


def cut(starts: Ints, sequence: Ints, skipped: Ints, window: int) -> Windows:
    """Return the `Windows` in which each lane of each batch takes up to `window` attempts.

    starts: the bounds of the sequences. sequence, skipped: as (batches, lanes), the sequence that
    each lane takes, and how many of its attempts come before the window. Empty lanes pad a batch to
    a multiple of `TILE`.
    """
    steps, lanes = sequence.shape
    firsts, lengths = np.zeros((2, steps, -(-lanes // TILE) * TILE), np.int64)
    opening = np.ones(firsts.shape, np.bool_)
    firsts[:, :lanes], opening[:, :lanes] = starts[sequence] + skipped, skipped == 0
    lengths[:, :lanes] = np.clip(starts[sequence + 1] - firsts[:, :lanes], 0, window)
    return Windows(firsts, lengths, opening, np.argsort(-lengths, axis=1, kind="stable"))
