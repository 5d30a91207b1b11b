import json

from beadtrace.simulate.portfolio import Design, simulate_workspace


def test_power_prints_the_size(cli):
    assert "199 students an arm" in cli("power", "--baseline", 0.2, "--target", 0.1).out
    assert (
        json.loads(cli("power", "--baseline", 0.5, "--target", 0.6, "--json").out)["total"] == 776
    )
    assert cli("power", "--baseline", 20, "--target", 10).code == 2


def test_compare_sees_a_repaired_workspace(cli, tmp_path):
    logs = tmp_path / "old.parquet", tmp_path / "new.parquet"
    for path, fault in zip(logs, ("too_hard", None), strict=True):
        simulate_workspace(Design(students=200, kcs=3, fault=fault)).log.write_parquet(path)
    rows = json.loads(cli("compare", *logs, "--json").out)["comparisons"]
    assert [row["measure"] for row in rows] == ["failure_rate", "attempts_to_mastery", "auc_gap"]
    assert rows[0]["verdict"] == "lower"
    assert rows[2]["low"] < rows[2]["difference"] < rows[2]["high"]
    assert "failure_rate" in cli("compare", *logs, "--no-gap").out
