"""An audit in a process of its own, so that edits stay quick and stopping is instant."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from loky import ProcessPoolExecutor

from beadtrace.auditing.tables import AuditTables


class BackgroundAudit:
    def __init__(self, audit: Callable[..., AuditTables], scratch: Path) -> None:
        """audit: `beadtrace.audit`, given all but the options that say where it works."""
        self._progress = scratch / "progress"
        self._progress.write_text("0")
        self._process = ProcessPoolExecutor(max_workers=1)
        options: dict[str, Any] = {"out": scratch / "audit", "jobs": 1}
        self.result: Future[AuditTables] = self._process.submit(
            audit, progress=partial(_record, self._progress), **options
        )

    def share_done(self) -> float:
        return float(self._progress.read_text() or 0)

    def stop(self) -> None:
        self._process.shutdown(kill_workers=True)


def _record(file: Path, stage: str, done: float, total: float) -> None:
    file.write_text(f"{done / (total or 1):.3f}")
