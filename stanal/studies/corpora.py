"""From a study's arguments to its corpus, of classified rows or of tagged sentences."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, Json, objects
from stanal.data.class_dataset import ClassDataset
from stanal.data.inputs import InputSettings, Side
from stanal.data.items import ClassSet
from stanal.data.labels import class_codes, find_classes, set_codes
from stanal.data.sentence_dataset import find_tags
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, with_settings
from stanal.estimators.catalogue import MODELS, is_program
from stanal.estimators.classifier import Classifier
from stanal.estimators.crf import Tagger
from stanal.estimators.facades import OwnProgram
from stanal.evaluation.table import Decided, point_scores, set_metrics, tagging_point_scores
from stanal.features.embeddings import EncodedTexts, GivenVectors
from stanal.features.matrices import row_hashes
from stanal.features.text import holds_texts
from stanal.features.vectorizers import (
    AUTO,
    ENCODED,
    WORDS_ALONE,
    Recipe,
    Vectorizer,
    parts_of,
    resolved,
    vectorizer_names,
    words_to_try,
)
from stanal.labelling.learner import Learner
from stanal.labelling.scores import guessed_labels
from stanal.messages import listed
from stanal.models.classifier import ClassFit
from stanal.models.crf.model import ChainFit
from stanal.models.model import FULL
from stanal.plots import measures
from stanal.selection.strategies import PER_TOKEN, STRATEGIES, TAG_STRATEGIES
from stanal.studies.baselines import BASELINE, POOLINGS, TunedLogistic
from stanal.studies.corpus import Arm, Corpus, settings_text, spec_of
from stanal.studies.report import metric_name

_NAMED = ("logistic", "naive-bayes")
_NO_LABELS = "A study needs labelled rows, and there are none. Check the label column."

Models: TypeAlias = str | StanEstimator | Sequence[str] | Mapping[str, StanEstimator | None] | None


@dataclass
class ClassCorpus(Corpus):
    """Classified rows. Predictions are (rows, 2, classes): to decide by, and to be scored."""

    feature_names: dict[str, np.ndarray | measures.Probes | None]  # by model

    unit = "rows"
    strategies = STRATEGIES
    baselines = tuple(Arm(BASELINE, pooling) for pooling in POOLINGS)

    def predict(self, arm: Arm, fit: ClassFit, rows: np.ndarray) -> np.ndarray:
        proba = fit.predict_proba(self.datasets[arm.model].raw_items(rows))
        return np.stack([proba, proba], axis=1)

    def features(self, name: str) -> object:
        dataset = self.datasets[name]
        side = None if dataset.side is None else dataset.side.map(str).to_dict("list")
        return dataset.X, dataset.row_data, side

    def guesses_alone(self) -> list[str]:
        rows, sentences = np.flatnonzero(self.known), {}
        for dataset in (each for each in self.datasets.values() if each.settings.side.guesses):
            labelled = dataset.subset(rows, self.classes)
            guessed = guessed_labels(labelled, np.arange(len(rows)))
            for name, guesses in zip(dataset.settings.side.guesses, guessed, strict=True):
                score = f"{self._of_guesses(rows, guesses):.1%} {metric_name(self.metric)}"
                sentences[name] = f"Alone, the guesses in {name!r} have {score}."
        return list(sentences.values())

    def half_of_the_classes(self, turn: int) -> np.ndarray | None:
        return (class_codes(self.labels, self.classes) + turn) % 2 == 0

    def settled(self, rows: int) -> Self:
        datasets = {name: copy(dataset) for name, dataset in self.datasets.items()}
        for each in datasets.values():
            pool = each.settings.pool.settled(rows, each.X.shape[1])
            each.settings = replace(each.settings, pool=pool)
        return replace(self, datasets=datasets)

    @property
    def chance(self) -> float:
        return float(pd.Series(self.labels).value_counts(normalize=True).max())

    def _of_guesses(self, rows: np.ndarray, guesses: np.ndarray) -> float:
        return float(np.mean(guesses == self.labels[rows]))

    def predict_by_baseline(self, arm: Arm, labelled: np.ndarray, rows: np.ndarray) -> np.ndarray:
        X, cells, y = self.datasets[BASELINE].X, pd.factorize(self.cells)[0], self._codes(labelled)
        model = TunedLogistic(X[labelled], y, cells[labelled], len(self.classes), arm.pooling)
        return model.predict(X[rows], cells[rows])

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        decided = point_scores(self._codes(rows), predictions[:, 0], ("accuracy", "macro_f1"))
        return point_scores(self._codes(rows), predictions[:, 1]) | decided

    def portrait(self, arm: Arm, learner: Learner, test: np.ndarray) -> Json:
        fit = learner.fit_at(FULL)  # since an approximation has no posterior of its scales
        assert isinstance(fit, ClassFit)
        outcome, proba, pictures = fit.predictive.outcome, self.predict(arm, fit, test)[:, 1], {}
        if fit.posterior.has_weights:
            pictures["pooling"] = measures.pooling(fit)
            pictures["words"] = measures.words(fit, self.feature_names[arm.model], 15)
        targets, are_sets = outcome.targets(self._codes(test)), isinstance(outcome, ClassSet)
        return pictures | {
            "calibration": measures.calibration(targets, proba, self.classes, are_sets)
        }

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        return class_codes(self.labels[rows], self.classes)


class SetCorpus(ClassCorpus):
    """Rows with sets of classes. The predictions to decide by are the decisions themselves."""

    baselines = ()

    def predict(self, arm: Arm, fit: ClassFit, rows: np.ndarray) -> np.ndarray:
        proba = super().predict(arm, fit, rows)[:, 1]
        return np.stack([fit.predictive.decided(proba), proba], axis=1)

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        system = Decided(predictions[:, 1], predictions[:, 0] == 1)
        metrics = set_metrics(self._codes(rows) == 1, system, np.ones((1, len(rows))))
        return {name: float(value[0]) for name, value in metrics}

    def half_of_the_classes(self, turn: int) -> None:
        return None

    @property
    def chance(self) -> float:
        return 0.0

    def _of_guesses(self, rows: np.ndarray, guesses: np.ndarray) -> float:
        decided = set_codes(guesses, self.classes) == 1
        return self.scores(rows, np.stack([decided, decided], axis=1).astype(float))[self.metric]

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        return set_codes(self.labels[rows], self.classes)


def class_corpus(
    X: Inputs,
    y: Column,
    domains: Column,
    models: dict[str, StanEstimator | None] | None,
    features: Recipe | None,
    descriptions: Mapping | None,
) -> ClassCorpus:
    """Check a study's arguments, and make each model's features once."""
    if y is None or not len(y):
        raise InputError(_NO_LABELS)
    given = models or dict.fromkeys(_NAMED)
    estimators = {name: _estimator(name, model, descriptions) for name, model in given.items()}
    specs: dict[str, Any] = {name: spec_of(model) for name, model in estimators.items()}
    first = next(iter(specs.values())).inputs
    if any(spec.inputs.multilabel != first.multilabel for spec in specs.values()):
        raise InputError("Either all of a study's models have multilabel=True, or none.")
    declared = tuple(name for spec in specs.values() for name in spec.inputs.classes)
    plain = InputSettings(multilabel=first.multilabel, missing_label=first.missing_label)
    inputs = [spec.inputs for spec in specs.values()]
    text = next((each.text_column for each in inputs if each.text_column is not None), None)

    def own_columns(settings: InputSettings) -> set:
        return {*settings.row_columns, *settings.side.found_in(getattr(X, "columns", ()))}

    def rows_for(settings: InputSettings) -> Inputs:
        """Leave out the columns that are another model's row data, guesses or predictors."""
        others = set().union(*map(own_columns, inputs)) - own_columns(settings)
        return X.drop(columns=others, errors="ignore") if isinstance(X, pd.DataFrame) else X

    plain = replace(plain, text_column=text)
    is_raw = features is not None or text is not None or holds_texts(X)
    recipes = _recipes(estimators, features, is_raw)
    if AUTO in recipes.values():
        choice = resolved(AUTO, plain.split_frame(rows_for(plain), None, True).X, counts=False)
        recipes = {name: choice if each == AUTO else each for name, each in recipes.items()}
    settings = replace(plain, vectorizer=recipes[BASELINE], classes=declared)
    whole = ClassDataset(rows_for(settings), y, domains, settings, by_content=True)
    if pd.isna(whole.labels).all():
        raise InputError(_NO_LABELS)
    datasets, names = {BASELINE: whole.vectorized()[0]}, {}
    for name, spec in list(specs.items()):
        spec = replace(
            spec, inputs=replace(spec.inputs, vectorizer=recipes[name], text_column=text)
        )
        try:
            dataset = spec.read(rows_for(spec.inputs), None, domains, by_content=True)
            datasets[name], vectorizer = dataset.vectorized()
        except InputError:
            if models is not None or not spec.inputs.counts:
                raise
            del specs[name], estimators[name]  # naive Bayes was only a default, and needs counts
            continue
        specs[name] = replace(spec, inputs=datasets[name].settings)
        names[name] = _names(dataset, vectorizer)
    if whole.texts is None and features != "columns":  # equal predictors are different cases
        keys = pd.factorize(row_hashes(datasets[BASELINE].X))[0]
    else:
        keys = whole.keys
    used = "; ".join(f"{name}: {recipes[name] or 'as given'}" for name in specs)
    described = [name for spec in specs.values() for name in spec.inputs.descriptions or ()]
    classes = find_classes(whole.labels, described)
    for dataset in [each for each in datasets.values() if each.side is not None][:1]:
        dataset.subset(np.arange(len(keys)), classes).check_guesses()
        _add_side_columns(datasets[BASELINE], dataset, classes)
    return (SetCorpus if first.multilabel else ClassCorpus)(
        datasets=datasets,
        specs=specs,
        labels=whole.labels,
        classes=classes,
        domains=whole.domains,
        keys=keys,
        settings=settings_text(estimators),
        metric="micro_f1" if first.multilabel else "accuracy",
        method=f"Features ({used}) were made once from all the rows, without their labels, as they "
        "are for a pool that is being labelled.",
        feature_names=names,
    )


def _add_side_columns(baseline: ClassDataset, dataset: ClassDataset, classes: np.ndarray) -> None:
    """Give the baselines a model's guesses and predictors, as further columns."""
    assert dataset.side is not None
    names, sets = dataset.settings.side, dataset.settings.multilabel
    side = Side.fit(names, dataset.side, baseline.X, None, classes.tolist(), sets)
    baseline.X = side.extend((baseline.X, ()), dataset.side, None)[0]


def _estimator(name: str, model: StanEstimator | None, descriptions: Mapping | None) -> Classifier:
    if model is None and is_program(name):
        model = OwnProgram(name)
    model = MODELS[name]() if model is None and name in _NAMED else model
    if not isinstance(model, Classifier) or name == BASELINE:
        raise InputError(
            f"A study of classes takes the models {listed(_NAMED)}, .stan files, or stanal's "
            f"classifiers under names of your own; {name!r} is neither."
        )
    if isinstance(model, OwnProgram) and descriptions is not None:
        raise InputError("A program of your own takes no descriptions. Drop them.")
    if descriptions is not None:
        model = with_settings(model, descriptions=descriptions)
    if model.domain_column is not None:
        raise InputError("Give a study its domains as an argument, and not by domain_column.")
    return model


def _recipes(
    named: dict[str, Classifier], features: Recipe | None, raw: bool
) -> dict[str, Recipe | None]:
    """Give each model's recipe, and the baselines', which is the logistic model's. None keeps X."""
    if not raw:
        return dict.fromkeys([*named, BASELINE])
    recipes = {}
    for name, model in named.items():
        # Naive Bayes cannot read what is meant for the logistic model.
        shared = None if model.needs_counts and _gives_fractions(features) else features
        recipe = model.vectorizer or shared or model.default_recipe
        recipes[name] = "counts" if model.needs_counts and recipe == AUTO else recipe
    logistic = (recipes[name] for name, model in named.items() if not model.needs_counts)
    return {**recipes, BASELINE: next(logistic, features or AUTO)}


def _gives_fractions(recipe: Recipe | None) -> bool:
    return any(
        part in ("tfidf", *ENCODED) or isinstance(part, EncodedTexts | GivenVectors)
        for part in parts_of(recipe)
    )


def _names(
    dataset: ClassDataset, vectorizer: Vectorizer | None
) -> np.ndarray | measures.Probes | None:
    """Give what the picture of the words is to show."""
    if vectorizer is None:
        return dataset.column_names
    words = words_to_try(vectorizer, dataset.texts)
    return measures.Probes.of(words, vectorizer) if words else vectorizer_names(vectorizer)


class TagCorpus(Corpus):
    """Sentences with tags."""

    unit = "sentences"
    cost_unit = "tokens"
    strategies = (
        *TAG_STRATEGIES,
        f"maxgec{PER_TOKEN}",
        f"maxgec-map{PER_TOKEN}",
        f"least-confidence{PER_TOKEN}",
    )

    def predict(self, arm: Arm, fit: ChainFit, rows: np.ndarray) -> np.ndarray:
        sentences = self.datasets[arm.model].sentences[rows].tolist()
        return objects(fit.predict(fit.items(sentences, self.domains.names[rows])))

    def features(self, name: str) -> object:
        return self.datasets[name].sentences, self.datasets[name].encoder

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        entities = self.metric == "entity_f1"
        return tagging_point_scores(self.labels[rows].tolist(), predictions.tolist(), entities)

    def cost(self, rows: np.ndarray) -> int:
        return sum(map(len, self.labels[rows]))


def tag_corpus(
    X: Inputs,
    y: Column,
    domains: Column,
    models: dict[str, StanEstimator | None] | None,
    features: Recipe | None,
) -> TagCorpus:
    """Check a tagging study's arguments, and make each model's features once."""
    if features not in (None, AUTO, "embeddings", WORDS_ALONE):
        raise InputError(
            "A tagging study takes no features but 'auto', 'embeddings' and 'tfidf'. In Python, "
            "give each token as a dict of your own features."
        )
    dataset: Any = spec_of(Tagger(encoder=None)).read(X, y, domains)
    if pd.isna(dataset.labels).all():
        raise InputError("A study needs tagged sentences, and there are none. Check --tag-column.")
    taggings, classes, scheme = find_tags(dataset.labels, ())
    named = {name: _tagger(name, model) for name, model in (models or {"crf": None}).items()}
    if features not in (None, AUTO):
        unset = [name for name, model in named.items() if model.encoder in (None, False, AUTO)]
        named |= {n: with_settings(named[n], encoder=features != WORDS_ALONE) for n in unset}
    specs = {name: spec_of(model) for name, model in named.items()}
    datasets: dict[str, Any] = {n: s.read(X, None, domains, True) for n, s in specs.items()}
    encoded = " and an encoder's vectors" * any(each.encoder for each in datasets.values())
    method = (
        f"Tokens have {'the features given' if dataset.dicts else 'the default features'}"
        f"{encoded}. "
        "Sentences are tagged by Viterbi under the posterior mode."
    )
    return TagCorpus(
        datasets,
        specs,
        taggings,
        classes,
        dataset.domains,
        dataset.keys,
        settings_text(named),
        "entity_f1" if scheme else "token_accuracy",
        method,
    )


def _tagger(name: str, model: StanEstimator | None) -> Tagger:
    model = Tagger() if model is None and name == "crf" else model
    if not isinstance(model, Tagger):
        raise InputError(
            "A study of taggings takes the model 'crf', or a ChainCRF under a name of your own; "
            f"{name!r} is neither."
        )
    return model


def read_corpus(
    X: Inputs,
    y: Column,
    domains: Column,
    models: Models,
    features: Recipe | None,
    descriptions: Mapping | None = None,
    single: bool = False,
) -> Corpus:
    """Tell classes from tags, and read either. With `single`, the default is one model, not two."""
    first = next(iter(X), None) if isinstance(X, list | tuple | pd.Series | np.ndarray) else None
    tagging = isinstance(first, list | tuple) and all(isinstance(t, str | dict) for t in first)
    named = _by_name("logistic" if single and models is None and not tagging else models)
    if not tagging:
        return class_corpus(X, y, domains, named, features, descriptions)
    if descriptions is not None:
        raise InputError("descriptions are for classes, and not for tags. Drop them.")
    return tag_corpus(X, y, domains, named, features)


def _by_name(models: Models) -> dict[str, StanEstimator | None] | None:
    """Give estimators by name. None stands for the model of that name with its defaults."""
    if models is None or isinstance(models, Mapping):
        return None if models is None else dict(models)
    if not isinstance(models, str | Iterable):
        return {type(models).__name__: models}
    names = [models] if isinstance(models, str) else list(models)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            "Give the models as a list of names, or as a dict from names to estimators."
        )
    return dict.fromkeys(names)
