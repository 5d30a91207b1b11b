"""Running fitted rates along students' answers."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.models.bkt.classes import SlotRates, Slots
from beadtrace.models.bkt.compiled_step import p_correct, posterior, score_likelihoods, transition
from beadtrace.models.bkt.rates import FORGET, GUESS, LEARN, MARGIN, PRIOR, SLIP, by_level, possible
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.parallel import map_ranges


class Trace(NamedTuple):
    """BKT's values for each tag (one KC of one attempt), aligned with `Histories.kcs.ids`."""

    before: Floats  # P(known) before the answer.
    after: Floats  # P(known) after the answer and the learning that follows it.
    p_correct: Floats  # Predicted before the answer.


class _Inputs(NamedTuple):
    """A log's answers and the rates to run along them, as arrays for the kernel."""

    tag_starts: Ints  # Empty where each attempt has one KC.
    correct: Bools
    scores: Floats  # Empty where each answer is simply right or wrong.
    slots: tuple[Ints, Ints, Ints, Ints]  # The first four arrays of `Slots`.
    rates: Floats  # (slot, rate, level of ability)
    shares: Floats  # Each level's prior share of students.
    by_first_answer: bool


class _Student(NamedTuple):
    """What the kernel believes of the student whose answers it is following."""

    last_run: Ints  # For each KC, the last student who met it. Anyone else starts from its prior.
    beliefs: Floats  # (KC, level of ability, known or unknown)
    ability: Floats  # Each level's posterior share, and the likelihood that it gave this attempt.


def trace(
    histories: Histories, slots: Slots, rates: SlotRates, jobs: int | None, *, states: bool
) -> Trace:
    """Run BKT along each student's answers, and return a `Trace` of every KC of every attempt.

    It has P(correct), and P(known) before and after the answer. The two arrays of P(known) are
    empty unless `states` is true.
    """
    traced = Trace(*(np.empty(len(slots.kcs) * wanted) for wanted in (states, states, True)))
    inputs, starts = _inputs(histories, slots, rates), histories.sequence_starts

    def trace_range(first: int, last: int) -> None:
        _trace(starts[first : last + 1], inputs, _new_student(slots, inputs), traced)

    map_ranges(trace_range, starts, jobs)
    return traced


def endings(
    histories: Histories, slots: Slots, rates: SlotRates
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Run BKT over each student's answers, and yield a tuple of three arrays for each student.

    They are the ids of the KCs practised, the final beliefs as (KC, level of ability, known or
    unknown), and the posterior probability of each level of ability.
    """
    inputs = _inputs(histories, slots, rates)
    student = _new_student(slots, inputs)
    unused = Trace(np.empty(0), np.empty(0), np.empty(len(slots.kcs)))
    for run, (first, last) in enumerate(pairwise(slots.run_starts)):
        bounds, kcs = histories.sequence_starts[run : run + 2], np.unique(slots.kcs[first:last])
        student.last_run[kcs] = -1
        _trace(bounds, inputs, student, unused)
        yield kcs, student.beliefs[kcs], student.ability[0].copy()


def _inputs(histories: Histories, slots: Slots, rates: SlotRates) -> _Inputs:
    levels, shares = by_level(possible(rates.rates), rates.spread)
    tag_starts = np.empty(0, np.int64) if histories.one_kc_each else histories.kcs.starts
    outcomes = histories.correct, np.empty(0) if histories.is_binary else histories.scores
    return _Inputs(tag_starts, *outcomes, slots[:4], levels, shares, slots.by_first_answer)


def _new_student(slots: Slots, inputs: _Inputs) -> _Student:
    kcs, levels = slots.names.height, len(inputs.shares)
    return _Student(np.full(kcs, -1), np.empty((kcs, levels, 2)), np.empty((2, levels)))


@kernel
def _trace(run_starts: Ints, inputs: _Inputs, student: _Student, traced: Trace) -> None:
    """Run BKT along each student's attempts, and fill in its values for each KC of each attempt.

    `traced` gets P(correct) and, unless its arrays for that are empty, P(known).
    """
    tag_starts, correct, scores, slots, rates, shares, by_first_answer = inputs
    kcs, priors, transitions, emissions = slots
    last_run, beliefs, ability = student
    before, after, chances = traced
    levels = len(shares)
    for run in range(len(run_starts) - 1):
        for level in range(levels):
            ability[0, level], ability[1, level] = shares[level], 0.0
        for attempt in range(np.uint64(run_starts[run]), np.uint64(run_starts[run + 1])):
            first, last = np.uint64(attempt), np.uint64(attempt) + np.uint64(1)
            if len(tag_starts):
                first, last = np.uint64(tag_starts[first]), np.uint64(tag_starts[last])
            score = scores[attempt] if len(scores) else 1.0 * correct[attempt]
            for tag in range(first, last):
                kc = np.uint32(kcs[tag])
                emission, moving = np.uint32(emissions[tag]), np.uint32(transitions[tag])
                opening = last_run[kc] != run
                last_run[kc] = run
                mean_known = mean_correct = 0.0
                for level in range(levels):
                    guess, slip = rates[emission, GUESS, level], rates[emission, SLIP, level]
                    known, unknown = beliefs[kc, level, 0], beliefs[kc, level, 1]
                    if opening:
                        known = rates[kcs[tag] if by_first_answer else priors[tag], PRIOR, level]
                        unknown = 1 - known
                    chance = p_correct(known, unknown, guess, slip)
                    mean_known += ability[0, level] * known
                    mean_correct += ability[0, level] * chance
                    if_known, if_unknown = score_likelihoods(score, guess, slip)
                    if levels > 1:
                        ability[1, level] += known * if_known + unknown * if_unknown
                    known, unknown = posterior(known, unknown, if_known, if_unknown)
                    if opening and by_first_answer:
                        known = rates[priors[tag], PRIOR, level]
                        unknown = 1 - known
                    learn, forget = rates[moving, LEARN, level], rates[moving, FORGET, level]
                    known, unknown = transition(known, unknown, learn, forget)
                    beliefs[kc, level, 0], beliefs[kc, level, 1] = known, unknown
                chances[tag] = mean_correct
                if len(before):
                    before[tag], after[tag] = min(mean_known, 1.0), min(known, 1.0)
            if levels > 1 and last > first:
                total = 0.0
                for level in range(levels):
                    total += ability[0, level] * ability[1, level]
                for level in range(levels):
                    share = ability[0, level] * ability[1, level] / total
                    ability[0, level], ability[1, level] = max(share, MARGIN**2), 0.0
                for tag in range(first, last if len(after) else first):
                    mean_known = 0.0
                    for level in range(levels):
                        mean_known += ability[0, level] * beliefs[kcs[tag], level, 0]
                    after[tag] = min(mean_known, 1.0)
