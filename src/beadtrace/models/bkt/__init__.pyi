from .model import BKT as BKT
from .model import FitWarning as FitWarning
from .tracing import Trace as Trace
