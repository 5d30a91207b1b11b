import warnings

import pytest

from beadtrace import FitWarning


@pytest.fixture(autouse=True)
def _quiet_fits_and_loud_arithmetic():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield
