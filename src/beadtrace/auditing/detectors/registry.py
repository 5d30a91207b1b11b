"""Every detector, found by looking in `kinds/`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from beadtrace.auditing.detectors import kinds
from beadtrace.auditing.detectors.detector import Detector

_MODULES = [
    import_module(f"{kinds.__name__}.{found.name}") for found in iter_modules(kinds.__path__)
]

DETECTORS: dict[str, Detector[Any]] = {module.DETECTOR.kind: module.DETECTOR for module in _MODULES}
