"""Save a model of each kind that this format version has no fixture for; never replace one.

Run as `python -m tests.models.saved.freeze`. The logs are made up.
"""

from pathlib import Path

import polars as pl

from beadtrace.models.storage import FORMAT_VERSION
from tests.models.made_up import KINDS, made_up_log, model_of

FOLDER = Path(__file__).parent


def main():
    expected = FOLDER / f"v{FORMAT_VERSION}" / "expected.parquet"
    log = pl.read_parquet(expected) if expected.exists() else made_up_log(students=4, seed=1)
    for kind in KINDS:
        path = expected.with_name(f"{kind}.bt")
        if not path.exists():
            model = model_of(kind, **({"hidden": 4} if kind == "dkt" else {})).fit(made_up_log())
            model.save(path)
            log = log.with_columns(model.predict(log)["p_correct"].alias(kind))
    log.write_parquet(expected)


if __name__ == "__main__":
    main()
