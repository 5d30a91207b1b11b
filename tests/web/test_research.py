"""Trials, exports, reports and priors."""

import json
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pytest
from django.utils import timezone

from beadtrace import InputError, logs
from beadtrace.soroban import SKILLS, error_signature, skills_for
from beadtrace.study.analysis import study
from beadtrace.tutor import POLICIES, Priors, PriorsFit
from beadtrace.web import credentials, exports, histories, overview, priors, trials, worksheets
from beadtrace.web.models import AdoptedPriors, Answer, Assignment, Report, Sitting, Student
from beadtrace.web.report_pages import KINDS, practice_in
from tests.web.people import Child, enrol, make_class, on_sqlite_only, teacher_client, text

pytestmark = pytest.mark.slow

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
    teacher.post(f"/class/{classroom.pk}/trial/end/", {"number": 1})
    assert {child.start().sitting.policy for child in children} == {classroom.policy}


def test_a_child_who_changes_class_keeps_their_history_and_their_arm(teacher, classroom, otter):
    start_trial(teacher, classroom, probe_every=5)
    otter.start().finish().start().finish()
    arm, (before,) = arm_of(otter.student), overview.class_status(classroom, now := timezone.now())
    other = make_class("room2", "Class 4", policy="adaptive-bkt")
    code = credentials.transfer_code(otter.student)
    teacher_client(other).post(f"/class/{other.pk}/receive/", {"code": code})
    colleague = teacher_client(other)
    assert "End the trial" not in text(colleague.get(f"/class/{other.pk}/research/"))
    start_trial(colleague, other)
    colleague.post(f"/class/{other.pk}/trial/end/", {"number": 1})
    assert overview.class_status(other, now)[0].mastery == before.mastery
    assert otter.start().finish().sitting.policy == arm
    assert exports.class_attempts(classroom, 1)["arm"].to_list() == [arm] * (8 + 6 + 6)
    teacher.post(f"/class/{classroom.pk}/delete/", {"name": classroom.name})
    assert not Assignment.objects.filter(ended=None).exists()
    assert exports.attempts(Student.objects.all())["arm"].to_list() == [arm] * (8 + 6 + 6)
    assert exports.class_attempts(other)["arm"].to_list() == [None] * (8 + 6 + 6)


def test_a_trial_ends_only_when_it_is_named(teacher, classroom, otter):
    end = f"/class/{classroom.pk}/trial/end/"
    start_trial(teacher, classroom)
    teacher.post(end)
    assert arm_of(otter.student)
    teacher.post(end, {"number": 1})
    start_trial(teacher, classroom)
    assert "Nothing was ended" in text(teacher.post(end, {"number": 1}, follow=True))


def test_a_check_in_is_explained_and_done_in_the_childs_own_way(teacher, classroom, otter):
    otter.start("own").finish()
    start_trial(teacher, classroom)
    page = text(otter.client.get("/me/"))
    assert "First, a check-in" in page and "no score" in page and "flash" not in page
    probe = otter.start("mental", drill="flash").sitting  # From a menu that was already open.
    assert (probe.kind, probe.way) == ("probe", "own")


@pytest.fixture
def two_trials(teacher, classroom):
    """Two children, who each take a check-in and a session in each trial, and one in between."""
    children = [Child(enrol(classroom, name)) for name in ("Otter", "Fox")]
    for number, arms in enumerate(
        [["adaptive-bkt", "classic"], ["adaptive-fluency", "planner"]], 1
    ):
        teacher.post(f"/class/{classroom.pk}/trial/", {"arms": arms, "probe_every": 5})
        for child in children:
            child.start().finish().start().finish()
        teacher.post(f"/class/{classroom.pk}/trial/end/", {"number": number})
        children[0].start().finish()
    return {1: {"adaptive-bkt", "classic"}, 2: {"adaptive-fluency", "planner"}}


def test_each_of_two_trials_keeps_its_arms_in_the_exports(two_trials, teacher, classroom):
    whole = exports.class_attempts(classroom)
    assert whole.filter(pl.col("class_trial").is_null())["arm"].to_list() == [None] * 12
    for number, arms in two_trials.items():
        own = teacher.get(f"/class/{classroom.pk}/trial/{number}/export/attempts/").getvalue()
        for table in (whole.filter(class_trial=number), pl.read_csv(own)):
            assert set(table["arm"]) == arms and len(table) == 2 * (8 + 6)
            assert table.filter(probe=True)["probe_round"].to_list() == [0] * 16


def test_a_trials_status_is_as_it_was_when_the_trial_ended(teacher, classroom):
    classroom.policy, child = "classic", Child(enrol(classroom, "Otter", reached=3))
    classroom.save()
    start_trial(teacher, classroom, probe_every=5)
    child.start().finish().start().answer()
    child.client.post(f"{child.url}stop/")
    teacher.post(f"/class/{classroom.pk}/trial/end/", {"number": 1})
    for _ in range(5):
        child.start().finish()
    assert "mastered" in exports.class_attempts(classroom).filter(class_trial=1)["status"]
    assert set(exports.class_attempts(classroom, 1)["status"]) == {"incomplete"}


@on_sqlite_only
def test_each_of_two_trials_keeps_a_study_of_its_own(two_trials, teacher, classroom):
    pages = {n: f"/class/{classroom.pk}/trial/{n}/report/study/" for n in two_trials}
    for page in pages.values():
        press_and_wait(teacher, page)
    for number, page in pages.items():
        studied = text(teacher.get(page))
        assert {arm for arm in POLICIES if f"“{arm}”" in studied} == two_trials[number]


@pytest.fixture
def practised(otter, clock, support):
    """Otter's six problems: one wrong, one right with a hint, and four right."""
    support(0)
    otter.start().answer(off_by=1)
    otter.ask_help(1)
    clock(5)
    return otter.finish()


def check_export(path, child):
    answers, log = list(Answer.objects.order_by("id")), logs.read(path)
    terms = [tuple(answer.calculation) for answer in answers]
    assert log["correct"].to_list() == [False, False, True, True, True, True]
    assert [set(kcs) for kcs in log["kcs"]] == [skills_for(each) for each in terms]
    phases = [SKILLS[answer.target].phase for answer in answers]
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
@pytest.mark.parametrize("kind", KINDS)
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


def test_a_later_xapi_export_repeats_the_earlier_answers_unchanged(teacher, classroom):
    def statements():
        found = json.loads(text(teacher.get(f"/class/{classroom.pk}/export/xapi/")))
        return {one["id"]: one for one in found}

    child = Child(enrol(classroom, "Otter", reached=3))
    sheet = worksheets.create(child.student, 5, timezone.now())
    worksheets.mark(sheet, [False] * 5, timezone.now())
    child.start().finish()
    first = statements()
    worksheets.undo_marks(sheet)
    for _ in range(5):
        child.start().finish()
    second = statements()
    assert "mastered" in exports.class_attempts(classroom)["status"]
    repeated = first.keys() & second.keys()
    assert all(first[key] == second[key] for key in repeated)
    assert sum(first[key]["verb"]["id"].endswith("answered") for key in repeated) == 6


def test_the_exports_figures_equal_the_tutors_own_for_each_answer(otter, classroom, clock):
    for off_by in (0, 5, 0):
        otter.start("screen")
        while otter.working:
            clock(8)
            otter.answer(off_by, [] if off_by else [sum(otter.step["terms"])])
    results = histories.results_of(Answer.objects.all())
    table = exports.class_attempts(classroom)
    predicted = priors.tutor_for(Student.objects.get(), None).predictions(results)
    assert table["predicted"].to_list() == pytest.approx(predicted)
    assert table["time"].to_list() == [result.time.replace(tzinfo=None) for result in results]
    assert table["support"].to_list() == [result.support for result in results]
    kinds = (error_signature(result.terms, result.given) for result in results)
    assert table["signature"].to_list() == [found and found.kind for found in kinds]
    assert table["bypassed"].to_list() == [
        r.technique and bool(r.technique.bypass) for r in results
    ]


def test_an_export_replaces_neither_the_schools_data_nor_anothers_file(
    practised, school_command, site, tmp_path
):
    key = site.key_file.read_bytes()
    assert school_command("export", "--out", site.key_file).code == 2
    (notes := tmp_path / "log-ratings.csv").write_text("mine")
    assert school_command("export", "--out", tmp_path / "log.csv").code == 2
    assert (site.key_file.read_bytes(), notes.read_text()) == (key, "mine")


def test_a_stored_report_stays_when_the_next_one_fails(teacher, classroom):
    classroom.reports.create(kind="audit", page="<p>Last week's</p>")
    press_and_wait(teacher, page := f"/class/{classroom.pk}/report/audit/")
    assert Report.objects.get().failure and "Last week's" in text(teacher.get(page))


@pytest.mark.parametrize("format", FORMATS)
def test_support_that_came_unasked_is_a_scaffold_and_no_error(
    format, otter, support, teacher, classroom, tmp_path
):
    support(2)
    otter.start().answer()
    otter.answer(off_by=1)
    otter.ask_help(3)
    support(0)
    otter.finish()
    path = tmp_path / FORMATS[format]
    path.write_bytes(teacher.get(f"/class/{classroom.pk}/export/{format}/").getvalue())
    log = logs.read(path)
    assert log["role"].to_list() == ["scaffold"] * 3 + ["practice"] * 3
    assert log["correct"].to_list() == [True, False, False, True, True, True]


@pytest.mark.parametrize("format", FORMATS)
def test_a_sum_that_is_set_again_is_not_read_as_a_retry(
    format, otter, teacher, classroom, clock, tmp_path
):
    otter.start()
    while otter.working:
        clock(10)
        otter.answer()
    Answer.objects.filter(number__in=[2, 3]).update(terms="5 50", target="", given=55)
    path = tmp_path / FORMATS[format]
    path.write_bytes(teacher.get(f"/class/{classroom.pk}/export/{format}/").getvalue())
    assert logs.read(path).height == Answer.objects.count() == 6


def test_downloads_are_named_after_what_they_hold(two_trials, teacher, classroom):
    room, child = f"/class/{classroom.pk}", f"/child/{classroom.students.get(name='Fox').pk}"
    pages = [f"{room}{trial}/export/attempts/" for trial in ("", "/trial/1", "/trial/2")]
    pages += [f"{room}/export/ratings/", f"{child}/export/"]
    names = [teacher.get(page)["Content-Disposition"].split('"')[1] for page in pages]
    today = f"{timezone.now().astimezone():%Y-%m-%d}"
    assert [name.replace(today, "DAY") for name in names] == [
        *(f"class-3{trial}-DAY-attempts.csv" for trial in ("", "-trial-1", "-trial-2")),
        *("class-3-DAY-attempts-ratings.csv", "fox-DAY-answers.csv"),
    ]


@pytest.fixture
def ended_trial(teacher, classroom, clock):
    """Ten children, after a trial that ended while each was in the middle of a check-in."""
    children = [Child(enrol(classroom, f"Child {number}", 3)) for number in range(10)]
    start_trial(teacher, classroom)
    for number, child in enumerate(children):
        for turn in range(4):
            child.start().answer(off_by=number % 2)
            child.answer(off_by=(number + turn) % 3 == 0)
            child.finish()
        child.start().answer()
    sheet = worksheets.create(children[1].student, 5, timezone.now())
    worksheets.mark(sheet, [False] * 5, timezone.now())
    teacher.post(f"/class/{classroom.pk}/trial/end/", {"number": 1})
    clock(60)
    return children


def move_away(child):
    other = make_class("room2", "Class 4")
    code = credentials.transfer_code(child.student)
    teacher_client(other).post(f"/class/{other.pk}/receive/", {"code": code})
    return other


@on_sqlite_only
def test_an_ended_trial_stays_as_it_was_and_every_page_agrees(ended_trial, teacher, classroom):
    page = f"/class/{classroom.pk}/trial/1/export/attempts/"
    before, result = text(teacher.get(page)), study(exports.class_attempts(classroom, 1)).trial
    assert result.comparisons[0].difference is not None
    for child in ended_trial[:4]:
        child.answer()  # The check-in is still on the child's screen.
        assert child.start().finish().sitting.kind == "practice"
    teacher.post(f"/class/{classroom.pk}/skill/", {"skill": list(SKILLS)[20], "action": "unlock"})
    AdoptedPriors.objects.create(priors=Priors(kinds=Priors().kinds[::-1]).to_json())
    worksheets.undo_marks(sheet := Sitting.objects.get(kind="paper"))
    worksheets.mark(sheet, [True] * 5, timezone.now())
    other = move_away(ended_trial[0])
    assert text(teacher.get(page)) == before
    for table in (exports.class_attempts(classroom), exports.attempts(Student.objects.all())):
        assert study(table).trial == result
    assert study(exports.class_attempts(other)).trial.arms == {}


@on_sqlite_only
def test_a_teacher_is_told_when_another_deletes_a_child_from_their_trial(
    ended_trial, teacher, classroom
):
    trials.end(trials.start(classroom, ARMS, 1))
    Assignment.objects.filter(trial__number=2, student=ended_trial[0].student).delete()
    for number in (1, 2):
        classroom.reports.create(kind="study", trial=number, page="<p>A result</p>")
    gone = ended_trial[0].student
    teacher_client(move_away(ended_trial[0])).post(f"/child/{gone.pk}/delete/", {"name": gone.name})
    page = text(teacher.get(f"/class/{classroom.pk}/research/"))
    assert page.count("1 of this trial's children has been deleted") == 1
    assert page.count("a child in it was deleted") == page.count("Open the study") == 1
    assert exports.class_attempts(classroom, 1)["student"].n_unique() == 9


def test_deleting_a_child_who_has_no_answers_removes_only_them(practised, teacher, classroom):
    fox = enrol(classroom, "Fox")
    start_trial(teacher, classroom)
    classroom.reports.create(kind="audit", page="<p>An audit</p>")
    teacher.post(f"/child/{fox.pk}/delete/", {"name": "Fox"})
    page = text(teacher.get(f"/class/{classroom.pk}/research/"))
    assert (
        classroom.students.count() == 1 and "Open the audit" in page and "been deleted" not in page
    )
    teacher.post(f"/child/{practised.student.pk}/delete/", {"name": "Otter"})
    assert Report.objects.get().page == ""


@on_sqlite_only
def test_the_command_exports_a_class_with_a_child_who_left_its_trial(
    ended_trial, classroom, school_command, tmp_path
):
    move_away(ended_trial[0])
    school_command("export", "--out", tmp_path / "log.parquet", "--class", classroom.code)
    assert pl.read_parquet(tmp_path / "log.parquet")["student"].n_unique() == 10


def test_an_audit_of_check_ins_alone_is_refused_in_words():
    with pytest.raises(InputError, match="only done check-ins"):
        practice_in(pl.DataFrame({"probe": [True]}))


def test_a_trial_is_dated_by_the_clock_of_the_server(teacher, classroom, monkeypatch):
    enrol(classroom, "Fox")
    start_trial(teacher, classroom)
    classroom.trials.update(started=datetime(2026, 3, 1, 22, tzinfo=UTC))
    with monkeypatch.context() as changed:
        changed.setenv("TZ", "JST-9")
        time.tzset()
        page = text(teacher.get(f"/class/{classroom.pk}/research/"))
    time.tzset()
    assert "Running since 2 March 2026" in page
