"""What a child's page is told. The answer to an open problem is never part of it."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from django.urls import reverse

from beadtrace.soroban import Help, Lesson, Step, error_signature, spoken
from beadtrace.tutor import engagement
from beadtrace.web import sittings
from beadtrace.web.histories import history_of, numbers, technique_from
from beadtrace.web.models import Answer, Kind, Sitting, Student, Way

# An answer given as the clock runs out needs a moment to arrive.
_GRACE = timedelta(seconds=3)
_BYPASS_ADVICE = {
    "set_directly": "Next time, put each number on the beads, one after the other.",
    "counted_by_ones": "Next time, move the beads together instead of counting one by one.",
}


def step(sitting: Sitting, now: datetime) -> dict[str, Any]:
    """The problem to show next, or where to go if there is none."""
    problem = sittings.posed_problem(sitting)
    if problem is None or sitting.finished:
        return {"summary": reverse("summary", args=[sitting.pk])}
    drill, beads = sittings.drill_of(sitting), sittings.uses_screen_beads(sitting, problem)
    if beads:
        prompt = "Work it out on the beads."
    elif sitting.way == Way.OWN:
        prompt = "Work it out on your abacus."
    else:
        prompt = "Work it out in your head." if problem.part == "linear" else "Picture the beads."
    return {
        "number": sitting.answered,
        "length": max(sitting.length, sitting.answered + 1),
        "terms": problem.terms,
        "prompt": f"Here it is again. {prompt}" if problem.retry else prompt,
        "linear": problem.part == "linear" and not beads,
        "beads": beads,
        "rods": _rods(problem.terms),
        "helped": sitting.help,
        "interval": drill.interval if drill else None,
        "spoken": spoken(problem.terms) if sitting.kind == Kind.DICTATION else None,
        "secondsLeft": (sitting.deadline - now).total_seconds() if sitting.deadline else None,
    }


def feedback(sitting: Sitting, answer: Answer) -> dict[str, Any] | None:
    """Nothing during tests and probes."""
    if sitting.kind in (Kind.PLACEMENT, Kind.PROBE, Kind.KYU):
        return None
    technique = technique_from(answer.technique)
    if answer.correct:
        advice = _BYPASS_ADVICE.get(technique.bypass or "", "") if technique else ""
    else:
        signature = error_signature(numbers(answer.terms), answer.given or 0)
        advice = signature.text if signature else "That one was tricky. Keep going!"
    with history_of(sitting.student) as history:
        tired = engagement(history).offer_break
    return {"correct": answer.correct, "advice": advice, "offerBreak": tired}


def help_page(help: Help) -> dict[str, Any]:
    return {"lines": help.lines, "frames": _frames(help.steps)}


def lesson_examples(lesson: Lesson) -> list[dict[str, Any]]:
    return [
        {"terms": example.terms, "rods": _rods(example.terms), "frames": _frames(example.steps)}
        for example in lesson.examples
    ]


def week(student: Student, now: datetime) -> list[tuple[date, bool]]:
    """The last seven days by the server's clock, and whether the child practised on each."""
    recent = student.answers.filter(time__gt=now - timedelta(days=7))
    practised = {time.astimezone().date() for time in recent.values_list("time", flat=True)}
    days = (now.astimezone().date() - timedelta(days=back) for back in range(6, -1, -1))
    return [(day, day in practised) for day in days]


def summary(sitting: Sitting) -> dict[str, Any]:
    answers = list(sitting.answers.order_by("number"))
    if deadline := sitting.deadline:
        answers = [answer for answer in answers if answer.time <= deadline + _GRACE]
    right = sum(answer.correct for answer in answers)
    drill = sittings.drill_of(sitting)
    return {
        "answers": answers,
        "right": right,
        "drill": drill,
        "passed": drill.passed(right, seconds=0) if drill else None,
        "marked": sitting.kind not in (Kind.PLACEMENT, Kind.PROBE),
    }


def _frames(steps: Iterable[Step]) -> list[dict[str, Any]]:
    return [
        {"term": step.term, "formula": step.formula, "text": move.text, "value": move.total}
        for step in steps
        for move in step.moves
    ]


def _rods(terms: Sequence[int]) -> int:
    """Enough for any such terms: the count must not give away the size of the answer."""
    return max(3, len(str(len(terms) * max(map(abs, terms)))))
