"""The round: fit, shortlist and pick. Commands, studies and notebooks all go through it."""

from collections.abc import Iterable, Sized
from copy import copy, deepcopy
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, Seed
from stanal.data.class_dataset import ClassDataset
from stanal.data.dataset import Dataset
from stanal.data.domains import question_keys, read_domains
from stanal.data.items import ClassSet
from stanal.data.labels import UNSEEN, sets_from
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, model_of, with_fit
from stanal.estimators.classifier import Classifier
from stanal.features.text import holds_texts, name_key
from stanal.labelling.audit import (
    Frame,
    HeldOut,
    Request,
    Sample,
    Wanted,
    current_sample,
    draw_rows,
    held_out,
    refuse_wrong_labels,
)
from stanal.labelling.coders import VOTES, Panel, voted_rows
from stanal.labelling.copies import NearCopies
from stanal.labelling.crossfit import CrossFit
from stanal.labelling.kinds import ClassKind, LabelKind, kind_for
from stanal.labelling.log import NO_VERDICTS, Answer, Label, LabelLog, Rank, Role
from stanal.labelling.recall import ReadingOrder, RecallStatus, judge_recall
from stanal.labelling.status import Job, Status, assess
from stanal.messages import listed, log, warn_of
from stanal.models.classifier import ClassFit
from stanal.models.crf.model import ChainFit
from stanal.models.model import FULL, Effort, Fit, Model
from stanal.selection.finding import Finder
from stanal.selection.rounds import Picker, before_any_fit, by_fit, checked_strategy
from stanal.selection.strategies import Candidates, filled_up, select
from stanal.selection.tags import TagCriteria
from stanal.settings import draw_seed, flag, one_of, whole

# ------------------------------------------------------------------------------------------------
# What the fit that picked some rows says of them.


class Suggestions(NamedTuple):
    """What the fit that picked some rows says of them."""

    fit: Fit
    predictions: np.ndarray  # each row's probabilities, or the codes of its best tagging
    gibbs_errors: np.ndarray

    def take(self, places: np.ndarray) -> "Suggestions":
        """Give the suggestions at these places."""
        return Suggestions(self.fit, self.predictions[places], self.gibbs_errors[places])

    @property
    def chosen(self) -> np.ndarray | None:
        """A mask of each row's suggested classes, or None if no class is likelier than another."""
        fit, proba = self.fit, self.predictions
        if not (isinstance(fit, ClassFit) and np.ptp(proba, axis=1).any()):
            return None
        return fit.predictive.decided(np.where(np.isin(fit.classes, UNSEEN), -1, proba))

    def label(self, place: int) -> Label | None:
        """Give the class, the set of classes or the tags that are suggested for one row."""
        if not isinstance(fit := self.fit, ClassFit):
            return fit.classes[self.predictions[place]].tolist()
        if (chosen := self.take(np.array([place])).chosen) is None:
            return None
        [names] = sets_from(chosen, fit.classes)
        return names if isinstance(fit.predictive.outcome, ClassSet) else min(names)

    def ranked(self, place: int) -> tuple[str, ...]:
        """Give one row's classes, from the likeliest down. A tagger ranks none."""
        if not isinstance(self.fit, ClassFit):
            return ()
        names = self.fit.classes[np.argsort(-self.predictions[place], kind="stable")].tolist()
        return tuple(name for name in names if name not in UNSEEN)


# ------------------------------------------------------------------------------------------------
# The round: fit, shortlist and pick. Commands, studies and notebooks all go through it.

_MOST_EXTRA = 2000  # further rows that are picked in search of some that are no near-copies
NO_LEAD = (
    "The class to find has no labelled row, description or guess to go by, so these rows are "
    "spread over the pool. Label a row that you know, or describe the class with --codebook."
)


class Learner:
    """The labelling loop: ask which rows to label next, teach it their labels, and ask again.

    Parameters
    ----------
    estimator : one of stanal's. It is copied, and never changed. For texts, a classifier with no
        vectorizer gets the commands' default.
    X, y, domains : as for the estimator's `fit`. `y` may have no labels, or be None.
    random_state : the seed of the picks, and of the fits unless the estimator has its own.
    votes : how a row gets its label where coders differ. "model" weighs each by how reliable they
        prove, with the text as the prior. "majority" counts them. A tagger always counts.

    Examples
    --------
    >>> learner = stanal.Learner(stanal.HierarchicalLogistic(), texts, labels, domains)
    >>> learner.model.predict(["A superb kettle."], ["kitchen"]).tolist()
    ['pos']
    """

    spec: Model  # the estimator's settings, checked. The public `model` is a fitted estimator.
    dataset: Dataset
    _log: LabelLog
    _awaited: np.ndarray  # a mask of the rows from `audit`, while none of them has come back
    ranks: dict[int, Rank]  # of the rows that `search` has given
    _model: StanEstimator | None

    def __init__(
        self,
        estimator: StanEstimator,
        X: Inputs,
        y: Column = None,
        domains: Column = None,
        random_state: Seed = 0,
        votes: str = "model",
    ) -> None:
        is_number = isinstance(random_state, int | np.integer)
        self.seed = whole("random_state", random_state, 0) if is_number else draw_seed(random_state)
        self.estimator = _prepared(estimator, X, self.seed)
        model = model_of(self.estimator)
        self._start(model, model.read(X, y, domains, by_content=True), votes)

    @classmethod
    def of(cls, model: Model, dataset: Dataset, seed: int, votes: str = "model") -> "Learner":
        """Make a learner from parts that stanal has checked. It has fits, but no estimator."""
        learner = cls.__new__(cls)
        learner.seed = seed
        cls._start(learner, model, dataset, votes)
        return learner

    def next_batch(
        self, size: int = 10, strategy: str = "maxgec", target: object = None, find: object = None
    ) -> np.ndarray:
        """Pick the rows to label next.

        No text is asked about twice in a domain, or at all under complete pooling. Skipped rows,
        and near-copies of the rows that are labelled or picked, come only when no others are left.

        Parameters
        ----------
        size : how many rows to pick.
        strategy : one of `stanal.selection.STRATEGIES`, or for a tagger one of its own.
        target : the name of the one domain to pick from. By default it picks from all.
        find : a class whose likeliest rows to give, in the place of a strategy's picks. It goes by
            the labels, the class's description and any guesses, and near-copies come as they rank.

        Returns
        -------
        An array of row numbers, best first. It is shorter than `size` if too few rows are left.

        Examples
        --------
        >>> set(domains[learner.next_batch(5, target="books")])
        {'books'}
        """
        size = whole("size", size, 0)
        checked_strategy(self.spec, strategy)
        self.settle()
        if find is not None:
            if strategy != "maxgec":
                raise InputError("--find and --strategy each say what to pick. Give one of them.")
            if (rows := self.search(find, size, target)) is not None:
                return rows
            warn_of(NO_LEAD)
            return self._ranked(find, self.next_batch(size, target=target), target)
        rng = np.random.default_rng([self.seed, int(self.log.known.sum())])
        fresh, skipped = self.candidates(target)
        picks = self.pick(fresh, size, strategy, rng)
        return np.concatenate([picks, self.pick(skipped, size - len(picks), strategy, rng)])

    def audit(self, size: int, per_domain: bool = False) -> np.ndarray:
        """Draw more random rows, whose labels judge the fits and shape none.

        Rows of the sample that were skipped, or whose labels are older than a class, come first.

        Parameters
        ----------
        size : how many rows to add to the audit sample.
        per_domain : whether to draw that many from each domain.

        Returns
        -------
        An array of row numbers, for `teach`.

        Examples
        --------
        >>> len(learner.audit(10, per_domain=True))
        30
        """
        if not whole("size", size, 0):
            return np.zeros(0, dtype=int)
        self.settle()
        rows = self.draw_audit(size, flag("per_domain", per_domain)).rows
        self._awaited |= self.log.mask(rows)
        return rows

    def teach(self, rows: Iterable[int], labels: Column, coder: str | None = None) -> None:
        """Give some rows their labels, or correct them.

        Parameters
        ----------
        rows : row numbers, as `next_batch` and `audit` give them.
        labels : a label for each of those rows. None skips a row.
        coder : who gave the labels. A coder's later label replaces their earlier one, and each
            coder's is a vote. By default all are one person's.

        Examples
        --------
        >>> learner.teach([60, 61], ["pos", None], coder="first")
        """
        rows = self._checked_rows(rows)
        if isinstance(labels, str) or not isinstance(labels, Sized) or len(labels) != len(rows):
            raise InputError(
                f"labels must be a list with an entry for each of the {len(rows)} rows."
            )
        read = self.dataset.read_labels(labels, rows)
        values, given = self.log.labels.copy(), pd.notna(read)
        values[rows[given]] = read[given]
        for row, label in zip(rows[given], read[given], strict=True):
            if values[row] != label:
                raise InputError(f"Row {row} is given two labels. Keep one of them.")
        self.dataset = self.dataset.relabelled(values)
        classes = frozenset(kind_for(self.dataset, values).classes)
        sources = {row: draw.source for draw in self.log.draws for row in draw.rows.tolist()}
        self._awaited &= not self._awaited[rows].any()
        name = "" if coder is None else str(coder)
        self.log = self.log.extended(
            Answer(row, label, name, Role.AUDIT, sources[row], classes)
            if row in sources
            else Answer(row, label, name, Role.QUERY, "teach", rank=self.ranks.get(row))
            for row, label in zip(rows.tolist(), read, strict=True)
        )

    @overload
    def status(self, goal: float | None = None, find: None = None) -> Status: ...
    @overload
    def status(self, goal: float | None, find: str | int) -> RecallStatus: ...
    @overload
    def status(self, *, find: str | int) -> RecallStatus: ...

    def status(self, goal: float | None = None, find: object = None) -> Status | RecallStatus:
        """Report the progress, the score on the audit sample, advice, and doubtful labels.

        Parameters
        ----------
        goal : the score, from 0 to 1, at which you would stop labelling.
        find : a class that `next_batch` has been finding. Its recall is then the score, and the
            goal is 0.95 by default. Labels that were read in no such order are refused.

        Returns
        -------
        A `Status`, which prints as `stanal status` does. It has `counts`, `accuracy`, its
        `interval`, `by_class`, `advice`, `stop`, `doubtful`, `guesses` and `unlabelled_domains`.
        With `find` it has `found`, `unread`, `recall`, its `interval`, the `chance` that the goal
        is met, the `p_value` of Callaghan and Müller-Hansen's test, `advice` and `stop`.

        Examples
        --------
        >>> learner.status().stop
        False
        """
        if goal is not None and not 0 < goal <= 1:
            raise InputError(f"goal is a score from 0 to 1, such as 0.9, not {goal!r}.")
        if find is not None:
            return judge_recall(self.reading(find), goal, self.seed)
        return assess(self.job(), self.seed, goal)

    @property
    def model(self) -> StanEstimator:
        """The estimator, fitted in full on the labels so far, except those of the audit sample."""
        self.settle()
        fit = self.fit_at(FULL)
        if self._model is None:
            self._model = with_fit(deepcopy(self.estimator), fit)
        return self._model

    # What follows is for the rest of stanal, and is no part of the public interface.

    @property
    def log(self) -> LabelLog:
        return self._log

    @log.setter
    def log(self, log: LabelLog) -> None:
        """Everything that follows from the answers is made again when it is next needed."""
        if "panel" in vars(self) and log.answers != self._log.answers:
            del self.panel
        self._log = log
        self._fits: dict[Effort, Fit] = {}
        self._pickers: dict[str, Picker] = {}  # by the strategy's name
        self._model = None
        for name in ("kind", "sample", "held_out"):
            vars(self).pop(name, None)

    @cached_property
    def kind(self) -> LabelKind:
        return kind_for(self.dataset, self.log.labels)

    @cached_property
    def sample(self) -> Sample:
        return current_sample(self.frame, self.log, self.kind)

    @cached_property
    def held_out(self) -> HeldOut:
        return held_out(self.frame, self.log, self.sample, self._near)

    @property
    def quick_fit(self) -> Fit:
        """The fit that picks. It is made when first needed, and again after new labels."""
        return self.fit_at(self.effort)

    @cached_property
    def panel(self) -> Panel | None:
        """The model of the coders, if it is wanted and there are several."""
        if self.votes != "model" or not isinstance(self.kind, ClassKind):
            return None
        counted = self.fork()
        counted.log = log = self.log.decided(NO_VERDICTS)
        if not len(rows := self.dataset.in_order(voted_rows(log))):
            return None
        # The audit's labels stay out of the classifier, unless there is nothing else to learn from.
        usable, predicted = log.known & ~counted.held_out.rows, None
        usable = usable if counted.kind.is_learnable(log.labels[usable]) else log.known
        if counted.kind.is_learnable(log.labels[usable]) and len(counted.kind.classes) > 1:
            proba = counted.cross_fit(usable).as_a_prior(rows, self.seed)
            predicted = pd.DataFrame(proba, columns=counted.kind.classes)
        return Panel.of(log, rows, predicted, self.dataset.copies(log.audited), self.seed)

    def settle(self) -> None:
        """Have the model of the coders judge them, and label the rows on which they differ."""
        verdicts = NO_VERDICTS if self.panel is None else self.panel.verdicts
        if verdicts != self.log.verdicts:
            self.log = self.log.decided(verdicts)

    def job(self) -> Job:
        """Give what the status is worked out from."""

        def without(hidden: np.ndarray) -> Fit:
            return self.refit(self.effort._replace(steady=True), hidden=hidden)

        self.settle()
        refuse_wrong_labels(self.log, self.kind)
        left = sum(map(len, self._open_questions()))
        parts = self.dataset, self.log, self.kind, self.sample, self.held_out
        return Job(*parts, left, self.spec.pooling != "complete", lambda: self.quick_fit, without)

    def fork(self) -> "Learner":
        """Give a learner with the same rows and answers, on which another thread can fit."""
        other = copy(self)
        other.log = self.log
        return other

    def draw_audit(self, size: int, per_domain: bool, distinct: bool = False) -> Request:
        """Extend the audit sample. With `distinct`, no text is asked about twice in a domain."""
        wanted = Wanted(size, self.seed, per_domain, distinct, self._awaited)
        request = draw_rows(self.frame, self.log, self.kind, wanted)
        if len(request.rows):
            self.withhold(request.rows)
            self.log = self.log.extended(draws=[request.draw])
        return request

    def fit_at(self, effort: Effort) -> Fit:
        """Give the fit on the labels so far. It is made when first needed, and warns then."""
        if effort not in self._fits:
            self._fits[effort] = self.refit(effort)
            warn_of(self._fits[effort].fit_warning(effort))
        return self._fits[effort]

    def refit(self, effort: Effort, hidden: np.ndarray | None = None) -> Fit:
        """Make a new fit, without the labels that the audit holds out or those of `hidden` rows."""
        left_out = self.held_out.rows | self.log.unsupported
        if hidden is not None:
            left_out = left_out | self.dataset.copies(hidden)
        if effort == FULL:
            return self.spec.fit_in_full(self.dataset, self.log.labels, left_out)
        return self.spec.fit(self.dataset, self.log.labels, effort, left_out)

    def cross_fit(self, usable: np.ndarray | None = None) -> CrossFit:
        """Give the model with every label or the masked ones, for fits that each leave some out."""
        assert isinstance(self.kind, ClassKind)
        usable = self.log.supported if usable is None else usable
        return CrossFit(self.spec, self.kind, self._near, self.log.labels, usable)

    def can_learn(self) -> bool:
        """Tell whether a fit would be worth picking by."""
        return self.dataset.can_learn(self.log.labels[~self.held_out.rows])

    def candidates(
        self, target: object = None, known: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the rows that may be picked: those never asked about, and the skipped.

        `known` masks the rows whose labels stand, if not all do.
        """
        fresh, skipped = self._open_questions(target, known)
        return fresh[~self._withheld[fresh]], skipped[~self._withheld[skipped]]

    def in_domain(self, given: object) -> np.ndarray:
        """Give a mask of the rows of a domain, in whichever grouping that is."""
        target, domains = read_domains([given], 1).cells[0], self.dataset.domains
        if not domains.groupings:
            raise InputError(
                f"The target {target!r} is not a domain, since the data have none. Name their "
                "column with --domain, or use --domain-per-file; in Python, pass domains."
            )
        names = np.column_stack([domains.names, domains.cells])
        known = sorted(set(names.ravel()))
        alike = [name for name in known if name_key(name) == name_key(target)]
        if not alike:
            raise InputError(
                f"The target {target!r} is not a domain. The data have {listed(known, 20)}."
            )
        return np.isin(names, [target] if target in known else alike).sum(axis=1) > 0

    def withhold(self, rows: np.ndarray) -> None:
        """Never pick these rows, or copies of them."""
        self._withheld |= self.dataset.copies(rows)

    def search(self, find: object, size: int, target: object = None) -> np.ndarray | None:
        """Give a class's likeliest rows, or None if there is nothing to go by.

        Rows that the search has offered before come last.
        """
        name = self.kind.sought(find)
        judged = self.log.judged_for(name, self.kind)
        finder = self._finder(judged & self.log.supported)
        if not finder.has_lead(name):
            return None
        rows = np.concatenate(self.candidates(target, judged))
        is_old = self.log.mask(self.log.places(name))[rows]
        picks = finder.likeliest([name], rows[~is_old], size)
        picks = np.append(picks, finder.likeliest([name], rows[is_old], size - len(picks)))
        return self._ranked(name, picks, target)

    def reading(self, find: object) -> ReadingOrder:
        """Give the search for a class so far, or refuse if there has been none."""
        self.settle()
        judged = self.log.judged_for(name := self.kind.sought(find), self.kind)
        unread = np.concatenate(self._open_questions(known=judged))
        return ReadingOrder.of(self.log, name, judged, unread, self._questions())

    def pick(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        """Pick by the strategy. Where that gives near-copies, further picks take their place."""
        size = wanted = min(size, len(candidates))
        settled = np.flatnonzero(self.log.known | self.log.audited)
        offered = self._by_strategy(candidates, size, strategy, rng)
        most = min(len(candidates), size + _MOST_EXTRA)
        while len(picks := self._near.distinct(offered, settled)) < size and wanted < most:
            wanted = min(
                max(wanted * size // max(len(picks), 1) + size // 4, 3 * wanted // 2) + 1, most
            )
            more = self._by_strategy(candidates, wanted, strategy, rng)
            offered = pd.unique(np.concatenate([offered, more]))
        return filled_up(picks, offered, size)

    def suggest(self, rows: np.ndarray, strategy: str) -> Suggestions | None:
        """Give what the fit that a strategy picks by says of these rows, if there is one."""
        dataset = self.dataset
        is_hinted = isinstance(dataset, ClassDataset) and (
            dataset.settings.descriptions
            or (dataset.settings.side.guesses and self.kind.classes[1:])
        )
        if not (len(rows) and (self.can_learn() or is_hinted)):
            return None
        fit, items, criteria = self.quick_fit, dataset.items(rows), self._picker(strategy).criteria
        if isinstance(fit, ChainFit) and isinstance(criteria, TagCriteria):
            return Suggestions(fit, fit.posterior.predict(items), criteria.gibbs_error(items))
        assert isinstance(fit, ClassFit)
        proba = fit.predictive.predict(items)
        return Suggestions(fit, proba, fit.predictive.outcome.gibbs_error(proba))

    def _start(self, model: Model, dataset: Dataset, votes: str) -> None:
        one_of("votes", votes, VOTES)
        self.votes = votes
        self.spec, self.dataset, self.effort = model, dataset, Effort(quick=True)
        self.frame, self.log = Frame(dataset), LabelLog.of(dataset.labels)
        self._near = NearCopies(dataset)
        self._withheld = self.log.mask([])
        self._awaited = self.log.mask([])
        self.ranks = {}

    def _questions(self) -> pd.Index:
        """Give keys that are equal for the rows that one label settles."""
        return question_keys(self.dataset.keys, self.dataset.domains.names, self.spec.pooling)

    def _ranked(self, find: object, picks: np.ndarray, target: object) -> np.ndarray:
        """Note the `ranks` of a search's picks. Those of one domain say nothing of the pool."""
        if target is not None:
            log.info("A search of one domain has no recall. For that, make it a file of its own.")
            return picks
        places = self.log.places(name := self.kind.sought(find))
        ranks = {row: Rank(name, places.setdefault(row, len(places))) for row in picks.tolist()}
        self.ranks = self.ranks | ranks
        return picks

    def _finder(self, usable: np.ndarray) -> Finder:
        assert isinstance(self.dataset, ClassDataset)
        return Finder(self.dataset, self.log.labels, self.dataset.in_order(usable))

    def _open_questions(
        self, target: object = None, known: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give one row for each question without an answer: those never asked, and the skipped."""
        dataset, log, questions = self.dataset, self.log, self._questions()
        known = log.known if known is None else known
        wanted = ~questions.isin(questions[known]) & dataset.readable
        wanted &= ~dataset.copies(log.audited & known)  # no fit would learn from those texts
        if target is not None:
            wanted &= self.in_domain(target)
        rows = dataset.in_order(wanted)
        rows = rows[~questions[rows].duplicated()]
        skipped = questions[rows].isin(questions[log.skipped])
        return rows[~skipped], rows[skipped]

    def _by_strategy(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        if not size:
            return candidates[:0]
        if strategy != "random" and self.can_learn():
            criteria, chosen = self._picker(strategy)
        else:
            criteria, chosen = before_any_fit(self.spec, self.dataset, strategy)
        picks = select(criteria, Candidates(candidates, self.dataset.items), size, chosen, rng)
        if not (chosen.seeks_scarce and isinstance(self.kind, ClassKind) and self.can_learn()):
            return picks
        finder = self._finder(self.log.supported & ~self.held_out.rows)
        return finder.with_scarce(picks, self.kind.classes, candidates, rng)

    def _picker(self, strategy: str) -> Picker:
        if strategy not in self._pickers:
            fit = self.quick_fit  # which runs Stan, unless these labels have been fitted already
            self._pickers[strategy] = by_fit(fit, strategy)
        return self._pickers[strategy]

    def _checked_rows(self, rows: Iterable[int]) -> np.ndarray:
        numbers, count = np.array(list(rows) if np.iterable(rows) else rows), len(self._withheld)
        if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
            raise InputError(
                "rows must be a list of row numbers, as next_batch gives, even for one."
            )
        if outside := [int(row) for row in numbers if not 0 <= row < count]:
            raise InputError(f"There is no row {outside[0]}: X has the rows 0 to {count - 1}.")
        return numbers.astype(int)


def _prepared(estimator: StanEstimator, X: Inputs, seed: int) -> StanEstimator:
    if not isinstance(estimator, StanEstimator):
        raise InputError(
            "A Learner needs one of stanal's estimators, such as HierarchicalLogistic(), not "
            f"{estimator!r}. Give it a transformer as its vectorizer, in place of a Pipeline."
        )
    from sklearn.base import clone

    prepared = clone(estimator)
    if prepared.random_state is None:
        prepared.random_state = seed
    if isinstance(prepared, Classifier) and prepared.vectorizer is None and holds_texts(X):
        prepared.vectorizer = prepared.default_recipe
    return prepared
