"""How often `study` names the curve family that generated a simulated class of 100.

    python -m benchmarks.study [CLASSES_PER_FAMILY]

The classes do not come from the fitted model: every class draws its own curves, ability is a
student's across KCs and shifts the logit of every answer, speeds are continuous, and half of the
classes stop practising a KC at mastery.
"""

import sys
from collections import Counter

import numpy as np
import polars as pl
from scipy.special import expit, logit

from beadtrace.models.histories import Histories
from beadtrace.study.curves.contest import compare_families
from beadtrace.study.curves.families import FAMILIES


def simulate_class(family, seed, students=100, kcs=8, opportunities=40):
    rng = np.random.default_rng(seed)
    practice = np.arange(opportunities)
    ability = rng.normal(0, 1, (students, 1, 1))
    speed = np.exp(0.2 * ability + rng.normal(0, 0.25, (students, kcs, 1)))
    halfway = rng.uniform(5, 14, (kcs, 1)) / speed  # Opportunities to get half of the way.
    if family == "hill":
        progress = 1 - 1 / (1 + ((practice + 1) / halfway) ** rng.uniform(2, 3))
    elif family == "power":
        progress = 1 - (practice + 1.0) ** (-rng.uniform(0.3, 0.8, (kcs, 1)) * speed)
    else:
        progress = 1 - 0.5 ** (practice / halfway)
    if family == "all-or-none":
        progress = progress > rng.random((students, kcs, 1))
    start, ceiling = rng.uniform(0.05, 0.35, (kcs, 1)), rng.uniform(0.88, 0.97)
    p_correct = expit(logit(start + (ceiling - start) * progress) + 0.4 * ability)
    correct = rng.random(p_correct.shape) < p_correct

    kept = np.ones_like(correct)
    if seed % 2:  # Mastery is six right in a row.
        streaks = np.lib.stride_tricks.sliding_window_view(correct, 6, axis=2).all(axis=3)
        kept[..., 6:] = ~np.maximum.accumulate(streaks, axis=2)[..., :-1]
    student, kc, opportunity = np.nonzero(kept)
    return pl.DataFrame({"student": student, "kc": kc, "correct": correct[kept]}).select(
        pl.format("simulated-{}", "student").alias("student"),
        "correct",
        kcs=pl.concat_list(pl.format("skill {}", "kc")),
        workspace=pl.lit("all"),
        order=pl.Series(opportunity * kcs + kc),
    )


def main(classes=25, first_seed=1000):
    for family in FAMILIES:
        contests = [
            compare_families(Histories(simulate_class(family, first_seed + number)))
            for number in range(classes)
        ]
        picks = Counter(contest.best for contest in contests)
        settled = [contest.best for contest in contests if contest.best and not contest.rivals]
        print(
            f"{family}: picked in {picks[family]} of {classes} simulated classes {dict(picks)}; "
            f"called settled in {len(settled)}, wrongly in {len(settled) - settled.count(family)}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
