"""BKT parameters under which "known" does not mean known (Baker, Corbett & Aleven, 2008)."""

from statistics import median
from typing import Any

from scipy.special import chdtrc

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.casebook import Bar, Candidate, Casebook, listed, severity
from beadtrace.auditing.detectors.sample import KcRows, Sample
from beadtrace.auditing.detectors.tables import HIGH
from beadtrace.auditing.fitted import FittedWorkspace
from beadtrace.models.base import log_probabilities
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import update
from beadtrace.models.histories import Floats

_RATES = ("prior", "learn", "guess", "slip")
_USUAL = 0.3  # The most that tutors commonly allow for guess and slip.
_HIGH_GUESS, _HIGH_SLIP = 0.5, 0.4
# Of the best fit over a usual one, in log-likelihood: an attempt, and in all.
_LEAST_LEAD, _LEAST_TOTAL_LEAD = 0.001, 4
_GRAVE_LEAD, _GRAVE_TOTAL_LEAD = 0.01, 10
_APART = 0.25  # How far a guess or slip must lie above that of the workspace's typical other KC.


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

    casebook.tests["degenerate_fit"] += len(sample.testable_kcs)
    kcs, seed = [kc for kc in sample.testable_kcs if kc.name not in broken], workspace.settings.seed
    fitted, p_correct = baseline.rates.to_dicts(), baseline.trace.p_correct
    # The audit's bounds keep a right answer from counting against a student. Where errors rise
    # with practice, the data may ask for just that, and other software would deliver it.
    flat = {found.kc for found in casebook.candidates if found.kind == "no_learning"}
    if flat:
        free = BKT(max_slip=1, max_guess_plus_slip=2, jobs=1, seed=seed).fit(sample.histories)
        unbounded, p_free = free.params_for(sample.histories).to_dicts(), _traced(free, sample)
        p_correct = p_correct.copy()
        for kc in kcs:
            if kc.name in flat and _matters(_lead(kc, p_free, p_correct)):
                fitted[kc.id], p_correct[kc.tags] = unbounded[kc.id], p_free[kc.tags]
    suspects = [
        kc
        for kc in kcs
        if fitted[kc.id]["guess"] > _HIGH_GUESS or fitted[kc.id]["slip"] > _HIGH_SLIP
    ]
    if not suspects:
        return
    # Many parameter sets fit about equally well, so extreme ones count only if usual ones do not.
    usual = BKT(max_guess=_USUAL, max_slip=_USUAL, jobs=1, seed=seed).fit(sample.histories)
    p_usual = _traced(usual, sample)
    leads = [(_lead(kc, p_correct, p_usual), fitted[kc.id]) for kc in suspects]
    extreme = sorted((found for found in leads if _matters(found[0])), key=lambda f: -f[0].sum())
    # Where students improve gradually most KCs fit like this, and that is no fault of one of them.
    isolated = len(suspects) <= max(len(kcs) / 3, 1)
    for lead, rates in extreme:
        rest = [fitted[kc.id] for kc in kcs if kc.name != rates["kc"]]
        if _grave(lead) or (isolated and _stands_apart(rates, rest)):
            others = [other["kc"] for _, other in extreme if other is not rates]
            casebook.add(_wanted_by_data(lead, rates, others))
            return


def _stands_apart(rates: dict[str, Any], rest: list[dict[str, Any]]) -> bool:
    name = "guess" if rates["guess"] > _HIGH_GUESS else "slip"
    return not rest or bool(rates[name] - median(other[name] for other in rest) >= _APART)


def _traced(bkt: BKT, sample: Sample) -> Floats:
    return bkt.trace(sample.histories).p_correct


def _lead(kc: KcRows, ahead: Floats, behind: Floats) -> Floats:
    """Of one fit's predictions over another's, in log-likelihood, at each of the KC's attempts."""
    first, second = (log_probabilities(kc.correct, p[kc.tags]) for p in (ahead, behind))
    return first - second


def _matters(lead: Floats) -> bool:
    return bool(lead.mean() >= _LEAST_LEAD and lead.sum() >= _LEAST_TOTAL_LEAD)


def _grave(lead: Floats) -> bool:
    return bool(lead.mean() >= _GRAVE_LEAD and lead.sum() >= _GRAVE_TOTAL_LEAD)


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
        action="Refit these parameters; kcs.csv has the values that fit this log.",
        gain="Mastery decisions on this KC would follow what students show.",
        measure="Chance",
        bars=[Bar(f"The tutor's {name}", rates[name], flagged=True) for name in ("guess", "slip")],
    )


def _wanted_by_data(lead: Floats, rates: dict[str, Any], others: list[str]) -> Candidate:
    guessable = rates["guess"] > _HIGH_GUESS
    meaning = _flaw(rates, threshold=0) or "a student who has the skill is taken to err often"
    return Candidate(
        kind="degenerate_fit",
        kc=rates["kc"],
        severity=severity(high=False, medium=_grave(lead)),
        p_value=float(chdtrc(1, 2 * lead.sum()) / 2),  # One rate is tested, on one side.
        evidence=f"The data are fitted best by guess {rates['guess']:.2f} and slip "
        f"{rates['slip']:.2f}, so {meaning}. Holding both to {_USUAL} costs {lead.sum():,.0f} in "
        f"log-likelihood on {len(lead):,} attempts."
        + (f" The fit is also extreme for {listed(others)}." if others else ""),
        action="Check whether these steps can be guessed or copied; if so, give more choices or "
        "ask for a typed answer. Do not load this fit into the tutor unexamined."
        if guessable
        else "Look for a second skill or an unclear input behind the errors. Do not load this fit "
        "into the tutor unexamined.",
        gain="The tutor's mastery decisions on this KC would mean what they say.",
        measure="Chance",
        bars=[
            Bar("Fitted guess", rates["guess"], flagged=guessable),
            Bar("Fitted slip", rates["slip"], flagged=not guessable),
            Bar("Usual limit", _USUAL),
        ],
    )
