"""From a log of actions to the first attempt of each encounter with a step."""

from dataclasses import dataclass

import polars as pl

from beadtrace.logs.copies import item_columns, tag_hashes
from beadtrace.logs.order import VISIT, Additive, hashed
from beadtrace.logs.schema import ATTEMPT, IS_HINT

_UNOPENED_SHARE = 0.02  # An export can begin in the middle of a few steps.


@dataclass(frozen=True)
class Retries(Additive):
    """Whether the numbers in the attempt column are those of tries at one step."""

    opened: int = 0
    unopened: int = 0  # Encounters that have no attempt 1.
    unnamed: int = 0  # Retries in a log that names no steps, only KCs.
    met_again: int = 0  # Encounters after the first with a step.

    @property
    def are_doubtful(self) -> bool:
        counts_opportunities = self.unnamed > 0 and not self.met_again
        return counts_opportunities or self.unopened > _UNOPENED_SHARE * self.opened


def first_attempts(events: pl.DataFrame, has_moment: bool) -> tuple[pl.DataFrame, Retries]:
    """Each encounter's first action, with the hints, errors and seconds of all its actions."""
    numbered = ATTEMPT in events and not events[ATTEMPT].is_null().all()
    item = item_columns(events)
    actions = events.select(
        pl.lit(pl.Series("key", hashed(events, [*VISIT, *(item or ["kcs"] * numbered)]))),
        "order",
        *([ATTEMPT] if numbered else []),
        pl.int_range(pl.len(), dtype=pl.UInt32).alias("at"),
        "correct",
        moment=pl.col("time").to_physical() if "time" in events else pl.col("order"),
        hints=pl.col(IS_HINT),
        errors=~pl.col("correct") & ~pl.col(IS_HINT),
        seconds=pl.col("seconds") if "seconds" in events else pl.lit(None, pl.Float64),
        tags=tag_hashes(events["kcs"]),
    )
    actions = actions.sort(actions.columns[: 4 if numbered else 3], nulls_last=True)

    def follows(*names: str) -> pl.Expr:
        return pl.all_horizontal(pl.col(n).eq_missing(pl.col(n).shift()) for n in names)

    # DataShop exports an action once for each sample that holds it.
    again = follows("key", "moment", ATTEMPT, "correct", "hints") if numbered else pl.lit(False)
    new_step, again = ~follows("key"), again & pl.col("moment").is_not_null() & has_moment
    opens = pl.col(ATTEMPT).eq_missing(1) & ~again if numbered else new_step
    actions = actions.with_columns(
        pl.col("hints", "errors") & ~again,
        pl.when(~again).then("seconds"),
        opens=opens,
        new_step=new_step,
        encounter=(opens | new_step).cum_sum(),
    )
    encounters = actions.group_by("encounter").agg(
        pl.col("at", "opens", "new_step").first(),
        pl.col("hints", "errors").sum().cast(pl.Int32),
        seconds=pl.when(pl.col("seconds").count() > 0).then(pl.col("seconds").sum()),
        varies=pl.col("tags").min() != pl.col("tags").max(),
    )
    totals = encounters.filter("opens").sort("at")
    counted = [totals[name] for name in ("hints", "errors") if name not in events]
    timed = [totals["seconds"]] if "seconds" in events else []
    attempts = events[totals["at"]].drop(IS_HINT, ATTEMPT, strict=False)
    retries = Retries(
        totals.height,
        encounters.height - totals.height,
        0 if item else events.height - totals.height,
        totals.height - int(totals["new_step"].sum()),
    )
    kcs = _step_kcs(events, actions, totals).fill_null(attempts["kcs"])
    return attempts.with_columns(*timed, *counted, kcs), retries


def _step_kcs(events: pl.DataFrame, actions: pl.DataFrame, totals: pl.DataFrame) -> pl.Series:
    """Where its actions differ, a step has its right answer's KCs, or else all its errors'."""
    varied = actions.join(totals.filter("varies"), "encounter", "semi", maintain_order="left")
    rows = varied.select("encounter", "correct", kcs=events["kcs"][varied["at"]])
    tags = rows.explode("kcs", empty_as_null=False)
    chosen = tags.filter(pl.col("correct") == pl.col("correct").any().over("encounter"))
    lists = chosen.group_by("encounter").agg(pl.col("kcs").unique(maintain_order=True))
    return totals.select("encounter").join(lists, "encounter", "left", maintain_order="left")["kcs"]
