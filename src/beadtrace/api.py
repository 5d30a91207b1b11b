"""The public functions. Each reads its log, calls one part of the package and returns the result.

`log` is a path, folder or URL, several of them, or a Polars or pandas frame, and `reading` is the
options of `read`. Imports wait inside the functions, so that none pays for another's libraries.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from beadtrace import logs
from beadtrace.auditing.trials.sample_size import ALPHA, POWER
from beadtrace.progress import Progress, silent

if TYPE_CHECKING:
    import polars as pl

    from beadtrace.auditing.folder import Audit
    from beadtrace.evaluation.tables import Evaluation
    from beadtrace.files import StrPath
    from beadtrace.logs import ReadOptions


def audit(
    log: Any,
    *,
    out: StrPath | None = None,
    threshold: float | None = None,
    max_problems: int | None = None,
    in_a_row: int | None = None,
    bkt_params: Any = None,
    workspace_info: Any = None,
    models: Sequence[str] = (),
    remap: Any = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> Audit:
    """Rank a log's workspaces for redesign and say what is wrong in each.

    The tutor's stopping rule is inferred, except as far as `threshold`, `max_problems`, `in_a_row`
    or the same columns of `workspace_info` state it.

    Files are streamed, not held in memory. With `out`, the audit is written there, and workspaces
    already finished there are reused.
    """
    from beadtrace.auditing import folder
    from beadtrace.auditing.settings import Settings

    return folder.audit(
        log,
        Settings.stating(
            threshold, models, max_problems=max_problems, in_a_row=in_a_row, seed=seed
        ),
        out=out,
        bkt_params=bkt_params,
        workspace_info=workspace_info,
        remap=remap,
        jobs=jobs,
        scheduler=scheduler,
        scratch=scratch,
        progress=progress,
        **reading,
    )


def what_if(
    log: Any,
    *,
    threshold: float | None = None,
    max_problems: int | None = None,
    in_a_row: int | None = None,
    bkt: Any = None,
    current_threshold: float | None = None,
    current_max_problems: int | None = None,
    current_in_a_row: int | None = None,
    current_bkt: Any = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Each workspace's failures, quitting and practice time now, and under the settings given.

    A setting left out stays as it is now. The present rule is inferred as in `audit`, except as far
    as the `current_` options state it. Parameters are a `BKT`, or what `BKT.from_params` takes.
    """
    from beadtrace.auditing.settings import Settings
    from beadtrace.auditing.stopping import scenarios
    from beadtrace.models.bkt import BKT

    current = Settings.stating(
        current_threshold, max_problems=current_max_problems, in_a_row=current_in_a_row, seed=seed
    )
    proposed = Settings.stating(threshold, max_problems=max_problems, in_a_row=in_a_row)
    now, new = (
        None
        if given is None
        else (given if isinstance(given, BKT) else BKT.from_params(given)).params
        for given in (current_bkt, bkt)
    )
    return scenarios.what_if(logs.read(log, **reading), current, now, proposed, new)


def compare(
    before: Any,
    after: Any = None,
    *,
    arm: str | None = None,
    control: str | None = None,
    classes: str | None = None,
    threshold: float | None = None,
    max_problems: int | None = None,
    in_a_row: int | None = None,
    gap: bool = True,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Failing, quitting, attempts to mastery, errors and the DKT-BKT gap: after less before.

    Give two logs, or one log and its `arm` column, in which `control` names the before arm.
    `classes` names the column of classes, if its name is not a usual one.
    """
    from beadtrace.auditing.settings import Settings
    from beadtrace.auditing.trials import comparison
    from beadtrace.evaluation.arms import read_arms

    settings = Settings.stating(threshold, max_problems=max_problems, in_a_row=in_a_row, seed=seed)
    arms = read_arms(before, after, arm, control, classes, dict(reading))
    return comparison.compare(arms, settings, gap, progress)


def plan_trial(
    log: Any,
    reduction: float,
    *,
    alpha: float = ALPHA,
    power: float = POWER,
    class_size: int = 1,
    icc: float | None = None,
    threshold: float | None = None,
    max_problems: int | None = None,
    in_a_row: int | None = None,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """The students to enrol, for each workspace and each of `compare`'s measures but the gap.

    `reduction` is the share by which the redesign should cut the measure, such as 0.25.
    """
    from beadtrace.auditing.settings import Settings
    from beadtrace.auditing.trials import plan

    settings = Settings.stating(threshold, max_problems=max_problems, in_a_row=in_a_row)
    trial = {"alpha": alpha, "power": power, "class_size": class_size, "icc": icc}
    return plan.plan_trial(logs.read(log, **reading), reduction, settings, **trial)


def evaluate(
    log: Any,
    models: Any | Iterable[Any] | Mapping[str, Any] = "bkt",
    *,
    test: Any = None,
    folds: int | None = None,
    test_share: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Evaluation:
    """Score each model on the same attempts, of students that it was not trained on."""
    from beadtrace.evaluation import scoring

    return scoring.evaluate(
        log, models, test=test, folds=folds, test_share=test_share, seed=seed, progress=progress
    )
