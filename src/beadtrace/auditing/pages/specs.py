"""The charts that the browser draws. Each is specified once and fed its `rows` where it appears."""

from functools import cache
from typing import Any

import altair as alt

from beadtrace.pages.charts import BLUE, GREEN, GREY, INK, ORANGE, compiled

TOP = 5
_ROWS = alt.NamedData("rows")
_FAILURE = alt.Tooltip("failure_rate:Q", title="Failure rate", format=".1%")
_GAP = alt.Tooltip("auc_gap:Q", title="AUC gap", format="+.3f")


@cache
def charts() -> dict[str, dict[str, Any]]:
    roomy = alt.Scale(padding=12, nice=False)
    named = {
        "histogram": _histogram(),
        "failure-gap": _scatter(
            alt.X("auc_gap:Q", title="AUC gap", scale=roomy).axis(tickCount=5),
            alt.Y("failure_rate:Q", title="Failure rate", scale=roomy).axis(
                format="~%", tickCount=5
            ),
        ),
        "gap-size": _scatter(
            alt.X("attempts:Q", title="First attempts (log scale)")
            .scale(type="log", padding=12, nice=False)
            .axis(format="~s", tickCount=4),
            alt.Y("auc_gap:Q", title="AUC gap", scale=roomy).axis(tickCount=5),
        ),
        "curve": _learning_curve(),
    }
    return {name: compiled(chart) for name, chart in named.items()}


def _histogram() -> alt.Chart:
    chart: alt.Chart = (
        alt.Chart(_ROWS, width=290, height=210)
        .mark_bar()
        .encode(
            alt.X("failure_rate:Q", title="Failure rate")
            .bin(maxbins=20)
            .axis(format="~%", labelSeparation=8, labelOverlap=True, labelFlush=False),
            alt.Y("count():Q", title="Workspaces")
            .scale(nice=5)
            .axis(tickMinStep=1, tickCount=5, format="d"),
            tooltip=[alt.Tooltip("count():Q", title="Workspaces")],
        )
    )
    return chart


def _scatter(x: alt.X, y: alt.Y) -> alt.TopLevelMixin:
    base = alt.Chart(_ROWS, width=290, height=210).encode(
        x,
        y,
        tooltip=[alt.Tooltip("workspace:N", title="Workspace"), _FAILURE, _GAP],
    )
    layers = [base.mark_circle(size=55, opacity=0.55, cursor="pointer")]
    for priority in range(TOP, 0, -1):  # Where they overlap, the first lies on top, whole.
        top = base.transform_filter(f"datum.priority === {priority}")
        layers += [
            top.mark_circle(size=340, opacity=1, color=INK, stroke="white", cursor="pointer"),
            top.mark_text(text=str(priority), color="white", fontWeight="bold", cursor="pointer"),
        ]
    return alt.layer(*layers)


def _learning_curve() -> alt.TopLevelMixin:
    along = alt.X("opportunity:Q").scale(zero=False, nice=False, padding=8)
    base = alt.Chart(_ROWS, width=270)
    scale = alt.Scale(domain=[0, alt.ExprRef("ceiling")])

    def error(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", scale=scale, title="Errors").axis(format="%", tickCount=4)

    curve = base.encode(along.axis(None)).properties(height=110)
    errors = alt.layer(
        curve.mark_area(opacity=0.18).encode(error("low"), y2="high:Q"),
        curve.mark_line(color=GREEN, strokeDash=[1.5, 3]).encode(error("adjusted")),
        curve.mark_line(color=ORANGE, strokeDash=[6, 3]).encode(error("fitted")),
        curve.mark_line(color=BLUE, strokeWidth=1.5).encode(error("error")),
        curve.mark_circle(size=30, opacity=1).encode(
            error("error"),
            tooltip=[
                alt.Tooltip("opportunity:Q", title="Opportunity"),
                alt.Tooltip("error:Q", title="Errors", format=".1%"),
                alt.Tooltip("students:Q", title="Students", format=","),
            ],
        ),
    )
    students = base.mark_bar(color=GREY, size=8).encode(
        along.title("Opportunity").axis(tickMinStep=1, tickCount=6, format="d"),
        alt.Y("students:Q", title="Students")
        .scale(nice=2)
        .axis(labelExpr="format(datum.value, '~s')", tickCount=2, tickMinStep=1, labelOverlap=True),
        tooltip=[alt.Tooltip("students:Q", title="Students", format=",")],
    )
    return alt.vconcat(errors, students.properties(height=34), spacing=12).add_params(
        alt.param(name="ceiling", value=1)
    )
