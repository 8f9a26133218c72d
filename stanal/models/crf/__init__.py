"""A Bayesian linear-chain conditional random field."""

from stanal.features.tokens import token_features
from stanal.models.crf.estimator import ChainCRF

__all__ = ["ChainCRF", "token_features"]
