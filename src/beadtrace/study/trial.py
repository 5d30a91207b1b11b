"""Compare each arm of a classroom trial with the control, on probes and on speed of mastery.

A probe is a short assessment that is the same in every arm. The statistics are those of `compare`.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from beadtrace.auditing.trials.outcomes import practice_and_mastery
from beadtrace.auditing.trials.sample_size import students_needed
from beadtrace.evaluation.arms import MOST_ARMS, arms_by_label, assigned_by_class, control_first
from beadtrace.evaluation.difference import difference, ratio_values
from beadtrace.evaluation.intervals import SIGNIFICANCE, Z

FEWEST_IN_AN_ARM = 5
# The smallest effects worth a trial: points of accuracy, and a share of the control's attempts.
ACCURACY_THAT_MATTERS, SAVING_THAT_MATTERS = 0.05, 0.15


@dataclass(frozen=True)
class ArmComparison:
    """One arm against the control on one measure. With too little data the figures are None."""

    arm: str
    control: str
    measure: str  # "probe_accuracy" or "attempts_to_mastery"
    students: int
    verdict: str  # "better", "worse", "alike", "unclear" or "too little data"
    control_value: float | None = None
    arm_value: float | None = None
    difference: float | None = None  # The arm's value minus the control's.
    low: float | None = None
    high: float | None = None
    effect_that_matters: float | None = None
    students_needed: int | None = None  # To detect that effect; given where the verdict is unclear.


@dataclass(frozen=True)
class TrialResult:
    """A trial's arms and their comparisons. Both are empty for a log that has no arms."""

    arms: dict[str, int] = field(default_factory=dict)  # Students in each, the control first.
    level: float = 0.95  # Of each interval; higher where several arms share one control.
    whole_classes: bool = False  # Whether classes, not students, were assigned to arms.
    comparisons: list[ArmComparison] = field(default_factory=list)
    number: int | None = None  # Where the log holds several trials.


def analyse_trials(attempts: pl.DataFrame) -> list[TrialResult]:
    """Compare the arms in each trial of a log, and return a list of `TrialResult`s, oldest first.

    A class may run several trials in turn. Each is judged by mastery as it stood when it ended. A
    log with no trial gives one empty result.
    """
    attempts = attempts.with_columns(status=pl.coalesce("trial_status", "status"))
    numbers = attempts["class_trial"].drop_nulls().unique().sort()
    if len(numbers) < 2:
        return [analyse_trial(attempts)]
    return [
        replace(analyse_trial(attempts.filter(class_trial=number)), number=int(number))
        for number in numbers
    ]


def analyse_trial(attempts: pl.DataFrame) -> TrialResult:
    """Compare each arm of one trial with the control, on probe accuracy and attempts to mastery.

    Returns a `TrialResult`, which has no comparisons unless there are 2 to `MOST_ARMS` arms. A
    student counts in their first arm. Bonferroni's rule allows for the number of arms.
    """
    if not (labels := arms_by_label(attempts)):
        return TrialResult()
    arm = pl.col("arm").replace_strict(labels, default=None)
    students = _student_outcomes(attempts.with_columns(arm))
    names = control_first(students["arm"].unique())
    arms = {name: int((students["arm"] == name).sum()) for name in names}
    if not 2 <= len(names) <= MOST_ARMS:
        return TrialResult(arms)
    level = 1 - SIGNIFICANCE / (len(names) - 1)
    whole_classes = assigned_by_class(students.with_columns(workspace=0))
    measures = {
        "probe_accuracy": attempts["probe"].any(),
        "attempts_to_mastery": students["attempts"].sum(),
    }
    comparisons = [
        _compare_arm(students, arm, names[0], measure, whole_classes, level)
        for measure in filter(measures.get, measures)
        for arm in names[1:]
    ]
    return TrialResult(arms, level, whole_classes, comparisons)


def _student_outcomes(attempts: pl.DataFrame) -> pl.DataFrame:
    """Build a row for each student in the trial, with their first arm and class and their results.

    The results are accuracy on the `baseline` probe and on the later ones (`probe`, adjusted for
    each round's mean), the practice `attempts` made, and the workspaces `mastered`.
    """
    enrolled, correct = pl.col("arm").is_not_null(), pl.col("correct")
    at_baseline = pl.col("probe") & pl.col("probe_round").eq_missing(0)
    probed, practised = enrolled & pl.col("probe") & ~at_baseline, enrolled & ~pl.col("probe")
    # Scores rise from round to round and some students miss the later ones, so remove that rise.
    round_effect = correct.filter(probed).mean().over("probe_round") - correct.filter(probed).mean()
    assigned = pl.col("arm", "class").filter(enrolled).sort_by(pl.col("order").filter(enrolled))
    students = (
        attempts.with_columns(score=correct - round_effect)
        .group_by("student")
        .agg(
            assigned.first(),
            baseline=correct.filter(at_baseline).mean(),
            probe=pl.col("score").filter(probed).mean(),
        )
        .drop_nulls("arm")
        .with_columns(pl.col("class").fill_null(""))
        .sort("student")
    )
    first_arm = students.select("student", "arm")
    practice = attempts.filter(practised).drop("arm")
    totals = practice_and_mastery(practice.join(first_arm, "student", maintain_order="left"))
    students = students.join(totals, "student", "left", maintain_order="left")
    return students.with_columns(pl.col("attempts", "mastered").fill_null(0))


def _compare_arm(
    students: pl.DataFrame, arm: str, control: str, measure: str, whole_classes: bool, level: float
) -> ArmComparison:
    """Estimate and judge an arm's difference from the control on one measure: an `ArmComparison`.

    Probe accuracy is adjusted for the baseline probe. With too little data it has no figures.
    """
    on_probes = measure == "probe_accuracy"
    counted = pl.col("probe").is_not_null() if on_probes else pl.col("attempts") > 0
    students = students.filter(counted, pl.col("arm").is_in([control, arm]))
    treated = (students["arm"] == arm).to_numpy()
    too_little = ArmComparison(arm, control, measure, students.height, "too little data")
    informative = np.ones_like(treated) if on_probes else (students["mastered"] > 0).to_numpy()
    if np.bincount(treated[informative], minlength=2).min() < FEWEST_IN_AN_ARM:
        return too_little

    classes = students["class"] if whole_classes else None
    if on_probes:
        found = difference(students["probe"], treated, classes, level, students.select("baseline"))
        found = found._replace(treatment=found.control + found.difference)  # The adjusted mean.
    else:
        costs = ratio_values(students["attempts"], students["mastered"], treated)
        found = difference(costs, treated, classes, level)
    if not found.high > found.low:
        return too_little
    matters = ACCURACY_THAT_MATTERS if on_probes else SAVING_THAT_MATTERS * found.control
    needed = None
    if found.low > 0 or found.high < 0:
        verdict = "better" if (found.difference > 0) == on_probes else "worse"
    elif max(found.high, -found.low) < matters:
        verdict = "alike"
    else:
        verdict = "unclear"
        needed = students_needed(students.height, (found.high - found.low) / (2 * Z), matters)
        needed = max(needed, students.height + 1)
    figures = *found[:5], matters, needed
    return ArmComparison(arm, control, measure, students.height, verdict, *figures)
