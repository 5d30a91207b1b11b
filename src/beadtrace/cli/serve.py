"""`serve` runs the practice app; `school` looks after its data."""

from __future__ import annotations

import signal
import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import beadtrace
from beadtrace import logs
from beadtrace.cli.options import AsJson, Seed, flag
from beadtrace.cli.output import print_json, print_note, progress_bars
from beadtrace.errors import InputError
from beadtrace.files import local_path, output_files

if TYPE_CHECKING:
    from beadtrace.web.site import Site

DEFAULT_FOLDER = Path("beadtrace-data")
Data = Annotated[Path, flag("Folder of the secret key and the database.", envvar="BEADTRACE_DATA")]
Database = Annotated[
    str | None, flag("Use PostgreSQL instead of SQLite.", "URL", envvar="BEADTRACE_DATABASE")
]
ClassCode = Annotated[str | None, flag("One class, not the whole school.", "CODE", "--class")]
ExportFormat = StrEnum("ExportFormat", ["native", "datashop", "xapi"])


def serve(
    data: Data = DEFAULT_FOLDER,
    port: Annotated[int, flag("0 picks a free one.", min=0, max=65535)] = 8000,
    host: Annotated[str, flag("Address to listen on.")] = "127.0.0.1",
    url: Annotated[
        str | None, flag("Public address of an HTTPS proxy in front.", envvar="BEADTRACE_URL")
    ] = None,
    database: Database = None,
    demo: Annotated[
        bool, flag("Show a simulated class, in a temporary folder.", name="--demo")
    ] = False,
) -> None:
    """Run the soroban practice app for a class or a school.

    Example: beadtrace serve --demo
    """
    from beadtrace.web import server
    from beadtrace.web.site import LOOPBACK, Site

    on_network = host not in LOOPBACK
    with ExitStack() as cleanup:
        if demo:
            scratch = TemporaryDirectory(prefix="beadtrace-demo-", ignore_cleanup_errors=True)
            data, database = Path(cleanup.enter_context(scratch)), None
        site = Site(local_path(data), database, url, on_network, demo)
        cleanup.enter_context(site.occupied())
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        listening = server.listen(host, port)

        from beadtrace.web.credentials import setup_path
        from beadtrace.web.durability import empty_the_log

        cleanup.callback(empty_the_log)  # So that a copy of the stopped database's file is whole.
        if demo:
            from beadtrace.web.demo import populate

            print_note("Simulating a class. Nothing that you do in the demo is kept.")
            populate()
        server.prepare()
        address = server.address(listening, host)
        site.address_file.write_text(address, encoding="utf-8")
        if on_network and not url:
            print_note("This is plain HTTP, which others on the network can read: see --url.")
        if path := setup_path():
            print(f"Create the first teacher's account at {address}{path}")
        print(f"The practice app is at {address}/ (Ctrl+C stops it)", flush=True)
        listening.run()


def teacher(
    username: str,
    administrator: Annotated[
        bool, flag("Let them add and remove colleagues.", name="--administrator")
    ] = False,
    data: Data = DEFAULT_FOLDER,
    database: Database = None,
) -> None:
    """Add a teacher, or reset their password.

    This prints a one-time link to give them.

    Example: beadtrace school teacher room4
    """
    known = _open(data, database).address_file
    from beadtrace.web import colleagues
    from beadtrace.web.credentials import password_path

    invited = colleagues.named(username) or colleagues.add(username)
    if administrator:
        colleagues.set_administrator(invited, True)
    address = known.read_text(encoding="utf-8") if known.exists() else "http://127.0.0.1:8000"
    print(address + password_path(invited))
    print_note(f"Give this link to {username}. It works once, within three days.")


def backup(file: Path, data: Data = DEFAULT_FOLDER, database: Database = None) -> None:
    """Write all of the school's data to one file.

    The app can keep running.

    Example: beadtrace school backup school.backup
    """
    _open(data, database)
    from beadtrace.web.backup import write

    with output_files(file, inputs=[data]):
        rows = write(local_path(file))
    print(f"Backed up {_contents(rows)} to {file}")


def restore(file: Path, data: Data = DEFAULT_FOLDER, database: Database = None) -> None:
    """Restore a backup into a new folder or an empty database.

    Example: beadtrace school restore school.backup --data restored
    """
    from beadtrace.web.site import Site

    if not (file := local_path(file)).is_file():
        raise InputError(f"{file}: no such file.")
    site = Site(local_path(data), database)
    with site.occupied():
        from beadtrace.web.backup import restore

        print(f"Restored {_contents(restore(file, site))} into {data}")


def export(
    out: Annotated[Path, flag("File to write; native is .parquet or .csv.")],
    format: Annotated[ExportFormat, flag("What to write.")] = ExportFormat.native,
    class_code: ClassCode = None,
    data: Data = DEFAULT_FOLDER,
    database: Database = None,
) -> None:
    """Export the children's practice as a log, under pseudonyms.

    Example: beadtrace school export --out school.parquet
    """
    _open(data, database)
    from beadtrace.web import exports

    students, attempts = exports.selection(class_code)
    writers = {"native": logs.write_native, "datashop": logs.write_student_step}
    with output_files(out, inputs=[data]), exports.ratings_beside(students, local_path(out)):
        writers.get(format, logs.write_xapi)(attempts, out)
    print(f"Wrote {len(attempts):,} attempts to {out}")


def audit(
    out: Annotated[Path, flag("Folder to write.")],
    class_code: ClassCode = None,
    seed: Seed = 0,
    data: Data = DEFAULT_FOLDER,
    database: Database = None,
) -> None:
    """Audit the tutor's own curriculum on the children's practice.

    It writes the report to --out, and prints its path.

    Example: beadtrace school audit --out school-audit
    """
    _open(data, database)
    from beadtrace.web import exports
    from beadtrace.web.report_pages import practice_in

    attempts = practice_in(exports.selection(class_code)[1])
    with progress_bars() as progress:
        beadtrace.audit(attempts, out=out, seed=seed, progress=progress)
    print(f"The report is at {out / 'report.html'}")


def priors(
    undo: Annotated[bool, flag("Go back to the priors before.", name="--undo")] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    data: Data = DEFAULT_FOLDER,
    database: Database = None,
) -> None:
    """Fit the tutor's priors to this school.

    They are adopted only if they predict better than the present ones.

    Example: beadtrace school priors
    """
    _open(data, database)
    from beadtrace.web import priors

    if undo:
        priors.undo()
        figures, verdict = {"undone": True}, "The earlier priors are in force again."
    else:
        fit = priors.fit_and_adopt(seed)
        names = ("adopt", "students", "loss_before", "loss_after", "gain_low", "gain_high")
        figures = {name: getattr(fit, name) for name in (*names, "reason")}
        verdict = f"{'Adopted' if fit.adopt else 'Not adopted'}. {fit.reason}"
    if as_json:
        print_json(figures)
    else:
        print(verdict)


def _open(data: Path, database: str | None) -> Site:
    """Connect to a school's database, and return its `Site`.

    Django's models can be imported only after this.
    """
    from beadtrace.web.site import Site

    site = Site(local_path(data), database)
    site.open()
    return site


def _contents(rows: dict[str, int]) -> str:
    return f"{rows['web.Student']:,} children and {rows['web.Answer']:,} answers"
