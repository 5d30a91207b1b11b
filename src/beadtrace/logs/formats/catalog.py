"""Every format, as a declaration. One pipeline reads them all."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from beadtrace.errors import InputError, did_you_mean
from beadtrace.logs.options import ROLES
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.logs.tabular.sheet import header_key, loose_key

WRONG, RIGHT, HINT = 0, 1, 2

_OUTCOMES: dict[str, int | None] = {
    **dict.fromkeys(("1", "true", "correct"), RIGHT),
    **dict.fromkeys(("0", "false", "incorrect"), WRONG),
    "hint": HINT,
}
_DATASHOP_OUTCOMES: dict[str, int | None] = {
    **_OUTCOMES,
    "ok": RIGHT,
    **dict.fromkeys(("error", "bug", "jit"), WRONG),
    **dict.fromkeys(("hint_request", "initial_hint", "hint_level_change"), HINT),
    **dict.fromkeys(("study", "unknown", "ungraded"), None),
}


@dataclass(frozen=True)
class Format:
    name: str
    marks: tuple[str, ...]  # Columns that, beside the student's and the outcome's, identify it.
    roles: Mapping[str, str]  # Each role's column; `a|b` takes the first that is there.
    kc_models: tuple[str, ...] = ()  # Columns that are each a KC model, the default first.
    kc_separator: str = KC_SEPARATOR
    outcomes: Mapping[str, int | None] = field(default_factory=lambda: _OUTCOMES)
    levels: tuple[str, ...] = ()  # Columns that hold the workspace's place in the course.
    datashop: bool = False  # Has `KC (...)` and `Level (...)` columns, and American dates.
    actions: bool = False  # A row is any action, not only a first attempt.
    order_is_id: bool = False  # Rows that share an order are one answer.
    timed: bool = True  # Without an order column, time gives the order.
    partial_credit: bool = False
    stray_bytes: bool = False  # Its free text, such as what students typed, is not always UTF-8.
    milliseconds: bool = False  # The unit of `seconds`.
    note: str | None = None

    def columns_for(self, role: str) -> list[str]:
        return self.roles[role].split("|") if role in self.roles else []


NATIVE = Format(
    "native",
    marks=(),
    roles={
        **{role: role for role in (*ROLES, "ordered_by_kc") if role not in ("attempt", "view")},
        "kc": "kcs|kc",
    },
    levels=("course", "module", "unit", "section"),
)

_DATASHOP_ROLES = {
    "student": "Anon Student Id",
    "workspace": "Problem Hierarchy",
    "problem": "Problem Name",
    "step": "Step Name",
    "status": "CF (Workspace Progress Status)|CF (Section Progress Status)",
}
STUDENT_STEP = Format(
    "datashop-step",
    marks=(),
    roles={
        **_DATASHOP_ROLES,
        "correct": "First Attempt",
        "time": "First Transaction Time|Step Start Time",
        "seconds": "Step Duration (sec)",
        "hints": "Hints",
        "errors": "Incorrects",
        "order": "CF (Order)",
        "answer": "CF (Answer)",
        "ordered_by_kc": "CF (Ordered By KC)",
    },
    outcomes=_DATASHOP_OUTCOMES,
    datashop=True,
)
TRANSACTIONS = replace(
    STUDENT_STEP,
    name="datashop-transaction",
    marks=("Time",),
    roles={
        **_DATASHOP_ROLES,
        "correct": "Outcome",
        "time": "Time",
        "zone": "Time Zone",
        "answer": "Input",
        "seconds": "Duration (sec)",
        "attempt": "Attempt At Step",
        "view": "Problem View|CF (Workspace Encounter)",
        "hinted": "Student Response Type",
    },
    actions=True,
    stray_bytes=True,
)


def _mathia(layout: Format, name: str) -> Format:
    return replace(
        layout,
        name=name,
        marks=(*layout.marks, "Level (Workspace Id)|KC (MATHia)|KC (MATHia New)|KC Model(MATHia)"),
        roles={
            **layout.roles,
            "workspace": "Level (Workspace Id)|Level (Section)|Problem Hierarchy",
        },
    )


_ASSISTMENTS_ROLES = {
    "student": "user_id",
    "correct": "correct",
    "workspace": "sequence_id",
    "problem": "problem_id",
    "seconds": "ms_first_response",
    "hints": "hint_count",
    "answer": "answer_text",
}
# The next three name the columns of the rows that their own modules build.
SEQUENCES = Format(
    "pykt",
    marks=("concepts|questions",),
    roles={
        "student": "uid",
        "correct": "responses",
        "kc": "concepts",
        "problem": "questions",
        "time": "timestamps",
        "seconds": "usetimes",
        "order": "answer number",
    },
    kc_separator="_",
    outcomes={**_OUTCOMES, "-1": None},
    order_is_id=True,
    milliseconds=True,
)
EDNET = Format(
    "ednet-kt1",
    marks=("solving_id", "question_id"),
    roles={
        "correct": "user_answer",
        "kc": "tags",
        "workspace": "part",
        "problem": "question_id",
        "time": "timestamp",
        "seconds": "elapsed_time",
    },
    kc_separator=";",
    milliseconds=True,
)
XAPI = Format(
    "xapi",
    marks=(),
    roles={**NATIVE.roles, "view": "registration", "dropped": "dropped"},
    actions=True,
)
THREE_LINE = replace(SEQUENCES, name="three-line")
HMM_SCALABLE = Format(
    "hmm-scalable",
    marks=(),
    roles={role: role for role in ("correct", "student", "step", "kc")},
    kc_separator="~",
    outcomes={"1": RIGHT, "2": WRONG},
)

BY_HEADER = (
    NATIVE,
    _mathia(STUDENT_STEP, "mathia-step"),
    STUDENT_STEP,
    replace(
        STUDENT_STEP,
        name="kdd-cup",
        roles={**STUDENT_STEP.roles, "correct": "Correct First Attempt"},
    ),
    _mathia(TRANSACTIONS, "mathia-transaction"),
    TRANSACTIONS,
    Format(
        "assistments-2009",
        marks=("order_id", "skill_id"),
        roles={**_ASSISTMENTS_ROLES, "order": "order_id"},
        kc_models=("skill_id", "skill_name"),
        kc_separator="_",
        order_is_id=True,
        stray_bytes=True,
        partial_credit=True,
        milliseconds=True,
    ),
    Format(
        "assistments-2012",
        marks=("problem_log_id|problemlogid", "start_time"),
        roles={**_ASSISTMENTS_ROLES, "time": "start_time"},
        kc_models=("skill_id", "skill"),
        stray_bytes=True,
        partial_credit=True,
        milliseconds=True,
    ),
    Format(
        "assistments-2015",
        marks=("log_id", "sequence_id"),
        roles={**_ASSISTMENTS_ROLES, "order": "log_id", "kc": "sequence_id"},
        partial_credit=True,
        note="This format has no KCs, so each problem set stands in for one.",
    ),
    Format(
        "assistments-2017",
        marks=("startTime", "problemId"),
        roles={
            "student": "studentId|ITEST_id",
            "correct": "correct",
            "kc": "skill",
            "workspace": "assignmentId",
            "problem": "problemId",
            "time": "startTime",
            "seconds": "timeTaken",
            "hinted": "hint",
        },
        actions=True,
    ),
    Format(
        "gervet",
        marks=("item_id", "skill_id"),
        roles={
            "student": "user_id",
            "correct": "correct",
            "kc": "skill_id",
            "problem": "item_id",
            "time": "timestamp",
        },
        timed=False,
    ),
    Format(
        "pybkt",
        marks=("skill_name",),
        roles={
            **_ASSISTMENTS_ROLES,
            "kc": "skill_name",
            "workspace": "workspace|sequence_id",
            "problem": "problem|problem_id",
            "order": "order_id|order",
            "step": "step",
        },
        outcomes={**_OUTCOMES, "-1": None},
        stray_bytes=True,
        milliseconds=True,
    ),
    SEQUENCES,
    EDNET,
)
FORMATS = {format.name: format for format in (*BY_HEADER, THREE_LINE, HMM_SCALABLE, XAPI)}

_KC_COLUMN = re.compile(r"KC(?: Model)?\s*\((.+)\)(?:\.\d+|_duplicated_\d+)?", re.IGNORECASE)
_LEVEL_COLUMN = re.compile(r"Level\s*\((.+)\)", re.IGNORECASE)
_AS_R_WRITES = re.compile(r"^(KC|Level)\.\.?(?!Category\.)(.+?)\.(?:\.\d+)?$")
_USUAL_KC_MODELS = ("mathia", "mathia_new", "default", "original", "ktracedskills", "subskills")
# Curriculum standards, DataShop's two automatic baselines, and the column it leaves for authors.
_LAST_RESORTS = ("ccss", "fl", "single_kc", "unique_step", "new_kc_model_name")


def format_named(name: str) -> Format:
    if name.lower() not in FORMATS:
        raise InputError(
            f"There is no format {name!r}.{did_you_mean(name, FORMATS)} "
            f"The formats are: {', '.join(FORMATS)}."
        )
    return FORMATS[name.lower()]


def recognise(header: Sequence[str]) -> Format | None:
    return _recognise(tuple(header)) if len(header) > 1 else None


@lru_cache(maxsize=256)  # A folder can hold 800,000 files with one header.
def _recognise(header: tuple[str, ...]) -> Format | None:
    keys = set(map(loose_key, header))
    for format in BY_HEADER:
        needed = [*format.marks, *filter(None, map(format.roles.get, ("student", "correct")))]
        if all(keys & set(map(loose_key, names.split("|"))) for names in needed):
            return format
    return None


def _as_exported(column: str) -> str:
    """R turns `KC (Default)` into `KC..Default.`"""
    return _AS_R_WRITES.sub(r"\1 (\2)", unicodedata.normalize("NFKC", column))


def datashop_kc_models(header: Sequence[str]) -> dict[str, list[int]]:
    """Each KC model's columns, the likeliest default first. Frames rename repeated columns."""
    models: dict[str, list[int]] = {}
    for position, column in enumerate(header):
        if named := _KC_COLUMN.fullmatch(_as_exported(column)):
            models.setdefault(named[1].strip(), []).append(position)
    ranks = {name: rank for rank, name in enumerate((*_USUAL_KC_MODELS, "", *_LAST_RESORTS))}
    return dict(sorted(models.items(), key=lambda m: ranks.get(header_key(m[0]), ranks[""])))


def datashop_levels(header: Sequence[str]) -> dict[str, int]:
    named = (_LEVEL_COLUMN.fullmatch(_as_exported(column)) for column in header)
    return {level[1]: position for position, level in enumerate(named) if level}
