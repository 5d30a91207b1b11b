from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beadtrace.pages.plot import Plot, linear_axis, log_axis, share_axis, whole_axis


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6))
def test_an_axis_holds_its_values_between_a_few_distinct_labels(low, span):
    axis = linear_axis("", low, low + span)
    assert axis.low <= low + 1e-3 and axis.high >= low + span - 1e-3
    assert 2 <= len(axis.ticks) == len(set(map(axis.label, axis.ticks))) <= 8


@given(st.floats(0, 1.2))
def test_a_share_never_goes_past_all(high):
    assert min(high, 1) - 1e-9 <= share_axis("", high).high <= 1 + 1e-9


def test_marks_fall_on_their_ticks_and_text_stays_text():
    plot = Plot(log_axis("<x>", 30, 7000), whole_axis("&y", 1, 5))
    plot.link(100, 3, '"><script>', "</title>", "blue")
    plot.line([10, 100], [None, float("nan")])
    svg = ElementTree.fromstring(plot.svg("'\"<"))
    labels = {text.text: text.attrib for text in svg.iter("text")}
    assert {"<x>", "&y", "10", "10k"} <= labels.keys()
    dot = svg.find("a/circle").attrib
    assert dot["cx"] == labels["100"]["x"]
    assert float(dot["cy"]) == pytest.approx(float(labels["3"]["y"]) - 4, abs=1)
    assert (svg.find("a").get("href"), svg.find("a/title").text) == ('"><script>', "</title>")
    assert len(svg.findall("path")) == 1  # The grid alone.
