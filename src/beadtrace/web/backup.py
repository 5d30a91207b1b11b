"""A whole school in one file, which restores into SQLite or PostgreSQL in any later release.

The file is gzipped JSON lines: a header, then batches of rows, then an end mark. The header names
the migration that the rows fit, so a restore builds that schema and migrates on from there.
"""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DatabaseError, connection, transaction
from django.db.migrations.loader import MigrationLoader

from beadtrace.errors import InputError
from beadtrace.files import flush_to_disk, replacing
from beadtrace.web.site import Site

FORMAT_VERSION = 1
_TABLES = (
    *("auth.User", "web.Classroom", "web.Student", "web.FormerName", "web.SkillChange"),
    *("web.Trial", "web.Assignment", "web.Sitting", "web.Answer", "web.Rating"),
    *("web.AdoptedPriors", "web.Report", "web.TrialRecord"),
)
_BATCH = 1000
_LONGEST_LINE = 32_000_000
_DAMAGE = (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, RecursionError)


def write(path: Path) -> dict[str, int]:
    """Back up the school's data and secret key to a new file, and return each table's row count.

    The snapshot is consistent even while children practise. An existing file is refused.
    """
    if path.exists():
        raise InputError(f"{path}: this file exists. Give the backup a new name.")
    header = {
        "beadtrace_backup": FORMAT_VERSION,
        "migration": MigrationLoader(connection).graph.leaf_nodes("web")[0][1],
        "secret_key": settings.SECRET_KEY,
    }
    counts = dict.fromkeys(_TABLES, 0)
    with replacing(path) as scratch, _snapshot():
        scratch.touch(0o600)
        with gzip.open(scratch, "wt", compresslevel=3, encoding="utf-8") as file:
            print(json.dumps(header), file=file)
            for table in _TABLES:
                model = apps.get_model(table)
                columns = [field.attname for field in model._meta.concrete_fields]
                size = 1 if table in _TABLES[-2:] else _BATCH  # One of those can fill a line.
                rows = model.objects.order_by("pk").values_list(*columns).iterator(size)
                while batch := list(islice(rows, size)):
                    line = {"table": table, "columns": columns, "rows": batch}
                    print(json.dumps(line, default=str), file=file)
                    counts[table] += len(batch)
            print(json.dumps({"end": True}), file=file)
        flush_to_disk(scratch)
    return counts


def restore(path: Path, site: Site) -> dict[str, int]:
    """Fill an empty site from a backup, all or nothing, and return each table's row count.

    The backup's secret key replaces the site's.
    """
    if User.objects.exists():
        raise InputError(
            "This school already has teachers, and a restore never overwrites. "
            "Restore into a new --data folder or an empty database."
        )
    try:
        with gzip.open(path, "rt", encoding="utf-8") as file:
            return _load(file, site, path)
    except InputError:
        raise
    except (*_DAMAGE, DatabaseError, ValidationError) as error:
        raise InputError(
            f"{path}: not a whole backup made by `beadtrace school backup` ({error}). "
            "Nothing was restored."
        ) from error
    finally:
        site.migrate()


def _load(file: IO[str], site: Site, path: Path) -> dict[str, int]:
    header, migrations = _next_line(file), MigrationLoader(connection)
    migration = ("web", header["migration"])
    if header["beadtrace_backup"] > FORMAT_VERSION or migration not in migrations.disk_migrations:
        raise InputError(f"{path}: a newer beadtrace made this backup. Upgrade beadtrace.")
    call_command("migrate", *migration, verbosity=0)
    schema = migrations.project_state([migration, *migrations.graph.leaf_nodes("auth")]).apps
    counts = dict.fromkeys(_TABLES, 0)
    with transaction.atomic(), connection.cursor() as cursor:
        while "end" not in (batch := _next_line(file)):
            counts[batch["table"]] += len(batch["rows"])
            model = schema.get_model(batch["table"])
            model.objects.bulk_create(
                model(**dict(zip(batch["columns"], row, strict=True))) for row in batch["rows"]
            )
        file.read(1)  # Reaching the end makes gzip verify its checksum.
        connection.check_constraints()
        for statement in connection.ops.sequence_reset_sql(no_style(), list(schema.get_models())):
            cursor.execute(statement)
        site.store_key(header["secret_key"])
    return counts


def _next_line(file: IO[str]) -> Any:
    """Read a backup's next line as JSON. A cut-off file or overlong line is an error."""
    return json.loads(file.readline(_LONGEST_LINE))


@contextmanager
def _snapshot() -> Iterator[None]:
    """Hold a read transaction, so that all queries in the block see the data of one moment.

    Unlike `atomic` on SQLite, it does not keep writers waiting.
    """
    sqlite = connection.vendor == "sqlite"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED" if sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
