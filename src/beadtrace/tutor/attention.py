"""Signs that a child is tired or has stopped trying."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from beadtrace.soroban.abacus import load_of
from beadtrace.soroban.guidance import DECOMPOSITION
from beadtrace.tutor.history import Result, Results, as_history, timestamp

_SITTING_GAP = 30 * 60
RECENT = 6


@dataclass(frozen=True)
class Engagement:
    """Which signs of tiredness a child shows. `reasons` puts them into words for the teacher."""

    slowing: bool = False
    guessing: bool = False
    leaning_on_help: bool = False

    @property
    def ease_off(self) -> bool:
        return self.slowing or self.guessing or self.leaning_on_help

    @property
    def offer_break(self) -> bool:
        return self.slowing or self.guessing

    @property
    def reasons(self) -> tuple[str, ...]:
        signs = (
            (self.slowing, "taking twice as long as earlier"),
            (self.guessing, "giving wrong answers too fast to have worked them"),
            (self.leaning_on_help, "asking for worked help on every problem"),
        )
        return tuple(reason for present, reason in signs if present)


def engagement(history: Results) -> Engagement:
    """Look for signs of tiredness in a child's last six answers: slowing, guessing, much help.

    Returns an `Engagement`, with a flag for each sign. Answers from before a pause of 30 minutes
    are left out.
    """
    sitting = as_history(history).recent
    times = [timestamp(result.time) for result in sitting]
    starts = [i for i, (a, b) in enumerate(pairwise(times), 1) if b - a > _SITTING_GAP]
    sitting = sitting[max(starts, default=0) :]
    earlier, latest = sitting[:-RECENT], sitting[-RECENT:]
    return Engagement(
        slowing=_is_slower(latest, earlier),
        guessing=sum(map(_is_guess, latest)) >= 3,
        leaning_on_help=sum(one.asked and one.help >= DECOMPOSITION for one in latest) == RECENT,
    )


def _is_guess(result: Result) -> bool:
    wrong = not result.correct and not result.skipped
    return wrong and result.seconds is not None and result.seconds < 2


def _is_slower(latest: list[Result], earlier: list[Result]) -> bool:
    """Say whether the `latest` answers took over twice as long as the `earlier` ones.

    That must hold for the median time both per problem and per unit of length (`load_of`). A
    skipped problem was not worked, and help takes time to follow, so neither counts. With fewer
    than four timed answers left on either side, the result is false.
    """
    now, before = (
        [
            (r.seconds, r.seconds / load_of(r.terms))
            for r in results
            if r.seconds and load_of(r.terms) and not (r.skipped or r.help)
        ]
        for results in (latest, earlier)
    )
    return min(len(now), len(before)) >= 4 and all(
        median(pace[way] for pace in now) > 2 * median(pace[way] for pace in before)
        for way in (0, 1)
    )
