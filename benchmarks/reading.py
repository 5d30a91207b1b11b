"""Reading, beside Polars' bare scan of the same columns. All logs here are simulated.

python -m benchmarks.reading [--megabytes 2000] [--attempts 20000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from beadtrace.logs import partition, read
from benchmarks.measure import best_of

NEEDED = [
    *("Anon Student Id", "Problem Hierarchy", "Problem Name", "Step Name"),
    *("First Transaction Time", "Step Duration (sec)", "First Attempt", "Incorrects", "Hints"),
    "KC (Default)",
]
BLOCK = 200_000


def names(pattern, count, chosen):
    return pl.Series([pattern.format(number) for number in range(count)]).gather(chosen)


def attempts(block, workspaces=40, rows=BLOCK):
    """New students in every block, each with 100 attempts at a time in one workspace."""
    random, row = np.random.default_rng(block), np.arange(rows)
    visit = row // 100
    workspace = random.integers(workspaces, size=visit[-1] + 1)[visit]
    seconds = random.integers(1, 90, rows)
    return pl.DataFrame(
        {
            "student": names(f"Stu_{block:08x}{{:024x}}", rows // 500 + 1, row // 500),
            "correct": random.random(rows) < 0.75,
            "kcs": names("Find the slope, form {}", 12, random.integers(12, size=rows)).str.split(
                "~~"
            ),
            "workspace": names("Unit Algebra, Section {}", workspaces, workspace),
            "order": row,
            "problem": names(
                "LINEAR-PATTERN-{}", 900, random.integers(900, size=rows // 5 + 1)[row // 5]
            ),
            "step": names("(QUESTION {} ANSWER)", 60, random.integers(60, size=rows)),
            "time": pl.Series((1_600_000_000 + seconds.cumsum()) * 10**6).cast(pl.Datetime("us")),
            "seconds": seconds.astype(float),
            "hints": random.poisson(0.2, rows).astype(np.int32),
            "errors": random.poisson(0.4, rows).astype(np.int32),
            "status": pl.repeat("mastered", rows, eager=True),
        }
    )


def student_steps(block):
    """The 28 columns of a DataShop export with one KC model beside the two automatic ones."""
    time_columns = ("Step Start", "First Transaction", "Correct Transaction", "Step End")
    right, seconds = pl.col("correct"), pl.col("seconds").cast(pl.Int32).cast(pl.String)
    columns = {
        "Row": pl.col("order"),
        "Sample": pl.lit("All Data"),
        "Anon Student Id": pl.col("student"),
        "Problem Hierarchy": pl.col("workspace"),
        "Problem Name": pl.col("problem"),
        "Problem View": pl.lit(1),
        "Step Name": pl.col("step"),
        **{f"{name} Time": pl.col("time").dt.to_string("%F %T") for name in time_columns},
        "Step Duration (sec)": pl.when(pl.col("order") % 20 > 0).then(seconds).fill_null("."),
        "Correct Step Duration (sec)": pl.when(right).then(seconds).fill_null("."),
        "Error Step Duration (sec)": pl.when(~right).then(seconds).fill_null("."),
        "First Attempt": pl.when(right).then(pl.lit("correct")).fill_null("incorrect"),
        "Incorrects": pl.col("errors"),
        "Hints": pl.col("hints"),
        "Corrects": pl.lit(1),
        "Condition": pl.lit("."),
    }
    kc = pl.col("kcs").list.first()
    several = pl.when(pl.col("order") % 7 == 0).then(kc + "~~Enter a given").otherwise(kc)
    for model, kcs in {
        "Default": several,
        "Single-KC": pl.lit("Single-KC"),
        "Unique-step": pl.col("step"),
    }.items():
        columns[f"KC ({model})"] = kcs
        columns[f"Opportunity ({model})"] = pl.col("order") % 100
        columns[f"Predicted Error Rate ({model})"] = pl.lit(0.2718)
    return attempts(block).select(**columns)


def write_export(path, megabytes):
    """One block's text is repeated under new student ids, which is quicker than making more."""
    header, _, body = student_steps(0).write_csv(separator="\t").encode().partition(b"\n")
    with path.open("wb") as file:
        file.write(header + b"\n")
        for block in range(max(1, round(megabytes * 1e6 / len(body)))):
            file.write(body.replace(b"Stu_00000000", b"Stu_%08x" % block))


def compare_export(path):
    def bare():
        return pl.scan_csv(path, separator="\t", null_values=".").select(NEEDED).collect().height

    # Taking turns gives both the same share of a busy machine and of a warm allocator.
    rounds = [(best_of(1, bare), best_of(1, lambda: read(path).height)) for _ in range(3)]
    (theirs, rows), (ours, read_rows) = map(min, zip(*rounds, strict=True))
    assert rows == read_rows
    print(
        f"DataShop export, {path.stat().st_size / 1e9:.2f} GB, {rows:,} rows: "
        f"read {ours:.2f} s, Polars' scan {theirs:.2f} s, ratio {ours / theirs:.2f}"
    )


def time_partition(label, log, folder):
    path = folder / "log.parquet"
    log.write_parquet(path)
    start = time.process_time()
    pieces = partition(path, folder / label).pieces
    middle = time.process_time()
    assert sum(piece.load().height for piece in pieces) == log.height
    split, loaded = middle - start, time.process_time() - middle
    print(
        f"Parquet, {label}, {log.height:,} attempts in {len(pieces):,} workspaces: partition "
        f"{split / log.height * 1e6:.2f}, load {loaded / log.height * 1e6:.2f} core-microseconds "
        "an attempt"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--attempts", type=int, default=6_000_000)
    sizes = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for megabytes in (sizes.megabytes // 10, sizes.megabytes) if sizes.megabytes else ():
            write_export(folder / "export.txt", megabytes)
            compare_export(folder / "export.txt")
        if blocks := range(sizes.attempts // BLOCK):
            log = pl.concat(attempts(block, workspaces=8) for block in blocks)
            seconds, _ = best_of(5, lambda: read(log))
            print(f"A frame in the schema: {seconds / log.height * 1e9:.2f} ms a million rows")
            time_partition("grouped", log.sort("workspace", maintain_order=True), folder)
            time_partition("interleaved", log, folder)
            tiny = pl.concat(attempts(block, workspaces=3000) for block in blocks[:5])
            time_partition("tiny", tiny, folder)


if __name__ == "__main__":
    main()
