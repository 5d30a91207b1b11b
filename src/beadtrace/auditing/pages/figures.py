"""The charts of the report. The workbench draws its learning curves here too."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup

from beadtrace.auditing.tables import Row
from beadtrace.pages import words
from beadtrace.pages.plot import Axis, Plot, linear_axis, log_axis, share_axis, whole_axis

NUMBERED = 5  # The first priorities, in a scatter plot.
_MOST_DOTS = 30  # More would run together.
_STUDENTS_HEIGHT = 0.25  # Of the plot, for the columns that count who is left.


@dataclass(frozen=True)
class Curve:
    """A learning curve. Each point pools the opportunities from its `first` to its `last`."""

    kc: str
    first: list[int]
    last: list[int]
    students: list[int]
    error: list[float]
    low: list[float]
    high: list[float]
    ceiling: float  # Shared by the curves on a page, so that they can be compared by eye.
    fitted: list[float] | None = None
    adjusted: list[float] | None = None
    first_error_of_last: float | None = None  # How the students at the last point began.
    overall_error: float | None = None  # Over all attempts, drawn or not.
    undrawn: int = 0  # Attempts after the last point.
    category: str | None = None

    @cached_property
    def picture(self) -> Markup:
        return self.plot().svg(self.description)

    @property
    def description(self) -> str:
        began, ended = words.percent(self.error[0]), words.percent(self.error[-1])
        return f"Errors go from {began} to {ended} by opportunity {self.last[-1]}"

    def plot(self, width: int = 340, height: int = 200, points: int = 0) -> Plot:
        """Draw the learning curve, and return the `Plot`.

        It shows the error rate with its interval, any fitted and adjusted curves, and how many
        students remain. The axis has room for at least `points` points, to match another curve.
        """
        places = range(1, len(self.first) + 1)
        along = whole_axis("Opportunity", 1, max(points, len(places)))
        pooled = next((at for at in places if self.last[at - 1] > self.first[at - 1]), None)
        if pooled:
            along = replace(along, label=lambda at: words.count(self.last[int(at) - 1]))
        plot = Plot(along, share_axis("Errors", self.ceiling), width, height)
        unit = _STUDENTS_HEIGHT * plot.y.high / max(self.students)
        plot.columns(places, [unit * students for students in self.students], "pale")
        plot.band(places, self.low, self.high)
        for values, tone in ((self.adjusted, "green dotted"), (self.fitted, "orange dashed")):
            if values:
                plot.line(places, values, tone)
        plot.line(places, self.error, with_dots=len(places) <= _MOST_DOTS)
        if pooled:
            plot.rule(pooled - 0.5, f"pooled after {self.last[pooled - 2]}")
        return plot


OUTCOMES = {
    "mastered": ("Mastered", "blue"),
    "failed": ("Failed", "orange"),
    "quit": ("Quit", "pink"),
    "at_work": ("Still at work", "amber"),
    "unknown": ("Stopped", "grey"),
}
_MOST_COLUMNS = 60


class Stops(NamedTuple):
    """A chart of how many problems students did before they stopped, with its legend."""

    picture: Markup
    legend: list[tuple[str, str]]  # Each outcome's name and tone.
    beyond: int  # Stragglers who went on past the chart's edge.


def stops_chart(stops: pl.DataFrame, unit: str, cap: int | None) -> Stops:
    """Draw how many problems one workspace's students did, stacked by how they ended.

    Returns `Stops`: the SVG, its legend, and the number of students beyond its edge. `stops` must
    be sorted by the number of problems.
    """
    problems, counts = stops["problems"].to_numpy(), stops.select(*OUTCOMES).to_numpy()
    gone = counts.sum(axis=1).cumsum()
    last = max(int(problems[np.searchsorted(gone, 0.99 * gone[-1])]), (cap or 0) + 1, 5)
    width = math.ceil(last / _MOST_COLUMNS)
    # Columns are lined up so that one ends at the cap.
    shift = -(cap or 0) % width
    column, shown = (problems + shift + width - 1) // width, problems <= last
    heights = np.array([np.bincount(column[shown], c[shown]) for c in counts.T]).cumsum(axis=0)
    middles = np.arange(heights.shape[1]) * width - shift - (width - 1) / 2
    across = whole_axis(f"{words.upper_first(unit)} done", int(min(1, problems[0])), last)
    plot = Plot(across, linear_axis("Students", 0, heights.max()), width=520, height=190)
    present = [each for each in enumerate(OUTCOMES.values()) if counts[:, each[0]].any()]
    for outcome, (_, tone) in reversed(present):
        filled = heights[outcome] > 0
        plot.columns(middles[filled].tolist(), heights[outcome][filled].tolist(), tone, width)
    if cap:
        plot.rule(cap + 0.5, f"cap: {cap:,}")
    commonest = problems[counts.sum(axis=1).argmax()]
    picture = plot.svg(f"Where students stop. The commonest number of {unit} is {commonest}.")
    return Stops(picture, [named for _, named in present], int(counts[~shown].sum()))


class Chart(NamedTuple):
    title: str
    picture: Markup
    legend: list[tuple[str, str]]  # Each line's name and tone.


def profile_charts(profile: list[Row]) -> list[Chart]:
    """Draw a step's answers by students' ability, and its error rate over time.

    Returns a list with a `Chart` for each of the two that has data. `profile` is the step's rows of
    the table `step_profiles`.
    """
    charts, lines = [], defaultdict(list)
    for point in filter(itemgetter("band"), profile):
        lines[point["answer"]].append(point["share"])
    if lines:
        bands = range(1, len(lines[None]) + 1)
        across = whole_axis("Ability, from lowest to highest", 1, len(bands))
        plot = Plot(across, share_axis("Students", max(map(max, lines.values()))))
        tones = dict(zip(lines, ("blue", "orange", "pink", "amber", "grey"), strict=False))
        for answer, tone in tones.items():
            plot.line(bands, lines[answer], tone, with_dots=True)
        legend = [("Marked right" if a is None else a[:24], tone) for a, tone in tones.items()]
        first, last = map(words.percent, (lines[None][0], lines[None][-1]))
        description = f"{first} of the least able students are right, and {last} of the ablest"
        charts.append(Chart("Answers by ability", plot.svg(description), legend))
    if dated := [(point["day"].toordinal(), point["share"]) for point in profile if point["day"]]:
        days, errors = zip(*dated, strict=True)
        across = linear_axis("Date", days[0], days[-1], lambda day: f"{date.fromordinal(int(day))}")
        plot = Plot(replace(across, ticks=across.ticks[::2]), share_axis("Errors", max(errors)))
        plot.line(days, errors, "orange", with_dots=True)
        first, last = map(words.percent, (errors[0], errors[-1]))
        charts.append(Chart("Errors over time", plot.svg(f"Errors go from {first} to {last}"), []))
    return charts


def trend(history: list[Row], column: str) -> Markup:
    """Return an SVG line chart of one figure, such as the error rate, over successive audits."""
    runs, values = ([row[name] or 0 for row in history] for name in ("run", column))
    up = share_axis("", max(values)) if column == "error_rate" else linear_axis("", 0, max(values))
    plot = Plot(whole_axis("Run", runs[0], runs[-1]), up, width=220, height=150)
    plot.line(runs, values, with_dots=True)
    return plot.svg(f"From {up.label(values[0])} in the first run to {up.label(values[-1])} now")


def _axis(metric: str, values: Sequence[float]) -> Axis:
    """Make the axis for some workspaces' values of a metric."""
    low, high = min(values), max(values)
    if metric == "attempts":
        return log_axis("First attempts (log scale)", low, high)
    if metric == "auc_gap":
        return linear_axis("AUC gap", min(0, low), high, lambda tick: words.fixed(tick, 2), 0.01)
    return share_axis("Failure rate" if metric == "failure_rate" else "Quit rate", high)


def histogram(workspaces: Sequence[Row], metric: str) -> Markup:
    """Return an SVG histogram of one metric over the given rows of the workspaces table."""
    values = [row[metric] for row in workspaces if row[metric] is not None]
    across = _axis(metric, values)
    counts, edges = np.histogram(values, 4 * (len(across.ticks) - 1), (across.low, across.high))
    plot = Plot(across, linear_axis("Workspaces", 0, counts.max()), width=270, height=220)
    middles = (edges[:-1] + edges[1:]) / 2
    plot.columns(middles.tolist(), counts.tolist(), width=edges[1] - edges[0])
    return plot.svg(f"Workspaces by {across.title.lower()}. The table below holds the figures.")


def scatter(workspaces: Sequence[Row], x: str, y: str) -> Markup | None:
    """Return an SVG scatter plot of two metrics, or None if no workspace has both.

    Each workspace is a dot that links to its `href`, and the first five by priority are numbered.
    """
    drawn = [row for row in workspaces if None not in (row[x], row[y])]
    if not drawn:
        return None
    across, up = (_axis(metric, [row[metric] for row in drawn]) for metric in (x, y))
    plot = Plot(across, up, width=270, height=220)
    for row in reversed(drawn):  # Where they overlap, the first priority lies on top.
        number = str(row["priority"]) if row["priority"] in range(NUMBERED + 1) else ""
        tone = "ink" if number else "blue faint"
        # The table has the same links, so the keyboard need not pass through hundreds here.
        plot.link(row[x], row[y], row["href"], row["workspace"], tone, number, tab_stop=False)
    return plot.svg(f"{up.title} against {across.title}. The table below holds the figures.")
