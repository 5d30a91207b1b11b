"""The LSTM, as a function of one flat weight vector.

torch.nn's modules draw their first weights from the global generator, which other threads share.
One vector also makes an optimiser step a handful of operations.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beadtrace.models.dkt.inputs import UNSEEN_KC, Encoder, Sequences
from beadtrace.models.histories import Bools, Floats, Ints, offsets
from beadtrace.models.traces import ranges

Memory = tuple[Tensor, Tensor]
"""The LSTM's hidden and cell states, each (1, lanes, hidden)."""

STAGE_GAIN = 2.0  # Each of these weights is seldom used, so it takes longer strides.
PREDICTION_LANES = 256
PREDICTION_WINDOW_ATTEMPTS = 4096


@dataclass(frozen=True)
class Network:
    symbols: int
    embedding: int
    hidden: int
    summaries: int  # 0 for the plain network, which sees only the previous KC and answer.
    stages: int  # 0 there too.

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        gates, readout = 4 * self.hidden, self.hidden + self.summaries + 1
        return {
            # These four come first, in this order, so that cuDNN can use them in place.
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
        return sum(map(prod, self.shapes.values()))

    def parts(self, weights: Tensor) -> dict[str, Tensor]:
        """Named views of the flat vector."""
        shapes = self.shapes
        pieces = weights.split_with_sizes([prod(shape) for shape in shapes.values()])
        return {name: piece.view(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}

    def first_weights(self, training: Sequences, rng: np.random.Generator) -> Tensor:
        weights = torch.zeros(self.size, dtype=torch.float32)
        parts = {name: part.numpy() for name, part in self.parts(weights).items()}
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
        rights = training.correct.sum()
        parts["shared_readout"][-1] = np.log((rights + 1) / (len(training.correct) - rights + 1))
        if self.summaries:
            parts["whitening"][:], parts["centring"][:] = _whitening(training.summaries)
        return weights

    def blank_memory(self, lanes: int, device: torch.device) -> Memory:
        blank = torch.zeros(1, lanes, self.hidden, dtype=torch.float32, device=device)
        return blank, blank

    def logits(
        self, weights: Tensor, sequences: Sequences, rows: Ints, opening: Bools, memory: Memory
    ) -> tuple[Tensor, Memory]:
        """Run one window. rows: (steps, lanes); opening: the lanes whose sequence starts here."""
        parts, device = self.parts(weights), weights.device
        flat = rows.ravel()
        previous = np.maximum(flat - 1, 0)
        inputs = _embed(parts["answered"], sequences, previous, sequences.correct[previous])
        has_previous = np.ones((len(flat), 1), np.float32)
        has_previous[: len(opening), 0] = ~opening
        carried = _tensor(has_previous, device)
        inputs = inputs * carried
        summaries = _tensor(sequences.summaries.take(flat, axis=0), device)
        if self.summaries:
            summaries = torch.addmm(
                parts["centring"].detach(), summaries, parts["whitening"].detach()
            )
            inputs = torch.cat([inputs + _embed(parts["asked"], sequences, flat), summaries], 1)
        states, hidden, cell = torch.lstm(
            inputs.view(*rows.shape, -1),
            [each * carried[: len(opening)] for each in memory],
            list(parts.values())[:4],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=weights.requires_grad,
            bidirectional=False,
            batch_first=False,
        )
        evidence = torch.cat([states.flatten(0, 1), summaries, torch.ones_like(carried)], 1)
        readout = _embed(parts["readout"], sequences, flat) + parts["shared_readout"]
        logits = (evidence * readout).sum(1)
        if self.stages:
            # Where problems come in a fixed order, an LSTM is slow to learn to count them.
            staged = sequences._replace(kcs=sequences.stages, items=None)
            logits = logits.add(_embed(parts["stage_bias"], staged, flat)[:, 0], alpha=STAGE_GAIN)
        return logits, (hidden.detach(), cell.detach())

    def run(self, weights: Tensor, sequences: Sequences) -> Floats:
        """Every attempt's logit. Sequences come longest first, and leave as they end."""
        lengths = np.diff(sequences.starts)
        logits = np.empty(len(sequences.correct), np.float32)
        memory, done = self.blank_memory(len(lengths), weights.device), 0
        while lanes := int((lengths > done).sum()):
            steps = min(max(PREDICTION_WINDOW_ATTEMPTS // lanes, 8), lengths[0] - done)
            rows = sequences.starts[:lanes] + np.arange(done, done + steps)[:, None]
            ends = sequences.starts[1 : lanes + 1]
            window, memory = self.logits(
                weights,
                sequences,
                np.minimum(rows, ends - 1),
                np.full(lanes, done == 0),
                (memory[0][:, :lanes], memory[1][:, :lanes]),
            )
            real = rows < ends
            logits[rows[real]] = window.cpu().numpy()[real.ravel()]
            done += steps
        return logits

    def p_correct(self, weights: Tensor, encoder: Encoder) -> Floats:
        logits = np.empty(len(encoder.histories))
        longest_first = np.argsort(-encoder.lengths, kind="stable")
        for first in range(0, len(longest_first), PREDICTION_LANES):
            sequences = encoder.take(longest_first[first : first + PREDICTION_LANES])
            logits[sequences.rows] = self.run(weights, sequences)
        return np.asarray(1 / (1 + np.exp(-logits.clip(-15, 15))))


def _whitening(summaries: Floats) -> tuple[Floats, Floats]:
    """A matrix and an offset that decorrelate the summaries, which otherwise slow learning."""
    sample = summaries[:: len(summaries) // 20_000 | 1].astype(np.float64)
    mean = sample.mean(axis=0)
    sample -= mean
    variances, axes = np.linalg.eigh(np.einsum("ri,rj->ij", sample, sample) / len(sample))
    matrix = (axes / np.sqrt(variances + 0.005)) @ axes.T * 0.7
    return matrix, -mean @ matrix


def _tensor(values: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(values).to(device)


def _embed(table: Tensor, sequences: Sequences, rows: Ints, answers: Bools | None = None) -> Tensor:
    """The mean of each attempt's KC vectors plus its item's; per answer where those are given."""

    def vectors(symbols: Ints, owners: Ints | slice = slice(None)) -> Tensor:
        picked = symbols if answers is None else 2 * symbols + answers[owners]
        return table.index_select(0, _tensor(picked, table.device))

    if len(sequences.kcs) == len(sequences.correct):
        embedded = vectors(sequences.kcs[rows])
    else:
        firsts = sequences.kc_starts[rows]
        counts = sequences.kc_starts[rows + 1] - firsts
        owners = np.repeat(np.arange(len(rows)), counts)
        embedded = torch.segment_reduce(
            vectors(sequences.kcs[ranges(firsts, counts)], owners),
            "mean",
            offsets=_tensor(offsets(counts), table.device),
        )
    return embedded if sequences.items is None else embedded + vectors(sequences.items[rows])
