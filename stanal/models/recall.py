"""Two judges of a search's recall: the posterior of recall.stan, and a hypergeometric test."""

from typing import NamedTuple

import numpy as np
import scipy

from stanal.arrays import flat
from stanal.engine.runs import Draws
from stanal.models.model import Sampler, sample_until_converged

SAMPLER = Sampler(chains=2, iter_warmup=500, iter_sampling=2000, adapt_delta=0.95)
# These were chosen on four of the reviews of docs/results.md, and on rare newsgroups and intents.
PRIORS = {
    "level_prior": (-3.0, 2.0),
    "power_prior": (0.5, 0.75),
    "decay_prior": (5.0, 1.0),
    "unlike_prior": (0.03, 1.0),
    "extra_rows": 15,
}
_STRETCHES = 60  # which grow longer as the rate flattens
_TOP, _TOP_ROWS = 0.01, 40  # whichever is less


class Search(NamedTuple):
    """How far a ranked reading has come. Copies of a text count once."""

    finds: np.ndarray  # whether each row that it has read has the class, in the order of reading
    unread: int  # rows whose turn is yet to come
    known: int = 0  # rows of the class that were found outside it
    passed: int = 0  # rows that had their turn, and got no label

    @property
    def found(self) -> int:
        return int(self.finds.sum()) + self.known

    def most_missed(self, goal: float) -> int:
        """Give how many rows of the class may be left unfound, if the recall is to meet a goal."""
        return int(self.found / goal + 1e-9) - self.found


class RecallPosterior(NamedTuple):
    """Draws of the finds that are still to be made."""

    ends: np.ndarray  # of the stretches, as counts of rows from the start of the search
    draws: Draws

    @classmethod
    def fit(cls, search: Search, seed: int) -> "RecallPosterior":
        """Run NUTS on the finds of each stretch."""
        count, size = len(search.finds), len(search.finds) + search.unread
        edges = np.unique([count, *(size * np.linspace(0, 1, _STRETCHES + 1) ** 2).astype(int)])
        read = np.diff(edges.clip(max=count))
        data = {
            "B": len(read),
            "position": (edges[:-1] + edges[1:]) / (2 * size),
            "read": read,
            "found": np.diff(np.append(0, search.finds.cumsum())[edges.clip(max=count)]),
            "unread": np.diff(edges) - read,
            "known": search.known,
            "passed": search.passed,
            "top": min(_TOP, _TOP_ROWS / size),
        }
        checked, cure = ("level", "log_power", "log_decay", "log_unlike"), "Read another batch"
        return cls(
            edges[1:], sample_until_converged("recall", data | PRIORS, SAMPLER, seed, checked, cure)
        )

    @property
    def further(self) -> np.ndarray:
        """The finds that are still to come by the end of each stretch: (draws, stretches)."""
        return flat(self.draws.variables["further"]).cumsum(axis=1)

    @property
    def missed(self) -> np.ndarray:
        """Each draw's number of rows that have the class, and have not been found."""
        return self.further[:, -1] + flat(self.draws.variables["among_passed"])


def hypergeometric_p(search: Search, goal: float) -> float:
    """Test the hypothesis that the recall is below a goal (Callaghan and Müller-Hansen, 2020).

    The last n rows are taken for a random sample of all that were unread before them. If enough
    rows were missed to fail the goal, so few finds among them would have a hypergeometric chance.
    The least such chance over all n is the p-value. A ranking finds more than chance would, so the
    test errs towards reading on.
    """
    left, missed = search.unread + search.passed, search.most_missed(goal) + 1
    if missed > left:
        return 0.0
    finds = search.finds[::-1].cumsum()
    last = np.flatnonzero(np.append(np.diff(finds), 1))  # the longest run with each count of finds
    return float(
        scipy.stats.hypergeom.cdf(
            finds[last], left + last + 1, missed + finds[last], last + 1
        ).min()
    )
