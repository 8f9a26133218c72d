"""The estimator, which chooses between NUTS and the approximation."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from stanal.engine.diagnostics import Diagnostics
from stanal.engine.sampling import Draws
from stanal.errors import InputError
from stanal.messages import listed, log
from stanal.models.classifier import Classifier
from stanal.models.logistic import problem as stan
from stanal.models.logistic.approximation import DRAWS, approximate
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.posterior import Posterior, Problem, Training

_METHODS = ("auto", "nuts", "approximate")
_MOST_WORK, _MOST_WORK_TO_SELECT = 4e6, 1.2e6  # multiplications in a gradient, for "auto"
_SHORT_RUN = {"iter_warmup": 40, "iter_sampling": 150}


class HierarchicalLogistic(Classifier):
    """Logistic regression whose weights are shared ones plus each domain's own.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : classes that `y` may not show yet.
    missing_label : a value of `y` that means unlabelled, as None and NaN do.
    vectorizer : a recipe such as "tfidf" or "embeddings", or a transformer, to take raw data.
    domain_column : the column of a data frame that holds the domains, or a list of them.
    scale_prior : median and log-scale deviation of the standard deviation of a typical logit.
    share_prior : Dirichlet counts of the shared term and of each grouping in that variance.
    intercept_prior : the shared intercept's scale, then the median and log-scale deviation of
        the domains' intercept scale. Both scales are fractions of the logits'.
    calibrate : correct the posterior's underconfidence by leave-one-out predictions.
    method : "nuts", "approximate", or "auto": NUTS unless it would take many minutes.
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
        share_prior: tuple[float, float] = (6.0, 1.5),
        intercept_prior: tuple[float, float, float] = (0.5, 0.1, 0.75),
        calibrate: bool = True,
        method: str = "auto",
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
        self.method = method
        self.chains = chains
        self.iter_warmup = iter_warmup
        self.iter_sampling = iter_sampling
        self.adapt_delta = adapt_delta
        self.max_treedepth = max_treedepth
        self.random_state = random_state

    def _hurry(self, fixed: Collection[str]) -> None:
        super()._hurry(fixed)
        self.set_params(**{name: n for name, n in _SHORT_RUN.items() if name not in fixed})

    def _without_stan(self, training: Training) -> tuple[dict[str, Any], Diagnostics] | None:
        if self.method not in _METHODS:
            raise InputError(f"method must be one of {listed(_METHODS)}, not {self.method!r}.")
        labels, groupings = len(self._training.y), training.domains.shape[1]
        terms = 1 + groupings * (self.pooling == "partial")
        cells = 1 if self.pooling == "complete" else len(self.domains_) + 1
        columns = min(labels * -(-terms // 2), training.X.shape[1] * cells)
        # Each coefficient also costs about as much as a hundred multiplications, and each label's
        # draws take memory however few the features are.
        work = (labels + 100) * max(columns, min(labels, 400)) * (training.classes - 1)
        most = _MOST_WORK_TO_SELECT if self._hurried else _MOST_WORK
        if self.method == "nuts" or not labels or (self.method == "auto" and work < most):
            return None
        if self.method == "auto":
            log.info(
                f"With {labels:,} labels and {training.classes} classes NUTS would be slow, so a "
                "normal approximation takes over. Set method=nuts to insist on NUTS."
            )
        arrays, converged = approximate(training, self.get_params(deep=False))
        problems = () if converged else ("The search did not converge: set method=nuts.",)
        return arrays, Diagnostics(np.nan, DRAWS, 0, problems, approximate=True)

    def _pose(self, training: Training) -> Problem:
        return stan.pose(training, self.get_params(deep=False))

    def _digest(self, problem: Problem, draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
        return stan.digest(problem, draws)

    def _build(self, training: Training, arrays: dict[str, np.ndarray]) -> Posterior:
        return LogisticPosterior(training, arrays)
