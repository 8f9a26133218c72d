"""Bayesian text classification across domains, and what to label next."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stanal.errors import FitWarning, InputError, StanError

if TYPE_CHECKING:
    from stanal.features.embeddings import Embeddings
    from stanal.features.tokens import token_features
    from stanal.files.sentences import read_conll
    from stanal.models.crf import ChainCRF
    from stanal.models.loading import load
    from stanal.models.logistic import HierarchicalLogistic
    from stanal.models.naive_bayes import HierarchicalNaiveBayes

__version__ = "0.1.0"
__all__ = [
    "ChainCRF",
    "Embeddings",
    "FitWarning",
    "HierarchicalLogistic",
    "HierarchicalNaiveBayes",
    "InputError",
    "StanError",
    "load",
    "read_conll",
    "token_features",
]

# Imported on first use, so that `stanal --help` and `stanal.selection` start at once.
_HOMES = {
    "ChainCRF": "stanal.models.crf",
    "Embeddings": "stanal.features.embeddings",
    "HierarchicalLogistic": "stanal.models.logistic",
    "HierarchicalNaiveBayes": "stanal.models.naive_bayes",
    "load": "stanal.models.loading",
    "read_conll": "stanal.files.sentences",
    "token_features": "stanal.features.tokens",
}
_MODULES = ("evaluation", "plots", "selection", "studies")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in _MODULES:
        return import_module(f"stanal.{name}")
    raise AttributeError(f"module 'stanal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
