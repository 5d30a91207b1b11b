import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control

from beadtrace.auditing.detectors import select_findings
from beadtrace.auditing.detectors.tables import DETAILS


def select(candidates, tests=1):
    usual = {"workspace": "w", "kc": "a", "severity": "high", "p_value": 0.0, "action": "Act."}
    rows = [usual | {"finding": number} | row for number, row in enumerate(candidates)]
    table = pl.DataFrame(rows, schema=DETAILS["candidates"])
    counts = table.select("kind").unique().with_columns(tests=tests)
    return select_findings({"candidates": table, "tests": counts})


def test_q_values_are_benjamini_and_hochbergs_over_every_test():
    p_values = np.random.default_rng(0).random(40) ** 4 / 20
    findings = select([{"kind": "too_easy", "p_value": p} for p in p_values], tests=300)
    assert findings["q_value"].is_sorted()
    findings = findings.sort("finding")
    q_values = false_discovery_control(np.append(p_values, np.ones(260)))
    assert 0 < findings.height < 40
    assert findings["finding"].to_list() == np.flatnonzero(q_values <= 0.05).tolist()
    assert findings["q_value"].to_numpy() == pytest.approx(q_values[q_values <= 0.05])


def test_an_illusion_of_another_fault_is_dropped():
    findings = select(
        [
            {"kind": "merged_kc"},
            {"kind": "predictable_step"},
            {"kind": "merged_kc", "kc": "c"},
        ]
    )
    assert findings["kind"].to_list() == ["merged_kc", "predictable_step"]


def test_a_consequence_stays_as_a_low_finding_that_names_its_cause():
    findings = select([{"kind": "wheel_spinning"}, {"kind": "too_hard"}])
    assert findings.select("kind", "severity").rows() == [
        ("too_hard", "high"),
        ("wheel_spinning", "low"),
    ]
    assert "too_hard" in findings["action"][1]
    assert findings["cause"].to_list() == [None, findings["finding"][0]]


def test_a_chain_of_effects_leads_back_to_its_root():
    findings = select([{"kind": kind} for kind in ("wheel_spinning", "no_learning", "merged_kc")])
    assert findings.select("kind", "cause").rows() == [
        ("merged_kc", None),
        ("no_learning", 2),
        ("wheel_spinning", 2),
    ]


def test_gaming_is_not_drowned_by_its_effects_on_every_kc():
    effects = [{"kind": "too_hard", "kc": kc, "severity": "medium"} for kc in "abcde"]
    effects[3]["severity"] = "high"
    findings = select([*effects, {"kind": "gaming", "kc": None}])
    assert findings.select("kind", "kc").rows() == [("gaming", None), ("too_hard", "d")]


def test_a_cause_that_chance_explains_hides_nothing():
    findings = select([{"kind": "predictable_step", "p_value": 0.3}, {"kind": "merged_kc"}])
    assert findings["kind"].to_list() == ["merged_kc"]


def test_twin_kcs_share_their_findings():
    twins = {"kind": "double_credit", "related_kc": "b"}
    findings = select([twins, {"kind": "too_easy"}, {"kind": "too_easy", "kc": "b"}])
    assert findings.select("kind", "kc").rows() == [("double_credit", "a"), ("too_easy", "a")]


def test_no_candidates_give_an_empty_table():
    assert select([]).is_empty()
