"""Students get stuck."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector
from beadtrace.auditing.detectors.unported import practice

DETECTOR = Detector(
    kind="wheel_spinning",
    title="Students get stuck",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=practice("wheel_spinning"),
    chart=Chart.BARS,
    holds_students_back=True,
)
