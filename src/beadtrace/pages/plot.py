"""Charts as inline SVG, light enough for a page to hold thousands, with points that can be links.

They need no script and take a fraction of a millisecond each. Colours come from the classes in
page.css, and stay apart under colour blindness (Okabe and Ito).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from beadtrace.pages import words

Values = Sequence[float | None]

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 16, 26, 36  # Room for the axes' labels.


@dataclass(frozen=True)
class Axis:
    """A chart's axis: its title, range and ticks."""

    title: str
    low: float
    high: float
    ticks: Sequence[float]
    label: Callable[[float], str] = words.count
    log: bool = False

    def share(self, value: float) -> float:
        """Return where a value lies along the axis, from 0 at its low end to 1 at its high end."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def linear_axis(
    title: str,
    low: float,
    high: float,
    label: Callable[[float], str] = words.count,
    least_step: float = 1,
) -> Axis:
    """Make an axis that covers `low` to `high` with round ticks, at least `least_step` apart."""
    step = _round_step((high - low) / 5, least_step)
    first = math.floor(round(low / step, 9))
    last = max(first + 1, math.ceil(round(high / step, 9)))
    ticks = [step * number for number in range(first, last + 1)]
    return Axis(title, ticks[0], ticks[-1], ticks, label)


def share_axis(title: str, high: float) -> Axis:
    """Make an `Axis` for shares from 0 to at least `high`, up to 1, labelled as percentages."""
    return linear_axis(title, 0, min(high, 1), words.percent, least_step=0.01)


def whole_axis(title: str, first: int, last: int) -> Axis:
    """Make an axis for whole numbers, such as opportunities, with half a unit spare at each end."""
    step = int(_round_step((last - first) / 6, 1))
    ticks = [tick for tick in range(step, last + 1, step) if tick >= first + step / 2]
    return Axis(title, first - 0.5, last + 0.5, [first, *ticks])


def log_axis(title: str, low: float, high: float) -> Axis:
    """Make a logarithmic axis with a tick at each power of ten."""
    first = math.floor(math.log10(low))
    last = max(first + 1, math.ceil(math.log10(high)))
    ticks = [10.0**power for power in range(first, last + 1)]
    return Axis(title, ticks[0], ticks[-1], ticks, words.brief_count, log=True)


def _round_step(rough: float, least: float) -> float:
    rough = max(rough, least)
    power = 10.0 ** math.floor(math.log10(rough))
    return next(power * times for times in (1, 2, 5, 10) if power * times >= rough * (1 - 1e-9))


class Plot:
    """An SVG chart, built by adding marks, which are drawn in the order added.

    A mark's `tone` is a CSS class: see `.plot` in page.css.
    """

    def __init__(self, x: Axis, y: Axis, width: int = 340, height: int = 210) -> None:
        self.x, self.y, self.width, self.height = x, y, width, height
        self._marks: list[str] = []
        self._has_links = False

    def line(self, xs: Values, ys: Values, tone: str = "blue", with_dots: bool = False) -> None:
        """Draw a line through some points, with a dot on each if `with_dots`."""
        self._path(f"line {tone}", "M" + " ".join(self._points(xs, ys)))
        if with_dots:
            self.dots(xs, ys, tone)

    def dots(self, xs: Values, ys: Values, tone: str = "blue") -> None:
        self._path(f"dots {tone}", "".join(f"M{point}h0" for point in self._points(xs, ys)))

    def band(self, xs: Values, lows: Values, highs: Values) -> None:
        outline = self._points(xs, highs) + self._points(xs, lows)[::-1]
        self._path("band blue", "M" + " ".join(outline))

    def columns(self, xs: Values, ys: Values, tone: str = "blue", width: float = 1) -> None:
        """Draw a bar chart. `width` is the distance between two bars, in the x axis's units."""
        thickness = 0.82 * (self._across(width) - self._across(0))
        down = f"V{self._up(self.y.low):.0f}"
        outline = "".join(f"M{top}{down}" for top in self._points(xs, ys, digits=1))
        self._path(f"columns {tone}", outline, f' stroke-width="{thickness:.1f}"')

    def rule(self, x: float, text: str) -> None:
        """Draw a dashed vertical line at `x` with a label, such as for the problem cap."""
        at = self._across(x)
        side, shift = ("end", -4) if at > self.width * 0.6 else ("start", 4)
        self._path("line ink dashed thin", f"M{at:.0f},{_TOP - 6}V{self._up(self.y.low):.0f}")
        self._marks.append(_text(at + shift, _TOP - 8, text, f"ink {side}"))

    def link(
        self,
        x: float,
        y: float,
        href: str,
        title: str,
        tone: str,
        text: str = "",
        tab_stop: bool = True,
    ) -> None:
        """Draw a dot that is a hyperlink, with `title` as its tooltip.

        text: a label to write on the dot, which is then drawn larger.
        """
        self._has_links = True
        across, up = self._across(x), self._up(y)
        self._marks.append(
            f'<a href="{escape(href)}" class="{tone}" tabindex="{0 if tab_stop else -1}">'
            f"<title>{escape(title)}</title>"
            f'<circle cx="{across:.0f}" cy="{up:.0f}" r="{10 if text else 4}"/>'
            f"{_text(across, up + 4, text) if text else ''}</a>"
        )

    def svg(self, description: str) -> Markup:
        """Return the finished chart as SVG markup. `description` is for screen readers."""
        return Markup(
            f'<svg class="plot" viewBox="0 0 {self.width} {self.height}" '
            f'role="{"group" if self._has_links else "img"}" aria-label="{escape(description)}">'
            f"{self._axes()}{''.join(self._marks)}</svg>"
        )

    def _axes(self) -> str:
        x, y, floor = self.x, self.y, self._up(self.y.low)
        grid = "".join(f"M{_LEFT},{self._up(at):.0f}H{self.width - _RIGHT}" for at in y.ticks)
        labels = (
            *(_text(self._across(at), floor + 15, x.label(at)) for at in x.ticks),
            *(_text(_LEFT - 6, self._up(at) + 4, y.label(at), "end") for at in y.ticks),
            _text((_LEFT + self.width - _RIGHT) / 2, self.height - 4, x.title),
            _text(2, 11, y.title, "start"),
        )
        return f'<path class="grid-lines" d="{grid}"/>{"".join(labels)}'

    def _across(self, x: float) -> float:
        return _LEFT + self.x.share(x) * (self.width - _LEFT - _RIGHT)

    def _up(self, y: float) -> float:
        return self.height - _BOTTOM - self.y.share(y) * (self.height - _TOP - _BOTTOM)

    def _points(self, xs: Values, ys: Values, digits: int = 0) -> list[str]:
        return [
            f"{self._across(x):.{digits}f},{self._up(y):.0f}"
            for x, y in zip(xs, ys, strict=True)
            if x is not None and y is not None and math.isfinite(y)
        ]

    def _path(self, classes: str, outline: str, more: str = "") -> None:
        if len(outline) > len("M"):
            self._marks.append(f'<path class="{classes}" d="{outline}"{more}/>')


def _text(x: float, y: float, text: str, classes: str = "") -> str:
    named = f' class="{classes}"' if classes else ""
    return f'<text x="{x:.0f}" y="{y:.0f}"{named}>{escape(text)}</text>'
