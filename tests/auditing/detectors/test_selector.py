"""The selector and the joining of findings, on candidates that are made up."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control

from beadtrace.auditing.detectors.effect import Kind
from beadtrace.auditing.selection.joining import join
from beadtrace.auditing.selection.keys import fault_key, kc_pair
from beadtrace.auditing.selection.kinds import SCALES
from beadtrace.auditing.selection.selector import select
from beadtrace.auditing.selection.tables import INTERIM


def candidate(kind, kc="k", workspace="w", **more):
    key = fault_key(kind, workspace, *kc_pair(kc, more.get("related_kc")))
    usual = {"p_value": 1e-9, "score": 3.0, "cost": 100.0, "avoidable_errors": 100.0, "steps": 1}
    named = {"kind": kind, "measured_as": kind, "kc": kc, "workspace": workspace, "key": key}
    return usual | named | more


def selected(*candidates, overlaps=(), tests=1):
    """overlaps: each effect's number from 1, its cause's, the share accounted for, and perhaps
    the share of errors that the two have in common."""
    pairs = [("w", *each, 0)[:5] for each in overlaps]
    rows = [row | {"finding": number} for number, row in enumerate(candidates, 1)]
    counts = [("w", kind, tests) for kind in {row["kind"] for row in rows}]
    return select(
        pl.DataFrame(rows, INTERIM["candidates"]),
        pl.DataFrame(pairs, INTERIM["overlaps"], orient="row"),
        pl.DataFrame(counts, INTERIM["tests"], orient="row"),
    )


def told(findings, *names):
    return [tuple(row[name] for name in names) for row in findings]


def test_every_kind_has_a_scale_whose_levels_rise():
    assert set(SCALES) == set(Kind)
    for scale in SCALES.values():
        assert scale.least <= scale.medium < scale.high
        assert scale.score(scale.medium + 0.1, 0.1) == pytest.approx(1)
        assert scale.score(scale.high, 0) == pytest.approx(3)


def test_q_values_are_benjamini_and_hochbergs_over_every_test():
    p_values = [1e-5, 4e-4, 0.002, 0.03]
    found = selected(*(candidate("too_hard", str(p), p_value=p) for p in p_values), tests=40)
    expected = false_discovery_control(np.r_[p_values, np.ones(36)])
    assert sorted(row["q_value"] for row in found) == pytest.approx(expected[:3])
    assert expected[3] > 0.05


def test_a_finding_barely_beyond_chance_stays_low():
    assert told(selected(candidate("too_hard", p_value=0.03)), "severity") == [("low",)]


def test_rank_counts_how_bad_and_how_many_and_puts_the_low_last():
    found = selected(
        candidate("too_hard", "slight, for very many", score=0.5, cost=9000.0),
        candidate("too_hard", "bad, for few", cost=100.0),
        candidate("too_hard", "middling, for some", score=1.5, cost=200.0),
        candidate("too_hard", "middling, for many", score=1.5, cost=900.0),
    )
    assert told(found, "finding") == [(4,), (2,), (3,), (1,)]


def test_a_side_effect_is_low_and_names_its_cause_which_is_as_bad_as_it():
    found = selected(candidate("gaming", score=1.0), candidate("too_hard"), overlaps=[(2, 1, 0.7)])
    assert told(found, "kind", "severity", "cause") == [
        ("gaming", "high", None),
        ("too_hard", "low", 1),
    ]


def test_causes_that_together_account_for_most_of_a_finding_explain_it():
    rows = candidate("hard_step", "a"), candidate("hard_step", "b"), candidate("too_hard")
    assert selected(*rows, overlaps=[(3, 1, 0.2), (3, 2, 0.4)])[2]["cause"] == 2
    assert selected(*rows, overlaps=[(3, 1, 0.2), (3, 2, 0.2)])[2]["cause"] is None


def test_what_false_marks_seem_to_show_is_dropped():
    found = selected(candidate("wrong_key"), candidate("weak_step"), overlaps=[(2, 1, 1.0)])
    assert told(found, "kind") == [("wrong_key",)]


@pytest.mark.parametrize(
    "cause", [candidate("gaming", p_value=0.2), candidate("merged_kc", score=0.2)]
)
def test_a_doubtful_or_slight_cause_hides_nothing(cause):
    found = selected(cause, candidate("too_hard"), overlaps=[(2, 1, 1.0)])
    assert told(found, "kind", "severity")[0] == ("too_hard", "high")


def test_a_fault_on_a_kc_that_workspaces_share_is_one_finding_with_the_cost_of_all():
    own = selected(*(candidate("too_hard", workspace=name) for name in "abc"))
    (joined,) = join(own, Counter(k=4), workspaces=4)
    assert (joined["kc"], joined["workspaces"], joined["avoidable_errors"]) == ("k", 3, 300)
    assert joined["key"] == fault_key("too_hard", None, "k")
    assert told(own, "portfolio_finding") == [(1,)] * 3


def test_faults_stay_apart_where_only_a_common_name_or_one_kc_of_a_pair_joins_them():
    own = selected(*(candidate("too_hard", workspace=name) for name in "abc"))
    assert len(join(own, Counter(k=30), workspaces=30)) == 3
    pairs = selected(*(candidate("double_credit", workspace=n, related_kc=n) for n in "abc"))
    assert len(join(pairs, Counter(k=3), workspaces=3)) == 3


def test_low_findings_that_pervade_a_portfolio_are_one_that_names_no_kc():
    slight = (candidate("too_easy", f"k{n}", f"w{n}", score=0.0) for n in range(6))
    found = join(selected(*slight, candidate("too_easy", workspace="grave")), Counter(), 12)
    assert told(found, "kc", "workspaces", "severity") == [("k", None, "high"), (None, 6, "low")]


def test_no_candidates_give_no_findings():
    assert join(selected(), Counter(), 1) == []
