"""What a workspace's students would need under another mastery rule, by simulation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.diagnosis.runs import opens_run
from beadtrace.auditing.diagnosis.sample import Sample
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import update
from beadtrace.models.histories import Bools, Floats, Ints

_SEQUENCES = 8_000  # Simulated students times KCs.
_HORIZON = 100  # Opportunities. Whoever needs more is taken never to finish.


@dataclass(frozen=True)
class Rule:
    """How a tutor decides that a student is done."""

    threshold: float
    max_problems: int | None
    bkt: BKT


class Outcome(NamedTuple):
    failure_rate: float | None  # None without a cap.
    problems: float
    attempts: float
    minutes: float | None
    unknown_share: float


class Forecast:
    """Students follow the fitted BKT; each rule meets the same students and the same answers.

    The log does not say how its tutor picks problems. So the simulated need is counted for an ideal
    choice, then stretched so that under the present rule students take as long as the log's did,
    rank for rank. Past the cap they go on finishing at the rate that the log shows just before it,
    so students who are stuck are not taken to be slow.
    """

    def __init__(
        self, sample: Sample, bkt: BKT, present: Rule, completed: Bools, failed: Bools, seed: int
    ) -> None:
        self._sample, self._present = sample, present
        rng = np.random.default_rng(seed)
        shape = int(np.clip(_SEQUENCES // len(sample.kcs), 200, 2_000)), len(sample.kcs)
        prior, learn, guess, slip, _ = self._rates(bkt)
        waiting = rng.geometric(learn.clip(1e-9), shape)
        self._learned_after = np.where(rng.random(shape) < prior, 0, waiting)
        self._meets = rng.random(shape) < [kc.students / sample.students for kc in sample.kcs]
        knows = np.arange(_HORIZON)[:, None, None] >= self._learned_after
        chance = np.where(knows, np.float32(1 - slip), np.float32(guess))
        self._answers = rng.random(knows.shape, np.float32) < chance
        self._best_beliefs: dict[int, Floats] = {}

        done = self._read_problems()[completed[sample.chosen]]
        failure_rate = failed.sum() / completed.sum()
        self._stretch = self._calibrate(
            done, failed[completed & sample.chosen], failure_rate, rng.random(shape[0])
        )

        attempts = np.bincount(sample.student)[completed[sample.chosen]].mean()
        unknown = []
        for kc in sample.kcs:
            practised = np.bincount(kc.student, minlength=sample.students)[completed[sample.chosen]]
            unknown.append((1 - prior[kc.id]) * (1 - learn[kc.id]) ** practised[practised > 0])
        self.as_logged = Outcome(
            failure_rate=float(failure_rate) if present.max_problems else None,
            problems=float(done.mean()),
            attempts=float(attempts),
            minutes=self._minutes(attempts),
            unknown_share=float(np.concatenate(unknown).sum() / max(sum(map(len, unknown)), 1)),
        )

        self._attempts_scale = 1.0
        if self.stops_at_mastery:
            self._attempts_scale = attempts / max(self.outcome(present).attempts, 1e-9)

    def outcome(self, rule: Rule) -> Outcome:
        """Under a tutor that stops at mastery, whether or not the log's own did."""
        opportunities = self._opportunities(rule)
        need = self._ideal_problems(opportunities) * self._stretch
        problems = np.minimum(np.ceil(need).clip(1), rule.max_problems or np.inf)
        given = np.round(opportunities * np.minimum(problems / need.clip(1e-9), 1)[:, None])
        attempts = self._attempts_scale * (
            self._attempts_a_problem * problems.mean()
            if self._attempts_a_problem
            else given.sum(axis=1).mean()
        )
        return Outcome(
            failure_rate=float((need > problems).mean()) if rule.max_problems else None,
            problems=float(problems.mean()),
            attempts=float(attempts),
            minutes=self._minutes(attempts),
            unknown_share=float((self._learned_after > given)[self._meets].mean()),
        )

    def _minutes(self, attempts: float) -> float | None:
        seconds = self._sample.seconds
        return None if seconds is None else float(attempts * np.nanmean(seconds) / 60)

    def _rates(self, bkt: BKT) -> Floats:
        rates = bkt.params_for(self._sample.histories)
        return np.transpose(rates.select("prior", "learn", "guess", "slip", "forget").to_numpy())

    def _opportunities(self, rule: Rule) -> Floats:
        """How many each student needs at each KC before the tutor first calls it mastered."""
        if id(rule.bkt) not in self._best_beliefs:
            prior, *rates = self._rates(rule.bkt).astype(np.float32)[:, :, None]
            beliefs = np.empty((_HORIZON, *self._meets.T.shape), np.float32)
            known, unknown = prior, 1 - prior
            for n, answers in enumerate(self._answers):
                beliefs[n] = np.maximum(known, beliefs[n - 1]) if n else known
                known, unknown = update(known, unknown, answers.T.astype(np.float32), *rates)
            self._best_beliefs[id(rule.bkt)] = beliefs
        short = self._best_beliefs[id(rule.bkt)] < rule.threshold
        return np.asarray(short.sum(axis=0, dtype=np.uint8).T * self._meets, float)

    def _read_problems(self) -> Ints:
        """Note what one problem holds, and return the number that each student did."""
        sample, cap = self._sample, self._present.max_problems
        self._yields = np.array([len(kc.attempts) for kc in sample.kcs]) / [
            opens_run(sample.visit[kc.attempts]).sum() for kc in sample.kcs
        ]
        done = np.bincount(sample.student[opens_run(sample.visit)])
        named = sample.has("problem") and not sample.histories.ordered_by_kc
        if named or (cap and done.max() <= cap and not sample.histories.ordered_by_kc):
            self._attempts_a_problem = len(sample) / done.sum()
            self._tags_a_problem = sample.tags_per_attempt.sum() / done.sum()
            return done
        # As in the failure rate, a cap then limits the opportunities at one KC.
        self._attempts_a_problem, self._tags_a_problem = 0.0, np.inf
        done = np.zeros_like(done)
        for kc in sample.kcs:
            np.maximum.at(done, kc.student, kc.opportunity + 1)
        return done

    def _ideal_problems(self, opportunities: Floats) -> Floats:
        slowest = (opportunities / self._yields).max(axis=1)
        overall = opportunities.sum(axis=1) / self._tags_a_problem
        return np.asarray(np.maximum(slowest, overall).clip(1))

    def _calibrate(self, done: Ints, failed: Bools, failure_rate: float, jitter: Floats) -> Floats:
        """How many problems each simulated student needs for one of an ideal tutor's."""
        cap = self._present.max_problems
        ideal = self._ideal_problems(self._opportunities(self._present))
        rank = (np.lexsort((jitter, ideal)).argsort() + 0.5) / len(ideal)
        passed = done[~failed].clip(max=cap) if cap else done
        passing = 1 - failure_rate if cap else 1.0
        simulated, at_cap = np.quantile(ideal + jitter, [passing / 2, passing]).tolist()
        alike = np.mean(done == np.median(done)) >= 1 - passing / 2
        self.stops_at_mastery = bool(
            len(passed) and np.median(passed) <= 2.5 * simulated and not alike
        )
        if not self.stops_at_mastery:
            # With no failures the log says only that nobody needed more than the cap.
            scale = cap / at_cap if cap and (passing < 1 or at_cap > cap) else 1
            return np.asarray(scale * (1 + jitter / ideal))
        need = np.quantile(passed, (rank / passing).clip(max=1), method="inverted_cdf") - jitter
        if cap and passing < 1:
            late = passed[passed > 0.75 * cap] - int(0.75 * cap)
            exposure = late.sum() + failed.sum() * (cap - int(0.75 * cap))
            finishing = np.clip(len(late) / max(exposure, 1), 0.002, 0.9)
            beyond = np.log((1 - rank) / (1 - passing)) / np.log1p(-finishing)
            need = np.where(rank > passing, cap + beyond, need)
        return np.asarray(need / ideal)
