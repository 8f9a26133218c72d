"""Hand a fit to one of the three variants."""

from collections.abc import Callable
from dataclasses import replace

from stanal.arrays import Settings
from stanal.cores import one_thread
from stanal.engine.runs import Draws
from stanal.models.class_posterior import ClassPosterior
from stanal.models.items import Training
from stanal.models.naive_bayes import contrast, gibbs_sampler, shared_words
from stanal.models.naive_bayes.described import with_descriptions
from stanal.models.naive_bayes.settings import Variant, read_variant
from stanal.models.settings import FULL, Effort
from stanal.models.stan_problem import StanProblem

_POSES: dict[str, Callable[[Training, Variant], StanProblem[ClassPosterior]]] = {
    "contrast": contrast.pose,
    "transductive": gibbs_sampler.pose,
    "naive_bayes": shared_words.pose,
}


def infer(training: Training, settings: Settings, effort: Effort) -> ClassPosterior:
    with one_thread():
        problem = pose(training, settings, effort)
    return problem.solve(training.seed)


def pose(
    training: Training, settings: Settings, effort: Effort = FULL
) -> StanProblem[ClassPosterior]:
    variant = read_variant(settings, training, effort)
    training, described = with_descriptions(training)
    problem: StanProblem[ClassPosterior] = _POSES[variant.program](training, variant)

    def posterior_from(draws: Draws) -> ClassPosterior:
        posterior = problem.posterior_from(draws)
        return replace(posterior, arrays={**posterior.arrays, **described})

    return replace(problem, posterior_from=posterior_from)
