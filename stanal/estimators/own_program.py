"""The facade of a user's own Stan program."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stanal.arrays import Seed
from stanal.data.inputs import column_list
from stanal.engine.source import StanSource
from stanal.estimators.classifier import Classifier
from stanal.features.derived import PoolSettings
from stanal.features.vectorizers import Recipe
from stanal.models.own_program.contract import Contract, checked_data
from stanal.models.own_program.model import ProgramModel
from stanal.settings import whole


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

    def __init__(
        self,
        stan_file: str | os.PathLike[str],
        pooling: str = "partial",
        *,
        data: Mapping[str, object] | None = None,
        row_data: Sequence[str] | None = None,
        max_features: int | None = 500,
        neighbours: int | str = 0,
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
        self.row_data = row_data
        self.max_features = max_features
        self.neighbours = neighbours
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
