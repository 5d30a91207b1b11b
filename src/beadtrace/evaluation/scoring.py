"""Run models through a protocol, and gather their predictions."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from beadtrace.errors import InputError
from beadtrace.evaluation.own_models import OwnModel
from beadtrace.evaluation.protocols import Protocol
from beadtrace.evaluation.tables import Evaluation
from beadtrace.models.base import Model
from beadtrace.models.catalog import create
from beadtrace.models.histories import Histories
from beadtrace.models.loading import as_fitted
from beadtrace.progress import Progress

Models = Mapping[str, Model | OwnModel]


def models_to_fit(models: Any, seed: int) -> Models:
    """By label. Text is a model's name."""
    return _labelled(models, lambda name: create(str(name), seed=seed), ("fit", "predict"))


def fitted_models(models: Any) -> Models:
    """By label. Text is a path."""
    labelled = _labelled(models, as_fitted, ("predict",))
    for model in built_in(labelled):
        model._require_fitted()
    return labelled


def built_in(models: Models) -> list[Model]:
    return [model for model in models.values() if isinstance(model, Model)]


def columns_read(models: Models) -> list[str]:
    return list(dict.fromkeys(name for model in built_in(models) for name in model.class_columns))


def saved_reading(models: Models) -> Mapping[str, Any]:
    """How the first model's training log was read: all are scored on one table."""
    return next((model.reading for model in built_in(models) if model.reading), {})


def run(
    models: Models, protocol: Protocol, refit: bool, seed: int, progress: Progress
) -> Evaluation:
    size, warnings = len(protocol.tested), list(protocol.warnings)
    if refit:
        warnings += [f"{label}: {note}" for label in models if (note := _on_refit(models[label]))]
    p_correct = {label: np.empty(size) for label in models}
    fallbacks = dict.fromkeys(models, 0)
    stage, done, total = "Fitting" if refit else "Scoring", 0, len(models) * protocol.round_count
    for train, test, scored, places in protocol.rounds:
        for label, given in models.items():
            progress(stage, done, total)
            model = _fitted(given, train) if refit else given
            p_correct[label][places] = model.p_correct(test)[scored]
            if isinstance(model, OwnModel):
                doubts = model.warnings
            else:
                fallbacks[label] += int(model._fallback(test)[scored].sum())
                # A fit that is scored and then thrown away grants nobody mastery.
                doubts = model.warnings if model is given else model._prediction_warnings()
            warnings += [f"{label}: {doubt}" for doubt in doubts]
            done += 1
    progress(stage, done, total)
    warnings += [
        f"{label}: {count:,} of {size:,} attempts have a KC or item that it did not learn "
        "in training, and were predicted by its fallback."
        for label, count in fallbacks.items()
        if count
    ]
    return Evaluation(
        protocol.tested,
        dict(p_correct),
        protocol.input_rows,
        protocol.description,
        list(dict.fromkeys(warnings)),
        seed,
        protocol.folds,
    )


def _fitted(model: Model | OwnModel, train: Histories) -> Model | OwnModel:
    if isinstance(model, OwnModel):
        return model.fitted(train)
    return model if model.has_given_parameters else type(model)(**model.options).fit(train)


def _on_refit(model: Model | OwnModel) -> str | None:
    if not (isinstance(model, Model) and model._is_fitted):
        return None
    if model.has_given_parameters:
        return "scored with the parameters that it was given, and not fitted."
    return "a new model with its options was fitted. `score` judges a fitted model as it is."


def _labelled(models: Any, from_text: Callable[[Any], Model], needs: tuple[str, ...]) -> Models:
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
