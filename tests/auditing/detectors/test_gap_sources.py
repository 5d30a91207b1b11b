import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from beadtrace.auditing.detectors import diagnose
from beadtrace.auditing.fitted import HeldOut
from beadtrace.models.histories import Histories
from benchmarks.findings import fitted
from benchmarks.findings_logs import Style, planted_log

right = pl.col("correct").cast(pl.Float64) - 0.7

# What a rival to BKT knows beyond it, in logits.
EDGES = {
    "Item difficulty": (
        "merged_kc",
        0.3,
        4 * (right.mean().over("step") - right.mean().over("kcs")),
    ),
    "Student ability": (None, 2.5, 4 * (right.cum_sum() - right) / (pl.int_range(pl.len()) + 8)),
    "Within-problem dependence": (
        "predictable_step",
        0.3,
        4 * right.shift().over("student", "problem") * (pl.col("kcs").list.first() == "k0"),
    ),
}


def explained(source):
    fault, ability, edge = EDGES[source]
    style = Style(stops_at_mastery=False, students=400, ability=ability, bank=0)
    log = planted_log(style, fault, strength=1).sort("student", "order")
    histories = Histories(log)
    edge = edge.over("student") if source == "Student ability" else edge
    bkt = fitted(log).bkt.p_correct(histories)
    rival = expit(logit(bkt) + log.select(edge.fill_null(0)).to_series().to_numpy())
    held_out = HeldOut(histories, histories, bkt, rival, np.ones(len(bkt), bool))
    gap = roc_auc_score(histories.correct, rival) - roc_auc_score(histories.correct, bkt)
    return gap, diagnose(fitted(log, held_out=held_out))


@pytest.mark.parametrize("source", EDGES)
def test_the_gap_goes_to_the_source_that_made_it(source):
    gap, details = explained(source)
    parts = dict(details["gap_sources"].select("source", "auc").rows())
    assert gap > 0.01
    assert sum(parts.values()) == pytest.approx(gap)
    assert max(parts, key=parts.get) == source
    assert parts[source] > 0.6 * gap


def test_the_gap_is_placed_on_the_kc_and_steps_where_it_arises():
    gap, details = explained("Within-problem dependence")
    kcs, steps = (details["gap_places"].filter(level=level) for level in ("kc", "step"))
    assert kcs["name"][0] == "k0"
    assert set(steps["name"][:2]) == {"s0", "s1"}
    assert kcs["auc"].sum() == pytest.approx(gap, rel=0.1)
