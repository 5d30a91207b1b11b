"""Practice barely helps."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector
from beadtrace.auditing.detectors.unported import practice

DETECTOR = Detector(
    kind="no_learning",
    title="Practice barely helps",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=practice("no_learning"),
    chart=Chart.CURVE,
    holds_students_back=True,
)
