"""One look for every chart, in colours that stay apart under colour blindness (Okabe and Ito)."""

from base64 import b64encode
from functools import cache
from typing import Any

import altair as alt
import vl_convert
from markupsafe import Markup

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1d2733")
BLUE, ORANGE, GREEN = PALETTE[:3]
INK, GREY, PALE = "#1d2733", "#8a94a0", "#e4e7eb"

_TEXT = {"labelColor": "#525d6b", "titleColor": "#525d6b", "labelFontSize": 12, "titleFontSize": 12}
_THEME = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "transparent",
    "aria": False,  # Each chart is described once, in words, where it is placed.
    "view": {"stroke": None, "continuousWidth": 440, "continuousHeight": 240},
    "axis": {
        **_TEXT,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "gridColor": PALE,
        "domainColor": GREY,
        "tickColor": GREY,
        "labelLimit": 260,
    },
    "axisX": {"grid": False},
    "axisY": {"domain": False, "ticks": False, "labelPadding": 6},
    "legend": {**_TEXT, "orient": "top", "titleFontWeight": "normal", "labelLimit": 260},
    "header": {**_TEXT, "labelColor": INK, "labelFontWeight": "bold"},
    "mark": {"color": BLUE},
    "text": {"color": INK, "fontSize": 12},
    "range": {"category": list(PALETTE)},
}


def _themed(chart: alt.TopLevelMixin) -> dict[str, Any]:
    """The theme goes into the spec, since Altair's own theme setting belongs to the caller."""
    with alt.data_transformers.enable("default", max_rows=None):
        return {**chart.to_dict(validate=False), "config": _THEME}


def picture(chart: alt.TopLevelMixin, description: str) -> Markup:
    """A chart drawn now, as an image that needs no script."""
    svg = vl_convert.vegalite_to_svg(_themed(chart), allowed_base_urls=[])
    return Markup('<img class="picture" alt="{}" src="data:image/svg+xml;base64,{}">').format(
        description, b64encode(svg.encode()).decode()
    )


def compiled(chart: alt.TopLevelMixin) -> dict[str, Any]:
    """A chart compiled once here, so that the browser need not do so for each copy it draws."""
    return vl_convert.vegalite_to_vega(_themed(chart))


@cache
def vega_runtime() -> Markup:
    """Script text that defines `vegaEmbed`."""
    return Markup(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"))
