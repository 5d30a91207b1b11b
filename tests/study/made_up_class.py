"""A simulated class in a trial, with the columns that the practice app exports."""

import numpy as np
import polars as pl
from scipy.special import expit


def made_up_class(students=60, seed=0, gain=0.0, cascade=0.0, misjudged=0.0):
    """Four skills in turn, 12 answers each, between a baseline probe and a final one.

    gain: the planner's lead on the final probe. cascade: how much worse the third of students who
    lack the first skill do on the last. misjudged: how far the tutor overrates the second.
    """
    rng = np.random.default_rng(seed)
    student, order = np.divmod(np.arange(students * 64), 64)
    probe, skill = (order < 8) | (order >= 56), (order - 8) // 12 % 4
    treated, lacking = student % 2 == 1, student % 3 == 0
    predicted = expit(rng.normal(0, 0.4, students)[student] + 0.05 * ((order - 8) % 12) + 0.2)
    truth = predicted + gain * (treated & (order >= 56))
    truth -= ~probe * (misjudged * (skill == 1) + cascade * (lacking & np.isin(skill, (0, 3))))
    correct = rng.random(len(order)) < truth
    mastered = rng.random((students, 4))[student, skill] < 0.7
    return pl.DataFrame(
        {
            "student": [f"simulated-{number}" for number in student],
            "correct": correct,
            "kcs": [[f"skill {number}"] for number in skill],
            "workspace": [f"phase {number}" for number in skill],
            "order": order,
            "status": np.where(mastered, "mastered", "incomplete"),
            "class": "one",
            "arm": np.where(treated, "planner", "classic"),
            "probe": probe,
            "probe_round": order // 56,
            "predicted": predicted,
            "signature": np.where(~correct & (skill == 2), "lost_carry", ""),
            "bypassed": (skill == 1) & (rng.random(len(order)) < 0.4),
        }
    ).with_columns(pl.when(~pl.col("probe")).then("predicted"))


def made_up_ratings(students=30, agreement=0.8, seed=0):
    rng = np.random.default_rng(seed)
    known, noise = rng.normal(size=(2, students * 4))
    return pl.DataFrame(
        {
            "student": [f"simulated-{number // 4}" for number in range(students * 4)],
            "kc": [f"skill {number % 4}" for number in range(students * 4)],
            "rating": 1 + np.digitize(agreement * known + (1 - agreement) * noise, [-0.4, 0.4]),
            "estimate": expit(2 * known),
        }
    )
