"""Tables of students by questions."""

import pandas as pd
import pytest

from beadtrace import InputError
from beadtrace.logs import inspect, read, read_with_summary
from tests.logs.samples import TEXTS

REPORTS = ["moodle", "canvas", "canvas-new-quizzes", "gradescope", "google-forms"]
# The ids, the question's prefix, the decimal mark, a day, and the word for ungraded work.
MOODLES = {
    "de": (["E-Mail-Adresse"], "F ", ",", "2. März 2026", "Bewertung notwendig"),
    "es": (["Departamento", "Dirección de correo"], "P. ", ",", "2 de marzo de 2026", "Requiere"),
    "pl": (["Numer ID", "E-mail"], "Pyt. ", ",", "2 marca 2026", "Wymaga oceny"),
    "zh": ([], "Q:", ".", "2026年03月2日 星期一", "需要评分"),
}


@pytest.mark.parametrize("language", MOODLES)
def test_moodle_is_known_by_the_order_of_its_columns(load, language):
    ids, prefix, mark, day, ungraded = MOODLES[language]
    start = f"{day}  10:00"

    def row(name, finished, *marks):
        own = ["Maths" if "Dep" in one else "" if "ID" in one else f"{name}@x.org" for one in ids]
        return ["Same", name, *own, "x", start, start if finished else "-", "5", "1", *marks]

    questions = [f"{prefix}{n} /2{mark}00" for n in (1, 2, 3)]
    rows = [
        ["N", "V", *ids, "S", "B", "E", "Z", f"Note/6{mark}00", *questions],
        row("a", True, f"2{mark}00", "-", ungraded),
        row("b", False, f"0{mark}50", "-", "-"),
        ["Mean", *[""] * (len(ids) + 5), "1", "1", "0", "0"],
    ]
    log = load("".join(";".join(cells) + "\n" for cells in rows))
    a, b = ("a@x.org", "b@x.org") if ids else ("Same, a", "Same, b")
    assert log["student", "problem", "score"].rows() == [
        (a, "Q. 1", 1),
        (a, "Q. 2", 0),
        (b, "Q. 1", 0.25),
    ]
    assert str(log["time"][0]) == "2026-03-02 10:00:00"


RESPONSES = """\
Surname,First name,Email,State,Started on,Completed,Time taken,Grade/2.00,Response 1,Response 2
A,a,a@x.org,Finished,1 May 2026 1:03 PM,1 May 2026 1:09 PM,6 mins,2.00,False,True
"""


def test_moodles_responses_are_no_marks(save, load, tmp_path):
    for options in ({}, {"format": "wide"}):
        with pytest.raises(InputError, match="no column holds a question's marks"):
            load(RESPONSES, **options)
    grades = save(TEXTS["moodle"], "grades.csv")
    log, summary = read_with_summary(tmp_path)
    assert (log.equals(read(grades)), summary.skipped) == (True, ["log.csv"])


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_reads_the_same_from_a_frame_that_renamed_its_repeated_columns(save, name):
    path, columns = save(TEXTS[name]), ["student", "correct", "answer"]
    from_frame, from_file = read(pd.read_csv(path)), read(path)
    columns = [column for column in columns if column in from_file]
    assert from_frame[columns].equals(from_file[columns])


def test_canvas_in_another_language_and_with_no_names(load):
    header, body = TEXTS["canvas"].split("score\n")
    header = header.replace("name,id,", "nom,identifiant,").replace("submitted", "envoyé")
    translated = header.replace("n correct,n incorrect", "n exact,n inexact") + "note\n" + body
    assert load(translated).equals(load(TEXTS["canvas"]))
    rows = "".join(f"7A,1,2026-02-12 13:0{n}:00 UTC,x,1.0,1,0,1.0\n" for n in range(3))
    assert load(f"section,section_id,submitted,1: a,1.0,r,w,s\n{rows}")["student"].n_unique() == 3


def test_an_essay_that_canvas_has_not_graded_is_no_attempt(load):
    header = (
        "name,id,section,section_id,submitted,1: Sum,1.0,2: Why?,5.0,n correct,n incorrect,score"
    )
    rows = [
        "a,1,S,1,2026-02-12,4,0.0,Since it is,0.0,1,1,0",
        "b,2,S,1,2026-02-12,4,0,No idea,0,0,2,0",
    ]
    log = load("\n".join([header, *rows, ""]))
    assert log["student", "problem"].rows() == [("1", "1"), ("2", "1"), ("2", "2")]


def test_new_quizzes_follow_each_item_to_wherever_it_is_listed(load):
    log = load(TEXTS["canvas-new-quizzes"].replace(",11,choice,4,1.0", ",12,choice,4,1.0"))
    assert log["student", "problem", "score"].row(-1) == ("8", "12", 0.5)


def test_gradescope_and_forms_give_shares_and_leave_out_what_is_worth_nothing(load):
    log = load(TEXTS["gradescope"])
    assert log["problem", "score"].rows()[:3] == [("1", 0.5), ("2.1", 1), ("2.2", 1)]
    assert log["student"].unique(maintain_order=True).to_list() == [
        "a@example.org",
        "b@example.org",
    ]
    log = load(TEXTS["google-forms"])
    assert log["student", "problem", "answer"].rows()[:2] == [
        ("Ann", "Was?", "5"),
        ("Ann", "Was? (2)", "6"),
    ]
    assert str(log["time"][0]) == "2024-03-14 09:05:00"


KEYED = """\
User,Q1 - Response,Q1 - Correct Value,Q1 - Score,Q2 - Response,Q2 - Correct Value,Q2 - Score,Q Total
a,1,1,1,0,1,0,1
b,0,1,0,1,1,1,1
"""


@pytest.mark.parametrize(
    "options",
    [{"format": "wide"}, {"questions": "Q*"}, {"questions": "*score"}, {"questions": r"\d - S"}],
)
def test_responses_keys_and_totals_are_no_marks(load, options):
    assert load(KEYED, **options)["correct"].to_list() == [True, False, False, True]


def test_the_columns_that_were_taken_are_shown_and_no_key_is_suggested(save, cli):
    with pytest.raises(InputError, match=r"questions='PATTERN'.*'correct': 'Q1 - Score'"):
        read(path := save(KEYED))
    with pytest.raises(InputError, match="'correct': 'NAME'"):
        read(save("learner,item,correct_answer,response\na,1,1,0\n", "long.csv"))
    roles = inspect(path, questions="Q*").roles
    assert (roles["student"], roles["correct"]) == ("'User'", "'Q1 - Score', 'Q2 - Score'")
    assert read(path, questions="Q*")["problem", "answer"].row(0) == ("Q1", "1")
    printed = cli("inspect", save(TEXTS["pybkt"], "pybkt.csv")).out
    assert "Taken for kc" in printed
    assert "skill_name" in printed


@pytest.mark.parametrize(
    "text",
    [
        "name,q1,q2,q3,total\nKey,1,1,1,3\na,1,0,2,3\nb,2,2,0,4\nClass average,1.5,1,1,3.5\n",
        "name,school id,area,ratio,angle,Summe\na,31,1,0,2,3\nb,32,2,2,0,4\nTotal:,63,3,2,2,7\n",
        "id,q1,q2,q3,key1,mean3\na,1,0,2,1,1\nb,2,2,0,1,1.33\n",
    ],
)
def test_totals_averages_ids_and_keys_are_neither_students_nor_questions(load, text):
    log = load(text, format="wide", pass_score=1)
    assert log["student"].to_list() == list("aaabbb")
    assert log["correct"].cast(int).to_list() == [1, 0, 1, 1, 1, 0]


@pytest.mark.parametrize("code", ["-99", "999", "99"])
@pytest.mark.parametrize("options", [{}, {"pass_score": 1}])
def test_a_code_for_no_answer_is_refused_until_it_is_named(load, code, options):
    text = f"id,q1,q2\na,1,{code}\nb,0,1\n"
    with pytest.raises(InputError, match=rf"row 2, column 'q2': found '{code}'.*missing"):
        load(text, **options)
    assert load(text, missing=code, **options)["correct"].to_list() == [True, False, True]
    long = f"student,correct\na,1\na,{code}\n"
    assert load(long, missing=[int(code)], **options).height == 1


def test_high_marks_are_not_taken_for_codes(load):
    assert load("id,q1,q2\na,99,9\nb,70,4\n", pass_score=5)["correct"].sum() == 3


def test_a_row_of_points_possible_gives_full_marks(load):
    text = "Name,Q1,Q2\nPoints possible,5,10\nann,5,4\nbo,2,7\n"
    assert load(text)["score"].to_list() == [1, 0.4, 0.4, 0.7]
    assert load(text, pass_score=0.6)["correct"].to_list() == [True, False, False, True]


def test_a_row_of_full_marks_is_no_student_where_names_take_two_columns(load):
    log = load("Last name,First name,Q1,Q2\nPoints possible,,5,10\nLee,Ann,5,4\nKey,Bo,2,7\n")
    assert log["student"].to_list() == ["Lee, Ann", "Lee, Ann", "Key, Bo", "Key, Bo"]
    assert log["score"].to_list() == [1, 0.4, 0.4, 0.7]


@pytest.mark.parametrize("label", ["Average score", "% correct", "Mittelwert", "Class mean:"])
def test_a_row_of_averages_is_no_student(load, label):
    log = load(f"ID,Name,Q1,Q2\n1,ann,1,0\n2,bo,0,0\n,{label},0.5,0\n")
    assert log["student"].to_list() == ["1", "1", "2", "2"]


def test_keys_match_in_any_case_and_a_question_without_one_is_named(save):
    keys = save("question,key\nItem 1,A\nitem2,B\nItme 3,C\n", "keys.csv")
    log, summary = read_with_summary(save("name,Item 1,Item 2,Item 3\nann,A,C,C\n"), content=keys)
    assert log["problem", "correct"].rows() == [("Item 1", True), ("Item 2", False)]
    assert "Columns left out for having no key in the content: 'Item 3'." in summary.notes


@pytest.mark.parametrize(("asked", "students"), [("Your name", 1), ("Name of your teacher", 2)])
def test_a_form_takes_only_the_students_own_name_for_the_student(load, asked, students):
    header = [f"{q}{end}" for q in ("Capital?", asked) for end in ("", " [Score]", " [Feedback]")]
    rows = [f"2024-03-01 09:0{n},1.00 / 1,Paris,1.00 / 1,,Lee,-- / 0," for n in (1, 2)]
    log = load("\n".join([",".join(["Timestamp", "Total score", *header]), *rows]))
    assert log["student"].n_unique() == students


def test_canvas_keeps_wrong_answers_beside_a_question_worth_nothing_and_numbers_sittings(load):
    header = "name,id,submitted,attempt,1: Capital?,1.0,2: I worked alone,0.0"
    rows = ["ann,7,2026-03-02 10:00:00 UTC,1,Marseille,0,Yes,0,1,1,0"]
    rows += ["ann,7,2026-03-02 11:00:00 UTC,2,Paris,1,Yes,0,2,0,1"]
    text = "\n".join([f"{header},n correct,n incorrect,score", *rows])
    assert load(text)["answer", "correct"].rows() == [("Marseille", False), ("Paris", True)]
    assert load(text, where="sitting=1")["answer"].to_list() == ["Marseille"]
