"""Running PyTorch on one thread, without changing its settings for anyone else."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def one_fast_thread() -> Iterator[None]:
    """Small matrices gain nothing from threads, and one thread gives the same sums everywhere.

    Both settings are the calling thread's own; torch.set_num_threads is the whole process's.
    """
    torch.get_num_threads()  # PyTorch sets a new thread's limit on first use, undoing ours.
    torch.set_flush_denormal(True)
    try:
        with _openmp().limit(limits=1):
            yield
    finally:
        torch.set_flush_denormal(False)
