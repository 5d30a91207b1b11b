"""Keeping a saved model with the features that it was trained on."""

from collections.abc import Mapping
from typing import Any

from beadtrace.errors import InputError


def check_features(state: Mapping[str, Any], known: int) -> None:
    """Refuse a model whose features this release does not compute. None named means the first."""
    if (needed := state.get("features_version", 1)) > known:
        raise InputError(
            f"This model reads version {needed} of its features, and this beadtrace computes "
            f"up to version {known}. Upgrade beadtrace."
        )
