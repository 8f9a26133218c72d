"""The classes that users import: stanal's own estimators and encoder, as scikit-learn's.

The commands use the classes that these extend, and so never wait for scikit-learn's import.
"""

import os
from typing import ClassVar

from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.pipeline import FeatureUnion
from sklearn.utils import Tags

from stanal.estimators.base import StanEstimator
from stanal.estimators.catalogue import read_estimator
from stanal.estimators.classifier import Classifier
from stanal.estimators.crf import Tagger
from stanal.estimators.facades import Logistic, NaiveBayes, OwnProgram
from stanal.features.embeddings import EncodedTexts
from stanal.features.transformer import Union
from stanal.features.vectorizers import Vectorizer


class _Classifier(ClassifierMixin, BaseEstimator):
    needs_counts: ClassVar[bool]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = tags.input_tags.categorical = self.needs_counts
        tags.classifier_tags.poor_score = self.needs_counts  # the checks' blobs are no counts
        return tags


class HierarchicalLogistic(Logistic, _Classifier):
    __doc__ = Logistic.__doc__


class HierarchicalNaiveBayes(NaiveBayes, _Classifier):
    __doc__ = NaiveBayes.__doc__


class StanClassifier(OwnProgram, _Classifier):
    __doc__ = OwnProgram.__doc__


class ChainCRF(Tagger, BaseEstimator):
    __doc__ = Tagger.__doc__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


class Embeddings(TransformerMixin, BaseEstimator, EncodedTexts):
    __doc__ = EncodedTexts.__doc__

    transform = EncodedTexts.transform  # `set_output` wraps only a class's own method


def load(path: str | os.PathLike[str]) -> StanEstimator:
    """Read a file written by `save` or `stanal fit`. Reading runs no code, and needs no CmdStan.

    Parameters
    ----------
    path : the model file, from this release or an earlier one.

    Returns
    -------
    The fitted estimator.

    Examples
    --------
    >>> model.save("model.nc")
    >>> stanal.load("model.nc").classes_.tolist()
    ['neg', 'pos']
    """
    kinds = HierarchicalLogistic, HierarchicalNaiveBayes, StanClassifier, ChainCRF
    estimator = read_estimator(path, kinds)
    if isinstance(estimator, Classifier):
        estimator.vectorizer = _as_given(estimator.vectorizer)
    return estimator


def _as_given(vectorizer: Vectorizer) -> Vectorizer:
    """Give a stored setting `vectorizer` in the classes that a user would have made it of."""
    if isinstance(vectorizer, EncodedTexts):
        public = Embeddings()
        public.__dict__.update(vectorizer.__dict__)
        return public
    for parts in (getattr(vectorizer, name, []) for name in ("steps", "transformer_list")):
        parts[:] = [(name, _as_given(part)) for name, part in parts]
    if isinstance(vectorizer, Union):
        return FeatureUnion(vectorizer.transformer_list, verbose_feature_names_out=False)
    return vectorizer
