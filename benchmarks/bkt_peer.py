"""Fit and time pyBKT for benchmarks.bkt. This runs in pyBKT's own environment."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from pyBKT.fit import E_step
from pyBKT.models import Model


def best_time(work, table):
    """The best of up to three runs, each on a copy, since pyBKT sorts its input."""
    seconds = []
    while len(seconds) < 3 and sum(seconds) < 3:
        copy = table.copy()
        start = time.perf_counter()
        result = work(copy)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def main(folder, options):
    if E_step.__file__.endswith(".py"):
        sys.exit("This is pyBKT's pure-Python build. Install its C++ build.")

    def fit(table):
        model = Model(seed=0)
        model.fit(data=table, **options)
        return model

    table = pd.read_parquet(folder / "train.parquet")
    if "fixed" in options:
        held = {rate: np.array(values) for rate, values in options["fixed"].items()}
        options["fixed"] = dict.fromkeys(table["skill_name"].unique(), held)
    seconds = {}
    seconds["fit"], model = best_time(fit, table)
    model.params().to_csv(folder / "params.csv", float_format="%.17g")
    if "multipair" not in options:  # Its conversion, which takes minutes, would run again.
        seconds["predict"], predicted = best_time(lambda rows: model.predict(data=rows), table)
        np.save(folder / "train.npy", predicted["correct_predictions"].sort_index().to_numpy())
        with suppress(FileNotFoundError, ValueError, IndexError):  # No test log, or new classes.
            predicted = model.predict(data=pd.read_parquet(folder / "test.parquet"))
            np.save(folder / "test.npy", predicted["correct_predictions"].sort_index().to_numpy())
    (folder / "seconds.json").write_text(json.dumps(seconds), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
