"""Bayesian text classification across domains, and what to label next."""

from importlib import import_module
from typing import TYPE_CHECKING

from stanal.errors import FitWarning, InputError, StanError

if TYPE_CHECKING:
    from stanal.engine.build import compile_stan
    from stanal.estimators.catalogue import load
    from stanal.estimators.crf import ChainCRF
    from stanal.estimators.logistic import HierarchicalLogistic
    from stanal.estimators.naive_bayes import HierarchicalNaiveBayes
    from stanal.estimators.own_program import StanClassifier
    from stanal.estimators.shares import class_shares
    from stanal.features.embeddings import Embeddings
    from stanal.features.tokens import token_features
    from stanal.files.sentences import read_conll
    from stanal.labelling.learner import Learner

__version__ = "0.1.0"
__all__ = [
    "ChainCRF",
    "Embeddings",
    "FitWarning",
    "HierarchicalLogistic",
    "HierarchicalNaiveBayes",
    "InputError",
    "Learner",
    "StanClassifier",
    "StanError",
    "class_shares",
    "compile_stan",
    "load",
    "read_conll",
    "token_features",
]

# Imported on first use, so that `stanal --help` and `stanal.selection` start at once.
_HOMES = {
    "ChainCRF": "stanal.estimators.crf",
    "Embeddings": "stanal.features.embeddings",
    "HierarchicalLogistic": "stanal.estimators.logistic",
    "HierarchicalNaiveBayes": "stanal.estimators.naive_bayes",
    "Learner": "stanal.labelling.learner",
    "StanClassifier": "stanal.estimators.own_program",
    "class_shares": "stanal.estimators.shares",
    "compile_stan": "stanal.engine.build",
    "load": "stanal.estimators.catalogue",
    "read_conll": "stanal.files.sentences",
    "token_features": "stanal.features.tokens",
}
_MODULES = ("evaluation", "plots", "selection", "studies")


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in _MODULES:
        return import_module(f"stanal.{name}")
    raise AttributeError(f"module 'stanal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
