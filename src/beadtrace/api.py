"""The public functions. Each reads its log, calls one part of the package and returns the result.

`log` is a path, folder or URL, several of them, or a Polars or pandas frame, and `reading` is the
options of `read`. Imports wait inside the functions, so that none pays for another's libraries.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from beadtrace import logs
from beadtrace.models.bkt.step import MASTERY
from beadtrace.progress import Progress, silent

if TYPE_CHECKING:
    import polars as pl

    from beadtrace.auditing.folder import Audit
    from beadtrace.evaluation.tables import Evaluation
    from beadtrace.files import StrPath
    from beadtrace.logs import ReadOptions
    from beadtrace.models.bkt import BKT


def audit(
    log: Any,
    *,
    out: StrPath | None = None,
    threshold: float = MASTERY,
    max_problems: int | None = None,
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

    Files are streamed, not held in memory. With `out`, the audit is written there, and workspaces
    already finished there are reused.
    """
    from beadtrace.auditing import folder

    return folder.audit(
        log,
        out=out,
        threshold=threshold,
        max_problems=max_problems,
        bkt_params=bkt_params,
        workspace_info=workspace_info,
        models=models,
        remap=remap,
        seed=seed,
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
    bkt: BKT | None = None,
    current_threshold: float = MASTERY,
    current_max_problems: int | None = None,
    current_bkt: BKT | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Each workspace's failure rate and practice time now, and under the settings given.

    A setting left out stays as it is now. The tutor's parameters, new (`bkt`) or present
    (`current_bkt`), default to those fitted to the log, as do any KCs that they lack.
    """
    from beadtrace.auditing.stopping import scenarios

    return scenarios.what_if(
        logs.read(log, **reading),
        threshold=threshold,
        max_problems=max_problems,
        bkt=bkt,
        current_threshold=current_threshold,
        current_max_problems=current_max_problems,
        current_bkt=current_bkt,
        seed=seed,
    )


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
