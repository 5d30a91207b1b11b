"""Reading a KC model or a patch from a file, applying it to a log, and writing one.

A mapping has `kcs` and its keys: some of `workspace`, `problem`, `step` and `kc`, the old name.
It is written as a patch that beadtrace reads back, or as a KC model that DataShop imports.
"""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from beadtrace.errors import InputError, Option, did_you_mean
from beadtrace.files import StrPath, quote_formulas, replacing, write_csv
from beadtrace.logs.datashop_columns import datashop_kc_models, is_kc_model
from beadtrace.logs.hierarchy import as_in_kc_models, spellings
from beadtrace.logs.kc_names import NO_KCS, as_lists, kc_codes
from beadtrace.logs.options import column_option
from beadtrace.logs.schema import ALWAYS, JOINED_KCS, QUESTION_COLUMNS
from beadtrace.logs.tabular import Sheet, as_frame, header_key, listed
from beadtrace.logs.tabular.table import open_table, text_cells, text_table

STEP_KEYS = {"workspace": "Problem Hierarchy", "problem": "Problem Name", "step": "Step Name"}
KEY_ALIASES = {key: [name] for key, name in STEP_KEYS.items()}  # In a table about the content.
KEY_ALIASES["problem"] += [*QUESTION_COLUMNS, "problem_id"]
STEP_ID = "__step_id"  # DataShop's key, for a KC model that has no other.
_OLD = ("old_kc", "old", "from")
_NEW = ("new_kc", "new_kcs", "new", "to")
_PLAIN = ("kcs", "kc", "skill", "skills", "topic", "concept")
_MODEL_NAME = re.compile(r"[A-Za-z0-9_-]([A-Za-z0-9 _-]{0,48}[A-Za-z0-9_-])?")
_BREAKS_A_ROW = r"[\t\r\n]"


def choose_kc_model(models: Mapping[str, object], asked: str | None, file: str) -> str:
    """Return the name of the KC model that `asked` matches, or of the first if it is None.

    Case and a wrapper such as `KC (...)` are ignored. An unknown name raises `InputError`.
    """
    if asked is None or asked in models:
        return asked or next(iter(models))
    bare = next(iter(datashop_kc_models([asked])), asked)
    for matches in (bare.__eq__, lambda name: header_key(name) == header_key(bare)):
        if found := next(filter(matches, models), None):
            return found
    choices = f"Choose one of {listed(models, 80)}" if models else "It has no named KC models"
    cause = f"{file}: no KC model {asked!r}.{did_you_mean(asked, models)}"
    raise InputError(f"{cause} {choices}; or give the path of a KC model file.")


def read_kc_mapping(source: Any) -> pl.DataFrame:
    """Read a DataShop KC model, a table of steps and their KCs, or one of old and new KCs.

    source: a path or URL, a file's bytes, or a frame.

    Returns a mapping: a frame with the list column `kcs`, and key columns such as `problem` and
    `step`, or `kc` for an old name.
    """
    frame = as_frame(source)
    keys = [name for name in (*STEP_KEYS, "kc") if frame is not None and name in frame]
    if frame is not None and frame.schema.get("kcs") == ALWAYS["kcs"] and {*keys} - {"workspace"}:
        return frame.select(*keys, "kcs")

    def is_header(row: Sequence[str]) -> bool:
        return is_kc_model(row) or bool({*_NEW, *_PLAIN} & set(map(header_key, row)))

    return mapping_in(open_table(source, is_header), None)


def mapping_in(sheet: Sheet, kc_model: str | None) -> pl.DataFrame:
    """Read a KC mapping from an open sheet, as a frame with the `kcs` of each step or old KC.

    kc_model: which of a DataShop file's KC models to take, or None for the likeliest default.
    """
    found = {key: sheet.find(key, *names) for key, names in KEY_ALIASES.items()}
    if found["problem"] is None and found["step"] is None:
        found[STEP_ID] = sheet.find("Step ID")
    targets = list(sheet.positions((*_NEW, *_PLAIN)).values())[:1]
    if models := datashop_kc_models(sheet.header):
        targets = models[choose_kc_model(models, kc_model, sheet.name)]
    else:
        found["kc"] = sheet.find(*_OLD, "kc")
    keys = {key: at for key, at in found.items() if at is not None and at not in targets}
    if not targets or not set(keys) - {"workspace"}:
        wanted = "Give problem (or question), step and kc, or old_kc and new_kc."
        raise InputError(f"{sheet.name}: not a KC model. Found {listed(sheet.header)}. {wanted}")
    cells = text_cells(sheet)
    if cells.is_empty():
        raise InputError(f"{sheet.name}: a header and no rows. Add a row for each step or KC.")
    named = [replace(sheet.cells(cells, at), typed=True) for at in targets]
    table = cells.select(**{k: str(at) for k, at in keys.items()}, kcs=as_lists(kc_codes(named)))
    table = table.filter(pl.any_horizontal(pl.col(*keys).is_not_null()))
    # A key on several rows has all their KCs.
    every = pl.col("kcs").explode(empty_as_null=False).unique(maintain_order=True)
    return table.group_by(list(keys), maintain_order=True).agg(every)


def with_steps_named(mapping: pl.DataFrame, exports: Sequence[Sheet]) -> pl.DataFrame:
    """Return a mapping with its `Step ID` keys replaced by workspace, problem and step names.

    The names come from the first export that has all four columns, and ids that it lacks are
    dropped. With no such export, or no `Step ID` keys, the mapping is returned unchanged.
    """
    for sheet in exports if STEP_ID in mapping else ():
        columns = {key: sheet.find(name) for key, name in {**STEP_KEYS, STEP_ID: "Step ID"}.items()}
        if None not in columns.values():
            steps = text_table(sheet, columns)
            return steps.join(mapping.select(STEP_ID, "kcs"), STEP_ID).drop(STEP_ID)
    return mapping


def unmatched_rows(mapping: pl.DataFrame, used: Container[int]) -> list[str]:
    """List the mapping's rows whose numbers are not in `used`, each as its keys joined by " / "."""
    rows = enumerate(mapping.drop("kcs").iter_rows())
    return [" / ".join(filter(None, row)) for number, row in rows if number not in used]


def apply_kc_mapping(
    attempts: pl.DataFrame, mapping: pl.DataFrame, strict: bool = True
) -> pl.DataFrame:
    """Return the attempts with their KCs replaced as a mapping says. Other rows keep theirs.

    A blank key matches anything, and the row with the most keys wins. In a tie, a step or a problem
    wins over an old KC. If `strict`, a row of the mapping that matches nothing is an error, since
    it is most likely misspelled.
    """
    mapped, used = mapped_kcs(attempts, mapping)
    if strict and (names := listed(unmatched_rows(mapping, used), 5)):
        cause = f"names {'KCs' if 'kc' in mapping else 'steps'} that are not in the log"
        raise InputError(f"The KC model {cause}: {names}. Correct or remove those rows.")
    return mapped


def mapped_kcs(attempts: pl.DataFrame, mapping: pl.DataFrame) -> tuple[pl.DataFrame, set[int]]:
    """Replace the attempts' KCs as a mapping says. Rows that it does not match keep theirs.

    Returns the new attempts, and the set of the mapping's row numbers that matched some attempt.
    """
    # Of two rows with as many keys, the one with the later key here wins.
    keys = [key for key in ("workspace", "kc", "problem", "step", STEP_ID) if key in mapping]
    rules = mapping.with_row_index("_rule").rename({"kcs": "_new"})
    rows = _comparable(attempts, mapping).with_row_index("_at")
    if "kc" in keys:
        rows = rows.with_columns(kc=attempts["kcs"]).explode("kc", empty_as_null=True)
    best, used = matching_rules(rows, rules, keys)
    new = rules["_new"].gather(best)
    if "kc" not in keys:
        return attempts.with_columns(kcs=new.fill_null(attempts["kcs"])), used
    names = rows.select("_at", kcs=pl.lit(new).fill_null(pl.concat_list("kc")))
    every = pl.col("kcs").explode(empty_as_null=False).drop_nulls().unique(maintain_order=True)
    kcs = names.group_by("_at", maintain_order=True).agg(every)["kcs"]
    return attempts.with_columns(kcs), used


def _comparable(attempts: pl.DataFrame, mapping: pl.DataFrame) -> pl.DataFrame:
    """Return the attempts' key columns, spelled as the mapping spells them, ready to be joined."""
    keys = [k for k in (*STEP_KEYS, STEP_ID) if k in mapping and not mapping[k].is_null().all()]
    if STEP_ID in keys and STEP_ID not in attempts:
        cause = "The KC model knows steps only by `Step ID`, which the log lacks."
        beside = ", and beside it any full KC model exported from its data set."
        raise InputError(f"{cause} Read the log with ", Option("kc_model"), beside)
    if missing := [key for key in keys if key not in attempts]:
        cause = f"The KC model names each {missing[0]}, but the log has no such column."
        raise InputError(f"{cause} Name it with ", column_option(**{missing[0]: "NAME"}), ".")
    steps = attempts.select(*keys, *({"workspace"} - set(keys)))
    return as_spelled_in(steps, mapping["workspace"]) if "workspace" in keys else steps


def as_spelled_in(rows: pl.DataFrame, paths: pl.Series) -> pl.DataFrame:
    """Respell the rows' `workspace` to match the workspace names in `paths`."""
    known = spellings(paths.drop_nulls().unique(maintain_order=True))
    return rows.with_columns(pl.col("workspace").replace(known))


def matching_rules(
    rows: pl.DataFrame, rules: pl.DataFrame, keys: list[str]
) -> tuple[pl.Series, set[int]]:
    """For each row, find the `_rule` number of the most specific rule that matches it, or null.

    A rule matches if each of its keys that is not null equals the row's. Of rules with the same
    keys, only the last matches. Returns a series of those numbers, and the set of all rules that
    match some row, even if a more specific rule overrules them.
    """
    best, used = pl.repeat(None, rows.height, dtype=pl.UInt32, eager=True), set[int]()
    patterns = rules.select(pl.col(keys).is_not_null()).unique().rows()
    for pattern in sorted(patterns, key=lambda given: (sum(given), given[::-1]), reverse=True):
        on = [key for key, given in zip(keys, pattern, strict=True) if given]
        alike = rules.filter(pl.col(key).is_not_null() == (key in on) for key in keys)
        if on:
            alike = alike.select("_rule", *on).unique(on, keep="last")
            joined = rows.select(on).join(alike, on=on, how="left", maintain_order="left")
            best = best.fill_null(joined["_rule"])
            used.update(joined["_rule"].unique().drop_nulls())
    return best, used


def write_kc_patch(mapping: pl.DataFrame, path: StrPath) -> None:
    """Write a mapping as a CSV that `read_kc_mapping` and `--kc-model` read back."""
    patch = mapping.select(pl.exclude("kcs"), new_kc=JOINED_KCS)
    write_csv(patch.rename({"kc": "old_kc"}, strict=False), path)


def check_kc_model_name(name: str) -> None:
    """Refuse a name that DataShop would not take for a KC model."""
    if not _MODEL_NAME.fullmatch(name):
        cause = f"DataShop does not take {name!r} as the name of a KC model."
        raise InputError(f"{cause} Use up to 50 letters, digits, spaces, _ and -.")


def write_kc_model(
    mapping: pl.DataFrame,
    path: StrPath,
    name: str,
    template: Any | None = None,
    *,
    log: pl.DataFrame | None = None,
) -> None:
    """Write a mapping in the layout of DataShop's KC model export.

    template: any KC model exported from the same data set. DataShop finds steps by `Step ID`,
        which no log holds, so without a template that column is left empty.
    log: the attempts that the mapping changes. Their other steps are then written too, with the
        KCs that they have. Without a template, a step whose KCs vary between attempts is left out.
    """
    check_kc_model_name(name)
    if log is not None:
        mapping = _every_step(apply_kc_mapping(log, mapping), keep_varying=template is not None)
    steps = _without_step_ids(mapping) if template is None else _filled_template(mapping, template)
    names = steps["kcs"].explode(empty_as_null=False)
    if len(broken := names.filter(names.str.contains(_BREAKS_A_ROW))):
        raise InputError(f"DataShop cannot import the KC {broken[0]!r}. Give it a one-line name.")
    width = max(1, steps["kcs"].list.len().to_numpy().max(initial=0))
    header = [*steps.columns[:-1], *[f"KC ({name})"] * width]
    kcs = (pl.col("kcs").list.get(i, null_on_oob=True).alias(str(i)) for i in range(width))
    # DataShop takes each cell as it stands, so only those that a reader would split are quoted.
    cell = pl.all()
    quoted = ('"' + cell.str.replace_all('"', '""') + '"').name.keep()
    cells = pl.when(cell.str.contains(f'^"|{_BREAKS_A_ROW}')).then(quoted).otherwise(cell)
    body = quote_formulas(steps.select(pl.col(pl.String), *kcs)).select(cells)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write("\t".join(header).encode() + b"\n")
        body.write_csv(file, include_header=False, separator="\t", quote_style="never")


def _every_step(attempts: pl.DataFrame, keep_varying: bool) -> pl.DataFrame:
    """Return a table with a row for each step of a log, and the `kcs` that it most often has.

    keep_varying: whether to list a step whose KCs vary between attempts.
    """
    keys = [key for key in STEP_KEYS if key in attempts]
    if keys == ["workspace"]:
        raise InputError("The log names no problems or steps, which a KC model for DataShop needs.")
    named = attempts.filter(pl.any_horizontal(pl.col(keys[1:]).is_not_null()))
    uses = named.group_by(*keys, names=pl.col("kcs").list.sort().list.join("\t"))
    ranked = uses.agg(pl.col("kcs").first(), pl.len()).sort(*keys, "len", "names")
    kept = ranked.unique(keys, keep="last" if keep_varying else "none", maintain_order=True)
    return kept.select(*keys, "kcs")


def _without_step_ids(mapping: pl.DataFrame) -> pl.DataFrame:
    """Rename a KC mapping's columns to DataShop's, and add an empty `Step ID` column."""
    keys = {n: mapping.get_column(k, default=None) for k, n in {"": "Step ID", **STEP_KEYS}.items()}
    steps = mapping.select(*(pl.lit(key, pl.String).alias(n) for n, key in keys.items()), "kcs")
    paths = {w: as_in_kc_models(w) for w in steps["Problem Hierarchy"].drop_nulls().unique()}
    return steps.with_columns(pl.col("Problem Hierarchy").replace(paths))


def _filled_template(mapping: pl.DataFrame, source: Any) -> pl.DataFrame:
    """Read a DataShop KC model file as a template, and give its steps the mapping's KCs.

    Returns a table of DataShop's four key columns and `kcs`. A step that the mapping leaves out
    keeps its KCs in the template's most similar model. A row of the mapping that matches no step
    raises `InputError`.
    """
    template = open_table(source, is_kc_model)
    positions = {column: template.find(column) for column in ("Step ID", *STEP_KEYS.values())}
    if None in positions.values():
        cause = f"{template.name}: not a KC model from DataShop, which has {listed(positions)}."
        raise InputError(f"{cause} Export one from the data set's KC Models page.")
    cells, steps = text_cells(template), text_table(template, positions)
    if "workspace" in mapping:
        mapping = as_spelled_in(mapping, steps["Problem Hierarchy"])
    mapped, used = mapped_kcs(steps.select(**STEP_KEYS, kcs=pl.lit(None, ALWAYS["kcs"])), mapping)
    if names := listed(unmatched_rows(mapping, used), 5):
        cause = f"{template.name}: has no row for these steps of the log: {names}."
        raise InputError(f"{cause} Export a KC model from the same data set.")
    # Steps that the mapping leaves out keep the KCs of the template's model that is most like it.
    new, own = mapped["kcs"], datashop_kc_models(template.header).values()
    models = [as_lists(kc_codes([template.cells(cells, at) for at in some])) for some in own]
    alike = max(models, key=lambda kcs: (kcs.list.sort() == new.list.sort()).sum(), default=NO_KCS)
    return steps.with_columns(kcs=pl.lit(new).fill_null(alike))
