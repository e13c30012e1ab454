"""From an engine and parameters to a fitted model, in plain Python over the backends' passes.

Start reading at `fit.py`. Nothing here names a model: it asks the state's geometry and rule.
"""

from softmeans.solver.diagnosis import CollapseWarning
from softmeans.solver.fit import fit, select
from softmeans.solver.online import partial_fit
from softmeans.solver.predict import predict, predict_all, score
from softmeans.solver.selection import verdict
from softmeans.solver.validity import validity

__all__ = [
    "CollapseWarning",
    "fit",
    "partial_fit",
    "predict",
    "predict_all",
    "score",
    "select",
    "validity",
    "verdict",
]
