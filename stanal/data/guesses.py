"""Guesses as evidence: what a language model's, or any other source's, votes add to a row.

They enter the logistic model in two ways, and docs/methods.md has both in equations.

- Hints, each with one weight: a source's vote, its vote times its confidence, and the sources' mean
  vote as the text alone predicts it. That last one is distilled from the whole pool.
- A block of features with the same votes, whose weights are each source's confusions.

Nothing here sees a label.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import linalg, special

from stanal.arrays import Arrays, objects
from stanal.data.items import ClassSet, OneClass, Outcome
from stanal.data.labels import class_counts, no_answers
from stanal.errors import InputError
from stanal.features.blocks import HintSource
from stanal.features.columns import numbers_in, place_of
from stanal.features.text import name_key
from stanal.formats.cells import NO_CLASS, as_cell, column_values, value_of
from stanal.messages import listed, log, warn_of

# ------------------------------------------------------------------------------------------------
# Read columns of guesses as votes: for each row, what each class gets from a source.
#
# A source is a column of classes, or a pattern such as `p_*` for a column of probabilities for each
# class. A row of votes is all NaN where the source abstains.

_AROUND = " \"'`*.!\u201c\u201d\u2018\u2019"  # what a language model may put around its answer
_JOINERS = re.compile(r"[|,;\n]")
_NOTHING = (NO_CLASS, "none")  # as a guess of a set, unless it is a class
_RARE = 0.002  # of the rows; a rarer guess is not taken for a class
_LONGEST_NAME = 60  # characters, likewise
_UNSEEN_MASS = 0.02  # the chance of a new class at the next label, while guesses may name classes
_REFUTED = 5  # labelled rows with a guess that no label shows, at which it is no class
_NO_NAME = re.compile(r"(i|i'm|sorry,?|as an ai) .*|[-+]?\d*[.,]\d+")  # a refusal, or a fraction
ENOUGH_ROWS = 20  # new ones, to show that a column is not written as it was in the fit


def is_pattern(name: Hashable, columns: Iterable) -> bool:
    """Tell whether a source's name stands for several columns."""
    return isinstance(name, str) and name.count("*") == 1 and name not in list(columns)


def matching(pattern: str, columns: Iterable) -> dict[str, str]:
    """Find the columns that fit a pattern in any letter case, each with the class that it names."""
    before, after = map(re.escape, pattern.split("*"))
    matches = (re.fullmatch(f"{before}(.+){after}", c, re.I) for c in columns if isinstance(c, str))
    return {match[0]: match[1] for match in matches if match}


def read_votes(frame: pd.DataFrame, source: Hashable, classes: Sequence, sets: bool) -> np.ndarray:
    """Give a source's votes, shaped (rows, classes). They sum to one, unless they are of sets."""
    index = _Index(classes)
    if is_pattern(source, frame.columns):
        return _from_probabilities(frame, str(source), index, sets)
    codes, answers = _answers(frame[source], index, sets)
    votes = np.full((len(answers), len(classes)), np.nan)
    for row, names in zip(votes, answers, strict=True):
        places = [place for place in map(index.place, names or ()) if place is not None]
        if places or names == []:
            row[:] = np.isin(np.arange(len(classes)), places)
    return votes[codes]


def with_classes_renamed(
    frame: pd.DataFrame, source: str, names: Mapping[str, str], sets: bool
) -> pd.DataFrame:
    """Rewrite a source's guesses with a new name for each class that `names` has."""
    index, new = _Index(list(names)), list(names.values())

    def renamed(name: str) -> str:
        return name if (place := index.place(name)) is None else new[place]

    if not is_pattern(source, frame.columns):
        codes, answers = _answers(frame[source], index, sets)
        changed = [each and [*map(renamed, each)] for each in answers]
        pairs = zip(frame[source], codes, strict=True)
        cells = [cell if changed[code] == answers[code] else changed[code] for cell, code in pairs]
        return frame.assign(**{source: objects(cells)})
    merged: dict[str, list[np.ndarray]] = {}
    for column, name in (columns := matching(source, frame.columns)).items():
        merged.setdefault(source.replace("*", renamed(name)), []).append(numbers_in(frame[column]))
    together = np.fmax.reduce if sets else lambda each: pd.DataFrame(each).sum(min_count=1).values
    return frame.drop(columns=[*columns]).assign(**{c: together(x) for c, x in merged.items()})


def check_votes(
    frame: pd.DataFrame, source: Hashable, classes: Sequence, sets: bool, fitting: bool = True
) -> None:
    """Say which of a source's guesses are no class, and refuse a source that names none.

    Unless this is for `fitting`, a column may be empty, and a few rows may all abstain.
    """
    index, counts = _Index(classes), _named(frame, source, classes, sets)
    strays = Counter({name: n for name, n in counts.items() if index.place(name) is None})
    shown = listed((str(name)[:_LONGEST_NAME] for name, _ in strays.most_common(3)), 3)
    if not counts:
        warn_of(f"The column {source!r} has no guess in it, and adds nothing." * fitting)
    elif len(strays) == len(counts) and (fitting or strays.total() >= ENOUGH_ROWS):
        raise InputError(
            f"No guess in {source!r} is a class. It has {shown}, and the classes are "
            f"{listed(classes)}. Write them alike. For probabilities, give each class a column, "
            "and name those by a pattern such as 'p_*'."
        )
    elif strays and is_pattern(source, frame.columns):
        log.warning(f"Warning: {source!r} has columns for {shown}, which is no class.")
    elif strays:
        log.warning(
            f"In {source!r}, {shown} is no class, and such guesses abstain: {strays.total():,} in "
            f"all. The classes are {listed(classes)}."
            + " If that lacks one, declare them all."
            * fitting
        )


def guessed_classes(
    frame: pd.DataFrame, sources: Sequence, labels: np.ndarray, sets: bool
) -> list[Any]:
    """Give the classes that only the guesses name, for a job that declares none.

    They count for as long as the labels are too few to have shown every class. By Good and Turing's
    estimate, that is while many of them are the only label of their class. One more is counted, so
    that a handful of labels never settles it.
    """
    seen = class_counts(labels[pd.notna(labels)])
    if len(seen) > 1 and list(seen.values()).count(1) + 1 <= _UNSEEN_MASS * seen.total():
        return []
    index, counts, tried = _Index(list(seen)), Counter[str](), Counter[str]()
    for source in sources:
        named = _named(frame, source, list(seen), sets)
        # A source that names none of the labels' classes has other words for them.
        if len(seen) < 2 or any(index.place(name) is not None for name in named):
            counts += named
        if seen and not is_pattern(source, frame.columns):
            labelled = _named(frame[pd.notna(labels)], source, list(seen), sets)
            tried |= Counter(map(_key, labelled.elements()))
    by_key = dict[str, Counter[str]]()
    for name, count in sorted(counts.items()):
        is_name = 0 < len(key := _key(name)) <= _LONGEST_NAME and not _NO_NAME.fullmatch(key)
        if is_name and index.place(name) is None and tried[key] < _REFUTED:
            by_key.setdefault(key, Counter())[name.strip(_AROUND)] += count
    least = max(2, _RARE * len(frame) * len(sources))
    names = [each.most_common(1)[0][0] for each in by_key.values() if each.total() >= least]
    names = sorted(set(names) - set(no_answers([*names, *seen])))
    plain = [frame[each] for each in sources if not is_pattern(each, frame.columns)]
    examples = list(seen) or [cell for cells in plain for cell in cells.dropna()[:1]]
    if all(isinstance(each, str) or np.iterable(each) for each in examples):
        return names
    if all(isinstance(each, bool | np.bool_) for each in examples):
        return [_key(name) == "true" for name in names if _key(name) in ("true", "false")]
    return [int(name) for name in names if re.fullmatch(r"-?\d+", name)]


def announce_classes(guessed: Sequence) -> None:
    """Say which classes have been taken from the guesses, if any."""
    if guessed:
        log.info(
            f"The guesses name {listed(guessed)}, which no label shows. For now they count as "
            "classes. To settle that, declare the classes, with --classes or classes=."
        )


class _Index:
    """The classes, as a guess may spell them."""

    def __init__(self, classes: Sequence) -> None:
        names = [as_cell(each.item() if isinstance(each, np.generic) else each) for each in classes]
        self.size, self._exact = len(names), {name: place for place, name in enumerate(names)}
        self._loose = {_key(name): place for name, place in reversed(self._exact.items())}

    def place(self, name: str) -> int | None:
        """Give the number of the class that a name stands for, if there is one."""
        return self._exact.get(name, self._loose.get(_key(name)))


def _key(name: str) -> str:
    """Give one key for `card_arrival` and `"Card arrival."`."""
    return name_key(name.replace("_", " ").strip(_AROUND) or name)


def _answers(cells: pd.Series, index: _Index, sets: bool) -> tuple[np.ndarray, list[list | None]]:
    """Number the distinct cells, and give the names in each. An empty one has None."""
    codes, distinct = pd.factorize(np.array([_text(cell) for cell in cells], dtype=object))
    texts = distinct.tolist()

    def names(text: str, value: str | list | dict) -> list | None:
        if not text or index.place(text) is not None:
            return [text] if text else None
        if isinstance(value, list):
            return list(map(as_cell, value)) if sets or len(value) == 1 else [text]
        if not sets:
            return [text]
        parts = [part.strip() for part in _JOINERS.split(text) if part.strip()]
        return [] if _key(text.removeprefix("'")) in _NOTHING else parts or None

    return codes, list(map(names, texts, column_values(texts, lists=sets)))


def _text(cell: Any) -> str:
    if isinstance(value_of(cell), list):
        cell = value_of(cell)
    if isinstance(cell, np.generic | np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, list | tuple | set | frozenset):
        return as_cell(sorted(cell, key=str)) or "[]"
    return as_cell(cell).strip()


def _named(frame: pd.DataFrame, source: Hashable, classes: Sequence, sets: bool) -> Counter[str]:
    """Count how often a source has each name, whether or not that is a class."""
    if is_pattern(source, frame.columns):
        return Counter(dict.fromkeys(matching(str(source), frame.columns).values(), len(frame)))
    codes, answers = _answers(frame[source], _Index(classes), sets)
    counts = Counter[str]()
    for names, count in zip(answers, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(names or (), count))
    return counts


def _from_probabilities(frame: pd.DataFrame, pattern: str, index: _Index, sets: bool) -> np.ndarray:
    """Read a column for each class. Classes that have none share what the others leave of one."""
    places = {c: index.place(name) for c, name in matching(pattern, frame.columns).items()}
    given = {column: place for column, place in places.items() if place is not None}
    votes, abstains = np.zeros((len(frame), index.size)), np.ones(len(frame), dtype=bool)
    for column, place in given.items():
        numbers = numbers_in(frame[column])
        most = 1 if sets or len(places) == 1 else np.inf  # else percentages or counts will do
        for row in np.flatnonzero((numbers < 0) | (numbers > most)):
            raise InputError(
                f"{place_of(frame[column], row)}: the column {column!r} holds {numbers[row]:g}, "
                "which is no probability. Write it like 0.8 or 80%, and give no logarithms."
            )
        votes[:, place] += np.nan_to_num(numbers)
        abstains &= np.isnan(numbers)
    if not sets:
        lacking = sorted(set(range(index.size)) - set(given.values()))
        votes[:, lacking] = (1 - votes.sum(axis=1, keepdims=True)).clip(0) / max(len(lacking), 1)
        abstains |= ~votes.any(axis=1)
        votes /= votes.sum(axis=1, keepdims=True).clip(1e-300)
    votes[abstains] = np.nan
    return votes


# ------------------------------------------------------------------------------------------------
# Guesses as evidence: what a language model's, or any other source's, votes add to a row.

DISTILLED = "distilled"
_FLOOR = 0.02  # the chance that a vote means nothing, which bounds its logits
_KNOTS = 101  # of the function from a confidence to its rank
_FEW_VOTES = 50  # for a class, at which its own typical confidence is half believed
_FOLDS, _SIGNS = 8, 16  # of the distillation, and the directions whose signs choose a row's fold
_PENALTIES = 0.1 * 2.0 ** np.arange(14)  # of its ridge regression, on unit vectors


@dataclass(frozen=True)
class GuessPrior:
    """The normal priors of the hints' weights, in units of `typical_weight`."""

    vote: tuple[float, float] = (1.0, 0.5)
    confidence: tuple[float, float] = (0.45, 0.6)
    distilled: tuple[float, float] = (0.5, 0.6)
    domain_sd: float = 0.3  # of a domain's own part of a vote's weight
    overlap: float = 0.7  # with n sources, each has the mean over n to this power
    sd_overlap: float = 0.4  # and likewise the standard deviation


GUESS_PRIOR = GuessPrior()


def typical_weight(outcome: Outcome) -> float:
    """Give the lead of a guess that is right three times in four, over the logits' scale."""
    if isinstance(outcome, ClassSet):
        return 1.4 * (1 - outcome.base_logit)
    return 0.7 + 0.4 * float(np.log(outcome.classes - 1))


class Ballots(NamedTuple):
    """What the sources say of some rows."""

    votes: np.ndarray  # (sources, rows, classes); a row is NaN where its source abstains
    confidences: np.ndarray  # (the first few sources, rows); NaN where there is none


@dataclass(frozen=True, eq=False)
class Guesses:
    """What turns a row's votes into hints and features.

    It is fitted to the pool's votes, and then reads each row without regard to any other.
    """

    outcome: Outcome
    leads: np.ndarray  # for each source, the mean lead of its best class's logit
    knots: np.ndarray  # (confidences, 2, _KNOTS): some values of each, and their ranks
    typical_ranks: np.ndarray  # (confidences, classes): the mean rank, by the class guessed
    rank_sds: np.ndarray  # (confidences,), about those
    coefficients: np.ndarray  # of the distillation: (_FOLDS, directions, classes)

    @classmethod
    def fit(cls, ballots: Ballots, points: np.ndarray, sets: bool) -> "Guesses":
        """Learn from the pool. `points` has each row's text as a unit vector, or no columns."""
        (votes, confidences), classes = ballots, ballots.votes.shape[2]
        outcome = (ClassSet if sets else OneClass)(classes)
        logs = np.log(votes + _FLOOR / classes)
        gaps = (logs.max(axis=2) - logs.mean(axis=2)) * classes / (classes - 1)
        leads = np.nansum(gaps, axis=1) / np.isfinite(gaps).sum(axis=1).clip(1)
        knots = np.reshape([_knots(each) for each in confidences], (-1, 2, _KNOTS))
        typical, sds = np.zeros((len(knots), classes)), np.ones(len(knots))
        for source, ranks in enumerate(_ranks(confidences, knots)):
            given = np.isfinite(ranks) & np.isfinite(votes[source, :, 0])
            ranks, shares = ranks[given], _shares(votes[source, given])
            typical[source] = ranks @ shares / (shares.sum(axis=0) + _FEW_VOTES)
            sds[source] = np.sqrt(
                ((ranks - shares @ typical[source]) ** 2).sum() / (given.sum() or 1)
            )
        coefficients = _distilled(points, _consensus(votes))
        return cls(outcome, leads.clip(1e-3), knots, typical, sds.clip(0.05), coefficients)

    def hint_sources(self, names: Sequence[str]) -> tuple[HintSource, ...]:
        """Give the hints of `extend` with their priors, from the names of the sources."""
        prior, weight = GUESS_PRIOR, typical_weight(self.outcome)
        each = weight / len(names) ** np.array([prior.overlap, prior.sd_overlap])

        def source(name: str, numbers: np.ndarray, domain_sd: float = 0.0) -> HintSource:
            mean, sd = numbers.tolist()
            return HintSource(name, mean, from_descriptions=False, sd=sd, domain_sd=domain_sd)

        hints = [source(n, each * prior.vote, float(each[1] * prior.domain_sd)) for n in names]
        for name in names[: len(self.knots)]:
            hints.append(source(f"{name}, by its confidence", each * prior.confidence))
        if self.coefficients.size:
            name = f"{DISTILLED} from the text" if DISTILLED in names else DISTILLED
            hints.append(source(name, weight * np.array(prior.distilled)))
        return tuple(hints)

    def extend(self, ballots: Ballots, points: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Give some rows' block of features, and their hints as logits."""
        votes, sure = ballots.votes, self._sureness(ballots)[:, :, None]
        from_text, logits = self._from_text(points), self._logits(votes)
        # Where a source abstains, what the sources say of such texts stands in for its vote.
        hints = [*np.where(np.isnan(logits), from_text, logits)]
        hints += [*sure * np.nan_to_num(logits[: len(sure)])]
        hints += [from_text] * bool(self.coefficients.size)
        votes = np.nan_to_num(votes)
        return np.hstack([*votes, *sure * votes[: len(sure)]]), hints

    def is_on_another_scale(self, source: int, confidences: np.ndarray) -> bool:
        """Tell whether new confidences are mostly unlike any of the pool's, as 80 is unlike 0.8."""
        given, known = confidences[np.isfinite(confidences)], self.knots[source, 0]
        if not (len(given) and np.ptp(known)):
            return False
        are_fractions = given.max() <= 1 < np.quantile(known, 0.25) and (given % 1).any()
        return bool(are_fractions or np.mean((given < known[0]) | (given > known[-1])) > 0.5)

    def to_record(self) -> dict[str, np.ndarray]:
        """Give its arrays by the names that a model file has for them."""
        record = {"leads": self.leads, "knots": self.knots, "typical_ranks": self.typical_ranks}
        return record | {"rank_sds": self.rank_sds, "coefficients": self.coefficients}

    @classmethod
    def from_record(cls, outcome: Outcome, record: Arrays) -> "Guesses":
        """Rebuild it from the arrays of `to_record`."""
        names = "leads", "knots", "typical_ranks", "rank_sds", "coefficients"
        return cls(outcome, *(record[name] for name in names))

    def _logits(self, votes: np.ndarray) -> np.ndarray:
        """Scale the votes' logarithms, so that a typical guess leads the other classes by one."""
        if isinstance(self.outcome, ClassSet):  # from -0.3 to 0.7, as most classes start out absent
            return special.logit(votes.clip(0.01, 0.99)) / (2 * special.logit(0.99)) + 0.2
        logs = np.log(votes + _FLOOR / votes.shape[2])
        return (logs - logs.mean(axis=2, keepdims=True)) / self.leads[:, None, None]

    def _sureness(self, ballots: Ballots) -> np.ndarray:
        """Rank each confidence from -1 to 1 among those of like guesses. A missing one has 0."""
        shares = _shares(ballots.votes[: len(self.knots)])
        ranks = _ranks(ballots.confidences, self.knots)
        ranks -= np.einsum("snk,sk->sn", shares, self.typical_ranks)
        return np.nan_to_num(ranks / (np.sqrt(3) * self.rank_sds[:, None])).clip(-1, 1)

    def _from_text(self, points: np.ndarray) -> np.ndarray:
        """Predict the mean vote less the pool's, each row from the folds that are not its own."""
        predicted, folds = np.zeros((len(points), self.outcome.classes)), _folds(points)
        for fold in np.unique(folds):
            predicted[folds == fold] = points[folds == fold] @ self.coefficients[fold].astype(float)
        # No text outweighs a vote before there are labels.
        return predicted / np.ptp(predicted, axis=1, keepdims=True).clip(1)


def _knots(confidences: np.ndarray) -> np.ndarray:
    """Give evenly spaced quantiles, and their mid-ranks from -1/2 to 1/2."""
    given = np.sort(confidences[np.isfinite(confidences)])
    if not len(given):
        return np.zeros((2, _KNOTS))
    places = np.linspace(0, len(given) - 1, _KNOTS).round().astype(int)
    return np.array([given[places], (scipy.stats.rankdata(given)[places] - 0.5) / len(given) - 0.5])


def _ranks(confidences: np.ndarray, knots: np.ndarray) -> np.ndarray:
    ranks = [np.interp(each, *pair) for each, pair in zip(confidences, knots, strict=True)]
    return np.where(np.isnan(confidences), np.nan, np.reshape(ranks, confidences.shape))


def _shares(votes: np.ndarray) -> np.ndarray:
    return votes / votes.sum(axis=-1, keepdims=True).clip(1)


def _consensus(votes: np.ndarray) -> np.ndarray:
    """Give the mean of the sources that vote on each row, or NaN if none does."""
    count = np.isfinite(votes).sum(axis=0)
    return np.nansum(votes, axis=0) / np.where(count, count, np.nan)


def _folds(points: np.ndarray) -> np.ndarray:
    """Give each row a fold by its text alone, so that rows of the pool and new ones fare alike."""
    signs = points[:, :_SIGNS] > 0
    return signs @ (2 * np.arange(signs.shape[1]) + 1) % _FOLDS


def _distilled(points: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Regress the votes on the texts, once without each fold: (_FOLDS, directions, classes).

    Generalised cross-validation (Golub, Heath and Wahba, 1979) chooses the ridge's penalty.
    """
    voted = np.isfinite(votes[:, 0])
    if not (points.shape[1] and voted.any()):
        return np.zeros((_FOLDS, 0, votes.shape[1]), np.float16)
    X, Y, folds = points[voted], votes[voted] - votes[voted].mean(axis=0), _folds(points[voted])
    gram, moments = X.T @ X, X.T @ Y
    values, vectors = linalg.eigh(gram)
    inverses = 1 / (values + _PENALTIES[:, None])
    squares = ((vectors.T @ moments) ** 2).sum(axis=1)
    errors = (Y**2).sum() - (2 * inverses - values * inverses**2) @ squares
    penalty = _PENALTIES[np.argmin(errors / (len(X) - 1 - inverses @ values).clip(1) ** 2)]
    gram += penalty * np.eye(len(gram))
    left_out = ((X[folds == fold], Y[folds == fold]) for fold in range(_FOLDS))
    fits = [linalg.solve(gram - x.T @ x, moments - x.T @ y, assume_a="pos") for x, y in left_out]
    return np.array(fits, np.float16)
