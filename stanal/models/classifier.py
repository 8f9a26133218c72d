"""What the two classifiers have in common: scikit-learn's conventions around a Stan fit."""

import hashlib
import os
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from stanal.engine.build import compiled
from stanal.engine.diagnostics import Diagnostics, diagnose
from stanal.engine.sampling import Draws, read_draws, sample
from stanal.errors import FitWarning, InputError
from stanal.features.vectorizers import fit_vectorizer, raw_rows, take, vectorize
from stanal.messages import listed
from stanal.models import export, inputs, saving
from stanal.models.base import StanEstimator
from stanal.models.noise import key_of
from stanal.models.posterior import Posterior, Problem, Training, spread_evenly
from stanal.models.settings import whole
from stanal.selection.checks import checked_size
from stanal.selection.gibbs import batch_max_gec, predictive_gibbs_error

DRAWS = 200
_ROWS_AT_ONCE = 10_000
MOST_NUMBERS = 20_000_000  # in the draws that `select` holds


class Classifier(ClassifierMixin, StanEstimator):
    """A subclass stores its arguments, and supplies the first three methods that follow."""

    _counts: ClassVar[bool] = False  # whether features must be whole counts
    _hurried = False  # whether the fit is only to select by
    classes: Sequence[Any] | None
    missing_label: Any
    vectorizer: Any
    domain_column: str | Sequence[str] | None

    def _pose(self, training: Training) -> Problem:
        raise NotImplementedError

    def _digest(self, problem: Problem, draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
        """From Stan's draws: the arrays to keep, and the quantities whose mixing is checked."""
        raise NotImplementedError

    def _build(self, training: Training, arrays: dict[str, np.ndarray]) -> Posterior:
        raise NotImplementedError

    def _without_stan(self, training: Training) -> tuple[dict[str, Any], Diagnostics] | None:
        """The arrays to keep and their checks, if an approximation is to stand in for Stan."""
        return None

    def _hurry(self, fixed: Collection[str]) -> None:
        """Settle for a fit that is good enough to select by, leaving the `fixed` settings."""
        self._hurried = True

    def fit(self, X: Any, y: Any, domains: Any = None) -> Self:
        """Draw the posterior. None, NaN and `missing_label` in `y` mark unlabelled rows."""
        options = self._sampler_options()
        everything = self._read(X, y, domains)
        with threadpool_limits(1):
            shortcut = self._without_stan(everything)
        if shortcut is not None:
            self._adopt(shortcut[0], (1, int(shortcut[1].ess)), {}, shortcut[1])
            return self._warned()
        problem = self._posed(everything)
        fit = sample(
            problem.program, problem.data, seed=self._training.seed, **options | problem.options
        )
        return self.from_stanfit(fit)

    def stan_problem(self, X: Any, y: Any, domains: Any = None) -> tuple[Any, dict[str, Any]]:
        """The compiled `CmdStanModel` and its data, for a run to hand to `from_stanfit`.

        The names and meanings of the variables inside are private, and may change.
        """
        problem = self._posed(self._read(X, y, domains))
        return compiled(problem.program), dict(problem.data)

    def from_stanfit(self, fit: Any) -> Self:
        """Finish fitting from a cmdstanpy result for the latest `stan_problem`."""
        problem = getattr(self, "_problem", None)
        if problem is None:
            raise InputError("Call stan_problem on this estimator first, and sample its data.")
        draws = read_draws(fit)
        if not np.all(draws.variables.get("stamp_drawn") == problem.data["stamp"]):
            raise InputError(
                "This fit is for other data or another model. Sample the data from the latest "
                "stan_problem call on this estimator."
            )
        with threadpool_limits(1):
            arrays, checked = self._digest(problem, draws)
        chains = draws.variables["stamp_drawn"].shape
        self._adopt(arrays, chains, draws.statistics, _diagnose(checked, draws))
        self.stanfit_ = fit
        return self._warned()

    def predict(self, X: Any, domains: Any = None) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X, domains).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any, domains: Any = None) -> np.ndarray:
        """Predictive probabilities, with a column for each of `classes_`."""
        return np.vstack([self._proba(*chunk) for chunk in self._chunks(X, domains)])

    def sample_proba(self, X: Any, domains: Any = None, draws: int | None = None) -> np.ndarray:
        """Probabilities under each of `draws` (200) posterior draws: (draws, items, classes)."""
        return self._proba_draws(*self._rows(X, domains), _draw_count(draws))

    def score(self, X: Any, y: Any, domains: Any = None, sample_weight: Any = None) -> float:
        """Accuracy on the labelled rows."""
        predicted, labels = self.predict(X, domains), inputs.label_array(y)
        if len(labels) != len(predicted):
            raise InputError(f"X has {len(predicted)} rows but y has {len(labels)}.")
        known = inputs.is_labelled(labels, self.missing_label)
        if not known.any():
            raise InputError("y holds no labels to score against.")
        if not set(labels[known]) & set(self.classes_):
            raise InputError(
                f"y holds {listed(set(labels[known]), 3)}, but the classes are "
                f"{listed(self.classes_)}. Give labels of the same type."
            )
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(predicted[known] == labels[known], weights=weights))

    def gibbs_error(self, X: Any, domains: Any = None) -> np.ndarray:
        """For each row, the chance that two labels drawn from the posterior differ."""
        return predictive_gibbs_error(self.predict_proba(X, domains))

    def select(
        self,
        X: Any,
        size: int,
        domains: Any = None,
        draws: int | None = None,
        memory: float | None = None,
    ) -> np.ndarray:
        """Row numbers to label next, by `batch_max_gec`. Copies of an earlier row come last."""
        size, draws = checked_size(size), _draw_count(draws)
        X, names = self._named(X, domains)
        rows = np.arange(len(names))
        rows = shortlist(rows, size, draws * len(self.classes_), lambda: self._doubts(X, names))
        X = take(X, rows)
        matrix = self._vectors(X)
        distinct = inputs.first_copies(matrix)
        proba = self._proba_draws(matrix[distinct], names[rows[distinct]], draws)
        picks = rows[distinct][batch_max_gec(proba, size, memory=memory)]
        return np.concatenate([picks, rows[~distinct]])[:size]

    def to_arviz(self, features: Sequence[str | int] | None = None) -> Any:
        """The posterior for ArviZ, with the weights of `features` (names or column numbers)."""
        check_is_fitted(self)
        return export.for_arviz(export.datasets(self, features))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `stanal.load` and `arviz.from_netcdf` open."""
        check_is_fitted(self)
        saving.save(self, Path(path))

    def _warned(self) -> Self:
        checks = self.diagnostics_
        if not (checks.trusted or (self._hurried and checks.good_enough_to_select)):
            warnings.warn(str(self.diagnostics_), FitWarning, stacklevel=4)
        return self

    def _read(self, X: Any, y: Any, domains: Any) -> Training:
        for stale in ("_posterior", "_problem", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        X, domains = self._split(X, domains)
        self.vectorizer_ = None
        if self.vectorizer is not None:
            X, y, domains = self._sampled_rows(raw_rows(self.vectorizer, X), y, domains)
            self.vectorizer_, X = fit_vectorizer(self.vectorizer, X, self._counts)
        matrix = self._matrix(X, fitting=True)
        self.classes_, codes = inputs.encode_labels(
            y, matrix.shape[0], self.classes, self.missing_label
        )
        names = self._learn_domains(domains, matrix.shape[0])
        everything = Training(matrix, codes, names, len(self.classes_), self.pooling, self._seed())
        self._training = everything.take(codes != inputs.UNLABELLED)
        return everything

    def _sampled_rows(self, X: Any, y: Any, domains: Any) -> tuple[Any, Any, Any]:
        if len(X) <= inputs.SAMPLED or getattr(self, "transductive", False):
            return X, y, domains
        codes = inputs.encode_labels(y, len(X), self.classes, self.missing_label)[1]
        names, groupings = inputs.encode_domains(domains, len(X))
        rows = inputs.rows_to_learn_from(codes != inputs.UNLABELLED, names)
        y = None if y is None else inputs.label_array(y)[rows]
        return take(X, rows), y, pd.DataFrame(names[rows], columns=groupings)

    def _posed(self, everything: Training) -> Problem:
        with threadpool_limits(1):  # rounding depends on the threads, and NUTS magnifies it
            problem = self._pose(everything)
        problem.data["stamp"] = _stamp(problem.data)
        self._problem = problem
        return problem

    def _adopt(
        self,
        arrays: dict[str, np.ndarray],
        chains: tuple[int, ...],
        statistics: dict[str, np.ndarray],
        diagnostics: Diagnostics,
    ) -> None:
        # In the layout that the model file gives back, so that both round alike.
        arrays = {name: np.asarray(values, order="C") for name, values in arrays.items()}
        self._arrays, self._chains, self._statistics = arrays, chains, statistics
        self._posterior = self._build(self._training, arrays)
        self.diagnostics_, self.stanfit_ = diagnostics, None

    def _sampler_options(self) -> dict[str, Any]:
        settings = self.get_params(deep=False)
        least = {"chains": 1, "iter_warmup": 1, "iter_sampling": 1, "max_treedepth": 1}
        options = {name: whole(name, settings[name], low) for name, low in least.items()}
        delta = settings["adapt_delta"]
        if not isinstance(delta, float) or not 0 < delta < 1:
            raise InputError(f"adapt_delta must lie between 0 and 1, not {delta!r}.")
        # The programs scale their own coordinates, so the warm-up has only a step size to find.
        return {**options, "adapt_delta": delta, "metric": "unit_e", "step_size": 0.1, "inits": 1}

    def _split(self, X: Any, domains: Any) -> tuple[Any, Any]:
        if self.domain_column is None:
            return X, domains
        if domains is not None:
            raise InputError("The domains are given twice. Drop either domains or domain_column.")
        return inputs.split_frame(X, self.domain_column)

    def _matrix(self, X: Any, fitting: bool) -> sparse.csr_array:
        if self.vectorizer is None:
            inputs.refuse_texts(X)
        checked = validate_data(
            self, X, reset=fitting, accept_sparse="csr", ensure_min_samples=int(fitting)
        )
        matrix = inputs.canonical(checked)
        if self._counts:
            inputs.require_counts(matrix)
        return matrix

    def _named(self, X: Any, domains: Any) -> tuple[Any, np.ndarray]:
        """The rows, as a matrix unless they await the vectorizer, and their domains."""
        check_is_fitted(self)
        X, domains = self._split(X, domains)
        X = self._features(X) if self.vectorizer_ is None else raw_rows(self.vectorizer_, X)
        count = X.shape[0] if self.vectorizer_ is None else len(X)
        return X, inputs.match_domains(domains, count, self._domains, self._groupings)

    def _rows(self, X: Any, domains: Any) -> tuple[sparse.csr_array, np.ndarray]:
        X, names = self._named(X, domains)
        return self._vectors(X), names

    def _chunks(self, X: Any, domains: Any) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
        """`_rows` in parts, so that the features of a large pool are never all held."""
        X, names = self._named(X, domains)
        for part in parts(len(names)):
            yield self._vectors(take(X, part)), names[part]

    def _vectors(self, X: Any) -> sparse.csr_array:
        return X if self.vectorizer_ is None else self._features(X)

    def _doubts(self, X: Any, domains: np.ndarray) -> np.ndarray:
        """Gibbs errors of what `_named` gave, and -1 for a copy of an earlier row."""
        hashes, errors = [], []
        for part in parts(len(domains)):
            matrix = self._vectors(take(X, part))
            hashes.append(inputs.row_hashes(matrix))
            errors.append(predictive_gibbs_error(self._proba(matrix, domains[part])))
        return np.where(pd.Index(np.concatenate(hashes)).duplicated(), -1, np.concatenate(errors))

    def _rough_proba(self, X: Any, domains: Any) -> np.ndarray:
        """Good enough to tell uncertain rows from the rest, and for some models much quicker."""
        rough = getattr(self._posterior, "rough_proba", self._posterior.proba)
        return rough(*self._rows(X, domains))

    def _features(self, X: Any) -> sparse.csr_array:
        if self.vectorizer_ is None:
            return self._matrix(X, fitting=False)
        if not len(X):
            return sparse.csr_array((0, self.n_features_in_))
        return self._matrix(vectorize(self.vectorizer_, X), fitting=False)

    def _was_fitted_on(self, X: Any) -> np.ndarray:
        """A mask of the rows whose features equal those of a labelled row."""
        return inputs.row_hashes(self._features(X)).isin(inputs.row_hashes(self._training.X))

    def _proba(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        proba = np.empty((X.shape[0], len(self.classes_)))
        for part in parts(X.shape[0]) if X.shape[0] else ():
            proba[part] = self._posterior.proba(X[part], domains[part])
        return proba

    def _proba_draws(self, X: sparse.csr_array, domains: np.ndarray, draws: int) -> np.ndarray:
        picked = spread_evenly(int(np.prod(self._chains)), draws)
        proba = np.empty((draws, X.shape[0], len(self.classes_)))
        for part in parts(X.shape[0]) if X.shape[0] else ():
            drawn = self._posterior.proba_draws(X[part], domains[part], picked)
            proba[:, part] = drawn.swapaxes(0, 1)
        return proba

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_posterior")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = tags.input_tags.categorical = self._counts
        tags.classifier_tags.poor_score = self._counts  # on the checks' blobs, which are no counts
        return tags


def shortlist(
    rows: np.ndarray, size: int, numbers_each: int, errors: Callable[[], np.ndarray]
) -> np.ndarray:
    """All the rows if their draws fit in memory, and otherwise the most uncertain that do."""
    room = max(MOST_NUMBERS // numbers_each, 5 * size)
    if len(rows) <= room:
        return rows
    return np.sort(rows[np.argsort(-errors(), kind="stable")[:room]])


def _diagnose(checked: dict[str, np.ndarray], draws: Draws) -> Diagnostics:
    if not checked:  # a conjugate model: its draws are exact and independent
        return Diagnostics(1.0, float(draws.variables["stamp_drawn"].size), 0, ())
    if not draws.statistics:
        problem = "Its draws come from an approximation, which cannot be checked: compare with fit."
        return Diagnostics(np.nan, np.nan, 0, (problem,))
    if not np.ptp(draws.statistics["lp"], axis=1).all() and draws.statistics["lp"].shape[1] > 1:
        return Diagnostics(
            np.nan, 1, 0, ("A chain never moved: raise iter_warmup and adapt_delta.",)
        )
    return diagnose(checked, int(draws.statistics["diverging"].sum()))


def _stamp(data: dict[str, Any]) -> int:
    """A digest that Stan hands back with its draws, short enough for six significant figures."""
    return (
        key_of(*(hashlib.sha256(np.asarray(v).tobytes()).hexdigest() for v in data.values()))
        % 10**6
    )


def _draw_count(draws: int | None) -> int:
    return DRAWS if draws is None else whole("draws", draws, 1)


def parts(rows: int) -> list[slice]:
    """Chunks of rows to work on at once; for no rows, one that is empty."""
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows or 1, _ROWS_AT_ONCE)]
