"""The facade of the logistic model."""

from collections.abc import Mapping, Sequence

from stanal.arrays import Seed
from stanal.data.inputs import column_list
from stanal.data.side import SideColumns
from stanal.estimators.classifier import Classifier
from stanal.features.derived import PoolSettings
from stanal.features.vectorizers import Recipe
from stanal.models.logistic.model import METHODS, LogisticModel
from stanal.models.logistic.priors import BLOCK_PRIOR, Priors
from stanal.settings import flag, one_of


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

    def __init__(
        self,
        pooling: str = "partial",
        *,
        classes: Sequence | None = None,
        descriptions: Mapping | None = None,
        multilabel: bool = False,
        neighbours: int | str = "auto",
        embedding_width: int | None = None,
        missing_label: object = None,
        vectorizer: Recipe | None = None,
        text_column: str | None = None,
        domain_column: str | Sequence[str] | None = None,
        guess_columns: str | Sequence[str] | None = None,
        confidence_columns: str | Sequence[str] | None = None,
        predictor_columns: str | Sequence[str] | None = None,
        scale_prior: tuple[float, float] = (8.0, 0.35),
        share_prior: tuple[float, float] = (1.5, 1.0),
        block_prior: float | None = BLOCK_PRIOR,
        intercept_prior: tuple[float, float, float] = (0.5, 0.15, 1.0),
        calibrate: bool = True,
        method: str = "auto",
        chains: int = 2,
        iter_warmup: int = 100,
        iter_sampling: int = 600,
        adapt_delta: float = 0.8,
        max_treedepth: int = 10,
        random_state: Seed = None,
    ) -> None:
        self.pooling = pooling
        self.classes = classes
        self.descriptions = descriptions
        self.multilabel = multilabel
        self.neighbours = neighbours
        self.embedding_width = embedding_width
        self.missing_label = missing_label
        self.vectorizer = vectorizer
        self.text_column = text_column
        self.domain_column = domain_column
        self.guess_columns = guess_columns
        self.confidence_columns = confidence_columns
        self.predictor_columns = predictor_columns
        self.scale_prior = scale_prior
        self.share_prior = share_prior
        self.block_prior = block_prior
        self.intercept_prior = intercept_prior
        self.calibrate = calibrate
        self.method = method
        self.chains = chains
        self.iter_warmup = iter_warmup
        self.iter_sampling = iter_sampling
        self.adapt_delta = adapt_delta
        self.max_treedepth = max_treedepth
        self.random_state = random_state

    def _model(self) -> LogisticModel:
        by_block = self.block_prior is not None
        pool = PoolSettings.checked(self.neighbours, self.embedding_width, by_block)
        columns = self.guess_columns, self.confidence_columns, self.predictor_columns
        side = SideColumns(*map(column_list, columns)).checked()
        return LogisticModel(
            **self._shared_settings(),
            inputs=self._inputs(pool=pool, text_column=self.text_column, side=side),
            priors=Priors.checked(
                self.scale_prior, self.share_prior, self.block_prior, self.intercept_prior
            ),
            method=one_of("method", self.method, METHODS),
            calibrate=flag("calibrate", self.calibrate),
        )
