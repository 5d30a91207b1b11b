"""Parameters as files: our tables, pyBKT's `params()`, hmm-scalable's models and OATutor's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from beadtrace.errors import InputError, check_names
from beadtrace.files import StrPath, is_local, local_path, write_csv, write_text
from beadtrace.logs import Table, read_table
from beadtrace.models.attempt import as_name
from beadtrace.models.bkt import hmm_scalable, oatutor, report, step
from beadtrace.models.bkt.classes import FIRST_ANSWERS, PART_OF, Variant
from beadtrace.models.bkt.parameters import CLASS_KEY, CLASS_SCHEMA, KEY, QUALIFIED_NAME, Parameters
from beadtrace.models.bkt.rates import RATES
from beadtrace.models.histories import or_blank

FORMATS = ("beadtrace", "pybkt", "hmm-scalable", "oatutor")

_PYBKT_NAMES = dict(zip(RATES, ("prior", "learns", "guesses", "slips", "forgets"), strict=True))
_PYBKT_PAIR = r"""^\[['"]?(?<class>.*?)['"]?\] \[['"]?(?<previous>.*?)['"]?\]$"""
_SPREAD = "ability_spread"
_ALIASES = {
    "kc": ["skill", "skill_name", "kc_name", "knowledge_component"],
    "parameter": ["param"],
    "prior": ["p_init", "p_known", "p_l0", "pl0", "l0", "p_prior"],
    "learn": ["learns", "p_learn", "p_transit", "p_t", "pt", "t"],
    "guess": ["guesses", "p_guess", "p_g", "pg", "g"],
    "slip": ["slips", "p_slip", "p_s", "ps", "s"],
    "forget": ["forgets", "p_forget", "p_f", "pf", "f"],
}
_MAPPING_KEYS = {
    theirs.lower(): ours
    for names in ({rate: rate for rate in RATES}, _PYBKT_NAMES, oatutor.NAMES)
    for ours, theirs in names.items()
}
_MAPPING_ADVICE = (
    "Give one value a rate, from 0 to 1, as in "
    '{"area": {"prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}}, or a table.'
)
_OPTIONS_FOR = {
    "prior": ("multiprior",),
    "transition": ("multilearn", "multipair"),
    "emission": ("multigs",),
}


def read_parameters(source: Any, variant: Variant) -> Parameters:
    """Read BKT's rates from a file, frame or mapping, and return them as `Parameters`.

    The layout may be ours, pyBKT's, hmm-scalable's or OATutor's. Rates by class raise `InputError`
    unless `variant` has the matching option, such as `multigs`.
    """
    name = None
    if oatutor.is_file(source):
        name = str(source)
        source = _from_mapping(oatutor.read_skills(local_path(source)), name)
    elif is_local(source) and hmm_scalable.is_model(local_path(source)):
        name, source = str(source), hmm_scalable.read_model(local_path(source))
    elif isinstance(source, Mapping):
        name = "the parameters"
        source = _from_mapping(source, name)
    table = read_table(source, required=["kc"], aliases=_ALIASES, name=name)
    if table.rows.is_empty():
        raise InputError(f"{table.name}: there are no parameters in it. Give a row for each KC.")
    if {"parameter", "value"} <= set(table.rows.columns):
        return _read_long(table, variant)
    return _read_wide(table)


def shared(parameters: Parameters) -> Parameters:
    """Return BKT parameters without their workspaces, so that each KC's apply in all of them.

    A KC that has rates in several workspaces raises `InputError`.
    """
    repeated = parameters.kcs.filter(pl.col("kc").is_duplicated())["kc"]
    if len(repeated):
        raise InputError(
            f"The KC {repeated[0]!r} has parameters in several workspaces, "
            "so it cannot be shared. Keep one row for it, or leave out share_kcs."
        )
    anywhere = pl.lit(None, pl.String).alias("workspace")
    return replace(
        parameters,
        kcs=parameters.kcs.with_columns(anywhere),
        classes=parameters.classes.with_columns(anywhere),
    )


def format_for(path: StrPath, format: str | None) -> str:
    """Return the name of the parameter format to write: `format`, once it has been checked.

    If that is None, it is "oatutor" for a .json path and "beadtrace" for any other.
    """
    if format is None:
        return "oatutor" if oatutor.is_file(path) else "beadtrace"
    check_names("parameter format", [format], FORMATS)
    return format


def write_parameters(parameters: Parameters, variant: Variant, path: StrPath, format: str) -> None:
    """Write parameters in one of `FORMATS`, or refuse a variant that it cannot hold."""
    plain = parameters.classes.is_empty() and not parameters.ability_spread
    if format == "beadtrace":
        write_csv(parameters.kcs if plain else _long(parameters), path)
    elif format == "hmm-scalable" and plain:
        write_text(hmm_scalable.model_text(_skill_names(parameters.kcs, parameters.kcs)), path)
    elif format == "oatutor" and plain:
        write_text(oatutor.file_text(parameters.kcs), path)
    elif format == "pybkt" and not (
        variant.multiprior or variant.multipair or parameters.ability_spread
    ):
        rows = _long(parameters).filter(
            ~pl.col("pooled") | pl.col("pooled").all().over(*KEY, "parameter")
        )
        columns = _skill_names(rows, parameters.kcs).select(
            "skill",
            pl.col("parameter").replace(_PYBKT_NAMES).alias("param"),
            pl.col("class").fill_null("default"),
            "value",
        )
        write_csv(columns, path)
    else:
        raise InputError(f"This variant cannot be written for {format}. Use format='beadtrace'.")


def _from_mapping(rates_by_kc: Mapping[Any, Any], name: str) -> pl.DataFrame:
    """Convert BKT parameters given as {kc: {rate: value}} to a table with a row for each rate."""
    rows = []
    for kc, rates in rates_by_kc.items():
        if not isinstance(rates, Mapping) or not rates:
            raise InputError(f"{name}: {kc!r} has {rates!r:.60} for its rates. {_MAPPING_ADVICE}")
        for key, given in rates.items():
            rate, values = _MAPPING_KEYS.get(str(key).lower()), np.array(given, object).ravel()
            if rate is None:
                raise InputError(f"{name}: {kc!r} has {key!r}, which is no rate. {_MAPPING_ADVICE}")
            if len(values) != 1 or not _is_chance(values[0]):
                raise InputError(f"{name}: the {key} of {kc!r} is {given!r:.60}. {_MAPPING_ADVICE}")
            rows.append((as_name(kc, "kc"), rate, str(values[0])))
    return pl.DataFrame(rows, dict.fromkeys(("kc", "parameter", "value"), pl.String), orient="row")


def _is_chance(value: Any) -> bool:
    try:
        return 0 <= float(str(value)) <= 1
    except ValueError:
        return False


def _read_wide(table: Table) -> Parameters:
    """Return `Parameters` from a table with a row for each KC and a column for each rate."""
    if absent := [rate for rate in RATES[:-1] if rate not in table.rows]:
        found = ", ".join(table.rows.columns)
        raise InputError(
            f"{table.name}: there is no column {absent[0]!r} among {found}. "
            "A parameter table needs kc, prior, learn, guess and slip."
        )
    table.refuse(pl.col("kc").is_null(), "kc", "Name the KC.")
    rates = {rate: table.numbers(rate, 0, 1) for rate in RATES if rate in table.rows}
    for rate in RATES[:-1]:
        table.refuse(rates[rate].is_null(), rate, "Give a probability from 0 to 1.")
    rows = or_blank(table.rows, *KEY).with_columns(forget=0.0).with_columns(**rates)
    rows = rows.with_columns(pl.col("forget").fill_null(0))
    _refuse_conflicts(table, rows, KEY)
    return Parameters(report.complete(rows.unique(maintain_order=True)))


def _read_long(table: Table, variant: Variant) -> Parameters:
    """Return `Parameters` from a table with a row for each rate of each KC and class.

    A table without the column `pooled` is read as pyBKT's.
    """
    rows = or_blank(table.rows, *CLASS_KEY, "pooled").with_columns(
        pl.col("parameter").str.to_lowercase().replace(list(_PYBKT_NAMES.values()), RATES),
        value=table.numbers("value", 0),
    )
    is_spread = rows["parameter"].eq_missing(_SPREAD)
    named = rows["parameter"].is_in(RATES).fill_null(False)
    table.refuse(~is_spread & ~named, "parameter", f"Write one of {', '.join(RATES)}.")
    table.refuse(~is_spread & rows["kc"].is_null(), "kc", "Name the KC.")
    unusable = rows["value"].is_null() | (~is_spread & (rows["value"] > 1))
    table.refuse(unusable, "value", "Give a probability from 0 to 1.")
    _refuse_conflicts(table, rows, (*CLASS_KEY, "pooled"))
    spread = rows.filter(is_spread)["value"]
    rows = rows.filter(~is_spread).unique(maintain_order=True)
    if "pooled" in table.rows:
        rows = rows.with_columns(pl.col("pooled").str.to_lowercase().eq_missing("true"))
    else:
        rows = _from_pybkt(rows, variant)

    classes = rows.filter(~pl.col("pooled"))
    for rate in classes["parameter"].unique(maintain_order=True):
        options = _OPTIONS_FOR[PART_OF[rate]]
        if not any(getattr(variant, option) for option in options):
            raise InputError(
                f"{table.name}: {rate} differs by class. Say which column of the log holds the "
                f"classes, as in from_params(..., {options[0]}='problem')."
            )
    kcs = _pooled_rates(rows)
    for rate in RATES:
        if len(lacking := kcs.filter(pl.col(rate).is_null())):
            raise InputError(f"{table.name}: the KC {lacking['kc'][0]!r} has no {rate}. Add it.")
    return Parameters(
        report.complete(kcs),
        pl.concat([CLASS_SCHEMA.to_frame(), classes.drop("pooled")], how="diagonal"),
        ability_spread=spread[0] if len(spread) else 0.0,
    )


def _refuse_conflicts(table: Table, rows: pl.DataFrame, key: tuple[str, ...]) -> None:
    """Refuse a row that repeats an earlier row's key with other values."""
    again = pl.struct(pl.all()).is_first_distinct() & ~pl.struct(key).is_first_distinct()
    advice = "An earlier row gives this KC other values. Keep one, or add a workspace column."
    table.refuse(rows.select(again).to_series(), "kc", advice)


def _pooled_rates(rows: pl.DataFrame) -> pl.DataFrame:
    """Pivot a table with a row for each BKT rate into one with a row for each KC.

    A rate that is given only by class, such as by item, takes the mean over the classes.
    """

    def pooled(rate: str) -> pl.Expr:
        wanted = pl.col("parameter") == rate
        own = pl.col("value").filter(wanted & pl.col("pooled")).first()
        return own.fill_null(pl.col("value").filter(wanted).mean()).alias(rate)

    kcs = rows.group_by(KEY, maintain_order=True).agg(map(pooled, RATES))
    return kcs.with_columns(pl.col("forget").fill_null(0))


def _from_pybkt(rows: pl.DataFrame, variant: Variant) -> pl.DataFrame:
    """Return pyBKT's rows of rates with its names of classes, and its priors, in our form.

    The added column `pooled` marks a KC's own rates, whose class pyBKT calls "default".
    """
    label, rate = pl.col("class"), pl.col("parameter")
    rows = rows.with_columns(pooled=label.fill_null("default").str.to_lowercase() == "default")
    moving = rate.is_in(["learn", "forget"]) & ~pl.col("pooled")
    if variant.multipair:
        pairs = label.str.extract_groups(_PYBKT_PAIR).struct
        return rows.with_columns(
            pl.when(moving).then(pairs.field(name)).otherwise(name).alias(name)
            for name in ("class", "previous")
        )
    if not variant.multiprior:
        return rows
    # pyBKT starts everyone at 0, and keeps its priors as the learn rates of a step in front.
    priors = rows.filter(moving, parameter="learn").with_columns(parameter=pl.lit("prior"))
    rows = rows.filter(~moving, rate != "prior")
    if variant.by_first_answer:  # It labels answers 1 and 2, and weighs the answer again.
        kcs = _pooled_rates(pl.concat([rows, priors]))
        likelihoods = step.likelihoods(
            (label == "2").cast(pl.Float64), pl.col("guess"), pl.col("slip")
        )
        known, _ = step.posterior(pl.col("value"), 1 - pl.col("value"), *likelihoods)
        priors = priors.join(kcs, on=KEY, nulls_equal=True, maintain_order="left")
        priors = priors.with_columns(label.replace(["1", "2"], FIRST_ANSWERS[:2]), value=known)
    return pl.concat([rows, priors.select(rows.columns)])


def _long(parameters: Parameters) -> pl.DataFrame:
    """Return the parameters as a table with a row for each rate of each KC and class.

    The column `pooled` marks a KC's own rates. Any spread of ability gets a row too.
    """
    pooled = parameters.kcs.unpivot(RATES, index=KEY, variable_name="parameter")
    parts = [
        parameters.classes.drop("attempts").with_columns(pooled=False),
        pooled.with_columns(pooled=True),
    ]
    if parameters.ability_spread:
        parts.append(
            pl.DataFrame({"parameter": _SPREAD, "value": parameters.ability_spread, "pooled": True})
        )
    return pl.concat(parts, how="diagonal").sort(*KEY, "parameter", maintain_order=True)


def _skill_names(rows: pl.DataFrame, kcs: pl.DataFrame) -> pl.DataFrame:
    """Add a column `skill` that names each KC for tools that have no workspaces.

    It is the KC's name, or workspace__kc if any name is in several workspaces.
    """
    return rows.with_columns(skill=QUALIFIED_NAME if kcs["kc"].is_duplicated().any() else "kc")
