"""The README's figures on real logs, each held to the value that it claims."""

from collections import Counter

import pytest

import beadtrace as bt
from benchmarks import findings_checked, findings_raw, planted_steps, worst_content


@pytest.fixture
def set_aside(real_log):
    return [real_log(name).name for name in findings_raw.LOGS if name in findings_raw.SET_ASIDE]


@pytest.mark.slow
def test_the_worst_content_of_logs_that_were_set_aside_is_found(set_aside):
    results = [worst_content.missed(name) for name in set_aside]
    assert sum(len(chosen) for _, chosen, _ in results) == 35
    assert sum(len(missed) for *_, missed in results) <= 35 - 27


def test_findings_on_logs_that_were_set_aside_hold_against_the_raw_rows(set_aside):
    verdicts = [bool(holds) for _, holds, _ in findings_checked.checked(set_aside)]
    assert sum(verdicts) >= 451 and verdicts.count(False) <= 517 - 451


def test_faults_planted_in_real_questions_are_named(real_log):
    counts = Counter()
    for name, (file, _) in planted_steps.LOGS.items():
        real_log(file)
        counts += planted_steps.tally(name, range(10))
    assert sum(counts[kind, True] for kind in planted_steps.KINDS) >= 132
    assert counts["alarms"] <= 3 and counts["sound"] == 490


def test_boosted_trees_on_the_published_split_of_statics(real_log):
    train, test = (real_log(f"statics_{part}.tsv.gz") for part in ("train", "test"))
    scores = bt.evaluate(train, ["boosted"], test=test, protocol="gervet").scores
    assert round(scores["auc"].item(), 3) >= 0.845
