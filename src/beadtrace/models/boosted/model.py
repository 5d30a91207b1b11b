"""The Boosted estimator: LightGBM, stopped on training students held back for validation."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import lightgbm
import numpy as np
import polars as pl
from scipy.special import expit

from beadtrace.models.base import Model, State
from beadtrace.models.boosted.counted import counted_features
from beadtrace.models.boosted.effects import Effects, LearningEffects
from beadtrace.models.boosted.learned import LearnedFeatures
from beadtrace.models.boosted.past import OPTIONAL_COLUMNS, Past
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.models.options import check_positive, check_whole, chosen
from beadtrace.models.validation import unvalidated, validation_students

FOLDS = 8
MOST_VALIDATION_ATTEMPTS = 100_000
MOST_TREE_ATTEMPTS = 2_000_000  # Beyond this the trees see a sample; the effects see everything.
PREDICTION_BLOCK = 500_000
PATIENCE = 40
UNVALIDATED_TREES = 60


@dataclass
class Boosted(Model):
    """Gradient-boosted trees on each student's earlier attempts and on training students.

    trees: the most to grow. leaves, learning_rate: chosen from the log if None.
    jobs: threads, or None for every core; the result is the same.
    """

    name: ClassVar[str] = "boosted"

    trees: int = 2000
    leaves: int | None = None
    learning_rate: float | None = None
    jobs: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_positive(**chosen(learning_rate=self.learning_rate))
        check_whole(1, trees=self.trees, **chosen(jobs=self.jobs))
        check_whole(2, **chosen(leaves=self.leaves))
        check_whole(0, seed=self.seed)

    @property
    def params(self) -> pl.DataFrame:
        """Each feature's share of the loss that the trees removed, largest first."""
        self._require_fitted()
        gains = self._booster.feature_importance("gain")
        table = {"feature": self._booster.feature_name(), "gain": gains / max(gains.sum(), 1e-12)}
        return pl.DataFrame(table).sort("gain", descending=True, maintain_order=True)

    @property
    def warnings(self) -> list[str]:
        self._require_fitted()
        if not self._validated:
            return [unvalidated("Boosted")]
        if self._booster.num_trees() > self.trees - PATIENCE:
            return [f"Boosted is under-trained: it was still improving at {self.trees} trees."]
        return []

    def _fit(self, histories: Histories) -> None:
        rng = np.random.default_rng(self.seed)
        students, correct = histories.students.ids, histories.correct
        validating = validation_students(histories, MOST_VALIDATION_ATTEMPTS, rng)[students]
        folds = rng.permutation(histories.students.names.height) % FOLDS
        training = np.flatnonzero(~validating)
        if len(training) > MOST_TREE_ATTEMPTS:
            training = np.sort(rng.choice(training, MOST_TREE_ATTEMPTS, replace=False))
        rows = np.concatenate([training, np.flatnonzero(validating)])

        self._validated = bool(validating.any())
        self._columns_used = [name for name in OPTIONAL_COLUMNS if name in histories.columns]
        self._base_logit = float(np.log((correct.sum() + 1) / ((~correct).sum() + 1)))
        columns = self._learn_features(histories, folds[students], rows)
        names, matrix, n = list(columns), _matrix(columns), len(training)
        settings = {
            "objective": "binary",
            "learning_rate": self.learning_rate or float(np.clip(n**0.5 / 14_000, 0.05, 0.1)),
            "num_leaves": self.leaves or int(np.clip(n**0.5 / 10, 4, 127)),
            "min_data_in_leaf": 50,
            "lambda_l2": 50,
            "feature_fraction": 0.3,
            "max_bin": 63,
            "feature_pre_filter": False,  # Or a tiny log may be left with no feature.
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": self.jobs or 0,
            "seed": int(rng.integers(2**31)),
            "verbosity": -1,
        }
        train_set = lightgbm.Dataset(matrix[:n], correct[training], feature_name=names)
        validation_set = train_set.create_valid(matrix[n:], correct[validating])
        self._booster = lightgbm.train(
            settings,
            train_set,
            self.trees if self._validated else min(self.trees, UNVALIDATED_TREES),
            valid_sets=[validation_set] if self._validated else None,
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)] if self._validated else [],
        )

    def _learn_features(self, histories: Histories, folds: Ints, rows: Ints) -> dict[str, Floats]:
        """The features of `rows`, each from effects that the other folds of students taught.

        A training attempt's features are then as blind to its outcome as a new student's will be.
        """
        past, effects = Past(histories, self._columns_used), LearningEffects(len(histories))
        columns = {name: values[rows].astype(np.float32) for name, values in counted_features(past)}
        for fold in np.unique(folds[rows]):
            effects.teaching = folds != fold
            places = np.flatnonzero(folds[rows] == fold)
            taken = rows[places]
            for name, values in LearnedFeatures(past, effects, self._base_logit):
                columns.setdefault(name, np.empty(len(rows), np.float32))[places] = values[taken]
        effects.teaching[:] = True
        for _ in LearnedFeatures(past, effects, self._base_logit):
            pass
        self._effects = Effects(effects.tables)
        return columns

    def _p_correct(self, histories: Histories) -> Floats:
        blocks = histories.student_starts[:-1] // PREDICTION_BLOCK
        logits: list[Any] = [np.empty(0)]
        for block in np.unique(blocks):
            past = Past(histories.of_students(blocks == block), self._columns_used)
            learned = LearnedFeatures(past, self._effects, self._base_logit)
            matrix = _matrix(dict(chain(counted_features(past), learned)))
            logits.append(self._booster.predict(matrix, raw_score=True, num_threads=self.jobs or 0))
        return np.asarray(expit(np.concatenate(logits).clip(-15, 15)))

    def _fallback(self, histories: Histories) -> Bools:
        past = Past(histories, self._columns_used)
        learned = LearnedFeatures(past, self._effects, self._base_logit)
        for _ in learned.difficulty():
            pass
        return learned.unseen | (not set(self._columns_used) <= set(histories.columns))

    def _state(self) -> State:
        return {
            "trees": self._booster.model_to_string(),
            "columns": self._columns_used,
            "base_logit": self._base_logit,
            "validated": self._validated,
            "effects": list(self._effects.tables),
            **{f"effect {name}": table for name, table in self._effects.tables.items()},
        }

    def _restore(self, state: State) -> None:
        self._booster = lightgbm.Booster(model_str=state["trees"])
        self._columns_used, self._base_logit = state["columns"], state["base_logit"]
        self._validated = state["validated"]
        self._effects = Effects({name: state[f"effect {name}"] for name in state["effects"]})


def _matrix(columns: dict[str, Floats]) -> Floats:
    """(rows, features). Empties `columns` as it goes, so that memory does not double."""
    matrix = np.empty((len(columns), len(next(iter(columns.values())))), np.float32)
    for number, name in enumerate(list(columns)):
        matrix[number] = columns.pop(name)
    return matrix.T
