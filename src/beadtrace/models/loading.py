"""Opening a model from a file."""

import os
from pathlib import Path
from typing import Any

from beadtrace.arguments import checked
from beadtrace.files import StrPath
from beadtrace.models import storage
from beadtrace.models.base import Model
from beadtrace.models.catalog import model_class
from beadtrace.models.full_marks import FullMarks
from beadtrace.models.leaks import Fingerprints, Training
from beadtrace.models.reading import worth_saving

_PARAMETER_FILES = (".csv", ".tsv", ".txt", ".json", ".xlsx")


@checked
def load(path: StrPath) -> Model:
    """Open a model that `save` wrote, in this release or an earlier one. Loading runs no code.

    path: the model's file.

    Returns the fitted model.
    """
    with storage.opened(path) as stored:
        model = model_class(stored.model)(**stored.options)
        model._restore(stored.state)
        model._reading, model._fit_id = worth_saving(stored.reading), stored.fit
        shares = stored.training.pop("full_marks", ())
        model._full_marks = FullMarks({tuple(item): float(share) for *item, share in shares})
        extent = stored.training.pop("extent", None)
        fingerprints = Fingerprints(**stored.training) if stored.training else None
        model._training = Training(fingerprints, extent and [int(extent[n]) for n in range(3)])
    model._is_fitted = True
    return model


def as_fitted(model: Any) -> Any:
    """Load a fitted model from the path of a saved model or of a file of BKT parameters.

    An argument that is not a path is returned as it is.
    """
    if not isinstance(model, str | os.PathLike):
        return model
    if Path(model).suffix.lower() in _PARAMETER_FILES and not storage.is_model(model):
        from beadtrace.models.bkt import BKT

        return BKT.from_params(model)
    return load(model)
