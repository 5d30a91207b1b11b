"""Write a study as one HTML page, with each question, its answer and the evidence."""

import json
from pathlib import Path

from markupsafe import Markup

from beadtrace.files import OutputFolder, StrPath
from beadtrace.pages.page import render_page
from beadtrace.pages.plot import Plot, share_axis, whole_axis
from beadtrace.soroban.skills import SKILLS
from beadtrace.study.analysis import Study
from beadtrace.study.answers import FAMILY_NAMES, answers
from beadtrace.study.curves.comparison import CurveComparison
from beadtrace.study.misfit import Calibration

_PAGE, _FIGURES = _FILES = ("study.html", "study.json")
_SIZE = 460, 260
_TONES = {
    "hill": "blue",
    "power": "orange dashed",
    "exponential": "green dotted",
    "all-or-none": "ink",
}


def render(study: Study) -> str:
    """Return the HTML of a study's page, which needs no other file."""
    return render_page(
        "study/study.html",
        title="What the data say",
        study=study,
        answers=answers(study),
        families=FAMILY_NAMES,
        tones=_TONES,
        skill=lambda kc: SKILLS[kc].name if kc in SKILLS else kc,
        shapes=_curves_chart(study.curves) if study.curves.best else None,
        calibration=_calibration_chart(study.calibration) if study.calibration.bands else None,
    )


def write(study: Study, output: OutputFolder) -> Path:
    """Write study.html and its figures, study.json, to `output`, and return the page's path."""
    with output.writing() as new:
        (new / _PAGE).write_text(render(study), encoding="utf-8")
        (new / _FIGURES).write_text(json.dumps(study.figures(), indent=2), encoding="utf-8")
    return output.path / _PAGE


def output_folder(folder: StrPath, inputs: object) -> OutputFolder:
    """Return the `OutputFolder` for `write` to fill. It never overwrites the study's `inputs`."""
    return OutputFolder(folder, "study", _FILES, inputs)


def _curves_chart(curves: CurveComparison) -> Markup:
    """Return an SVG chart of each family's fitted curve for a typical student."""
    longest = len(curves.standings[0].typical)
    plot = Plot(whole_axis("Opportunity", 1, longest), share_axis("Accuracy", 1), *_SIZE)
    for standing in curves.standings:
        if standing.family in _TONES:
            plot.line(range(1, longest + 1), standing.typical, _TONES[standing.family])
    return plot.svg("A typical student's accuracy by opportunity, under each family's fit")


def _calibration_chart(calibration: Calibration) -> Markup:
    """Return an SVG chart of observed against predicted accuracy, with each band's interval."""
    plot = Plot(share_axis("Predicted accuracy", 1), share_axis("Observed", 1), *_SIZE)
    plot.line([0, 1], [0, 1], "grey thin")
    for band in calibration.bands:
        plot.line([band["predicted"]] * 2, [band["low"], band["high"]], "blue thin")
        plot.dots([band["predicted"]], [band["share"]])
    described = "; ".join(
        f"predicted {band['predicted']:.0%}, observed {band['share']:.0%}"
        for band in calibration.bands
    )
    return plot.svg(f"Calibration: {described}")
