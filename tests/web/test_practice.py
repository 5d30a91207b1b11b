"""A child's sittings, through HTTP."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from types import SimpleNamespace

import pytest
from django.db import connection
from django.utils import timezone

from beadtrace.soroban import BEGINNING, SKILLS, flash_anzan, kyu_test, skills_for, steps_for
from beadtrace.tutor import POLICIES, Tutor
from beadtrace.tutor.simulation.learners import taught_moves
from beadtrace.web import durability, histories, menu, overview, worksheets
from beadtrace.web.models import Answer, Student
from tests.soroban.tapping import tapped_moves
from tests.web.people import Child, enrol, on_sqlite_only, text


def held_results(student):
    with histories.history_of(student) as history:
        return len(history)


def worked_out(help):
    return sum(m["change"] * 10 ** m["place"] for step in help["steps"] for m in step["moves"])


@pytest.mark.parametrize("policy", POLICIES)
def test_a_session_ends_and_stores_raw_events(policy, classroom, otter, clock):
    classroom.policy = policy
    classroom.save()
    terms = otter.start().step["terms"]
    clock(60)
    assert not otter.answer(off_by=1, seconds=12.5)["correct"]
    assert otter.answer()["correct"]
    summary = text(otter.client.get(otter.finish().step["summary"]))
    first, *rest = Answer.objects.order_by("id")
    assert tuple(first.calculation) == tuple(terms)
    assert (first.given, first.seconds, first.sitting.policy) == (sum(terms) + 1, 12.5, policy)
    assert len(rest) == (5 if policy == "planner" else 6)  # The published ones retry a miss.
    assert f'"score">{len(rest)}<' in summary


def test_the_server_marks_and_times_the_answer_itself(otter):
    otter.start().answer(off_by=1, correct="true", help=0, seconds=9999)
    stored = Answer.objects.get()
    assert not stored.correct and stored.seconds < 30


def test_the_answer_is_sent_only_as_the_full_solution(otter, support):
    support(0)
    otter.start("screen")
    assert "answer" not in otter.step and otter.step["support"] is None
    hint, steps, solution = (otter.ask_help(level).json() for level in (1, 2, 3))
    assert not (hint["steps"] or hint["shown"] or steps["shown"]) and solution["shown"]
    assert worked_out(solution) == sum(otter.step["terms"])
    otter.ask_help(1)
    assert set(otter.answer(off_by=1)) == {"correct", "advice", "offerBreak"}
    otter.answer()
    assert list(Answer.objects.order_by("id").values_list("help", flat=True)) == [3, 0]
    assert otter.client.get(f"{otter.url}summary/").url == otter.url
    ahead = otter.client.post(f"{otter.url}help/", {"number": 5, "level": 3})
    assert ahead.status_code == 409


def test_the_solution_to_a_miss_is_recorded_and_counts_as_help_on_its_retry(classroom, otter):
    classroom.policy = "classic"
    classroom.save()
    terms = otter.start().step["terms"]
    otter.answer(off_by=1)
    otter.answer()
    missed, right = (
        otter.client.post(f"{otter.url}help/", {"number": number, "level": 3}) for number in (0, 1)
    )
    assert worked_out(missed.json()) == sum(terms) and right.status_code == 409
    otter.finish()
    assert Answer.objects.get(reviewed=True).number == 0
    assert Answer.objects.get(help=3).retry == 1


def test_the_menu_shows_the_days_practised(otter, clock):
    for _ in range(2):
        Child(otter.student).start().finish()
        clock(2 * 86400)
    week = menu.week(otter.student, timezone.now())
    assert [practised for _, practised in week] == [0, 0, 1, 0, 1, 0, 0]


def test_another_device_resumes_with_the_same_problem_and_help(otter, support):
    support(0)
    otter.start().answer()
    given = otter.ask_help(2).json()
    elsewhere = Child(otter.student).start("mental")
    assert (elsewhere.url, elsewhere.step) == (
        otter.url,
        otter.step | {"helped": 2, "support": given},
    )


def test_a_resent_answer_counts_once_and_gets_the_same_reply(otter):
    sent = {"number": 0, "given": sum(otter.start().step["terms"]), "seconds": 3}
    devices = [Child(otter.student).client for _ in range(4)]

    def send(client):
        try:
            return client.post(f"{otter.url}answer/", sent).json()
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(send, devices))
    replies.append(otter.client.post(f"{otter.url}answer/", sent).json())
    assert all(reply == replies[0] for reply in replies) and replies[0]["feedback"]["correct"]
    assert Answer.objects.count() == held_results(otter.student) == 1


@on_sqlite_only
def test_an_answer_is_flushed_to_disk_before_the_reply(otter, site, monkeypatch):
    flushed = []
    otter.start()
    monkeypatch.setattr(
        os, "fsync", lambda f: flushed.append((os.fstat(f), Answer.objects.count()))
    )
    otter.answer()
    ((file, answers),) = flushed
    assert os.path.samestat(file, (site.folder / "tutor.sqlite3-wal").stat()) and answers == 1


def test_an_answer_that_was_on_its_way_when_the_session_ended_is_kept(otter):
    otter.start().client.post(f"{otter.url}stop/")
    assert otter.answer()["correct"] and not otter.working
    assert Answer.objects.count() == 1


def test_a_failed_answer_leaves_no_trace_and_can_be_resent(otter, monkeypatch):
    otter.start()
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(Tutor, "next_in_session", lambda *_: 1 / 0)
        otter.answer()
    assert Answer.objects.count() == held_results(otter.student) == 0
    assert otter.answer()["correct"]


def test_mastery_in_memory_equals_a_replay_of_the_database(otter, classroom):
    for off_by in (0, 1, 0):
        otter.start("screen")
        while otter.working:
            otter.answer(off_by, taught_moves(otter.step["terms"]))
    worksheet = worksheets.create(otter.student, 5, now := timezone.now())
    worksheets.mark(worksheet, [True, False, None, True, True], now)
    (shown,) = overview.class_status(classroom, now)
    replayed = histories.results_of(Answer.objects.all())
    assert shown.mastery == Tutor(shown.student.curriculum.skills).mastery(replayed, now)


def test_a_session_carries_on_after_a_restart(classroom, otter):
    classroom.policy = "classic"
    classroom.save()
    missed = otter.start().step["terms"]
    otter.answer(off_by=1)
    histories.forget(otter.student)
    otter.finish()
    assert tuple(Answer.objects.get(retry=1).calculation) == tuple(missed)
    assert held_results(otter.student) == 7


def test_bead_moves_credit_skills_and_expose_a_bypass(otter, teacher, classroom):
    terms = otter.start("screen").step["terms"]
    assert not otter.answer(moves=taught_moves(terms))["advice"]
    assert "each number" in otter.answer(moves=[sum(otter.step["terms"])])["advice"]
    taught, bypassed = (result.technique for result in histories.results_of(Answer.objects.all()))
    assert set(taught.credited) == skills_for(terms) and bypassed.bypass == "set_directly"
    assert "Skipped the technique 1 time<" in text(teacher.get(f"/class/{classroom.pk}/"))


def test_a_slip_on_the_beads_is_blamed_on_that_very_skill(otter, teacher):
    weak = "fiveComplements.4=5-1"
    otter.student.assigned = [weak]
    otter.student.save()
    otter.start("screen")
    while weak not in skills_for(otter.step["terms"]):
        otter.answer()
    steps = steps_for(otter.step["terms"])
    slip = next(step for step in steps if weak in step.skills)
    moves = [move.total for step in steps[: steps.index(slip)] for move in step.moves]
    moves.append(slip.before + 5 * 10**slip.place)  # Five is added, and one is never taken away.
    otter.answer(moves=moves, given=moves[-1])
    assert "+4=5-1: 100%" in text(teacher.get(f"/child/{otter.student.pk}/skill/{weak}/"))


def test_rapid_guessing_brings_a_break_and_tells_the_teacher(otter, teacher, classroom):
    otter.start()
    offered = [otter.answer(off_by=7, seconds=0.5)["offerBreak"] for _ in range(4)]
    assert not offered[0] and offered[-1]
    live_view = text(teacher.get(f"/class/{classroom.pk}/"))
    assert "too fast" in live_view and "Practice, 4 done" in live_view


def test_placement_gives_no_feedback_and_leads_to_a_lesson(classroom):
    child, known = Child(enrol(classroom, "Fox", reached=None)).start(), set(list(SKILLS)[:10])
    assert child.ask_help(1).status_code == 409
    while child.working:
        can = skills_for(child.step["terms"]) <= known
        assert (child.answer() if can else child.answer(given="")) is None
    child.student.refresh_from_db()
    assert 9 <= child.student.reached <= 11
    lesson = child.client.post("/me/start/", {"way": "own"}).url
    assert lesson == f"/me/lesson/{child.student.curriculum.newest}/"
    child.client.post(lesson)
    assert child.start().sitting.kind == "practice"


def test_mastering_a_skill_unlocks_the_next(classroom, clock):
    child = Child(enrol(classroom, "Fox", reached=1))
    for _ in range(5):
        child.start().finish()
    child.student.refresh_from_db()
    assert child.student.reached > 1


def test_a_timed_test_counts_only_answers_given_in_time(otter, clock):
    otter.start(drill="kyu", grade=10)
    assert otter.ask_help(3).status_code == 409
    assert [otter.answer() for _ in range(6)] == [None] * 6
    clock(otter.sitting.drill.time_limit + 10)
    otter.answer()
    assert "Not 10th kyu sums yet" in text(otter.client.get(otter.step["summary"]))
    assert held_results(otter.student) == 7
    passed = otter.start(drill="kyu", grade=10).finish().step["summary"]
    assert "You passed 10th kyu" in text(otter.client.get(passed))


def test_answers_given_in_time_count_however_late_they_arrive(otter, clock):
    otter.start(drill="kyu", grade=10)
    for _ in range(6):
        otter.answer()
    clock(3600)
    otter.client.post(f"{otter.url}stop/")
    otter.answer(left=100)
    for number, late in ((7, {"left": 50}), (8, {}), (9, {"left": 40})):
        otter.client.post(
            f"{otter.url}answer/", {"number": number, "given": 999, "seconds": 1, **late}
        )
    page = text(otter.client.get(otter.step["summary"]))
    assert "You passed 10th kyu" in page and '"score">7<' in page and "2 still to do" in page
    assert Answer.objects.count() == 9  # One that came after the deadline closed the test.


@pytest.mark.parametrize("drill", [{}, {"drill": "kyu", "grade": 10}], ids=["practice", "test"])
def test_a_second_device_is_told_that_the_problem_is_already_answered(drill, otter):
    tablet = Child(otter.start(**drill).student).start()
    otter.answer(off_by=1)
    assert tablet.answer() == {"alreadyAnswered": True}
    assert tablet.step["number"] == 1 and not Answer.objects.get().correct


@pytest.mark.parametrize("level", [1, 2, 3])
def test_planned_support_is_given_unasked_and_is_not_leaning_on_help(
    level, otter, support, teacher, classroom
):
    support(level)
    given = otter.start("screen").step["support"]
    assert given == otter.ask_help(level).json() and given["shown"] == (level == 3)
    assert any(step["cued"] for step in given["steps"]) == (level > 1)
    assert not any(sign in line["speech"] for line in given["lines"] for sign in "+=")
    otter.finish()
    assert set(Answer.objects.values_list("help", "support")) == {(level, level)}
    (shown,) = overview.class_status(classroom, timezone.now())
    assert not shown.notices and shown.week["helped"] == 0


def test_the_planner_supports_a_child_who_keeps_missing(otter, clock):
    for _ in range(2):
        otter.start()
        while otter.working:
            clock(10)
            otter.answer(off_by=1)
    assert Answer.objects.filter(support__gt=0).count() >= 4


def summary_after(child, answers):
    for _ in range(answers):
        child.answer()
    child.client.post(f"{child.url}stop/")
    return text(child.client.get(f"{child.url}summary/"))


def test_every_single_one_is_said_only_when_it_is_true(otter, support, teacher):
    support(0)
    assert "Every single one" in summary_after(otter.start(), 6)
    assert "Every single one" not in summary_after(otter.start(), 2)
    otter.start()
    for _ in range(2):
        otter.ask_help(3)
        otter.answer()
    copied = summary_after(otter, 4)
    assert "Every single one" not in copied and "4 by yourself, and 2 with help" in copied
    failed = summary_after(otter.start(drill="kyu", grade=10), 3)
    assert "Every single one" not in failed and "confetti" not in failed
    assert "3</span> right out of 10" in failed and "7 still to do" in failed
    assert "3 of 10 right, not passed" in text(teacher.get(f"/child/{otter.student.pk}/"))


def test_not_learnt_yet_is_an_honest_skip_however_quick(classroom):
    child = Child(enrol(classroom, "Fox", reached=None)).start()
    while child.working:
        child.answer(given="", seconds=0.3)
    for _ in range(2):
        (shown,) = overview.class_status(classroom, timezone.now())
        assert shown.week["answers"] >= 3 and not shown.notices
        histories.forget(child.student)


def test_setting_each_result_directly_does_not_place_a_child_high(classroom):
    child = Child(enrol(classroom, "Fox", reached=None)).start("screen")
    while child.working:
        child.answer(moves=[sum(child.step["terms"])])
    child.student.refresh_from_db()
    assert child.student.reached <= 6


def test_tapping_earth_beads_one_at_a_time_is_good_technique(classroom, clock):
    child = Child(enrol(classroom, "Fox", reached=1))
    for _ in range(4):
        child.start("screen")
        while child.working:
            clock(8)
            assert not child.answer(moves=tapped_moves(child.step["terms"]))["advice"]
    assert Student.objects.get().reached > 1 and not Answer.objects.filter(bypassed=True).exists()


def test_a_newcomer_meets_the_abacus_before_any_sum(classroom):
    child = Child(enrol(classroom, "Fox", reached=None))
    page = f"/me/beginning/{BEGINNING[0].id}/"
    assert page in text(child.client.get("/me/")) and "Start" not in text(child.client.get("/me/"))
    for topic in BEGINNING:
        assert page == f"/me/beginning/{topic.id}/"
        page = child.client.post(page).url
    assert "First, a warm-up" in text(child.client.get(page))
    older = Child(enrol(classroom, "Yak", reached=None)).client
    assert older.post(f"/me/beginning/{BEGINNING[0].id}/", {"all": "known"}).url == "/me/"


def test_a_beginner_has_only_the_rods_that_the_sum_needs(classroom):
    child = Child(enrol(classroom, "Fox", reached=1)).start("screen")
    assert child.step["rods"] == len(str(sum(child.step["terms"]))) == 1


@on_sqlite_only
@pytest.mark.parametrize("reached", [1, 2, 8, 34])
def test_only_drills_that_the_open_skills_can_fill_are_offered(reached, classroom):
    child = Child(enrol(classroom, "Fox", reached))
    skills, page = child.student.curriculum.skills, text(child.client.get("/me/"))
    offered = set(map(int, re.findall(r'value="(\d+)">\d+\w\w kyu', page)))
    assert offered == {grade for grade in range(1, 11) if kyu_test(grade).fits(skills)}
    assert (1 in offered) == (reached == 34)
    sizes = menu.sizes_for(flash_anzan, skills)
    assert ("Play flash anzan" in page) == bool(sizes and reached > 1)
    for terms, digits in product(*sizes or ([], [])):
        assert {len(p.terms) for p in flash_anzan(terms, digits).generate(skills)} == {terms}
    if reached <= 2:
        assert (
            child.client.post("/me/start/", {"way": "own", "drill": "kyu", "grade": 1}).url
            == "/me/"
        )
        assert not child.student.sittings.exists()


def test_the_summary_counts_as_the_childs_own_only_what_had_no_help(otter, support, teacher):
    support(3)
    otter.start()
    for level in (2, 1, 0):
        support(level)
        otter.answer()
    otter.ask_help(1)
    assert "You did 2 by yourself, and 4 with help" in summary_after(otter, 3)
    assert "6 of 6 right, 4 of them with help" in text(teacher.get(f"/child/{otter.student.pk}/"))


@pytest.mark.parametrize(
    ("way", "in_head"), [("screen", 0), ("own", 0), ("mental", 6), ("mixed", 2)]
)
def test_work_in_the_head_is_recorded_as_such(way, in_head, otter):
    otter.start(way).finish()
    assert sum(result.mental for result in histories.results_of(Answer.objects.all())) == in_head


@pytest.mark.parametrize("refuses", [False, True])
def test_macos_is_asked_to_flush_the_drives_own_cache(refuses, monkeypatch, tmp_path):
    calls = []

    def fcntl(descriptor, command):
        calls.append(command)
        if refuses:
            raise OSError

    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC="full"))
    monkeypatch.setattr("beadtrace.files.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
    (tmp_path / "log").touch()
    durability.flush_to_disk(tmp_path / "log")
    assert calls == ["full", "plain"][: 1 + refuses]
