"""Hierarchical naive Bayes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stanal.engine.sampling import Draws
from stanal.models.classifier import Classifier
from stanal.models.naive_bayes import problem as stan
from stanal.models.naive_bayes.posterior import NaiveBayesPosterior
from stanal.models.posterior import Posterior, Problem, Training


class HierarchicalNaiveBayes(Classifier):
    """Naive Bayes on whole counts, with each domain's words and prevalence pulled to shared ones.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : classes that `y` may not show yet.
    missing_label : a value of `y` that means unlabelled, as None and NaN do.
    vectorizer : "counts", "columns" or a scikit-learn transformer, to take raw data.
    domain_column : the column of a data frame that holds the domains, or a list of them.
    word_prior : the Dirichlet count of each word, at the top level.
    prevalence_prior : the Dirichlet count of every class, or of each, at the top level.
    kappa_prior : Pareto minimum and shape of how strongly domains share their words.
    strength_prior : Pareto minimum and shape of how strongly they share their prevalence.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy.
    random_state : a seed or a NumPy generator.
    """

    _counts = True

    def __init__(
        self,
        pooling: str = "partial",
        *,
        classes: Sequence[Any] | None = None,
        missing_label: Any = None,
        vectorizer: Any = None,
        domain_column: str | Sequence[str] | None = None,
        sharing: str = "words",
        word_prior: float = 1.0,
        prevalence_prior: float | Sequence[float] = 1.0,
        kappa_prior: tuple[float, float] = (1.0, 1.5),
        strength_prior: tuple[float, float] = (1.0, 1.5),
        chains: int = 2,
        iter_warmup: int = 100,
        iter_sampling: int = 300,
        adapt_delta: float = 0.8,
        max_treedepth: int = 10,
        random_state: Any = None,
    ) -> None:
        self.pooling = pooling
        self.classes = classes
        self.missing_label = missing_label
        self.vectorizer = vectorizer
        self.domain_column = domain_column
        self.sharing = sharing
        self.word_prior = word_prior
        self.prevalence_prior = prevalence_prior
        self.kappa_prior = kappa_prior
        self.strength_prior = strength_prior
        self.chains = chains
        self.iter_warmup = iter_warmup
        self.iter_sampling = iter_sampling
        self.adapt_delta = adapt_delta
        self.max_treedepth = max_treedepth
        self.random_state = random_state

    def _pose(self, training: Training) -> Problem:
        return stan.pose(training, self.get_params(deep=False))

    def _digest(self, problem: Problem, draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
        return stan.digest(problem, draws)

    def _build(self, training: Training, arrays: dict[str, np.ndarray]) -> Posterior:
        return NaiveBayesPosterior(training, arrays)
