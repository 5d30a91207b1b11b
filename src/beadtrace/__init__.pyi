from .api import audit as audit
from .api import compare as compare
from .api import evaluate as evaluate
from .api import plan_trial as plan_trial
from .api import score as score
from .api import tutor_params as tutor_params
from .api import what_if as what_if
from .auditing.edits import refine as refine
from .auditing.folder import open_audit as open_audit
from .auditing.trials.sample_size import power as power
from .errors import InputError as InputError
from .logs import convert as convert
from .logs import inspect as inspect
from .logs import read as read
from .models.bkt import BKT as BKT
from .models.boosted import Boosted as Boosted
from .models.dkt import DKT as DKT
from .models.loading import load as load
from .models.logistic import AFM as AFM
from .models.logistic import DAS3H as DAS3H
from .models.logistic import IRT as IRT
from .models.logistic import PFA as PFA
from .models.logistic import BestLR as BestLR
from .models.tracer import FitWarning as FitWarning
from .models.tracer import Tracer as Tracer
from .study.analysis import study as study

__version__: str
