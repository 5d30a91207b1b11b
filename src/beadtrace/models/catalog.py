"""The models by the names that the command line uses. Each loads its libraries on first use."""

from __future__ import annotations

from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple

import beadtrace
from beadtrace.errors import InputError, did_you_mean
from beadtrace.models.options import check_switches

if TYPE_CHECKING:
    from beadtrace.models.base import Model


class Entry(NamedTuple):
    class_name: str
    options: dict[str, Any]


MODELS = {
    "bkt": Entry("BKT", {}),
    "bkt-forgets": Entry("BKT", {"forgets": True}),
    "bkt-ability": Entry("BKT", {"ability": True}),
    "dkt": Entry("DKT", {}),
    "dkt-published": Entry(  # Fancsali, Li, Sandbothe and Ritter (2021).
        "DKT",
        {"items": False, "summaries": False, "hidden": 200, "batch_size": 5, "window": 100}
        | {"epochs": 50, "optimizer": "rmsprop", "learning_rate": 0.001},
    ),
    "irt": Entry("IRT", {}),
    "afm": Entry("AFM", {}),
    "pfa": Entry("PFA", {}),
    "best-lr": Entry("BestLR", {}),
    "boosted": Entry("Boosted", {}),
}


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise InputError(
            f"There is no model {name!r}.{did_you_mean(name, MODELS)} "
            f"The models are {', '.join(MODELS)}."
        )
    found: type[Model] = getattr(beadtrace, MODELS[name].class_name)
    return found


def create(name: str, /, **options: Any) -> Model:
    """An unfitted model. `options` add to, or replace, those that the name stands for."""
    return create_each([name], options)[name]


def create_each(names: list[str], options: dict[str, Any]) -> dict[str, Model]:
    """Unfitted models by name. Each takes those of the options that it has."""
    known = {name: list(signature(model_class(name)).parameters) for name in names}
    every = list(dict.fromkeys(option for own in known.values() for option in own))
    for option in options:
        if option not in every:
            raise InputError(
                f"There is no option {option!r} for {' or '.join(known)}."
                f"{did_you_mean(option, every)} The options are {', '.join(every)}."
            )
    for name in known:
        check_switches(model_class(name), options)
    return {
        name: model_class(name)(
            **MODELS[name].options | {key: options[key] for key in own if key in options}
        )
        for name, own in known.items()
    }
