"""What a fit has found, in words: how much its domains share, and what it trusts."""

from collections.abc import Iterator, Sequence

import numpy as np

from stanal.estimators.base import StanEstimator
from stanal.messages import listed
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


def describe_trust(model: StanEstimator) -> Iterator[str]:
    posterior = model.posterior_
    if not isinstance(posterior, ClassPosterior):
        return
    variables = posterior.parameters(model.known_domains_.names[:1])
    interval = "" if posterior.diagnostics.approximate else " (90% interval)"
    for name, title, form in [
        ("block_fraction", "How far each block of features is trusted, of 100%", ".0%"),
        ("description_weight", "The weight of the descriptions, where 0 is none", ".2f"),
    ]:
        if name in variables:
            _, draws, names = variables[name]
            yield "\n".join([f"{title}{interval}:", *_table(names, draws, form)])
    if (trust := posterior.description_trust()) is not None:
        if doubted := model.classes_[trust < 0.5].tolist():
            yield f"The labels speak against the descriptions of {listed(doubted)}."
        elif len(posterior.labelled.y) > posterior.description_rows:
            yield "The labels speak against none of the descriptions."


def _table(names: Sequence[str] | np.ndarray, draws: np.ndarray, form: str = ".0%") -> list[str]:
    width = max(map(len, names))
    rows = zip(names, draws.T, strict=True)
    return [f"  {name:{width}}  {_interval(values, form)}" for name, values in rows]


def _of_weights(posterior: ClassPosterior, domains: Domains) -> str:
    lines = []
    variables = posterior.parameters(domains.names[:1])
    if "shared_fraction" in variables:
        share = _interval(variables["shared_fraction"].values)
        lines.append(f"The domains share {share} of the variance of their weights.")
    interval = "" if posterior.diagnostics.approximate else " (90% interval)"
    lines.append(f"How far each domain is pulled to the shared model{interval}:")
    lines += _table(domains.cells[:_MOST_SHOWN], posterior.shared_part(domains.names[:_MOST_SHOWN]))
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


def _interval(draws: np.ndarray, form: str = ".0%") -> str:
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95])
    if low == high:  # the approximation holds the scales fixed
        return f"{middle:{form}}"
    return f"{middle:{form}} ({low:{form}} to {high:{form}})"
