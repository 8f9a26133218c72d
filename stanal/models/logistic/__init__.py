"""Hierarchical logistic regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stanal.engine.sampling import Draws
from stanal.models.classifier import Classifier
from stanal.models.logistic import problem as stan
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.posterior import Posterior, Problem, Training


class HierarchicalLogistic(Classifier):
    """Logistic regression whose weights are shared ones plus each domain's own.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : classes that `y` may not show yet.
    missing_label : a value of `y` that means unlabelled, as None and NaN do.
    vectorizer : "tfidf", "counts", "columns" or a scikit-learn transformer, to take raw data.
    domain_column : the column of a data frame that holds the domains, or a list of them.
    scale_prior : median and log-scale deviation of the standard deviation of a typical logit.
    share_prior : Dirichlet counts of the shared term and of each grouping in that variance.
    intercept_prior : the shared intercept's scale, then the median and log-scale deviation of
        the domains' intercept scale. Both scales are fractions of the logits'.
    calibrate : correct the posterior's underconfidence by leave-one-out predictions.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy.
    random_state : a seed or a NumPy generator.
    """

    def __init__(
        self,
        pooling: str = "partial",
        *,
        classes: Sequence[Any] | None = None,
        missing_label: Any = None,
        vectorizer: Any = None,
        domain_column: str | Sequence[str] | None = None,
        scale_prior: tuple[float, float] = (8.0, 0.35),
        share_prior: tuple[float, float] = (2.0, 2.0),
        intercept_prior: tuple[float, float, float] = (0.5, 0.1, 0.75),
        calibrate: bool = True,
        chains: int = 2,
        iter_warmup: int = 100,
        iter_sampling: int = 600,
        adapt_delta: float = 0.8,
        max_treedepth: int = 10,
        random_state: Any = None,
    ) -> None:
        self.pooling = pooling
        self.classes = classes
        self.missing_label = missing_label
        self.vectorizer = vectorizer
        self.domain_column = domain_column
        self.scale_prior = scale_prior
        self.share_prior = share_prior
        self.intercept_prior = intercept_prior
        self.calibrate = calibrate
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
        return LogisticPosterior(training, arrays)
