"""The leak check: every model on simulated coin flips with copies, and its cost to real logs.

python -m benchmarks.leaks [coins] [real]
"""

import sys
import warnings

import numpy as np
import polars as pl

import beadtrace as bt
from beadtrace.evaluation.splits import folds_of_students
from beadtrace.models.catalog import MODELS, create
from beadtrace.models.reading import Reader
from benchmarks.measure import REAL_LOGS, show


def coin_flips(students, length, items, kcs, seed=0):
    """Students who meet random items, and get each right with a chance of a half."""
    rng, rows = np.random.default_rng(seed), students * length
    item = rng.integers(items, size=rows)
    columns = {
        "student": np.arange(students).repeat(length).astype(str),
        "correct": rng.random(rows) < 0.5,
        "kcs": (item % kcs).astype(str),
        "workspace": "coins",
        "order": np.tile(np.arange(length), students),
        "problem": item.astype(str),
        "copies_kept": True,  # Or the reader would take out the copies that these logs are to test.
    }
    return pl.DataFrame(columns).with_columns(
        kcs=pl.concat_list("kcs"), time=(pl.col("order") * 60_000_000).cast(pl.Datetime("us"))
    )


def with_copied_students(log, share=0.2):
    chosen = log["student"].unique().sort().sample(fraction=share, seed=0)
    copies = log.filter(pl.col("student").is_in(chosen.implode()))
    return pl.concat([log, copies.with_columns(student="copy-" + pl.col("student"))])


def with_copied_answers(log, share=0.3):
    """Each copy follows its original, with an order and a time of its own."""
    both = pl.concat([log, log.sample(fraction=share, seed=0)]).sort("student", "order")
    order = pl.int_range(pl.len()).over("student")
    return both.with_columns(order=order, time=(order * 60_000_000).cast(pl.Datetime("us")))


def coins():
    names = [name for name in MODELS if name != "dkt-published"]
    headings = "evaluate", "score", "evaluate, leaks kept"
    show("Copied", "Model", *headings, header=True)
    for copy in (with_copied_students, with_copied_answers):
        log = copy(coin_flips(students=1000, length=60, items=500, kcs=10))
        is_tested = pl.col("student").hash() % 5 == 0
        train, test = log.filter(~is_tested), log.filter(is_tested)
        for name in names:
            results = (
                bt.evaluate(log, name),
                bt.score(create(name).fit(train), test),
                bt.evaluate(log, name, keep_leaks=True),
            )
            figures = (f"{each.scores['auc'][0]:.3f}" for each in results)
            show(copy.__name__.removeprefix("with_copied_"), name, *figures)


def real():
    show("Log", "Students", "Set aside as copies", "Answers", "Set aside as copies", header=True)
    for path in sorted(REAL_LOGS.iterdir()):
        try:
            histories = Reader().histories(path)
            answers, _, students = folds_of_students(histories, 5, 0).leaks().values()
        except bt.InputError:  # It is no log, or has under five students.
            continue
        lost = len(np.unique(histories.students.ids[students]))
        show(path.name, histories.students.names.height, lost, len(histories), answers.sum())


if __name__ == "__main__":
    warnings.simplefilter("ignore", bt.FitWarning)
    for part in (coins, real):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
