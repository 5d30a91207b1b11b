"""The page of `beadtrace simulate journeys`."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import polars as pl
from markupsafe import Markup

from beadtrace.pages.charts import BLUE, GREEN, GREY, INK, ORANGE, PALETTE, picture
from beadtrace.pages.page import render_page

_COLOURS = {
    "classic": GREY,
    "adaptive-fluency": PALETTE[3],
    "adaptive-bkt": ORANGE,
    "planner, gentle": GREEN,
    "planner": BLUE,
    "oracle": INK,
}
_PROFILES = ("benchmark", "fast", "average", "slow")


def render(tables: Mapping[str, pl.DataFrame], options: Mapping[str, Any]) -> str:
    """`tables` holds any of the studies of `beadtrace.tutor.simulation.experiments.run_studies`."""
    charts: dict[str, Markup] = {}
    if "policies" in tables:
        charts |= {profile: _trajectories(tables["policies"], profile) for profile in _PROFILES}
    for study in tables.keys() & {"policies", "published", "sweep"}:
        charts[study] = _problems_needed(tables[study].filter(group="all"))
    rows = {study: table.to_dicts() for study, table in tables.items()}
    return render_page(
        "tutor/simulation/journeys.html",
        title="Which policy closes a gap soonest?",
        studies=rows,
        charts=charts,
        profiles=_PROFILES,
        **options,
    )


def _trajectories(table: pl.DataFrame, profile: str) -> Markup:
    points = [
        {"policy": policy, "session": session, "level": level}
        for policy, curve in table.filter(group=profile).select("setting", "curve").iter_rows()
        for session, level in enumerate(curve)
    ]
    colours = alt.Scale(domain=list(_COLOURS), range=list(_COLOURS.values()))
    chart = (
        alt.Chart(pl.DataFrame(points))
        .mark_line()
        .encode(
            alt.X("session:Q").title("Sessions of 20 problems"),
            alt.Y("level:Q").title("True level of the skill").scale(domain=[0, 1]).axis(format="%"),
            alt.Color("policy:N").scale(colours).title(None).legend(columns=3),
        )
    )
    return picture(chart, f"The weak skill's true level by session and policy, {profile} profile")


def _problems_needed(table: pl.DataFrame) -> Markup:
    table = table.drop("curve").sort("to_80")
    setting = alt.Y("setting:N").sort(table["setting"].to_list()).title(None)
    goals = table.select("setting", **{"to 80%": "to_80", "to 50%": "to_50"})
    bars = (
        alt.Chart(goals.unpivot(index="setting"))
        .mark_bar()
        .encode(
            alt.X("value:Q").stack(None).title("Problems").axis(tickCount=8),
            setting,
            alt.Color("variable:N").title(None).scale(range=[BLUE, PALETTE[5]]),
        )
    )
    whiskers = alt.Chart(table).mark_rule(color=INK).encode(setting, x="to_80_low", x2="to_80_high")
    chart = (bars + whiskers).properties(height=28 * len(table), width=560)
    return picture(chart, "Mean problems to 50% and to 80% under each setting, with intervals")
