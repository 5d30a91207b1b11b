"""Held-out AUC of every model, at its defaults, on the real logs."""

import argparse

import beadtrace as bt
from beadtrace.models.catalog import MODELS
from benchmarks.measure import REAL_LOGS

# Each log, and its published test set where there is one. The others are cut into student folds.
LOGS = {
    "statics": ("statics_train.tsv.gz", "statics_test.tsv.gz"),
    "algebra05": ("algebra05_test.tsv.gz", None),
    "spanish": ("spanish_test.tsv.gz", None),
    "fsai": ("fsai_3line.csv", None),
    "assist15": ("assist15_test.csv.gz", None),
    "ds76": ("ds76_step.txt.gz", None),
}
FOLDS = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", action="append", choices=LOGS, help="repeatable; all by default")
    parser.add_argument("--model", action="append", choices=MODELS, help="repeatable")
    arguments = parser.parse_args()
    models = arguments.model or [name for name in MODELS if name != "dkt-published"]
    for name in arguments.log or LOGS:
        log, test = LOGS[name]
        split = {"test": REAL_LOGS / test} if test else {"folds": FOLDS}
        attempts = bt.read(REAL_LOGS / log)
        usable = [model for model in models if model != "das3h" or "time" in attempts]
        result = bt.evaluate(attempts, sorted(usable, key="boosted".__ne__), **split)
        print(f"{name}\n{result}\n", flush=True)


if __name__ == "__main__":
    main()
