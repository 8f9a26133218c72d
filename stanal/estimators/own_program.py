"""The facade of a user's own Stan program."""

import os
from collections.abc import Mapping, Sequence
from typing import Self

from sklearn.base import clone

from stanal.arrays import Seed
from stanal.engine.source import StanSource
from stanal.errors import InputError
from stanal.estimators.classifier import Classifier
from stanal.features.vectorizers import Recipe
from stanal.models.class_posterior import ClassPosterior
from stanal.models.items import Training
from stanal.models.own_program.contract import check_declarations
from stanal.models.own_program.inference import infer, pose
from stanal.models.own_program.posterior import LinearPosterior
from stanal.models.settings import Effort
from stanal.models.stan_problem import StanProblem

_PLAIN = {"descriptions": None, "neighbours": 0, "block_prior": None, "embedding_width": None}


class StanClassifier(Classifier):
    """A classifier that your own Stan program defines.

    The program takes some of the data `N`, `K`, `V`, `D`, `X`, `y`, `domain`, `start`, `stop`,
    `centre` and `spread`. It gives `weight` and `intercept`, so that the logits of a row `x` of
    domain `d` are `x * weight[d] + intercept[d]`.

    Parameters
    ----------
    stan_file : its path. "reference/logistic.stan", "reference/heavy_tailed.stan" and
        "reference/naive_bayes.stan" name the programs that come with stanal.
    pooling : "partial" hands it the domains, "complete" hands it all rows as one domain, and
        "none" runs it on each domain alone.
    data : any further data that it declares, by name.
    max_features : how many features it is given, the commonest first. None gives it all.
    classes : classes that `y` may not show yet.
    missing_label : a value of `y` that means unlabelled, as None and NaN do, or a list of them.
    vectorizer : a recipe such as "tfidf" or "counts", or a transformer, to take raw data.
    domain_column : the column of a data frame that holds the domains, or a list of them.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy.
    random_state : a seed or a NumPy generator.
    """

    descriptions = None

    def __init__(
        self,
        stan_file: str | os.PathLike[str] | StanSource,
        pooling: str = "partial",
        *,
        data: Mapping[str, object] | None = None,
        max_features: int | None = 500,
        classes: Sequence | None = None,
        missing_label: object = None,
        vectorizer: Recipe | None = None,
        domain_column: str | Sequence[str] | None = None,
        chains: int = 2,
        iter_warmup: int = 200,
        iter_sampling: int = 1000,
        adapt_delta: float = 0.8,
        max_treedepth: int = 10,
        random_state: Seed = None,
    ) -> None:
        self.stan_file = stan_file
        self.pooling = pooling
        self.data = data
        self.max_features = max_features
        self.classes = classes
        self.missing_label = missing_label
        self.vectorizer = vectorizer
        self.domain_column = domain_column
        self.chains = chains
        self.iter_warmup = iter_warmup
        self.iter_sampling = iter_sampling
        self.adapt_delta = adapt_delta
        self.max_treedepth = max_treedepth
        self.random_state = random_state

    # What follows is for the rest of stanal, and is no part of the public interface.

    def checked(self) -> Self:
        """A copy that holds the program's text, once its declarations are found to be right."""
        source = StanSource.read(self.stan_file)
        check_declarations(source, self.data)
        return clone(self).set_params(stan_file=source)

    def _infer(self, training: Training, effort: Effort) -> ClassPosterior:
        return infer(training, self._settings_for(effort))

    def _pose(self, training: Training) -> StanProblem[ClassPosterior]:
        return pose(training, self.get_params(deep=False))

    def _reading_settings(self) -> dict[str, object]:
        return super()._reading_settings() | _PLAIN

    def _infer_prior(self, unlabelled: Training) -> ClassPosterior:
        """The program as it was fitted, whatever has become of its file."""
        assert isinstance(self.posterior_, LinearPosterior)
        if self.posterior_.source is None:
            raise InputError(
                "Draws from the prior need the program, and a model file does not hold it. "
                "Fit the model again."
            )
        settings = self.get_params(deep=False) | {"stan_file": self.posterior_.source}
        return infer(unlabelled, settings, self.posterior_.arrays["features"])
