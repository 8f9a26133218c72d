"""The estimator, which hands each fit to one of three variants."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stanal.engine.diagnostics import Diagnostics
from stanal.engine.sampling import Draws
from stanal.errors import InputError
from stanal.models import inputs
from stanal.models.classifier import Classifier
from stanal.models.naive_bayes import rows as stored
from stanal.models.naive_bayes.contrast import problem as contrast
from stanal.models.naive_bayes.contrast.posterior import ContrastPosterior
from stanal.models.naive_bayes.settings import read_settings
from stanal.models.naive_bayes.shared_words import problem as shared_words
from stanal.models.naive_bayes.shared_words.posterior import WordsPosterior
from stanal.models.naive_bayes.transductive import problem as transductive
from stanal.models.naive_bayes.transductive.chains import check_chains
from stanal.models.naive_bayes.transductive.picks import pick_by_labels
from stanal.models.naive_bayes.transductive.posterior import TransductivePosterior
from stanal.models.posterior import Posterior, Problem, Training, spread_evenly
from stanal.models.settings import whole
from stanal.selection.checks import checked_size

_VARIANTS = {"naive_bayes": shared_words, "contrast": contrast, "transductive": transductive}
_NUTS_RUN = {"chains": 2, "iter_warmup": 100, "iter_sampling": 300}


class HierarchicalNaiveBayes(Classifier):
    """Naive Bayes on whole counts, with each domain pulled to what the domains share.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : classes that `y` may not show yet.
    missing_label : a value of `y` that means unlabelled, as None and NaN do.
    vectorizer : "counts", "columns" or a scikit-learn transformer, to take raw data.
    domain_column : the column of a data frame that holds the domains, or a list of them.
    sharing : "contrast" shares how the classes differ, and "words" each class's word
        probabilities. "auto" is "contrast" for partial pooling of domains, unless `transductive`,
        `word_prior` or `kappa_prior` is set, and otherwise "words".
    transductive : sample the missing labels, and learn from those rows too. Pass None as `X` to
        ask about the rows given to `fit`.
    unlabelled_weight : what an unlabelled row then counts for, above 0 and up to 1.
    word_prior : the mean Dirichlet count of a word, at the top level. None suits it to the data.
    background : the share of that prior which follows the word frequencies of all rows, labelled
        or not. With "contrast", those rows' share in each domain's background.
    prevalence_prior : the Dirichlet count of every class, or of each, at the top level.
    kappa_prior : Pareto minimum and shape of how strongly domains share words. None is (1, 1.5).
    strength_prior : Pareto minimum and shape of how strongly they share their prevalence.
    shared_scale_prior, domain_scale_prior : median and log-scale deviation of the size of the
        shared contrast, and of each domain's departure from it.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy. With
        `transductive`, an iteration is a Gibbs sweep. None suits the run to the variant.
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
        sharing: str = "auto",
        transductive: bool = False,
        unlabelled_weight: float = 1.0,
        word_prior: float | None = None,
        background: float | None = None,
        prevalence_prior: float | Sequence[float] = 1.0,
        kappa_prior: tuple[float, float] | None = None,
        strength_prior: tuple[float, float] = (1.0, 1.5),
        shared_scale_prior: tuple[float, float] = (0.4, 0.5),
        domain_scale_prior: tuple[float, float] = (0.1, 0.5),
        chains: int | None = None,
        iter_warmup: int | None = None,
        iter_sampling: int | None = None,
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
        self.transductive = transductive
        self.unlabelled_weight = unlabelled_weight
        self.word_prior = word_prior
        self.background = background
        self.prevalence_prior = prevalence_prior
        self.kappa_prior = kappa_prior
        self.strength_prior = strength_prior
        self.shared_scale_prior = shared_scale_prior
        self.domain_scale_prior = domain_scale_prior
        self.chains = chains
        self.iter_warmup = iter_warmup
        self.iter_sampling = iter_sampling
        self.adapt_delta = adapt_delta
        self.max_treedepth = max_treedepth
        self.random_state = random_state

    @property
    def label_draws_(self) -> np.ndarray:
        """Sampled labels of the rows given to a transductive `fit`, shaped (draws, rows)."""
        return self.classes_[self._sampled(AttributeError).label_draws()]

    @property
    def transduction_(self) -> np.ndarray:
        """The most often sampled label of each row given to a transductive `fit`."""
        return self.classes_[self._sampled(AttributeError).membership.argmax(axis=1)]

    def predict_proba(self, X: Any, domains: Any = None) -> np.ndarray:
        """Predictive probabilities, with a column for each of `classes_`.

        For X=None, how often each row given to a transductive `fit` was drawn in each class.
        """
        if X is None:
            return self._sampled().membership.copy()
        return super().predict_proba(X, domains)

    def sample_proba(self, X: Any, domains: Any = None, draws: int | None = None) -> np.ndarray:
        """Probabilities under each of `draws` (200) posterior draws: (draws, items, classes).

        For X=None, the label vectors of a transductive `fit` as ones and zeros: all by default.
        """
        if X is None:
            return np.eye(len(self.classes_))[self._label_draws(draws)]
        return super().sample_proba(X, domains, draws)

    def select(
        self,
        X: Any,
        size: int,
        domains: Any = None,
        draws: int | None = None,
        memory: float | None = None,
    ) -> np.ndarray:
        """Row numbers to label next, by `batch_max_gec`. Copies of an earlier row come last.

        For X=None, unlabelled rows of a transductive `fit`. `domains` may then name one of them.
        """
        if X is not None:
            return super().select(X, size, domains, draws, memory)
        everything = self._sampled().everything
        wanted = everything.y == inputs.UNLABELLED
        if domains is not None and np.ndim(domains) == 0:
            name = inputs.encode_domains([domains], 1)[0][0, 0]
            if name not in self.domains_:
                raise InputError(f"The fit has no domain {name!r}. Name one of domains_.")
            wanted &= inputs.cell_names(everything.domains) == name
        return self._select_among(np.flatnonzero(wanted), size, draws, memory)

    def _select_among(
        self, rows: np.ndarray, size: int, draws: int | None = None, memory: float | None = None
    ) -> np.ndarray:
        """Some of these rows of a transductive fit. Copies, of labelled rows too, come last."""
        posterior, size = self._sampled(), checked_size(size)
        hashes = inputs.row_hashes(posterior.everything.X[rows])
        copies = hashes.duplicated() | hashes.isin(inputs.row_hashes(self._training.X))
        fresh = rows[~copies]
        fresh = fresh[np.argsort(posterior.margins(fresh), kind="stable")]
        picks = pick_by_labels(self._label_draws(draws)[:, fresh], size, memory)
        return np.concatenate([fresh[picks], rows[copies]])[:size]

    def _proba_counting_once(self, X: Any, domains: Any = None) -> np.ndarray:
        """As `predict_proba`, but a transductive fit's unlabelled rows get their sampled shares."""
        if not isinstance(self._posterior, TransductivePosterior):
            return self.predict_proba(X, domains)
        posterior, (matrix, names) = self._posterior, self._rows(X, domains)
        own = posterior.find(matrix, names)
        proba = posterior.membership[own]
        proba[own < 0] = self._proba(matrix[own < 0], names[own < 0])
        return proba

    def _label_draws(self, draws: int | None) -> np.ndarray:
        labels = self._sampled().label_draws()
        if draws is None:
            return labels
        return labels[spread_evenly(len(labels), whole("draws", draws, 1))]

    def _sampled(self, error: type[Exception] = InputError) -> TransductivePosterior:
        check_is_fitted(self)
        if not isinstance(self._posterior, TransductivePosterior):
            raise error(
                "Only a transductive fit keeps its rows and their labels. "
                "Pass the rows as X, or fit with transductive=True."
            )
        return self._posterior

    def _sampler_options(self) -> dict[str, Any]:
        filled = copy.copy(self)
        for name, default in _NUTS_RUN.items():
            if getattr(self, name) is None:
                setattr(filled, name, default)
        return Classifier._sampler_options(filled)

    def _pose(self, training: Training) -> Problem:
        settings = read_settings(self.get_params(deep=False), training, self._hurried)
        return _VARIANTS[settings.program].pose(training, settings)

    def _digest(self, problem: Problem, draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
        return _VARIANTS[problem.program].digest(problem, draws)

    def _build(self, training: Training, arrays: dict[str, np.ndarray]) -> Posterior:
        # In the order that a model file gives them, since sums round differently in another.
        arrays = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
        if "label_draws" in arrays:
            return TransductivePosterior(stored.restore(arrays, training, self._domains), arrays)
        if "exponent" in arrays:
            if "background" not in arrays:
                return ContrastPosterior(training, arrays)
            return ContrastPosterior(
                training, arrays, stored.restore(arrays, training, self._domains)
            )
        return WordsPosterior(training, arrays)

    def _adopt(
        self,
        arrays: dict[str, np.ndarray],
        chains: tuple[int, ...],
        statistics: dict[str, np.ndarray],
        diagnostics: Diagnostics,
    ) -> None:
        if "label_draws" in arrays:  # each of Stan's iterations was a chain
            chains, diagnostics = arrays["label_draws"].shape[:2], check_chains(arrays)
        super()._adopt(arrays, chains, statistics, diagnostics)
