"""The facades of the three classifiers: the logistic model, naive Bayes and a user's program."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, Seed
from stanal.data.domains import cell_names, read_domains
from stanal.data.inputs import SideColumns, column_list
from stanal.data.items import UNLABELLED
from stanal.engine.build import StanSource
from stanal.errors import InputError
from stanal.estimators.base import fit_of
from stanal.estimators.classifier import Classifier
from stanal.features.pool import PoolSettings
from stanal.features.vectorizers import Recipe
from stanal.models.logistic.model import METHODS, LogisticModel
from stanal.models.logistic.terms import BLOCK_PRIOR
from stanal.models.logistic.terms import Priors as LogisticPriors
from stanal.models.naive_bayes.counts import Priors as CountPriors
from stanal.models.naive_bayes.model import NUTS_RUN, SHARINGS, NaiveBayesModel
from stanal.models.naive_bayes.transductive import TransductivePosterior
from stanal.models.own_program.contract import Contract, checked_data
from stanal.models.own_program.model import ProgramModel
from stanal.selection.classes import SampledLabelCriteria
from stanal.selection.draws import checked_size
from stanal.selection.strategies import EXACT_MAX_GEC, Candidates, select
from stanal.settings import flag, fraction, one_of, positive, positives, whole

# ------------------------------------------------------------------------------------------------
# The facade of the logistic model.


@dataclass(eq=False, repr=False)
class Logistic(Classifier):
    """Logistic regression whose weights are shared ones plus each domain's own.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : classes that `y` may not show yet.
    descriptions : for each class, a text or a list of texts that say what it means. They declare
        the classes, and the model predicts from them with no label.
    multilabel : whether a row has any number of classes. Each entry of `y` is then a collection of
        them: an empty one means none, and None means unlabelled.
    neighbours : how many tie each row to the rows given to `fit`, or 0 for none. "auto" is 10 for
        a pool of 200 texts or more.
    embedding_width : how many of the first features are an embedding, where the rest are words.
        By default the vectorizer tells, or else the columns that nearly every row fills.
    missing_label : a value of `y` that means unlabelled, as None and NaN do, or a list of them.
    vectorizer : a recipe such as "auto" or "tfidf", or a transformer, to take raw data. It is
        "auto" for a frame of texts whose columns the next arguments name.
    text_column : the column of a data frame that holds the texts. By default it is "text".
    domain_column : the column that holds the domains, or a list of them.
    guess_columns : columns of classes from a language model, a rule or an older classifier. They
        are evidence, and never labels. "p_*" names a column of probabilities for each class.
    confidence_columns : for the guess of the same position, a number that says how sure it is.
    predictor_columns : columns of numbers, dates or categories that predict beside the text.
    scale_prior : the median and the log standard deviation of the lognormal prior on the
        standard deviation of a typical logit.
    share_prior : Dirichlet counts of the shared term and of each grouping in that variance.
    block_prior : the Dirichlet count of each block of features (embeddings, words and the pool) in
        that variance. With None, embeddings and words are one block.
    intercept_prior : the shared intercept's scale, and then the two numbers of the lognormal prior
        of the domains' intercept scale. Both scales are fractions of the logits'.
    calibrate : whether to rescale the logits by factors that leave-one-out predictions choose.
        With False, predictions are the posterior's own.
    method : "nuts", "approximate", or "auto": NUTS unless it would take many minutes.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy.
    random_state : a seed or a NumPy generator.

    Examples
    --------
    >>> meanings = {"pos": "excellent, wonderful, superb", "neg": "awful, poor, flimsy"}
    >>> described = stanal.HierarchicalLogistic(vectorizer="tfidf", descriptions=meanings)
    >>> described.fit(texts, None).predict(["A wonderful kettle."]).tolist()
    ['pos']
    """

    kind = "HierarchicalLogistic"

    pooling: str = "partial"
    _: KW_ONLY
    classes: Sequence | None = None
    descriptions: Mapping | None = None
    multilabel: bool = False
    neighbours: int | str = "auto"
    embedding_width: int | None = None
    missing_label: object = None
    vectorizer: Recipe | None = None
    text_column: str | None = None
    domain_column: str | Sequence[str] | None = None
    guess_columns: str | Sequence[str] | None = None
    confidence_columns: str | Sequence[str] | None = None
    predictor_columns: str | Sequence[str] | None = None
    scale_prior: tuple[float, float] = (8.0, 0.35)
    share_prior: tuple[float, float] = (1.5, 1.0)
    block_prior: float | None = BLOCK_PRIOR
    intercept_prior: tuple[float, float, float] = (0.5, 0.15, 1.0)
    calibrate: bool = True
    method: str = "auto"
    chains: int = 2
    iter_warmup: int = 100
    iter_sampling: int = 600
    adapt_delta: float = 0.8
    max_treedepth: int = 10
    random_state: Seed = None

    def _model(self) -> LogisticModel:
        by_block = self.block_prior is not None
        pool = PoolSettings.checked(self.neighbours, self.embedding_width, by_block)
        columns = self.guess_columns, self.confidence_columns, self.predictor_columns
        side = SideColumns(*map(column_list, columns)).checked()
        return LogisticModel(
            **self._shared_settings(),
            inputs=self._inputs(pool=pool, text_column=self.text_column, side=side),
            priors=LogisticPriors.checked(
                self.scale_prior, self.share_prior, self.block_prior, self.intercept_prior
            ),
            method=one_of("method", self.method, METHODS),
            calibrate=flag("calibrate", self.calibrate),
        )


# ------------------------------------------------------------------------------------------------
# The facade of naive Bayes. X=None asks about the rows of a transductive fit.


@dataclass(eq=False, repr=False)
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

    pooling: str = "partial"
    _: KW_ONLY
    classes: Sequence | None = None
    descriptions: Mapping | None = None
    missing_label: object = None
    vectorizer: Recipe | None = None
    domain_column: str | Sequence[str] | None = None
    sharing: str = "auto"
    transductive: bool = False
    unlabelled_weight: float = 1.0
    word_prior: float | None = None
    background: float | None = None
    prevalence_prior: float | Sequence[float] = 1.0
    kappa_prior: tuple[float, float] | None = None
    strength_prior: tuple[float, float] = (1.0, 1.5)
    shared_scale_prior: tuple[float, float] = (0.4, 0.5)
    domain_scale_prior: tuple[float, float] = (0.1, 0.5)
    calibrate: bool | None = None
    chains: int | None = None
    iter_warmup: int | None = None
    iter_sampling: int | None = None
    adapt_delta: float = 0.8
    max_treedepth: int = 10
    random_state: Seed = None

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
        priors = CountPriors(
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


# ------------------------------------------------------------------------------------------------
# The facade of a user's own Stan program.


@dataclass(eq=False, repr=False)
class OwnProgram(Classifier):
    """A classifier that your own Stan program defines.

    The program takes some of the data `N`, `K`, `V`, `D`, `X`, `y`, `domain`, `start`, `stop`,
    `centre` and `spread`. It gives `weight` and `intercept`, so that the logits of a row `x` of
    domain `d` are `x * weight[d] + intercept[d]`. Or it takes the rows to predict, as `N_new`,
    `X_new` and `domain_new`, and gives their class probabilities as `proba`. It may give `log_lik`.

    Parameters
    ----------
    stan_file : its path. One such as "reference/logistic.stan" names a program that comes with
        stanal; the others are heavy_tailed, naive_bayes, ordinal and noisy_labels.
    pooling : "partial" hands it the domains, "complete" hands it all rows as one domain, and
        "none" runs it on each domain alone.
    data : any further data that it declares, by name, which have no value for each row.
    row_data : columns of a data frame X, which reach it under their names as vectors of length `N`,
        in the order of its own rows.
    max_features : how many features it is given, the commonest first. None gives it all.
    neighbours : how many tie each row to the pool, whose block then follows the other features. It
        is as for `HierarchicalLogistic`, but 0 by default.
    classes : classes that `y` may not show yet. If all are named, `class_rank` has their order.
    missing_label : a value of `y` that means unlabelled, as None and NaN do, or a list of them.
    vectorizer : a recipe such as "tfidf" or "counts", or a transformer, to take raw data.
    domain_column : the column of a data frame that holds the domains, or a list of them.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy.
    random_state : a seed or a NumPy generator.

    Examples
    --------
    >>> mine = stanal.StanClassifier("reference/logistic.stan", vectorizer="counts", random_state=0)
    >>> mine.fit(texts, labels).predict(["A superb kettle."]).tolist()
    ['pos']
    """

    kind = "StanClassifier"

    default_recipe = "tfidf"  # a program samples every weight, and its priors are the user's

    stan_file: str | os.PathLike[str]
    pooling: str = "partial"
    _: KW_ONLY
    data: Mapping[str, object] | None = None
    row_data: Sequence[str] | None = None
    max_features: int | None = 500
    neighbours: int | str = 0
    classes: Sequence | None = None
    missing_label: object = None
    vectorizer: Recipe | None = None
    domain_column: str | Sequence[str] | None = None
    chains: int = 2
    iter_warmup: int = 200
    iter_sampling: int = 1000
    adapt_delta: float = 0.8
    max_treedepth: int = 10
    random_state: Seed = None

    def _model(self) -> ProgramModel:
        source, columns = StanSource.read(self.stan_file), column_list(self.row_data)
        contract = Contract(source, checked_data(self.data), tuple(map(str, columns)))
        return replace(self._stored_model(), contract=contract)

    def _stored_model(self) -> ProgramModel:
        pool, most = PoolSettings.checked(self.neighbours, None, False), self.max_features
        return ProgramModel(
            **self._shared_settings(),
            inputs=self._inputs(pool=pool, row_columns=column_list(self.row_data)),
            contract=None,
            max_features=None if most is None else whole("max_features", most, 1),
        )
