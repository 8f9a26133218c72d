"""How much a fitted model's domains share, in words."""

import numpy as np

from stanal.estimators.base import StanEstimator
from stanal.models.class_posterior import ClassPosterior
from stanal.models.crf.design import design
from stanal.models.crf.posterior import ChainPosterior
from stanal.models.domains import Domains, cell_names

_MOST_SHOWN = 20


def describe_sharing(model: StanEstimator) -> str:
    if len(model.domains_) < 2:
        return "There is one domain, so nothing is shared between domains."
    if model.pooling != "partial":
        sharing = "everything" if model.pooling == "complete" else "nothing"
        return f"With pooling {model.pooling!r}, the domains share {sharing}."
    if isinstance(model.posterior_, ChainPosterior):
        return _of_scores(model.posterior_)
    assert isinstance(model.posterior_, ClassPosterior)
    return _of_weights(model.posterior_, model.known_domains_)


def _of_weights(posterior: ClassPosterior, domains: Domains) -> str:
    lines = []
    variables = posterior.parameters(domains.names[:1])
    if "shared_fraction" in variables:
        share = _interval(variables["shared_fraction"].values)
        lines.append(f"The domains share {share} of the variance of their weights.")
    interval = "" if posterior.diagnostics.approximate else " (90% interval)"
    lines.append(f"How far each domain is pulled to the shared model{interval}:")
    names = domains.cells[:_MOST_SHOWN]
    pulls = posterior.shared_part(domains.names[:_MOST_SHOWN])
    width = max(map(len, names))
    lines += [
        f"  {name:{width}}  {_interval(pull)}" for name, pull in zip(names, pulls.T, strict=True)
    ]
    if len(domains.cells) > _MOST_SHOWN:
        lines.append(f"  and {len(domains.cells) - _MOST_SHOWN} more")
    return "\n".join(lines)


def _of_scores(posterior: ChainPosterior) -> str:
    """For each domain, the shared term's part in its tagged tokens' emission scores at the mode."""
    training = posterior.training
    sentences = training.sentences
    whole = design(sentences, training.prior)
    shared = np.isin(whole.keys, sentences.rows.keys)  # the shared term leaves keys as they are
    common, own = (
        posterior.at_mode.emissions(whole.matrix[:, part], whole.keys[part])[0].var(axis=1)
        for part in (shared, ~shared)
    )
    names = np.repeat(cell_names(sentences.domains), sentences.rows.lengths)
    shares = [
        f"{name} {common[names == name].sum() / (common + own)[names == name].sum():.0%}"
        for name in np.unique(names)
    ]
    return f"The shared weights' part in each domain's scores: {', '.join(shares) or 'all'}."


def _interval(draws: np.ndarray) -> str:
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95])
    if low == high:  # the approximation holds the scales fixed
        return f"{middle:.0%}"
    return f"{middle:.0%} ({low:.0%} to {high:.0%})"
