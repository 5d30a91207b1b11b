"""A study as one page: each question, its answer, and the evidence."""

import json
from pathlib import Path

import altair as alt
import polars as pl
from markupsafe import Markup

from beadtrace.files import StrPath, replacing
from beadtrace.pages.charts import GREY, PALETTE, picture
from beadtrace.pages.page import render_page
from beadtrace.soroban.skills import SKILLS
from beadtrace.study.analysis import Study
from beadtrace.study.answers import FAMILY_NAMES, answers
from beadtrace.study.curves.contest import Contest
from beadtrace.study.misfit import Calibration


def render(study: Study) -> str:
    return render_page(
        "study/study.html",
        title="What the data say",
        study=study,
        answers=answers(study),
        families=FAMILY_NAMES,
        skill=lambda kc: SKILLS[kc].name if kc in SKILLS else kc,
        shapes=_shapes(study.curves) if study.curves.best else None,
        calibration=_calibration(study.calibration) if study.calibration.bands else None,
    )


def write(study: Study, folder: StrPath) -> Path:
    """Write the page and its figures, and return the page's path."""
    page = Path(folder) / "study.html"
    with replacing(page) as html, replacing(page.with_suffix(".json")) as figures:
        html.write_text(render(study), encoding="utf-8")
        figures.write_text(json.dumps(study.figures(), indent=2), encoding="utf-8")
    return page


def _shapes(contest: Contest) -> Markup:
    points = [
        {"Family": FAMILY_NAMES[standing.family], "Opportunity": number, "Accuracy": accuracy}
        for standing in contest.standings
        if standing.family != "flat"
        for number, accuracy in enumerate(standing.typical, start=1)
    ]
    names = [name for family, name in FAMILY_NAMES.items() if family != "flat"]
    dashes = [[1, 0], [8, 3], [2, 3], [8, 3, 2, 3]]
    chart = (
        alt.Chart(pl.DataFrame(points))
        .mark_line()
        .encode(
            alt.X("Opportunity:Q").scale(zero=False, nice=False).axis(tickMinStep=1, format="d"),
            alt.Y("Accuracy:Q").scale(domain=[0, 1]).axis(format="%", tickCount=5),
            alt.Color("Family:N", title=None).scale(domain=names, range=list(PALETTE)),
            alt.StrokeDash("Family:N", title=None).scale(domain=names, range=dashes),
        )
    )
    return picture(chart, "A typical student's accuracy by opportunity, under each family's fit")


def _calibration(calibration: Calibration) -> Markup:
    def share(channel: type[alt.X] | type[alt.Y], field: str, title: str) -> alt.X | alt.Y:
        return channel(f"{field}:Q", title=title).scale(domain=[0, 1]).axis(format="%", tickCount=5)

    x = share(alt.X, "predicted", "Predicted accuracy")
    bands = alt.Chart(pl.DataFrame(calibration.bands)).encode(x)
    ideal = alt.Chart(pl.DataFrame({"predicted": [0, 1]})).encode(x)
    chart = alt.layer(
        ideal.mark_line(color=GREY, strokeWidth=1).encode(share(alt.Y, "predicted", "Observed")),
        bands.mark_rule(color=PALETTE[0]).encode(share(alt.Y, "low", "Observed"), y2="high:Q"),
        bands.mark_circle(size=50, opacity=1).encode(share(alt.Y, "share", "Observed")),
    )
    described = "; ".join(
        f"predicted {band['predicted']:.0%}, observed {band['share']:.0%}"
        for band in calibration.bands
    )
    return picture(chart, f"Calibration: {described}")
