"""LightGBM's trees, on top of a logistic regression that leaves them less to learn."""

import os
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Floats
from beadtrace.models.logistic.solver import solve

# By default an OpenMP thread spins for milliseconds while it waits for another, which makes
# training ten times slower when some other program holds a core. This is read once, on loading.
_SPINNING = {} if "GOMP_SPINCOUNT" in os.environ else {"GOMP_SPINCOUNT": "2000"}
os.environ.update(_SPINNING)
try:
    import lightgbm
finally:
    for _name in _SPINNING:
        del os.environ[_name]

UNVALIDATED_TREES = 60
_LINEAR_ATTEMPTS = 100_000


class Examples(NamedTuple):
    """Attempts to learn from, as features and outcomes."""

    features: Floats  # (attempts, features)
    correct: Bools


class Trees(NamedTuple):
    """A logistic regression, and the boosted trees that correct it."""

    booster: lightgbm.Booster
    linear: Floats  # A weight for each feature, then the intercept.

    @classmethod
    def grow(
        cls,
        training: Examples,
        validation: Examples,
        names: list[str],
        linear: Bools,
        trees: int,
        **chosen: float,
    ) -> Self:
        """Fit a logistic regression, boost trees from its log odds, and return both as `Trees`.

        Growth stops early by the loss on `validation` or, if that is empty, at 60 trees.
        linear: marks the features that the regression uses. trees: the most to grow.
        chosen: further settings of LightGBM's, with `learning_rate`.
        """
        weights = _regression(training, linear)
        settings = chosen | {
            "objective": "binary",
            "min_data_in_leaf": 50,
            "lambda_l2": 50,
            "feature_fraction": 0.3,
            "max_bin": 63,
            "bin_construct_sample_cnt": 20_000,
            "use_quantized_grad": True,
            "num_grad_quant_bins": 30,
            "stochastic_rounding": False,  # Its random numbers depend on the number of threads.
            "feature_pre_filter": False,  # Or a tiny log may be left with no feature.
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        start = _logits(training.features, weights)
        data = lightgbm.Dataset(*training, init_score=start, feature_name=names)
        if not len(validation.correct):
            return cls(lightgbm.train(settings, data, min(trees, UNVALIDATED_TREES)), weights)
        held_back = data.create_valid(*validation, init_score=_logits(validation.features, weights))
        patience = max(round(1.5 / chosen["learning_rate"]), 10)  # In trees.
        stopping = lightgbm.early_stopping(patience, verbose=False)
        booster = lightgbm.train(settings, data, trees, [held_back], callbacks=[stopping])
        return cls(booster, weights)

    @classmethod
    def read(cls, text: str, linear: Floats | None) -> Self:
        """Rebuild saved trees. `linear` is None in older files, which have no regression."""
        booster = lightgbm.Booster(model_str=text)
        size = booster.num_feature() + 1
        return cls(booster, np.zeros(size) if linear is None else np.array(linear).reshape(size))

    def p_correct(self, features: Floats) -> Floats:
        """Return the chance of a right answer for each row of features."""
        leaves = np.asarray(self.booster.predict(features, raw_score=True, num_threads=1))
        return np.asarray(expit(np.clip(leaves + _logits(features, self.linear), -15, 15)))


def _logits(features: Floats, weights: Floats) -> Floats:
    """Return the regression's log odds, in which a missing value counts as zero."""
    logits = np.empty(len(features))
    _weigh(features, weights, logits)
    return logits


@kernel
def _weigh(features: Floats, weights: Floats, logits: Floats) -> None:
    """Write each row's weighted sum of features, plus the intercept, skipping any not finite."""
    for row in range(len(features)):
        total = weights[-1]
        for column in range(len(weights) - 1):
            value = features[row, column]
            total += weights[column] * value if abs(value) < np.inf else 0.0
        logits[row] = total


def _regression(training: Examples, used: Bools) -> Floats:
    """Fit a ridge logistic regression to the features that `used` marks, and return its weights.

    Other features get 0, and the intercept comes last. The fewer the attempts, the stronger the
    penalty. At most 100,000 attempts, evenly spaced, are used.
    """
    attempts = len(training.correct)
    step = attempts // _LINEAR_ATTEMPTS + 1
    features, correct = training.features[::step], training.correct[::step]
    design = np.nan_to_num(features[:, used], posinf=0, neginf=0).astype(np.float64)
    mean, spread = design.mean(axis=0), design.std(axis=0) + 1e-3
    design = np.c_[(design - mean) / spread, np.ones(len(design))]
    ridge = np.append(np.full(len(mean), max(3e7 / attempts, 100)), 1)
    fitted = solve(design, correct, ridge).weights
    weights = np.zeros(len(used) + 1)
    weights[:-1][used] = fitted[:-1] / spread
    weights[-1] = fitted[-1] - mean @ weights[:-1][used]
    return weights.astype(np.float32).astype(np.float64)
