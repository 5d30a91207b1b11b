from .portfolio_findings import conclude as conclude
from .registry import DETECTORS as DETECTORS
from .selection import select_findings as select_findings
from .workspace import diagnose as diagnose
