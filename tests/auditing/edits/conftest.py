import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit


def _practice(kcs, skills, *, harder=None, students=300, seed=0):
    """Step n is tagged kcs[n] (a letter a KC) and really needs skills[n]; all skills are alike."""
    rng = np.random.default_rng(seed)
    skill = np.unique(list(skills), return_inverse=True)[1]
    ability = rng.normal(0, 0.5, students)
    knows, everyone = rng.random((students, skill.max() + 1)) < 0.25, np.arange(students)
    steps, outcomes = rng.integers(len(kcs), size=(10 * (skill.max() + 1), students)), []
    for step in steps:
        chance = np.where(knows[everyone, skill[step]], 0.92, 0.2)
        hardness = np.zeros(len(kcs)) if harder is None else np.array(harder)
        outcomes.append(rng.random(students) < expit(logit(chance) + ability - hardness[step]))
        knows[everyone, skill[step]] |= rng.random(students) < 0.15
    return pl.DataFrame(
        {
            "student": np.tile(everyone, len(steps)).astype(str),
            "correct": np.ravel(outcomes),
            "kcs": pl.Series([list(names) for names in kcs]).gather(steps.ravel()),
            "workspace": "w",
            "order": np.arange(steps.size),
            "step": steps.ravel().astype(str),
        }
    )


@pytest.fixture(scope="session")
def practice():
    return _practice
