"""Steps count toward no KC."""

from beadtrace.auditing.detectors.detector import Detector
from beadtrace.auditing.detectors.mapping import check_unmapped_steps
from beadtrace.auditing.detectors.unported import unported

DETECTOR = Detector(
    kind="unmapped_steps",
    title="Steps count toward no KC",
    needs=(),
    thresholds=(),
    find=unported(check_unmapped_steps, on_baseline=False),
    one_fix=True,
)
