"""Files in any format, and frames, as the attempts table."""

from typing import Any

import polars as pl


def read(source: Any) -> pl.DataFrame:
    assert isinstance(source, pl.DataFrame)
    return source
