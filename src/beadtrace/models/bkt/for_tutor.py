"""Parameters that a tutor can run, beside those that it runs now."""

from typing import Any

import polars as pl

from beadtrace.errors import InputError, Option
from beadtrace.files import StrPath, local_path, write_csv, write_text
from beadtrace.logs.options import column_option
from beadtrace.models.bkt import oatutor
from beadtrace.models.bkt.model import BKT
from beadtrace.models.bkt.parameter_files import format_for
from beadtrace.models.bkt.parameters import KEY
from beadtrace.models.bkt.rates import RATES
from beadtrace.models.bkt.report import mastery_behaviour
from beadtrace.models.histories import Histories
from beadtrace.models.mastery_rule import TUTOR_BOUNDS


def tutor_params(
    histories: Histories, present: BKT | None, threshold: float, share_kcs: bool
) -> pl.DataFrame:
    """Fit BKT within bounds that are safe for a tutor, and return a table of each KC's rates.

    The table also says how many answers reach or lose mastery at P(known) of `threshold`.
    present: the BKT that the tutor runs now, or None. Its rates are shown beside the new ones, and
    are kept for a KC that has little data or that the log lacks.
    The column `source` is "fitted", "typical" (too little data) or "present" (left as it is).
    """
    if not TUTOR_BOUNDS["prior"][1] < threshold < 1:
        least = TUTOR_BOUNDS["prior"][1]
        raise InputError(Option("threshold"), f" must lie between {least} and 1, not {threshold}.")
    fitted = BKT(bounds=TUTOR_BOUNDS, share_kcs=share_kcs).fit(histories).params
    if fitted.is_empty():
        advice = column_option(kc="NAME")
        raise InputError("No attempt in this log has a KC. Name the KC column with ", advice, ".")
    source = pl.when("little_data").then(pl.lit("typical")).otherwise(pl.lit("fitted"))
    table = fitted.select(*KEY, *RATES, "attempts", "students", source=source)
    if present is None:
        return table.hstack(mastery_behaviour(table, threshold)).drop("forget")

    # The tutor needs every KC that it has, and knows more than we do of one with little data.
    now, rows = present.params, present._parameters.rows_for(table.select(KEY))
    if not (rows >= 0).any():
        theirs, ours = (
            f"{kc!r} in {'every workspace' if workspace is None else repr(workspace)}"
            for workspace, kc in (each.select(KEY).row(0) for each in (now, table))
        )
        raise InputError(
            f"The tutor's parameters are for none of the fitted KCs: they have {theirs}, and the "
            f"fit has {ours}. Check that the names and workspaces agree."
        )
    unused = now.with_row_index().filter(~pl.col("index").is_in(rows.tolist()))
    places = pl.Series([*(row if row >= 0 else None for row in rows.tolist()), *unused["index"]])
    table = pl.concat([table, unused.select(*KEY, attempts=0, students=0)], how="diagonal_relaxed")
    before = now.select(RATES).hstack(mastery_behaviour(now, threshold))
    table = table.hstack(before.select(pl.all().gather(places).name.prefix("present_")))
    stays = pl.col("present_prior").is_not_null() & pl.col("source").ne_missing("fitted")
    table = table.with_columns(
        *(pl.when(stays).then(f"present_{rate}").otherwise(rate).alias(rate) for rate in RATES),
        source=pl.when(stays).then(pl.lit("present")).otherwise("source"),
    )
    table = table.select(
        pl.exclude("^present_.*$"),
        *mastery_behaviour(table, threshold),
        "^present_.*$",
        **{f"{rate}_change": pl.col(rate) - pl.col(f"present_{rate}") for rate in RATES},
    )
    return table if now["forget"].max() else table.select(pl.exclude("^.*forget.*$"))


def write_tutor_params(
    table: pl.DataFrame, path: StrPath, format: str | None, present: Any
) -> None:
    """Write the table from `tutor_params` to a parameter file in the given format.

    present: the source of the tutor's present rates, whose spelling of skills OATutor needs.
    """
    format = format_for(path, format)
    if format == "beadtrace":
        write_csv(table, path)
    elif format == "oatutor":
        names = oatutor.read_skills(local_path(present)) if oatutor.is_file(present) else ()
        write_text(oatutor.file_text(BKT.from_params(table).params, names), path)
    else:
        BKT.from_params(table).export_params(path, format)
