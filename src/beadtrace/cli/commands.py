"""The Typer application, and its commands under the headings that `beadtrace --help` shows."""

from collections.abc import Sequence
from functools import wraps
from inspect import signature
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperGroup

from beadtrace.cli import audit, edits, logs, models, serve, simulate, soroban, trials
from beadtrace.cli.options import Command, add_flags, flag
from beadtrace.cli.reading import reads_logs
from beadtrace.files import running


class Group(NamedTuple):
    """A command that has commands of its own, such as `beadtrace school`."""

    name: str
    help: str
    commands: Sequence[Command]


_SCHOOL = Group(
    "school",
    "Look after the practice app's data.\n\nExample: beadtrace school backup school.backup",
    [serve.teacher, serve.backup, serve.restore, serve.export, serve.audit, serve.priors],
)
_SOROBAN = Group(
    "soroban",
    "Show bead moves or print worksheets.\n\nExample: beadtrace soroban tag 7 4 2",
    [soroban.tag, soroban.worksheet],
)
_SIMULATE = Group(
    "simulate",
    "Simulate logs or learners.\n\nExample: beadtrace simulate portfolio --out sim",
    [simulate.portfolio, simulate.journeys],
)
HEADINGS: dict[str, Sequence[Command | Group]] = {
    "Try it out": [audit.demo, _SIMULATE],
    "Find what to fix": [logs.inspect, audit.audit, audit.explore, logs.convert],
    "Plan a change": [edits.refine, edits.try_edit, edits.rank_kc_models, edits.what_if],
    "See whether it worked": [trials.compare_audits, trials.compare, trials.power, trials.study],
    "Model students": [
        models.fit,
        models.params,
        models.predict,
        models.mastery,
        models.evaluate,
        models.score,
    ],
    "Teach the soroban": [serve.serve, _SCHOOL, _SOROBAN],
}


def _add(app: typer.Typer, entries: Sequence[Command | Group]) -> None:
    """Add commands to an application, with the reading flags and --force where they apply."""
    for entry in entries:
        if isinstance(entry, Group):
            group = typer.Typer(no_args_is_help=True, help=entry.help)
            _add(group, entry.commands)
            app.add_typer(group, name=entry.name)
        else:
            # Otherwise a negative term of a sum would be read as an option.
            settings = {"ignore_unknown_options": entry is soroban.tag}
            app.command(_name(entry), context_settings=settings)(_with_force(reads_logs(entry)))


def _name(entry: Command | Group) -> str:
    return entry.name if isinstance(entry, Group) else entry.__name__.replace("_", "-")


class _UnderHeadings(TyperGroup):
    """Lists the commands by heading. Typer's own panels need Rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, entries in HEADINGS.items():
            summaries = [
                (name.ljust(width), self.commands[name].get_short_help_str(formatter.width))
                for name in map(_name, entries)
            ]
            with formatter.section(heading):
                formatter.write_dl(summaries)


def _with_force(command: Command) -> Command:
    """Return a command with the flag --force added, or unchanged if it has no `out` parameter.

    The wrapper tells `files` which command is running, and whether it may replace files.
    """
    if "out" not in signature(command).parameters:
        return command

    @wraps(command)
    def forceable(force: bool, **arguments: Any) -> None:
        with running(command.__name__, force):
            command(**arguments)

    force = flag("Replace files that this command did not write.", name="--force")
    return add_flags(forceable, {"force": Annotated[bool, force]}, False)


app = typer.Typer(
    cls=_UnderHeadings, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
_add(app, [entry for entries in HEADINGS.values() for entry in entries])
