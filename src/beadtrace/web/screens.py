"""What the practice and lesson pages are told, to show and to say aloud.

The answer to an open problem is never part of it, short of the full solution.
"""

from collections.abc import Container, Iterable
from datetime import datetime
from typing import Any

from django.urls import reverse

from beadtrace import soroban
from beadtrace.soroban import SKILLS, Lesson, Problem, Product, Quotient, Step, guidance, help_for
from beadtrace.tutor import engagement
from beadtrace.web import histories, sittings
from beadtrace.web.models import Answer, Kind, Sitting, Way

_BYPASS_ADVICE = {
    "set_directly": "Next time, put each number on the beads, one after the other.",
    "counted_by_ones": "Next time, move the beads together instead of counting one by one.",
}
_CARRYING = {skill.id for skill in SKILLS.values() if skill.cost > 1}


def step(sitting: Sitting, now: datetime) -> dict[str, Any]:
    """Build the dict with which the practice page shows a session's current problem.

    In a timed test it also has the remaining problems and the seconds left. If the session is over,
    it holds only the address of the summary page.
    """
    problem = sittings.posed_problem(sitting)
    if problem is None or sitting.finished:
        return {"summary": reverse("summary", args=[sitting.pk])}
    shown = _screen(sitting, problem, sitting.answered)
    if sitting.deadline:  # The page gets the rest of a timed test, so that it can go on offline.
        rest = list(enumerate(sitting.plan["problems"]))[sitting.answered + 1 :]
        shown["rest"] = [_screen(sitting, Problem(**later), number) for number, later in rest]
        shown["secondsLeft"] = (sitting.deadline - now).total_seconds()
    return shown


def _screen(sitting: Sitting, problem: Problem, number: int) -> dict[str, Any]:
    drill, beads = sitting.drill, sittings.uses_screen_beads(sitting, problem)
    if beads and isinstance(problem.terms, Quotient):
        prompt = "Set the first number at the right end. The answer ends at the gold dot."
    elif beads:
        prompt = "Work it out on the beads."
    elif sitting.way == Way.OWN:
        prompt = "Work it out on your abacus."
    else:
        prompt = "Work it out in your head." if problem.part == "linear" else "Picture the beads."
    return {
        "number": number,
        "length": max(sitting.length, number + 1),
        **_layout(problem, sitting.student.curriculum.skills),
        "spoken": soroban.spoken(problem.terms),
        "prompt": f"Here it is again. {prompt}" if problem.retry else prompt,
        "linear": problem.part == "linear" and not beads,
        "beads": beads,
        "helped": sitting.help,
        # With the help that was asked for, so that it is still there after a reload.
        "support": help_page(problem, sitting.help) if sitting.help else None,
        "interval": drill.interval if drill else None,
        "dictated": sitting.kind == Kind.DICTATION,
    }


def feedback(sitting: Sitting, stored: Answer, given: int | None) -> dict[str, Any] | None:
    """Build a dict of what a child is told after an answer: right or wrong, and advice.

    It also says whether to offer a break. It is None in a test, exam, placement test or assessment.
    In any session, if `given` is not the stored answer, it says only `alreadyAnswered`.
    """
    if given != stored.given:  # Another device got there first, and its verdict is not for this.
        return {"alreadyAnswered": True}
    if sitting.is_assessment or sitting.kind in (Kind.KYU, Kind.EXAM):
        return None
    technique = histories.technique_from(stored.technique)
    if stored.correct:
        advice = _BYPASS_ADVICE.get(technique.bypass or "", "") if technique else ""
    else:
        signature = soroban.error_signature(stored.calculation, stored.given or 0)
        advice = signature.text if signature else "That one was tricky. Keep going!"
    with histories.history_of(sitting.student) as history:
        tired = engagement(history).offer_break
    return {"correct": stored.correct, "advice": advice, "offerBreak": tired}


def help_page(problem: Problem, level: int) -> dict[str, Any]:
    """Build the dict with which the practice page shows help at this `level` with a problem.

    It has the lines to read and, from level 2 up, the steps to show on the beads.
    """
    lines = help_for(problem.terms, level, problem.target).lines
    steps = soroban.steps_for(problem.terms) if level >= guidance.DECOMPOSITION else []
    cues = help_for(problem.terms, guidance.DECOMPOSITION, problem.target).cues
    return {
        "level": level,
        "shown": level == guidance.SOLUTION,
        "lines": [_line(line) for line in lines],
        "steps": _steps(steps, cues),
    }


def lesson_examples(lesson: Lesson, skills: Iterable[str]) -> list[dict[str, Any]]:
    return [
        {
            **_layout(Problem(example.terms), skills),
            "steps": _steps(example.steps, [s for s in example.steps if lesson.skill in s.skills]),
        }
        for example in lesson.examples
    ]


def _line(text: str) -> dict[str, str]:
    return {"text": text, "speech": soroban.speakable(text)}


def _steps(steps: Iterable[Step], cues: Container[Step]) -> list[dict[str, Any]]:
    return [
        {
            "term": -1 if step.reason else step.term,  # Only a sum has a line to mark.
            "amount": step.amount,
            "formula": _line(step.text),
            "cued": step in cues,
            "moves": [{"place": m.place, "change": m.change, "text": m.text} for m in step.moves],
        }
        for step in steps
    ]


def _layout(problem: Problem, skills: Iterable[str]) -> dict[str, Any]:
    terms = problem.terms
    return {"terms": terms.to_json(), "rods": _rods(problem, skills), "unit": terms.unit}


def _rods(problem: Problem, skills: Iterable[str]) -> int:
    """Return how many rods to draw: enough for the problem, without revealing the answer's size."""
    if isinstance(problem.terms, Product):
        return max(3, sum(len(str(factor)) for factor in problem.terms))
    if isinstance(problem.terms, Quotient):
        return len(str(problem.terms[0])) + 2
    if _CARRYING.isdisjoint([*skills, *problem.skills]):
        return problem.rods
    return max(3, len(str(len(problem.terms) * max(map(abs, problem.terms)))))
