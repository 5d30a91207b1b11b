"""Drawing an `Editor`'s learning curves in the report's style."""

from collections.abc import Callable
from typing import Any

import polars as pl
from markupsafe import Markup

from beadtrace.auditing.pages.figures import Curve
from beadtrace.pages import words

USUAL_POINTS, MOST_POINTS = 50, 1000
_ENOUGH_STUDENTS = 10  # Or a quarter of those who began: a longer tail is noise, unless asked for.


def curves_of(*tables: pl.DataFrame, whole: bool = False) -> list[list[Curve]]:
    """For each table from `Editor.curves`, return a list with a `Curve` per KC, on one y scale.

    whole: whether to draw each curve's tail, where few students remain.
    """
    students, at = pl.col("students"), pl.col("opportunity")
    enough = students >= pl.min_horizontal(_ENOUGH_STUDENTS, students.first() / 4)
    drawn = at <= MOST_POINTS if whole else enough & (at <= USUAL_POINTS)
    overall = students.dot("error_rate") / students.sum()
    figures = pl.all().filter(drawn), students.filter(~drawn).sum().alias("undrawn")
    grouped = [t.group_by("kc", maintain_order=True).agg(*figures, overall=overall) for t in tables]
    ceiling = max((max(high) for table in grouped for high in table["high"]), default=1)

    def curve(row: dict[str, Any]) -> Curve:
        points = (row[name] for name in ("opportunity", "students", "error_rate", "low", "high"))
        more = {"ceiling": ceiling, "overall_error": row["overall"], "undrawn": row["undrawn"]}
        return Curve(row["kc"], row["opportunity"], *points, **more)

    return [list(map(curve, table.to_dicts())) for table in grouped]


def with_links(curve: Curve, href: Callable[[int], str], chosen: int | None) -> Markup:
    """Draw a learning curve as a wide SVG, in which each point links to its opportunity's steps."""
    plot = curve.plot(width=760, height=250)
    for at, error, students in zip(curve.first, curve.error, curve.students, strict=True):
        figures = f"{words.percent(error)} errors, {words.plural(students, 'student')}"
        title = f"Opportunity {at}: {figures}"
        plot.link(at, error, href(at), title, "orange chosen" if at == chosen else "blue")
    return plot.svg(f"{curve.description}. Each point leads to its steps.")
