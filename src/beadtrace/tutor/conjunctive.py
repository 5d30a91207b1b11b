"""abaci.one's published learner model: conjunctive BKT with weighted evidence."""

import numpy as np

from beadtrace.compiled import allocating_kernel
from beadtrace.models.bkt.compiled_step import likelihoods, p_correct, posterior, transition
from beadtrace.soroban.skills import SKILLS
from beadtrace.tutor.history import Floats, Rows
from beadtrace.tutor.tally import SkillCounts

BLAMES = ("heuristic", "exact")
_RATES = {
    "basic": (0.30, 0.10, 0.15, 0.12),
    "fiveComplements": (0.10, 0.08, 0.18, 0.10),
    "fiveComplementsSub": (0.10, 0.07, 0.20, 0.10),
    "tenComplements": (0.05, 0.06, 0.22, 0.08),
    "tenComplementsSub": (0.05, 0.05, 0.25, 0.08),
    "advanced": (0.10, 0.08, 0.18, 0.10),
}
# The published design has no products, and gives any skill that it lacks the "advanced" rates.
_BY_SKILL = [_RATES.get(skill.category, _RATES["advanced"]) for skill in SKILLS.values()]
PRIOR, LEARN, SLIP, GUESS = np.array(_BY_SKILL).T.copy()


def replay(rows: Rows, blame: str, keep_trail: bool = False) -> Floats:
    """Run BKT through a child's results, and give each skill's final P(known): (1, n_skills).

    blame: how a miss is shared among the problem's skills, "heuristic" or "exact".
    keep_trail: give P(known) at the start and after each row, as (n_rows + 1, n_skills).
    """
    return _replay(rows, _weights(rows), blame == "exact", keep_trail)


def chance(known: Floats) -> Floats:
    """Turn each skill's P(known) into its chance of being done right, with guesses and slips."""
    return p_correct(known, 1 - known, GUESS, SLIP)


def fluency_multiplier(counts: SkillCounts) -> Floats:
    """Give the factor by which each skill counts as harder for this child, from their record.

    It is 3 until the skill is fluent. Then it is 1, or 2 after two weeks unused, or 3 after a
    month. Fluent means ten attempts or more, at least 85% of them right, and the last five right.
    """
    fluent = (counts.attempts >= 10) & (counts.accuracy >= 0.85) & (counts.streak >= 5)
    return np.where(fluent, 1.0 + (counts.days_since > 14) + (counts.days_since > 30), 3.0)


def bkt_multiplier(known: Floats, counts: SkillCounts) -> Floats:
    """Give the factor by which each skill counts as harder for this child, from its P(known).

    It runs from 1 for a known skill to 4. With too few attempts, `fluency_multiplier` is used.
    """
    return np.where(counts.confidence < 0.3, fluency_multiplier(counts), 4 - 3 * known**2)


def _weights(rows: Rows) -> Floats:
    """Give each result a weight of up to 1 in the BKT update, by its help, speed and retries."""
    pace = rows["seconds"] / 5
    if_right = np.where(pace < 0.5, 1.2, np.where(pace > 2, 0.8, 1.0))
    if_wrong = np.where(rows["seconds"] < 1.5, 0.5, np.where(pace > 2, 1.2, 1.0))
    for_help = np.array([1.0, 0.8, 0.5, 0.5])[rows["help"]]
    for_time = np.where(rows["correct"], if_right, if_wrong)
    weights: Floats = np.minimum(1, for_help * for_time * 0.5 ** rows["retry"])
    return weights


@allocating_kernel
def _replay(rows: Rows, weights: Floats, exact: bool, keep_trail: bool) -> Floats:
    trail = np.empty((len(rows) + 1 if keep_trail else 1, len(PRIOR)))
    known, used = PRIOR.copy(), np.empty(len(PRIOR), np.int64)
    for index in range(len(rows) + 1):
        if keep_trail or index == len(rows):
            for skill in range(len(known)):
                trail[index * keep_trail, skill] = known[skill]
        if index == len(rows):
            break
        right, count, doubt, all_work = rows[index]["correct"], 0, 0.0, 1.0
        for skill in range(len(known)):
            if rows[index]["skills"] >> skill & 1:
                p = known[skill] = min(max(known[skill], 0.001), 0.999)
                doubt += 1 - p
                all_work *= p_correct(p, 1 - p, GUESS[skill], SLIP[skill])
                used[count] = skill
                count += 1
        for skill in used[:count]:
            p, guess, slip = known[skill], GUESS[skill], SLIP[skill]
            if_known, if_unknown = likelihoods(right, guess, slip)
            if exact and not right:
                others = all_work / p_correct(p, 1 - p, guess, slip)
                if_known, if_unknown = 1 - (1 - slip) * others, 1 - guess * others
            weighed = posterior(p, 1 - p, if_known, if_unknown)[0]
            if not exact and not right:
                weighed = p + (1 - p) / doubt * (weighed - p)
            learned = transition(weighed, 1 - weighed, LEARN[skill], 0.0)[0]
            known[skill] = p + weights[index] * (learned - p)
    return trail
