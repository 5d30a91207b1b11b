"""Too easy."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector
from beadtrace.auditing.detectors.unported import practice

DETECTOR = Detector(
    kind="too_easy",
    title="Too easy",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=practice("too_easy"),
    chart=Chart.CURVE,
    holds_students_back=False,
)
