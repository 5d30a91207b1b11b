"""How well can anyone know a child from 200 answers? python -m benchmarks.tutor_observer

The simulated children have twelve skills, each fixed at a random level. The ideal observer knows
how they are drawn and what support does, and gives each skill's exact posterior mean. It is scored
on the answers to the planner's problems, and on problems that it chooses only to measure.
"""

import argparse
from itertools import islice

import numpy as np
from numba import njit

from beadtrace.soroban.aiming import skill_sets
from beadtrace.soroban.skills import INDEX, mask_of
from beadtrace.tutor import History
from beadtrace.tutor.history import flags_of
from beadtrace.tutor.simulation.experiments import TWELVE_SKILLS
from beadtrace.tutor.simulation.journeys import Setting, practise
from beadtrace.tutor.simulation.learners import (
    PROFILES,
    SupportEffect,
    Unchanging,
    make_uneven_learner,
)

ANSWERS, SWEEPS, BURN_IN = 200, 1200, 200
LOWEST, HIGHEST = Unchanging.lowest, Unchanging.lowest + Unchanging.span
LIFTS = np.array([0, *SupportEffect().lifts])
COLUMNS = [INDEX[skill] for skill in TWELVE_SKILLS]


@njit
def likelihood(all_work, right, lift, bonus):
    chance = min(max(lift + (1 - lift) * all_work + bonus, 0.02), 0.98)
    return chance if right else 1 - chance


@njit
def posterior_mean(uses, right, lift, bonus):
    """Sample the skills' joint posterior by Metropolis steps that propose from the prior."""
    np.random.seed(0)  # noqa: NPY002
    n_answers, n_skills = uses.shape
    levels, total, all_work = np.full(n_skills, 0.5), np.zeros(n_skills), 0.5 ** uses.sum(axis=1)
    for sweep in range(SWEEPS):
        for skill in range(n_skills):
            change, odds = np.random.uniform(LOWEST, HIGHEST) / levels[skill], 1.0  # noqa: NPY002
            for i in range(n_answers):
                if uses[i, skill]:
                    odds *= likelihood(all_work[i] * change, right[i], lift[i], bonus[i])
                    odds /= likelihood(all_work[i], right[i], lift[i], bonus[i])
            if np.random.random() < odds:  # noqa: NPY002
                levels[skill] *= change
                all_work[uses[:, skill]] *= change
        total += levels * (sweep >= BURN_IN)
    return total / (SWEEPS - BURN_IN)


def child(seed):
    profile = list(PROFILES)[seed % len(PROFILES)]
    learner = make_uneven_learner(TWELVE_SKILLS, "all unchanging", profile, seed)
    return learner, np.array([learner.p(skill) for skill in TWELVE_SKILLS])


def under_the_planner(seed):
    """Give the truth, the planner's estimates, the observer's, and the share right."""
    (learner, truth), setting, history = child(seed), Setting("planner", live=True), History()
    results = list(islice(practise(learner, TWELVE_SKILLS, setting, seed, history), ANSWERS))
    mastery, right = setting.tutor(TWELVE_SKILLS, seed).mastery(history), history.rows["correct"]
    lift = LIFTS[[result.support for result in results]]
    bonus = learner.profile.help_bonus * np.array([result.asked for result in results])
    ideal = posterior_mean(flags_of(history.rows["skills"])[:, COLUMNS], right > 0, lift, bonus)
    return truth, [mastery[skill].p_correct for skill in TWELVE_SKILLS], ideal, right.mean()


def measured(seed, goal):
    """Give the truth, the observer's estimates and the share right, when it sets the problems.

    Each problem is the one that removes the most variance, less a price on a miss that holds the
    share right at `goal`. That is greedy, so a search further ahead could do a little better.
    """
    truth, rng, grid = child(seed)[1], np.random.default_rng(seed), np.linspace(LOWEST, HIGHEST, 24)
    sets = flags_of(skill_sets(mask_of(TWELVE_SKILLS)))[:, COLUMNS]
    beliefs, lifts = np.full((len(truth), len(grid)), 1 / len(grid)), LIFTS[:, None]
    answers, credit = [], 0.0
    for _ in range(ANSWERS):
        mean = beliefs @ grid
        all_work, doubt = np.exp(sets @ np.log(mean)), sets @ (beliefs @ grid**2 / mean - mean) ** 2
        chance = lifts + (1 - lifts) * all_work
        information = (chance - lifts) ** 2 * doubt / (chance * (1 - chance))
        score = information / information.max() + (goal > 0) * np.exp(-credit / 2) * chance
        support, chosen = np.unravel_index(score.argmax(), score.shape)
        uses, lift = sets[chosen], LIFTS[support]
        right = rng.random() < likelihood(truth[uses].prod(), True, lift, 0.0)
        if_level = lift + (1 - lift) * all_work[chosen] / mean[uses, None] * grid
        beliefs[uses] *= if_level if right else 1 - if_level
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        credit += right - goal
        answers.append((uses, right, lift))
    uses, right, lift = map(np.array, zip(*answers, strict=True))
    return truth, posterior_mean(uses, right, lift, np.zeros(ANSWERS)), right.mean()


def print_row(name, truth, estimates, right):
    correlation = np.corrcoef(np.ravel(truth), np.ravel(estimates))[0, 1]
    print(f"| {name} | {np.mean(right):.0%} | {min(right):.0%} | {correlation:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--children", type=int, default=48)
    seeds = range(20_000, 20_000 + parser.parse_args().children)  # Those of `tutor estimates`.
    print("| Problems from | Estimates from | Right | Least right | Correlation |")
    truth, estimates, ideal, right = zip(*map(under_the_planner, seeds), strict=True)
    print_row("the planner | the planner", truth, estimates, right)
    print_row("the planner | the observer", truth, ideal, right)
    for goal in (0.75, 0.5, 0):
        runs = zip(*(measured(seed, goal) for seed in seeds), strict=True)
        print_row("the observer | the observer", *runs)
