"""Which column of a sheet plays which role, given its format and the user's options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from beadtrace.errors import InputError, did_you_mean
from beadtrace.logs.formats.catalog import Format, datashop_kc_models, datashop_levels
from beadtrace.logs.kc_mapping import choose_kc_model
from beadtrace.logs.options import Options
from beadtrace.logs.schema import ALWAYS, KC_SEPARATOR, OPTIONAL
from beadtrace.logs.tabular.cells import listed
from beadtrace.logs.tabular.sheet import NotATableError, Sheet, header_key

# Only ever suggested: a wrong guess would give a plausible, wrong result.
_LIKELY_NAMES = {
    "student": ("student", "user", "learner", "pupil", "child", "uid", "anon"),
    "correct": ("correct", "outcome", "success", "right", "result", "score", "response"),
    "kc": ("kc", "skill", "concept", "knowledge", "topic", "tag"),
    "workspace": ("workspace", "lesson", "section", "unit"),
    "problem": ("problem", "item", "question", "exercise"),
    "time": ("time", "date", "when"),
}


@dataclass
class Layout:
    sheet: Sheet
    format: Format
    roles: dict[str, int]
    kc_columns: list[int]
    kc_separator: str
    kc_model: str | None
    kc_models: list[str]
    levels: dict[str, int]
    factors: dict[str, list[int]]
    notes: list[str]
    one_workspace: bool  # The user turned the workspace off.
    mappings: Sequence[pl.DataFrame] = ()  # KC model files, to apply in turn.
    carried: list[int] = field(default_factory=list)  # A frame's other columns.

    @property
    def wanted(self) -> list[int]:
        factors = (position for columns in self.factors.values() for position in columns)
        used = (*self.roles.values(), *self.kc_columns, *self.levels.values(), *self.carried)
        return sorted({*used, *factors})

    @property
    def actions(self) -> bool:
        return self.format.actions or "attempt" in self.roles

    @property
    def order_source(self) -> str:
        if "order" in self.roles:
            return "order"
        return "time" if "time" in self.roles and self.format.timed else "file"


def lay_out(sheet: Sheet, format: Format, options: Options, asked: str | None = None) -> Layout:
    """`asked` is the KC model to take from the log."""
    roles = _roles(sheet, format, options.columns)
    if format.datashop:
        models, levels = datashop_kc_models(sheet.header), datashop_levels(sheet.header)
    else:
        models = {name: [at] for name, at in _present(sheet, format.kc_models).items()}
        levels = _present(sheet, format.levels)

    model, kc_columns = None, [roles.pop("kc")] if "kc" in roles else []
    if asked is not None and not models and sheet.find(asked) is not None:
        model, kc_columns = asked, [_position(sheet, asked)]
    elif asked is not None or (models and "kc" not in options.columns):
        model = choose_kc_model(models, asked, sheet.name)
        kc_columns = models[model]
    elif kc_columns:  # One of a model's repeated columns stands for them all.
        kc_columns = next((at for at in models.values() if kc_columns[0] in at), kc_columns)
    usual = "kc" not in options.columns and model in (None, *format.kc_models[:1])

    layout = Layout(
        sheet=sheet,
        format=format,
        roles=roles,
        kc_columns=kc_columns,
        kc_separator=format.kc_separator if usual else KC_SEPARATOR,
        kc_model=model,
        kc_models=list(models),
        levels=levels,
        factors=_factors(sheet, options, models),
        notes=[format.note] if format.note else [],
        one_workspace=options.columns.get("workspace") == "",
    )
    if not format.timed and "time" in roles and "time" not in options.columns:
        start = next(sheet.column(roles["time"]), None)
        if start is not None and (start.numbers() == 0).all():  # Its way to say "no times".
            del roles["time"]
    if not options.kc_model and not kc_columns:
        layout.notes.append(f"The log has no KC column.{_suggestion(sheet, layout.wanted, 'kc')}")
    if layout.order_source == "file":
        advice = _suggestion(sheet, layout.wanted, "time") if format.timed else ""
        layout.notes.append(f"File order was used as each student's order.{advice}")
    return layout


def _present(sheet: Sheet, names: Sequence[str]) -> dict[str, int]:
    return {name: at for name in names if (at := sheet.find(name)) is not None}


def _position(sheet: Sheet, name: str) -> int:
    position = sheet.find(name)
    if position is None:
        raise _no_column(sheet, name)
    return position


def _no_column(sheet: Sheet, name: str, others: Sequence[str] = ()) -> NotATableError:
    return NotATableError(
        f"{sheet.name}: no column {name!r}.{did_you_mean(name, [*sheet.header, *others])} "
        f"Found {listed(sheet.header, 40)}."
    )


def _roles(sheet: Sheet, format: Format, chosen: Mapping[str, str]) -> dict[str, int]:
    declared = {role: sheet.find(*format.columns_for(role)) for role in {"student", *format.roles}}
    named = {role: _position(sheet, name) for role, name in chosen.items() if name}
    roles = {role: at for role, at in declared.items() if at is not None and role not in chosen}
    # A column given a new role leaves its old one, unless that is only to name things.
    kept = ("workspace", "problem", "step", "kc", "time")
    roles = {r: at for r, at in roles.items() if r in kept or at not in named.values()} | named
    if "time" in named and "order" not in named:
        roles.pop("order", None)
    if missing := [role for role in ("student", "correct") if role not in roles]:
        guesses = {role: _guess(sheet, list(roles.values()), role) for role in _LIKELY_NAMES}
        flags = " ".join(
            _flag(role, name or "NAME")
            for role, name in guesses.items()
            if role in missing or (name and role not in roles)
        )
        unnamed = (
            "Three-line and hmm-scalable files have no header, and nothing may stand above "
            "their data; name the format with --format to see what is wrong with one. "
        )
        raise NotATableError(
            f"{sheet.name}: no {' or '.join(missing)} column. Found {listed(sheet.header, 40)}. "
            f"{'' if roles or sheet.typed or any(guesses.values()) else unnamed}"
            f"Say which is which, such as: {flags}"
        )
    for role, at in roles.items():
        if sheet.header.count(sheet.header[at]) > 1 and not (format.datashop and role == "kc"):
            raise InputError(
                f"{sheet.name}: two columns are named {sheet.header[at]!r}. Rename or remove one."
            )
    return roles


def _factors(
    sheet: Sheet, options: Options, models: Mapping[str, list[int]]
) -> dict[str, list[int]]:
    factors = {}
    for name in (*options.factors, *options.extras):
        if name in ALWAYS or name in OPTIONAL:
            continue
        if name.startswith("__"):
            raise InputError(
                f"{sheet.name}: a factor's name cannot start with __. Rename {name!r}."
            )
        model = next(iter(datashop_kc_models([name])), name)
        custom = sheet.find(name, f"CF ({name})", f"CF (Factor {name})")
        if model in models and (model != name or name not in sheet.header):
            factors[name] = models[model]
        elif custom is not None:
            factors[name] = [custom]
        elif name in options.factors:
            raise _no_column(sheet, name, list(models))
    return factors


def _guess(sheet: Sheet, taken: Sequence[int], role: str) -> str | None:
    free = [name for position, name in enumerate(sheet.header) if position not in taken]
    for likely in _LIKELY_NAMES[role]:
        for name in free:
            if any(word.startswith(likely) for word in header_key(name).split("_")):
                return name
    return None


def _flag(role: str, name: str) -> str:
    return f"--column {role}={name}" if name.isidentifier() else f'--column "{role}={name}"'


def _suggestion(sheet: Sheet, taken: Sequence[int], role: str) -> str:
    name = _guess(sheet, taken, role)
    return f" To use the column {name!r}, add {_flag(role, name)}" if name else ""
