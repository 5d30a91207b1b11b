from .selection import select_findings as select_findings
from .workspace import diagnose as diagnose
