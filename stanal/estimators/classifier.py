"""What the classifiers have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, chunks
from stanal.data.class_dataset import ClassDataset, ClassSchema
from stanal.data.inputs import InputSettings, RawItems, column_list, declared_classes
from stanal.data.labels import (
    class_counts,
    read_labels,
    refuse_no_answers,
)
from stanal.engine.build import CmdStanModel, compiled
from stanal.engine.diagnostics import Diagnostics
from stanal.engine.runs import StanData, StanFit
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, fit_of
from stanal.estimators.explanation import explanations, quotations_for
from stanal.estimators.export import ArvizData, datasets, for_arviz, loo
from stanal.evaluation.metrics import share_of
from stanal.evaluation.table import overlap
from stanal.features.matrices import checked_matrix
from stanal.features.vectorizers import AUTO, Recipe, raw_rows
from stanal.messages import listed, log, warn_of
from stanal.models.classifier import DRAWS, ClassFit, ClassModel
from stanal.models.model import Fit, StanProblem
from stanal.selection.classes import ExactCriteria
from stanal.selection.draws import checked_size
from stanal.selection.strategies import (
    EXACT_MAX_GEC,
    Candidates,
    select,
)
from stanal.settings import flag, whole

if TYPE_CHECKING:
    from arviz import ELPDData


class Classifier(StanEstimator):
    """The base of stanal's classifiers. A subclass stores its arguments, and makes its model."""

    needs_counts: ClassVar[bool] = False  # whether features must be whole counts
    default_recipe: ClassVar[str] = AUTO  # for texts, in the commands, a Learner and the studies
    multilabel = False
    descriptions: Mapping | None = None
    missing_label: object
    vectorizer: Recipe | None
    domain_column: str | Sequence[str] | None
    diagnostics_: Diagnostics
    _fit: ClassFit
    _posed: StanProblem[ClassFit] | None = None

    def stan_problem(
        self, X: Inputs, y: Column, domains: Column = None
    ) -> tuple[CmdStanModel, StanData]:
        """Give the compiled program and its data, for a run to hand to `from_stanfit`.

        The names and meanings of the variables inside are private, and may change.

        Parameters
        ----------
        X, y, domains : as for `fit`.

        Returns
        -------
        cmdstanpy's `CmdStanModel`, and a dict of its data.

        Examples
        --------
        >>> mine = stanal.HierarchicalLogistic(vectorizer="tfidf")
        >>> program, data = mine.stan_problem(texts, labels, domains)
        >>> data["N"]
        60
        """
        model, dataset = self._start(X, y, domains)
        assert isinstance(model, ClassModel) and isinstance(dataset, ClassDataset)  # noqa: PT018
        self._posed = model.stan_problem(dataset)
        return compiled(self._posed.program), dict(self._posed.identified_data)

    def from_stanfit(self, fit: StanFit) -> Self:
        """Finish fitting from a cmdstanpy result for the latest `stan_problem`.

        Parameters
        ----------
        fit : the result of `sample`, `pathfinder`, `laplace_sample` or `variational`.

        Returns
        -------
        The estimator itself, fitted.

        Examples
        --------
        >>> mine = stanal.HierarchicalLogistic(vectorizer="tfidf")
        >>> program, data = mine.stan_problem(texts, labels, domains)
        >>> fit = program.sample(data, chains=2, iter_warmup=200, seed=1, show_progress=False)
        >>> mine.from_stanfit(fit).diagnostics_.trusted
        True
        """
        if self._posed is None:
            raise InputError("Call stan_problem on this estimator first, and sample its data.")
        finished = self._posed.read(fit)
        warn_of(finished.fit_warning())
        return self._adopt(finished)

    def predict(self, X: Inputs, domains: Column = None) -> np.ndarray | list[list]:
        """Predict each row's class.

        Parameters
        ----------
        X : rows in the form that `fit` took.
        domains : each row's domain, which is needed after a fit on several. A name that the fit has
            not seen is a new domain.

        Returns
        -------
        An array of the most probable classes or, with `multilabel`, a list of classes for each row.

        Examples
        --------
        >>> model.predict(["A superb kettle."], ["kitchen"]).tolist()
        ['pos']
        """
        proba = self.predict_proba(X, domains)
        labels = self._fit.labels_from(proba)
        return [sorted(each) for each in labels] if self.multilabel else labels

    def predict_proba(self, X: Inputs, domains: Column = None) -> np.ndarray:
        """Give each row's predictive probabilities.

        Parameters
        ----------
        X, domains : as for `predict`.

        Returns
        -------
        An array shaped (rows, classes), with the columns in the order of `classes_`.

        Examples
        --------
        >>> model.predict_proba(texts[:5], domains[:5]).shape
        (5, 2)
        """
        rows = raw_items(self, X, domains)
        return self._fit.predict_proba(rows)

    def sample_proba(
        self, X: Inputs, domains: Column = None, draws: int | None = None
    ) -> np.ndarray:
        """Give each row's probabilities under each posterior draw.

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : how many posterior draws to use. The default is 200.

        Returns
        -------
        An array shaped (draws, rows, classes), as `stanal.selection` takes it.

        Examples
        --------
        >>> model.sample_proba(texts[:5], domains[:5], draws=100).shape
        (100, 5, 2)
        """
        rows = raw_items(self, X, domains)
        return self._fit.predictive.sample(self._fit.items(rows), _draw_count(draws))

    def score(
        self, X: Inputs, y: Column, domains: Column = None, sample_weight: Column = None
    ) -> float:
        """Score the predictions against true labels.

        Parameters
        ----------
        X, domains : as for `predict`.
        y : the true labels. Rows without one are left out.
        sample_weight : a weight for each row.

        Returns
        -------
        The accuracy or, with `multilabel`, the micro F1.

        Examples
        --------
        >>> model.score(["Superb.", "Awful."], ["pos", "neg"], ["books", "books"])
        1.0
        """
        proba = self.predict_proba(X, domains)
        predicted = self._fit.labels_from(proba)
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
        """Give, for each row, the chance that two labels drawn from the posterior differ.

        Parameters
        ----------
        X, domains : as for `predict`.

        Returns
        -------
        An array with a value for each row, which is `1 - sum(proba ** 2)` for one class a row.

        Examples
        --------
        >>> sure, unsure = model.gibbs_error(["Superb and wonderful.", "A book."], ["books"] * 2)
        >>> bool(sure < unsure)
        True
        """
        proba = self.predict_proba(X, domains)
        return self._fit.predictive.outcome.gibbs_error(proba)

    def explain(self, X: Inputs, domains: Column = None) -> pd.DataFrame:
        """Say why each row gets its prediction.

        The columns are `prediction`; the `words` that weigh most for it, and their `weights` in log
        odds; the labelled rows of that class that are most `similar`, as row numbers of the X that
        was fitted on; and `because`, which says all that in a line. A model that was loaded from a
        file quotes only those of its labelled rows that are in `X`.

        Parameters
        ----------
        X, domains : as for `predict`.

        Returns
        -------
        A data frame with those columns, and a row for each of `X`.

        Examples
        --------
        >>> model.explain(["An awful kettle."], ["kitchen"]).loc[0, "words"][0]
        'awful'
        """
        rows = raw_items(self, X, domains)
        quotations, parts = quotations_for(self._fit, rows), chunks(len(rows.domains))
        tables = [explanations(self._fit, rows.take(part), quotations)[1] for part in parts]
        return pd.concat(tables, ignore_index=True)

    def select(
        self,
        X: Inputs,
        size: int,
        domains: Column = None,
        draws: int | None = None,
        memory: float | None = None,
    ) -> np.ndarray:
        """Pick rows to label next by `batch_max_gec`. Copies of an earlier row come last.

        Parameters
        ----------
        X, domains : as for `predict`.
        size : how many rows to pick.
        draws : how many posterior draws to use. The default is 200.
        memory : about how many earlier picks each pick keeps in mind. By default it is all.

        Returns
        -------
        An array of row numbers in `X`, best first.

        Examples
        --------
        >>> len(model.select(texts[60:], 10, domains[60:]))
        10
        """
        raw, size = raw_items(self, X, domains), checked_size(size)
        fit, rng = self._fit, np.random.default_rng(0)
        candidates = Candidates(np.arange(len(raw.domains)), lambda rows: fit.items(raw.take(rows)))
        criteria = ExactCriteria(
            fit.posterior.labelled, fit.predictive, count=_draw_count(draws), memory=memory
        )
        return select(criteria, candidates, size, EXACT_MAX_GEC, rng, shuffle=False)

    def to_arviz(
        self, features: Sequence[str | int] | None = None, predictive: bool = False
    ) -> ArvizData:
        """Export the posterior. Nothing is edited, and each group's `attrs` say how it was made.

        Parameters
        ----------
        features : the names or column numbers of the features whose weights to include.
        predictive : whether to add the prior, and labels for the labelled rows that are drawn from
            it and from the posterior. That runs Stan once more.

        Returns
        -------
        ArviZ's InferenceData or, from ArviZ 1, a DataTree.

        Examples
        --------
        >>> model.to_arviz(["awful"]).posterior["weight"].dims
        ('chain', 'draw', 'domain', 'feature', 'class')
        """
        fit = fit_of(self)
        columns, names = _find_features(fit.schema, [] if features is None else features)
        groups = fit.groups(columns)
        if "observed_data" in groups and "log_likelihood" not in groups:
            log.warning(f"Warning: this fit has no log_likelihood. {_why_no_loo(fit)}")
        if predictive:
            groups |= fit.predictive_groups(columns)
        return for_arviz(datasets(groups, fit, names))

    def loo(self) -> "ELPDData":
        """Estimate how well the model predicts labels that it has not seen, by leave-one-out.

        It is `az.loo` of `to_arviz()`, but for the rows whose importance weights are all but equal.
        That is the best case, in which ArviZ cannot estimate Pareto k. Here their k is zero.

        Returns
        -------
        ArviZ's `ELPDData`, with a value for each labelled row, as `az.compare` takes it.

        Examples
        --------
        >>> import arviz as az
        >>> rival = stanal.HierarchicalNaiveBayes(vectorizer="counts").fit(texts, labels, domains)
        >>> len(az.compare({"logistic": model.loo(), "naive Bayes": rival.loo()}))
        2
        """
        fit = fit_of(self)
        if "log_likelihood" not in (groups := fit.groups(())):
            raise InputError(_why_no_loo(fit))
        return loo(datasets(groups, fit))

    def _inputs(self, **more: Any) -> InputSettings:
        """Check the arguments about rows and labels that every classifier has."""
        return InputSettings(
            vectorizer=self.vectorizer,
            counts=self.needs_counts,
            classes=declared_classes(self.classes, self.descriptions),
            descriptions=self.descriptions,
            multilabel=flag("multilabel", self.multilabel),
            missing_label=self.missing_label,
            domain_columns=column_list(self.domain_column),
            **more,
        )

    def _adopt(self, fit: Fit) -> Self:
        assert isinstance(fit, ClassFit)
        self.vectorizer_, self.n_features_in_ = fit.schema.vectorizer, fit.schema.width
        self.__dict__.pop("feature_names_in_", None)
        if fit.schema.column_names is not None:
            self.feature_names_in_ = fit.schema.column_names
        return super()._adopt(fit)


def raw_items(model: Classifier, X: Inputs, domains: Column) -> RawItems:
    """Check new rows, and put them in the form that the fit's vectorizer takes."""
    fit = fit_of(model)
    inputs = replace(fit.model.inputs, domain_columns=column_list(model.domain_column))
    X, domains, row_data, side = inputs.split_frame(X, domains, fitting=False)
    if fit.schema.side is not None and side is not None:
        fit.schema.side.check(side)
    if model.vectorizer_ is None:
        rows = checked_matrix(X, model.needs_counts, least_rows=0)
        _check_columns(model, X)
    else:
        rows = raw_rows(model.vectorizer_, X)
    return RawItems(rows, fit.domains.match(domains, rows.shape[0]), row_data, side)


def _check_columns(model: Classifier, X: Inputs) -> None:
    """Refuse a matrix whose columns are not those of the fit, in scikit-learn's words."""
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import validate_data

    fitted = type(model.kind, (BaseEstimator,), {})()  # the commands' models are no BaseEstimator
    for name in vars(model).keys() & {"n_features_in_", "feature_names_in_"}:
        setattr(fitted, name, vars(model)[name])
    validate_data(fitted, X, reset=False, skip_check_array=True)


def _draw_count(draws: int | None) -> int:
    return DRAWS if draws is None else whole("draws", draws, 1)


def _find_features(schema: ClassSchema, features: Sequence[str | int]) -> tuple[list[int], list]:
    """Give column numbers for features that are named or numbered, and the names to show."""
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


def _why_no_loo(fit: ClassFit) -> str:
    reason = fit.posterior.why_no_loo() if len(fit.posterior.observed.y) else "it has no labels"
    return (
        f"Leave-one-out would mislead, since {reason}. Score it on held-out rows, as "
        "cross_val_score does."
    )
