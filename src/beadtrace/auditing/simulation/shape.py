"""The sizes of a portfolio's workspaces, after Fancsali, Li, Sandbothe and Ritter (EDM 2021)."""

from dataclasses import replace

import numpy as np

from beadtrace.auditing.simulation.design import FAULTS, Design, build_content
from beadtrace.auditing.simulation.practice import practise
from beadtrace.errors import InputError
from beadtrace.models.histories import Floats

# The published portfolio: its totals, then each figure's minimum, quartiles and maximum.
_WORKSPACES, _LEARNERS = 308, 252_036
_QUANTILES = (0, 0.25, 0.5, 0.75, 1)
_ATTEMPTS = (5_530, 197_757, 489_159, 1_278_325, 7_191_034)
_KCS = (2, 5, 6, 9, 15)
# Bends the top quarter so that 308 workspaces hold about the published 267 million attempts.
_TAIL_POWER = 3.0

_PILOT_STUDENTS = 200
MAX_WORKSPACES, MAX_SCALE = 100_000, 10

_TOPICS = (
    *("ratios", "fractions", "percents", "integers", "equations", "inequalities", "graphs"),
    *("functions", "exponents", "area", "volume", "angles", "probability", "statistics"),
)
_PATTERNS = ("word problem", "graphing", "diagram", "table", "equation solver")


def portfolio_designs(
    workspaces: int = _WORKSPACES,
    scale: float = 1.0,
    faulty: float = 0.25,
    ability: float = 0.5,
    seed: int = 0,
) -> list[Design]:
    """List a random `Design` for each workspace of a simulated portfolio.

    The workspaces are sized like those of Fancsali, Li, Sandbothe and Ritter (2021).

    scale: multiplies each workspace's students.
    faulty: the share of workspaces that get a planted fault.
    ability: the standard deviation of ability, in logits.
    """
    if not (1 <= workspaces <= MAX_WORKSPACES and 0 < scale <= MAX_SCALE):
        raise InputError(
            f"Cannot simulate {workspaces:,} workspaces at scale {scale}. Choose 1 to "
            f"{MAX_WORKSPACES:,} workspaces and a scale above 0, up to {MAX_SCALE}."
        )
    if not (0 <= faulty <= 1 and 0 <= ability <= 5):
        raise InputError(
            "The faulty share must lie from 0 to 1, and the ability spread from 0 to 5."
        )
    rng = np.random.default_rng(seed)
    size_rank = rng.permutation(np.linspace(0, 1, workspaces + 2)[1:-1])
    if workspaces >= _WORKSPACES:  # Enough of them to reach the published extremes.
        size_rank = (size_rank - size_rank.min()) / np.ptp(size_rank)
    # Larger workspaces tend to have more KCs.
    noisy_rank = (size_rank + rng.normal(0, 0.2, workspaces)).argsort().argsort()
    kcs = np.interp(np.sort(size_rank)[noisy_rank], _QUANTILES, _KCS).round().astype(int)
    faults: list[str | None] = [None] * workspaces
    for number, chosen in enumerate(rng.choice(workspaces, round(faulty * workspaces), False)):
        faults[chosen] = list(FAULTS)[number % len(FAULTS)]

    designs = []
    for position, attempts in enumerate(scale * _attempts_at(size_rank)):
        fault, topic = faults[position], _TOPICS[position * len(_TOPICS) // workspaces]
        in_solver = fault in ("predictable_step", "gaming") and rng.random() < 0.7
        pilot = Design(
            name=f"{topic}-{position + 1:0{len(str(workspaces))}}",
            students=_PILOT_STUDENTS,
            kcs=int(kcs[position]),
            fault=fault,
            strength=rng.random(),
            ability=ability,
            step_spread=0.1 if ability else 0,
            max_problems=int(rng.choice([20, 25, 30])),
            seed=int(rng.integers(2**31)),
            position=position,
            population=round(scale * _LEARNERS),
            attributes={
                "course": f"Simulated course {1 + position * 3 // workspaces}",
                "unit": topic,
                "design pattern": _PATTERNS[-1] if in_solver else str(rng.choice(_PATTERNS)),
            },
        )
        designs.append(replace(pilot, students=max(1, round(attempts / _attempts_each(pilot)))))
    return designs


def demo_designs(seed: int = 0) -> list[Design]:
    """Return the designs of the demo's 20 small workspaces, whose faults are all easy to find.

    Its caps are ample, so that no healthy workspace fails many.
    """
    return [
        replace(
            design,
            students=int(np.clip(design.students, 400, 800)),
            kcs=int(np.clip(design.kcs, 4, 7)),
            strength=0.6 + 0.4 * design.strength,
            max_problems=design.max_problems + 10,
        )
        for design in portfolio_designs(workspaces=20, scale=0.08, faulty=0.4, seed=seed)
    ]


def _attempts_at(rank: Floats) -> Floats:
    """Return the attempts of a workspace at each quantile of the published sizes."""
    into_tail = np.clip((rank - 0.75) / 0.25, 0, 1)
    bent = np.minimum(rank, 0.75) + 0.25 * into_tail**_TAIL_POWER
    return np.asarray(np.exp(np.interp(bent, _QUANTILES, np.log(_ATTEMPTS))))


def _attempts_each(pilot: Design) -> float:
    """Estimate a design's mean attempts per student, by simulating its few `pilot` students."""
    rng = np.random.default_rng(pilot.seed)
    content, _ = build_content(pilot, rng)
    return len(practise(pilot, content, rng).student) / pilot.students
