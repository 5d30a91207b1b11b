"""The DKT estimator: chooses a size and a budget, trains, predicts."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from math import ceil
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.models.base import Model, State
from beadtrace.models.catalog import MODELS
from beadtrace.models.dkt.inputs import FIRST_KC, SUMMARY_COLUMNS, Encoder, Vocabulary
from beadtrace.models.dkt.lstm import predict_logits, probabilities
from beadtrace.models.dkt.matrices import TILE
from beadtrace.models.dkt.memory import DktMemory
from beadtrace.models.dkt.network import Network
from beadtrace.models.dkt.training import Plan, still_falling, train
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.models.options import check_positive, check_whole, chosen
from beadtrace.models.validation import unvalidated, validation_students

MOST_VALIDATION_ATTEMPTS = 25_000
FEW_SYMBOLS = 24  # A tutor's workspace: the smallest network and budget are enough.
FULL_BUDGET_KCS = 9  # Fewer have fewer regularities to find.
UNVALIDATED_EPOCHS = 5
PREDICTION_BLOCK = 100_000


@dataclass
class DKT(Model):
    """An LSTM over each student's attempts. Options left as None are chosen from the log.

    items: also use the problem and step, where the log has them.
    summaries: also feed the network the KC asked and counts of earlier attempts and answers.
    effort: multiplies the training budget. epochs: replaces it, and turns early stopping off.
    device: a PyTorch device to train on, such as "cuda". Predictions are made on the CPU.
    batch_size: sequences trained side by side. window: attempts that a gradient reaches back.
    """

    name: ClassVar[str] = "dkt"

    items: bool = True
    summaries: bool = True
    effort: float = 1.0
    hidden: int | None = None
    batch_size: int | None = None
    window: int | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    optimizer: str = "adam"
    device: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(effort=self.effort, **chosen(learning_rate=self.learning_rate))
        check_whole(1, **chosen(hidden=self.hidden, batch_size=self.batch_size))
        check_whole(1, **chosen(window=self.window, epochs=self.epochs))
        if self.optimizer not in ("adam", "rmsprop"):
            raise InputError(f"optimizer must be 'adam' or 'rmsprop', not {self.optimizer!r}.")

    @classmethod
    def published(cls, **options: Any) -> Self:
        """Return an unfitted DKT configured as in Fancsali, Li, Sandbothe and Ritter (2021).

        options: those of `DKT`, which replace the published settings.
        """
        return cls(**MODELS["dkt-published"].options | options)

    @property
    def undertrained(self) -> bool:
        """Whether the validation loss was still falling markedly when training ended."""
        self._require_fitted()
        return still_falling(self.validation_losses_)

    @property
    def warnings(self) -> list[str]:
        if self.undertrained:
            more = "epochs" if self.epochs else "effort"
            return [
                "DKT is under-trained: its validation loss was still falling when training ended, "
                f"so its scores understate it. Raise {more}."
            ]
        return [] if self.validation_losses_ else [unvalidated("DKT")]

    def _fit(self, histories: Histories, start: Self | None) -> None:
        rng = np.random.default_rng(self.seed)
        self._vocabulary = vocabulary = Vocabulary.of(histories, self.items)
        encoder = Encoder(histories, vocabulary)
        held_back = validation_students(histories, MOST_VALIDATION_ATTEMPTS, rng)
        validating = held_back[histories.students.ids[histories.sequence_starts[:-1]]]
        usual = 16 if self._is_quick else 32 if vocabulary.kcs.height < 100 else 64
        hidden = self.hidden or usual
        embedding = min(2 * len(vocabulary), 16 if hidden <= 32 else hidden // 2)
        summaries = len(SUMMARY_COLUMNS) - bool(histories.answered.all())
        extras = (summaries, vocabulary.stages) if self.summaries else (0, 0)
        self._network = Network(len(vocabulary), embedding, hidden, *extras)
        plan = self._plan(encoder.lengths[~validating], bool(held_back.any()))
        trained = train(self._network, encoder, validating, plan, rng)
        self._keep(trained.weights)
        self.validation_losses_, self.epochs_trained_ = trained.validation_losses, trained.epochs

    def _keep(self, weights: Floats) -> None:
        self._weights, self._whitening = weights, self._network.whitening(weights)
        self._layers = self._network.layers(self._network.pad(weights))

    @property
    def _is_quick(self) -> bool:
        """Whether a small network and brief training will do, since the KCs and items are few."""
        return len(self._vocabulary) <= FEW_SYMBOLS and self.effort <= 1

    def _plan(self, lengths: Ints, validated: bool) -> Plan:
        """Return a `Plan`: how long to train, and the batch size, window and learning rate.

        lengths: the attempts in each training sequence. validated: whether students are held back.
        The amount of training levels off, since a sample is enough for a few KCs.
        """
        rows, symbols, usual = int(lengths.sum()), len(self._vocabulary), lengths.mean()
        # Among many KCs, the answers that bear on an attempt lie further back.
        reach = min(usual / 3, 32) if symbols <= FEW_SYMBOLS else min(usual, 50)
        window = min(self.window or max(int(reach), 12), int(lengths.max()))
        filled = rows / (np.ceil(lengths / window).sum() * window)
        share = np.clip((symbols - FIRST_KC) / FULL_BUDGET_KCS, 0.4, 1.5 if self._is_quick else 1)
        breadth = max(symbols / FEW_SYMBOLS, 1) ** 0.6
        most = 450_000 if self._is_quick else 1_500_000
        affordable = min(50_000 * rows**0.25, most) * share * breadth * filled
        useful = max(30 * rows, 100_000 * filled) if validated else UNVALIDATED_EPOCHS * rows
        budget = min(affordable, useful)
        step_size = np.clip(budget / filled / 800, 512, 1024 * breadth**0.25)
        return Plan(
            attempts=self.epochs * rows if self.epochs else ceil(self.effort * budget),
            lanes=self.batch_size or TILE * ceil(step_size / window / TILE),
            window=window,
            learning_rate=self.learning_rate or (0.014 if self._is_quick else 0.01),
            optimizer=self.optimizer,
            stops_early=self.epochs is None,
            device=None if self.device == "cpu" else self.device,
        )

    def _p_correct(self, histories: Histories) -> Floats:
        encoder = Encoder(histories, self._vocabulary)
        logits = np.empty(len(histories))
        starts = histories.sequence_starts
        # Few enough attempts at a time that their summaries stay in the processor's cache.
        cuts = np.searchsorted(starts, np.r_[: starts[-1] : PREDICTION_BLOCK, starts[-1]])
        for first, end in pairwise(np.unique(cuts)):
            sequences = encoder.take(np.arange(first, end), self._whitening)
            logits[starts[first] : starts[end]] = predict_logits(self._layers, sequences)
        return probabilities(logits)

    def _fallback(self, histories: Histories) -> Bools:
        return Encoder(histories, self._vocabulary).fallback()

    def _trained_on(self) -> pl.DataFrame:
        return self._vocabulary.kcs

    def _memory(self) -> DktMemory:
        return DktMemory(self._vocabulary, self._layers, self._whitening)

    def _overview(self) -> pl.DataFrame:
        items = self._vocabulary.items
        figures = {
            "kcs": self._vocabulary.kcs.height,
            "items": 0 if items is None else items.height,
            "hidden": self._network.hidden,
            "weights": self._network.size,
            "epochs": self.epochs_trained_,
            "validation_loss": min(self.validation_losses_, default=None),
        }
        return pl.DataFrame([figures])

    def _state(self) -> State:
        return {
            "kcs": self._vocabulary.kcs,
            "items": self._vocabulary.items,
            "network": asdict(self._network),
            "weights": self._weights,
            "validation_losses": self.validation_losses_,
            "epochs_trained": self.epochs_trained_,
        }

    def _restore(self, state: State) -> None:
        self._vocabulary = Vocabulary(state["kcs"], state["items"])
        self._network = Network(**state["network"])
        symbols, stages = len(self._vocabulary), (0, self._vocabulary.stages)
        # The kernels check no bounds.
        if self._network.symbols != symbols or self._network.stages not in stages:
            raise ValueError("the network does not match its KCs and items")
        self._keep(state["weights"].reshape(self._network.size))
        self.validation_losses_ = state["validation_losses"]
        self.epochs_trained_ = state["epochs_trained"]
