"""What a trial measures on each student, from their attempts in each workspace."""

from datetime import datetime
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.stats import hypergeom
from scipy.stats.contingency import crosstab

from beadtrace.auditing.evidence.fitted import FittedWorkspace, fit_log, fit_workspace, last_time
from beadtrace.auditing.evidence.gap import CannotJudge, gap_influence, held_out_folds
from beadtrace.auditing.evidence.rates import failure_status, rule_row, stopping_figures
from beadtrace.auditing.pages import wording
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.outcomes import logged_outcomes
from beadtrace.auditing.stopping.roles import ROLE_ASSUMED, practice_of, with_roles
from beadtrace.auditing.stopping.rule import Outcome
from beadtrace.auditing.tables import FailureStatus
from beadtrace.evaluation.arms import KEYS, with_exposure
from beadtrace.evaluation.difference import ratio_values
from beadtrace.evaluation.intervals import STRICT_SIGNIFICANCE
from beadtrace.evaluation.splits import sample_students
from beadtrace.logs.schema import POSTTEST, PRACTICE, PRETEST, SCORE
from beadtrace.models.histories import Histories
from beadtrace.parallel import thread_map
from beadtrace.progress import Progress, silent

RATES = ("failure_rate", "quit_rate")
_BY_RULE = (*RATES, "attempts_to_mastery")
MEASURES = (*_BY_RULE, "error_rate", "auc_gap")
_FROM_FITS = (*_BY_RULE, "auc_gap", "_mastered")
_UNSHARED = "One arm has steps of its own. Errors leave them out; other measures may count them."


def measure_students(
    attempts: pl.DataFrame, settings: Settings, gap: bool = False, progress: Progress = silent
) -> pl.DataFrame:
    """Compute a trial's outcomes, such as failing and error rate, for each student and workspace.

    attempts: has a column `arm`, in which each student has one value.
    gap: whether to train DKT and BKT for `auc_gap`.

    Returns a table of `workspace` and `student`; each of `MEASURES`, `pretest` and `posttest`; and
    the counts `_attempts` and `_mastered`. What a student has no result for is null. Where a
    measure needs a note on how it was taken, or why it could not be, that is in a column such as
    "auc_gap note".
    """
    logs = [with_exposure(log.attempts) for log in _practice_by_workspace(attempts)]
    practice = pl.concat(map(_without_added_steps, logs), how="diagonal_relaxed")
    # The role is now stated, so that the fits do not look for prompts a second time.
    practice = practice.drop("role_assumed", strict=False).with_columns(role=pl.lit(PRACTICE))
    if "status" in practice:  # It would be unfair to judge only some arms by their logged status.
        in_each_arm = pl.count("status").over("workspace", "arm").min().over("workspace") > 0
        practice = practice.with_columns(pl.when(in_each_arm).then("status"))
    # One student an arm shows no rule and gives no interval, however many their answers.
    modelled = practice.filter(pl.n_unique("student").over("workspace") > 2)
    parts = [pl.DataFrame(schema=dict.fromkeys(KEYS, str) | dict.fromkeys(_FROM_FITS, float))]
    work = partial(_measure_workspace, end=last_time(practice), gap=gap)
    for part in thread_map(work, fit_log(modelled, settings)):
        progress("Comparing workspaces", len(parts), len(logs))
        parts.append(part)

    role = attempts.get_column("role", default=pl.repeat("", attempts.height, eager=True))
    score, errors = SCORE.mean(), 1 - SCORE.filter("_shared").mean()
    posttest = with_exposure(attempts.filter(role == POSTTEST)).filter("_shared")
    tables = [
        practice.group_by(KEYS).agg(_attempts=pl.len(), error_rate=errors),
        pl.concat(parts, how="diagonal_relaxed"),
        posttest.group_by(KEYS).agg(posttest=score),
        attempts.filter(role == PRETEST).group_by(KEYS).agg(pretest=score),
    ]
    uneven = [log["workspace"][0] for log in logs if (log["_by_most"] & ~log["_shared"]).any()]
    is_uneven = pl.col("workspace").is_in(uneven) | (pl.count("error_rate").over("workspace") == 0)
    note = pl.when(is_uneven).then(pl.lit(_UNSHARED)).alias("error_rate note")
    return pl.concat(tables, how="align").with_columns(note)


def practice_and_mastery(attempts: pl.DataFrame) -> pl.DataFrame:
    """Return a table of each `student`, their practice `attempts` and workspaces `mastered`.

    Both are counts. The argument is as for `measure_students`. If it has statuses, they say who
    mastered. Otherwise a rule is inferred, and workspaces that no rule can judge are left out.
    """
    if "status" in attempts and attempts["status"].count():
        judged = pl.concat(
            log.students.names.with_columns(
                _attempts=np.diff(log.student_starts),
                _mastered=logged_outcomes(log).best == Outcome.MASTERED,
            )
            for log in _practice_by_workspace(attempts)
        )
    else:
        judged = measure_students(attempts, Settings()).drop_nulls("_mastered")
    totals = {"attempts": pl.sum("_attempts"), "mastered": pl.sum("_mastered")}
    return judged.group_by("student").agg(**totals)


def _practice_by_workspace(attempts: pl.DataFrame) -> list[Histories]:
    """Split a trial's log by workspace, and keep only the practice attempts of each."""
    logs = attempts.partition_by("workspace") or [attempts]
    return [practice_of(with_roles(Histories(log))) for log in logs]


def _without_added_steps(practice: pl.DataFrame) -> pl.DataFrame:
    """Drop steps that only one arm has, if the tutor seems not to count them towards stopping.

    The sign is that the arms' numbers of attempts are more alike without them. This catches added
    prompts that cannot be recognised from their answers. A step whose role was stated is kept.
    """
    added = pl.col("_by_most") & ~pl.col("_shared") & ROLE_ASSUMED
    aside, kept = practice.filter(added), practice.filter(~added)
    if aside["arm"].n_unique() != 1 or kept["arm"].n_unique() == 1:
        return practice
    before, after = (log.group_by("arm", "student").len()["arm", "len"] for log in (practice, kept))
    return kept if _p_of_stopping_alike(*after) > _p_of_stopping_alike(*before) else practice


def _measure_workspace(together: FittedWorkspace, end: datetime | None, gap: bool) -> pl.DataFrame:
    """Compute each student's outcomes that need a fitted model, in one workspace of a trial.

    Returns a table with a row for each student. The outcomes are failing, quitting, attempts to
    mastery and, with `gap`, DKT's lead over BKT in AUC.

    One inferred stopping rule judges all the arms, so that chance in its inference favours none,
    unless their students clearly stop at different points.

    together: the workspace, fitted to all of its arms.
    end: the last time in the whole log.
    """
    histories, settings, fits = together.histories, together.settings, [together]
    arm = histories.column("arm").gather(histories.student_starts[:-1]).rank("dense").to_numpy()
    arms = [histories.of_students(arm == number) for number in np.unique(arm)]
    if not together.logged and _p_of_stopping_alike(arm, together.problems) < STRICT_SIGNIFICANCE:
        fits = [fit_workspace(each, settings, None, end) for each in arms]
    students = pl.concat(map(_endings, fits)).sort("student")
    costs = ratio_values(np.diff(histories.student_starts), students["_mastered"].cast(float), arm)
    students = students.with_columns(attempts_to_mastery=pl.Series(costs, nan_to_null=True))
    # Where the arms have rules of their own, the note says whose each rule is.
    whose = [f"{each.histories.column('arm')[0]}: " * (len(fits) > 1) for each in fits]
    how = (arm + note for arm, fit in zip(whose, fits, strict=True) if (note := _how_judged(fit)))
    notes: dict[str, str | None] = dict.fromkeys(_BY_RULE, "\n".join(sorted(how)) or None)
    if gap and len(arms) > 1:
        # DKT gains from more students, so no arm may have more than another.
        size = min(each.students.names.height for each in arms)
        try:
            gaps = pl.concat(_gap_values(each, size, settings.seed) for each in arms)
            students = students.join(gaps, "student", "left")
        except CannotJudge as reason:
            notes["auc_gap"] = wording.GAP_STATUSES[reason.status]
    labels = {"workspace": together.name} | {f"{name} note": note for name, note in notes.items()}
    return students.with_columns(**{name: pl.lit(text, pl.String) for name, text in labels.items()})


def _p_of_stopping_alike(arm: ArrayLike, problems: ArrayLike) -> float:
    """Return the p-value that students in every arm stop after the same numbers of problems.

    That is Fisher's exact test at each number, with Bonferroni's correction. It assumes nothing of
    the rules, and sees a different cap as well as a different test of mastery.
    """
    stop = crosstab(arm, problems).count
    remain = stop[:, ::-1].cumsum(axis=1)[:, ::-1]
    p_values = hypergeom.sf(stop - 1, remain.sum(axis=0), remain, stop.sum(axis=0))
    return float(p_values.min() * p_values.size)


def _endings(fitted: FittedWorkspace) -> pl.DataFrame:
    """Return a table of whether each student mastered, failed or quit, with null if unknown."""
    outcome, figures = pl.lit(pl.Series(fitted.outcomes)), stopping_figures(fitted)
    has_mastery, has_end = (rate in figures for rate in RATES)
    return fitted.histories.students.names.with_columns(
        _mastered=pl.when(has_mastery).then(outcome == Outcome.MASTERED),
        failure_rate=pl.when(has_mastery, fitted.completed).then(outcome == Outcome.FAILED),
        quit_rate=pl.when(has_end, outcome != Outcome.AT_WORK).then(outcome == Outcome.QUIT),
    )


def _how_judged(workspace: FittedWorkspace) -> str | None:
    """Return a note on the inferred rule that judged the students, or on why none could.

    It is None where the log has its own statuses.
    """
    if workspace.logged:
        return None
    status = failure_status(workspace)
    if workspace.rule.has_mastery and status is not FailureStatus.RULES_DISAGREE:
        return f"Inferred from where students stop: {wording.rule_in_words(rule_row(workspace))}"
    too_few = status is FailureStatus.TOO_FEW_STUDENTS
    return wording.FAILURE_STATUSES[FailureStatus.NO_RULE if too_few else status]


def _gap_values(arm: Histories, size: int, seed: int) -> pl.DataFrame:
    """Measure DKT's lead over BKT in AUC on `size` students of one arm of a trial.

    Returns an `auc_gap` for each student who was tested. These are pseudo-values: their mean is the
    lead, and their standard error is the lead's.
    """
    sample = arm.of_students(sample_students(arm, len(arm), size))
    bkt, dkt, influence, students = gap_influence(held_out_folds(sample, seed))
    tested, student = np.unique(students, return_inverse=True)
    spread = len(tested) * np.bincount(student, influence)
    return sample.students.names[tested].with_columns(auc_gap=dkt - bkt + spread - spread.mean())
