"""Made-up BKT students, and slow routes to the truth that share no code with the model."""

from itertools import pairwise, product
from math import prod

import numpy as np
import polars as pl

import beadtrace as bt
from beadtrace.logs.schema import ALWAYS

RATES = ["prior", "learn", "guess", "slip", "forget"]
CHECK = {"prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}


def log_of(sequences, kc="A", workspace="all"):
    """A student for each sequence of answers."""
    rows = [
        {"student": f"s{student}", "correct": bool(answer), "kcs": [kc], "order": order}
        for student, answers in enumerate(sequences)
        for order, answer in enumerate(answers)
    ]
    return pl.DataFrame([row | {"workspace": workspace} for row in rows], ALWAYS)


def given_rates(**changes):
    return bt.BKT.from_params({"A": CHECK | changes})


def simulate(students, length, *, kc="A", seed=0, spread=0, **rates):
    """A rate is a number, or a function of (problem, previous problem, group), each 0 to 2."""
    rng, rates = np.random.default_rng(seed), CHECK | {"forget": 0} | rates
    problems, group = rng.integers(3, size=(length, students)), rng.integers(3, size=students)
    odds = np.exp(spread * rng.normal(size=students))

    def rate(name, t, odds=1):
        value = rates[name]
        if callable(value):
            value = value(problems[t], problems[t - 1] if t else None, group)
        return value * odds / (value * odds + 1 - value)

    known, answers = rng.random(students) < rate("prior", 0), []
    for t in range(length):
        chance = np.where(known, 1 - rate("slip", t, 1 / odds), rate("guess", t, odds))
        answers.append(rng.random(students) < chance)
        known = rng.random(students) < np.where(known, 1 - rate("forget", t), rate("learn", t))
    return pl.DataFrame(
        {
            "student": np.arange(students).repeat(length),
            "correct": np.ravel(answers, "F"),
            "order": np.tile(np.arange(length), students),
            "problem": problems.ravel("F"),
            "group": group.repeat(length),
        }
    ).with_columns(
        pl.col("student", "problem", "group").cast(pl.String),
        kcs=pl.lit([kc]),
        workspace=pl.lit("all"),
    )


def probability_over_all_paths(answers, prior, learn, guess, slip, forget=0):
    """Each rate but the prior is a number, or one for each answer."""
    learn, guess, slip, forget = (
        np.broadcast_to(rate, len(answers)) for rate in (learn, guess, slip, forget)
    )
    moves = [[[1 - up, up], [down, 1 - down]] for up, down in zip(learn, forget, strict=True)]
    emits = [[[1 - g, g], [s, 1 - s]] for g, s in zip(guess, slip, strict=True)]
    return sum(
        [1 - prior, prior][path[0]]
        * prod(moves[t][before][after] for t, (before, after) in enumerate(pairwise(path)))
        * prod(emits[t][state][int(answers[t])] for t, state in enumerate(path))
        for path in product((0, 1), repeat=len(answers))
    )


def brute_force_log_likelihood(log, *rates):
    """For a short log of one KC."""
    patterns = log.group_by("student").agg(pl.col("correct").sort_by("order"))["correct"]
    counted = patterns.value_counts().sort("correct").rows()
    return sum(n * np.log(probability_over_all_paths(answers, *rates)) for answers, n in counted)


def rates_of(model, row=0):
    return model.params.select(RATES).row(row)
