"""Trials, exports, reports and priors."""

import threading
from collections import Counter

import polars as pl
import pytest
from django.utils import timezone

from beadtrace import logs
from beadtrace.soroban import SKILLS, skills_for
from beadtrace.tutor import Priors, PriorsFit, phase_of
from beadtrace.web import credentials, exports, histories, overview, priors, reports
from beadtrace.web.models import Answer, Assignment, Report, Student
from tests.web.people import Child, enrol, make_class, on_sqlite_only, teacher_client, text

ARMS = ["classic", "planner"]
FORMATS = {"attempts": "log.csv", "datashop": "log.txt", "xapi": "log.json"}


def start_trial(teacher, classroom, probe_every=1):
    sent = {"arms": ARMS, "probe_every": probe_every}
    return text(teacher.post(f"/class/{classroom.pk}/trial/", sent, follow=True))


def arm_of(student):
    return student.assignments.get(ended=None).arm


def test_arms_are_balanced_within_levels_and_a_latecomer_joins(teacher, classroom):
    for number in range(12):
        enrol(classroom, f"Child {number}", reached=(3, 12, 20)[number % 3])
    unplaced = enrol(classroom, "Fox", reached=None)
    start_trial(teacher, classroom)
    assert "already in a trial" in start_trial(teacher, classroom)
    cells = Counter(Assignment.objects.values_list("student__reached", "arm"))
    assert list(cells.values()) == [2] * 6
    Student.objects.update(placed=True, introduced=list(SKILLS))
    assert Child(unplaced).start().sitting.kind == "probe" and arm_of(unplaced) in ARMS


def test_probes_are_the_same_in_every_arm_and_tell_neither_child_nor_tutor(teacher, classroom):
    children = [Child(enrol(classroom, name)) for name in ("Otter", "Fox")]
    start_trial(teacher, classroom, probe_every=2)
    for child in children:
        assert child.start().ask_help(1).status_code == 409
        while child.working:
            assert child.answer(off_by=1) is None
        assert "right" not in text(child.client.get(child.step["summary"])).split("<main")[1]
        assert not histories.evidence(child.student).exists()
        later = [child.start().finish().sitting for _ in range(3)]
        assert [sitting.kind for sitting in later] == ["practice", "practice", "probe"]
        assert later[0].policy == arm_of(child.student)
    probed = [c.student.answers.filter(probe=True).order_by("id") for c in children]
    first, second = ([answer.terms for answer in answers] for answers in probed)
    assert first == second and {arm_of(child.student) for child in children} == set(ARMS)
    teacher.post(f"/class/{classroom.pk}/trial/end/")
    assert {child.start().sitting.policy for child in children} == {classroom.policy}


def test_a_child_who_changes_class_keeps_their_history_and_their_arm(teacher, classroom, otter):
    start_trial(teacher, classroom, probe_every=5)
    otter.start().finish().start().finish()
    arm, (before,) = arm_of(otter.student), overview.class_status(classroom, now := timezone.now())
    other = make_class("room2", "Class 4", policy="adaptive-bkt")
    code = credentials.transfer_code(otter.student)
    teacher_client(other).post(f"/class/{other.pk}/receive/", {"code": code})
    teacher.post(f"/class/{classroom.pk}/delete/", {"name": classroom.name})
    start_trial(teacher_client(other), other)
    assert overview.class_status(other, now)[0].mastery == before.mastery
    assert otter.start().finish().sitting.policy == arm
    assert exports.attempts(other.students.all())["arm"].to_list() == [arm] * (8 + 6 + 6)


@pytest.fixture
def practised(otter, clock):
    """Otter's six problems: one wrong, one right with a hint, and four right."""
    otter.start().answer(off_by=1)
    otter.ask_help(1)
    clock(5)
    return otter.finish()


def check_export(path, child):
    answers, log = list(Answer.objects.order_by("id")), logs.read(path)
    terms = [histories.numbers(answer.terms) for answer in answers]
    assert log["correct"].to_list() == [False, False, True, True, True, True]
    assert [set(kcs) for kcs in log["kcs"]] == [skills_for(each) for each in terms]
    phases = [phase_of(each, answer.target) for each, answer in zip(terms, answers, strict=True)]
    assert log["workspace"].to_list() == phases
    private = (child.student.name, credentials.secret_of(child.student), "Class 3", "room1")
    assert not any(word in path.read_text(encoding="utf-8") for word in private)
    assert child.student.classroom.code not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_reads_back_and_names_nobody(
    format, practised, teacher, classroom, school_command, tmp_path
):
    downloaded, written = tmp_path / FORMATS[format], tmp_path / "command" / FORMATS[format]
    downloaded.write_bytes(teacher.get(f"/class/{classroom.pk}/export/{format}/").getvalue())
    Child(enrol(make_class("room2"), "Fox")).start().answer()
    chosen = ("--format", format.replace("attempts", "native"), "--class", classroom.code.lower())
    assert "Wrote 6 attempts" in school_command("export", "--out", written, *chosen).out
    Student.objects.filter(name="Fox").delete()
    for path in (downloaded, written):
        check_export(path, practised)


def test_retries_and_placement_stay_out_of_the_attempts_table(classroom):
    classroom.policy = "classic"
    classroom.save()
    child = Child(enrol(classroom, "Fox", reached=None)).start().finish()
    Student.objects.update(introduced=list(SKILLS))
    child.start().answer(off_by=1)
    child.finish()
    attempts = exports.attempts(Student.objects.all())
    assert Answer.objects.filter(retry=1).count() == 1
    assert attempts["mode"].to_list() == ["practice"] * 6


def test_ratings_are_exported_beside_the_log(practised, teacher, school_command, tmp_path):
    skills = list(practised.student.curriculum.skills)
    sent = {"was_open": skills, "open": skills, skills[0]: 3}
    teacher.post(f"/child/{practised.student.pk}/", sent)
    school_command("export", "--out", tmp_path / "log.parquet")
    (rating,) = pl.read_csv(tmp_path / "log-ratings.csv").to_dicts()
    assert (rating["kc"], rating["rating"]) == (skills[0], 3)
    assert rating["student"] == logs.read(tmp_path / "log.parquet")["student"][0]


def test_exporting_nothing_or_an_unknown_class_says_so(
    school_command, teacher, classroom, tmp_path
):
    out = ("--out", tmp_path / "log.csv")
    for options, reason in (([], "no practice"), (["--class", "NOPE"], "No class has")):
        refused = school_command("export", *out, *options)
        assert refused.code == 2 and reason in refused.err
    assert "no practice" in text(teacher.get(f"/class/{classroom.pk}/export/xapi/", follow=True))
    assert list(tmp_path.iterdir()) == []


def press_and_wait(teacher, page):
    running = set(threading.enumerate())
    teacher.post(page)
    for thread in set(threading.enumerate()) - running:
        thread.join()


@on_sqlite_only
@pytest.mark.parametrize("kind", reports.KINDS)
def test_a_button_makes_the_report(kind, practised, teacher, classroom):
    page = f"/class/{classroom.pk}/report/{kind}/"
    press_and_wait(teacher, page)
    assert Report.objects.get().failure == ""
    assert f"Open the {kind}" in text(teacher.get(f"/class/{classroom.pk}/research/"))
    opened = teacher.get(page)
    assert "sandbox" in opened["Content-Security-Policy"] and "Otter" not in text(opened)


def test_a_report_that_cannot_be_made_says_why(teacher, classroom):
    press_and_wait(teacher, f"/class/{classroom.pk}/report/audit/")
    assert "no practice" in text(teacher.get(f"/class/{classroom.pk}/research/"))


def test_priors_are_adopted_only_if_better_and_can_be_undone(
    practised, classroom, school_command, monkeypatch
):
    def estimates():
        return [m.p_known for m in overview.class_status(classroom, now)[0].mastery.values()]

    now = timezone.now()
    before = estimates()
    assert "Not adopted. Fitting needs 10 children" in school_command("priors").out
    assert estimates() == before
    other = Priors(kinds=Priors().kinds[::-1])
    monkeypatch.setattr(priors, "fit_priors", lambda *_: PriorsFit(other, True, "Better.", 10))
    assert "Adopted" in school_command("priors").out
    assert estimates() != before and practised.start().sitting.plan["priors"]
    assert school_command("priors", "--undo").code == 0
    assert estimates() == before and practised.finish().sitting.finished
    assert school_command("priors", "--undo").code == 2
