from .model import BKT as BKT
from .report import FitWarning as FitWarning
from .tracer import Tracer as Tracer
from .tracing import Trace as Trace
