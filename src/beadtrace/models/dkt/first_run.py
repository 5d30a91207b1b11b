"""Compiling kernels in a second process, while the first audit goes on with other work.

numba compiles one function at a time in a process. The audit needs BKT's fitting first and compiles
that itself, so the second process takes the other half: DKT, and then what follows it.
"""

import subprocess
import sys
from threading import Thread

import polars as pl

from beadtrace.compiled import is_uncached
from beadtrace.models.bkt import BKT
from beadtrace.models.dkt import DKT
from beadtrace.models.dkt.lstm import run_steps
from beadtrace.models.reading import Reader
from beadtrace.parallel import core_count


def is_first_run() -> bool:
    """Return whether numba's disk cache still lacks DKT's compiled code, as after an install."""
    return is_uncached(run_steps)


def compile_ahead() -> None:
    """Compile DKT's and other models' kernels in a background process, if they are not yet cached.

    Nothing is started on a machine with one core.
    """
    if is_first_run() and core_count() > 1:
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        command = [sys.executable, "-P", "-m", __name__]
        Thread(target=subprocess.run, args=[command], kwargs=quiet, daemon=True).start()


if __name__ == "__main__":
    from beadtrace.models.logistic import IRT

    log = Reader().histories(pl.DataFrame({"student": "s", "kc": "k", "correct": [0, 1]}))
    DKT(epochs=1).fit(log)
    rates = {"kc": "k", "prior": 0.5, "learn": 0.1, "guess": 0.1, "slip": 0.1}
    BKT.from_params(pl.DataFrame(rates)).p_correct(log)
    IRT().fit(log).p_correct(log)
