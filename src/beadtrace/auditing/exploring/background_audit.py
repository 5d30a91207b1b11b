"""An audit in a process of its own, so that edits stay quick and stopping is instant."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from beadtrace.auditing.tables import AuditTables
from beadtrace.parallel import process_pool


@contextmanager
def background_audit(
    audit: Callable[..., AuditTables], scratch: Path
) -> Iterator[tuple[Future[AuditTables], Callable[[], float]]]:
    """Yield the audit to come, and a function that gives the share of its present stage done.

    audit: `beadtrace.audit`, given all but the options that say where it works.
    """
    record = scratch / "progress"
    record.touch()
    with process_pool(1, threads_each=1) as pool:
        coming = pool.submit(audit, out=scratch / "audit", jobs=1, progress=partial(_note, record))
        coming.add_done_callback(lambda _: pool.shutdown(wait=False))  # Frees its memory.
        yield coming, lambda: float(record.read_text() or 0)


def _note(record: Path, stage: str, done: float, total: float) -> None:
    record.write_text(f"{done / (total or 1):.3f}")
