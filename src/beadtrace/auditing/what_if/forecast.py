"""Forecasting, by simulation, how a workspace's students would fare under another stopping rule."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.evidence.answers import Answers
from beadtrace.auditing.evidence.fitted import FittedWorkspace
from beadtrace.auditing.evidence.rates import stopping_figures
from beadtrace.auditing.stopping.inference import student_sample
from beadtrace.auditing.stopping.replay import Replay, rates_of
from beadtrace.auditing.stopping.rule import Outcome, StoppingRule, Streak
from beadtrace.auditing.stopping.stop_model import MOST_KCS
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import update
from beadtrace.models.histories import Bools, Floats, Ints

FURTHEST_CAP = 1.6  # Times the present one. Beyond that the log says too little.
_STUDENTS = 2_000  # The most that are replayed or simulated.
_HORIZON = 80  # Opportunities. Whoever needs more is taken never to finish.
_FADING = 0.5  # The power of the problem number by which a steady pace of finishing falls.


class Prediction(NamedTuple):
    """The forecast under one stopping rule: failure and quit rates, and mean practice."""

    failure_rate: float | None  # None without a cap.
    quit_rate: float | None  # None where the log cannot show who quit.
    problems: float
    attempts: float
    minutes: float | None
    unknown_share: float | None  # None where the fit to the answers is degenerate.


class Forecast:
    """Forecasts a workspace's failing, quitting and practice under other stopping rules.

    Simulated students follow the BKT fitted to the log, and give the same answers under every rule.
    The log does not say how its tutor picks problems. So the problems that a student needs are
    counted for an ideal choice, and then stretched so that under the present rule they match the
    log's, quantile for quantile. Each figure starts from the log's own, and the simulation says
    only how it changes.
    """

    def __init__(self, workspace: FittedWorkspace) -> None:
        sample, chosen = student_sample(workspace.histories, _STUDENTS)
        self.workspace, self._logged = workspace, (logged := stopping_figures(workspace))
        self._failing, self._quitting = logged["failure_rate"], logged.get("quit_rate", 0)
        self._replay, self._outcomes = Replay(sample, workspace.rule), workspace.outcomes[chosen]
        (student, kc, last), decisions = self._replay.last_tags(), self._replay.decisions

        # The most practised KCs stand for all. Note how often each comes in one problem.
        self._kcs = kcs = np.argsort(-np.bincount(sample.kcs.ids), kind="stable")[:MOST_KCS]
        tags, kinds = np.bincount(sample.kcs.ids)[kcs], sample.kcs.names.height
        met = np.bincount(kc, minlength=kinds)[kcs]
        pairs = np.sort(sample.per_tag(decisions.of_attempt) * kinds + sample.kcs.ids)
        problem_kcs = pairs[np.diff(pairs, prepend=-1) > 0]  # Six times as fast as np.unique.
        self._yields = tags / np.bincount(problem_kcs % kinds)[kcs]  # In a problem that has the KC.
        self._shares = tags / np.bincount(kc, decisions.done[student], kinds)[kcs].clip(1)
        self._tags_a_problem = tags.sum() / len(decisions)

        rng = np.random.default_rng(workspace.settings.seed)
        prior, learn, guess, slip, _ = rates_of(workspace.bkt, sample)[kcs].T[:, :, None]
        shape = len(kcs), int(_STUDENTS / np.sqrt(len(kcs)))
        self._learned_after = rng.geometric(learn.clip(1e-9), shape) * (rng.random(shape) >= prior)
        # Those who quit before meeting a KC would have met it.
        self._meets = rng.random(shape) < (met / met.max())[:, None]
        knows = np.arange(_HORIZON)[:, None, None] >= self._learned_after
        self._answers = rng.random(knows.shape, np.float32) < np.where(knows, 1 - slip, guess)
        self._levels: dict[object, Floats] = {}

        finished = workspace.completed[chosen][student]
        p_unknown = 1 - workspace.bkt.trace(sample).after[last[finished]]
        # With a guess or slip above one half, the fit's "known" is not knowledge.
        degenerate = 2 * self._shares @ (np.maximum(guess, slip) > 0.5) >= self._shares.sum()
        self.unknown_share = float(p_unknown.mean()) if len(p_unknown) and not degenerate else None
        seconds = Answers(sample).seconds
        self._seconds = None if seconds is None else float(np.nanmean(seconds))
        _, ideal = self._need(workspace.rule)
        self._stretch = self._matched_to_the_log(ideal, rng.random(len(ideal))) / ideal
        self._problems_now = _served(self._stretch * ideal, workspace.rule)
        self._now = self._simulate(workspace.rule)

    def under(self, rule: StoppingRule) -> Prediction:
        """Forecast failing, quitting and practice under a rule, and return them as a `Prediction`.

        The present rule gives the log's own figures.
        """
        failing_now, problems_now, unknown_now = self._now
        failing, problems, unknown = self._simulate(rule)
        longer, staying, now = problems / problems_now, 1 - self._quitting, self._replay.rule
        figures = [self._failing + failing - failing_now, 1 - staying**longer, longer]
        is_alike = rule.bkt is now.bkt and rule.streak is now.streak
        if is_alike and rule.bar < now.bar:
            # The replay is exact for one sequence of answers. Otherwise it is an upper bound, since
            # the tutor would have turned to other KCs sooner.
            exact = len(self._kcs) == 1 or now.streak in (Streak.ANSWERS, Streak.PROBLEMS)
            replayed = self._replayed(rule, failing, problems)
            figures = replayed if exact else list(map(min, figures, replayed))
            *_, unknown = self._simulate(rule, shortened=figures[2] / longer)
        failing, quitting, longer = np.clip(figures, 0, [1, 1, np.inf]).tolist()
        attempts = longer * len(self.workspace.histories) / len(self.workspace.problems)
        # Gains scale with what the log has to gain. Harm is never scaled down.
        logged = self.unknown_share
        scale = max((logged or 0) / (unknown_now or 1), unknown > unknown_now)
        return Prediction(
            failure_rate=failing if rule.max_problems else None,
            quit_rate=quitting if "quit_rate" in self._logged else None,
            problems=longer * float(self.workspace.problems.mean()),
            attempts=attempts,
            minutes=self._seconds and attempts * self._seconds / 60,
            unknown_share=logged and min(logged + scale * (unknown - unknown_now), 1),
        )

    def _replayed(self, rule: StoppingRule, failing: float, problems: float) -> list[float]:
        """Forecast an easier mastery rule by replaying the real answers under it.

        Returns the failure rate, the quit rate, and practice as a multiple of today's. The replay
        keeps the present cap, and the simulated `failing` and `problems` then adjust for the rule's
        own cap.
        """
        capped = replace(rule, max_problems=self._replay.rule.max_problems)
        rescued, needless = self._replay.saving(self._outcomes, rule=capped)
        # Of the students who fail today, and of those who quit, the share who still would.
        groups = (self._outcomes == each for each in (Outcome.FAILED, Outcome.QUIT))
        failed, left = (1 - rescued[each].sum() / max(each.sum(), 1) for each in groups)
        failed *= self._failing * (1 - self._quitting) / (1 - self._quitting * left)
        failing_capped, problems_capped, _ = self._simulate(capped)
        change, longer = failing - failing_capped, problems / problems_capped
        failed += change * (failed / failing_capped if change < 0 else 1)
        return [failed, self._quitting * left * longer, (1 - needless.mean()) * longer]

    def _simulate(self, rule: StoppingRule, shortened: float = 1) -> tuple[float, float, float]:
        """Return a rule's simulated failure rate, mean problems and share of KCs left unlearned."""
        opportunities, ideal = self._need(rule)
        problems = _served(need := ideal * self._stretch, rule)
        # Those kept longer are likelier to quit, and then neither fail nor finish.
        staying = 1 - self.workspace.quit.sum() / self.workspace.problems.sum()
        finishing = staying ** (problems - self._problems_now)
        # A problem gives practice on all of its KCs, whichever one it was served for.
        given = opportunities * np.minimum(problems / need.clip(1e-9), 1)
        given = np.maximum(given, problems * self._shares[:, None]) * shortened
        unknown = (self._learned_after - given).clip(0, 1)[self._meets].mean()
        mean_problems = np.average(problems, weights=np.sqrt(finishing)) + rule.tail
        return np.average(need > problems, weights=finishing), float(mean_problems), unknown

    def _need(self, rule: StoppingRule) -> tuple[Floats, Floats]:
        """Return how much practice each simulated student needs to reach mastery under a rule.

        That is the opportunities, as (KCs, students), and the problems that those would take if the
        tutor always chose the most useful one.
        """
        key, bar, turns = rule.bkt or rule.streak, rule.bar, 1
        if rule.streak in (Streak.ANSWERS, Streak.PROBLEMS):  # The KCs take turns in one sequence.
            turns = len(self._kcs)
            bar = round(bar * self._tags_a_problem) if rule.streak is Streak.PROBLEMS else bar
        if id(key) not in self._levels:
            answers = self._answers.reshape(_HORIZON * turns, -1, self._answers.shape[2])
            self._levels[id(key)] = self._highest_levels(answers, rule.bkt)
        needed = (self._levels[id(key)] < bar).sum(axis=0, dtype=np.int16) * self._meets / turns
        slowest = (needed / self._yields[:, None]).max(axis=0)
        return needed, np.maximum(slowest, needed.sum(axis=0) / self._tags_a_problem).clip(1)

    def _highest_levels(self, answers: Bools, bkt: BKT | None) -> Floats:
        """Return the highest P(known), or with no BKT the longest streak, before each answer."""
        rates = rates_of(bkt, self._replay.histories)[self._kcs] if bkt else np.zeros((1, 1))
        now, *others = rates.T[..., None].astype(np.float32)
        levels, unknown = np.empty(answers.shape, np.float32), 1 - now
        for n, right in enumerate(answers.astype(np.float32)):
            levels[n] = np.maximum(now, levels[n - 1]) if n else now
            now, unknown = update(now, unknown, right, *others) if bkt else ((now + 1) * right, 0)
        return levels

    def _matched_to_the_log(self, ideal: Floats, jitter: Floats) -> Floats:
        """Return the problems that each simulated student needs, on the scale of the real log.

        Simulated students are ranked by `ideal`, their need under a perfect choice of problems, and
        each gets the need of the real student of equal rank. `jitter` breaks ties. Needs beyond the
        cap are extrapolated.
        """
        replay, rule, failing = self._replay, self._replay.rule, self._failing
        done = (replay.decisions.done - rule.tail).clip(1, rule.max_problems)
        if rule.min_problems > 1:  # Those who were kept to it needed fewer.
            earliest = Replay(replay.histories, replace(rule, min_problems=1)).passed_at
            done = np.where((done == rule.min_problems) & (earliest > 0), earliest, done)
        rank = (np.lexsort((jitter, ideal)).argsort() + 0.5) / len(ideal)
        mastered, need = self._outcomes == Outcome.MASTERED, np.zeros(len(rank))
        if mastered.any():
            within = (rank / (1 - failing)).clip(max=1)
            need = np.quantile(done[mastered], within, method="inverted_cdf") - jitter
        if (cap := min(rule.max_problems or 0, done.max())) and failing:
            beyond = _problems_past_the_cap(((1 - rank) / failing).clip(max=1), done, mastered, cap)
            need = np.where(rank > 1 - failing, cap + beyond, need)
        return need


def _served(need: Floats, rule: StoppingRule) -> Floats:
    """Round up the problems that students need, and keep them within a rule's limits."""
    return np.ceil(need).clip(rule.min_problems, rule.max_problems)


def _problems_past_the_cap(left: Floats, done: Ints, mastered: Bools, cap: int) -> Floats:
    """Extrapolate how many problems beyond the cap the students who now fail would need.

    left: quantiles, as the share of those students who have still not finished. They go on
        finishing at the rate seen just before the cap, and if that rate was falling it keeps
        falling.
    """

    def pace(start: int, end: int) -> float:
        """Return the hazard of mastering, per problem, between two numbers of problems."""
        finished = np.sum(mastered & (done > start) & (done <= end)) + 0.5
        return float(-np.log1p(-min(finished / ((done.clip(start, end) - start).sum() + 1), 0.9)))

    half, late, more = cap // 2, 3 * cap // 4, np.arange(_HORIZON + 1)
    before, last, middle = pace(half, late), pace(late, cap), (late + cap + 1) / 2
    fading = np.clip(_FADING + np.log(before / last) / np.log(1.4), 0, 2) if late > half else 1
    hazard = last * (more > 0) * ((cap + more) / middle) ** -fading
    return np.interp(-np.log(left), np.cumsum(hazard), more)
