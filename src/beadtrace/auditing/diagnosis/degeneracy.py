"""BKT parameters under which "known" does not mean known (Baker, Corbett & Aleven, 2008)."""

from typing import Any

import polars as pl
from scipy.special import chdtrc

from beadtrace.auditing.diagnosis.baseline import Baseline
from beadtrace.auditing.diagnosis.casebook import Bar, Candidate, Casebook, listed, severity
from beadtrace.auditing.diagnosis.tables import HIGH
from beadtrace.auditing.fitted import FittedWorkspace
from beadtrace.models.base import log_probabilities
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import update
from beadtrace.models.histories import Floats

_RATES = ("prior", "learn", "guess", "slip")
_FREE_GUESS, _FREE_SLIP = 0.9, 0.6
_HIGH_GUESS, _HIGH_SLIP = 0.5, 0.4
# Of the free fit over the bounded one, in log-likelihood: an attempt, and in all.
_LEAST_LEAD, _LEAST_TOTAL_LEAD = 0.001, 5


def check_degenerate_fits(
    workspace: FittedWorkspace, baseline: Baseline, casebook: Casebook
) -> None:
    sample = baseline.sample
    broken = set()
    if workspace.tutor_bkt is not workspace.bkt:
        for rates in workspace.tutor_bkt.params_for(sample.histories).iter_rows(named=True):
            if flaw := _flaw(rates, workspace.settings.threshold):
                broken.add(rates["kc"])
                casebook.tests["degenerate_fit"] += 1
                casebook.add(_tutors_own(rates, flaw))

    resting = workspace.bkt.params.filter(
        pl.col("on_bound").str.contains("guess|slip"), pl.max_horizontal("guess", "slip") > 0.2
    )
    suspects = set(resting["kc"]) - broken
    kcs = [kc for kc in sample.testable_kcs if kc.name in suspects]
    if not kcs:
        return
    free = BKT(max_guess=_FREE_GUESS, max_slip=_FREE_SLIP, jobs=1, seed=workspace.settings.seed)
    freely = free.fit(sample.histories).trace(sample.histories).p_correct
    free_rates = free.params_for(sample.histories)
    extreme = []
    for kc in kcs:
        rates = free_rates.row(kc.id, named=True)
        lead = log_probabilities(kc.correct, freely[kc.tags]) - log_probabilities(
            kc.correct, baseline.trace.p_correct[kc.tags]
        )
        if max(rates["guess"] - _HIGH_GUESS, rates["slip"] - _HIGH_SLIP) > 0 and (
            lead.mean() >= _LEAST_LEAD and lead.sum() >= _LEAST_TOTAL_LEAD
        ):
            extreme.append((lead, rates, baseline.rates.row(kc.id, named=True)))
    casebook.tests["degenerate_fit"] += len(kcs)
    # Where students improve gradually most KCs rest on a bound, which is one finding, not many.
    extreme.sort(key=lambda found: -found[0].sum())
    if extreme:
        casebook.add(_wanted_by_data(*extreme[0], [rates["kc"] for _, rates, _ in extreme[1:]]))


def _flaw(rates: dict[str, Any], threshold: float) -> str | None:
    prior, learn, guess, slip = (rates[name] for name in _RATES)
    if rates["fallback"]:
        return None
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


def _tutors_own(rates: dict[str, Any], flaw: str) -> Candidate:
    return Candidate(
        kind="degenerate_fit",
        kc=rates["kc"],
        severity=HIGH,
        p_value=0.0,  # Nothing here is estimated.
        evidence=f"The tutor uses guess {rates['guess']:.2f} and slip {rates['slip']:.2f}, so "
        f"{flaw}.",
        action="Replace these parameters with the fitted ones in kcs.csv.",
        gain="Mastery decisions on this KC would follow what students show.",
        measure="Chance",
        bars=[Bar(f"The tutor's {name}", rates[name], flagged=True) for name in ("guess", "slip")],
    )


def _wanted_by_data(
    lead: Floats, free: dict[str, Any], bounded: dict[str, Any], others: list[str]
) -> Candidate:
    guessable = free["guess"] > _HIGH_GUESS
    rate = "guess" if guessable else "slip"
    meaning = _flaw(free, threshold=0) or "a student who has the skill is taken to err often"
    return Candidate(
        kind="degenerate_fit",
        kc=free["kc"],
        severity=severity(high=False, medium=lead.mean() >= 0.01),
        p_value=float(chdtrc(2, 2 * lead.sum())),
        evidence=f"The fit rests on its bound for {rate}, {bounded[rate]:.2f}. Set free, it moves "
        f"to guess {free['guess']:.2f} and slip {free['slip']:.2f} (log-likelihood up by "
        f"{lead.sum():,.0f} on {len(lead):,} attempts), so {meaning}."
        + (f" The fit also presses on a bound for {listed(others)}." if others else ""),
        action="Make these steps harder to guess, with more choices or a typed answer; until "
        "then, ask for more right answers before mastery."
        if guessable
        else "Look for a second skill or an unclear input behind the errors, and do not trust "
        "this KC's P(known) until then.",
        gain="The tutor's mastery decisions on this KC would mean what they say.",
        measure="Chance",
        bars=[
            Bar(f"{name.capitalize()}, {how}", rates[name], flagged=rates is free and name == rate)
            for name in ("guess", "slip")
            for how, rates in (("set free", free), ("within bounds", bounded))
        ],
    )
