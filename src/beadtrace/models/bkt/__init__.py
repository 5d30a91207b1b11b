"""Bayesian Knowledge Tracing. Names load on first use, so that `step` can be imported alone."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
