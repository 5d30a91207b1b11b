"""The abacus: rods, skills, bead moves and problems. It knows nothing of learners."""

import lazy_loader

# Tagging needs neither NumPy nor numba, so each name loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
