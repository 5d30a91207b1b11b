"""What scikit-learn's `clone` and searches ask of a model. It is imported only if they do."""

from copy import deepcopy
from functools import cached_property
from typing import Any, Self

import numpy as np

from beadtrace.errors import InputError, did_you_mean
from beadtrace.models.options import declared


class Estimator:
    """For a dataclass whose fields are its options."""

    classes_ = np.array([False, True])
    _is_fitted = False

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that would make this model anew, unfitted."""
        return {name: getattr(self, name) for name in declared(type(self))}  # type: ignore[arg-type]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.options

    def set_params(self, **options: Any) -> Self:
        """Change options. The model must then be fitted again."""
        for name in options.keys() - self.options.keys():
            raise InputError(
                f"{type(self).__name__} has no option {name!r}.{did_you_mean(name, self.options)} "
                f"The options are {', '.join(self.options)}."
            )
        if options:
            self._become(type(self)(**self.options | options))
        return self

    def _become(self, other: Self) -> None:
        """Take on its options and fit. Attributes that others put on this object stay."""
        for name in [*vars(self)]:
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)
        vars(self).update(vars(other), _is_fitted=other._is_fitted)

    def __sklearn_clone__(self) -> Self:
        return type(self)(**deepcopy(self.options))

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=False),
            classifier_tags=ClassifierTags(multi_class=False),
            input_tags=InputTags(string=True, allow_nan=True),
        )
