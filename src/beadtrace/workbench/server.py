"""Starting and stopping the workbench."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from waitress.server import create_server

from beadtrace.auditing.exploring.exploration import Exploration
from beadtrace.auditing.exploring.saved_edits import SavedEdits, default_patch, log_key
from beadtrace.auditing.storage.decisions_file import read_decisions
from beadtrace.auditing.storage.folder import open_audit
from beadtrace.auditing.tables import AuditTables
from beadtrace.errors import InputError, Option
from beadtrace.files import local_path, scratch_folder
from beadtrace.logs import ReadOptions, partition, read_kc_mapping
from beadtrace.logs.options import Options
from beadtrace.parallel import process_pool
from beadtrace.progress import Progress, silent
from beadtrace.workbench.http import HOST, MOST_BODY_BYTES, Guarded, Links
from beadtrace.workbench.site import ViewContext
from beadtrace.workbench.views import answer


@dataclass(frozen=True)
class Workbench:
    address: str
    exploration: Exploration
    run: Callable[[], None]  # Serves until interrupted.


@contextmanager
def open_workbench(
    logs: list[str],
    audit: Path | Callable[..., AuditTables],
    *,
    port: int = 0,
    patch: Path | None = None,
    decisions: Path | None = None,
    template: Path | None = None,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> Iterator[Workbench]:
    """Prepare the web server for a log, and yield a `Workbench` with its `address` and `run`.

    audit: a finished audit's folder, or `beadtrace.audit` to make one in the background.
    patch, decisions: the files in which edits and decisions are saved.
    template: a KC model exported from DataShop, for the step ids of an export.
    """
    models, inputs = reading.get("kc_model"), [logs, reading, template]
    saved = SavedEdits(patch or default_patch(logs, models), inputs, log_key(logs, models))
    stem = saved.path.stem.removesuffix("-patch")
    decisions = local_path(decisions or saved.path.with_name(f"{stem}-decisions.csv"))
    if decisions.exists() and decisions.stat().st_size:
        read_decisions(decisions)  # Refuses a wrong file before anything is written to it.
    if template:
        read_kc_mapping(template)  # Refuses a wrong file now, and not after an hour's edits.
    with ExitStack() as held:
        # The pieces hold student ids, so they last no longer than the page does.
        scratch = held.enter_context(scratch_folder())
        links = Links()
        server = _listen(Guarded(lambda request: answer(site, request), links), port)
        held.callback(server.close)
        log = partition(logs, scratch / "pieces", progress=progress, **reading)
        factors = list(Options.of(reading).factors)
        exploration = Exploration(log, saved, factors, template, reading.get("content"))
        if isinstance(audit, Path):
            exploration.check_audit(finished := open_audit(audit), audit)
            tables: Future[AuditTables] = Future()
            tables.set_result(finished)
            site = ViewContext(exploration, links, tables, lambda: 1.0, decisions)
        else:
            running = _background_audit(partial(audit, logs, **reading), scratch)
            site = ViewContext(exploration, links, *held.enter_context(running), decisions)
        exploration.warm_up()
        address = f"http://{HOST}:{server.effective_port}{links('/')}"
        yield Workbench(address, exploration, server.run)


def _listen(application: Guarded, port: int) -> Any:
    try:
        return create_server(
            application,
            host=HOST,
            port=port,
            max_request_body_size=MOST_BODY_BYTES,
            threads=8,
            ident="beadtrace",
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} ({error.strerror or error}). Give another ",
            Option("port"),
            ", or leave it out for a free one.",
        ) from error


@contextmanager
def _background_audit(
    audit: Callable[..., AuditTables], scratch: Path
) -> Iterator[tuple[Future[AuditTables], Callable[[], float]]]:
    """Start an audit in another process, which is killed when the `with` block ends.

    audit: `beadtrace.audit`, with all its arguments but `out`, `jobs` and `progress`.

    Yields a future for the result, and a function that gives the stage's progress from 0 to 1.
    """
    record = scratch / "progress"
    record.touch()
    with process_pool(1, threads_each=1) as pool:
        coming = pool.submit(audit, out=scratch / "audit", jobs=1, progress=partial(_note, record))
        coming.add_done_callback(lambda _: pool.shutdown(wait=False))  # Frees its memory.
        yield coming, lambda: float(record.read_text() or 0)


def _note(record: Path, stage: str, done: float, total: float) -> None:
    """Write the audit's progress to a file, which is how it reaches the server's process."""
    record.write_text(f"{done / (total or 1):.3f}")
