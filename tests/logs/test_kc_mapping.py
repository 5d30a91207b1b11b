import csv

import polars as pl
import pytest

from beadtrace import InputError
from beadtrace.logs import (
    apply_kc_mapping,
    inspect,
    read,
    read_kc_mapping,
    write_kc_model,
    write_kc_patch,
)
from tests.logs.samples import TEXTS, tabs

KC_MODEL = tabs("""\
Step ID|Problem Hierarchy|Problem Name|Step Name|KC (New)|KC (New)|KC (new KC model name)
id1|(Unit) u, (Section) s|p1|s|m| |
id2|(Unit) u, (Section) s|p2|s|m|n|
id9|(Unit) u, (Section) s|p9|s|z| |
""")


@pytest.fixture
def log(load):
    return load(TEXTS["datashop-step"])


@pytest.mark.parametrize(
    ("table", "kcs"),
    [
        ("problem,step,kc\np1,s,m\np1,s,n\n", ["m n", "x y", "y", "m n"]),
        ("Problem,Step,KC\n,s,all\np2,s,\n", ["all", "", "all", "all"]),
        ("old_kc,new_kc\nx,y\n", ["y", "y", "y", "y"]),
        ('workspace,kc,new_kc\n"Unit u, Section s",y,m~~n\n', ["x", "x m n", "m n", "x"]),
        ("problem,old kc,new kc\np2,x,m\n", ["x", "m y", "y", "x"]),
    ],
)
def test_plain_tables_change_only_the_rows_they_name(log, table, kcs):
    mapped = apply_kc_mapping(log, read_kc_mapping(table.encode()))
    assert mapped["kcs"].list.join(" ").to_list() == kcs
    assert mapped.drop("kcs").equals(log.drop("kcs"))


def test_unknown_steps_and_kcs_are_named(log):
    with pytest.raises(InputError, match=r"steps that are not in the log: '.*p9 / s'"):
        apply_kc_mapping(log, read_kc_mapping(KC_MODEL.encode()))
    with pytest.raises(InputError, match="KCs that are not in the log: 'q'"):
        apply_kc_mapping(log, read_kc_mapping(b"old_kc,new_kc\nq,y\n"))
    with pytest.raises(InputError, match="not a KC model"):
        read_kc_mapping(b"kc,prior\nx,0.2\n")


def test_a_kc_model_file_is_a_patch_on_the_logs_own(save):
    log, model = save(TEXTS["datashop-step"]), save(KC_MODEL, "model.txt")
    expected = [["m"], ["m", "n"], ["y"], ["m"]]
    assert read([log, model])["kcs"].to_list() == expected
    assert read(log, kc_model=model)["kcs"].to_list() == expected
    assert read([log, model], kc_model="Mine")["kcs"].equals(read(log)["kcs"])
    with pytest.raises(InputError, match="none of its steps"):
        read(log, kc_model=save(KC_MODEL.replace("\tp", "\tq"), "other.txt"))


def test_a_row_of_a_patch_that_matches_no_step_is_reported(save):
    patch = save("problem,step,kc\np1,s,m\np9,s,n\n", "patch.csv")
    notes = inspect(save(TEXTS["datashop-step"]), kc_model=patch).notes
    assert "1 of the 2 rows of 'patch.csv' match no step of the log" in notes[0]
    assert "'p9 / s'" in notes[0]


def test_a_written_model_reads_back_and_takes_step_ids_from_a_template(log, save, tmp_path):
    steps = log.select("workspace", "problem", "step", "kcs").head(3)
    write_kc_model(steps, path := tmp_path / "new.txt", "Refined")
    untagged = log.with_columns(pl.col("kcs").list.head(0))
    assert apply_kc_mapping(untagged, read_kc_mapping(path)).equals(log)
    write_kc_model(steps.head(2), path, "Refined", template=save(KC_MODEL, "template.txt"))
    assert path.read_text(encoding="utf-8") == tabs("""\
Step ID|Problem Hierarchy|Problem Name|Step Name|KC (Refined)|KC (Refined)
id1|(Unit) u, (Section) s|p1|s|x|
id2|(Unit) u, (Section) s|p2|s|x|y
id9|(Unit) u, (Section) s|p9|s|z|
""")


def test_a_patch_reads_back_and_applies_on_top_of_a_named_model(log, save, tmp_path):
    patch = pl.DataFrame({"problem": ["p2", "p3"], "kc": ["x", None], "kcs": [["=m", "n"], []]})
    write_kc_patch(patch, path := tmp_path / "patch.csv")
    patched = read(save(TEXTS["datashop-step"]), kc_model=["Mine", path])
    assert patched["kcs"].to_list() == [["x"], ["=m", "n", "y"], [], ["x"]]


def test_datashop_gets_every_step_and_each_name_as_it_stands(log, tmp_path):
    patch = pl.DataFrame({"problem": ["p2"], "kcs": [['say "a"']]})
    write_kc_model(patch, path := tmp_path / "new.txt", "New 2", log=log)
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    assert [row[-1] for row in rows] == ["KC (New 2)", "x", 'say "a"', "y"]
    for name in ("a (b)", "", "x" * 51, "é"):
        with pytest.raises(InputError, match="up to 50 letters"):
            write_kc_model(patch, path, name)


@pytest.mark.parametrize("name", ["=1+1", "-3x", "@a", '"=1"', "'=1"])
def test_a_spreadsheet_runs_no_cell_of_a_kc_model_and_it_reads_back(log, tmp_path, name):
    log = log.with_columns(pl.col("problem").replace("p2", name))
    patch = pl.DataFrame({"problem": [name], "kcs": [[name]]})
    write_kc_model(patch, path := tmp_path / "new.txt", "New", log=log)
    cells = [cell for row in csv.reader(path.read_text().splitlines(), "excel-tab") for cell in row]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert apply_kc_mapping(log, read_kc_mapping(path)).equals(apply_kc_mapping(log, patch))


def test_a_template_that_lacks_a_step_is_named(log, save, tmp_path):
    steps = log.select("workspace", "problem", "step", "kcs").head(3)
    with pytest.raises(InputError, match=r"template\.txt: has no row for .*p3 / s"):
        write_kc_model(steps, tmp_path / "new.txt", "New", template=save(KC_MODEL, "template.txt"))


@pytest.mark.parametrize("model", ["DecompArithDiam", "Lasso Model"])
def test_a_real_kc_model_file_agrees_with_the_export(real_log, model):
    log = real_log("ds76_step.txt.gz")
    joined = read([log, real_log("ds76_kcm.txt")], kc_model=model)
    assert joined["kcs"].list.sort().equals(read(log, kc_model=model)["kcs"].list.sort())


@pytest.mark.parametrize("column", ["qid", "question_id", "item", "Problem ID"])
def test_a_kc_model_names_its_questions_as_a_log_does(tmp_path, column):
    (log := tmp_path / "log.csv").write_text("student,correct,qid\na,1,q1\na,0,q2\n")
    (model := tmp_path / "kcs.csv").write_text(f"{column},kc\nq1,add\nq2,carry\n")
    assert read(log, kc_model=model)["kcs"].to_list() == [["add"], ["carry"]]
