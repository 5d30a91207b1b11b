"""Fitting and scoring models on a split, leaving out test answers that leak from training."""

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.evaluation.own_models import PEEKS, OwnModel, Predictor
from beadtrace.evaluation.protocols import Protocol
from beadtrace.evaluation.splits import Split
from beadtrace.evaluation.tables import Evaluation
from beadtrace.models.base import Model
from beadtrace.models.catalog import create
from beadtrace.models.histories import Coded, Histories
from beadtrace.models.leaks import leaks_of_fitted, set_aside
from beadtrace.models.loading import as_fitted
from beadtrace.models.reading import Log, Reader, without_surveys
from beadtrace.progress import Progress

Models = Mapping[str, Model | OwnModel]
GivenModel = Model | str | os.PathLike[str] | Predictor
GivenModels = GivenModel | Iterable[GivenModel] | Mapping[str, GivenModel]
"""One model or several, or a mapping that labels each. Text is a model's name or path."""


def models_to_fit(models: GivenModels, seed: int) -> Models:
    """Turn the `models` argument of `evaluate` into a dict of models by label.

    A string is taken as the name of a built-in model, which is created with this seed.
    """
    return _labelled(models, lambda name: create(str(name), seed=seed), ("fit", "predict"))


def fitted_models(models: GivenModels) -> Models:
    """Turn the `model` argument of `score` into a dict of fitted models by label.

    A string is taken as the path of a saved model, which is loaded. A built-in model that has not
    been fitted is refused.
    """
    labelled = _labelled(models, as_fitted, ("predict",))
    for model in built_in(labelled):
        model._require_fitted()
    return labelled


def built_in(models: Models) -> list[Model]:
    """Return a list, without labels, of the models that are beadtrace's own and not the user's."""
    return [model for model in models.values() if isinstance(model, Model)]


def columns_read(models: Models) -> list[str]:
    """List the extra log columns that the built-in models need, because their options name them."""
    return list(dict.fromkeys(name for model in built_in(models) for name in model.class_columns))


def saved_reading(models: Models) -> Mapping[str, Any]:
    """Return the reading options saved with the first model that has any, or else an empty dict."""
    return next((model.reading for model in built_in(models) if model.reading), {})


def read_for_scoring(log: Log, reader: Reader, protocol: Protocol) -> Histories:
    """Read a log into histories to score models on, without surveys or what the protocol drops.

    Each attempt keeps its position in the whole log as `row`. If no answer is left, this raises
    `InputError`.
    """
    attempts = reader.attempts(log).with_columns(row=pl.int_range(pl.len()))
    histories = Histories(protocol.prepared(without_surveys(attempts), [*reader.extras, "row"]))
    if not histories.answered.any():
        kept = protocol.name and f" that the {protocol.name} protocol keeps"
        raise InputError(f"The log has no attempts{kept}. Check its filters.")
    return histories


def run(
    models: Models,
    split: Split,
    protocol: Protocol,
    *,
    refit: bool,
    keep_leaks: bool,
    seed: int,
    progress: Progress,
) -> Evaluation:
    """Score models on each fold of a split, and return their predictions as an `Evaluation`.

    refit: whether to fit each model to the fold's training attempts first.
    keep_leaks: whether to score test answers that are copies or that the model was trained on, and
        models that see the answers they predict. Otherwise they are left out, with a warning.
    """
    histories, (students, names) = split.histories, split.histories.students
    scored = (split.folds.ids >= 0) & histories.answered
    scored[histories.sequence_starts[:-1]] &= protocol.scores_first
    if not scored.any():
        raise InputError(f"There is no answer to score ({split.description}).")
    trained = (model._training for model in built_in(models))
    leaks, divided = (
        (split.leaks(), []) if refit else leaks_of_fitted(trained, histories, keep=keep_leaks)
    )
    scored, reasons, warnings = set_aside(leaks, scored, histories, keep=keep_leaks)
    warnings += divided
    if split.shares_students:
        warnings.append("Students are on both sides of this split, so new ones may score lower.")
    if refit:
        warnings += [f"{label}: {note}" for label in models if (note := _on_refit(models[label]))]
    p_correct = {label: np.empty(len(histories)) for label in models}
    fallbacks, peeking = dict.fromkeys(models, 0), set[str]()
    stage, done = "Fitting" if refit else "Scoring", count()
    total = len(models) * split.folds.names.height
    for train, tested in split.rounds():
        # A test student's whole history is predicted, since each answer draws on all before it.
        involved = np.bincount(students[tested], minlength=names.height) > 0
        test, own = histories.of_students(involved), tested[involved[students]]
        if refit:
            train = protocol.for_training(train, None if split.training else seed)
        for label, given in models.items():
            progress(stage, next(done), total)
            model = _fitted(given, train) if refit else given
            p_correct[label][tested] = protocol.p_correct(model, test)[own]
            if isinstance(model, OwnModel):
                peeking |= {label} if model.peeks(test, seed) else set()
                continue
            fallbacks[label] += int(model._fallback(test)[own][scored[tested]].sum())
            # A fit that is scored and then thrown away grants nobody mastery.
            doubts = model.warnings if model is given else model._prediction_warnings()
            warnings += [f"{label}: {doubt}" for doubt in doubts]
    progress(stage, total, total)
    warnings += [
        f"{label}: {number:,} of {scored.sum():,} attempts have a KC or item that it did not learn "
        "in training, and were predicted by its fallback."
        for label, number in fallbacks.items()
        if number
    ]
    outcome = "Its scores mean nothing." if keep_leaks else "It was not scored."
    warnings += [f"{label}: {PEEKS} {outcome}" for label in sorted(peeking)]
    fair = {
        label: p[scored] for label, p in p_correct.items() if keep_leaks or label not in peeking
    }
    if not fair:
        raise InputError(warnings[-1])
    aside = histories.attempts[histories.rows_of(np.flatnonzero(reasons.is_not_null()))]
    return Evaluation(
        histories.of_attempts(scored),
        fair,
        split.description + (protocol.name and f"; the {protocol.name} protocol"),
        list(dict.fromkeys(warnings)),
        seed,
        Coded(split.folds.ids[scored], split.folds.names),
        aside.select("row", "student", reason=reasons.drop_nulls()).sort("row"),
    )


def _fitted(model: Model | OwnModel, train: Histories) -> Model | OwnModel:
    """Return a copy of the model fitted to `train`, or itself if the user gave its parameters."""
    if isinstance(model, OwnModel):
        return model.fitted(train)
    return model if model.has_given_parameters else type(model)(**model.options).fit(train)


def _on_refit(model: Model | OwnModel) -> str | None:
    """Return a note on how `evaluate` treats an already fitted built-in model, or else None."""
    if not (isinstance(model, Model) and model._is_fitted):
        return None
    if model.has_given_parameters:
        return "scored with the parameters that it was given, and not fitted."
    return "a new model with its options was fitted. `score` judges a fitted model as it is."


def _labelled(models: Any, from_text: Callable[[Any], Model], needs: tuple[str, ...]) -> Models:
    """Return one model, a list or a mapping as a mapping from labels to checked models.

    from_text: makes a model from a name or a path. needs: the methods that a user's own object must
    have. Such an object is wrapped in an `OwnModel`.
    """

    def as_model(given: Any) -> Model | OwnModel:
        if isinstance(given, type):
            raise InputError(f"{given.__name__} is a class. Give a model: {given.__name__}().")
        model = from_text(given) if _is_text(given) else given
        if not isinstance(model, Model):
            model = OwnModel(model)
            model.require(*needs)
        return model

    if hasattr(models, "columns") and not hasattr(models, "predict"):
        raise InputError(
            "A table is no model. The order is evaluate(log, model), score(model, log)."
        )
    if isinstance(models, Mapping):
        labelled = {str(label): as_model(given) for label, given in models.items()}
    else:
        several = isinstance(models, Iterable) and not _is_text(models)
        listed = list(models) if several and not hasattr(models, "predict") else [models]
        made = [(given, as_model(given)) for given in listed]
        labelled = {str(given) if _is_text(given) else model.name: model for given, model in made}
        if len(labelled) < len(listed):
            raise InputError(
                "Two models have the same name. Name each once, or in Python label them, "
                'as in {"plain": BKT(), "capped": BKT(max_guess=0.3)}.'
            )
    if not labelled:
        raise InputError("Name at least one model to score.")
    return labelled


def _is_text(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)
