"""One KC hides different skills."""

from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector
from beadtrace.auditing.detectors.splits import check_merged_kcs
from beadtrace.auditing.detectors.unported import unported

DETECTOR = Detector(
    kind="merged_kc",
    title="One KC hides different skills",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=unported(check_merged_kcs, on_baseline=True),
    one_fix=True,
    causes=("degenerate_fit", "no_learning", "too_hard", "wheel_spinning"),
)
