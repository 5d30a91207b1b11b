"""Simulating students as they work through one workspace, problem by problem."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from beadtrace.auditing.simulation.design import Content, Design
from beadtrace.logs.schema import INCOMPLETE, MASTERED, PROMOTED, STATUSES
from beadtrace.models.bkt.step import MASTERY, p_correct, update
from beadtrace.models.histories import Bools, Ints

BANK_SIZE = 60
_CANDIDATES = 3  # The tutor serves the most useful of this many problems drawn from the bank.
_LEAVING_CHANCE = 0.006  # After each problem.
_GAMED_SHARE = 0.6  # Of a gaming student's steps.


@dataclass(frozen=True)
class Practice:
    """One workspace's simulated attempts, as arrays sorted by student. `status` is per student."""

    student: Ints
    problem: Ints
    step: Ints
    correct: Bools
    gamed: Bools
    refused: Bools  # Right, but marked wrong.
    status: Ints  # Indexes STATUSES.


def problem_bank(content: Content, rng: np.random.Generator) -> Bools:
    """Draw which steps each problem has, as a boolean array of (problems, steps)."""
    steps = len(content.steps)
    per_problem = min(steps, max(3, round(0.4 * steps)))
    bank: Bools = rng.permuted(np.tile(np.arange(steps) < per_problem, (BANK_SIZE, 1)), axis=1)
    for number, step in enumerate(content.steps):
        if step.follows is not None:
            bank[:, number] = bank[:, step.follows]
    bank[~bank.any(axis=1), 0] = True
    return bank


class _Students:
    """The simulated students' true abilities and knowledge, which the tutor cannot see."""

    def __init__(self, design: Design, content: Content, rng: np.random.Generator) -> None:
        self.content, self.rng = content, rng
        ability = design.ability * rng.standard_normal(design.students)
        prior, learn, guess, slip = logit(np.array(content.skills).T)[:, :, None]
        self.learn = expit(learn + ability)
        self.knows = rng.random(self.learn.shape) < expit(prior + ability)
        blocked = rng.random(design.students) < content.blocked_share
        self.knows[0, blocked] = False
        self.learn[0, blocked] = 0
        self.games = rng.random(design.students) < content.gaming_share

        skill = [step.skill for step in content.steps]
        ease = design.step_spread * rng.standard_normal((len(skill), 1)) + ability / 2
        self.guess, self.slip = expit(guess[skill] + ease), expit(slip[skill] - ease)
        self.last_outcome = np.zeros(ease.shape, dtype=bool)

    def attempt(self, number: int, who: Ints) -> tuple[Bools, Bools, Bools]:
        """Simulate some students' answers to one step, and let them learn from it.

        Returns whether each was marked right, gamed the step, and was right but marked wrong.
        """
        step = self.content.steps[number]
        answering, learning, gaming = self.rng.random((3, len(who)))
        knows = self.knows[step.skill, who]
        chance = p_correct(knows, ~knows, self.guess[number, who], self.slip[number, who])
        if step.follows is not None:
            repeat = self.content.repeat_chance
            chance = repeat * self.last_outcome[step.follows, who] + (1 - repeat) * chance
        gamed = self.games[who] & (gaming < _GAMED_SHARE)
        chance = np.where(gamed, 0.1, chance)
        correct = answering < chance * (1 - step.refused)
        self.knows[step.skill, who] = knows | (~gamed & (learning < self.learn[step.skill, who]))
        self.last_outcome[number, who] = correct
        return correct, gamed, ~correct & (answering < chance)


def practise(design: Design, content: Content, rng: np.random.Generator) -> Practice:
    """Simulate students under a BKT tutor, until each masters, quits or reaches the cap.

    Returns a `Practice` with every attempt, and how each student ended.
    """
    bank = problem_bank(content, rng)
    students = _Students(design, content, rng)
    credits = [[kc in step.kcs for kc in range(len(content.kcs))] for step in content.steps]
    covers = (bank @ np.array(credits)).astype(np.int8)  # (problems, KCs)
    known = np.tile([[rates.prior] for rates in content.kcs], design.students)
    unknown = 1 - known
    status = np.full(design.students, STATUSES.index(PROMOTED))
    working = np.arange(design.students)
    last_problem = np.full(design.students, -1)
    attempts = []

    for done in range(1, design.max_problems + 1):
        # Stepping on from the last problem means that none is served twice running.
        ahead = rng.integers(1, BANK_SIZE, (len(working), _CANDIDATES))
        candidates = (last_problem[working, None] + ahead) % BANK_SIZE
        usefulness = np.einsum("sck,ks->sc", covers[candidates], known[:, working] < MASTERY)
        last_problem[working] = problem = candidates[np.arange(len(working)), usefulness.argmax(1)]
        for number, step in enumerate(content.steps):
            who = working[bank[problem, number]]
            correct, *manner = students.attempt(number, who)
            attempts.append((who, last_problem[who], np.full(len(who), number), correct, *manner))
            for kc in step.kcs:
                _, learn, guess, slip = content.kcs[kc]
                known[kc, who], unknown[kc, who] = update(
                    known[kc, who], unknown[kc, who], correct, learn, guess, slip
                )
        mastered = (known[:, working] >= MASTERY).all(axis=0)
        mastered &= done >= min(content.min_problems, design.max_problems)
        leaving = (rng.random(len(working)) < _LEAVING_CHANCE) & (done < design.max_problems)
        status[working[leaving]] = STATUSES.index(INCOMPLETE)
        status[working[mastered]] = STATUSES.index(MASTERED)
        working = working[~mastered & ~leaving]

    student, *others = map(np.concatenate, zip(*attempts, strict=True))
    by_student = np.argsort(student.astype(np.min_scalar_type(design.students)), kind="stable")
    problem, step_number, correct, gamed, refused = (column[by_student] for column in others)
    return Practice(student[by_student], problem, step_number, correct, gamed, refused, status)
