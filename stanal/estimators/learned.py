"""A classifier's few top-level parameters, before and after its labels."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from stanal.errors import InputError, StanError
from stanal.estimators.classifier import Classifier
from stanal.models.class_posterior import ClassPosterior

_MOST_ENTRIES = 4  # of a parameter; one with more is left to ArviZ
_HARDLY = 0.2  # the largest gap between the two distribution functions


class Learned(NamedTuple):
    name: str  # as in `to_arviz()`
    entry: str  # which class, block or grouping it is for, if there are several
    posterior: np.ndarray
    prior: np.ndarray | None

    @property
    def title(self) -> str:
        return f"{self.name}[{self.entry}]" if self.entry else self.name

    @property
    def hardly_moved(self) -> bool:
        if self.prior is None or not np.ptp(self.posterior):
            return False
        return bool(stats.ks_2samp(self.prior, self.posterior, method="asymp").statistic < _HARDLY)


def prior_if_any(model: Classifier) -> ClassPosterior | None:
    """None where it cannot be drawn from, as with no CmdStan, or a program that needs labels."""
    try:
        return model.prior()
    except (InputError, StanError):
        return None


def learned(model: Classifier, prior: ClassPosterior | None) -> list[Learned]:
    """Without a `prior`, only the posterior's draws."""
    domains = model.known_domains_
    axes = {"class": [str(name) for name in model.classes_], "grouping": domains.groupings}
    before, found = None if prior is None else prior.parameters(domains.names[:1]), []
    for name, (dims, draws, names) in model.posterior_.headlines(domains.names[:1]).items():
        entries = list(names or axes[dims[0]]) if dims else [""]
        if len(entries) <= _MOST_ENTRIES and (before is None or name in before):
            for index, entry in enumerate(entries):
                where = (slice(None), index) if dims else slice(None)
                earlier = None if before is None else before[name].values[where]
                shown = entry if names or len(entries) > 1 else ""
                found.append(Learned(name, shown, draws[where], earlier))
    return found
