from .model import BKT as BKT
