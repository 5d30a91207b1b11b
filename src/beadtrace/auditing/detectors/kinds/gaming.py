"""Students game the system."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector
from beadtrace.auditing.detectors.unported import practice

DETECTOR = Detector(
    kind="gaming",
    title="Students game the system",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=practice("gaming"),
    chart=Chart.BARS,
    holds_students_back=True,
)
