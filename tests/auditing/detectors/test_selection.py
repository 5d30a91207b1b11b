import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control

from beadtrace.auditing.detectors import conclude
from beadtrace.auditing.detectors.finding import Gain
from beadtrace.auditing.detectors.severity import score, severity
from beadtrace.auditing.detectors.tables import DETAILS
from beadtrace.evaluation.intervals import normal


def concluded(candidates, tests=1, workspaces=("w",), kcs="abc"):
    """Each of the workspaces has all of the KCs."""
    usual = {
        "workspace": "w",
        "kc": "a",
        "score": 5.0,
        "p_value": 0.0,
        "action": "Act.",
        "steps": 1,
    }
    rows = [usual | {"finding": number} | row for number, row in enumerate(candidates)]
    rows = [row | {"severity": severity(row["score"]), "workspaces": 1} for row in rows]
    details = {name: schema.to_frame() for name, schema in DETAILS.items()}
    details["candidates"] = pl.DataFrame(rows, schema=DETAILS["candidates"])
    everywhere = pl.DataFrame({"workspace": workspaces})
    kinds = details["candidates"].select("kind").unique()
    details["tests"] = everywhere.join(kinds, how="cross").with_columns(tests=tests)
    curves = everywhere.join(pl.DataFrame({"kc": list(kcs)}), how="cross")
    details["curves"] = curves.with_columns(opportunity=1, students=100)
    return conclude(details)


def select(candidates, tests=1):
    return concluded(candidates, tests)[0]


def test_severity_follows_the_cautious_end_of_the_greatest_gain():
    def rated(**gain):
        return severity(score(Gain(**gain), students=1000, attempts=100_000))

    assert rated() == "low"
    assert rated(students=normal(50, 1)) == "high"
    assert rated(students=normal(50, 10)) == "medium"
    assert rated(students=normal(50, 25)) == "low"
    assert rated(students=normal(1, 1), attempts=normal(8000, 100)) == "medium"
    assert rated(nats=normal(500, 10)) == "high"


def test_q_values_are_benjamini_and_hochbergs_over_every_test():
    p_values = np.random.default_rng(0).random(40) ** 4 / 20
    findings = select([{"kind": "too_easy", "p_value": p} for p in p_values], tests=300)
    findings = findings.sort("finding")
    q_values = false_discovery_control(np.append(p_values, np.ones(260)))
    assert 0 < findings.height < 40
    assert findings["finding"].to_list() == np.flatnonzero(q_values <= 0.05).tolist()
    assert findings["q_value"].to_numpy() == pytest.approx(q_values[q_values <= 0.05])


def test_an_illusion_of_another_fault_is_dropped():
    findings = select(
        [
            {"kind": "too_hard"},
            {"kind": "predictable_step"},
            {"kind": "too_hard", "kc": "c"},
        ]
    )
    assert findings["kind"].to_list() == ["predictable_step", "too_hard"]
    assert findings["kc"].to_list() == ["a", "c"]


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
        ("wheel_spinning", 2),
        ("no_learning", 2),
    ]


def test_gaming_is_not_drowned_by_its_effects_on_every_kc():
    effects = [{"kind": "too_hard", "kc": kc, "score": 1.5} for kc in "abcde"]
    effects[3]["score"] = 4.0
    findings = select([*effects, {"kind": "gaming", "kc": None}])
    assert findings.select("kind", "kc").rows() == [("gaming", None), ("too_hard", "d")]


def test_a_cause_that_chance_explains_hides_nothing():
    findings = select([{"kind": "predictable_step", "p_value": 0.3}, {"kind": "too_hard"}])
    assert findings["kind"].to_list() == ["too_hard"]


def test_a_finding_barely_beyond_chance_stays_low():
    findings = select([{"kind": "too_hard", "p_value": 0.01}, {"kind": "too_easy", "score": 1.0}])
    assert findings.select("kind", "severity").rows() == [
        ("too_easy", "medium"),
        ("too_hard", "low"),
    ]


def test_a_slight_fault_does_not_hide_a_grave_one():
    findings = select([{"kind": "merged_kc", "score": 0.5}, {"kind": "too_hard"}])
    assert findings.select("kind", "severity", "cause").rows() == [
        ("too_hard", "high", None),
        ("merged_kc", "low", None),
    ]


def test_a_kc_that_is_credited_second_has_no_findings_of_its_own():
    twins = {"kind": "double_credit", "related_kc": "b"}
    findings = select([twins, {"kind": "too_easy"}, {"kind": "too_easy", "kc": "b"}])
    assert findings.select("kind", "kc").rows() == [("double_credit", "a"), ("too_easy", "a")]


def in_each(workspaces, **finding):
    gain = {"attempts_saved": 100.0, "attempts_saved_low": 80.0, "attempts_saved_high": 120.0}
    return [{"workspace": name, "evidence": "Seen.", **gain, **finding} for name in workspaces]


def test_a_fault_on_a_kc_that_workspaces_share_is_one_finding_with_the_gain_of_all():
    rows = in_each("stuv", kind="too_easy")
    rows[2]["score"] = 9.0
    findings, details = concluded(rows, workspaces=list("stuvw"))
    shown = ("workspace", "workspaces", "attempts_saved", "attempts_saved_low", "steps")
    assert findings.select(shown).rows() == [("u", 4, 400, 320, 4)]
    assert details["workspace_findings"]["portfolio_finding"].to_list() == [1] * 4


def test_faults_stay_apart_where_only_a_common_name_or_a_kind_joins_them():
    many = [f"w{number}" for number in range(30)]
    assert concluded(in_each(many[:4], kind="too_easy"), workspaces=many)[0].height == 4
    assert concluded(in_each(many, kind="wheel_spinning"), workspaces=many)[0].height == 30


def test_low_findings_that_pervade_a_portfolio_are_one_and_a_grave_one_stands_out():
    many = [f"w{number}" for number in range(12)]
    rows = in_each(many, kind="no_learning", score=0.0)
    rows[5]["score"] = 4.0
    findings, _ = concluded(rows, workspaces=many)
    assert findings.select("severity", "workspaces").rows() == [("high", 1), ("low", 11)]
    rows = [row | {"kind": "unmapped_steps", "kc": None} for row in rows]
    findings, _ = concluded(rows, workspaces=many)
    assert findings.select("severity", "workspaces").rows() == [("high", 12)]


def test_no_candidates_give_an_empty_table():
    assert select([]).is_empty()
