"""The facade of naive Bayes. X=None asks about the rows of a transductive fit."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, Seed
from stanal.data.domains import cell_names, read_domains
from stanal.data.items import UNLABELLED
from stanal.errors import InputError
from stanal.estimators.base import fit_of
from stanal.estimators.classifier import Classifier
from stanal.features.vectorizers import Recipe
from stanal.models.naive_bayes.counts import Priors
from stanal.models.naive_bayes.model import NUTS_RUN, SHARINGS, NaiveBayesModel
from stanal.models.naive_bayes.transductive import TransductivePosterior
from stanal.selection.classes import SampledLabelCriteria
from stanal.selection.draws import checked_size
from stanal.selection.strategies import EXACT_MAX_GEC, Candidates, select
from stanal.settings import flag, fraction, one_of, positive, positives, whole


class NaiveBayes(Classifier):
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
    prevalence_prior : the Dirichlet count of every class at the top level, or a list with one for
        each, in the sorted order of `classes_`.
    kappa_prior : Pareto minimum and shape of how strongly domains share words. None is (1, 1.5).
    strength_prior : Pareto minimum and shape of how strongly they share their prevalence.
    shared_scale_prior, domain_scale_prior : the median and the log standard deviation of the
        size of the shared contrast, and of each domain's departure from it.
    calibrate : whether to temper the words' evidence by factors that held-out labels choose. None
        does, unless `sharing="words"`, `word_prior`, `kappa_prior` or `transductive` asks for a
        textbook model.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy. With
        `transductive`, an iteration is a Gibbs sweep. None suits the run to the variant.
    random_state : a seed or a NumPy generator.

    Examples
    --------
    >>> bayes = stanal.HierarchicalNaiveBayes(vectorizer="counts", random_state=0)
    >>> bayes.fit(texts, labels, domains).predict(["A superb kettle."], ["kitchen"]).tolist()
    ['pos']
    """

    kind = "HierarchicalNaiveBayes"
    needs_counts: ClassVar[bool] = True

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
        calibrate: bool | None = None,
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
        self.calibrate = calibrate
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
        """Give each row's predictive probabilities.

        For X=None, it is how often each row of a transductive `fit` was drawn in each class.

        Parameters
        ----------
        X, domains : as for `predict`.

        Returns
        -------
        An array shaped (rows, classes), with the columns in the order of `classes_`.

        Examples
        --------
        >>> bayes = stanal.HierarchicalNaiveBayes(vectorizer="counts", transductive=True)
        >>> bayes.fit(texts, labels).predict_proba(None).shape
        (300, 2)
        """
        if X is None:
            return self._transductive().membership[self._own_rows].copy()
        return super().predict_proba(X, domains)

    def sample_proba(
        self, X: "Inputs | None", domains: Column = None, draws: int | None = None
    ) -> np.ndarray:
        """Give each row's probabilities under each posterior draw.

        For X=None, they are the label draws of a transductive `fit`, as ones and zeros, and by
        default all of them.

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : how many posterior draws to use. The default is 200.

        Returns
        -------
        An array shaped (draws, rows, classes).

        Examples
        --------
        >>> bayes = stanal.HierarchicalNaiveBayes(vectorizer="counts", transductive=True)
        >>> bayes.fit(texts, labels).sample_proba(None, draws=50).shape
        (50, 300, 2)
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
        """Pick rows to label next by `batch_max_gec`. Copies of an earlier row come last.

        For X=None, it picks among the unlabelled rows of a transductive `fit`. `domains` may then
        name the one domain to pick from.

        Parameters
        ----------
        X, domains : as for `predict`.
        size : how many rows to pick.
        draws : how many posterior draws to use. The default is 200.
        memory : about how many earlier picks each pick keeps in mind. By default it is all.

        Returns
        -------
        An array of row numbers, best first.

        Examples
        --------
        >>> bayes = stanal.HierarchicalNaiveBayes(vectorizer="counts", transductive=True)
        >>> bayes.fit(texts, labels).select(None, 5).shape
        (5,)
        """
        if X is not None:
            return super().select(X, size, domains, draws, memory)
        everything = (posterior := self._transductive()).everything
        wanted = everything.y == UNLABELLED
        if domains is not None and np.ndim(domains) == 0:
            name = read_domains([domains], 1).cells[0]
            if name not in self.domains_:
                raise InputError(f"The fit has no domain {name!r}. Name one of domains_.")
            wanted &= cell_names(everything.domains) == name
        criteria = SampledLabelCriteria(
            labelled=posterior.labelled,
            predictive=posterior,
            count=_count_or_all(draws),
            memory=memory,
        )
        candidates = Candidates(np.flatnonzero(wanted), everything.items.take)
        rng = np.random.default_rng(0)
        return select(criteria, candidates, checked_size(size), EXACT_MAX_GEC, rng, shuffle=False)

    @property
    def _own_rows(self) -> slice:
        """Those of a transductive fit's rows that were given to `fit`."""
        return slice(-self._fit.posterior.description_rows or None)

    def _model(self) -> NaiveBayesModel:
        transductive = flag("transductive", self.transductive)
        word, kappa, background = self.word_prior, self.kappa_prior, self.background
        priors = Priors(
            word=None if word is None else positive("word_prior", word),
            background=None if background is None else fraction("background", background),
            prevalence=_in_class_order(self.prevalence_prior),
            kappa=None if kappa is None else positives("kappa_prior", kappa, 2),
            strength=positives("strength_prior", self.strength_prior, 2),
            shared_scale=positives("shared_scale_prior", self.shared_scale_prior, 2),
            domain_scale=positives("domain_scale_prior", self.domain_scale_prior, 2),
        )
        return NaiveBayesModel(
            **self._shared_settings(**NUTS_RUN),
            inputs=self._inputs(every_row=transductive),
            priors=priors,
            sharing=one_of("sharing", self.sharing, SHARINGS),
            transductive=transductive,
            unlabelled_weight=fraction("unlabelled_weight", self.unlabelled_weight),
            calibrate=None if self.calibrate is None else flag("calibrate", self.calibrate),
        )

    def _transductive(self, error: type[Exception] = InputError) -> TransductivePosterior:
        if not isinstance(posterior := fit_of(self).posterior, TransductivePosterior):
            raise error(
                "Only a transductive fit keeps its rows and their labels. "
                "Pass the rows as X, or fit with transductive=True."
            )
        return posterior


def _count_or_all(draws: int | None) -> int | None:
    return None if draws is None else whole("draws", draws, 1)


def _in_class_order(counts: float | Sequence[float]) -> float | Sequence[float]:
    """Refuse counts by name, which would be taken by their places."""
    is_unsorted = isinstance(counts, pd.Series) and not counts.index.is_monotonic_increasing
    if is_unsorted or isinstance(counts, Mapping):
        raise InputError(
            "prevalence_prior goes by the sorted order of the classes, and not by their names. "
            "Give a list in that order, such as pd.Series(counts).sort_index().tolist()."
        )
    return counts
