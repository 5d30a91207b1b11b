"""What an attempt was for, partial credit, and lessons."""

import polars as pl
import pytest

from beadtrace import InputError
from beadtrace.logs import convert, partition, read, read_with_summary
from tests.logs.samples import TEXTS, tabs


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        ("student,correct,role\na,1,Pre-test\na,0,\n", ["pretest", "practice"]),
        ("student,correct,phase\na,1,Control\na,0,post test\n", ["practice", "posttest"]),
        (TEXTS["assistments-2009"], ["practice", "scaffold", "practice", "practice"]),
    ],
)
def test_roles_come_from_columns_that_say_them(save, tmp_path, text, roles):
    log = read(path := save(text))
    assert log["role"].to_list() == roles
    assert partition(path, tmp_path / "scratch").pieces[0].load().equals(log)


def test_other_columns_of_those_names_are_left_alone(load):
    text = "student,correct,role,phase,score\na,1,student,Control,0.3\nb,0,teacher,Control,0.9\n"
    assert load(text).columns == ["student", "correct", "kcs", "workspace", "order"]
    assert load(text, where="role=student")["student"].to_list() == ["a"]
    assert load(text, where="score>0.5")["student"].to_list() == ["b"]
    for frame in (load(text).with_columns(role=pl.lit("x")), load(text).with_columns(score=0.5)):
        assert read(frame).columns[5:] == [f"own_{frame.columns[-1]}"]
    with pytest.raises(InputError, match=r"found 'student'.*Write practice, scaffold"):
        load(text, columns={"role": "role"})


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_partial_credit_is_kept_unless_the_user_chooses_the_cut(save, tmp_path, name):
    path = save("student,correct\na,0.6\na,1\na,20%\na,0\n")
    log = read(path)
    assert log["correct", "score"].rows() == [(False, 0.6), (True, 1), (False, 0.2), (False, 0)]
    convert(path, tmp_path / name)
    assert read(tmp_path / name).equals(log)
    for source in (path, tmp_path / name):
        cut = read(source, pass_score=0.5)
        assert ("score" in cut, cut["correct"].to_list()) == (False, [True, True, False, False])


def test_quizzes_give_shares_of_full_marks(load):
    assert load(TEXTS["moodle"])["score"].to_list() == [0.5, 1, 1, 1]
    assert "score" not in load(TEXTS["canvas"])


STUDY = tabs("""\
Anon Student Id|Time|Problem Name|Step Name|Attempt At Step|Outcome|KC (A)
a|2026-05-01 10:00:01|p|s|1|STUDY|k
a|2026-05-01 10:00:02|p|t||SEEN|k
a|2026-05-01 10:00:03|p|s|1|OK|k
""")


@pytest.mark.parametrize(
    "text",
    [
        "student,kc,problem,correct\na,k,p,\na,,q,\na,k,p,1\n",
        "user_id,skill_name,correct\na,k,-1\na,k,1\n",
        STUDY,
    ],
)
def test_lessons_are_kept_on_request(load, text):
    assert load(text)["correct"].to_list() == [True]
    log = load(text, lessons=True)
    assert log["correct"].to_list() == [None, True]
    assert read(log, lessons=True).equals(log)
    assert read(log).height == 1


def test_ungraded_work_in_a_quiz_is_no_lesson(load):
    assert load(TEXTS["moodle"], lessons=True).equals(load(TEXTS["moodle"]))


def test_real_logs_with_partial_credit_a_post_test_and_a_group(real_log):
    log, found = read_with_summary(real_log("forget_se.csv"))
    assert (found.students, found.kcs, found.workspaces) == (186, 10, 1)
    assert (log["problem"].n_unique(), log["score"].n_unique() > 2) == (56, True)
    assert read(real_log("experiments.csv.gz")).filter(role="posttest").height == 7830
    log = read(real_log("msatb.csv"), factors=["gender"])
    assert (log.height, log["gender"].n_unique()) == (1407 * 20, 2)


def test_an_unknown_word_among_roles_is_refused(load):
    text = "student,correct,role\na,1,practice\na,0,posttest\na,1,review\n"
    with pytest.raises(InputError, match="row 4, column 'role': found 'review'"):
        load(text)
    assert "role" not in load(text, columns={"role": ""})


def test_a_phase_may_say_more_than_its_role(load):
    log = load("student,correct,phase\na,1,Posttest 2\na,0,delayed post-test\na,1,Survey\na,1,B\n")
    assert log["role"].to_list() == ["posttest", "posttest", "survey", "practice"]


def test_joining_tables_with_and_without_scores_keeps_every_answer():
    scored = read(pl.DataFrame({"student": "a", "kc": "k", "correct": [0.5, 1.0]}))
    plain = read(pl.DataFrame({"student": "b", "kc": "k", "correct": [0, 1]}))
    both = read(pl.concat([scored, plain], how="diagonal"), lessons=True)
    assert both["score"].to_list() == [0.5, 1, 0, 1]


@pytest.mark.parametrize("score", ["", "-99", "-99.0"])
def test_a_marker_of_missing_outcomes_does_not_cost_the_scores(tmp_path, score):
    rows = f"student,correct,score\na,0,0.5\na,-99,{score}\na,1,1\n"
    (path := tmp_path / "log.csv").write_text(rows)
    for source in (path, pl.read_csv(path)):
        assert read(source, missing="-99")["score"].to_list() == [0.5, 1]


def test_percentages_include_full_marks_and_none(load):
    assert load("student,correct\na,50%\na,100%\na,0%\n")["score"].to_list() == [0.5, 1, 0]
