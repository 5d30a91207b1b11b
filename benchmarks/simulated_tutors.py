"""Simulated tutors with each kind of stopping rule, whose students quit, straggle or run late."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit

from beadtrace.auditing.stopping.rule import RuleKind
from beadtrace.auditing.tables import SIMULATED_PREFIX
from beadtrace.logs.schema import INCOMPLETE, MASTERED, PROMOTED
from beadtrace.models.bkt.step import MASTERY, update

_LONGEST = 400  # Problems, after which a student gives up.
_STRAGGLING = 5  # The most problems that a straggler does past the end.
_RATE_RANGES = {
    "prior": (0.1, 0.5),
    "learn": (0.08, 0.35),
    "guess": (0.1, 0.35),
    "slip": (0.04, 0.2),
}


@dataclass(frozen=True, kw_only=True)
class TutorDesign:
    """A BKT tutor's parameters are drawn apart from those that its students follow."""

    kind: RuleKind
    name: str = "sim"
    students: int = 300
    kcs: int = 1
    steps: int = 1  # Of a problem, each on another KC, the unmastered ones first.
    in_a_row: int = 3  # On each KC.
    threshold: float = MASTERY
    keeps_mastery: bool = False
    max_problems: int | None = None  # For a worksheet, its length.
    min_problems: int = 1
    tail: int = 0
    quitting: float = 0.01  # The chance after a problem. It is doubled by an error.
    fatigue: float = 0.0  # What each problem adds to that chance.
    stragglers: float = 0.0  # The share of students who go on past the end.
    ability: float = 0.7  # Standard deviation among students, in logits.
    seed: int = 0


@dataclass(frozen=True)
class TutorRun:
    log: pl.DataFrame  # With each student's true `status`.
    bkt_params: pl.DataFrame  # The tutor's own.
    unknown_share: float  # Of the KCs of those who finished, the share that they do not know.

    @property
    def failure_rate(self) -> float:
        return self._students(PROMOTED) / max(self._students(PROMOTED, MASTERED), 1)

    @property
    def quit_rate(self) -> float:
        return self._students(INCOMPLETE) / self.log["student"].n_unique()

    def _students(self, *statuses: str) -> int:
        return self.log.filter(pl.col("status").is_in(statuses))["student"].n_unique()


def simulate_tutor(design: TutorDesign, students_seed: int = 0) -> TutorRun:
    """`design.seed` draws the content and the tutor, and `students_seed` who meets them."""
    low, high = np.transpose(list(_RATE_RANGES.values()))[:, :, None]
    true, believed = np.random.default_rng(design.seed).uniform(low, high, (2, 4, design.kcs))
    rng, everyone = np.random.default_rng([design.seed, students_seed]), np.arange(design.students)
    ability = design.ability * rng.standard_normal((design.students, 1))
    prior, learn, guess, slip = expit(
        logit(true)[:, None] + ability * np.c_[[1, 1, 0.5, -0.5]][..., None]
    )
    knows = rng.random(prior.shape) < prior
    known, run = np.tile(believed[0], (design.students, 1)), np.zeros(prior.shape)
    passed = np.zeros(prior.shape, bool)
    extra = rng.integers(1, _STRAGGLING + 1, design.students)
    extra *= rng.random(design.students) < design.stragglers
    status, end = np.full(design.students, INCOMPLETE), np.full(design.students, _LONGEST)
    rows = []
    for problem in range(1, _LONGEST + design.tail + _STRAGGLING + 1):
        who = everyone[end >= problem]
        if not len(who):
            break
        chosen = np.argsort(passed[who] + rng.random((len(who), design.kcs)), axis=1)
        erred = np.zeros(len(who), bool)
        for step, kc in enumerate(chosen.T[: design.steps]):
            at = who, kc
            right = rng.random(len(who)) < np.where(knows[at], 1 - slip[at], guess[at])
            knows[at] |= rng.random(len(who)) < learn[at]
            known[at], _ = update(known[at], 1 - known[at], right, *believed[1:, kc])
            run[at] = (run[at] + 1) * right
            if design.kind is RuleKind.IN_A_ROW:
                passed[at] |= run[at] >= design.in_a_row
            elif design.kind is RuleKind.BKT:
                passed[at] = (known[at] >= design.threshold) | (passed[at] & design.keeps_mastery)
            erred |= ~right
            rows.append((who, np.full(len(who), problem), np.full(len(who), step), kc, right))
        working = status[who] == INCOMPLETE
        masters = working & passed[who].all(axis=1) & (problem >= design.min_problems)
        capped = working & ~masters & (problem == design.max_problems)
        leaves = working & (
            rng.random(len(who)) < design.quitting * (1 + erred) + design.fatigue * problem
        )
        status[who[masters]], status[who[capped]] = MASTERED, PROMOTED
        end[who[leaves]] = problem
        end[who[masters]] = problem + design.tail + extra[who[masters]]
        end[who[capped]] = problem + extra[who[capped]]
    student, problems, steps, kc, right = map(np.concatenate, zip(*rows, strict=True))
    kcs = pl.Series([f"skill-{number + 1:02}" for number in range(design.kcs)])
    log = pl.DataFrame(
        {
            "student": pl.Series([f"{SIMULATED_PREFIX}{n:06}" for n in everyone])[student],
            "workspace": design.name,
            "problem": "p" + pl.Series(problems).cast(pl.String),
            "step": "s" + pl.Series(steps).cast(pl.String),
            "kc": kcs[kc],
            "correct": right,
            "order": problems * design.steps + steps,
            "status": pl.Series(status)[student],
        }
    )
    params = {"workspace": design.name, "kc": kcs, **dict(zip(_RATE_RANGES, believed, strict=True))}
    unknown = 1 - knows[status != INCOMPLETE].mean() if (status != INCOMPLETE).any() else np.nan
    return TutorRun(log.sort("student", "order"), pl.DataFrame(params), float(unknown))
