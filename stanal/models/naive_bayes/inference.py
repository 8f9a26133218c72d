"""Hand a fit to one of the three variants."""

from threadpoolctl import threadpool_limits

from stanal.arrays import Settings
from stanal.models.class_posterior import ClassPosterior
from stanal.models.items import Training
from stanal.models.naive_bayes import contrast, gibbs_sampler, shared_words
from stanal.models.naive_bayes.settings import read_variant
from stanal.models.settings import FULL, Effort
from stanal.models.stan_problem import StanProblem


def infer(training: Training, settings: Settings, effort: Effort) -> ClassPosterior:
    with threadpool_limits(1):  # rounding depends on the threads, and NUTS magnifies it
        problem = pose(training, settings, effort)
    return problem.solve(training.seed)


def pose(
    training: Training, settings: Settings, effort: Effort = FULL
) -> StanProblem[ClassPosterior]:
    variant = read_variant(settings, training, effort.quick)
    if variant.program == "contrast":
        return contrast.pose(training, variant)
    if variant.program == "transductive":
        return gibbs_sampler.pose(training, variant)
    return shared_words.pose(training, variant)
