"""Products, quotients and exams on simulated children: python -m benchmarks.tutor_products"""

import argparse
import random
import time
from functools import cache
from statistics import fmean, median

import numpy as np

from beadtrace.soroban import (
    GRADES,
    SKILLS,
    Sum,
    kyu_exam,
)
from beadtrace.soroban import skills as ids
from beadtrace.tutor import History, Result, Tutor
from beadtrace.tutor.simulation.learners import make_learner

ALL = tuple(SKILLS)
MULTIPLYING = ALL[: ALL.index(ids.FACTOR_ZERO) + 1]
WEAKNESSES = {
    "a table": [ids.table_id(table) for table in range(2, 10)],
    "a rod slip": [ids.PRODUCT_ROD, ids.ONE_DIGIT_FACT, ids.FACTOR_ZERO],
    # Only the tens of a fact meet beads that are set, so a 9 is never added with a complement.
    "a complement, only inside products": [
        *map(ids.five_id, range(1, 5)),
        *map(ids.ten_id, range(2, 9)),
    ],
}
WITHIN, EARLIER_SUMS = 60, 150


class Child:
    """Has each skill at a level of its own, and may have one that works in sums alone.

    pace: seconds for each unit of load. care: the chance of keeping track, for each unit.
    """

    def __init__(self, levels, seed, weak_in_products=None, pace=0.7, care=1.0):
        self.mind, self.random = make_learner(seed=seed), random.Random(seed)
        self.levels, self.weak, self.pace, self.care = levels, weak_in_products or {}, pace, care

    def levels_in(self, terms):
        return self.levels if isinstance(terms, Sum) else self.levels | self.weak

    def chance(self, problem, support=0):
        levels = self.levels_in(problem.terms)
        factors = [self.care**problem.load, *(levels[skill] for skill in problem.skills)]
        return self.mind.effect.chance(factors, support)

    def seconds(self, problem):
        return (3 + self.pace * problem.load) * self.random.lognormvariate(0, 0.3)

    def answer(self, problem):
        """Half of the wrong answers are a typical slip of a skill that failed."""
        terms, levels = problem.terms, self.levels_in(problem.terms)
        right, self.mind.p = (
            self.random.random() < self.chance(problem, problem.support),
            levels.get,
        )
        given = terms.answer + (
            0 if right else self.mind._error(terms, tuple(sorted(problem.skills)))
        )
        return Result(terms, right, self.seconds(problem), given=given, support=problem.support)

    def passes(self, exam, seed):
        points = clock = 0
        for problem in paper(exam, seed):
            clock += self.seconds(problem)
            right = clock <= exam.time_limit and self.random.random() < self.chance(problem)
            points += right * exam.points(problem.terms)
        return points >= exam.pass_mark


@cache
def paper(exam, seed):
    return exam.generate(seed=seed)


def practise(child, tutor, history, count):
    for _ in range(count):
        history.append(result := child.answer(tutor.next_problem(history)))
        yield result


@cache
def at_sums(seed):
    """Give a child's levels, and their results from before they began to multiply."""
    draw = random.Random(seed)
    levels = {skill: draw.uniform(0.9, 1) for skill in ALL}
    return levels, list(practise(Child(levels, seed), Tutor(seed=seed), History(), EARLIER_SUMS))


def search(kind, seed):
    """Give the true weakness, the skills named in turn as weak and weakest, and the share right."""
    weak, (levels, earlier) = WEAKNESSES[kind][seed % len(WEAKNESSES[kind])], at_sums(seed)
    child = Child(levels, -seed, {weak: random.Random(-seed).uniform(0.05, 0.3)})
    tutor, history, named, right = Tutor(MULTIPLYING, seed=seed), History(earlier), [], []
    for result in practise(child, tutor, history, WITHIN):
        right.append(result.correct)
        lowest = min(tutor.mastery(history).values(), key=lambda known: known.p_correct)
        named += [lowest.skill] * lowest.weak
    return weak, named, fmean(right)


def weakness(seeds):
    print("| Hidden weakness | Named | Named first | Named last | Right |")
    for kind in WEAKNESSES:
        runs = [search(kind, seed) for seed in seeds]
        found = [(w in named, [w] == named[:1], [w] == named[-1:], ok) for w, named, ok in runs]
        print(f"| {kind} |", " | ".join(f"{share:.0%}" for share in np.mean(found, axis=0)), "|")


def forecast(seed, problems=300, sittings=100):
    """Give a child's forecast for a grade, and the share of many papers that they pass."""
    draw, exam = random.Random(seed), kyu_exam(GRADES[seed % len(GRADES)])
    lowest = draw.choice([0.8, 0.9, 0.95, 0.98])
    levels = {skill: draw.uniform(lowest, 1) for skill in ALL}
    levels |= {skill: draw.uniform(0.2, 0.7) for skill in draw.sample(ALL[6:], draw.randrange(3))}
    child = Child(levels, seed, None, draw.uniform(0.3, 1.5), 1 - draw.uniform(0, 0.003))
    tutor, history = Tutor(exam.skills, seed=seed), History()
    list(practise(child, tutor, history, problems))
    return tutor.readiness(history, exam.grade), fmean(
        child.passes(exam, n) for n in range(sittings)
    )


def passing(seeds):
    runs = [forecast(seed) for seed in seeds]
    print("| Forecast | Children | Mean forecast | Share that pass |")
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1.01), (0, 1.01)):
        if band := [(r.chance, share) for r, share in runs if low <= r.chance < high]:
            said, passed = np.mean(band, axis=0)
            print(f"| {low:.0%} to {min(high, 1):.0%} | {len(band)} | {said:.0%} | {passed:.0%} |")
    errors = [abs(ready.chance - share) for ready, share in runs]
    covered = fmean(r.low - 0.005 <= share <= r.high + 0.005 for r, share in runs)
    print(f"For one child: mean error {fmean(errors):.0%}, within 10 points for", end=" ")
    print(f"{fmean(error <= 0.1 for error in errors):.0%}, inside the interval for {covered:.0%}")


def speed(_):
    child, tutor, history = Child(dict.fromkeys(ALL, 0.95), 0), Tutor(ALL), History()
    list(practise(child, tutor, history, 700))
    seconds = []
    for _ in range(300):
        start = time.process_time()
        problem = tutor.next_problem(history)
        seconds.append(1000 * (time.process_time() - start))
        history.append(child.answer(problem))
    slow = np.quantile(seconds, 0.95)
    print(f"Next problem, all 50 skills: median {median(seconds):.1f} ms, 95% under {slow:.1f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (weakness, passing, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--children", type=int, default=100, help="in each group")
    parser.add_argument("--seed", type=int, default=10_000, help="the tutor was tuned on 0 to 99")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](range(arguments.seed, arguments.seed + arguments.children))
