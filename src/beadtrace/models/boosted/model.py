"""The Boosted estimator: LightGBM, stopped on training students held back for validation."""

from dataclasses import dataclass
from itertools import chain
from typing import ClassVar, Self

import numpy as np
import polars as pl

from beadtrace.models.base import Model, State
from beadtrace.models.boosted.effects import Effects, EffectTable, LearningEffects
from beadtrace.models.boosted.features import LearnedFeatures, counted_features
from beadtrace.models.boosted.memory import BoostedMemory
from beadtrace.models.boosted.past import OPTIONAL_COLUMNS, TAGS, Past
from beadtrace.models.boosted.trees import Examples, Trees
from beadtrace.models.coding import ranges
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.models.keys import Index
from beadtrace.models.options import check_positive, check_whole, chosen
from beadtrace.models.validation import unvalidated, validation_students
from beadtrace.parallel import core_count, thread_map

# A saved model's trees mean nothing under other features. To change one, raise the format version
# of saved models, and go on computing the old feature for the older files.

FOLDS, FOLDS_OF_MANY, MANY_STUDENTS = 8, 4, 1000
MOST_VALIDATION_ATTEMPTS = 100_000
MOST_TREE_ATTEMPTS = 2_000_000  # Beyond this the trees see a sample; the effects see everything.
BLOCK = 100_000  # Attempts whose features are computed at a time.


@dataclass
class Boosted(Model):
    """Gradient-boosted trees on the student's earlier attempts, and on difficulties of items.

    trees: the most to grow. Early stopping usually ends training sooner.
    leaves, learning_rate: LightGBM's settings. By default they are chosen from the log's size.
    jobs: the number of threads, or None for every core. It never changes a result.
    seed: chooses the validation students and the samples of features.
    """

    name: ClassVar[str] = "boosted"

    trees: int = 2000
    leaves: int | None = None
    learning_rate: float | None = None
    jobs: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_positive(**chosen(learning_rate=self.learning_rate))
        check_whole(1, trees=self.trees)
        check_whole(2, **chosen(leaves=self.leaves))
        super().__post_init__()

    @property
    def params(self) -> pl.DataFrame:
        """A table of each `feature` and its `gain`, largest first.

        The gain is the feature's share of the loss that the trees removed.
        """
        self._require_fitted()
        booster = self._trees.booster
        gains = booster.feature_importance("gain")
        table = {"feature": booster.feature_name(), "gain": gains / max(gains.sum(), 1e-12)}
        return pl.DataFrame(table).sort("gain", descending=True, maintain_order=True)

    @property
    def warnings(self) -> list[str]:
        self._require_fitted()
        if not self._validated:
            return [unvalidated("Boosted")]
        if self._trees.booster.num_trees() > 0.98 * self.trees - 10:
            return [f"Boosted is under-trained: it was still improving at {self.trees} trees."]
        return []

    def _fit(self, histories: Histories, start: Self | None) -> None:
        """Hold back validation students, compute cross-fitted features, and grow the trees."""
        rng, histories = np.random.default_rng(self.seed), histories.of_attempts(histories.answered)
        students, correct = histories.students.names.height, histories.correct
        validating = validation_students(histories, MOST_VALIDATION_ATTEMPTS, rng)
        validating = validating[histories.students.ids]
        folds = rng.permutation(students) % (FOLDS if students < MANY_STUDENTS else FOLDS_OF_MANY)
        training = np.flatnonzero(~validating)
        if len(training) > MOST_TREE_ATTEMPTS:
            training = np.sort(rng.choice(training, MOST_TREE_ATTEMPTS, replace=False))
        rows, n = np.concatenate([training, np.flatnonzero(validating)]), len(training)

        self._validated = bool(validating.any())
        self._kcs = histories.tags.names
        self._columns_used = [name for name in OPTIONAL_COLUMNS if name in histories.columns]
        self._base_logit = float(np.log((correct.sum() + 1) / ((~correct).sum() + 1)))
        matrix = self._learn_features(histories, folds, rows)
        one = Past.of(histories.of_students(np.arange(students) == 0), self._columns_used)
        counted = [name for name, _ in counted_features(one)]
        learned = [name for name, _ in LearnedFeatures(one, self._effects, self._base_logit)]
        self._trees = Trees.grow(
            Examples(matrix[:n], correct[training]),
            Examples(matrix[n:], correct[validating]),
            counted + learned,
            np.repeat([False, True], [len(counted), len(learned)]),
            self.trees,
            num_leaves=self.leaves or int(np.clip(n**0.5 / 10, 4, 127)),
            learning_rate=self.learning_rate or float(np.clip(n**0.5 / 4000, 0.05, 0.12)),
            num_threads=self.jobs or core_count(),
            seed=int(rng.integers(2**31)),
        )

    def _learn_features(self, histories: Histories, folds: Ints, rows: Ints) -> Floats:
        """Return the feature matrix for `rows`, with target encodings learned from the other folds.

        A training attempt's features then know as little of its outcome as a new student's will.
        The encodings learned from all folds are stored in the model, for prediction.
        folds: each student's fold. rows: the positions of the attempts wanted.
        """
        past, coded = Past.of(histories, self._columns_used), dict[int, tuple[Index, Ints]]()
        fold_of = folds[histories.students.ids]
        places = np.full(len(histories), -1)
        places[rows] = np.arange(len(rows))

        def learned_without(fold: int) -> Effects:
            effects = LearningEffects(fold_of != fold, coded)
            for _ in LearnedFeatures(past, effects, self._base_logit):
                pass
            return Effects(effects.tables)

        def fill(fold: int) -> None:
            effects = learned_without(fold)
            for students in _blocks(histories, folds == fold):
                own, block = self._block(histories, students)
                to = places[own]
                matrix[to[to >= 0]] = self._features(block, effects)[to >= 0]

        self._effects = learned_without(-1)  # First, and alone: it fills what the others share.
        _, first = self._block(histories, np.arange(len(folds)) == 0)
        matrix = np.empty((len(rows), self._features(first, self._effects).shape[1]), np.float32)
        list(thread_map(fill, np.unique(folds).tolist(), self.jobs))
        return matrix

    def _block(self, histories: Histories, students: Bools) -> tuple[Ints, Past]:
        """Return the positions of some students' attempts, and a `Past` for their features."""
        starts = histories.student_starts
        past = Past.of(histories.of_students(students), self._columns_used)
        return ranges(starts[:-1][students], np.diff(starts)[students]), past

    def _features(self, past: Past, effects: Effects) -> Floats:
        """Compute the matrix of all the features that the trees read, as (attempts, features)."""
        features = chain(counted_features(past), LearnedFeatures(past, effects, self._base_logit))
        return np.ascontiguousarray(np.array([values for _, values in features], np.float32).T)

    def _chances(self, past: Past) -> Floats:
        return self._trees.p_correct(self._features(past, self._effects))

    def _p_correct(self, histories: Histories) -> Floats:
        p_correct = np.empty(len(histories))

        def fill(block: Bools) -> None:
            rows, past = self._block(histories, block)
            p_correct[rows] = self._chances(past)

        everyone = np.ones(histories.students.names.height, bool)
        list(thread_map(fill, _blocks(histories, everyone), self.jobs))
        return p_correct

    def _fallback(self, histories: Histories) -> Bools:
        past = Past.of(histories, self._columns_used)
        unseen = past.pool(self._effects.found(TAGS, past.tags.keys)[1], np.minimum) == 0
        if "item" in past.groups:
            unseen |= self._effects.found("item", past.groups["item"].keys)[1] == 0
        return np.asarray(unseen | (not set(self._columns_used) <= set(histories.columns)))

    def _trained_on(self) -> pl.DataFrame:
        return self._kcs

    def _memory(self) -> BoostedMemory:
        return BoostedMemory(self._columns_used, self._effects, self._chances)

    def _state(self) -> State:
        return {
            "trees": self._trees.booster.model_to_string(),
            "linear": self._trees.linear,
            "kcs": self._kcs,
            "columns": self._columns_used,
            "base_logit": self._base_logit,
            "validated": self._validated,
            "effects": list(self._effects.tables),
            **{f"effect {name}": table.to_frame() for name, table in self._effects.tables.items()},
        }

    def _restore(self, state: State) -> None:
        self._trees = Trees.read(state["trees"], state.get("linear"))
        self._kcs = state.get("kcs", pl.DataFrame(schema={"workspace": pl.String}))
        self._columns_used, self._base_logit = state["columns"], state["base_logit"]
        self._validated = state["validated"]
        tables = {
            name: EffectTable.from_frame(state[f"effect {name}"]) for name in state["effects"]
        }
        self._effects = Effects(tables)


def _blocks(histories: Histories, students: Bools) -> list[Bools]:
    """Split the marked students into a list of masks that each hold about `BLOCK` attempts."""
    attempts_so_far = np.cumsum(np.diff(histories.student_starts) * students)
    blocks = np.where(students, attempts_so_far // BLOCK, -1)
    return [blocks == block for block in np.unique(blocks[students])]
