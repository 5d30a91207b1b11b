"""What a teacher is shown of a class and of one child."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, F, Max, Min, Q, Sum
from django.template.defaultfilters import pluralize

from beadtrace.soroban import SKILLS, SUM_SKILLS, Skill, drills
from beadtrace.tutor import Explanation, Mastery, Readiness, Tutor, engagement
from beadtrace.web import priors
from beadtrace.web.histories import evidence, history_of, technique_from
from beadtrace.web.models import Answer, Classroom, Kind, Sitting, Student

WORKING_WITHIN = timedelta(minutes=5)
BYPASSES = {"set_directly": "set the answer directly", "counted_by_ones": "counted by ones"}
GROUPS = {
    "basic": "Direct moves",
    "fiveComplements": "Adding with five",
    "fiveComplementsSub": "Subtracting with five",
    "tenComplements": "Adding with ten",
    "tenComplementsSub": "Subtracting with ten",
    "advanced": "Cascades",
    "timesTables": "Times tables",
    "multiplication": "Multiplying",
    "division": "Dividing",
}
_BY_GROUP = sorted(SKILLS.values(), key=lambda skill: list(GROUPS).index(skill.category))
_FAIR_WEEK = 15  # Answers.
_CHART_POINTS, _PROBLEMS_ON_A_PAGE = 60, 40


@dataclass(frozen=True)
class ChildStatus:
    """What the class's page shows of one child.

    reasons: their signs of tiredness. week: their totals for the last seven days; empty if none.
    ready: the forecast of their next exam.
    """

    student: Student
    mastery: dict[str, Mastery]
    reasons: tuple[str, ...]
    working_on: Sitting | None
    last_seen: datetime | None
    week: dict[str, Any]
    ready: Readiness | None

    @property
    def stuck(self) -> list[Skill]:
        return [SKILLS[skill] for skill, known in self.mastery.items() if known.stuck]

    @property
    def weak(self) -> list[Skill]:
        """The skills that the grid shows as struggling, apart from those that are stuck."""
        struggling = (known for known in self.mastery.values() if known.zone == "struggling")
        return [SKILLS[known.skill] for known in struggling if not known.stuck]

    @property
    def in_products(self) -> list[str]:
        return [skill for skill, known in self.mastery.items() if known.in_products]

    @property
    def notices(self) -> list[str]:
        found, answers = list(self.reasons), self.week.get("practised", 0)
        if skipped := self.week.get("bypasses"):
            found.append(f"skipped the technique {skipped} time{pluralize(skipped)}")
        if answers >= _FAIR_WEEK and 3 * self.week["practised_right"] < answers:
            found.append("under a third right")
        return found

    @property
    def needs_teacher(self) -> bool:
        """Whether the teacher should look. A weak skill is no reason: each new one starts weak."""
        return bool(self.stuck or self.notices)

    @property
    def urgency(self) -> tuple[bool, bool, int, bool]:
        """A tuple to sort by, which is highest for the child in most need.

        It compares being stuck, then needing the teacher, then the number of weak skills, and last
        having no answers this week.
        """
        return bool(self.stuck), self.needs_teacher, len(self.weak), not self.week


def class_status(classroom: Classroom, now: datetime) -> list[ChildStatus]:
    students = list(classroom.students.all())
    sittings = Sitting.objects.filter(student__classroom=classroom)
    sittings = sittings.exclude(kind=Kind.PAPER, finished=None)
    active = sittings.filter(finished=None, posed__gt=now - WORKING_WITHIN)
    working = {sitting.student_id: sitting for sitting in active}
    last_seen = dict(sittings.values_list("student").annotate(Max("posed")))
    grades = dict(sittings.values_list("student").annotate(Min("grade_passed")))
    weeks = _last_week(students, now)
    school_priors = priors.current()
    statuses = []
    for student in students:
        tutor = priors.tutor_for(student, school_priors)
        with history_of(student) as history:
            mastery = tutor.mastery(history, now, classroom.confidence / 100)
            reasons, key = engagement(history).reasons, student.pk
            forecast = partial(_forecast, student, tutor, grades.get(key))
            # This page is refreshed every few seconds, and one answer hardly moves a forecast.
            ready = history.kept(working[key].pk, forecast) if key in working else forecast()
        activity = working.get(key), last_seen.get(key), weeks.get(key, {})
        statuses.append(ChildStatus(student, mastery, reasons, *activity, ready))
    return statuses


def _forecast(student: Student, tutor: Tutor, grade: int | None) -> Readiness | None:
    """Return the child's `Readiness` for the exam after `grade`, the best that they have passed.

    It is None if there is no further exam, or the child has no answers.
    """
    with history_of(student) as history:
        exam = drills.next_exam(grade)
        return tutor.readiness(history, exam.grade) if exam and len(history) else None


def grids(children: list[ChildStatus]) -> Iterator[dict[str, Any]]:
    """Yield a dict for each of the class page's grids of children by skills: sums, then products.

    Each has a `title`, the skills open to some child (`shown`), their `groups`, and the `children`
    with any of them open. A grid with no open skill is left out.
    """
    sums = len(SUM_SKILLS)
    for title, skills in (("Sums", _BY_GROUP[:sums]), ("Products and quotients", _BY_GROUP[sums:])):
        rows = [child for child in children if any(s.id in child.mastery for s in skills)]
        if shown := [s for s in skills if any(s.id in child.mastery for child in rows)]:
            runs = groupby(GROUPS[skill.category] for skill in shown)
            groups = [(group, len(list(run))) for group, run in runs]
            yield {"title": title, "children": rows, "shown": shown, "groups": groups}


def headlines(children: list[ChildStatus]) -> dict[str, Any]:
    """Summarise a class for the top of its page, as a dict for the template.

    It counts who is working, needs the teacher or has not practised this week. It also ranks the
    children by need, and finds the skill that troubles the most of them.
    """
    trouble = Counter(skill for child in children for skill in (*child.stuck, *child.weak))
    return {
        "working": sum(child.working_on is not None for child in children),
        "in_need": sum(child.needs_teacher for child in children),
        "by_need": sorted(children, key=lambda child: child.urgency, reverse=True),
        "absent": sum(not child.week for child in children),
        "hardest": trouble.most_common(1),
    }


def profile(student: Student, now: datetime) -> dict[str, Any]:
    """Return a dict of what the teacher's page of one child shows.

    It has their kyu `grade`, their exam forecast (`ready`) and `rows`. There is a row for every
    skill, with its estimate and a chart of that over time if it is open.
    """
    tutor, grade = priors.tutor_for(student, priors.current()), student.grade
    with history_of(student) as history:
        mastery = tutor.mastery(history, now, student.classroom.confidence / 100)
        trajectories = tutor.trajectories(history)
    ratings = student.latest_ratings()
    rows = [
        {
            "skill": skill,
            "group": GROUPS[skill.category],
            "mastery": mastery.get(skill.id),
            "line": _polyline([chance for _, chance in trajectories.get(skill.id, [])]),
            "assigned": skill.id in student.assigned,
            "rating": ratings.get(skill.id),
        }
        for skill in _BY_GROUP
    ]
    return {"rows": rows, "grade": grade, "ready": _forecast(student, tutor, grade)}


def skill_story(student: Student, skill: str, now: datetime, page: str | None) -> dict[str, Any]:
    """Return a dict of what the teacher's page of one child's `skill` shows.

    That is its estimate, a chart of that over time, and one page of its answers, newest first.
    """
    tutor = priors.tutor_for(student, priors.current())
    with history_of(student) as history:
        mastery = tutor.mastery(history, now, student.classroom.confidence / 100)
        keys = evidence(student).values_list("id", flat=True)
        every = zip(keys, tutor.explain(history), strict=True)
        behind = [(key, explanation) for key, explanation in every if skill in explanation.after]
    line = _polyline([explanation.after[skill] for _, explanation in behind])
    shown = Paginator(behind[::-1], _PROBLEMS_ON_A_PAGE).get_page(page)
    answers = Answer.objects.select_related("sitting").in_bulk([key for key, _ in shown])
    return {
        "row": {"skill": SKILLS[skill], "mastery": mastery[skill], "line": line},
        "paging": shown,
        "problems": [_problem_row(answers[key], explanation, skill) for key, explanation in shown],
    }


def _problem_row(answer: Answer, explanation: Explanation, skill: str) -> dict[str, Any]:
    technique = technique_from(answer.technique)
    blame = sorted(explanation.blame.items(), key=lambda share: -share[1])
    return {
        "answer": answer,
        "before": explanation.before[skill],
        "after": explanation.after[skill],
        "blame": [(SKILLS[name], share) for name, share in blame if share >= 0.05],
        "bypass": BYPASSES.get(technique.bypass or "") if technique else None,
    }


def _last_week(students: list[Student], now: datetime) -> dict[int, dict[str, Any]]:
    answers = Answer.objects.filter(student__in=students, time__gt=now - timedelta(days=7))
    practice = ~Q(purpose__in=["placement", "probe"])  # Those ask what has not been taught.
    totals = answers.values("student").annotate(
        answers=Count("id"),
        right=Count("id", filter=Q(correct=True)),
        practised=Count("id", filter=practice),
        practised_right=Count("id", filter=practice & Q(correct=True)),
        helped=Count("id", filter=Q(help__gt=F("support"))),
        sessions=Count("sitting", distinct=True),
        minutes=Sum("seconds") / 60,
        bypasses=Count("id", filter=Q(bypassed=True)),
    )
    return {total["student"]: dict(total) for total in totals}


def _polyline(chances: list[float]) -> str:
    """Turn a series of chances into the points of an SVG line in a 100 by 100 box.

    A long series is thinned evenly. Fewer than two chances give an empty string.
    """
    count = min(len(chances), _CHART_POINTS)
    if count < 2:
        return ""
    shares = (point / (count - 1) for point in range(count))
    return " ".join(
        f"{100 * share:.1f},{100 * (1 - chances[round(share * (len(chances) - 1))]):.0f}"
        for share in shares
    )
