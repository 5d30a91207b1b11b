"""A scratch PostgreSQL cluster."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def find_programs():
    """The folder of the server's programs, which Debian keeps off PATH."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next((Path(program).parent for program in found if program), None)


@contextmanager
def cluster():
    """Gives an empty database's `url` and a way to `restart` its server, or skips the test."""
    pytest.importorskip("psycopg", reason="PostgreSQL's driver is not installed")
    if (programs := find_programs()) is None:
        pytest.skip("PostgreSQL's initdb is not on PATH or in /usr/lib/postgresql")
    # PostgreSQL refuses to run as root.
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="beadtrace-postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "--pgdata", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        run("initdb", "--username=beads", "--auth=trust", "-E", "UTF8", "--no-locale", "--no-sync")
        with Path(folder, "data", "postgresql.conf").open("a", encoding="utf-8") as options:
            options.write(f"port={port}\nlisten_addresses='127.0.0.1'\n")
            options.write("unix_socket_directories=''\nfsync=off\n")
        run("pg_ctl", "start", "--log", "log", "--timeout", "300")
        try:
            yield SimpleNamespace(
                url=f"postgresql://beads@127.0.0.1:{port}/postgres",
                restart=lambda: run("pg_ctl", "restart", "--log", "log", "--timeout", "300"),
            )
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")
