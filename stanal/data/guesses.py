"""Guesses as evidence: what a language model's, or any other source's, votes add to a row.

They enter the logistic model in two ways, and docs/methods.md has both in equations.

- Hints, each with one weight: a source's vote, its vote times its confidence, and the sources' mean
  vote as the text alone predicts it. That last one is distilled from the whole pool.
- A block of features with the same votes, whose weights are each source's confusions.

Nothing here sees a label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy import linalg, special

from stanal.arrays import Arrays
from stanal.data.outcomes import ClassSet, OneClass, Outcome
from stanal.features.blocks import HintSource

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
