"""Steps whose outcome an earlier outcome in the problem all but decides."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from beadtrace.auditing.detectors.baseline import Baseline, item_ease
from beadtrace.auditing.detectors.casebook import Bar, Candidate, Casebook, severity, share_bar
from beadtrace.auditing.detectors.runs import pairs_within
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, Sample
from beadtrace.auditing.detectors.statistics import Effect, log_odds
from beadtrace.models.histories import Floats, Ints

_MOST_PAIRS = 150_000
_LEAST_SHARE = 0.1  # Of the KC's attempts.
_LEAST_CORRELATION = 0.55
_LEAST_EXCESS = 1.5  # Log odds ratio beyond what knowledge, ability and difficulty give.


def check_predictable_steps(baseline: Baseline, casebook: Casebook) -> None:
    sample = baseline.sample
    if sample.histories.ordered_by_kc:
        casebook.cannot_assess(["predictable_step"], "The log has no order across KCs.")
        return
    if sample.has_problems:
        earlier, later = pairs_within(sample.visit, reach=8)
    else:
        earlier, later = pairs_within(sample.student, reach=3)
    examined = len(sample) * _MOST_PAIRS // max(len(later), 1)  # The attempts before this one.
    earlier, later = earlier[later < examined], later[later < examined]
    cell = 2 * sample.correct[earlier] + sample.correct[later]
    # A hard problem makes all its steps go wrong together, with no step depending on another.
    expected = expit(logit(baseline.expected) + item_ease(sample, baseline.expected))[later]

    strongest: dict[int, tuple[dict[str, Any], Ints, Ints]] = {}
    flagged = np.zeros(len(sample), bool)
    for keys in _ways_to_pair(sample, earlier, later):
        tables = _two_by_two_tables(keys, cell, expected)
        casebook.tests["predictable_step"] += tables.height
        decisive = tables.filter(
            pl.col("correlation") >= _LEAST_CORRELATION, pl.col("excess") >= _LEAST_EXCESS
        )
        for table in decisive.sort("key").iter_rows(named=True):
            members = np.flatnonzero(keys == table["key"])
            if len(np.unique(sample.student[later[members]])) < MIN_STUDENTS:
                continue
            flagged[later[members]] = True
            kc = int(sample.first_kc[later[members[0]]])
            if kc not in strongest or table["strength"] > strongest[kc][0]["strength"]:
                strongest[kc] = table, earlier[members], later[members]
    for kc, found in sorted(strongest.items()):
        attempts = np.flatnonzero(sample.first_kc[:examined] == kc)
        if (share := flagged[attempts].mean()) >= _LEAST_SHARE:
            casebook.add(_candidate(sample, attempts[flagged[attempts]], share, *found))


def _ways_to_pair(sample: Sample, earlier: Ints, later: Ints) -> list[Ints]:
    """Keys that gather like pairs of attempts. Each key holds the later attempt's KC.

    A step may be known across problems by its KC, its name or its place, or only within one.
    """
    kc, lag = sample.first_kc, later - earlier
    roles = [kc]
    if sample.has_problems:
        roles.append(np.arange(len(sample)) - sample.visit_start)
    for ids, names in sample.groupings.values():
        varies_within_problems = (ids[earlier] != ids[later]).any()
        if varies_within_problems and names.height * MIN_STUDENTS <= len(sample):
            roles.append(ids)
    ways = []
    for role in roles:
        span = max(role.max(), lag.max(initial=0)) + 1
        step = (kc[later] * span + role[later]) * span
        ways += [step + role[earlier], step + lag]
    return ways


def _two_by_two_tables(keys: Ints, cell: Ints, expected: Floats) -> pl.DataFrame:
    if keys.max(initial=0) < len(keys):
        distinct, table = np.arange(keys.max() + 1), keys
    else:
        distinct, table = np.unique(keys, return_inverse=True)
    slot, shape = table * 4 + cell, (len(distinct), 2, 2)  # Table, earlier outcome, later outcome.
    counts = np.bincount(slot, minlength=4 * len(distinct)).reshape(shape)
    predicted = np.bincount(slot, expected, 4 * len(distinct)).reshape(shape).sum(axis=2)
    enough = counts.sum(axis=2).min(axis=1, initial=len(keys)) >= 10
    counts, predicted = counts[enough], predicted[enough]

    trials, rights = counts.sum(axis=2), counts[:, :, 1]
    swing = np.diff(rights / trials)[:, 0]
    correlation = np.abs(swing) * np.sqrt(trials.prod(1) / counts.sum(1).prod(1).clip(1))
    excess = np.diff(log_odds(rights, trials) - log_odds(predicted, trials))[:, 0]
    return pl.DataFrame(
        {
            "key": distinct[enough],
            "correlation": correlation,
            "strength": correlation - 3 / np.sqrt(trials.min(axis=1, initial=len(keys))),
            "excess": excess * np.sign(swing),
            "se": np.sqrt((1 / (counts + 0.5)).sum(axis=(1, 2))),
            "trials": trials,
            "rights": rights,
            "predicted": predicted,
        }
    )


def _describe(sample: Sample, attempts: Ints, otherwise: str) -> str:
    for grouping in sample.groupings:
        ids = sample.groupings[grouping].ids[attempts]
        if (ids == ids[0]).all():
            return f"“{sample.names_in(grouping, ids[:1])[0]}”"
    kcs = sample.first_kc[attempts]
    if (kcs == kcs[0]).all() and kcs[0] < len(sample.kc_names):
        return f"a step of “{sample.kc_names[kcs[0]]}”"
    return otherwise


def _candidate(
    sample: Sample, flagged: Ints, share: float, table: dict[str, Any], earlier: Ints, later: Ints
) -> Candidate:
    kc = sample.first_kc[later[0]]
    mapped = kc < len(sample.kc_names)
    excess = Effect(table["excess"], table["se"])
    trials, rights = np.array(table["trials"]), np.array(table["rights"])
    seen, modelled = rights / trials, table["predicted"] / trials
    lag = int(np.median(later - earlier))
    before = "the step before it" if lag == 1 else f"the step {lag} before it"
    step = _describe(sample, later, "a step without a KC")
    of_kc = np.flatnonzero(sample.first_kc == kc)
    wasted = sample.time_of(of_kc[: round(share * len(of_kc))])
    which = sample.commonest_steps(flagged) or "these steps"
    return Candidate(
        kind="predictable_step",
        kc=sample.kc_names[kc] if mapped else None,
        severity=severity(
            high=table["strength"] >= 0.7 and excess.low >= 2.5 and share >= 0.25,
            medium=table["correlation"] >= 0.7,
        ),
        p_value=excess.p_above(_LEAST_EXCESS * 2 / 3),
        evidence=f"Students are right on {step} {seen[1]:.0%} of the time after a right answer "
        f"on {_describe(sample, earlier, before)} and {seen[0]:.0%} after a wrong one "
        f"({trials.sum():,} pairs). Knowledge, ability and difficulty would give "
        f"{modelled[1]:.0%} and {modelled[0]:.0%}. Such steps make up {share:.0%} of the "
        f"attempts {'at this KC' if mapped else 'without a KC'}.",
        action=f"Stop crediting {which}, or redesign so that a fresh decision is needed.",
        gain=f"Mastery would no longer rest on {wasted} that repeat an earlier outcome.",
        measure="Share right on the later step",
        bars=[
            share_bar("After a right answer", rights[1], trials[1], flagged=True),
            Bar("Expected after a right answer", modelled[1]),
            share_bar("After a wrong answer", rights[0], trials[0], flagged=True),
            Bar("Expected after a wrong answer", modelled[0]),
        ],
    )
