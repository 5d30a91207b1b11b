"""Real logs with faults planted by relabelling, or with every fault taken out."""

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import expit, log_expit, logit

import beadtrace as bt
from benchmarks.measure import REAL_LOGS

LOGS = {
    "statics": (["statics_train.tsv.gz", "statics_test.tsv.gz"], None),
    "algebra05": (["algebra05_test.tsv.gz"], None),
    "spanish": (["spanish_test.tsv.gz"], None),
    "dataset 76": (["ds76_step.txt.gz"], "Original"),
    "cta1": (["cta1.csv.gz"], None),
    "algebra_174": (["algebra_174.csv.gz"], None),
    "skill_builders": (["skill_builders.csv.gz"], None),
    "assist15": (["assist15_test.csv.gz"], None),
    "fractions": (["ds1706_student_step.zip"], None),
}
LEAST_ATTEMPTS = 300  # Of a KC that gets a fault.


def read(name):
    files, kc_model = LOGS[name]
    return bt.read([REAL_LOGS / file for file in files], kc_model=kc_model)


def planted(log, seed, each=6):
    """The log with new labels, and for each fault its kind, its KCs, and what undoing it gains."""
    rng, log = np.random.default_rng(seed), log.sort("student", "order")
    old, item = log["kcs"].list.first().to_numpy(), _items(log)
    names, counts = np.unique(old, return_counts=True)
    chosen, new = rng.permutation(names[counts >= LEAST_ATTEMPTS])[: 3 * each], old.copy()
    half, parts = (rng.random(item.max() + 1) < 0.5)[item], []
    for first, second, doubled in chosen[: len(chosen) // 3 * 3].reshape(-1, 3):
        new[old == second], new[(old == doubled) & half] = first, f"{doubled} again"
        parts.append(("merged_kc", {first}, old == first, old == second))
        if (new == doubled).any() and (new == f"{doubled} again").any():
            kcs = doubled, f"{doubled} again"
            parts.append(("duplicate_kc", set(kcs), *(new == kc for kc in kcs)))
    reference = Reference(log, new)
    faults = [
        (kind, kcs, reference.gain_of_split(*sides) * (1 if kind == "merged_kc" else -1))
        for kind, kcs, *sides in parts
    ]
    return log.with_columns(
        kcs=pl.Series(new, dtype=pl.String).reshape((-1, 1)).arr.to_list()
    ), faults


class Reference:
    """A plain in-sample test, sharing no code with the audit, that says which faults are clear."""

    def __init__(self, log, kcs):
        self.correct = log["correct"].to_numpy() * 1.0
        self.student = log["student"].rank("dense").to_numpy()
        table = pl.DataFrame({"y": self.correct, "kc": list(kcs), "item": _items(log)})
        table = table.with_columns(student=self.student)
        y, own = pl.col("y"), ["item", "student"]
        rights = y.sum().over("item") - y.sum().over(own) + 5 * y.mean().over("kc").clip(0.02, 0.98)
        chance = rights / (pl.len().over("item") - pl.len().over(own) + 5)

        def before(terms):
            return (terms.cum_sum() - terms).over("student")

        table = table.with_columns(p=chance)
        p = pl.col("p")
        ability = table.select(before(y - p) / (before(p * (1 - p)) + 2)).to_series().to_numpy()
        self.offset = logit(table["p"].to_numpy()) + ability

    def gain_of_split(self, first, second):
        return self._fit(first) + self._fit(second) - self._fit(first | second, first)

    def _fit(self, rows, *more):
        y, offset = self.correct[rows], self.offset[rows]
        starts = np.flatnonzero(np.diff(self.student[rows])) + 1
        runs = np.split(y - expit(offset), starts)
        count = np.concatenate([np.arange(len(run)) for run in runs])
        faded = [
            np.concatenate([lfilter([0, 1], [1, -d], run) for run in runs]) for d in (0.6, 0.93)
        ]
        x = np.column_stack(
            [count >= 0, *faded, np.log1p(count), count == 0, *(m[rows] for m in more)]
        )
        weights = np.zeros(x.shape[1])
        for _ in range(12):
            p = expit(offset + x @ weights)
            hessian = x.T * (p * (1 - p)) @ x + np.eye(len(weights))
            step = np.linalg.solve(hessian, x.T @ (y - p) - weights)
            weights += step / max(1, np.abs(step).max())
        return log_expit((2 * y - 1) * (offset + x @ weights)).sum()


def shuffled_labels(log, seed):
    """Steps trade names within their KC, so that no part of a KC differs from the rest."""
    keys = [key for key in ("problem", "step") if key in log]
    within = "workspace", pl.col("kcs").list.join("~~")
    return log.with_columns(pl.col(keys).shuffle(seed).over(within))


def redrawn(log, model, seed):
    """The same sequences with outcomes drawn from a fitted model, whose KCs are thus right."""
    rng = np.random.default_rng(seed)
    log = log.filter(pl.col("kcs").list.len() == 1).sort("student", "order")
    log = log.drop("status", "hints", "errors", "answer", "seconds", strict=False)
    keyed = log.select("workspace", "student", kc=pl.col("kcs").list.first())
    run = ["workspace", "student", "kc"]
    keyed = keyed.with_columns(
        earlier=pl.int_range(pl.len()).over(run), run=pl.struct(run).rank("dense")
    )
    fitted = model.fit(log).params
    rates = keyed.join(fitted, on=["workspace", "kc"], how="left", maintain_order="left")
    if "learn" in fitted:
        knew, luck = rng.random((2, keyed["run"].max() + 1))[:, keyed["run"].to_numpy()]
        prior, learn, guess, slip = rates["prior", "learn", "guess", "slip"].to_numpy().T
        knows = (knew < prior) | (luck > (1 - learn) ** rates["earlier"].to_numpy())
        chance = np.where(knows, 1 - slip, guess)
    else:
        student = log["student"].rank("dense").to_numpy()
        ability = rng.normal(0, 0.7, student.max() + 1)[student]
        curve = rates.select(pl.col("intercept") + pl.col("slope") * pl.col("earlier")).to_series()
        chance = expit(ability + curve.to_numpy())
    return log.with_columns(correct=rng.random(len(log)) < chance)


def halves(log, seed):
    students = log["student"].unique().sort().shuffle(seed)
    first = pl.col("student").is_in(students.head(len(students) // 2).implode())
    return log.filter(first), log.filter(~first)


def _items(log):
    keys = [key for key in ("problem", "step") if key in log]
    return log.select(pl.struct(keys).rank("dense")).to_series().to_numpy()
