"""The models by the names that the command line uses. Each loads its libraries on first use."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from beadtrace.errors import check_names
from beadtrace.models.mastery_rule import TUTOR_BOUNDS
from beadtrace.models.options import declared

if TYPE_CHECKING:
    from beadtrace.models.base import Model


class NamedModel(NamedTuple):
    """The class that a model's name stands for, and the options that the name implies."""

    place: str  # Of the class, within this package.
    options: dict[str, Any]


MODELS = {
    "bkt": NamedModel("bkt:BKT", {}),
    "bkt-forgets": NamedModel("bkt:BKT", {"forgets": True}),
    "bkt-ability": NamedModel("bkt:BKT", {"ability": True}),
    "bkt-tutor": NamedModel("bkt:BKT", {"bounds": TUTOR_BOUNDS}),
    "dkt": NamedModel("dkt:DKT", {}),
    "dkt-published": NamedModel(  # Fancsali, Li, Sandbothe and Ritter (2021).
        "dkt:DKT",
        {"items": False, "summaries": False, "hidden": 200, "batch_size": 5, "window": 100}
        | {"epochs": 50, "optimizer": "rmsprop", "learning_rate": 0.001},
    ),
    "irt": NamedModel("logistic:IRT", {}),
    "irt-2pl": NamedModel("logistic:IRT", {"discrimination": True}),
    "irt-published": NamedModel("logistic:IRT", {"ability": False}),  # Gervet et al. (2020).
    "afm": NamedModel("logistic:AFM", {}),
    "pfa": NamedModel("logistic:PFA", {}),
    "pfa-published": NamedModel("logistic:PFA", {"log_counts": True}),  # Gervet et al. (2020).
    "das3h": NamedModel("logistic:DAS3H", {}),
    "best-lr": NamedModel("logistic:BestLR", {}),
    "boosted": NamedModel("boosted:Boosted", {}),
}


def model_class(name: str) -> type[Model]:
    """Import and return the class of the model with this name."""
    check_names("model", [name], MODELS)
    found: type[Model] = resolve_name(f"{__package__}.{MODELS[name].place}")
    return found


def create(name: str, /, **options: Any) -> Model:
    """Return an unfitted model by name. `options` add to or replace those that the name implies."""
    return create_each([name], options)[name]


def create_each(names: list[str], options: dict[str, Any]) -> dict[str, Model]:
    """Return a dict of unfitted models by name, each given those of the options that it takes.

    An option that none of them takes raises `InputError`.
    """
    known = {name: list(declared(model_class(name))) for name in names}
    every = list(dict.fromkeys(option for own in known.values() for option in own))
    check_names(f"{' or '.join(known)} option", options, every)
    return {
        name: model_class(name)(
            **MODELS[name].options | {key: options[key] for key in own if key in options}
        )
        for name, own in known.items()
    }
