"""What a round picks by: the strategy that a name stands for, and the criteria of its fit."""

from typing import NamedTuple

import numpy as np

from stanal.data.class_dataset import ClassDataset
from stanal.data.dataset import Dataset
from stanal.messages import warn_of
from stanal.models.classifier import ClassFit
from stanal.models.crf.model import ChainFit, ChainModel
from stanal.models.crf.posterior import DRAWS
from stanal.models.model import Fit, Model
from stanal.selection.classes import ClassCriteria, class_criteria
from stanal.selection.strategies import (
    CLASSES,
    PER_TOKEN,
    TABLE,
    TAGS,
    Criteria,
    DrawCriteria,
    Strategy,
    strategy_named,
)
from stanal.selection.tags import TagCriteria


class Picker(NamedTuple):
    """The two arguments of `select` that depend on the model."""

    criteria: Criteria
    strategy: Strategy


def checked_strategy(model: Model, name: str) -> Strategy:
    """Look a strategy up, or refuse one that does not serve the model's kind of label."""
    return strategy_named(name, TAGS if isinstance(model, ChainModel) else CLASSES)


def before_any_fit(model: Model, dataset: Dataset, name: str) -> Picker:
    """Give what picks where there is no fit, or the strategy "random" needs none.

    For classes that is influence. Descriptions have no say in it, since the rows that they leave in
    doubt could not test them. For tags, the strategies of Cuong and others start at random, since
    the prior alone would ask for the longest sentences.
    """
    strategy = checked_strategy(model, name)
    if isinstance(model, ChainModel):
        criteria = TagCriteria(model.prior, name.endswith(PER_TOKEN))
        return Picker(criteria, TABLE[strategy.first_for_tags])
    assert isinstance(dataset, ClassDataset)
    none = np.zeros(0, dtype=int)
    if name == "random":  # it needs no features either
        return Picker(DrawCriteria(), strategy)
    nothing = dataset.training(none, none, none, model.pooling, model.seed)
    return Picker(ClassCriteria(nothing), TABLE["influence"])


def by_fit(fit: Fit, name: str) -> Picker:
    """Give the strategy of this name, with the criteria by which it scores rows under a fit.

    For a tagger, that runs NUTS if the strategy needs draws.
    """
    if isinstance(fit, ClassFit):
        return Picker(class_criteria(fit.predictive), strategy_named(name))
    assert isinstance(fit, ChainFit)
    strategy, posterior, draws = strategy_named(name, TAGS), fit.posterior, None
    if strategy.samples_tagger:
        posterior = posterior.with_draws(DRAWS)
        warn_of(posterior.fit_warning())
        draws = posterior.drawn(DRAWS)
    prior, per_token = posterior.training.prior, name.endswith(PER_TOKEN)
    return Picker(TagCriteria(prior, per_token, posterior.at_mode, draws), strategy)
