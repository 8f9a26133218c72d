"""The facade of naive Bayes. X=None asks about the rows of a transductive fit."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from stanal.arrays import Column, Inputs, Seed
from stanal.errors import InputError
from stanal.estimators.classifier import Classifier
from stanal.features.vectorizers import Recipe
from stanal.models.class_posterior import ClassPosterior
from stanal.models.domains import cell_names, read_domains
from stanal.models.items import UNLABELLED, Training
from stanal.models.naive_bayes.inference import infer, pose
from stanal.models.naive_bayes.settings import choose_program
from stanal.models.naive_bayes.transductive import TransductivePosterior
from stanal.models.settings import FULL, Effort, whole
from stanal.models.stan_problem import StanProblem
from stanal.selection.checks import checked_size


class HierarchicalNaiveBayes(Classifier):
    """Naive Bayes on whole counts, with each domain pulled to what the domains share.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : classes that `y` may not show yet.
    descriptions : for each class, a text or a list of texts with its words. They declare the
        classes, and the model predicts from them with no label.
    missing_label : a value of `y` that means unlabelled, as None and NaN do, or a list of them.
    vectorizer : "counts", "plain-counts", "columns" or a transformer, to take raw data.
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

    needs_counts = True

    def __init__(
        self,
        pooling: str = "partial",
        *,
        classes: Sequence | None = None,
        descriptions: Mapping | None = None,
        missing_label: object = None,
        vectorizer: Recipe | None = None,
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
        random_state: Seed = None,
    ) -> None:
        self.pooling = pooling
        self.classes = classes
        self.descriptions = descriptions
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
        return self.classes_[self._transductive(AttributeError).label_draws()[:, self._own_rows]]

    @property
    def transduction_(self) -> np.ndarray:
        """The most often sampled label of each row given to a transductive `fit`."""
        membership = self._transductive(AttributeError).membership[self._own_rows]
        return self.classes_[membership.argmax(axis=1)]

    def predict_proba(self, X: "Inputs | None", domains: Column = None) -> np.ndarray:
        """Predictive probabilities, with a column for each of `classes_`.

        For X=None, how often each row given to a transductive `fit` was drawn in each class.

        Parameters
        ----------
        X, domains : as for `predict`.
        """
        if X is None:
            return self._transductive().membership[self._own_rows].copy()
        return super().predict_proba(X, domains)

    def sample_proba(
        self, X: "Inputs | None", domains: Column = None, draws: int | None = None
    ) -> np.ndarray:
        """Probabilities under each of `draws` (200) posterior draws: (draws, items, classes).

        For X=None, the label vectors of a transductive `fit` as ones and zeros: all by default.

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : how many posterior draws to use. The default is 200.
        """
        if X is None:
            labels = self._transductive().label_draws(_count_or_all(draws))
            return np.eye(len(self.classes_))[labels[:, self._own_rows]]
        return super().sample_proba(X, domains, draws)

    def select(
        self,
        X: "Inputs | None",
        size: int,
        domains: Column = None,
        draws: int | None = None,
        memory: float | None = None,
    ) -> np.ndarray:
        """Row numbers to label next, by `batch_max_gec`. Copies of an earlier row come last.

        For X=None, unlabelled rows of a transductive `fit`. `domains` may then name one of them.

        Parameters
        ----------
        X, domains : as for `predict`.
        size : how many rows to pick.
        draws : how many posterior draws to use. The default is 200.
        memory : about how many earlier picks each pick keeps in mind. By default it is all.
        """
        if X is not None:
            return super().select(X, size, domains, draws, memory)
        everything = self._transductive().everything
        wanted = everything.y == UNLABELLED
        if domains is not None and np.ndim(domains) == 0:
            name = read_domains([domains], 1).cells[0]
            if name not in self.domains_:
                raise InputError(f"The fit has no domain {name!r}. Name one of domains_.")
            wanted &= cell_names(everything.domains) == name
        items, count = everything.items.take(wanted), _count_or_all(draws)
        picks = self._transductive().pick_by_labels(items, checked_size(size), count, memory)
        return np.flatnonzero(wanted)[picks]

    def for_every_pooling(self) -> Self:
        program = choose_program(self.get_params(deep=False), hierarchical=True)
        return clone(self).set_params(sharing="contrast" if program == "contrast" else "words")

    @property
    def _own_rows(self) -> slice:
        """Of a transductive fit's rows, those that were given to `fit`."""
        return slice(-self.posterior_.description_rows or None)

    def _infer(self, training: Training, effort: Effort) -> ClassPosterior:
        return infer(training, self.get_params(deep=False), effort)

    def _pose(self, training: Training) -> StanProblem[ClassPosterior]:
        return pose(training, self.get_params(deep=False))

    def _infer_prior(self, unlabelled: Training) -> ClassPosterior:
        """With no labels, a transductive fit would still learn from the texts' clusters."""
        settings = self.get_params(deep=False)
        if self.transductive:
            settings |= {"transductive": False, "unlabelled_weight": 1.0, "sharing": "words"}
            settings |= dict.fromkeys(["chains", "iter_warmup", "iter_sampling"])
        return infer(unlabelled, settings, FULL)

    def _transductive(self, error: type[Exception] = InputError) -> TransductivePosterior:
        check_is_fitted(self)
        if not isinstance(self.posterior_, TransductivePosterior):
            raise error(
                "Only a transductive fit keeps its rows and their labels. "
                "Pass the rows as X, or fit with transductive=True."
            )
        return self.posterior_


def _count_or_all(draws: int | None) -> int | None:
    return None if draws is None else whole("draws", draws, 1)
