"""Practice goes on after mastery."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector
from beadtrace.auditing.detectors.unported import practice

DETECTOR = Detector(
    kind="over_practice",
    title="Practice goes on after mastery",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=practice("over_practice"),
    chart=Chart.BARS,
    holds_students_back=False,
)
