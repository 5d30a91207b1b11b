"""Two KCs are one skill."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector
from beadtrace.auditing.detectors.duplicates import check_duplicate_kcs
from beadtrace.auditing.detectors.unported import unported

DETECTOR = Detector(
    kind="duplicate_kc",
    title="Two KCs are one skill",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=unported(check_duplicate_kcs, on_baseline=True),
    one_fix=True,
)
