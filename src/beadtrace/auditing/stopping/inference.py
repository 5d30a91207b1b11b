"""Which rule the tutor follows: the one with the highest posterior, given where students stop."""

from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.stopping.candidates import RULE_PENALTY, Candidate, Candidates
from beadtrace.auditing.stopping.likelihood import STRONG, Fit, fit_mixtures, fit_no_rule
from beadtrace.auditing.stopping.problems import NEARLY_ALL, choose_unit
from beadtrace.auditing.stopping.replay import Decisions
from beadtrace.auditing.stopping.rule import FEWEST_STUDENTS, KnownRule, RuleKind, StoppingRule
from beadtrace.auditing.stopping.stop_model import MOST_KCS, StopModel, fit_to_stops
from beadtrace.evaluation.splits import sample_students
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Histories, Ints

_LEAST_SHARE = 0.03  # A rule is tried only if it might explain this share of the stops.
_SCORE = attrgetter("score")

_SAMPLE_ATTEMPTS, _SAMPLE_STUDENTS = 40_000, 700


class Explanation(NamedTuple):
    """A hypothesis about why students stop when they do, with its fit to the log.

    It has a cap on problems, and either one stopping rule or several that different students
    follow.
    """

    candidates: list[Candidate]
    fit: Fit
    score: float  # The log posterior, up to a constant.

    @property
    def holds(self) -> bool:
        """Whether students obey the rules: most of those who are passed then stop.

        The test is stricter where few are passed, or where the hypothesis has many rules.
        """
        return self.fit.late <= min(self.fit.on_time, 1 / 2) ** len(self.candidates)


def within_window(found: Iterable[Explanation]) -> list[Explanation]:
    """Return the explanations whose odds are within 20 to 1 of the best one's, best first."""
    ranked = sorted(found, key=_SCORE, reverse=True)
    return [each for each in ranked if each.score > ranked[0].score - STRONG]


class Search:
    """The search for the stopping rule that best explains how many problems each student did.

    It tries simple rules first, and costlier ones only if those leave many students unexplained.
    """

    def __init__(self, decisions: Decisions, known: KnownRule, most_rules: int | None) -> None:
        self._most_rules = most_rules  # In a mixture.
        self._decisions, self._known, self._done = decisions, known, decisions.done
        self._make, self._tried = Candidates(decisions, known), list[Candidate]()
        stated = {known.max_problems: -2 * STRONG} if known.max_problems else {}
        self._caps = dict.fromkeys(known.usual.caps, STRONG) | stated
        self.no_rule = fit_no_rule(self._done, self._caps)
        nobody = Candidate(StoppingRule(), np.zeros_like(self._done), 0)
        self._singles = [Explanation([nobody], self.no_rule, self.no_rule.score)]
        self._mixtures: list[Explanation] = []
        self.model: StopModel | None = None  # BKT as last fitted to the stops.

    def run(self, given: BKT | None, fitted: BKT | None, thorough: bool) -> list[Explanation]:
        """Search, and return the explanations that fit well, best first, or [] if no rule shows.

        The arguments are those of `infer_rule`.
        """
        make, known = self._make, self._known
        first = [*(make.given(given) if given else ())]
        if len(self._done) >= FEWEST_STUDENTS:
            self._try([*first, *make.streaks()])
            self._refine(fitted, thorough)
        else:  # So few can bear out a rule that is expected, but cannot choose among rules.
            first += make.streaks() if known.in_a_row or known.rule or known.usual.in_a_row else ()
            first += make.assumed(fitted) if known.rule is RuleKind.BKT else ()
            self._try([each for each in first if each.penalty < STRONG])
        found = within_window(each for each in self._singles + self._mixtures if each.holds)
        # One that does not hold may not be better by more than it costs to add a rule.
        least = max(self.no_rule.score + STRONG, self.leader().score - 2 * RULE_PENALTY)
        return found if found[0].score >= least and self._needs_answers(found[0]) else []

    def explain(self, mixtures: list[list[Candidate]], done: Ints) -> list[Explanation]:
        """Fit sets of rules to the numbers of problems `done`, and return scored explanations.

        mixtures: lists of rules, all of one length. Each student follows one rule of a list.

        Each list gives one explanation without a cap on problems, and one for each likely cap.
        """
        passed_at = np.array([[each.passed_at for each in mixture] for mixture in mixtures])
        tails = np.array([[[each.rule.tail] for each in mixture] for mixture in mixtures])
        costs = [sum(each.penalty for each in mixture) for mixture in mixtures]
        fits = fit_mixtures(done, passed_at, tails, self._caps, self.no_rule.cap) if costs else []
        return [Explanation(mixtures[fit.row], fit, fit.score - costs[fit.row]) for fit in fits]

    def _refine(self, fitted: BKT | None, thorough: bool) -> None:
        """Try costlier rules, as long as the best so far leaves students' stops unexplained.

        They are BKT with estimated rates, streaks that ignore some opening problems, and sets of
        rules that different students follow.
        """
        # An expected streak is no BKT in disguise, unless many who lack it stop on a right answer.
        main = self.leader().candidates[0]
        unseen = np.mean(self._decisions.ends_right & (main.passed_at == 0))
        if not (is_expected := main.rule.streak and main.penalty <= 0 and unseen < _LEAST_SHARE):
            self._try([*self._make.assumed(fitted)])
        if not (is_estimated := self.leader().candidates[0].rule.is_estimated) and self._is_open():
            ranked = sorted(self._singles, key=_SCORE, reverse=True)
            streak = next(filter(None, (each.candidates[0].rule.streak for each in ranked)), None)
            self._try([*self._make.after_warm_ups(streak)] if streak else [])
            self._mix()
        leader, kcs = self.leader(), self._decisions.required.sum()
        thorough &= not is_expected and leader is not self._singles[0] and 0 < kcs <= MOST_KCS
        if thorough and (is_estimated or self._is_open()):
            self._fit_bkt(leader.fit.cap)
        if is_estimated or self.leader() is not leader:
            self._mix()
        # Rates fitted to students of two rules suit neither, so fit those whom the first leaves.
        if (main := self.leader().candidates[0]).model and self._may_mix():
            refit = fit_to_stops(self._decisions, main.model.rule, main.due != self._done)
            self._try([*self._make.fitted(*refit)])
            self._mix()

    def _may_mix(self) -> bool:
        """Return whether a further rule could explain enough stops to pay for itself."""
        return self._is_open(RULE_PENALTY) and not self._decisions.order_is_guessed

    def leader(self) -> Explanation:
        """Return the highest-scoring explanation so far, even one that many students disobey.

        It may be the explanation that there is no rule.
        """
        return max(self._singles + self._mixtures, key=_SCORE)

    def _is_open(self, stops: float = 0) -> bool:
        """Return whether the best explanation so far leaves enough stops unexplained to search on.

        They must number more than `stops`, and be more than `_LEAST_SHARE` of the students.
        """
        unexplained = self._unexplained(self.leader())
        return bool(unexplained.sum() > stops and unexplained.mean() > _LEAST_SHARE)

    def _unexplained(self, by: Explanation) -> Bools:
        """Return whether each student stopped neither when one of the rules says nor at the cap."""
        elsewhere = np.all([each.due != self._done for each in by.candidates], axis=0)
        return np.asarray(elsewhere & (self._done != by.fit.cap))

    def _try(self, candidates: list[Candidate]) -> None:
        """Fit the promising candidate rules one by one, and record them as explanations.

        A rule is promising if it was stated or is usual, or if it explains at least a third as many
        stops as the best candidate does.
        """
        if candidates:
            self._tried += candidates
            explained = np.array([each.due for each in candidates]) == self._done
            # Any rule can be bent to fit a pile-up, so the stops there do not tell rules apart.
            telling = explained[:, self._done != self.no_rule.cap].sum(axis=1)
            likely = (3 * telling >= telling.max()) & (explained.mean(axis=1) >= _LEAST_SHARE)
            chosen = [[each] for n, each in enumerate(candidates) if likely[n] or each.penalty <= 0]
            self._singles += self.explain(chosen, self._done)

    def _mix(self) -> None:
        """Look for further rules that some students follow, if one rule leaves many unexplained.

        It starts from the best single rule, and again from the one that students obey most exactly.
        """
        singles = [each for each in self._singles if each.score > self.no_rule.score]
        if singles and self._may_mix():
            self._grow(best := max(singles, key=_SCORE))
            strictest = max(singles, key=lambda each: each.fit.on_time - each.fit.overran)
            if strictest.candidates is not best.candidates:
                self._grow(strictest)

    def _grow(self, best: Explanation) -> None:
        """Add rules for other students to an explanation, one at a time, while its score rises.

        Each time, it tries the rules that account for most of the stops still unexplained.
        """
        (main,), decisions, done = best.candidates, self._decisions, self._done
        rule, end = main.rule, main.passed_at + main.rule.tail
        # Another arm has the same streak with other problems around it, or the same problems.
        pool = [each for each in self._tried if each.rule.in_a_row == (rule.in_a_row or 0)]
        alike = (c for c in self._tried if (c.rule.warm_up, c.rule.tail) == (rule.warm_up, 0))
        tails = [*((main, tail) for tail in range(rule.tail)), *((c, rule.tail) for c in alike)]
        pool += [each._replace(rule=replace(each.rule, tail=tail)) for each, tail in tails]
        # Students who are set a workspace twice pass it twice, which is no stricter rule.
        again = decisions.attempt_problem > end[decisions.histories.students.ids]
        twice = main.on(decisions, decisions.histories.correct & again)
        explained = np.array([each.due for each in (*pool, twice)]) == done
        least = max(_LEAST_SHARE * len(done), RULE_PENALTY)
        while len(best.candidates) != self._most_rules:
            further = explained & self._unexplained(best)
            late = (further & (main.passed_at > 0) & (end < done)).sum(axis=1)
            stops = (further.sum(axis=1) - late * (late <= late[-1]))[:-1]
            likely = (pool[n] for n in np.argsort(-stops)[:2] if stops[n] > least)
            added = (each._replace(penalty=max(each.penalty, RULE_PENALTY)) for each in likely)
            self._mixtures += (found := self.explain([[*best.candidates, c] for c in added], done))
            if best is (best := max([best, *found], key=_SCORE)):
                return

    def _fit_bkt(self, cap: int | None) -> None:
        """Estimate BKT's rates from where students stop, and try the rules that they give.

        The fit is repeated if the best such rule has a minimum of problems, or never takes mastery
        back.
        """
        forms = [form := StoppingRule(threshold=self._known.threshold, max_problems=cap)]
        for each in forms:
            self.model, cost = fit_to_stops(self._decisions, each, self._done > 0)
            self._try([*self._make.fitted(self.model, cost)])
            with_bkt = [each for each in self._singles if each.candidates[0].rule.parameters]
            rule = max(with_bkt or self._singles, key=_SCORE).candidates[0].rule
            better = replace(form, min_problems=rule.min_problems, keeps_mastery=rule.keeps_mastery)
            forms += [better] * (better not in forms)

    def _needs_answers(self, best: Explanation) -> bool:
        """Return whether an explanation really depends on which answers were right.

        It does if it loses most of its gain when the log's outcomes are put in reverse order, which
        gives them to other students. Otherwise it only counts a student's steps, as if the tutor
        gave a fixed set of problems. A rule that was stated or is usual is trusted without this
        test.
        """
        if best.candidates[0].penalty <= 0:
            return True
        answers = self._decisions.histories.correct[::-1]
        swapped = [each.on(self._decisions, answers) for each in best.candidates]
        score = max(each.fit.score for each in self.explain([swapped], self._done))
        return score < (self.no_rule.score + best.fit.score) / 2


class Inference(NamedTuple):
    """The stopping rule that a log supports, whatever the user stated, with its evidence."""

    rule: StoppingRule  # Of a mixture, the rule that most students follow.
    gain: float | None = None  # The log likelihood that it adds to that of no rule.
    explained: float | None = None  # The same, as a share of all that there was to gain.
    contradicted: bool = False  # Whether the log is against the rule or cap that was stated.
    borrowed: bool = False  # Whether it took other workspaces' evidence to settle it.
    others: tuple[tuple[StoppingRule, float], ...] = ()  # A mixture's other rules, with shares.
    plausible: tuple[Explanation, ...] = ()  # Those with no strong evidence against, best first.
    model: StopModel | None = None  # BKT as fitted to the stops, where its rates are estimated.


def student_sample(histories: Histories, most: int = _SAMPLE_STUDENTS) -> tuple[Histories, Bools]:
    """Return the `Histories` of a sample of students, and a mask that says which they are.

    The sample is large enough to infer a rule from. A small workspace is returned whole.
    """
    chosen = sample_students(histories, _SAMPLE_ATTEMPTS, most)
    return histories if chosen.all() else histories.of_students(chosen), chosen


def infer_rule(
    histories: Histories,
    known: KnownRule,
    given: BKT | None = None,
    fitted: BKT | None = None,
    thorough: bool = True,
    most_rules: int | None = None,
) -> tuple[Inference, Decisions]:
    """Infer one workspace's stopping rule from its students' answers and where they stopped.

    known: what was stated of the rule, and what is usual in other workspaces.
    given, fitted: BKT with the parameters that the user gave, and with those that fit the answers.
    thorough: whether to fit BKT's parameters to the stops, which takes most of the time.
    most_rules: the most rules that different students may follow. By default there is no limit.

    Returns an `Inference`, and the `Decisions` that hold every student's problems as its rule
    counts them. If no test of mastery shows, the rule's kind is FIXED_LENGTH or UNKNOWN. In a large
    workspace the search uses a sample of the students.
    """
    # Where a status is logged the rates do not rest on the rule, so a rougher one will do.
    logged = histories.has("status")
    sample, _ = student_sample(histories, _SAMPLE_STUDENTS // (1 + logged))
    sampled = Decisions(sample, unit := choose_unit(sample, known.max_problems))
    everyone = sampled if sample is histories else Decisions(histories, unit)
    null = (search := Search(sampled, known, most_rules)).no_rule.score
    if not (plausible := search.run(given, fitted, thorough)):
        rule, cap = StoppingRule(unit=unit), search.no_rule.cap
        # A rule that gains much, though it does not hold, shows that answers matter.
        if cap and search.leader().score < null + STRONG and _is_fixed_length(sampled.done, cap):
            rule = replace(rule, kind=RuleKind.FIXED_LENGTH, max_problems=cap)
        return Inference(rule, contradicted=known.is_against([rule])), everyone

    best = plausible[0]
    if sample is not histories and not logged:
        # The plausible rules judge everyone, and a cap that few reach may show only now.
        required = sample.kcs.names["kc"].filter(sampled.required).implode()
        everyone.required = histories.kcs.names["kc"].is_in(required).to_numpy(writable=True)
        mixtures = {id(each.candidates): each.candidates for each in plausible}.values()
        replayed = ([each.with_bkt(sample).on(everyone) for each in rules] for rules in mixtures)
        plausible = within_window(e for m in replayed for e in search.explain([m], everyone.done))
    candidates, fit, _ = plausible[0]
    rules = [replace(each.with_bkt(sample).rule, max_problems=fit.cap) for each in candidates]
    shares = zip(rules, fit.membership.mean(axis=1).tolist(), strict=True)
    (rule, _), *others = sorted(shares, key=lambda each: -each[1])
    is_usual = known.usual.includes(rule) and not known.includes(rule)
    return Inference(
        rule=rule,
        gain=best.fit.score - null,
        explained=1 - best.fit.score / null if null < 0 else None,
        contradicted=known.is_against(rules),
        borrowed=is_usual and best.score - RULE_PENALTY < null + STRONG,
        others=tuple(others),
        plausible=tuple(plausible),
        model=(candidates[0].model or search.model) if rule.is_estimated and not others else None,
    ), everyone


def _is_fixed_length(done: Ints, cap: int) -> bool:
    """Return whether most students reach the cap, and the others look like quitters.

    Quitting is spread over a workspace, while a mastery rule that was not found ends work late.
    """
    early, late, at, over = np.bincount(np.digitize(done, [cap / 2, cap, cap + 1]), minlength=4)
    is_sharp = at >= max(len(done) / 2, NEARLY_ALL * (at + over))
    return bool(is_sharp and late <= 2 * early + np.sqrt(len(done)))
