"""The same gradient as `lstm` gives, from PyTorch, for training a large network on a GPU."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beadtrace.errors import InputError
from beadtrace.models.coding import ranges
from beadtrace.models.dkt.inputs import EncodedAttempts
from beadtrace.models.dkt.network import STAGE_GAIN, Layers, Network
from beadtrace.models.dkt.windows import Windows
from beadtrace.models.histories import Floats, Ints, offsets


class DeviceGradient:
    """Computes DKT's gradient for each training batch with PyTorch, on a device such as a GPU.

    Batches must come in order, since the LSTM's state carries over from one to the next.
    """

    def __init__(self, network: Network, sequences: EncodedAttempts, windows: Windows, device: str):
        try:
            self._device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"PyTorch cannot use the device {device!r} here. Set the model's device to 'cpu'."
            ) from error
        self._network, self._sequences, self._windows = network, sequences, windows
        self._memory: list[Tensor] = []

    def __call__(self, padded: Floats, step: int, scale: float) -> Floats:
        sequences = self._sequences
        firsts, lengths, opening, _ = (each[step] for each in self._windows)
        within = np.arange(lengths.max())[:, None]
        rows = (firsts + np.minimum(within, np.maximum(lengths - 1, 0))).ravel()
        with torch.enable_grad():
            flat = self._tensor(padded).requires_grad_()
            shapes = [layer.shape for layer in self._network.layers(padded)]
            pieces = flat.split_with_sizes([int(np.prod(shape)) for shape in shapes])
            layers: Any = Layers(*map(torch.reshape, pieces, shapes))  # type: ignore[arg-type]
            follows = (within > 0) | ~opening
            logits = self._logits(layers, rows, self._tensor(follows.astype(np.float32)))
            errors = logits.detach().sigmoid().cpu().numpy() - sequences.correct[rows]
            errors *= (within < lengths).ravel() * sequences.answered[rows] * np.float32(scale)
            return torch.autograd.grad(logits, flat, self._tensor(errors))[0].cpu().numpy()

    def _logits(self, layers: Any, rows: Ints, follows: Tensor) -> Tensor:
        """Run the LSTM over one batch of attempts, and return the log odds that each is right.

        follows: (time, sequence), 0 at a student's first attempt and otherwise 1.
        """
        sequences, hidden = self._sequences, layers.gates.shape[1] // 4
        answered, asked = layers.embeddings.tensor_split([2 * self._network.symbols])
        previous = np.maximum(rows - 1, 0)
        embedded = self._embed(answered, sequences.symbols, previous, sequences.correct[previous])
        embedded = embedded * follows.view(-1, 1) * self._tensor(sequences.answered[previous, None])
        if self._network.stages:
            embedded = embedded + self._embed(asked, sequences.symbols, rows)
        summaries = self._tensor(sequences.summaries[rows])
        blank = summaries.new_zeros(1, follows.shape[1], hidden)
        on_inputs = torch.cat([layers.embedding_gates, layers.gates[hidden:]])
        states, *memory = torch.lstm(
            torch.cat([embedded, summaries], 1).view(*follows.shape, -1),
            [each * follows[0, :, None] for each in self._memory or (blank, blank)],
            [on_inputs.T.contiguous(), layers.gates[:hidden].T.contiguous()],
            has_biases=False,
            num_layers=1,
            dropout=0.0,
            train=True,
            bidirectional=False,
            batch_first=False,
        )
        self._memory = [each.detach() for each in memory]
        readout = self._embed(layers.readout, sequences.symbols, rows) + layers.readout[-1]
        logits: Tensor = (torch.cat([states.flatten(0, 1), summaries], 1) * readout).sum(1)
        if self._network.stages:
            # An item's stage is -1, which picks the zero at the end.
            biases = torch.cat([layers.stage_bias, summaries.new_zeros(1)])[:, None]
            logits = logits + STAGE_GAIN * self._embed(biases, sequences.stages, rows)[:, 0]
        return logits

    def _embed(self, table: Tensor, ids: Ints, rows: Ints, answers: Any = None) -> Tensor:
        """Look up each attempt's KCs and item in an embedding table, and return their weighted sum.

        rows: the attempts, each of which gets a row of the result. ids: the table's row for each
        entry of their symbols. answers: if given, they choose between each entry's two rows, for
        wrong and right.
        """
        bounds = self._sequences.bounds
        counts = bounds[rows + 1] - bounds[rows]
        entries = ranges(bounds[rows], counts)
        picked = ids[entries] if answers is None else 2 * ids[entries] + answers.repeat(counts)
        shares = self._tensor(self._sequences.shares[entries, None])
        weighted = table[self._tensor(picked)] * shares
        return torch.segment_reduce(weighted, "sum", offsets=self._tensor(offsets(counts)))

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self._device)
