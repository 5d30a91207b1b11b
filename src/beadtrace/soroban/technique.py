"""Compare the beads a child moved with the moves that are taught."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from beadtrace.soroban.abacus import Step, steps_for
from beadtrace.soroban.skills import check_skills

SET_DIRECTLY, COUNTED_BY_ONES = "set_directly", "counted_by_ones"
_SPARE_GESTURES = 2  # Room to knock a bead and put it back.


@dataclass(frozen=True)
class Technique:
    """Skills seen to work, skills seen to fail or be dodged, and how they were dodged."""

    credited: tuple[str, ...] = ()
    blamed: tuple[str, ...] = ()
    bypass: str | None = None


def check_technique(terms: Iterable[int], moves: Sequence[int]) -> Technique:
    """Judge `moves`, the value on the abacus after each gesture, starting from a cleared one.

    The gestures of a step may come in any order. Where a term's total is reached by some other
    route, such as right to left, its skills get no verdict.
    """
    steps = steps_for(terms)
    shown = [value for value, _ in groupby([0, *moves])]
    credited: set[str] = set()
    blamed: set[str] = set()
    bypass, position = None, 0
    for _, members in groupby(steps if len(shown) > 1 else (), key=lambda step: step.term):
        term = list(members)
        end = _find(shown, term[-1].after, position)
        if end is None and (
            shown[-1] == steps[-1].after or (not position and _is_one_number(shown, steps))
        ):
            return _verdict(credited, blamed, SET_DIRECTLY)
        for step in term:
            reached = _find(shown[: None if end is None else end + 1], step.after, position)
            if reached is None:
                if end is None:  # The work went astray here; what follows was a different sum.
                    return _verdict(credited, blamed | _at_fault(step, shown[position:]), bypass)
                break
            route = shown[position : reached + 1]
            if _is_counting(step, route):
                blamed.add(step.skills[0])
                bypass = COUNTED_BY_ONES
            elif len(route) - 1 <= len(step.moves) + _SPARE_GESTURES:
                credited.update(step.skills)
            position = reached
        position = position if end is None else end
    return _verdict(credited, blamed, bypass)


def _find(shown: list[int], value: int, position: int) -> int | None:
    return next((i for i in range(position + 1, len(shown)) if shown[i] == value), None)


def _is_one_number(shown: list[int], steps: list[Step]) -> bool:
    """Were the beads only pushed to the bar, in too few gestures to have worked the problem?"""
    gestures, taught = len(shown) - 1, sum(len(step.moves) for step in steps)
    return shown == sorted(shown) and gestures <= 2 * len(str(shown[-1])) and gestures < taught


def _is_counting(step: Step, route: list[int]) -> bool:
    """Did the abacus show every number on the way, where the taught moves skip some?"""
    unit = 10**step.place * (1 if step.amount > 0 else -1)
    between = set(range(step.before + unit, step.after, unit))
    # +6 on an empty rod is 5 and 1 in either order, but never needs every number between.
    return len(route) - 1 > len(step.moves) and bool(between) and between <= set(route)


def _at_fault(step: Step, route: list[int]) -> set[str]:
    """The skill of the first taught gesture that is missing from `route`."""
    made = {after - before for before, after in pairwise(route[: len(step.moves) + 1])}
    missing = [move for move in step.moves if move.change * 10**move.place not in made]
    rods = {move.place for move in missing}
    if len(step.skills) == 1 or not missing:
        return {step.skills[0]}
    # The heaven bead moved but the earth beads went wrong: that is the five complement there.
    begun = any(move.place in rods and move not in missing for move in step.moves)
    cascade = {skill for skill in step.skills if skill.startswith("advanced")}
    if cascade and step.place not in rods:
        return cascade
    if begun and len(rods) == 1 and not cascade:
        nested = sum(move.place == step.place for move in step.moves) == 2
        fives = step.skills[1:]
        if step.place not in rods:
            return {fives[-1]}
        if nested and abs(step.amount) > 5 * 10**step.place:
            return {fives[0]}
    return {step.skills[0]}


def _verdict(credited: set[str], blamed: set[str], bypass: str | None) -> Technique:
    return Technique(check_skills(credited - blamed), check_skills(blamed), bypass)
