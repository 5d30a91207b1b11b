"""The LSTM's forward and backward passes on the CPU.

The nets are so small that a general library spends its time between operations. Here a tile of
lanes goes through its whole window and back while its numbers are in the processor's cache.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from beadtrace.compiled import helper, kernel, subroutine
from beadtrace.models.dkt import matrices
from beadtrace.models.dkt.inputs import EncodedAttempts
from beadtrace.models.dkt.matrices import TILE
from beadtrace.models.dkt.network import STAGE_GAIN, Layers
from beadtrace.models.dkt.optimizer import NO_OPTIMIZER, Optimizer, update
from beadtrace.models.dkt.windows import Windows, prediction_windows
from beadtrace.models.histories import Floats, Ints
from beadtrace.models.simd import WIDTH, exp, load_at, store_at, total


class Carried(NamedTuple):
    """The LSTM state that each lane carries from one window to the next, as (lanes, hidden).

    A lane is one place in a batch, through which a sequence's windows pass in turn.
    """

    hidden: Floats
    cell: Floats


class Folded(NamedTuple):
    """The embeddings that one batch uses, with their products by the LSTM's input weights.

    Each product is computed once for the batch, and not once for every attempt.
    """

    slots: Ints  # Each embedding's row in the arrays below, or -1.
    used: Ints
    embeddings: Floats
    gates: Floats
    gate_errors: Floats


class Tape(NamedTuple):
    """The LSTM's activations, which the forward pass keeps for the backward pass.

    It covers `TILE` sequences side by side. Row TILE * t + i is sequence i's attempt t.
    """

    attempts: Ints  # Its row in the sequences, or -1 once the lane's window has ended.
    inputs: Floats  # The hidden state before it, and its summaries.
    cells: Floats  # Before it.
    gates: Floats  # After their activations; the backward pass leaves their errors here.
    squashed: Floats  # tanh of the cell after it.
    readouts: Floats
    hidden_errors: Floats  # These two have a row a lane.
    cell_errors: Floats


class Scratch(NamedTuple):
    """The kernels' working arrays, since they allocate nothing themselves."""

    memory: Carried
    folded: Folded
    tape: Tape
    transposed: Floats  # The gates' weights on the hidden state,
    embedding_transposed: Floats  # and on the embedding.
    logits: Floats  # The log odds that the forward pass gives each attempt.

    @classmethod
    def of(cls, layers: Layers, windows: Windows, sequences: EncodedAttempts) -> Self:
        """Allocate the LSTM's working arrays, large enough for the batches in `windows`."""
        floats = matrices.aligned_zeros
        (symbols, embedding), (inputs, gates) = layers.embeddings.shape, layers.gates.shape
        hidden, lanes = gates // 4, windows.lengths.shape[1]
        rows = TILE * (int(windows.lengths.max()) + 1)
        slots = min(symbols, 2 * len(sequences.symbols)) + TILE
        widths = (floats(rows, width) for width in (inputs, hidden, gates, hidden, inputs))
        folded = floats(slots, embedding), floats(slots, gates), floats(slots, gates)
        return cls(
            Carried(floats(lanes, hidden), floats(lanes, hidden)),
            Folded(np.full(symbols, -1), np.empty(symbols, np.int64), *folded),
            Tape(np.empty(rows, np.int64), *widths, *floats(2, TILE, hidden)),
            floats(gates, hidden),
            floats(gates, embedding),
            np.zeros(len(sequences.correct), np.float32),
        )


def predict_logits(layers: Layers, sequences: EncodedAttempts) -> Floats:
    """Return the log odds of a right answer for every attempt."""
    windows = prediction_windows(sequences.starts)
    return run(layers, sequences, windows, Scratch.of(layers, windows, sequences))


def probabilities(logits: Floats) -> Floats:
    """Return the probabilities for these log odds, kept away from 0 and 1."""
    return np.asarray(1 / (1 + np.exp(-logits.astype(np.float64).clip(-15, 15))))


def run(layers: Layers, sequences: EncodedAttempts, windows: Windows, scratch: Scratch) -> Floats:
    """Run the LSTM over the batches in `windows`, and return each attempt's log odds of success.

    The LSTM goes on from the state in `scratch.memory`, and leaves its last state there.
    """
    unused = Layers._make(layer[:0].copy() for layer in layers)  # The weights may be read-only.
    steps = len(windows.firsts)
    run_steps(layers, sequences, windows, 0, steps, scratch, unused, 0.0, NO_OPTIMIZER)
    return scratch.logits


@kernel
def run_steps(
    layers: Layers,
    sequences: EncodedAttempts,
    windows: Windows,
    first: int,
    end: int,
    scratch: Scratch,
    gradient: Layers,
    scale: float,
    optimizer: Optimizer,
) -> None:
    """Run the LSTM over the batches from `first` up to `end`, to predict or to train.

    It fills in `scratch.logits`. Unless `scale` is 0, it adds `scale` times the log loss's gradient
    to `gradient`. The optimizer then updates the weights after each batch that its schedule has, in
    which case `layers` and `gradient` are views of its own arrays.
    """
    memory, folded, tape, transposed, embedding_transposed, _ = scratch
    for step in range(first, end):
        if scale:
            matrices.transpose(layers.gates, transposed)
            matrices.transpose(layers.embedding_gates, embedding_transposed)
        used = _fold(layers, sequences, windows, step, folded)
        for tile in range(0, windows.order.shape[1], TILE):
            rows = _start_tile(windows, step, tile, memory, tape)
            _forward(layers, sequences, rows, scratch)
            for i in range(TILE):
                lane = windows.order[step, tile + i]
                last = TILE * windows.lengths[step, lane] + i
                matrices.copy_row(tape.inputs, last, memory.hidden, lane)
                matrices.copy_row(tape.cells, last, memory.cell, lane)
            if scale:
                _backward(sequences, rows, scratch, gradient, scale)
        if scale:
            _unfold(folded, used, embedding_transposed, gradient)
        for slot in range(used):
            folded.slots[folded.used[slot]] = -1
        if step < len(optimizer.schedule):
            update(optimizer, step)


@subroutine
def _fold(
    layers: Layers, sequences: EncodedAttempts, windows: Windows, step: int, folded: Folded
) -> int:
    """Multiply each embedding that this batch uses by the LSTM's input weights, into `folded`.

    Returns the number of those embeddings.
    """
    slots, used, embeddings, gates, gate_errors = folded
    count, asked = 0, len(slots) // 3 * 2
    for lane in range(windows.firsts.shape[1]):
        first, length = windows.firsts[step, lane], windows.lengths[step, lane]
        if not length:
            continue
        for t in range(first if windows.opening[step, lane] else first - 1, first + length):
            for j in range(sequences.bounds[t], sequences.bounds[t + 1]):
                symbol = sequences.symbols[j]
                for kind in range(2):
                    row = asked + symbol if kind else 2 * symbol + sequences.correct[t]
                    if slots[row] < 0:
                        slots[row], used[count] = count, row
                        matrices.copy_row(layers.embeddings, row, embeddings, count)
                        count += 1
    rows = -(-count // TILE) * TILE
    matrices.clear(gates, rows)
    matrices.clear(gate_errors, rows)
    matrices.add_product(gates[:rows], embeddings, layers.embedding_gates)
    return count


@subroutine
def _unfold(folded: Folded, count: int, transposed: Floats, gradient: Layers) -> None:
    """Backpropagate through `_fold`: add to the gradients of the embeddings and input weights."""
    _, used, embeddings, _, gate_errors = folded
    matrices.add_product(gradient.embedding_gates, embeddings.T, gate_errors[:count])
    rows = -(-count // TILE) * TILE
    matrices.clear(embeddings, rows)
    matrices.add_product(embeddings[:rows], gate_errors, transposed)
    for slot in range(count):
        matrices.add_row(embeddings, slot, 1.0, gradient.embeddings, used[slot])


@helper
def _start_tile(windows: Windows, step: int, tile: int, memory: Carried, tape: Tape) -> int:
    """Prepare `tape` to run four of a batch's sequences side by side, and return its rows in use.

    It gets the attempts' positions, and each sequence's LSTM state: zero, or carried over.
    """
    longest = windows.lengths[step, windows.order[step, tile]]
    for i in range(TILE):
        lane = windows.order[step, tile + i]
        first, length = windows.firsts[step, lane], windows.lengths[step, lane]
        for t in range(longest):
            tape.attempts[TILE * t + i] = first + t if t < length else -1
        # The row after the last tells the first attempts whether they have one before them.
        tape.attempts[TILE * longest + i] = carried = 0 if windows.opening[step, lane] else 1
        for column in range(0, memory.cell.shape[1], WIDTH):
            store_at(tape.inputs, i, column, load_at(memory.hidden, lane, column) * carried)
            store_at(tape.cells, i, column, load_at(memory.cell, lane, column) * carried)
    return int(TILE * longest)


@subroutine
def _forward(layers: Layers, sequences: EncodedAttempts, rows: int, scratch: Scratch) -> None:
    """Run the LSTM forward along the tape's four sequences, and write each attempt's log odds.

    The activations are left on the tape for the backward pass.
    """
    _, folded, tape, _, _, logits = scratch
    _, _, _, bounds, symbols, shares, stages, summaries = sequences
    attempts, inputs, cells, gates, squashed, readouts, _, _ = tape
    hidden, plain = cells.shape[1], not len(layers.stage_bias)
    # No input depends on the LSTM's state, so one loop can fetch many from memory at once.
    for n in range(rows):
        for column in range(0, summaries.shape[1], WIDTH):
            store_at(inputs, n, hidden + column, load_at(summaries, max(attempts[n], 0), column))
    matrices.clear(gates, rows)
    for n in range(rows):
        t = attempts[n]
        if t >= 0:
            for j in _entries(bounds, t, n >= TILE or attempts[rows + n] > 0, plain):
                slot, share = _input(sequences, folded, t, j)
                matrices.add_row(folded.gates, slot, share, gates, n)
    for top in range(0, rows, TILE):
        matrices.add_tile(gates, inputs, layers.gates, top)
        # A short loop for each activation lets the processor overlap the lanes.
        # The third gate's is tanh, which is a sigmoid stretched both ways.
        for n in range(top, top + TILE):
            for column in range(0, 4 * hidden, WIDTH):
                stretch = np.float32(1 + (column >= 2 * hidden) - (column >= 3 * hidden))
                rising = _sigmoid(load_at(gates, n, column) * stretch)
                store_at(gates, n, column, rising * stretch - (stretch - np.float32(1)))
        for n in range(top, top + TILE):
            for column in range(0, hidden, WIDTH):
                cell = load_at(gates, n, hidden + column) * load_at(cells, n, column)
                cell += load_at(gates, n, column) * load_at(gates, n, 2 * hidden + column)
                tanh = 2 * _sigmoid(2 * cell) - 1
                store_at(cells, n + TILE, column, cell)
                store_at(squashed, n, column, tanh)
                store_at(inputs, n + TILE, column, load_at(gates, n, 3 * hidden + column) * tanh)
    for n in range(rows):
        t = attempts[n]
        if t < 0:
            continue
        logit = 0.0
        matrices.copy_row(layers.readout, len(layers.readout) - 1, readouts, n)
        for j in range(bounds[t], bounds[t + 1]):
            matrices.add_row(layers.readout, symbols[j], shares[j], readouts, n)
            # Where problems come in a fixed order, an LSTM is slow to learn to count them.
            if stages[j] >= 0 and not plain:
                logit += STAGE_GAIN * shares[j] * layers.stage_bias[stages[j]]
        evidence = load_at(readouts, n, 0) * load_at(inputs, n + TILE, 0)
        for column in range(WIDTH, inputs.shape[1], WIDTH):
            evidence += load_at(readouts, n, column) * _read_out(inputs, n, column, hidden)
        logits[t] = logit + total(evidence)


@subroutine
def _backward(
    sequences: EncodedAttempts, rows: int, scratch: Scratch, gradient: Layers, scale: float
) -> None:
    """Backpropagate the log loss through the tape's four sequences, and add to `gradient`."""
    _, folded, tape, transposed, _, logits = scratch
    _, correct, answered, bounds, symbols, shares, stages, _ = sequences
    attempts, inputs, cells, gates, squashed, readouts, hidden_errors, cell_errors = tape
    hidden, plain = cells.shape[1], not len(gradient.stage_bias)
    matrices.clear(hidden_errors, TILE)
    matrices.clear(cell_errors, TILE)
    for top in range(rows - TILE, -1, -TILE):
        for i in range(TILE):
            n = top + i
            t = attempts[n]
            error = (
                0.0 if t < 0 else scale * answered[t] * (1 / (1 + np.exp(-logits[t])) - correct[t])
            )
            for column in range(0, hidden, WIDTH):
                admit, keep = load_at(gates, n, column), load_at(gates, n, hidden + column)
                new = load_at(gates, n, 2 * hidden + column)
                show, tanh = load_at(gates, n, 3 * hidden + column), load_at(squashed, n, column)
                shown = load_at(hidden_errors, i, column) + load_at(readouts, n, column) * error
                shown = shown * show
                cell = load_at(cell_errors, i, column) + shown * (1 - tanh * tanh)
                kept, admitted = cell * keep, cell * admit
                store_at(cell_errors, i, column, kept)
                store_at(hidden_errors, i, column, 0)
                store_at(gates, n, column, admitted * new * (1 - admit))
                store_at(gates, n, hidden + column, kept * load_at(cells, n, column) * (1 - keep))
                store_at(gates, n, 2 * hidden + column, admitted * (1 - new * new))
                store_at(gates, n, 3 * hidden + column, shown * tanh * (1 - show))
            if t < 0:
                continue
            for column in range(0, inputs.shape[1], WIDTH):
                store_at(readouts, n, column, _read_out(inputs, n, column, hidden) * error)
            matrices.add_row(readouts, n, 1.0, gradient.readout, len(gradient.readout) - 1)
            for j in range(bounds[t], bounds[t + 1]):
                matrices.add_row(readouts, n, shares[j], gradient.readout, symbols[j])
                if stages[j] >= 0 and not plain:
                    gradient.stage_bias[stages[j]] += STAGE_GAIN * shares[j] * error
            for j in _entries(bounds, t, top > 0 or attempts[rows + n] > 0, plain):
                slot, share = _input(sequences, folded, t, j)
                matrices.add_row(gates, n, share, folded.gate_errors, slot)
        if top:
            matrices.add_tile(hidden_errors, gates[top:], transposed, 0)
    matrices.add_product(gradient.gates, inputs.T, gates[:rows])


@helper
def _entries(bounds: Ints, t: int, follows: bool, plain: bool) -> range:
    """Return the range of positions in `symbols` of the KCs and items that the LSTM reads at t.

    They are the previous attempt's, if t `follows` one, and then t's own unless the net is `plain`.
    """
    return range(bounds[t - follows], bounds[t if plain else t + 1])


@helper
def _input(sequences: EncodedAttempts, folded: Folded, t: int, j: int) -> tuple[Any, Any]:
    """Return the row in `folded`, and the weight, of the KC or item j that the LSTM reads at t.

    One of the previous attempt has a row for each outcome, and one of attempt t itself a third.
    """
    symbol, share = sequences.symbols[j], sequences.shares[j]
    if j >= sequences.bounds[t]:
        return folded.slots[len(folded.slots) // 3 * 2 + symbol], share
    return folded.slots[2 * symbol + sequences.correct[t - 1]], share * sequences.answered[t - 1]


@helper
def _read_out(inputs: Floats, n: int, column: int, hidden: int) -> Any:
    """Load one SIMD vector of the output layer's input for row n: hidden state, then summaries."""
    return load_at(inputs, n + TILE if column < hidden else n, column)


@helper
def _sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))
