"""Naive Bayes: choose a variant, run its Stan program, and calibrate the supervised ones."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from stanal.cores import one_thread
from stanal.data.items import Training
from stanal.errors import InputError
from stanal.models.classifier import ClassModel, ClassPosterior, Predictive
from stanal.models.model import FULL, LONGER, Effort, StanProblem
from stanal.models.naive_bayes import contrast, gibbs, shared_words
from stanal.models.naive_bayes.counts import Priors, is_hierarchical, with_descriptions
from stanal.models.naive_bayes.posterior import NaiveBayesPosterior

SHARINGS = ("auto", "contrast", "words")
NUTS_RUN = {"chains": 2, "iter_warmup": 100, "iter_sampling": 300}
_CONTRAST_RUN = {"iter_warmup": 200, "iter_sampling": 600}
_SHORT_RUN = {"iter_warmup": 40, "iter_sampling": 100}  # of shared words, only to select by


@dataclass(frozen=True, eq=False, kw_only=True)
class NaiveBayesModel(ClassModel):
    """Hierarchical naive Bayes, as `HierarchicalNaiveBayes` describes it."""

    priors: Priors
    sharing: str
    transductive: bool
    unlabelled_weight: float
    calibrate: bool | None  # None calibrates unless the other settings name a textbook model

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sharing == "contrast" and (asked := self._asks_for_words):
            raise InputError(
                f"sharing='contrast' does not go with {asked}. Drop it, or use sharing='words'."
            )
        if not self.unlabelled_weight:
            raise InputError("unlabelled_weight must be above 0. For none, use transductive=False.")
        if self.unlabelled_weight < 1 and not self.transductive:
            raise InputError(
                "unlabelled_weight applies to a transductive fit. Add transductive=True."
            )
        if self.calibrate and self.transductive:
            raise InputError(
                "A transductive fit cannot be calibrated, since no label can be left out of it. "
                "Drop calibrate=True, or transductive=True."
            )
        if self.calibrate is None:
            vars(self)["calibrate"] = not (self._asks_for_words or self.sharing == "words")

    def infer(self, training: Training, effort: Effort) -> Predictive:
        with one_thread():
            problem = self.pose(training, effort)
        return problem.solve(training.seed)

    def pose(self, training: Training, effort: Effort = FULL) -> StanProblem[Predictive]:
        rows, trust = with_descriptions(training)
        problem: StanProblem[ClassPosterior]
        if self.transductive:
            usual, thinning = gibbs.usual_run(rows, effort.quick)
            if effort.longer:
                thinning *= LONGER
            elif "iter_sampling" in self.chosen:
                thinning = 1
            run = self.run(effort, **usual)
            problem = gibbs.pose(rows, self.priors, run, thinning, self.unlabelled_weight)
        elif self._shares_contrast(is_hierarchical(rows)):
            problem = contrast.pose(rows, self.priors, self.run(effort, **_CONTRAST_RUN))
        else:
            usual = _SHORT_RUN if effort.quick and is_hierarchical(rows) else {}
            problem = shared_words.pose(rows, self.priors, self.run(effort, **usual))
        return problem.then(partial(self._finished, training, len(rows.y) - len(training.y), trust))

    def draw_prior(self, unlabelled: Training, fitted: ClassPosterior) -> ClassPosterior:
        """Use the supervised model, since a transductive one learns from the texts' clusters."""
        model = replace(self, calibrate=False)
        if self.transductive:
            model = replace(model, transductive=False, unlabelled_weight=1.0, sharing="words")
            model = replace(model, sampler=replace(self.sampler, **NUTS_RUN))
        return model.infer(unlabelled, FULL).posterior

    def for_every_pooling(self) -> Self:
        return replace(self, sharing="contrast" if self._shares_contrast(True) else "words")

    @property
    def _asks_for_words(self) -> str:
        """The name of a setting that only the shared-words model has, if one is set."""
        given = {"word_prior": self.priors.word, "kappa_prior": self.priors.kappa}
        given["transductive"] = self.transductive
        return next((name for name, value in given.items() if value), "")

    def _shares_contrast(self, hierarchical: bool) -> bool:
        is_default = self.sharing == "auto" and not self._asks_for_words
        return self.sharing == "contrast" or (is_default and hierarchical)

    def _finished(
        self, training: Training, added: int, trust: np.ndarray | None, posterior: ClassPosterior
    ) -> Predictive:
        """Tell the posterior of the rows that were `added` for descriptions, and calibrate it."""
        posterior = replace(posterior, description_rows=added, description_trust=trust)
        if self.calibrate and isinstance(posterior, NaiveBayesPosterior):
            return posterior.calibrated(training.items.take(~training.known))
        return posterior
