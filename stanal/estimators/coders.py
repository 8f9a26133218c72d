"""The labels that several coders' votes point to, and how reliable each coder is."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stanal.arrays import Seed, flat, objects
from stanal.data.items import ClassSet, OneClass
from stanal.data.labels import class_codes, find_classes, read_labels, set_codes, sets_from
from stanal.errors import InputError
from stanal.estimators.export import ArvizData, Exported
from stanal.evaluation.metrics import LEVEL
from stanal.messages import listed, printable
from stanal.models.coders import CoderPosterior, Votes
from stanal.models.model import Group, Provenance, Variable, sampler_group
from stanal.settings import draw_seed

_USELESS = 0.2  # a reliability below which a coder is unreliable, whatever the others have
_CHANCE = 0.05  # and one that is as good as none
_SHOWN = 20  # coders in a report, besides the unreliable ones


class Poll(NamedTuple):
    """Votes on some items, with the names of the items, the coders and the classes."""

    items: pd.Index
    coders: pd.Index
    classes: np.ndarray
    item: np.ndarray  # of each vote, as a place among `items`
    coder: np.ndarray  # likewise
    labels: np.ndarray  # classes, or frozensets of them
    reviewed: np.ndarray  # for each item, its true label if a review has settled that, or None

    @property
    def are_sets(self) -> bool:
        return isinstance(self.labels[0], frozenset)


class CoderModel:
    """What `coder_model` finds. Printed, it says how reliable each coder is.

    It has the data frames `items`, `proba`, `reliability` and `confusions`, and `to_arviz()`.
    """

    def __init__(self, poll: Poll, proba: np.ndarray | None, seed: int) -> None:
        """With sets, each class of each item is a question of its own, with a yes or a no."""
        self._poll, count = poll, len(poll.classes)
        item, coder, self.has_classifier = poll.item, poll.coder, proba is not None
        self._counts = np.zeros((len(poll.items), count))
        np.add.at(self._counts, item, said := set_codes(poll.labels, poll.classes))
        if poll.are_sets:
            questions = (item[:, None] * count + np.arange(count)).ravel()
            votes = Votes(questions, coder.repeat(count), said.ravel().astype(int))
            truth = set_codes(poll.reviewed, poll.classes).ravel()
            if proba is None:  # each class has its own prevalence
                proba = np.tile((said.sum(axis=0) + 0.5) / (len(said) + 1), (len(self._counts), 1))
            proba, count = np.column_stack([1 - proba.ravel(), proba.ravel()]), 2
        else:
            votes = Votes(item, coder, said.argmax(axis=1))
            truth = class_codes(poll.reviewed, poll.classes)
        self.posterior = CoderPosterior.fit(votes, count, proba, truth, seed)

    @cached_property
    def proba(self) -> pd.DataFrame:
        """Each item's probability of each class."""
        poll, proba = self._poll, self.posterior.proba
        proba = proba[:, 1].reshape(self._counts.shape) if poll.are_sets else proba
        return pd.DataFrame(proba, poll.items, poll.classes.tolist())

    @cached_property
    def items(self) -> pd.DataFrame:
        """Each item's `label`, the `probability` that it is right, and its number of `votes`."""
        proba = self.proba.to_numpy()
        return self.table(self.decided(proba), proba)

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """Each coder's `votes`, `accuracy`, and `reliability` with its `low` and `high` ends.

        A coder is `unreliable` if all of that interval lies below half of what the better of the
        other coders have, and `random` if it also reaches down to chance.
        """
        accuracy, kappa = map(flat, self.posterior.scores)
        mean, (low, high) = (
            kappa.mean(axis=0),
            np.quantile(kappa, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0),
        )
        others = [np.quantile(np.delete(mean, n), 0.75) for n in range(len(mean))]
        unreliable = high < np.maximum(np.array(others) / 2, _USELESS)
        columns = {"votes": np.bincount(self._poll.coder), "accuracy": accuracy.mean(axis=0)}
        columns |= {"reliability": mean, "low": low, "high": high, "unreliable": unreliable}
        columns["random"] = unreliable & (low < _CHANCE) & (high > -_CHANCE)
        if self.posterior.has_confusions:  # one who swaps two classes does go by the class
            means = self.posterior.confusions.mean(axis=(0, 1))
            columns["random"] &= np.ptp(means, axis=1).max(axis=1) < 0.5
        return pd.DataFrame(columns, self._poll.coders)

    @cached_property
    def confusions(self) -> pd.DataFrame | None:
        """The chance of each answer, by coder and true class. It is None with many classes."""
        if not self.posterior.has_confusions:
            return None
        means, names = self.posterior.confusions.mean(axis=(0, 1)), self._answers
        index = pd.MultiIndex.from_product([self._poll.coders, names], names=["coder", "class"])
        return pd.DataFrame(means.reshape(len(index), -1), index, names)

    def to_arviz(self) -> ArvizData:
        """Give the draws of each coder's reliability, accuracy, skill and confusions to ArviZ."""
        return self.exported.to_arviz()

    def __repr__(self) -> str:
        return printable("\n".join([self.summary().to_string(index=False), *self.findings()]))

    # What follows is for the rest of stanal, and is no part of the public interface.

    @property
    def exported(self) -> Exported:
        posterior, by_draw = self.posterior, ("chain", "draw")
        drawn, (accuracy, kappa) = posterior.draws.variables, posterior.scores
        by_coder = {"reliability": kappa, "accuracy": accuracy, "skill": drawn["skill"]}
        variables = {name: Variable((*by_draw, "coder"), v) for name, v in by_coder.items()}
        shared = ["typical_skill", "spread", *["trust"] * self.has_classifier]
        variables |= {name: Variable(by_draw, drawn[name]) for name in shared}
        if posterior.has_confusions:
            dims = (*by_draw, "coder", "class", "answer")
            variables["confusion"] = Variable(dims, posterior.confusions)
        group = Group(variables, Provenance("NUTS on coders.stan", "the items' true classes"))
        names = {"coder": self._poll.coders, "class": self._answers, "answer": self._answers}
        return Exported({"posterior": group} | sampler_group(posterior.draws.statistics), names)

    def by_votes_alone(self, items: np.ndarray) -> np.ndarray:
        """Give some items' probabilities under the mean of all the items' priors."""
        posterior, count = self.posterior, len(self._poll.classes)
        if not self._poll.are_sets:
            prior = np.tile(posterior.predicted.mean(axis=0), (len(items), 1))
            return posterior.item_proba(items, prior)
        prior = np.tile(posterior.predicted.reshape(-1, count, 2).mean(axis=0), (len(items), 1))
        proba = posterior.item_proba((items[:, None] * count + np.arange(count)).ravel(), prior)
        return proba[:, 1].reshape(-1, count)

    def table(self, labels: np.ndarray, proba: np.ndarray) -> pd.DataFrame:
        """Give `items` for these labels and probabilities."""
        index, votes = self._poll.items, np.bincount(self._poll.item)
        table = pd.Series(labels, index, object).to_frame("label")
        return table.assign(probability=self.chance(labels, proba), votes=votes)

    def decided(self, proba: np.ndarray) -> np.ndarray:
        """Give the items' likeliest labels, but for what all their coders agree on."""
        poll, counts = self._poll, self._counts
        is_agreed = counts == np.bincount(poll.item)[:, None]
        if not poll.are_sets:
            return objects(poll.classes[(proba + 2 * is_agreed).argmax(axis=1)].tolist())
        return sets_from(is_agreed | ((counts > 0) & (proba > 0.5)), poll.classes)

    def chance(self, labels: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """Give the probability of each label, or NaN for None."""
        poll = self._poll
        outcome = (ClassSet if poll.are_sets else OneClass)(len(poll.classes))
        chances = outcome.likelihood(proba, set_codes(labels, poll.classes) == 1)
        return np.where(pd.isna(labels), np.nan, chances)

    def summary(self) -> pd.DataFrame:
        """Give the table of the least reliable coders, as people read it."""
        table = self.reliability.sort_values(["unreliable", "high"], ascending=[False, True])
        table = table.head(max(_SHOWN, table["unreliable"].sum())).sort_values("reliability")
        columns = {
            "coder": [coder_name(name) for name in table.index],
            "labels": table["votes"].map("{:,}".format),
            "accuracy": table["accuracy"].map("{:.0%}".format),
            "reliability (90% interval)": [_figure(each) for _, each in table.iterrows()],
        }
        return pd.DataFrame(columns).reset_index(drop=True)

    def findings(self) -> Iterator[str]:
        """Yield sentences that explain the table, and that name each unreliable coder."""
        if hidden := len(self.reliability) - len(self.summary()):
            yield f"The other {hidden:,} coders may each be more reliable than these."
        yield "A reliability of 1 is always right, and 0 is what guessing would give."
        yield from self.unreliable_in_words()

    def unreliable_in_words(self) -> Iterator[str]:
        """Yield a sentence on each unreliable coder, or one that says that there is none."""
        table = self.reliability
        for name, coder in table[table["unreliable"]].sort_values("reliability").iterrows():
            how = "no better than chance" if coder["random"] else "unreliable"
            yield f"The coder {coder_name(name)!r} is {how}: {_figure(coder)}.{self._habit(name)}"
        if not table["unreliable"].any():
            yield "No coder is shown to be unreliable."

    @property
    def _answers(self) -> list:
        return ["lacks a class", "has it"] if self._poll.are_sets else self._poll.classes.tolist()

    def _habit(self, coder: object) -> str:
        """Name a mistake that a coder makes more often than not, if they are not just guessing."""
        if self.confusions is None or self._poll.are_sets or self.reliability["random"][coder]:
            return ""
        wrong = self.confusions.loc[coder].to_numpy() * (1 - np.eye(len(self._answers)))
        truth, said = (str(self._answers[k]) for k in divmod(int(wrong.argmax()), len(wrong)))
        return f" They give {said!r} to {wrong.max():.0%} of {truth!r}." * bool(wrong.max() > 0.5)


def coder_model(
    votes: pd.DataFrame,
    proba: ArrayLike | None = None,
    classes: Sequence | None = None,
    *,
    random_state: Seed = 0,
) -> CoderModel:
    """Weigh several coders' votes by how reliable each proves to be.

    Parameters
    ----------
    votes : a data frame of `item`, `coder` and `label`, with a row for each vote. Collections of
        classes mean multi-label. A row with no label does not count.
    proba : a classifier's probabilities, as each item's prior. It must not have learned from that
        item's own votes. A data frame is matched by its index. An array has a row for each item,
        in sorted order.
    classes : the names of the columns of `proba`. By default they are a data frame's own, or else
        the sorted labels.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    A `CoderModel`. `items` has each item's `label`, its `probability` and its number of `votes`,
    and `proba` has every class's probability. `reliability` has a row for each coder, and
    `confusions` their chance of each answer to each class. `to_arviz()` gives the draws.

    Examples
    --------
    >>> said = {"first": "aabbaabb", "second": "aabbaabb", "third": "abababab"}
    >>> rows = [(n, who, label) for who in said for n, label in enumerate(said[who])]
    >>> import pandas as pd
    >>> found = stanal.coder_model(pd.DataFrame(rows, columns=["item", "coder", "label"]))
    >>> found.reliability["reliability"].idxmin()
    'third'
    """
    if not isinstance(votes, pd.DataFrame) or {"item", "coder", "label"} - set(votes):
        raise InputError("votes must be a data frame with the columns item, coder and label.")
    sets = any(np.iterable(each) and not isinstance(each, str | bytes) for each in votes["label"])
    labels = read_labels(votes["label"], len(votes), None, sets)
    votes = votes[["item", "coder"]].assign(label=pd.Series(labels, votes.index, object))
    try:
        every, _ = (pd.Index(votes[c].dropna().unique()).sort_values() for c in ("item", "coder"))
    except TypeError as error:
        raise InputError("The items or the coders mix numbers and texts. Use one type.") from error
    votes = votes[pd.notna(labels)].drop_duplicates()
    if votes.isna().any(axis=None):
        raise InputError("A vote has no item, or no coder. Fill it in, or leave that row out.")
    for item, coder, _ in votes[votes.duplicated(["item", "coder"])].itertuples(index=False):
        raise InputError(f"The coder {coder!r} gives the item {item!r} two labels. Keep one.")
    if votes["coder"].nunique() < 2:
        raise InputError("The votes are by fewer than two coders. Add those of another.")
    votes = votes.sort_values(["item", "coder"])
    (item, items), (coder, coders) = (pd.factorize(votes[c], sort=True) for c in ("item", "coder"))
    labels, given = (
        votes["label"].to_numpy(),
        getattr(proba, "columns", None) if classes is None else classes,
    )
    names = find_classes(labels, given)
    prior = None if proba is None else _prior(proba, every, items, names, given, sets)
    index, reviewed = (items.rename("item"), coders.rename("coder")), np.full(len(items), None)
    poll = Poll(*index, names, item, coder, labels, reviewed)
    return CoderModel(poll, prior, draw_seed(random_state))


def coder_name(name: object) -> str:
    """Give a coder's name as it is shown."""
    return str(name) or "(unnamed)"


def _prior(
    proba: ArrayLike,
    every: pd.Index,
    items: pd.Index,
    names: np.ndarray,
    given: Sequence | None,
    sets: bool,
) -> np.ndarray:
    """Check a user's probabilities, and put their rows and columns in order."""
    values, columns = np.asarray(proba, dtype=float), pd.Index(names if given is None else given)
    index = proba.index if isinstance(proba, pd.DataFrame) else every
    if values.shape != (len(index), len(names)) or len(columns) != len(names):
        raise InputError(
            f"proba is shaped {values.shape}, but there are {len(index)} items, and the classes "
            f"{listed(names)}. Name the class of each column with classes=."
        )
    if index.has_duplicates or not items.isin(index).all():
        raise InputError("The index of proba must have each item once. Set it with set_index.")
    is_whole = sets or np.allclose(values.sum(axis=1), 1, atol=1e-2)
    if not (is_whole and ((values >= 0) & (values <= 1 + 1e-6)).all()):
        raise InputError("proba must hold probabilities, as predict_proba gives them.")
    return values[index.get_indexer(items)][:, columns.get_indexer(names)].clip(max=1)


def _figure(coder: pd.Series) -> str:
    mean, low, high = (f"{coder[name]:z.2f}" for name in ("reliability", "low", "high"))
    return f"{mean} ({low} to {high})"
