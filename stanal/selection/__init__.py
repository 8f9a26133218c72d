"""What to label next, from anyone's posterior draws shaped (draws, items, classes).

The criteria are those of Cuong, Lee, Ye, Chai and Chieu, "Active learning for probabilistic
hypotheses using the maximum Gibbs error criterion" (NIPS 2013).
"""

from stanal.selection.draws import proba_from
from stanal.selection.fisher import batch_fisher
from stanal.selection.gibbs import (
    batch_max_gec,
    gibbs_error,
    max_gec,
    policy_entropy,
    policy_gibbs_error,
    set_gibbs_error,
)
from stanal.selection.influence import batch_influence
from stanal.selection.strategies import STRATEGIES, pick

__all__ = [
    "STRATEGIES",
    "batch_fisher",
    "batch_influence",
    "batch_max_gec",
    "gibbs_error",
    "max_gec",
    "pick",
    "policy_entropy",
    "policy_gibbs_error",
    "proba_from",
    "set_gibbs_error",
]
