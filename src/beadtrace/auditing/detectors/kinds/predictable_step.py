"""An earlier step gives the answer away."""

from beadtrace.auditing.detectors.dependence import check_predictable_steps
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector
from beadtrace.auditing.detectors.unported import unported

DETECTOR = Detector(
    kind="predictable_step",
    title="An earlier step gives the answer away",
    needs=(PRACTISED_KCS,),
    thresholds=(),
    find=unported(check_predictable_steps, on_baseline=True),
    one_fix=True,
    causes=("duplicate_kc",),
    imitates=("merged_kc", "degenerate_fit", "no_learning", "too_hard", "wheel_spinning"),
)
