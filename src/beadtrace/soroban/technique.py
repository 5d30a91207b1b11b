"""Compare the beads a child moved with the moves that are taught."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from beadtrace.soroban.abacus import Step, steps_through
from beadtrace.soroban.calculations import Entry, check_terms
from beadtrace.soroban.signatures import method_slips
from beadtrace.soroban.skills import SKILLS, SUM_SKILLS, check_skills, skills_in

SET_DIRECTLY, COUNTED_BY_ONES = "set_directly", "counted_by_ones"
_STRAYS = 2  # Room to knock a bead and put it back.


@dataclass(frozen=True)
class Technique:
    """What a child's bead moves showed.

    credited: the skills seen to work. blamed: those seen to fail, or to be avoided.
    bypass: how they were avoided, if they were: "set_directly" or "counted_by_ones".
    """

    credited: tuple[str, ...] = ()
    blamed: tuple[str, ...] = ()
    bypass: str | None = None


def check_technique(terms: Iterable[int], moves: Sequence[int]) -> Technique:
    """Compare a child's bead moves on a problem with those taught, and return a `Technique`.

    It names the skills seen to work, those seen to fail and any shortcut taken; with no moves it is
    empty. `moves` are the values on the abacus after each gesture, starting from a cleared one.

    The gestures of a step may come in any order, and earth beads may be tapped one at a time.
    Where a term's total is reached by some other route, such as right to left, its skills get no
    verdict. A product may also be worked from its highest digits, as many schools teach, and a
    quotient with estimates that are nearer than the taught ones.
    """
    shown = [value for value, _ in groupby([0, *moves])]
    return _judge(check_terms(terms).as_worked(set(shown)), shown)


def _judge(entries: Sequence[Entry], shown: list[int]) -> Technique:
    """Give a `Technique` with the skills that worked and failed on a child's abacus.

    The values `shown` on it are compared with those that the taught steps for `entries` reach.
    """
    steps = steps_through(entries)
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
                    route, entry = shown[position:], entries[step.term]
                    faults = _misjudged(entry, term[-1].after, route)
                    faults = faults or _at_fault(step, route) | set(entry.skills)
                    return _verdict(credited, blamed | faults, bypass)
                if _is_set_afresh(term, shown[position : end + 1]):
                    return _verdict(credited, blamed, SET_DIRECTLY)
                break
            route = shown[position : reached + 1]
            if _is_counting(step, route):
                blamed.add(step.skills[0])
                bypass = COUNTED_BY_ONES
            elif _is_set_afresh([step], route):
                return _verdict(credited, blamed, SET_DIRECTLY)
            elif _strays(step, route) <= _STRAYS:
                credited.update(step.skills)
            position = reached
        position = position if end is None else end
    return _verdict(credited, blamed, bypass)


def _find(shown: list[int], value: int, position: int) -> int | None:
    return next((i for i in range(position + 1, len(shown)) if shown[i] == value), None)


def _is_one_number(shown: list[int], steps: list[Step]) -> bool:
    """Say whether the child seems just to have set one number, instead of working the problem.

    That is so if the values `shown` only rose, by at most two gestures for each digit, and in fewer
    gestures than the taught `steps` take.
    """
    gestures, taught = len(shown) - 1, sum(len(step.moves) for step in steps)
    return shown == sorted(shown) and gestures <= 2 * len(str(shown[-1])) and gestures < taught


def _beads(value: int, rods: int) -> list[int]:
    """Count the beads at the bar, as one flat list: heaven then earth for each rod, ones first."""
    return [count for place in range(rods) for count in divmod(value // 10**place % 10, 5)]


def _is_on_the_way(before: int, value: int, after: int) -> bool:
    """Say whether an abacus going from `before` to `after` can show `value` on the way.

    Only the beads that differ between `before` and `after` may move.
    """
    values = (before, value, after)
    rods = len(str(max(values)))
    groups = zip(*(_beads(shown, rods) for shown in values), strict=True)
    return all(min(start, end) <= now <= max(start, end) for start, now, end in groups)


def _strays(step: Step, shown: Iterable[int]) -> int:
    """Count the values `shown` in which a bead has moved that `step` should leave alone."""
    between = (value for value in shown if value not in (step.before, step.after))
    return sum(not _is_on_the_way(step.before, value, step.after) for value in between)


def _is_counting(step: Step, route: list[int]) -> bool:
    """Say whether the child counted by ones through `step`, instead of making the taught move.

    route: the values on their abacus, which then include every number in between.
    """
    unit = 10**step.place * (1 if step.amount > 0 else -1)
    between = set(range(step.before + unit, step.after, unit))
    return between <= set(route) and _strays(step, between) > 0


def _is_set_afresh(steps: list[Step], route: list[int]) -> bool:
    """Say whether the child set the result of `steps` directly, instead of working them.

    route: the values on their abacus. It was cleared first, or skipped a complement in one stroke.
    """
    cleared = 0 in route and route[0] not in route[route.index(0) :]
    in_one = len(route) == 2 and any(SKILLS[step.skills[0]].cost for step in steps)
    return in_one or (cleared and not _is_on_the_way(route[0], 0, route[-1]))


def _gestures(route: list[int]) -> list[int]:
    """List the changes between successive abacus values, as one for each gesture.

    Repeated taps of single earth beads on one rod are added up into one change.
    """
    changes = [after - before for before, after in pairwise(route)]
    taps = groupby(changes, key=lambda change: (str(change).rstrip("0") in ("1", "-1")) * change)
    return [size for tap, run in taps for size in ([sum(run)] if tap else run)]


def _misjudged(entry: Entry, total: int, route: list[int]) -> set[str]:
    """Name the skills behind a typical mistake with `entry`, such as using the wrong rod.

    A mistake is seen if the abacus values `route` include what it would leave in place of `total`.
    The result is a set of skill ids, which is empty if no mistake is seen.
    """
    slipped = (mask for error, _, mask in method_slips(entry) if total + error in route[1:])
    return {skill for mask in slipped for skill in skills_in(mask)}


def _at_fault(step: Step, route: list[int]) -> set[str]:
    """Name the skill to blame for a `step` that went wrong, as a set of one id.

    It is judged by which taught gestures are missing from `route`, the values on the child's
    abacus.
    """
    step = replace(step, skills=tuple(skill for skill in step.skills if skill in SUM_SKILLS))
    made = set(_gestures(route)[: len(step.moves)])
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
