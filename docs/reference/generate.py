"""Writes the CLI and API references beside this file, from the code. Run `make reference`."""

import inspect
import re
from pathlib import Path

import typer

import beadtrace as bt
from beadtrace.cli.main import app
from beadtrace.cli.reading import reads_logs
from beadtrace.logs import ReadOptions
from beadtrace.models.base import Model

NOTICE = "`make reference` writes this page from the code."


def cli_page():
    def reading(reading: ReadOptions):
        pass

    shared_app = typer.Typer(add_completion=False)
    shared_app.command()(reads_logs(reading))
    shared = typer.main.get_command(shared_app).params
    shared_rows = set(map(option_row, shared))
    parts = ["# Command line", NOTICE, "## Reading options"]
    parts += ["Every command that reads a log takes these.", options_table(shared)]
    for name, command in commands(typer.main.get_command(app), "beadtrace"):
        own = [each for each in command.params if option_row(each) not in shared_rows]
        text = re.sub(r"^Example: (.*)$", r"Example: `\1`", command.help or "", flags=re.M)
        parts += [f"## {name}", inspect.cleandoc(text), options_table(own)]
        if len(own) < len(command.params):
            parts.append("It also takes the [reading options](#reading-options).")
    return page(parts)


def commands(group, prefix):
    for name, command in sorted(group.commands.items()):
        if not getattr(command, "commands", None) or command.invoke_without_command:
            yield f"{prefix} {name}", command
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")


def options_table(options):
    rows = [option_row(option) for option in options if not getattr(option, "hidden", False)]
    return "\n".join(["| Argument | Meaning | Default |", "|---|---|---|", *rows]) if rows else ""


def option_row(option):
    flags = " / ".join(option.opts + option.secondary_opts)
    name = flags if flags.startswith("-") else option.metavar or flags.upper()
    default = getattr(option.default, "value", option.default)
    shown = "" if default is None or default is False else f"`{default}`"
    cells = (
        f"`{name}`",
        " ".join((option.help or "").split()),
        "required" if option.required else shown,
    )
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def api_page():
    public = {name: getattr(bt, name) for name in sorted(bt.__all__, key=str.lower)}
    parts = ["# Python API", f"Every name is in `beadtrace`, imported as `bt`. {NOTICE}"]
    parts += ["## Functions"]
    for name, value in public.items():
        if not inspect.isclass(value):
            parts += entry(f"bt.{name}", inspect.unwrap(value))
    parts += ["## Every model", *members(Model, "model", ())]
    parts += ["## Classes"]
    for name, value in public.items():
        if inspect.isclass(value):
            parts += entry(f"bt.{name}", value) + members(
                value, name, dir(Model) * issubclass(value, Model)
            )
    return page(parts)


def members(owner, prefix, shared):
    own = [kind for kind in owner.__mro__ if kind.__module__.startswith("beadtrace")]
    found = {name: value for kind in reversed(own) for name, value in vars(kind).items()}
    lines = []
    for name, value in sorted(found.items()):
        function = getattr(value, "__func__", value)
        if name.startswith("_") or name in shared:
            continue
        if inspect.isfunction(function) or isinstance(value, property):
            call = "" if isinstance(value, property) else arguments(function)
            summary = " ".join((inspect.getdoc(function) or "").split())
            lines.append(f"- `{prefix}.{name}{call}`{summary and ': '}{summary}")
    return ["\n".join(lines)]


def entry(name, value):
    call = "" if inspect.isclass(value) and issubclass(value, Exception) else arguments(value)
    return [f"### {name}", f"`{name}{call}`" if call else "", inspect.getdoc(value) or ""]


def arguments(function):
    """The signature, without types."""
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty)
        for name, each in signature.parameters.items()
        if name not in ("self", "cls")
    ]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r"<[^<>]* at 0x\w+>|<factory>", "...", text)


def page(parts):
    return "\n\n".join(filter(None, parts)) + "\n"


PAGES = {"cli.md": cli_page, "api.md": api_page}

if __name__ == "__main__":
    for name, write in PAGES.items():
        Path(__file__).with_name(name).write_text(write(), encoding="utf-8")
