"""The fitted parameters are not credible."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector
from beadtrace.auditing.detectors.unported import practice

DETECTOR = Detector(
    kind="degenerate_fit",
    title="The fitted parameters are not credible",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=practice("degenerate_fit"),
    chart=Chart.BARS,
    holds_students_back=False,
)
