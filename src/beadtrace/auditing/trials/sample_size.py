"""How many students a two-arm trial needs."""

import math
from statistics import NormalDist
from typing import NamedTuple

from beadtrace.arguments import checked
from beadtrace.errors import InputError, Message, Option

ALPHA, POWER = 0.05, 0.8


class SampleSize(NamedTuple):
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
    """The size at which a two-sided test at `alpha` tells `target` from `baseline`.

    The two are rates, such as failure rates, or else means whose standard deviation is `sd`.
    Where whole classes are assigned, `icc` is the correlation between classmates. `completion` is
    the share of enrolled students who give a result.
    """
    _check_options(baseline, target, sd, alpha, power, class_size, icc, completion)
    z_alpha, z_power = NormalDist().inv_cdf(1 - alpha / 2), NormalDist().inv_cdf(power)
    change = target - baseline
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
    classes = math.ceil(results * design_effect / results_per_class + z_alpha**2 / 4)
    classes = max(classes, 2)
    return SampleSize(classes * class_size, 2 * classes * class_size, classes, design_effect)


def _check_options(
    baseline: float,
    target: float,
    sd: float | None,
    alpha: float,
    power: float,
    class_size: int,
    icc: float | None,
    completion: float,
) -> None:
    def bad(name: str, value: object, advice: str) -> Message:
        return Option(name), f" is {value}. {advice}"

    checks: list[tuple[bool, Message]] = [
        (
            0 <= baseline <= 1 and 0 <= target <= 1
            if sd is None
            else math.isfinite(target - baseline),
            (
                f"The baseline is {baseline} and the target {target}. Give rates from 0 to 1, "
                "such as 0.2 for 20%, or give means with their standard deviation, ",
                Option("sd"),
                ".",
            ),
        ),
        (sd is None or 0 < sd < math.inf, bad("sd", sd, "Give a number above 0.")),
        (
            abs(target - baseline) > 1e-6 * (sd or 1),
            f"The baseline ({baseline}) and the target ({target}) are the same. "
            "Give the smallest change that would matter.",
        ),
        (
            1e-12 <= alpha < 0.5,
            bad("alpha", alpha, "Give a level between 0 and 0.5, such as 0.05."),
        ),
        (0.5 <= power < 1, bad("power", power, "Give a chance from 0.5 to under 1, such as 0.8.")),
        (class_size >= 1, bad("class_size", class_size, "Give 1 or more.")),
        (
            (class_size > 1) == (icc is not None),
            (
                *(
                    "To assign whole classes give both ",
                    Option("class_size"),
                    " and ",
                    Option("icc"),
                ),
                ", the correlation between classmates (try 0.1). To assign students one by one "
                "give neither.",
            ),
        ),
        (icc is None or 0 <= icc <= 1, bad("icc", icc, "Give a correlation from 0 to 1.")),
        (0 < completion <= 1, bad("completion", completion, "Give a share above 0, at most 1.")),
    ]
    for fine, message in checks:
        if not fine:
            raise InputError(message)
