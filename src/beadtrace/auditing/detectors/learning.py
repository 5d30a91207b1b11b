"""Checks for KCs with a flat learning curve, students who stay stuck, or implausible BKT rates."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

from beadtrace.arrays import renumbered
from beadtrace.auditing.detectors.effect import Details, Effect, Kind, Lack, Results, Skipped
from beadtrace.auditing.detectors.shares import share_se
from beadtrace.auditing.evidence.curves import LOW_ERROR
from beadtrace.auditing.evidence.evidence import Evidence, KcPractice
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, Z
from beadtrace.models.base import log_probabilities
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import update
from beadtrace.models.histories import Histories
from beadtrace.models.logistic.item_response import LEARNING, Level

STREAK, PATIENCE = 3, 10  # Wheel-spinning is no such streak in so many tries (Beck and Gong, 2013).
_SOUND_LEARNING = 0.3  # Logits for each unit of log opportunity: errors go from 40% to 25% in ten.
_STUCK = 0.06  # The chance at each further opportunity of getting out.
USUAL_GUESS_OR_SLIP = 0.3  # The most that tutors commonly allow.


def no_learning(evidence: Evidence) -> Results:
    """Check for KCs on which practice does not reduce errors.

    Yields an `Effect` for each KC with enough practice and errors: how far its learning rate falls
    short of a healthy one. That is 0 if it is as fast, and 1 if there is no learning.

    Those who master a KC leave it, which flattens its curve. So a KC that looks flat is fitted
    again alone, where ability stands for knowledge of that KC and their leaving biases nothing.
    """
    baseline = evidence.baseline
    for kc in evidence.kcs:
        if np.sum(kc.lengths > STREAK) < 2 * FEWEST_STUDENTS or kc.score.mean() > 1 - LOW_ERROR:
            continue
        rate, se = _learning_rate(baseline.fit.groups, own := baseline.group_of(kc.rows))
        if rate + Z * se < _SOUND_LEARNING:
            numbered = renumbered(kc.student), renumbered(baseline.item[kc.rows])
            rate, se = _learning_rate(baseline.fit_to(kc.rows, *numbered).groups, own)
        details = partial(_flat_curve, evidence, kc, rate, se)
        shortfall = 1 - max(rate, 0) / _SOUND_LEARNING, se / _SOUND_LEARNING
        yield Effect(Kind.NO_LEARNING, *shortfall, details, kc=kc.name)


def _learning_rate(kcs: Level, number: np.intp) -> tuple[float, float]:
    return float(kcs.mean[LEARNING, number]), float(kcs.se[LEARNING, number])


def _flat_curve(evidence: Evidence, kc: KcPractice, rate: float, se: float) -> Details:
    """Return the `Details` of a KC whose learning rate falls short, with its trend of errors."""
    later = kc.opportunity > 0
    gained = (_SOUND_LEARNING - max(rate, 0)) * np.log1p(kc.opportunity[later])
    first, last = kc.first_error, int(np.quantile(kc.lengths, 0.75))
    facts = {
        "first_error": first,
        "last_error": expit(logit(first) - rate * np.log(last)),
        "opportunity": last,
        "rises": rate + Z * se < 0,
    }
    rows = kc.rows[later]
    # Learning would go on, but only errors beyond sound content's are counted as avoidable.
    learned = expit(logit(evidence.baseline.expected[rows]) + gained)
    return Details(rows=rows, facts=facts, mended=np.minimum(learned, evidence.sound[rows]))


def wheel_spinning(evidence: Evidence) -> Results:
    """Check for KCs on which students practise for long without getting several right in a row.

    Yields an `Effect` for each KC: the share of its students who make ten attempts or more and
    never reach that streak, minus the same share on the workspace's median KC. Yields `Skipped` if
    no KC is practised for so long.
    """
    streak = min(evidence.workspace.rule.in_a_row or STREAK, STREAK)
    kcs = [kc for kc in evidence.kcs if kc.students >= FEWEST_STUDENTS]
    kcs = [kc for kc in kcs if kc.lengths.max() >= PATIENCE]
    if not kcs:
        yield Skipped([Kind.WHEEL_SPINNING], Lack.LONG_PRACTICE)
        return
    needed = [kc.attempts_to_streak(streak) for kc in kcs]
    spins = [(n > PATIENCE) & (kc.lengths >= PATIENCE) for kc, n in zip(kcs, needed, strict=True)]
    shares = np.array([(who & np.isinf(n)).mean() for who, n in zip(spins, needed, strict=True)])
    se = share_se(shares, np.array([kc.students for kc in kcs]))
    median = np.argsort(shares, kind="stable")[(len(shares) - 1) // 2]
    usual, usual_se = (each[median] * (len(kcs) > 1) for each in (shares, se))

    def details(at: int) -> Details:
        kc, who, took = kcs[at], spins[at], needed[at]
        further = (np.minimum(took, kc.lengths) - PATIENCE)[who].sum()
        escapes = np.isfinite(took[who]).sum()
        facts = {
            "streak": streak,
            "students": kc.students,
            "spinners": who.sum(),
            "masters": np.sum(took <= PATIENCE),
            "further": further / who.sum(),
            "escapes": escapes,
        }
        theirs = who.repeat(kc.lengths)
        rows, others = kc.rows[theirs], kc.rows[~theirs]
        # Where the others struggle too, or these get out at a steady pace, the KC is simply hard.
        only_some = (
            kc.score[~theirs].sum() >= (1 - evidence.typical_error) * len(others) > 0
            and escapes + 1 <= _STUCK * further
        )
        mended, precedes = evidence.sound[rows], Kind.TOO_HARD if only_some else None
        return Details(rows=rows, facts=facts, mended=mended, precedes=precedes)

    for at, kc in enumerate(kcs):
        excess = shares[at] - usual, np.hypot(se[at], usual_se)
        yield Effect(Kind.WHEEL_SPINNING, *excess, partial(details, at), kc=kc.name)


def degenerate_fit(evidence: Evidence) -> Results:
    """Find KCs whose BKT guess or slip is so high that "known" does not mean known.

    Baker, Corbett and Aleven (2008) call such parameters degenerate.

    Yields an `Effect` with an estimate of 1 for each KC where the tutor's own parameters are like
    this. For the other KCs it yields how far the fitted guess or slip lies above the median KC's:
    where students improve gradually most KCs fit like this, and that is no fault of one of them.
    """
    workspace, flawed = evidence.workspace, set()
    kcs = {kc.name: kc for kc in evidence.kcs}
    if workspace.given is not None:
        for rates in workspace.given.params_for(evidence.practice.histories).iter_rows(named=True):
            if not rates["fallback"] and _is_degenerate(rates, workspace.settings.threshold):
                flawed.add(name := rates["kc"])
                own = partial(_tutors_own, evidence, kcs[name], rates)
                yield Effect(Kind.DEGENERATE_FIT, 1, 0, own, exact_p=0, kc=name)
    tested = [kc for kc in evidence.kcs if kc.students >= 2 * FEWEST_STUDENTS]
    tested = [kc for kc in tested if kc.name not in flawed]
    if len(tested) < 2:
        return
    names = "guess", "slip"
    fitted = np.array([[evidence.bkt_rates[kc.name][name] for name in names] for kc in tested])
    # A KC that students know from the start may take any guess, so it is left out.
    is_learned = np.array([kc.first_error > LOW_ERROR for kc in tested])
    typical = np.sort(fitted, axis=0)[(len(tested) - 1) // 2]
    apart = fitted - typical
    is_suspect = (fitted > 0.5) & (apart > 0) & is_learned[:, None]
    rate = np.where(is_suspect, apart, apart - 1).argmax(axis=1)
    estimate, is_suspect = (each[np.arange(len(rate)), rate] for each in (apart, is_suspect))
    worst = (estimate * is_suspect).argmax()

    def details(at: int) -> Details:
        facts = dict(zip(names, fitted[at], strict=True)) | {"flagged": names[rate[at]]}
        return Details(rows=tested[at].rows, facts=facts)

    for at, kc in enumerate(tested):
        se, p_value = np.nan, 1.0
        # The test takes a second fit, so only the worst KC has one.
        if at == worst and is_suspect[at] and (lead := _lead_over_usual_rates(evidence, kc)) > 0:
            z = np.sqrt(2 * lead)
            # This shows how sharply a rate is fitted. The median KC's is taken to be no sharper.
            se = np.sqrt(2) * (fitted[at, rate[at]] - USUAL_GUESS_OR_SLIP) / max(z, 1)
            p_value = ndtr(-z)
        yield Effect(Kind.DEGENERATE_FIT, estimate[at], se, partial(details, at), p_value, kc.name)


def _is_degenerate(rates: dict[str, Any], threshold: float) -> bool:
    """Return whether guess or slip is over a half, or a long streak would not reach mastery."""
    known, unknown = rates["prior"], 1 - rates["prior"]
    others = [rates[name] for name in ("learn", "guess", "slip", "forget")]
    for _ in range(PATIENCE):
        known, unknown = update(known, unknown, True, *others)
    return bool(max(rates["guess"], rates["slip"]) > 0.5 or known < threshold)


def _tutors_own(evidence: Evidence, kc: KcPractice, rates: dict[str, Any]) -> Details:
    """Return the `Details` of a KC whose BKT parameters, as the tutor runs them, are degenerate.

    Where the stopping rule can be replayed, they include what fitted parameters would save.
    """
    workspace, saving = evidence.workspace, None
    if evidence.replay and (tutors := workspace.rule.bkt) is not None:
        refitted = BKT.from_params(workspace.bkt.params.filter(kc=kc.name), otherwise=tutors)
        rule = replace(workspace.rule, bkt=refitted)
        saving = evidence.replay.saving(evidence.outcomes, rule=rule)
    facts = {"guess": rates["guess"], "slip": rates["slip"], "flagged": None}
    return Details(rows=kc.rows, facts=facts, saving=saving)


def _lead_over_usual_rates(evidence: Evidence, kc: KcPractice) -> float:
    """Return how much better a KC's fitted BKT fits than one with guess and slip of at most 0.3.

    The result is a difference in log likelihood. Many rates fit about equally well, so
    extreme ones count only if usual ones fit worse.
    """
    workspace = evidence.workspace
    answers = Histories(
        pl.DataFrame({"student": kc.student, "correct": kc.score == 1, "order": kc.opportunity})
        .cast({"student": pl.String})
        .with_columns(workspace=pl.lit(workspace.name), kcs=pl.lit([kc.name]))
    )
    most = USUAL_GUESS_OR_SLIP
    usual = BKT(max_guess=most, max_slip=most, jobs=1, seed=workspace.settings.seed)
    best, held = (
        log_probabilities(answers.correct, bkt.p_correct(answers)).sum()
        for bkt in (workspace.bkt, usual.fit(answers))
    )
    return float(best - held)
