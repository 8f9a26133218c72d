"""The estimator's arguments, checked, and the variant and word prior that they ask for."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from stanal.arrays import Settings
from stanal.engine.runs import RunOptions
from stanal.errors import InputError
from stanal.models.items import Training
from stanal.models.settings import (
    Effort,
    flag,
    longer_run,
    nuts_options,
    one_of,
    positive,
    positives,
)

SHARINGS = ("auto", "contrast", "words")
_NUTS_RUN = {"chains": 2, "iter_warmup": 100, "iter_sampling": 300}
_KAPPA_PRIOR = [1.0, 1.5]
_FITTED_PRIOR = 0.3  # a word's mean count in the prior that follows the labelled rows
_TRANSDUCTIVE_BACKGROUND = 0.9


class Variant(NamedTuple):
    program: str
    hierarchical: bool
    word_prior: np.ndarray | None  # None leaves it to `fitted_prior`, or is for the contrast
    background: float
    unlabelled_weight: float
    prevalence_prior: np.ndarray
    kappa_prior: list[float]
    strength_prior: list[float]
    scale_priors: np.ndarray  # the shared one's and the domains', as rows
    run: dict[str, int]  # those of chains, iter_warmup and iter_sampling that were given
    options: RunOptions  # for NUTS, with defaults for the others
    effort: Effort

    def nuts(self, usual: dict[str, int]) -> RunOptions:
        """Give the options of a program whose run has these lengths unless others were given."""
        options = self.options | usual | self.run
        return options | longer_run(options, _NUTS_RUN | usual) if self.effort.longer else options


def read_variant(given: Settings, everything: Training, effort: Effort) -> Variant:
    hierarchical = everything.pooling == "partial" and everything.domains.shape[1] > 0
    program = choose_program(given, hierarchical)
    weight = _share(given, "unlabelled_weight")
    if not weight:
        raise InputError("unlabelled_weight must be above 0. For none, use transductive=False.")
    if weight < 1 and program != "transductive":
        raise InputError("unlabelled_weight applies to a transductive fit. Add transductive=True.")
    size = None if given["word_prior"] is None else positive(given, "word_prior")
    if given["background"] is not None:
        background = _share(given, "background")
    else:
        background = _TRANSDUCTIVE_BACKGROUND if program == "transductive" and not size else 0.0
    if size is None and (program == "transductive" or (program == "naive_bayes" and hierarchical)):
        size = 1.0
    elif size is None and program == "naive_bayes" and given["background"] is not None:
        size = _FITTED_PRIOR
    if np.ndim(given["prevalence_prior"]) == 0:
        prevalence_prior = [positive(given, "prevalence_prior")] * everything.classes
    else:
        prevalence_prior = positives(given, "prevalence_prior", everything.classes)
    run = {name: given[name] for name in _NUTS_RUN if given[name] is not None}
    return Variant(
        program,
        hierarchical,
        None if size is None else size * _centre(everything.X.sum(axis=0), background),
        background,
        weight,
        np.array(prevalence_prior),
        _KAPPA_PRIOR if given["kappa_prior"] is None else positives(given, "kappa_prior", 2),
        positives(given, "strength_prior", 2),
        np.array([positives(given, f"{name}_scale_prior", 2) for name in ("shared", "domain")]),
        run,
        nuts_options({**given, **_NUTS_RUN, **run}),
        effort,
    )


def fitted_prior(
    frequencies: np.ndarray, labels: np.ndarray, tokens: np.ndarray, k: int
) -> np.ndarray:
    """Class k's word prior in one domain, from that domain's labelled rows, if none is given.

    A flat prior of one size smooths a class with few words more than the others, so that most
    rows then go to one class. This one follows the words' frequencies and the class's size.
    """
    sizes = tokens + max(tokens.sum() / max(labels.sum(), 1), 1)
    return _FITTED_PRIOR * np.sqrt(sizes[k] / sizes.mean()) * _centre(frequencies, 0.5)


def _centre(frequencies: np.ndarray, share: float) -> np.ndarray:
    """Between flat and these counts, with a mean of one."""
    smoothed = frequencies + 0.5
    return 1 - share + share * smoothed / smoothed.mean()


def choose_program(given: Settings, hierarchical: bool) -> str:
    sharing = one_of(given, "sharing", SHARINGS)
    transductive = flag("transductive", given["transductive"])
    for_words = [name for name in ("word_prior", "kappa_prior") if given[name] is not None]
    for_words += ["transductive"] * transductive
    if sharing == "contrast" and for_words:
        raise InputError(
            f"sharing='contrast' does not go with {for_words[0]}. Drop it, or use sharing='words'."
        )
    if sharing == "contrast" or (sharing == "auto" and hierarchical and not for_words):
        return "contrast"
    return "transductive" if transductive else "naive_bayes"


def _share(given: Settings, name: str) -> float:
    value = given[name]
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)
