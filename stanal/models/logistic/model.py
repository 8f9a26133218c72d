"""The logistic model: NUTS or EP finds its posterior, and then that is calibrated."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stanal.cores import one_thread
from stanal.data.domains import cell_names
from stanal.data.items import ClassSet, Training
from stanal.messages import log
from stanal.models.calibrated import Balance, Calibrated
from stanal.models.classifier import ClassModel, ClassPosterior, Predictive, best_threshold
from stanal.models.logistic import ep, nuts
from stanal.models.logistic.calibration import class_factors, fitted_factors, leave_out
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.logistic.propagation import Solution, Start, propagate
from stanal.models.logistic.terms import Design, Priors
from stanal.models.model import FULL, Effort, StanProblem

METHODS = ("auto", "nuts", "approximate")
_MOST_WORK, _MOST_WORK_TO_SELECT = 4e6, 1.2e6  # multiplications in a gradient, for "auto"
_FEW_LOGITS = 4  # with more, a full run of NUTS takes many more steps, so it is given less work
_SHORT_RUN = {"iter_warmup": 40, "iter_sampling": 150, "adapt_delta": 0.65}


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticModel(ClassModel):
    """Hierarchical logistic regression, as `HierarchicalLogistic` describes it."""

    priors: Priors
    method: str
    calibrate: bool

    def infer(self, training: Training, effort: Effort) -> Predictive:
        with one_thread():
            design = Design.of(training)
            if self._uses_ep(training, effort):
                posterior, solution = ep.fit(design, self.priors)
                return _calibrated(posterior, design, solution) if self.calibrate else posterior
            run = self.run(effort, **_SHORT_RUN) if effort.quick else self.run(effort)
            problem = nuts.pose(design, self.priors, run)
        # The program rounds the basis like this anyway, and reads the shorter numbers sooner.
        problem.data["basis"] = problem.data["basis"].astype(np.float32)
        posterior = problem.solve(training.seed)
        is_short, checks = run != self.run(effort), posterior.sampling.diagnostics
        if is_short and checks.fit_warning(only_to_select=True):  # then it runs again, in full
            problem = replace(problem, options=self.run(effort).with_unit_metric())
            posterior = problem.solve(training.seed)
        return self._after_nuts(design, posterior)

    def pose(self, training: Training) -> StanProblem[Predictive]:
        design = Design.of(training)
        problem = nuts.pose(design, self.priors, self.sampler)
        problem = replace(problem, data=problem.data | {"generate": 1})
        return problem.then(partial(self._after_nuts, design))

    def draw_prior(self, unlabelled: Training, fitted: ClassPosterior) -> ClassPosterior:
        return replace(self, calibrate=False).infer(unlabelled, FULL).posterior

    def _after_nuts(self, design: Design, posterior: LogisticPosterior) -> Predictive:
        """Calibrate if asked. EP leaves each label out, at the variances that NUTS found."""
        if not self.calibrate:
            return posterior
        start = Start((posterior.scales**2).mean(axis=0), *self.priors.hint_prior(design))
        with one_thread():
            solution = propagate(design, start) if len(design.labelled.y) else None
            return _calibrated(posterior, design, solution)

    def _uses_ep(self, training: Training, effort: Effort) -> bool:
        """Choose the backend. Without labels NUTS only draws from the prior, which is quick."""
        method = "approximate" if effort.steady and "method" not in self.chosen else self.method
        if not (labels := int(training.known.sum())) or method != "auto":
            return bool(labels) and method == "approximate"
        most = _MOST_WORK * min(_FEW_LOGITS / len(training.outcome.contrasts), 1) ** 1.5
        if _work(training, labels) < (_MOST_WORK_TO_SELECT if effort.quick else most):
            return False
        log.debug(
            f"With {labels:,} labels and {training.classes} classes NUTS would be slow, so a "
            "normal approximation takes over. Set method=nuts to insist on NUTS."
        )
        return True


def _work(training: Training, labels: int) -> int:
    """Estimate how many multiplications one of Stan's gradients takes."""
    terms = 1 + training.domains.shape[1] * (training.pooling == "partial")
    cells = (
        1 if training.pooling == "complete" else len(np.unique(cell_names(training.domains))) + 1
    )
    columns = min(labels * -(-terms // 2), training.layout.given.stop * cells)
    logits = len(training.outcome.contrasts)
    if logits > 1:  # the blocks' fractions then rest on many coefficients, and mix slowly
        columns *= len(training.layout.blocks)
    if isinstance(training.outcome, ClassSet):  # and so does the total scale
        columns *= 3
    # Each coefficient also costs about as much as a hundred multiplications, and each label's
    # draws take memory however few the features are.
    return (labels + 100) * max(columns, min(labels, 400)) * logits


def _calibrated(
    posterior: LogisticPosterior, design: Design, solution: Solution | None
) -> Calibrated:
    """Fit the factors, and then the domains' offsets, to each label's prediction from the rest."""
    labelled, by_class, balance, threshold = design.labelled, None, None, 0.5
    left_out = None if solution is None else leave_out(design, solution, posterior.scales)
    factors, logits = fitted_factors(left_out, labelled), np.zeros((0, labelled.classes))
    if left_out is not None and isinstance(posterior.outcome, ClassSet):
        by_class, logits = class_factors(factors[:, None, None] * left_out.parts, labelled)
        threshold = best_threshold(posterior.outcome.proba(logits))
    elif left_out is not None:
        logits = np.tensordot(factors, left_out.parts, 1)
    if labelled.pooling == "partial" and labelled.domains.shape[1]:
        balance = Balance.fit(logits, labelled)
    return Calibrated(posterior, factors, by_class, balance=balance, threshold=threshold)
