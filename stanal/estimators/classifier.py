"""What the classifiers have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from stanal.arrays import Column, Inputs, chunks, take
from stanal.cores import one_ahead, one_thread
from stanal.engine.build import CmdStanModel, compiled
from stanal.engine.diagnostics import Diagnostics
from stanal.engine.runs import StanData, StanFit
from stanal.errors import InputError
from stanal.estimators import storage
from stanal.estimators.base import StanEstimator, draw_seed
from stanal.estimators.class_dataset import ClassDataset, ClassSchema, split_domains
from stanal.estimators.class_labels import (
    class_codes,
    class_counts,
    find_classes,
    read_labels,
    refuse_no_answers,
    set_codes,
    sets_from,
)
from stanal.estimators.dataset import Dataset
from stanal.estimators.descriptions import declared_classes
from stanal.estimators.explanation import COLUMNS, Explainer, quotations_in
from stanal.estimators.inference_data import ArvizData, for_arviz, named_groups, predictive_groups
from stanal.evaluation.class_sets import overlap
from stanal.evaluation.metrics import share_of
from stanal.features.matrices import checked_matrix
from stanal.features.ngrams import NgramVectorizer
from stanal.features.vectorizers import RawRows, Recipe, raw_rows, reads_tables, words_to_try
from stanal.formats.model_file import Contents
from stanal.messages import listed, log, progress, quietly, warn_of
from stanal.models.class_posterior import DRAWS, ClassPosterior
from stanal.models.domains import POOLINGS
from stanal.models.items import UNLABELLED, Items, Training, is_labelled
from stanal.models.settings import FULL, Effort, one_of, whole
from stanal.models.stan_problem import StanProblem
from stanal.selection.checks import checked_size
from stanal.selection.shortlist import filled_up, room_for, shortlist

_EXPLAINED_AT_ONCE = 500  # rows


class Classifier(ClassifierMixin, StanEstimator):
    """A subclass stores its arguments, and hands the first two methods on to its model."""

    needs_counts: ClassVar[bool] = False  # whether features must be whole counts
    multilabel = False
    descriptions: Mapping | None
    missing_label: object
    vectorizer: Recipe | None
    domain_column: str | Sequence[str] | None

    schema_: ClassSchema
    posterior_: ClassPosterior
    diagnostics_: Diagnostics
    _posed: tuple[ClassSchema, StanProblem[ClassPosterior]] | None = None
    _quotations: Mapping[str, str] = {}  # of the labelled texts. They are never saved or pickled.

    @abstractmethod
    def _infer(self, training: Training, effort: Effort) -> ClassPosterior: ...

    @abstractmethod
    def _pose(self, training: Training) -> StanProblem[ClassPosterior]: ...

    def stan_problem(
        self, X: Inputs, y: Column, domains: Column = None
    ) -> tuple[CmdStanModel, StanData]:
        """The compiled `CmdStanModel` and its data, for a run to hand to `from_stanfit`.

        The names and meanings of the variables inside are private, and may change.

        Parameters
        ----------
        X, y, domains : as for `fit`.
        """
        dataset = self._start(X, y, domains)
        schema, training = self._training(dataset, dataset.labels, FULL, None)
        with one_thread():
            problem = self._pose(training)
        self._posed = schema, problem
        return compiled(problem.program), dict(problem.stamped_data)

    def from_stanfit(self, fit: StanFit) -> Self:
        """Finish fitting from a cmdstanpy result for the latest `stan_problem`.

        Parameters
        ----------
        fit : the result of `sample`, `pathfinder`, `laplace_sample` or `variational`.
        """
        if self._posed is None:
            raise InputError("Call stan_problem on this estimator first, and sample its data.")
        schema, problem = self._posed
        warn_of(self._set_fit(schema, problem.read(fit)).posterior_.trouble(FULL))
        return self

    def predict(self, X: Inputs, domains: Column = None) -> np.ndarray | list[list]:
        """The most probable class of each row; with `multilabel`, a list of those it may have.

        Parameters
        ----------
        X : rows in the form that `fit` took.
        domains : each row's domain, which is needed after a fit on several. A name that the fit has
            not seen is a new domain.
        """
        labels = self.labels_from(self.predict_proba(X, domains))
        return [sorted(each) for each in labels] if self.multilabel else labels

    def predict_proba(self, X: Inputs, domains: Column = None) -> np.ndarray:
        """Predictive probabilities, with a column for each of `classes_`.

        Parameters
        ----------
        X, domains : as for `predict`.
        """
        return np.vstack([self.posterior_.predict(items) for items in self.in_chunks(X, domains)])

    def sample_proba(
        self, X: Inputs, domains: Column = None, draws: int | None = None
    ) -> np.ndarray:
        """Probabilities under each posterior draw, shaped (draws, items, classes).

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : how many posterior draws to use. The default is 200.
        """
        rows, items_of = self._new_rows(X, domains)
        return self.posterior_.sample(items_of(rows), _draw_count(draws))

    def score(
        self, X: Inputs, y: Column, domains: Column = None, sample_weight: Column = None
    ) -> float:
        """Accuracy on the labelled rows or, with `multilabel`, micro F1.

        Parameters
        ----------
        X, domains : as for `predict`.
        y : the true labels. Rows without one are left out.
        sample_weight : a weight for each row.
        """
        predicted = self.labels_from(self.predict_proba(X, domains))
        labels = read_labels(y, len(predicted), self.missing_label, self.multilabel)
        refuse_no_answers(labels, self.classes_)
        known = pd.notna(labels)
        if not known.any():
            raise InputError("y holds no labels to score against.")
        seen = set(class_counts(labels[known]))
        if seen and not seen & set(self.classes_):
            raise InputError(
                f"y holds {listed(seen, 3)}, but the classes are {listed(self.classes_)}. Give "
                "labels of the same type."
            )
        weights = np.ones(len(known)) if sample_weight is None else np.asarray(sample_weight)
        if self.multilabel:
            return float(share_of(*overlap(labels[known], predicted[known]) @ weights[known]))
        return float(np.average(predicted[known] == labels[known], weights=weights[known]))

    def gibbs_error(self, X: Inputs, domains: Column = None) -> np.ndarray:
        """For each row, the chance that two labels drawn from the posterior differ.

        Parameters
        ----------
        X, domains : as for `predict`.
        """
        proba = self.predict_proba(X, domains)
        return self.posterior_.outcome.gibbs_error(proba)

    def explain(self, X: Inputs, domains: Column = None) -> pd.DataFrame:
        """Why each row gets its prediction.

        The columns are `prediction`; the `words` that weigh most for it, and their `weights` in log
        odds; the labelled rows of that class that are most `similar`, as row numbers of the X that
        was fitted on; and `because`, which says all that in a line. A model that was loaded from a
        file quotes only those of its labelled rows that are in `X`.

        Parameters
        ----------
        X, domains : as for `predict`.
        """
        raw, names = self._checked(X, domains)
        are_texts = self.vectorizer_ is not None and not reads_tables(self.vectorizer_)
        quotations = {**self._quotations, **quotations_in(raw if are_texts else (), self.schema_)}
        explainer = Explainer(self.schema_, self.posterior_, self._items, quotations)
        found: list[tuple] = []
        for part in chunks(len(names), _EXPLAINED_AT_ONCE) if len(names) else ():
            some = take(raw, part)
            with quietly(silent=True):
                found += explainer.explain(
                    self._items(some, names[part]), some if are_texts else None
                )
        return pd.DataFrame(found, columns=COLUMNS)

    def select(
        self,
        X: Inputs,
        size: int,
        domains: Column = None,
        draws: int | None = None,
        memory: float | None = None,
    ) -> np.ndarray:
        """Row numbers to label next, by `batch_max_gec`. Copies of an earlier row come last.

        Parameters
        ----------
        X, domains : as for `predict`.
        size : how many rows to pick.
        draws : how many posterior draws to use. The default is 200.
        memory : about how many earlier picks each pick keeps in mind. By default it is all.
        """
        size, draws = checked_size(size), _draw_count(draws)
        candidates, items_of = self._new_rows(X, domains)
        posterior, room = self.posterior_, room_for(draws * len(self.classes_))
        rows, items = shortlist(
            candidates, size, room, items_of, posterior.gibbs_error, posterior.labelled.pooling
        )
        picks = posterior.outcome.batch_max_gec(posterior.sample(items, draws), size, memory=memory)
        return filled_up(rows[picks], candidates, size)

    def to_arviz(
        self, features: Sequence[str | int] | None = None, predictive: bool = False
    ) -> ArvizData:
        """The posterior, as ArviZ's InferenceData or DataTree.

        Parameters
        ----------
        features : the names or column numbers of the features whose weights to include.
        predictive : whether to add the prior, and labels for the labelled rows that are drawn from
            it and from the posterior. That runs Stan once more.
        """
        check_is_fitted(self)
        columns, names = _find_features(self.schema_, [] if features is None else features)
        posterior, domains = self.posterior_, self.known_domains_
        groups = posterior.variables(domains.names, columns)
        if "observed_data" in groups and "log_likelihood" not in groups:
            log.warning(
                f"Warning: this fit has no log_likelihood, since az.loo would mislead: "
                f"{posterior.why_no_loo()}. Score it on held-out rows, as cross_val_score does."
            )
        if predictive:
            groups |= predictive_groups(posterior, self.prior(), domains.names, columns)
        return for_arviz(named_groups(groups, self.classes_, domains, names))

    # What follows is for the rest of stanal, and is no part of the public interface.

    def read(self, X: Inputs, y: Column, domains: Column, by_content: bool = False) -> ClassDataset:
        return ClassDataset(X, y, domains, self._reading_settings(), self.needs_counts, by_content)

    def labels_from(self, proba: np.ndarray) -> np.ndarray:
        """The class, or the frozenset of classes, that each row of probabilities predicts."""
        if self.multilabel:
            return sets_from(self.posterior_.decided(proba), self.classes_)
        return self.classes_[proba.argmax(axis=1)]

    def name_examples(self, ids: np.ndarray) -> None:
        """Have explanations call the labelled rows by these names, one for each row of the fit."""
        named = tuple(each._replace(name=ids[each.row]) for each in self.schema_.examples)
        self.schema_ = self.schema_._replace(examples=named)

    def prior(self) -> ClassPosterior:
        """The same model on the same labelled rows, without their labels."""
        rows = self.posterior_.labelled
        if not len(self.posterior_.observed.y):
            return self.posterior_
        y = rows.y.copy()
        y[: len(self.posterior_.observed.y)] = UNLABELLED
        blind = rows._replace(y=y, numbers=None, descriptions=None)
        with quietly():
            return self._infer_prior(blind)

    def learn(
        self,
        dataset: Dataset,
        labels: np.ndarray,
        effort: Effort = FULL,
        hidden: np.ndarray | None = None,
    ) -> Self:
        schema, training = self._training(dataset, labels, effort, hidden)
        texts = () if dataset.texts is None else (dataset.texts[e.row] for e in schema.examples)
        self._quotations = quotations_in(texts, schema)
        return self._set_fit(schema, self._infer(training, effort))

    def restore(self, contents: Contents) -> Self:
        return self._set_fit(*storage.unpack_classifier(contents))

    def in_chunks(self, X: Inputs, domains: Column) -> Iterator[Items]:
        """New rows in parts, so that the features of a large pool are never all held."""
        rows, items_of = self._new_rows(X, domains)
        # Other vectorizers may be tied to this thread, or too slow to wait for after Ctrl-C.
        each = one_ahead if isinstance(self.vectorizer_, NgramVectorizer) else map
        with progress(len(rows), "rows predicted") as advance:
            for items in each(items_of, [rows[part] for part in chunks(len(rows))]):
                yield items
                advance(items.size)

    def _reading_settings(self) -> dict[str, object]:
        return self.get_params(deep=False)

    def _infer_prior(self, unlabelled: Training) -> ClassPosterior:
        return self._infer(unlabelled, FULL)

    def _training(
        self, dataset: Dataset, labels: np.ndarray, effort: Effort, hidden: np.ndarray | None
    ) -> tuple[ClassSchema, Training]:
        assert isinstance(dataset, ClassDataset)
        pooling = one_of(vars(self), "pooling", POOLINGS)
        classes = find_classes(labels, declared_classes(vars(self)), stand_ins=effort.quick)
        y = (set_codes if dataset.multilabel else class_codes)(labels, classes)
        if hidden is not None:
            y[hidden] = UNLABELLED
        if not effort.quick:
            dataset = dataset.without_private_words(is_labelled(y))
        rows, seed = dataset.rows_to_fit(is_labelled(y)), draw_seed(self.random_state)
        if not effort.quick:  # a whole fit is the user's to keep, so its rows are in their order
            rows = np.sort(rows)
        X, domains, _ = dataset.items(rows)
        layout, descriptions = dataset.layout(classes), dataset.description_counts(classes)
        training = Training(
            X, y[rows], domains, len(classes), pooling, seed, rows, layout, descriptions
        )
        schema = dataset.schema(classes)
        if not effort.quick:
            words = words_to_try(schema.vectorizer, dataset.texts)
            schema = schema._replace(words=words, examples=dataset.examples(rows[training.known]))
        return schema, training

    def _set_fit(self, schema: ClassSchema, posterior: ClassPosterior) -> Self:
        self.schema_, self.vectorizer_ = schema, schema.vectorizer
        self.n_features_in_ = schema.width
        self.__dict__.pop("feature_names_in_", None)
        if schema.column_names is not None:
            self.feature_names_in_ = schema.column_names
        return self._set_shared_attributes(posterior, schema.classes, schema.domains)

    def _packed(self) -> Contents:
        return storage.pack_classifier(self.schema_, self.posterior_)

    def _new_rows(
        self, X: Inputs, domains: Column
    ) -> tuple[np.ndarray, Callable[[np.ndarray], Items]]:
        """Their numbers, and a function that makes the items of any of them."""
        raw, names = self._checked(X, domains)
        return np.arange(len(names)), lambda rows: self._items(take(raw, rows), names[rows])

    def _checked(self, X: Inputs, domains: Column) -> tuple[RawRows, np.ndarray]:
        """New rows as the vectorizer takes them, and the names of their domains."""
        check_is_fitted(self)
        X, domains = split_domains(X, domains, self.domain_column)
        if self.vectorizer_ is None:
            rows = checked_matrix(X, self.needs_counts, least_rows=0)
            validate_data(self, X, reset=False, skip_check_array=True)
        else:
            rows = raw_rows(self.vectorizer_, X)
        return rows, self.known_domains_.match(domains, rows.shape[0])

    def _items(self, rows: RawRows, domains: np.ndarray) -> Items:
        if not len(domains):
            rows = sparse.csr_array((0, self.n_features_in_))
        elif self.vectorizer_ is not None:
            rows = checked_matrix(self.vectorizer_.transform(rows), self.needs_counts)
        return Items(self.schema_.extended(rows), domains)

    def __getstate__(self) -> dict[str, object]:
        return {name: v for name, v in super().__getstate__().items() if name != "_quotations"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = tags.input_tags.categorical = self.needs_counts
        tags.classifier_tags.poor_score = self.needs_counts  # the checks' blobs are no counts
        return tags


def _draw_count(draws: int | None) -> int:
    return DRAWS if draws is None else whole("draws", draws, 1)


def _find_features(schema: ClassSchema, features: Sequence[str | int]) -> tuple[list[int], list]:
    """Column numbers for features given by name or number, and the names to show for them."""
    asked = [features] if isinstance(features, str) else list(features)
    names = schema.feature_names if asked else None
    index = {} if names is None else {name: column for column, name in enumerate(names)}
    columns = [index.get(f, -1) if isinstance(f, str) else f for f in asked]
    valid = range(schema.width)
    if unknown := [f for f, column in zip(asked, columns, strict=True) if column not in valid]:
        examples = "" if names is None else f"names such as {listed(names[:3])}, or "
        raise InputError(
            f"The model has no feature {listed(unknown)}. "
            f"Use {examples}column numbers from 0 to {valid[-1]}."
        )
    distinct = list(dict.fromkeys(map(int, columns)))
    return distinct, distinct if names is None else names[distinct].tolist()
