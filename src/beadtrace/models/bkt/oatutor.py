"""OATutor's parameter file, such as bkt-params/defaultBKTParams.json: four rates by skill name."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.errors import InputError, Option
from beadtrace.files import is_local
from beadtrace.logs.tabular import read_text
from beadtrace.models.attempt import as_name

NAMES = {"prior": "probMastery", "learn": "probTransit", "slip": "probSlip", "guess": "probGuess"}
_MOST_BYTES = 100 * 2**20


def is_file(source: Any) -> bool:
    """Return whether the source is a local path ending in .json, which is taken for OATutor's."""
    return is_local(source) and os.fspath(source).lower().endswith(".json")


def read_skills(path: Path) -> dict[str, Any]:
    """Return OATutor's file as a dict from each skill's name to its rates, not yet checked.

    An entry with a blank name is left out. An unreadable file raises `InputError`.
    """
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(
                f"{path}: over {_MOST_BYTES >> 20} MiB. Check that it is the right file."
            )
        skills = json.loads(read_text(path))
    except OSError as error:
        raise InputError(f"{path}: cannot read this ({error.strerror}). Check the path.") from error
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: this is not whole JSON ({error}). Mend it.") from error
    if not isinstance(skills, dict):
        raise InputError(f"{path}: give a JSON object with each skill's rates under its name.")
    # OATutor's own file has rates for the steps that have no skill.
    return {name: rates for name, rates in skills.items() if name.strip()}


def file_text(kcs: pl.DataFrame, spellings: Iterable[str] = ()) -> str:
    """Return the JSON text of OATutor's parameter file for a table of KCs' rates.

    Forgetting, or a KC with rates in several workspaces, raises `InputError`.
    spellings: the tutor's own names for skills. Each is written in place of the KC's tidied name,
    since the tutor looks it up exactly.
    """
    if len(repeated := kcs.filter(pl.col("kc").is_duplicated())):
        raise InputError(
            f"OATutor has one set of rates for a skill, and {repeated['kc'][0]!r} has one in each "
            "of several workspaces. Fit with ",
            Option("share_kcs", True),
            ".",
        )
    if kcs["forget"].max():
        raise InputError("OATutor has no forgetting. Fit without it.")
    skills = {
        row["kc"]: {theirs: row[ours] for ours, theirs in NAMES.items()}
        for row in kcs.iter_rows(named=True)
    }
    own = {name: skills[tidy] for name in spellings if (tidy := as_name(name, "kc")) in skills}
    taken = {as_name(name, "kc") for name in own}
    skills = own | {name: rates for name, rates in skills.items() if name not in taken}
    return json.dumps(skills, indent=4) + "\n"
