"""Too hard."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector
from beadtrace.auditing.detectors.unported import practice

DETECTOR = Detector(
    kind="too_hard",
    title="Too hard",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=practice("too_hard"),
    chart=Chart.CURVE,
    holds_students_back=True,
)
