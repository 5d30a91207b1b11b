"""The columns in which DataShop lists KC models and the levels of a course."""

import re
import unicodedata
from collections.abc import Sequence

from beadtrace.logs.tabular import header_key

_KC_COLUMN = re.compile(r"KC(?: Model)?\s*\((.+)\)(?:\.\d+|_duplicated_\d+)?", re.IGNORECASE)
_LEVEL_COLUMN = re.compile(r"Level\s*\((.+)\)", re.IGNORECASE)
_AS_R_WRITES = re.compile(r"^(KC|Level)\.\.?(?!Category\.)(.+?)\.(?:\.\d+)?$")
_USUAL_KC_MODELS = ("mathia", "mathia_new", "default", "original", "ktracedskills", "subskills")
# Curriculum standards, DataShop's two automatic baselines, and the column it leaves for authors.
_LAST_RESORTS = ("ccss", "fl", "single_kc", "unique_step", "new_kc_model_name")


def _as_exported(column: str) -> str:
    """Restore a DataShop column name that R has mangled, as `KC..Default.` for `KC (Default)`."""
    return _AS_R_WRITES.sub(r"\1 (\2)", unicodedata.normalize("NFKC", column))


def datashop_kc_models(header: Sequence[str]) -> dict[str, list[int]]:
    """Map the name of each KC model in a DataShop header to the positions of its columns.

    The likeliest default comes first. A header with no `KC (...)` column gives {}.
    """
    models: dict[str, list[int]] = {}
    for position, column in enumerate(header):
        if named := _KC_COLUMN.fullmatch(_as_exported(column)):
            models.setdefault(named[1].strip(), []).append(position)
    ranks = {name: rank for rank, name in enumerate((*_USUAL_KC_MODELS, "", *_LAST_RESORTS))}
    return dict(sorted(models.items(), key=lambda m: ranks.get(header_key(m[0]), ranks[""])))


def datashop_levels(header: Sequence[str]) -> dict[str, int]:
    """Find the `Level (...)` columns in a DataShop header. Returns their positions by name."""
    named = (_LEVEL_COLUMN.fullmatch(_as_exported(column)) for column in header)
    return {level[1]: position for position, level in enumerate(named) if level}


def is_kc_model(header: Sequence[str]) -> bool:
    """Return whether a header is that of a DataShop KC model file, and not of a log."""
    keys = set(map(header_key, header))
    is_keyed = bool(keys & {"step_name", "step_id", "stepid"})
    return is_keyed and "anon_student_id" not in keys and bool(datashop_kc_models(header))
