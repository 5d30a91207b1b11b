"""Finding which column of a table is the student, the outcome, the KC and so on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from beadtrace.errors import InputError, Message, Option, did_you_mean
from beadtrace.logs import where
from beadtrace.logs.content import role_of
from beadtrace.logs.datashop_columns import datashop_kc_models, datashop_levels
from beadtrace.logs.formats.base import NOT_A_MARK, Format, Found
from beadtrace.logs.kc_mapping import STEP_ID, choose_kc_model
from beadtrace.logs.options import COLUMN_ROLES, Condition, Options, column_option
from beadtrace.logs.schema import ALWAYS, HIDDEN, KC_SEPARATOR, OPTIONAL, ROLES
from beadtrace.logs.tabular import File, NotATableError, Sheet, code_of, header_key, listed
from beadtrace.logs.verdict import OrderSource

# Only ever suggested: a wrong guess would give a plausible, wrong result.
_LIKELY_NAMES = {
    "student": ("student", "user", "learner", "pupil", "child", "uid", "anon"),
    "correct": ("correct", "outcome", "success", "right", "result", "score", "mark"),
    "kc": ("kc", "skill", "concept", "knowledge", "topic", "tag"),
    "workspace": ("workspace", "lesson", "section", "unit"),
    "problem": ("problem", "item", "question", "exercise"),
    "time": ("time", "date", "when"),
}


@dataclass
class Layout:
    """How to read one sheet. Columns are given by their positions in its header."""

    file: File | None  # None for a frame.
    sheet: Sheet
    format: Format
    options: Options
    roles: dict[str, int]
    kc_columns: list[int] = field(default_factory=list)
    kc_separator: str = KC_SEPARATOR
    kc_model: str | None = None
    kc_models: dict[str, list[int]] = field(default_factory=dict)
    levels: dict[str, int] = field(default_factory=dict)  # Of the course, above the workspace.
    factors: dict[str, list[int]] = field(default_factory=dict)
    conditions: dict[Condition, int] = field(default_factory=dict)  # On columns with no role.
    mappings: dict[str, pl.DataFrame] = field(default_factory=dict)  # KC model files, in turn.
    carried: dict[str, int] = field(default_factory=dict)  # A frame's other columns.
    notes: list[Message] = field(default_factory=list)
    source: int | None = None  # Its number, where the log has several sheets.

    @property
    def wanted(self) -> list[int]:
        """The positions of all the columns that must be read from the file."""
        named = (self.roles, self.levels, self.carried, self.conditions)
        several = (self.kc_columns, *self.factors.values(), *(some.values() for some in named))
        return sorted({position for positions in several for position in positions})

    @property
    def actions(self) -> bool:
        """Whether the table has a row for every action, such as a retry or a hint request."""
        return self.format.actions or "attempt" in self.roles

    @property
    def is_marked_by_key(self) -> bool:
        """Whether the table has answers but no outcomes, so that answer keys must grade it."""
        return self.roles["correct"] == self.roles.get("answer") and _has_keys(self.options)

    def share(self, code: str) -> float | None:
        """Return the score from 0 to 1 that an outcome means, or `HINT`, or None if ungraded.

        With `pass_score`, a number gives 0 or 1. An unknown outcome raises `KeyError`, unless the
        format takes any such as ungraded.
        """
        format, options = self.format, self.options
        if code in map(code_of, options.missing) or format.outcomes.get(code, 0) is None:
            return None
        try:
            score = float(code_of(code.removesuffix("%"))) / (100 if "%" in code else 1)
        except ValueError:
            score = float("nan")
        if options.pass_score is not None and score == score:
            return float(score >= options.pass_score)
        is_share = 0 < score < 1 or ("%" in code and score in (0, 1))
        if code not in format.outcomes and format.any_outcome and not is_share:
            if code and len(self.sheet.notes) < 20:
                self.sheet.notes.add(f"The outcome {code!r} was taken as ungraded.")
            return None
        return score if is_share else format.outcomes[code]

    @property
    def order_source(self) -> OrderSource:
        if "order" in self.roles:
            return OrderSource.COLUMN
        return OrderSource.TIME if "time" in self.roles and self.format.timed else OrderSource.FILE

    def described(self) -> dict[str, str]:
        """Map each role, such as student, to the name of the file's column that was used for it."""
        roles = self.roles | dict(zip(["kc"], self.kc_columns, strict=False))
        names = {role: self.sheet.header[roles[role]] for role in COLUMN_ROLES if role in roles}
        return {role: self.sheet.origins.get(name, name) for role, name in names.items()}


def contradicts(scores: pl.Series, outcomes: pl.Series) -> pl.Series:
    """Mark the scores that lie outside 0 to 1, or that disagree with the answer's outcome."""
    return ~scores.is_between(0, 1) | ((scores == 1) != (outcomes.cast(float) == 1))


def lay_out(
    found: Found, format: Format, options: Options, asked: str | None, mappings: dict[str, Any]
) -> Layout:
    """Work out which of a table's columns is the student, the outcome and so on, as a `Layout`.

    asked: the KC model to take from the log.
    mappings: the KC model files that go on top of it, by name.
    """
    sheet = found.table
    layout = Layout(found.file, sheet, format, options, _roles(sheet, format, options))
    roles, chosen = layout.roles, options.columns
    layout.kc_models = {name: [at] for name, at in sheet.positions(format.kc_models).items()}
    layout.kc_models |= datashop_kc_models(sheet.header) if format.datashop else {}
    layout.levels = sheet.positions(format.levels)
    layout.levels |= datashop_levels(sheet.header) if format.datashop else {}
    _choose_kcs(layout, asked)
    layout.kc_model = ", ".join(mappings) or layout.kc_model
    layout.mappings = {name: _with_questions_named(m, format) for name, m in mappings.items()}
    _drop_roles_that_do_not_fit(layout)
    if not format.timed and "time" in roles and "time" not in chosen:
        start = next(sheet.column(roles["time"]), None)
        if start is not None and (start.numbers() == 0).all():  # Its way to say "no times".
            del roles["time"]
    step_id = sheet.find("Step ID", "CF (Step ID)")
    if step_id is not None and any(STEP_ID in mapping for mapping in mappings.values()):
        roles[STEP_ID] = step_id
    _keep_other_columns(layout)
    layout.notes += [format.note] if format.note else []
    if not mappings and not layout.kc_columns:
        layout.notes.append(("The log has no KC column.", _suggestion(layout, "kc")))
    if layout.order_source is OrderSource.FILE:
        advice = _suggestion(layout, "time") if format.timed else ""
        layout.notes.append(("File order was used as each student's order.", advice))
    return layout


def _roles(sheet: Sheet, format: Format, options: Options) -> dict[str, int]:
    """Map each field, such as student or time, to the position of its column in a table.

    A column that the user named comes before the format's. It raises `InputError` if a needed
    column is missing, or if two have its name.
    """
    chosen = options.columns
    declared = {role: sheet.find(*format.columns_for(role)) for role in format.roles}
    named = {role: _columns_named(sheet, name, {})[0] for role, name in chosen.items() if name}
    roles = {role: at for role, at in declared.items() if at is not None and role not in chosen}
    # A column given a new role leaves its old one, unless that is only to name things.
    kept = ("workspace", "problem", "step", "kc", "time")
    roles = {r: at for r, at in roles.items() if r in kept or at not in named.values()} | named
    # A role that the user names, or turns off, no longer comes from the format's other columns.
    replaced = {*["order"] * ("time" in named), *["original", "phase"] * ("role" in chosen)}
    roles = {role: at for role, at in roles.items() if role in named or role not in replaced}
    if "answer" in roles and _has_keys(options):
        roles.setdefault("correct", roles["answer"])
    if missing := [role for role in ("student", "correct") if role not in roles]:
        raise _lacking(sheet, roles, missing)
    needed = (mark.split("|") for mark in format.marks if format.actions)
    for name, *_ in (names for names in needed if sheet.find(*names) is None):
        cause = f"{sheet.name}: no column {name!r}, which {format.name} needs to find retries."
        raise InputError(f"{cause} Leave out ", Option("format"), ", and name the columns.")
    single = (at for role, at in roles.items() if not (format.datashop and role == "kc"))
    for name in (sheet.header[at] for at in single if sheet.header.count(sheet.header[at]) > 1):
        raise InputError(f"{sheet.name}: two columns are named {name!r}. Rename or remove one.")
    return roles


def _lacking(sheet: Sheet, roles: Mapping[str, int], missing: Sequence[str]) -> NotATableError:
    """Make the error for a table with no student or outcome column. It suggests likely columns."""
    guesses = {r: _guess(sheet, list(roles.values()), r) for r in _LIKELY_NAMES if r not in roles}
    likely = {role: name or "NAME" for role, name in guesses.items() if name or role in missing}
    headless = "Nothing may stand above the data of a three-line or hmm-scalable file; to check one"
    is_headless = not (roles or sheet.typed or any(guesses.values()))
    return NotATableError(
        f"{sheet.name}: no {' or '.join(missing)} column. Found {listed(sheet.header, 40)}. ",
        ("For a table with a column for each question, add ", Option("questions", "PATTERN"), ". "),
        (f"{headless}, name its ", Option("format"), ". ") * is_headless,
        ("Otherwise say which is which, such as: ", column_option(**likely)),
    )


def _choose_kcs(layout: Layout, asked: str | None) -> None:
    """Set the layout's KC columns: those of the KC model that was asked for, or the default."""
    sheet, models, is_named = layout.sheet, layout.kc_models, "kc" in layout.options.columns
    columns = [layout.roles.pop("kc")] if "kc" in layout.roles else []
    if asked is not None and not models and sheet.find(asked) is not None:
        layout.kc_model, columns = asked, _columns_named(sheet, asked, {})
    elif asked is not None or (models and not is_named):
        layout.kc_model = choose_kc_model(models, asked, sheet.name)
        columns = models[layout.kc_model]
    elif columns:  # One of a model's repeated columns stands for them all.
        columns = next((at for at in models.values() if columns[0] in at), columns)
    layout.kc_columns = columns
    if not is_named and layout.kc_model in (None, *layout.format.kc_models[:1]):
        layout.kc_separator = layout.format.kc_separator


def _drop_roles_that_do_not_fit(layout: Layout) -> None:
    """Stop using a column named `role` or `score` if its values show that it has another sense.

    The column is removed from `layout.roles`, unless the user named it.
    """
    sheet, roles = layout.sheet, layout.roles

    def fits(role: str, block: pl.DataFrame) -> bool:
        cells, outcomes = sheet.cells(block, roles[role]), sheet.cells(block, roles["correct"])
        if role == "role":
            return any(role_of(word, ROLES) for word in cells.names().unique().drop_nulls())
        with suppress(InputError):
            marks = outcomes.coded(layout.share, pl.Float64, "")
            return not contradicts(cells.without(layout.options.missing).numbers(), marks).any()
        return False

    # One known role shows what a column is for, and any other word in it is then refused.
    for role in sorted(roles.keys() & {"role", "score"} - layout.options.columns.keys()):
        blocks = sheet.blocks([roles[role], roles["correct"]])
        if not (any if role == "role" else all)(fits(role, block) for block in blocks):
            del roles[role]
            if role in layout.options.factors:
                cause = f"the attempts table has a {role!r} of its own, which means something else"
                raise InputError(f"{sheet.name}: {cause}. Rename the column to use it.")


def _keep_other_columns(layout: Layout) -> None:
    """Add to the layout the further columns to read: factors, filters, and a frame's extra ones."""
    sheet, options, own = layout.sheet, layout.options, {*ALWAYS, *OPTIONAL}
    for name in (name for name in (*options.factors, *options.extras) if name not in own):
        if name.startswith(HIDDEN):
            raise InputError(f"{sheet.name}: rename {name!r}; no factor can start with __.")
        if columns := _columns_named(sheet, name, layout.kc_models, name in options.factors):
            layout.factors[name] = columns
    unused = sheet.positions(("role", "score")).items()
    namesakes = {name for name, at in unused if at not in layout.roles.values()}
    if layout.file is None:
        only_read = ("phase", "original")  # They give a role, and have more to say.
        used = {at for role, at in layout.roles.items() if role not in only_read}
        used |= {at for some in (layout.kc_columns, *layout.factors.values()) for at in some}
        names = (f"own_{name}" if name in namesakes else name for name in sheet.header)
        free = {name: at for at, name in enumerate(names) if at not in used}
        layout.carried = {n: at for n, at in free.items() if n not in {*own, *layout.factors}}
    for condition in (c for c in options.where if where.own_column(c) in (None, *namesakes)):
        layout.conditions[condition] = _columns_named(sheet, condition.column, layout.kc_models)[0]


def _has_keys(options: Options) -> bool:
    return options.content is not None and options.content["key"].count() > 0


def _with_questions_named(mapping: pl.DataFrame, format: Format) -> pl.DataFrame:
    """Respell a KC mapping's problems as a quiz format names its questions."""
    if not (format.question_name and "problem" in mapping):
        return mapping
    names = {name: format.question_name(name) for name in mapping["problem"].drop_nulls()}
    return mapping.with_columns(pl.col("problem").replace(names))


def _columns_named(
    sheet: Sheet, name: str, models: Mapping[str, list[int]], required: bool = True
) -> list[int]:
    """Return the positions of the column, custom field, level or KC model with this name.

    If there is none, it raises `NotATableError`, or returns [] if the column is not `required`.
    """
    model = next(iter(datashop_kc_models([name])), name)
    if model in models and (model != name or name not in sheet.header):
        return models[model]
    found = sheet.find(name, f"CF ({name})", f"CF (Factor {name})", f"Level ({name})")
    if found is None and required:
        cause = f"{sheet.name}: no column {name!r}.{did_you_mean(name, [*sheet.header, *models])}"
        raise NotATableError(f"{cause} Found {listed(sheet.header, 40)}.")
    return [] if found is None else [found]


def _guess(sheet: Sheet, taken: Sequence[int], role: str) -> str | None:
    """Return the name of an unused column that may hold a field such as student, or else None."""
    free = {name: header_key(name) for at, name in enumerate(sheet.header) if at not in taken}
    free = {n: key for n, key in free.items() if role != "correct" or not NOT_A_MARK.search(key)}
    words = (f"_{word}" for word in _LIKELY_NAMES[role])
    return next((name for word in words for name, key in free.items() if word in f"_{key}"), None)


def _suggestion(layout: Layout, role: str) -> Message:
    """Return advice to use a column that seems to hold a field such as time, or else ""."""
    name = _guess(layout.sheet, [*layout.roles.values(), *layout.kc_columns], role)
    return (f" To use the column {name!r}, add ", column_option(**{role: name})) if name else ""
