"""How many students a two-arm trial needs."""

import math
from statistics import NormalDist
from typing import NamedTuple

from beadtrace.arguments import checked
from beadtrace.errors import InputError, Option

ALPHA, POWER = 0.05, 0.8


class SampleSize(NamedTuple):
    """The numbers of students and classes that a trial needs, and the design effect of classes."""

    per_arm: int  # Students to enrol in each arm.
    total: int
    classes_per_arm: int | None  # None where students are assigned one by one.
    design_effect: float


@checked
def power(
    baseline: float,
    target: float,
    *,
    sd: float | None = None,
    alpha: float = ALPHA,
    power: float = POWER,
    class_size: int = 1,
    icc: float | None = None,
    completion: float = 1.0,
) -> SampleSize:
    """Work out how many students a two-arm trial needs to tell `target` from `baseline`.

    baseline, target: the rate today and the rate hoped for; or means, if `sd` is given.
    sd: the standard deviation among students, for means.
    alpha, power: the two-sided level of the test, and the chance that it detects the change.
    class_size, icc: where whole classes are assigned, their size and classmates' correlation.
    completion: the share of enrolled students who will give a result.

    Returns a `SampleSize`, a named tuple of the students to enrol in each arm and in all, the
    classes in each arm (None unless whole classes are assigned), and the design effect.
    """
    change, rate = target - baseline, "a rate such as 0.2 for 20%, or means with their sd"
    for name, value, is_fine, advice in (
        ("sd", sd, sd is None or 0 < sd < math.inf, "a number above 0"),
        ("baseline", baseline, math.isfinite(baseline) if sd else 0 <= baseline <= 1, rate),
        ("target", target, math.isfinite(target) if sd else 0 <= target <= 1, rate),
        ("target", target, abs(change) > 1e-6 * (sd or 1), "one not the same as the baseline"),
        ("alpha", alpha, 1e-12 <= alpha < 0.5, "a level between 0 and 0.5, such as 0.05"),
        ("power", power, 0.5 <= power < 1, "a chance from 0.5 to under 1, such as 0.8"),
        ("class_size", class_size, class_size >= 1, "1 or more"),
        ("icc", icc, icc is None or 0 <= icc <= 1, "a correlation from 0 to 1"),
        ("completion", completion, 0 < completion <= 1, "a share above 0, at most 1"),
    ):
        if not is_fine:
            raise InputError(Option(name), f" is {value}. Give {advice}.")
    if (class_size > 1) != (icc is not None):
        both = "To assign whole classes give both ", Option("class_size"), " and ", Option("icc")
        meaning = ", the correlation between classmates (try 0.1). "
        raise InputError(both, meaning, "To assign students one by one give neither.")
    z_alpha, z_power = NormalDist().inv_cdf(1 - alpha / 2), NormalDist().inv_cdf(power)
    if sd is None:  # Fleiss, Levin and Paik (2003), with no continuity correction.
        pooled = (baseline + target) / 2
        if_same = math.sqrt(2 * pooled * (1 - pooled))
        if_changed = math.sqrt(baseline * (1 - baseline) + target * (1 - target))
        results = ((z_alpha * if_same + z_power * if_changed) / change) ** 2
    else:  # The last term allows for the t test (Guenther, 1981).
        results = 2 * ((z_alpha + z_power) * sd / change) ** 2 + z_alpha**2 / 4

    if class_size == 1:
        per_arm = max(math.ceil(results / completion), 2)
        return SampleSize(per_arm, 2 * per_arm, None, 1.0)
    results_per_class = class_size * completion
    design_effect = 1 + max(results_per_class - 1, 0) * (icc or 0.0)
    # The test then has only the classes' degrees of freedom, which costs about one more class.
    classes = max(math.ceil(results * design_effect / results_per_class + z_alpha**2 / 4), 2)
    return SampleSize(classes * class_size, 2 * classes * class_size, classes, design_effect)


def students_needed(students: int, standard_error: float, effect: float) -> int:
    """Count the students needed to detect `effect` with 80% power, at the 5% level.

    students, standard_error: the present sample's size, and the standard error that it gave.
    """
    z = NormalDist().inv_cdf(1 - ALPHA / 2) + NormalDist().inv_cdf(POWER)
    return math.ceil(students * (z * standard_error / effect) ** 2)
