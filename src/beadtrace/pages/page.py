"""Rendering of HTML pages. Each is one file, uses no network, and escapes users' text."""

from functools import cache
from importlib.resources import files
from inspect import getmembers, isfunction

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from markupsafe import Markup

import beadtrace
from beadtrace.pages import words

_OFFLINE = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
SCRIPTED = f"{_OFFLINE}; script-src 'unsafe-inline'"
"""The policy of a page that carries its own scripts."""

SCRIPTLESS_POLICY = f"{_OFFLINE}; frame-ancestors 'none'"
"""The Content-Security-Policy header under which to serve any page but the audit's."""

SANDBOX_POLICY = f"{SCRIPTED}; frame-ancestors 'none'; sandbox allow-scripts allow-modals"
"""The header for the audit's page, whose scripts then have no access to the serving site."""


def render_page(template: str, *, title: str, policy: str = _OFFLINE, **context: object) -> str:
    """Render a Jinja template, and return the page's HTML as a string.

    template: its path within the package.
    policy: the page's Content-Security-Policy.
    """
    return _environment().get_template(template).render(title=title, policy=policy, **context)


def asset(name: str) -> Markup:
    """Return a package's CSS or JavaScript file as `Markup`, to put inline in a page unescaped."""
    return Markup((files(beadtrace) / name).read_text(encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("beadtrace", "."),
        bytecode_cache=FileSystemBytecodeCache(),  # Compiling takes longer than rendering.
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(getmembers(words, isfunction))
    environment.globals.update(asset=asset, version=beadtrace.__version__)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
