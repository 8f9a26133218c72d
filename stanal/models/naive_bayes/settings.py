"""The estimator's arguments, checked, and the variant and word prior that they ask for."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from stanal.errors import InputError
from stanal.messages import listed
from stanal.models.posterior import Training
from stanal.models.settings import flag, positive

SHARINGS = ("auto", "contrast", "words")
_KAPPA_PRIOR = [1.0, 1.5]
_FITTED_PRIOR = 0.3  # a word's mean count in the prior that follows the labelled rows
_TRANSDUCTIVE_BACKGROUND = 0.9


class Settings(NamedTuple):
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
    hurried: bool  # whether the fit is only to select by


def read_settings(given: Mapping[str, Any], everything: Training, hurried: bool) -> Settings:
    hierarchical = everything.pooling == "partial" and everything.domains.shape[1] > 0
    program = _program(given, hierarchical)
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
    each = None if np.ndim(given["prevalence_prior"]) == 0 else everything.classes
    run = ("chains", "iter_warmup", "iter_sampling")
    return Settings(
        program,
        hierarchical,
        None if size is None else size * _centre(everything.X.sum(axis=0), background),
        background,
        weight,
        np.ones(everything.classes) * positive(given, "prevalence_prior", each),
        _KAPPA_PRIOR if given["kappa_prior"] is None else positive(given, "kappa_prior", 2),
        positive(given, "strength_prior", 2),
        np.array([positive(given, f"{name}_scale_prior", 2) for name in ("shared", "domain")]),
        {name: given[name] for name in run if given[name] is not None},
        hurried,
    )


def fitted_prior(frequencies: np.ndarray, labels: np.ndarray, tokens: np.ndarray, k: int) -> Any:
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


def _program(given: Mapping[str, Any], hierarchical: bool) -> str:
    sharing, transductive = given["sharing"], flag("transductive", given["transductive"])
    if not isinstance(sharing, str) or sharing not in SHARINGS:
        raise InputError(f"sharing must be one of {listed(SHARINGS)}, not {sharing!r}.")
    for_words = [name for name in ("word_prior", "kappa_prior") if given[name] is not None]
    for_words += ["transductive"] * transductive + ["pooling='none'"] * (given["pooling"] == "none")
    if sharing == "contrast" and for_words:
        raise InputError(
            f"sharing='contrast' does not go with {for_words[0]}. Drop it, or use sharing='words'."
        )
    if sharing == "contrast" or (sharing == "auto" and hierarchical and not for_words):
        return "contrast"
    return "transductive" if transductive else "naive_bayes"


def _share(given: Mapping[str, Any], name: str) -> float:
    value = given[name]
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)
