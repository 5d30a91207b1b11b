"""Two KCs take credit for the same steps."""

from beadtrace.auditing.detectors.detector import Detector
from beadtrace.auditing.detectors.mapping import check_double_credit
from beadtrace.auditing.detectors.unported import unported

DETECTOR = Detector(
    kind="double_credit",
    title="Two KCs take credit for the same steps",
    needs=(),
    thresholds=(),
    find=unported(check_double_credit, on_baseline=False),
    one_fix=True,
)
