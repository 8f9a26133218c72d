"""What all classifiers do alike: code the labels, fit a posterior, and read new rows for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeVar

import numpy as np
from scipy import sparse

from stanal.arrays import Column, Inputs, chunks, chunks_in_memory, in_c_order, spread_evenly
from stanal.cores import one_ahead, one_thread
from stanal.data.class_dataset import ClassDataset, ClassSchema
from stanal.data.domains import Domains, cell_names
from stanal.data.inputs import InputSettings, RawItems
from stanal.data.items import UNLABELLED, Items, Outcome, Training, is_labelled
from stanal.data.labels import class_codes, find_classes, set_codes, sets_from
from stanal.engine.diagnostics import Diagnostics
from stanal.engine.runs import StanFit
from stanal.features.matrices import checked_matrix
from stanal.features.vectorizers import words_to_try
from stanal.features.words import NgramVectorizer
from stanal.messages import progress, quietly
from stanal.models.model import (
    FULL,
    Effort,
    Fit,
    Group,
    Groups,
    Model,
    Provenance,
    Sampling,
    StanProblem,
    Variable,
    sampler_group,
)

# ------------------------------------------------------------------------------------------------
# What a classifier predicts by: a posterior, or a `Calibrated` one.
#
# Classes are known here only by their numbers. Nothing here ever changes, and nothing selects.

DRAWS = 200  # that are given when no number is asked for


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictive(ABC):
    """A predictive distribution of rows' labels, with draws that say which rows go together."""

    threshold: float = 0.5  # the probability above which a class of a set is predicted

    @property
    @abstractmethod
    def posterior(self) -> "ClassPosterior":
        """The posterior of the parameters, which no calibration changes."""

    @abstractmethod
    def proba(self, items: Items) -> np.ndarray:
        """Give the predictive probabilities of a chunk of items, shaped (items, classes)."""

    @abstractmethod
    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        """Give their probabilities under the picked draws, shaped (items, draws, classes)."""

    @abstractmethod
    def log_likelihood(self) -> np.ndarray:
        """Give each label's log probability given its text, for `az.loo`: (draws, rows)."""

    def rough_proba(self, items: Items) -> np.ndarray:
        """Give probabilities that are quick to find, and tell uncertain rows from the rest."""
        return self.predict(items)

    def factors_by_name(self) -> dict[str, float | np.ndarray]:
        """Give the factors of the calibration, if there is one."""
        return {}

    @property
    def outcome(self) -> Outcome:
        return self.posterior.labelled.outcome

    def predict(self, items: Items) -> np.ndarray:
        """Give the predictive probabilities of any number of items."""
        if not items.size:
            return np.empty((0, self.outcome.classes))
        return np.vstack([self.proba(items.take(part)) for part in chunks(items.size)])

    def sample(self, items: Items, draws: int | None = None) -> np.ndarray:
        """Give probabilities under draws from all along the chains: (draws, items, classes)."""
        picked = spread_evenly(self.posterior.sampling.size, draws or DRAWS)
        proba = np.empty((len(picked), items.size, self.outcome.classes))
        for part in chunks(items.size) if items.size else ():
            proba[:, part] = self.proba_draws(items.take(part), picked).swapaxes(0, 1)
        return proba

    def decided(self, proba: np.ndarray) -> np.ndarray:
        """Give a mask of the classes to predict, from predictive probabilities."""
        return self.outcome.decided(proba, self.threshold)

    def replicates(self, items: Items, rng: np.random.Generator) -> Variable:
        """Draw a label for each item under each draw."""
        draws, outcome = self.posterior.sampling.size, self.outcome
        parts = chunks_in_memory(items.size, draws * outcome.classes)
        labels = [outcome.drawn(self.sample(items.take(part), draws), rng) for part in parts]
        return self.posterior.by_chain(Variable(outcome.label_dims, np.hstack(labels)))


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPosterior(Predictive):
    """A classifier's posterior. It predicts as its model does, with nothing added."""

    labelled: Training
    sampling: Sampling
    description_trust: np.ndarray | None = None  # from 0 to 1 for each class, if any is described
    description_rows: int = 0  # how many of the last labelled rows stand for descriptions

    @abstractmethod
    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        """Give draws of the hyperparameters, and of these domains' intercepts or prevalences."""

    @abstractmethod
    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        """Give draws of these features' parameters, in these domains and in all."""

    @abstractmethod
    def mean_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """Give what each feature adds to the mean logits, shaped (domains, features, classes)."""

    @abstractmethod
    def pull(self, domains: np.ndarray) -> np.ndarray:
        """Give each domain's pull to the shared model, from 0 to 1, shaped (draws, domains)."""

    @abstractmethod
    def provenance(self) -> Provenance:
        """Say how the draws of the parameters were made."""

    @abstractmethod
    def log_likelihood_provenance(self) -> Provenance:
        """Say how `log_likelihood` is made."""

    @abstractmethod
    def to_record(self) -> dict[str, np.ndarray]:
        """Give its arrays by the names that a model file has for them."""

    def __post_init__(self) -> None:
        in_c_order(self)

    @property
    def posterior(self) -> Self:
        return self

    @property
    def observed(self) -> Training:
        """The user's labelled rows, without any that stand for descriptions."""
        return self.labelled.take(np.arange(len(self.labelled.y) - self.description_rows))

    @property
    def has_weights(self) -> bool:
        """Whether the logits are linear in the features, so that those have weights."""
        return True

    def why_no_loo(self) -> str:
        """Say why leave-one-out would not be sound, or nothing if it would be."""
        return ""

    def block_fractions(self) -> np.ndarray | None:
        """Give each block's mean fraction of the logits' variance, if the model learns that."""
        return None

    def recognised(self, items: Items) -> Items:
        """Give the items with the numbers of those that it was fitted on, if that matters to it."""
        return items

    def logit_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """Give draws of `mean_weights` as plots show it: (draws, domains, features, classes)."""
        return self.weights(features, domains)["weight"].values

    def hyperparameters(self, domains: np.ndarray) -> dict[str, Variable]:
        """Give the parameters that sum a fit up, which are those of no one domain."""
        return {name: v for name, v in self.parameters(domains).items() if "domain" not in v.dims}

    def group(self, domains: np.ndarray, features: Sequence[int]) -> Group:
        """Give these domains' parameters and these features' weights, by chain, for ArviZ."""
        variables = self.parameters(domains)
        if (trust := self.description_trust) is not None:
            repeated = np.tile(trust, (self.sampling.size, 1))
            variables["description_trust"] = Variable(("description",), repeated, is_point=True)
        if len(features):
            variables |= self.weights(np.array(features), domains)
        return Group({n: self.by_chain(each) for n, each in variables.items()}, self.provenance())

    def by_chain(self, variable: Variable) -> Variable:
        """Split a variable's first axis, which is of all the draws, into chain and draw."""
        values = variable.values.reshape(*self.sampling.shape, *variable.values.shape[1:])
        return variable._replace(dims=("chain", "draw", *variable.dims), values=values)


# ------------------------------------------------------------------------------------------------
# What all classifiers do alike: code the labels, fit a posterior, and read new rows for it.

Made = TypeVar("Made")
_FEWEST_ROWS, _MOST_ROWS = 100, 1000  # unlabelled ones, on which the threshold of sets is found


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassModel(Model["ClassFit"]):
    """A model of rows' classes. Each kind supplies `infer` and `pose`."""

    inputs: InputSettings

    @abstractmethod
    def infer(self, training: Training, effort: Effort) -> Predictive:
        """Find the posterior, and calibrate it if the settings say so."""

    @abstractmethod
    def pose(self, training: Training) -> StanProblem[Predictive]:
        """Give the Stan problem that a full fit by Stan would solve, for a user to run."""

    @abstractmethod
    def draw_prior(self, unlabelled: Training, fitted: ClassPosterior) -> ClassPosterior:
        """Draw from the prior, on the rows of a fit whose labels have been taken away."""

    def read(self, X: Inputs, y: Column, domains: Column, by_content: bool = False) -> ClassDataset:
        return ClassDataset(X, y, domains, self.inputs, by_content)

    def fit(
        self,
        dataset: ClassDataset,
        labels: np.ndarray,
        effort: Effort = FULL,
        hidden: np.ndarray | None = None,
    ) -> "ClassFit":
        training, finish = self._prepare(dataset, labels, effort, hidden)
        return finish(self.infer(training, effort))

    def stan_problem(self, dataset: ClassDataset) -> StanProblem["ClassFit"]:
        """Give the Stan problem of a full fit on a dataset's own labels."""
        training, finish = self._prepare(dataset, dataset.labels, FULL, None)
        with one_thread():
            return self.pose(training).then(finish)

    def _prepare(
        self, dataset: ClassDataset, labels: np.ndarray, effort: Effort, hidden: np.ndarray | None
    ) -> tuple[Training, Callable[[Predictive], "ClassFit"]]:
        """Give the training rows, and a function that makes a fit of their posterior."""
        dataset = dataset.for_classes_of(labels)
        classes = find_classes(labels, dataset.declared, stand_ins=effort.quick)
        y = (set_codes if self.inputs.multilabel else class_codes)(labels, classes)
        if hidden is not None:
            y[hidden] = UNLABELLED
        if not effort.quick:
            dataset = dataset.without_private_words(is_labelled(y))
        rows, schema = dataset.rows_to_fit(is_labelled(y)), dataset.schema(classes)
        quotations = {}
        if not effort.quick:  # a whole fit is the user's to keep, so its rows are in their order
            rows = np.sort(rows)
            known, texts = rows[is_labelled(y[rows])], dataset.texts
            words = words_to_try(schema.vectorizer, texts)
            schema = schema._replace(words=words, examples=dataset.examples(known))
            quotations = schema.quotations_in(() if texts is None else texts[known])
        training = dataset.training(rows, y[rows], classes, self.pooling, self.seed)
        return training, partial(self._finish, training, schema, quotations)

    def _finish(
        self,
        training: Training,
        schema: ClassSchema,
        quotations: Mapping[str, str],
        predictive: Predictive,
    ) -> "ClassFit":
        """Make the fit. For sets, unlabelled rows choose the threshold, as chosen ones are hard."""
        rows = np.flatnonzero(~training.known)
        if self.inputs.multilabel and len(rows) >= _FEWEST_ROWS:
            some = training.items.take(rows[spread_evenly(len(rows), min(len(rows), _MOST_ROWS))])
            predictive = replace(predictive, threshold=best_threshold(predictive.predict(some)))
        return ClassFit(model=self, schema=schema, predictive=predictive, quotations=quotations)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassFit(Fit):
    """A fitted classifier."""

    model: ClassModel
    schema: ClassSchema
    predictive: Predictive
    quotations: Mapping[str, str] = field(default_factory=dict)  # of labelled texts; never saved
    # Whether a transductive fit knows its own rows when they are given again. In Python, one from
    # a file before version 4 does not, since a stored model predicts as it did.
    recognises_rows: bool = True

    @property
    def posterior(self) -> ClassPosterior:
        return self.predictive.posterior

    @property
    def classes(self) -> np.ndarray:
        return self.schema.classes

    @property
    def domains(self) -> Domains:
        return self.schema.domains

    @property
    def diagnostics(self) -> Diagnostics:
        return self.posterior.sampling.diagnostics

    @property
    def stanfit(self) -> StanFit | None:
        return self.posterior.sampling.stanfit

    @property
    def calibration(self) -> Mapping[str, float | np.ndarray]:
        return self.predictive.factors_by_name()

    def fit_warning(self, effort: Effort = FULL) -> str:
        return self.diagnostics.fit_warning(only_to_select=effort.quick)

    def items(self, rows: RawItems) -> Items:
        """Make the features of new rows."""
        X, vectorizer = rows.X, self.schema.vectorizer
        if not len(rows.domains):
            X = sparse.csr_array((0, self.schema.width))
        elif vectorizer is not None:
            X = checked_matrix(vectorizer.transform(X), self.model.inputs.counts)
        X, hints = self.schema.extended(X, rows.side)
        items = Items(X, rows.domains, None, hints, rows.row_data)
        return self.posterior.recognised(items) if self.recognises_rows else items

    def each(self, work: Callable[[RawItems], Made], parts: Iterable[RawItems]) -> Iterator[Made]:
        """Yield the result for each part of some rows, in another thread if the features allow."""
        # Other vectorizers may be tied to this thread, or too slow to wait for after Ctrl-C.
        is_ours = isinstance(self.schema.vectorizer, NgramVectorizer)
        return one_ahead(work, parts) if is_ours else map(work, parts)

    def in_chunks(self, rows: RawItems) -> Iterator[Items]:
        """Yield new rows' items in parts, so that a large pool's features are never all held."""
        with progress(len(rows.domains), "rows predicted") as advance:
            for items in self.each(self.items, map(rows.take, chunks(len(rows.domains)))):
                yield items
                advance(items.size)

    def predict_proba(self, rows: RawItems) -> np.ndarray:
        """Give new rows' predictive probabilities, with a column for each class."""
        return np.vstack([self.predictive.predict(items) for items in self.in_chunks(rows)])

    def labels_from(self, proba: np.ndarray) -> np.ndarray:
        """Give the class, or the frozenset of classes, that each row of probabilities predicts."""
        if self.model.inputs.multilabel:
            return sets_from(self.predictive.decided(proba), self.classes)
        return self.classes[proba.argmax(axis=1)]

    def with_row_names(self, names: np.ndarray) -> "ClassFit":
        """Give the fit with these names, one for each of its rows, for explanations to use."""
        named = tuple(each._replace(name=names[each.row]) for each in self.schema.examples)
        return replace(self, schema=self.schema._replace(examples=named))

    def prior(self) -> ClassPosterior:
        """Draw from the same model on the same labelled rows, without their labels."""
        rows, count = self.posterior.labelled, len(self.posterior.observed.y)
        if not count:
            return self.posterior
        y = rows.y.copy()
        y[:count] = UNLABELLED
        blind = rows._replace(items=rows.items._replace(numbers=None), y=y, descriptions=None)
        with quietly():
            return self.model.draw_prior(blind, self.posterior)

    def groups(self, features: Sequence[int]) -> Groups:
        posterior, y = self.posterior, self.posterior.observed.y
        groups = {"posterior": posterior.group(self.domains.names, features)}
        groups |= sampler_group(posterior.sampling.statistics)
        if len(y):
            labels = Variable(posterior.outcome.label_dims, y)
            groups["observed_data"] = Group({"y": labels}, Provenance("The labels"))
        if len(y) and not posterior.why_no_loo():
            pointwise = Variable(("observation",), self.predictive.log_likelihood())
            groups["log_likelihood"] = Group(
                {"y": posterior.by_chain(pointwise)},
                posterior.log_likelihood_provenance(),
                is_calibrated=True,
            )
        return groups

    def predictive_groups(self, features: Sequence[int]) -> Groups:
        """Give the prior, and new labels for the labelled rows under each of its draws and ours."""
        prior, observed = self.prior(), self.posterior.observed
        groups = {"prior": prior.group(self.domains.names, features)}
        if not len(observed.y):
            return groups
        rng, items = np.random.default_rng(observed.seed), observed.items._replace(numbers=None)
        for name, source in {"prior": prior, "posterior": self.predictive}.items():
            groups[f"{name}_predictive"] = Group(
                {"y": source.replicates(items, rng)},
                Provenance(f"A label for each labelled row, under each draw of the {name}"),
                is_calibrated=name == "posterior",
            )
        names = Variable(("observation",), cell_names(observed.domains).astype(str))
        return groups | {"constant_data": Group({"row_domain": names}, Provenance("The data"))}

    def __getstate__(self) -> dict[str, object]:
        """Leave the labelled texts out of a pickle, as they are left out of a model file."""
        return vars(self) | {"quotations": {}}


def best_threshold(proba: np.ndarray) -> float:
    """Find the probability above which to predict a class, for the best expected micro F1.

    It is half of that F1 (Lipton, Elkan and Naryanaswamy, 2014), and so never above one half.
    """
    ranked = -np.sort(-proba.ravel())
    return float((ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum())).max())
