"""Feed damaged files to each reader, under a cap on memory and on time a file.

python -m benchmarks.fuzz [--minutes 10] [--reader NAME] [--keep FOLDER]

The readers take turns in one process, which is replaced if it dies or passes a cap. Minutes are
of processor time. One file of each kind of fault is kept, and the exit status is 1 if there is any.
Parquet is left out: Polars decodes it, and a damaged page can abort the process.
"""

import argparse
import multiprocessing
import os
import shutil
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from random import Random

import psutil

MOST_BYTES = 2**30
MOST_SECONDS = 10  # Of processor time, so that a busy machine is not taken for a hang.
MOST_WAIT = 600


def serve(connection, path):
    os.environ["POLARS_MAX_THREADS"] = "1"
    from benchmarks.fuzz_cases import READERS

    connection.send(list(READERS))
    while True:
        try:
            reader, seed = connection.recv()
        except EOFError:
            return
        try:
            READERS[reader](Random(seed), path)
        except BaseException as error:  # Polars' panics are not Exceptions.
            ours = [
                f for f in traceback.extract_tb(error.__traceback__) if "site-" not in f.filename
            ]
            cause = str(error).partition("\n")[0][:50]
            connection.send(f"{type(error).__name__} in {ours[-1].name}: {cause}")
        else:
            connection.send(None)


class Worker:
    def __init__(self, path):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.child = context.Process(target=serve, args=(theirs, path), daemon=True)
        self.child.start()
        theirs.close()
        self.readers = self.connection.recv()
        self.process = psutil.Process(self.child.pid)
        self.spent = 0.0

    def run(self, reader, seed):
        """The fault, if any, and the processor seconds taken."""
        before = self.spent = sum(self.process.cpu_times()[:2])
        self.connection.send((reader, seed))
        fault = "hang"
        with suppress(psutil.Error):
            for _ in range(MOST_WAIT * 10):
                is_done = self.connection.poll(0.1)
                self.spent = sum(self.process.cpu_times()[:2])
                if self.process.memory_info().rss > MOST_BYTES:
                    fault = "over the cap on memory"
                    break
                if is_done:
                    try:
                        return self.connection.recv(), self.spent - before
                    except (EOFError, OSError):
                        fault = "the process died"
                        break
                if self.spent - before > MOST_SECONDS:
                    break
        self.child.kill()
        self.child.join()
        return fault, self.spent - before


def fuzz(minutes, readers, first_seed, keep, path):
    worker, seconds, files, faults = Worker(path), Counter(), Counter(), Counter()
    readers = readers or worker.readers
    for seed in count(first_seed):
        reader = min(readers, key=seconds.__getitem__)
        if seconds[reader] >= minutes * 60:
            break
        if not worker.child.is_alive():
            worker = Worker(path)
        fault, spent = worker.run(reader, seed)
        seconds[reader] += spent
        files[reader] += 1
        if fault and not faults[reader, fault]:
            keep.mkdir(parents=True, exist_ok=True)
            print(f"{shutil.copy(path, keep / f'{reader}-{seed}')}: {fault}", flush=True)
        faults[reader, fault] += bool(fault)
        if files.total() % 2000 == 0:
            report(readers, seconds, files, faults)
    report(readers, seconds, files, faults)
    return faults.total()


def report(readers, seconds, files, faults):
    for reader in readers:
        found = sum(number for (name, _), number in faults.items() if name == reader)
        minutes = seconds[reader] / 60
        print(f"{reader}: {minutes:.1f} min, {files[reader]:,} files, {found} faults", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="for each reader")
    parser.add_argument("--reader", action="append", help="by default, all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default=Path(tempfile.gettempdir(), "fuzz-faults"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "damaged")
        raise SystemExit(
            bool(fuzz(options.minutes, options.reader, options.seed, options.keep, path))
        )


if __name__ == "__main__":
    main()
