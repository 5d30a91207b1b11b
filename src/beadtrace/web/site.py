"""One school's installation: its data folder, secret key and database."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
import django
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader

from beadtrace.errors import InputError
from beadtrace.files import flush_to_disk, replacing, take_lock, writing_to
from beadtrace.web import settings as shared
from beadtrace.web.postgresql_lock import sole_server

LOOPBACK = ["127.0.0.1", "localhost", "::1", "[::1]"]


@dataclass(frozen=True)
class Site:
    folder: Path
    database_url: str | None = None
    public_url: str | None = None
    on_network: bool = False
    demo: bool = False

    @property
    def key_file(self) -> Path:
        return self.folder / "secret_key"

    @property
    def address_file(self) -> Path:
        """The path of the file that holds the address that the server last announced."""
        return self.folder / "address"

    def create(self) -> None:
        """Make the folder and its key, readable by this user alone."""
        self.store_key(secrets.token_urlsafe(48))

    def store_key(self, key: str) -> None:
        with replacing(self.key_file) as scratch:
            # A folder that already holds the user's own files keeps its permissions.
            if all(entry in scratch.parents for entry in self.folder.absolute().iterdir()):
                self.folder.chmod(0o700)
            scratch.touch(0o600)
            scratch.write_text(key, encoding="utf-8")
            flush_to_disk(scratch)

    def open(self) -> None:
        """Configure Django for this school and migrate its database. Call it once in a process."""
        self.configure()
        self.migrate()

    def configure(self) -> None:
        try:
            key = self.key_file.read_text(encoding="utf-8").strip()
        except OSError as error:
            raise InputError(
                f"{self.folder}: no data of the practice app can be read here ({error.strerror}). "
                "Give --data the folder that `beadtrace serve` uses."
            ) from error
        # Browsers share cookies between ports, so the demo must not use the real app's names.
        prefix = "beadtrace_demo" if self.demo else "beadtrace"
        chosen = {name: value for name, value in vars(shared).items() if name.isupper()}
        chosen |= {
            "SECRET_KEY": key,
            "DEMO": self.demo,
            "DATABASES": {"default": self._database()},
            "SESSION_COOKIE_NAME": f"{prefix}_session",
            "CSRF_COOKIE_NAME": f"{prefix}_csrf",
            **self._address(),
        }
        settings.configure(**chosen)
        try:
            django.setup()
        except ImproperlyConfigured as error:
            raise InputError(
                "PostgreSQL needs a driver. In the beadtrace folder, run: pip install '.[postgres]'"
            ) from error

    def migrate(self) -> None:
        try:
            if not self.database_url:
                (self.folder / "tutor.sqlite3").touch(0o600)
            history = MigrationLoader(connection)
            applied = {step for step in history.applied_migrations if step[0] == "web"}
            if not applied <= set(history.disk_migrations):
                raise InputError(
                    f"{self.folder}: a newer beadtrace made this database. Upgrade beadtrace."
                )
            if not set(history.disk_migrations) <= set(history.applied_migrations):
                call_command("migrate", verbosity=0)
        except (DatabaseError, OSError) as error:
            place = "--database" if self.database_url else self.folder
            raise InputError(f"{place}: cannot open the database ({error}).") from error

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """Open the site, making it if need be, and keep a second server or a restore off it."""
        with ExitStack() as locks:
            with ExitStack() as on_failure:
                with writing_to(self.folder):
                    new_key = not self.key_file.exists()
                if new_key:
                    self.create()
                    on_failure.callback(self.key_file.unlink)
                with writing_to(self.folder):
                    refusal = f"{self.folder}: a server is running on this folder. Stop it first."
                    locks.enter_context(take_lock(self.folder / "server.lock", refusal))
                self.open()
                if new_key:
                    self._refuse_if_in_use()
                on_failure.pop_all()
            if self.database_url:
                locks.enter_context(sole_server())
            yield

    def _refuse_if_in_use(self) -> None:
        """Refuse to go on with a newly made secret key if the database already has teachers.

        Children's secrets derive from the key, so a new one would void every printed card.
        """
        if get_user_model().objects.exists():
            raise InputError(
                f"{self.key_file} is missing, but the database already holds a school. Give "
                "--data the folder with its secret_key. If that is lost, restore a backup, or "
                "write 50 random letters to this file and print new sign-in cards."
            )

    def _database(self) -> dict[str, Any]:
        if not self.database_url:
            return {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": self.folder.resolve() / "tutor.sqlite3",
                "CONN_MAX_AGE": None,
                "OPTIONS": {
                    "timeout": 30,
                    "transaction_mode": "IMMEDIATE",
                    # NORMAL is safe from a power cut only together with `durability`.
                    # A checkpoint holds up every writer, so they are made rare.
                    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; "
                    "PRAGMA fullfsync=ON; PRAGMA secure_delete=ON; PRAGMA wal_autocheckpoint=10000",
                },
            }
        with suppress(ValueError):
            parsed = dj_database_url.parse(self.database_url, conn_max_age=None)
            if parsed["ENGINE"] == "django.db.backends.postgresql" and parsed["NAME"]:
                return {**parsed, "CONN_HEALTH_CHECKS": True}
        # The message leaves the URL out, since it may hold a password.
        raise InputError("--database must look like postgresql://USER:PASSWORD@HOST/NAME.")

    def _address(self) -> dict[str, Any]:
        if not self.public_url:
            return {"ALLOWED_HOSTS": ["*"] if self.on_network else LOOPBACK}
        host, origin = _origin_of(self.public_url)
        return {
            "PUBLIC_URL": origin,
            "ALLOWED_HOSTS": [host, *LOOPBACK],
            "CSRF_TRUSTED_ORIGINS": [origin],
            "SESSION_COOKIE_SECURE": True,
            "CSRF_COOKIE_SECURE": True,
            "SECURE_HSTS_SECONDS": 365 * 24 * 60 * 60,
        }


def _origin_of(address: str) -> tuple[str, str]:
    """Return the host and the origin of an HTTPS address, in lower case and with no default port.

    That is how a browser sends them. Any other address, or one with a path, is an `InputError`.
    """
    with suppress(ValueError):
        url = urlsplit(address.strip())
        host, port = (url.hostname or "").encode("idna").decode(), url.port
        has_more = url.path.strip("/") or url.username or url.query
        if url.scheme == "https" and host and not has_more:
            host = f"[{host}]" if ":" in host else host
            return host, f"https://{host}" + ("" if port in (None, 443) else f":{port}")
    raise InputError(
        f"--url: found {address!r}. Give the HTTPS address of your proxy, "
        "with no path, such as https://beads.school.example."
    )
