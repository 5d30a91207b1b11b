"""Deep knowledge tracing (Piech et al., 2015)."""

from beadtrace.models.dkt.model import DKT

__all__ = ["DKT"]
