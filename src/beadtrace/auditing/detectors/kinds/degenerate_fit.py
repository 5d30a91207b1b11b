"""BKT parameters under which "known" does not mean known (Baker, Corbett & Aleven, 2008)."""

from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

import polars as pl
from scipy.special import chdtrc

from beadtrace.auditing.detectors.bars import Bar
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector, Results
from beadtrace.auditing.detectors.finding import Finding, Gain, Tested
from beadtrace.auditing.detectors.gains import gain_of_rule
from beadtrace.auditing.detectors.sample import KcRows
from beadtrace.models.base import log_probabilities
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import update
from beadtrace.models.histories import Histories

Rates = dict[str, Any]


class Thresholds(NamedTuple):
    guess: float = 0.5
    slip: float = 0.4
    apart: float = 0.25  # From the rate of the workspace's typical other KC.
    first_error: float = 0.15  # An easier KC is simply known, which a high guess only restates.
    usual: float = 0.3  # The most that tutors commonly allow for guess and slip.
    lead: float = 0.001  # Of the best fit over a usual one, in nats an attempt.
    total_lead: float = 4


def find(context: Context, limit: Thresholds) -> Results:
    workspace, sample, flawed = context.workspace, context.sample, set()
    if workspace.given is not None:
        for rates in workspace.given.params_for(sample.histories).iter_rows(named=True):
            if not rates["fallback"] and (flaw := _flaw(rates, workspace.settings.threshold)):
                flawed.add(rates["kc"])
                yield Tested(1)
                yield _tutors_own(context, rates, flaw)

    kcs, fitted = sample.testable_kcs, context.fitted_rates
    yield Tested(len(kcs))
    suspects = [
        (kc, name)
        for kc in kcs
        for name, most in (("guess", limit.guess), ("slip", limit.slip))
        if fitted[kc.name][name] > most and kc.curve[1][0] >= limit.first_error * kc.students
    ]
    # Where students improve gradually most KCs fit like this, and that is no fault of one of them.
    if len(kcs) < 2 or len(suspects) > max(len(kcs) / 3, 1):
        return

    def apart(suspect: tuple[KcRows, str]) -> float:
        kc, name = suspect
        typical = median(fitted[other.name][name] for other in kcs if other is not kc)
        return float(fitted[kc.name][name] - typical)

    suspects = [suspect for suspect in suspects if suspect[0].name not in flawed]
    if suspects and apart(worst := max(suspects, key=apart)) >= limit.apart:
        kc, name = worst
        lead = _lead_over_usual_rates(context, kc, limit)
        if lead >= max(limit.lead * len(kc.attempts), limit.total_lead):
            yield _wanted_by_data(kc, fitted[kc.name], name, lead, limit)


def _lead_over_usual_rates(context: Context, kc: KcRows, limit: Thresholds) -> float:
    """Many rates fit about equally well, so extreme ones count only if usual ones do not."""
    workspace = context.workspace
    answers = Histories(
        pl.DataFrame({"student": kc.student, "correct": kc.correct, "order": kc.opportunity})
        .cast({"student": pl.String})
        .with_columns(workspace=pl.lit(workspace.name), kcs=pl.lit([kc.name]))
    )
    usual = BKT(max_guess=limit.usual, max_slip=limit.usual, jobs=1, seed=workspace.settings.seed)
    best, held = (
        log_probabilities(answers.correct, bkt.p_correct(answers)).sum()
        for bkt in (workspace.bkt, usual.fit(answers))
    )
    return float(best - held)


def _flaw(rates: Rates, threshold: float) -> str | None:
    prior, learn, guess, slip = (rates[name] for name in ("prior", "learn", "guess", "slip"))
    if guess + slip >= 1:
        return "a right answer is no evidence of knowing, or evidence against it"
    if guess > 0.5:
        return "a student who lacks the skill is taken to be right more often than not"
    if slip > 0.5:
        return "a student who has the skill is taken to be wrong more often than not"
    known, unknown = prior, 1 - prior
    for _ in range(10):
        known, unknown = update(known, unknown, True, learn, guess, slip, rates["forget"])
    return "ten right answers in a row do not reach mastery" if known < threshold else None


def _tutors_own(context: Context, rates: Rates, flaw: str) -> Finding:
    workspace, gain = context.workspace, Gain()
    if (tutors := workspace.rule.bkt) is not None:
        refitted = BKT.from_params(workspace.bkt.params.filter(kc=rates["kc"]), otherwise=tutors)
        gain = gain_of_rule(context, replace(workspace.rule, bkt=refitted))
    return Finding(
        kc=rates["kc"],
        p_value=0.0,  # Nothing here is estimated.
        evidence=f"The tutor uses guess {rates['guess']:.2f} and slip {rates['slip']:.2f}, so "
        f"{flaw}.",
        action="Refit these parameters; kcs.csv has the values that fit this log.",
        gain=gain,
        benefit="Mastery decisions on this KC would follow what students show.",
        measure="Chance",
        bars=[Bar(f"The tutor's {name}", rates[name], flagged=True) for name in ("guess", "slip")],
    )


def _wanted_by_data(kc: KcRows, rates: Rates, name: str, lead: float, limit: Thresholds) -> Finding:
    meaning = _flaw(rates, threshold=0) or "a student who has the skill is taken to err often"
    action = (
        "Check whether these steps can be guessed or copied; if so, give more choices or ask for "
        "a typed answer."
        if name == "guess"
        else "Look for a second skill or an unclear input behind the errors."
    )
    return Finding(
        kc=kc.name,
        p_value=float(chdtrc(1, 2 * lead) / 2),  # One rate is tested, on one side.
        evidence=f"The answers are fitted best by guess {rates['guess']:.2f} and slip "
        f"{rates['slip']:.2f}, so {meaning}. Holding both to {limit.usual} costs {lead:,.0f} in "
        f"log-likelihood on {len(kc.attempts):,} attempts.",
        action=f"{action} Do not load this fit into the tutor unexamined.",
        benefit="The tutor's mastery decisions on this KC would mean what they say.",
        measure="Chance",
        bars=[
            *(
                Bar(f"Fitted {each}", rates[each], flagged=each == name)
                for each in ("guess", "slip")
            ),
            Bar("Usual limit", limit.usual),
        ],
    )


DETECTOR = Detector(
    kind="degenerate_fit",
    title="The parameters are not credible",
    needs=(PRACTISED_KCS,),
    thresholds=Thresholds(),
    find=find,
    causes=("over_practice",),
)
