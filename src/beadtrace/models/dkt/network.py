"""The LSTM's weights: their shapes, their first values, and their layout for the kernels.

They are one flat vector, so that an optimiser's step is one loop. Files hold them in PyTorch's
order, and the kernels work on a copy whose every row is a whole number of vectors. The padding is
zero and gets no gradient.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beadtrace.models.dkt.inputs import CONSTANT, COUNT_SUMMARIES, SUMMARY_COLUMNS, UNSEEN_KC
from beadtrace.models.histories import Floats, Ints
from beadtrace.models.simd import WIDTH

STAGE_GAIN = 2.0  # Each of these weights is seldom used, so it takes longer strides.
Shapes = dict[str, tuple[int, ...]]


class Layers(NamedTuple):
    """DKT's weight matrices, as views of the one flat array that the kernels work on.

    The gates' columns are the LSTM's input, forget, cell and output gates in turn.
    """

    embeddings: Floats  # Each symbol answered wrongly and rightly; then each symbol asked.
    embedding_gates: Floats  # (embedding, gates)
    gates: Floats  # (hidden + summaries, gates)
    readout: Floats  # (symbols + 1, hidden + summaries). All symbols share the last row.
    stage_bias: Floats  # Empty in the plain network.


@dataclass(frozen=True)
class Network:
    """The sizes of an LSTM, from which the shapes and places of its weights follow."""

    symbols: int
    embedding: int
    hidden: int
    summaries: int  # 0 for the plain network, which sees only the previous KC and answer.
    stages: int  # 0 there too.

    @cached_property
    def shapes(self) -> Shapes:
        """The shape of each weight matrix by name, in the order in which they are stored."""
        gates, readout = 4 * self.hidden, self.hidden + self.summaries + 1
        return {
            "input_gates": (gates, self.embedding + self.summaries),
            "hidden_gates": (gates, self.hidden),
            "input_bias": (gates,),
            "hidden_bias": (gates,),
            "answered": (2 * self.symbols, self.embedding),
            "asked": (self.symbols, self.embedding),
            "readout": (self.symbols, readout),
            "shared_readout": (readout,),
            "stage_bias": (self.stages, 1),
            # Set from the training data, and not trained.
            "whitening": (self.summaries, self.summaries),
            "centring": (self.summaries,),
        }

    @property
    def size(self) -> int:
        """The number of weights, which are stored end to end in one flat array."""
        return _size(self.shapes)

    def parts(self, weights: Floats) -> dict[str, Floats]:
        """Split flat weights, in saved files' layout, into a dict of views of each named matrix."""
        return _views(weights, self.shapes)

    def first_weights(
        self, summaries: Floats, p_correct: float, rng: np.random.Generator
    ) -> Floats:
        """Return random weights from which training starts, as one flat array.

        summaries: a sample of the raw counts of earlier answers, which sets how they are scaled.
        p_correct: the overall success rate, which sets the output's bias.
        """
        weights = np.zeros(self.size, np.float32)
        parts = self.parts(weights)
        for name in ("answered", "asked"):
            parts[name][:] = rng.normal(0, 0.2, parts[name].shape)
        parts["asked"][UNSEEN_KC] = parts["answered"][2 * UNSEEN_KC : 2 * UNSEEN_KC + 2] = 0
        # Wrong and right answers start apart, in one direction for every symbol.
        parts["answered"][0::2, 0] -= 1
        parts["answered"][1::2, 0] += 1
        for name in ("input_gates", "hidden_gates"):
            parts[name][:] = rng.uniform(-1, 1, parts[name].shape) / np.sqrt(parts[name].shape[1])
        parts["shared_readout"][: self.hidden] = rng.uniform(-1, 1, self.hidden) / self.hidden**0.5
        # Input and forget gates start with a spread of memory spans, from one step to a dozen.
        keep = np.linspace(-2.5, 2.5, self.hidden)
        parts["input_bias"][: 2 * self.hidden] = np.concatenate([-keep / 2, keep])
        parts["shared_readout"][-1] = np.log(p_correct / (1 - p_correct))
        if self.summaries:
            parts["whitening"][:], parts["centring"][:] = _whitening(summaries[:, self._columns])
        return weights

    @property
    def summary_width(self) -> int:
        """The number of inputs that summarise earlier answers, plus a constant, padded for SIMD."""
        return _padded(self.summaries + 1)

    def whitening(self, weights: Floats) -> Floats:
        """Return the matrix that centres and decorrelates the summaries of earlier answers."""
        parts, matrix = self.parts(weights), np.zeros((self.summary_width,) * 2, np.float32)
        matrix[np.ix_(self._columns, self._columns)] = parts["whitening"]
        matrix[CONSTANT, self._columns], matrix[CONSTANT, CONSTANT] = parts["centring"], 1
        return matrix

    def layers(self, padded: Floats) -> Layers:
        """Split flat weights, in the kernels' layout, into `Layers`, whose matrices are views."""
        return Layers(**_views(padded, self._padded_shapes))

    def pad(self, weights: Floats) -> Floats:
        """Convert weights from the layout of saved files to the kernels', padded for SIMD.

        The LSTM's two bias vectors are added into one.
        """
        trained, size = weights[: len(self.places)], _size(self._padded_shapes)
        return np.bincount(self.places, trained, size).astype(np.float32)

    def unpad(self, padded: Floats, untrained: Floats) -> Floats:
        """Convert weights from the kernels' padded layout back to that of saved files.

        untrained: weights in the files' layout, which supply the parts that training leaves alone.
        """
        weights = np.concatenate([padded[self.places], untrained[len(self.places) :]])
        self.parts(weights)["hidden_bias"][:] = 0
        return weights

    @cached_property
    def places(self) -> Ints:
        """For each trained weight in saved files' layout, its index in the kernels' layout."""
        at = _views(np.arange(_size(self._padded_shapes)), self._padded_shapes)
        hidden, width = np.arange(self.hidden), _padded(self.hidden)
        units = (width * np.arange(4)[:, None] + hidden).ravel()
        summaries, constant = width + self._columns, width + CONSTANT
        gates, embedding_gates = at["gates"].T[units], at["embedding_gates"].T[units]
        pieces = (
            np.hstack([embedding_gates[:, : self.embedding], gates[:, summaries]]),
            gates[:, hidden],
            gates[:, constant],
            gates[:, constant],
            at["embeddings"][:, : self.embedding],
            at["readout"][:, np.r_[hidden, summaries, constant]],
            at["stage_bias"],
        )
        return np.concatenate([piece.ravel() for piece in pieces]).astype(np.int64)

    @property
    def _columns(self) -> Ints:
        return np.asarray(SUMMARY_COLUMNS[: self.summaries])

    @cached_property
    def _padded_shapes(self) -> Shapes:
        embedding, hidden = _padded(self.embedding), _padded(self.hidden)
        return {
            "embeddings": (3 * self.symbols, embedding),
            "embedding_gates": (embedding, 4 * hidden),
            "gates": (hidden + self.summary_width, 4 * hidden),
            "readout": (self.symbols + 1, hidden + self.summary_width),
            "stage_bias": (self.stages,),
        }


def _padded(width: int) -> int:
    return -(-width // WIDTH) * WIDTH


def _size(shapes: Shapes) -> int:
    return sum(map(prod, shapes.values()))


def _views(flat: NDArray[Any], shapes: Shapes) -> dict[str, NDArray[Any]]:
    ends = zip(shapes.items(), accumulate(map(prod, shapes.values())), strict=True)
    return {name: flat[end - prod(shape) : end].reshape(shape) for (name, shape), end in ends}


def _whitening(summaries: Floats) -> tuple[Floats, Floats]:
    """Return a matrix and an offset that decorrelate the counts, which otherwise slow learning.

    The other summaries are only centred: whitening the last answers makes a small log overfit.
    """
    sample = summaries.astype(np.float64)
    mean = sample.mean(axis=0)
    counts = (sample - mean)[:, :COUNT_SUMMARIES]
    variances, axes = np.linalg.eigh(np.einsum("ri,rj->ij", counts, counts) / len(counts))
    matrix = np.eye(len(mean)) / 2
    matrix[:COUNT_SUMMARIES, :COUNT_SUMMARIES] = (axes / np.sqrt(variances + 0.005)) @ axes.T * 0.7
    return matrix, -mean @ matrix
