import subprocess
import sys

import pytest
import typer

from beadtrace.cli.main import app


def commands(group, path=()):
    yield path
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*path, name))


@pytest.mark.parametrize("path", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_every_command_has_help_with_an_example(cli, path):
    ran = cli(*path, "--help")
    assert (ran.code, "Example:" in ran.out) == (0, True)


def test_help_loads_no_heavy_library():
    script = "import sys, beadtrace.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "polars", "torch", "numba", "django", "altair"} & set(loaded)
