"""What a workspace's students would need under another mastery rule, by simulation."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.runs import opens_run
from beadtrace.auditing.detectors.sample import Sample
from beadtrace.auditing.stopping.stopping import stop_at_mastery
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import update
from beadtrace.models.histories import Bools, Floats, Ints

_SEQUENCES = 8_000  # Simulated students times KCs.
_HORIZON = 100  # Opportunities. Whoever needs more is taken never to finish.
# A tutor does not stop at mastery if this share of its practice, or of its students, go past it.
_OVERRUN = 0.2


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


class _Course(NamedTuple):
    """How the log's students who finished went through the workspace, as logged or cut short."""

    problems: Ints
    failed: Bools
    failure_rate: float
    attempts: float
    unknown_share: float


class _Calibration(NamedTuple):
    """What turns the simulation under the present threshold and cap into a `_Course`."""

    stretch: Floats  # The problems that each simulated student needs for one of an ideal tutor's.
    attempts: float = 1.0
    unknown_simulated: float = 0.0
    unknown_logged: float = 0.0

    def unknown_share(self, simulated: float, capped: bool) -> float:
        """The log's share, moved as the simulation moves. Harm is never scaled down."""
        base, logged = self.unknown_simulated, self.unknown_logged
        scale = logged / base if base else 1.0
        if not capped:  # What the log has in excess was left by students who stopped early.
            scale = min(scale, 1)
        return min(logged + (simulated - base) * (max(scale, 1) if simulated > base else scale), 1)


class Forecast:
    """Students follow the fitted BKT; each rule meets the same students and the same answers.

    The log does not say how its tutor picks problems. So the simulated need is counted for an ideal
    choice, then stretched so that under the present rule students take as long as the log's did,
    rank for rank. Past the cap they go on finishing at the rate that the log shows just before it,
    so students who are stuck are not taken to be slow. What is left unknown starts from the fitted
    model's belief in each real student on leaving; the simulation says only how that changes.

    Where a rule's parameters would have let students go much sooner, the log is first cut there.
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
        self._jitter = rng.random(shape[0])
        self._best_beliefs: dict[int, Floats] = {}

        self._completed, self._failed = completed[sample.chosen], failed[sample.chosen]
        self._doubt = 1 - bkt.trace(sample.histories).after
        self._read_problems()
        self._logged = logged = self._course(np.ones(len(sample), bool), self._failed)._replace(
            failure_rate=float(failed.sum() / completed.sum())
        )
        self.as_logged = Outcome(
            failure_rate=logged.failure_rate if present.max_problems else None,
            problems=float(logged.problems.mean()),
            attempts=logged.attempts,
            minutes=self._minutes(logged.attempts),
            unknown_share=logged.unknown_share,
        )

        cut = self._cut_short(present.bkt)
        self.stops_at_mastery = cut is None
        self._usual = self._calibrate(present.bkt, cut or logged)
        self._calibrations = {id(present.bkt): self._usual}

    def outcome(self, rule: Rule) -> Outcome:
        """Under a tutor that stops at mastery, whether or not the log's own did."""
        if id(rule.bkt) not in self._calibrations:
            options = [self._usual]
            if cut := self._cut_short(rule.bkt):
                options.append(self._calibrate(rule.bkt, cut))
            # Both run long: one keeps the old tutor's doubts, and one its choice of problems.
            as_now = replace(self._present, bkt=rule.bkt)
            self._calibrations[id(rule.bkt)] = min(
                options, key=lambda option: self._simulate(as_now, option).attempts
            )
        return self._simulate(rule, self._calibrations[id(rule.bkt)])

    def _simulate(self, rule: Rule, calibration: _Calibration) -> Outcome:
        opportunities = self._opportunities(rule)
        need = self._ideal_problems(opportunities) * calibration.stretch
        problems = np.minimum(np.ceil(need).clip(1), rule.max_problems or np.inf)
        given = opportunities * np.minimum(problems / need.clip(1e-9), 1)[:, None]
        attempts = calibration.attempts * (
            self._attempts_a_problem * problems.mean()
            if self._attempts_a_problem
            else given.sum(axis=1).mean()
        )
        if self._attempts_a_problem:
            # A problem gives practice on all of its KCs, whichever one it was served for.
            given = np.maximum(given, problems[:, None] * self._shares)
        unknown = (self._learned_after - given).clip(0, 1)[self._meets].mean()
        return Outcome(
            failure_rate=float((need > problems).mean()) if rule.max_problems else None,
            problems=float(problems.mean()),
            attempts=float(attempts),
            minutes=self._minutes(attempts),
            unknown_share=calibration.unknown_share(
                float(unknown), bool(self._present.max_problems)
            ),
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

    def _read_problems(self) -> None:
        """Note what one problem holds."""
        sample, cap = self._sample, self._present.max_problems
        tags = np.array([len(kc.attempts) for kc in sample.kcs])
        self._yields = tags / [opens_run(sample.visit[kc.attempts]).sum() for kc in sample.kcs]
        done = np.bincount(sample.student[opens_run(sample.visit)])
        named = sample.has("problem") or (cap and done.max() <= cap)
        if named and not sample.histories.ordered_by_kc:
            self._attempts_a_problem = len(sample) / done.sum()
            self._tags_a_problem = tags.sum() / done.sum()
            self._shares = tags / [done[kc.student[kc.opportunity == 0]].sum() for kc in sample.kcs]
        else:  # As in the failure rate, a cap then limits the opportunities at one KC.
            self._attempts_a_problem, self._tags_a_problem = 0.0, np.inf

    def _course(self, served: Bools, failed: Bools) -> _Course:
        sample, completed = self._sample, self._completed
        done, doubts = np.zeros(sample.students, np.intp), []
        for kc in sample.kcs:
            rows = np.flatnonzero(served[kc.attempts] & completed[kc.student])
            last = rows[np.roll(opens_run(kc.student[rows]), -1)]
            doubts.append(self._doubt[kc.tags[last]])
            np.maximum.at(done, kc.student[last], kc.opportunity[last] + 1)
        if self._attempts_a_problem:
            done = np.bincount(sample.student[opens_run(sample.visit) & served])
        return _Course(
            problems=done[completed],
            failed=failed[completed],
            failure_rate=float(failed[completed].mean()),
            attempts=float(np.bincount(sample.student, served)[completed].mean()),
            unknown_share=float(sum(map(np.sum, doubts)) / max(sum(map(len, doubts)), 1)),
        )

    def _cut_short(self, bkt: BKT) -> _Course | None:
        """The log under a tutor with these parameters, if that would have stopped much sooner."""
        before, after, _ = bkt.trace(self._sample.histories)
        served, mastered = stop_at_mastery(self._sample, before, after, self._present.threshold)
        cut, logged = self._course(served, self._failed & ~mastered), self._logged
        passed = logged.problems[~logged.failed]
        fixed_length = len(passed) > 0 and np.bincount(passed).max() >= (1 - _OVERRUN) * len(passed)
        sooner = cut.attempts < (1 if fixed_length else 1 - _OVERRUN) * logged.attempts
        return cut if sooner or cut.failure_rate <= logged.failure_rate - _OVERRUN else None

    def _ideal_problems(self, opportunities: Floats) -> Floats:
        slowest = (opportunities / self._yields).max(axis=1)
        overall = opportunities.sum(axis=1) / self._tags_a_problem
        return np.asarray(np.maximum(slowest, overall).clip(1))

    def _calibrate(self, bkt: BKT, course: _Course) -> _Calibration:
        rule = replace(self._present, bkt=bkt)
        stretch = self._need(rule, course) / self._ideal_problems(self._opportunities(rule))
        raw = self._simulate(rule, _Calibration(stretch))
        return _Calibration(
            stretch,
            attempts=course.attempts / max(raw.attempts, 1e-9),
            unknown_simulated=raw.unknown_share,
            unknown_logged=course.unknown_share,
        )

    def _need(self, rule: Rule, course: _Course) -> Floats:
        """How many problems each simulated student needs: those of the real one of that rank."""
        cap, jitter = rule.max_problems, self._jitter
        ideal = self._ideal_problems(self._opportunities(rule))
        rank = (np.lexsort((jitter, ideal)).argsort() + 0.5) / len(ideal)
        passed = course.problems[~course.failed].clip(max=cap) if cap else course.problems
        passing = 1 - course.failure_rate if cap else 1.0
        need = np.zeros(len(rank))
        if len(passed):
            within = (rank / passing).clip(max=1)
            need = np.quantile(passed, within, method="inverted_cdf") - jitter
        if cap and passing < 1:
            late = passed[passed > 0.75 * cap] - int(0.75 * cap)
            exposure = late.sum() + course.failed.sum() * (cap - int(0.75 * cap))
            finishing = np.clip(len(late) / max(exposure, 1), 0.002, 0.9)
            beyond = np.log((1 - rank) / (1 - passing)) / np.log1p(-finishing)
            need = np.where(rank > passing, cap + beyond, need)
        return need
