"""DataShop's workspace names: `Unit u2, Section nc` in logs, and `(Unit) u2` in KC models."""

import re
from collections.abc import Iterable

_LEVELS = "course|sequence|module|assignment|chapter|unit|lesson|section|workspace id|workspace"
_LOG_LEVEL = re.compile(rf"(?:^|, )({_LEVELS})[0-9]? ", re.IGNORECASE)
_MODEL_LEVEL = re.compile(r"(^|, )\(([^()]+)\) ")


def levels_of(workspace: str) -> dict[str, str]:
    """Parse "Unit u2, Section nc" as {"Unit": "u2", "Section": "nc"}.

    A name that does not start with a known level gives {}.
    """
    before, *parts = _LOG_LEVEL.split(workspace)
    return {} if before else dict(zip(parts[::2], parts[1::2], strict=True))


def as_in_kc_models(workspace: str) -> str:
    """Respell a workspace such as "Unit u2" as DataShop's KC model files do: "(Unit) u2"."""
    bracketed = _LOG_LEVEL.sub(lambda level: re.sub(r"\w.*\w", r"(\g<0>)", level[0]), workspace)
    return bracketed if levels_of(workspace) else workspace


def spellings(paths: Iterable[str]) -> dict[str, str]:
    """Map each way in which a log may spell these workspace names to the name as given.

    MATHia logs name a workspace by its innermost level alone.
    """
    paths = list(paths)
    in_logs = {_MODEL_LEVEL.sub(r"\1\2 ", path): path for path in paths}
    innermost = {[name, *levels_of(name).values()][-1]: path for name, path in in_logs.items()}
    return innermost | in_logs | {path: path for path in paths}
