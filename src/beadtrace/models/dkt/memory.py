"""One student's state under a DKT model. It runs the kernels that `predict` runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beadtrace.models.attempt import Attempt
from beadtrace.models.dkt.inputs import (
    KC_WIDTH,
    NO_KC,
    OTHER_ITEM,
    UNSEEN_KC,
    Attempts,
    EncodedAttempts,
    Name,
    RunningCounts,
    Vocabulary,
    encode,
)
from beadtrace.models.dkt.lstm import Scratch, probabilities, run
from beadtrace.models.dkt.network import Layers
from beadtrace.models.dkt.windows import cut
from beadtrace.models.histories import Floats
from beadtrace.models.simd import WIDTH
from beadtrace.models.tracer import Memory

_UNMAPPED: Name = (None, None)  # Steps without a KC share their counts.


class DktMemory(Memory):
    def __init__(self, vocabulary: Vocabulary, layers: Layers, whitening: Floats) -> None:
        self._vocabulary, self._layers, self._whitening = vocabulary, layers, whitening
        self._lstm: Floats = np.zeros((2, layers.gates.shape[1] // 4), np.float32)  # Hidden, cell.
        self._kcs: dict[Name, Floats] = {}
        self._items: dict[Name, Floats] = {}
        self._overall: Floats = np.zeros(WIDTH, np.float32)
        self._last: tuple[list[Name], list[Name], bool] | None = None

    def p_correct(self, attempts: Sequence[Attempt]) -> Sequence[float]:
        return [self._step(attempt, False)[0] for attempt in attempts]

    def falls_back(self, attempt: Attempt) -> bool:
        kcs, items = self._symbols(*self._names(attempt))
        return UNSEEN_KC in kcs or OTHER_ITEM in items

    def update(self, attempt: Attempt, correct: bool) -> None:
        _, self._lstm, counts = self._step(attempt, correct)
        kcs, items = self._names(attempt)
        self._kcs.update(zip(kcs, counts.kcs, strict=True))
        self._items.update(zip(items, counts.items, strict=True))
        self._overall, self._last = counts.overall[0], (kcs, items, correct)

    def state(self) -> dict[str, Any]:
        last = self._last and [*(list(map(list, names)) for names in self._last[:2]), self._last[2]]
        return {
            "lstm": self._lstm.tolist(),
            "kcs": [[list(name), counts.tolist()] for name, counts in self._kcs.items()],
            "items": [[list(name), counts.tolist()] for name, counts in self._items.items()],
            "overall": self._overall.tolist(),
            "last": last,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._lstm = _numbers(state["lstm"], *self._lstm.shape)
        self._kcs = {tuple(name): _numbers(values, KC_WIDTH) for name, values in state["kcs"]}
        self._items = {tuple(name): _numbers(values, WIDTH) for name, values in state["items"]}
        self._overall = _numbers(state["overall"], WIDTH)
        if any((counts[:WIDTH] < 0).any() for counts in self._kcs.values()):
            raise ValueError("it holds a negative count")
        if state["last"]:
            kcs, items, correct = state["last"]
            self._last = list(map(tuple, kcs)), list(map(tuple, items)), bool(correct)
            if not kcs or len(items) != (self._vocabulary.items is not None):
                raise ValueError("it is of another network")

    def _step(self, attempt: Attempt, correct: bool) -> tuple[float, Floats, RunningCounts]:
        """The attempt's chance, and the LSTM's state and the counts as it leaves them."""
        kcs, items = self._names(attempt)
        counts = self._counts(kcs, items)
        sequences = self._encoded(kcs, items, correct, counts)
        if self._last:  # The network reads the attempt before, of which only the symbols count.
            before = self._encoded(*self._last, self._counts(*self._last[:2]))
            sequences = _joined(before, sequences)
        windows = cut(sequences.starts, np.zeros((1, 1), int), sequences.starts[1:] - 1, 1)
        scratch = Scratch.of(self._layers, windows, sequences)
        scratch.memory.hidden[0], scratch.memory.cell[0] = self._lstm
        chance = probabilities(run(self._layers, sequences, windows, scratch))[-1]
        return float(chance), np.array([each[0] for each in scratch.memory]), counts

    def _counts(self, kcs: list[Name], items: list[Name]) -> RunningCounts:
        """A copy, of just these KCs' and items' counts."""
        overall = np.array([self._overall])
        return RunningCounts(
            _rows(self._kcs, kcs, KC_WIDTH), _rows(self._items, items, WIDTH), overall
        )

    def _encoded(
        self, kcs: list[Name], items: list[Name], right: bool, counts: RunningCounts
    ) -> EncodedAttempts:
        ids = (np.arange(len(names), dtype=np.int32) for names in (kcs, items))
        symbols = (np.array(each, np.int64) for each in self._symbols(kcs, items))
        one = np.array([0, 1]), np.array([right]), np.array([0, len(kcs)])
        return encode(Attempts(*one, *ids, *symbols), counts, self._whitening)

    def _names(self, attempt: Attempt) -> tuple[list[Name], list[Name]]:
        kcs: list[Name] = [(attempt.workspace, kc) for kc in attempt.kcs] or [_UNMAPPED]
        if (items := self._vocabulary.items) is None:
            return kcs, []
        return kcs, [(attempt.workspace, *map(attempt.name, items.columns[1:]))]

    def _symbols(self, kcs: list[Name], items: list[Name]) -> tuple[list[int], list[int]]:
        kc_symbols, item_symbols = self._vocabulary.symbols
        return (
            [NO_KC if kc == _UNMAPPED else kc_symbols.get(kc, UNSEEN_KC) for kc in kcs],
            [item_symbols.get(item, OTHER_ITEM) for item in items],
        )


def _rows(counts: dict[Name, Floats], names: list[Name], width: int) -> Floats:
    rows = np.zeros((len(names), width), np.float32)
    for row, name in zip(rows, names, strict=True):
        row[:] = counts.get(name, 0)
    return rows


def _numbers(values: Any, *shape: int) -> Floats:
    found = np.array(values, np.float32).reshape(shape)
    if not (np.abs(found) < 2**30).all():
        raise ValueError("it holds an impossible number")
    return found


def _joined(first: EncodedAttempts, second: EncodedAttempts) -> EncodedAttempts:
    """Two attempts as one sequence."""
    both = EncodedAttempts._make(map(np.concatenate, zip(first, second, strict=True)))
    bounds = np.array([0, len(first.symbols), len(both.symbols)])
    return both._replace(starts=np.array([0, 2]), bounds=bounds)
