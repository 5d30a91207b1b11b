"""The page of `beadtrace simulate journeys`."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from markupsafe import Markup

from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.pages.page import render_page
from beadtrace.pages.plot import Plot, linear_axis, share_axis
from beadtrace.tutor import POLICY_DESCRIPTIONS, sessions
from beadtrace.tutor.simulation.journeys import LIMIT, ORACLE
from beadtrace.tutor.simulation.learners import PROFILES, SUPPORT_EFFECTS

_TONES = {
    "classic": "grey",
    "adaptive-fluency": "amber",
    "adaptive-bkt": "orange",
    "planner": "blue",
    "planner, no support": "green dashed",
    "planner, flat out": "sky dashed",
    ORACLE: "ink dotted",
    "heuristic blame": "orange",
    "exact blame": "pink dashed",
}
_POLICIES = POLICY_DESCRIPTIONS | {
    "planner, no support": "Keeps three answers in four right with easy problems alone.",
    "planner, flat out": "No support and no goal for success: quick, and full of misses.",
    ORACLE: "Sees the truth and puts the weak skill in every problem. No policy can beat it.",
}


def render(tables: Mapping[str, pl.DataFrame], options: Mapping[str, Any]) -> str:
    """Give the page's HTML for any of the `tables` from `experiments.run_studies`."""
    charts = {
        study: _finishers(table.filter(group="all"))
        for study, table in tables.items()
        if study not in ("sweep", "estimates")
    }
    if "policies" in tables:
        charts |= {profile: _growth(tables["policies"], profile) for profile in PROFILES}
    settings = {setting for table in tables.values() for setting in table["setting"]}
    return render_page(
        "tutor/simulation/journeys.html",
        title="Which policy teaches a weak skill soonest?",
        studies={study: table.to_dicts() for study, table in tables.items()},
        charts=charts,
        tones=_TONES,
        policies={name: text for name, text in _POLICIES.items() if name in settings},
        profiles=PROFILES,
        effects=SUPPORT_EFFECTS,
        limit=LIMIT,
        session=sessions.SESSION_LENGTH,
        fewest=FEWEST_STUDENTS,
        **options,
    )


def _finishers(table: pl.DataFrame) -> Markup:
    """Draw, as SVG, the share of children whose weak skill has reached 80%, by problems done."""
    longest = max(max(each, default=1) for each in table["each_to_80"].to_list())
    across = linear_axis("Problems done", 0, longest)
    plot = Plot(across, share_axis("Children whose weak skill has reached 80%", 1), 460, 250)
    for setting, each, journeys in table.select("setting", "each_to_80", "journeys").iter_rows():
        xs = [0, *(problems for problems in each for _ in range(2)), across.high]
        ys = [done / journeys for done in range(len(each) + 1) for _ in range(2)]
        plot.line(xs, ys, _TONES[setting])
    return plot.svg("The share of children who have reached 80%, by problems done and policy")


def _growth(table: pl.DataFrame, profile: str) -> Markup:
    """Draw, as SVG, the weak skill's mean true level in this `profile`, by problems done."""
    curves = dict(table.filter(group=profile).select("setting", "curve").iter_rows())
    problems = [sessions.SESSION_LENGTH * session for session in range(len(curves[ORACLE]))]
    across = linear_axis("Problems done", 0, problems[-1])
    plot = Plot(across, share_axis("How often the weak skill works", 1), 460, 230)
    for setting, curve in curves.items():
        plot.line(problems, curve, _TONES[setting])
    return plot.svg(f"The weak skill's true level by problems done and policy, {profile} children")
