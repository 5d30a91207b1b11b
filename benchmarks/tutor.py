"""The tutor on simulated children: python -m benchmarks.tutor [speed] [planner] [priors]"""

import argparse
import statistics
import time
from dataclasses import replace
from itertools import islice

import numpy as np

from beadtrace.soroban import SKILLS
from beadtrace.tutor import History, Tutor, fit_priors
from beadtrace.tutor.fitting import FIRST_ANSWERS
from beadtrace.tutor.simulation.experiments import (
    TWELVE_SKILLS,
    compare,
    estimate_accuracy,
    gap_anywhere,
)
from beadtrace.tutor.simulation.journeys import ORACLE, Setting, practise
from beadtrace.tutor.simulation.learners import PROFILES, make_learner

ALL = tuple(SKILLS)
WAYS = {
    f"planner, {'live' if live else 'by session'}{', typed' if typed else ''}": Setting(
        "planner", live=live, typed=typed
    )
    for live in (True, False)
    for typed in (False, True)
}


def results_of(learner, skills, policy, seed, count):
    return list(islice(practise(learner, skills, Setting(policy), seed, History()), count))


def milliseconds(call, results, repeats):
    """The median, from a plain list, so that nothing is remembered between calls."""
    call(results)
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call(results)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def speed(_):
    print("| Call, all 34 skills | Results | planner, ms | adaptive-bkt, ms |\n|---|---|---|---|")
    tutors = [Tutor(ALL, policy) for policy in ("planner", "adaptive-bkt")]
    # The published policies set problems with the most skills, which are the slowest to replay.
    results = results_of(make_learner(weak=ALL[20:21]), ALL, "classic", 0, 10_000) * 10
    for call, sizes in (
        ("mastery", (100, 1000, 10_000, 100_000)),
        ("next_problem", (1000,)),
        ("plan", (1000,)),
    ):
        for size in sizes:
            cells = [
                milliseconds(getattr(tutor, call), results[:size], 5 + 20_000 // size)
                for tutor in tutors
            ]
            print(f"| `{call}` | {size:,} | {cells[0]:.2f} | {cells[1]:.2f} |")


def planner(seeds):
    """Every way of calling the planner, on the same children."""
    cases = [
        ((), gap_anywhere(4 * number + index, profile)[1])
        for number in range(seeds)
        for index, profile in enumerate(PROFILES)
    ]
    settings = {name: Setting(name) for name in ("adaptive-bkt", ORACLE)} | WAYS
    settings["planner, live, gentle"] = replace(WAYS["planner, live"], min_success=0.5)
    print(f"{len(cases)} simulated children")
    print("| Policy | Problems to 80% | x adaptive-bkt | x oracle | Fatigue | Accuracy |")
    for row in compare("planner", cases, settings).iter_rows(named=True):
        ratios = " | ".join(
            f"{row[name]:.2f} ({row[name + '_low']:.2f}-{row[name + '_high']:.2f})"
            for name in ("vs_baseline", "vs_oracle")
        )
        effort = f"{row['fatigue']:,.0f} | {row['accuracy']:.0%}"
        print(f"| {row['setting']} | {row['to_80']:.0f} | {ratios} | {effort} |")
    print("\n| Children | Policy | Correlation | Within a child | RMSE | Covered |")
    for group, name, _, *figures in estimate_accuracy(WAYS, range(seeds * 2 // 3)).iter_rows():
        print(f"| {group} | {name} | " + " | ".join(f"{value:.2f}" for value in figures) + " |")


def priors(_):
    """Fit on 60 children, then score the first answers of 200 new ones."""
    tens = TWELVE_SKILLS[8:]
    populations = {
        "weak at every five complement": {"weak": TWELVE_SKILLS[3:8]},
        "slow, new to tens": {"weak": tens, "profile": "slow"},
        "quick beginners": {"weak": TWELVE_SKILLS, "profile": "benchmark"},
    }
    print("| Simulated children | Adopted | Default | Fitted | Gain, 95% interval |")
    for name, traits in populations.items():
        children = [
            results_of(make_learner(seed=seed, **traits), TWELVE_SKILLS, "planner", seed, count)
            for seed, count in enumerate([100] * 60 + [FIRST_ANSWERS] * 200)
        ]
        fit = fit_priors(children[:60])
        before, after = (
            np.array([log_loss(Tutor(TWELVE_SKILLS, priors=used), new) for new in children[60:]])
            for used in (None, fit.priors)
        )
        gain, margin = np.mean(before - after), 1.96 * np.std(before - after) / len(before) ** 0.5
        figures = f"{before.mean():.3f} | {after.mean():.3f} | {gain:.3f} +- {margin:.3f}"
        print(f"| {name} | {'yes' if fit.adopt else 'no'} | {figures} |")


def log_loss(tutor, results):
    chances = np.array([explanation.predicted for explanation in tutor.explain(results)])
    return -np.log(np.where([result.correct for result in results], chances, 1 - chances)).mean()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, planner, priors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=30, help="children of each profile")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.seeds)
