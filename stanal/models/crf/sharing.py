"""How much the domains of a fitted chain have in common, in words."""

import numpy as np

from stanal.models.crf.design import design
from stanal.models.crf.estimator import ChainCRF
from stanal.models.inputs import cell_names


def describe_sharing(model: ChainCRF) -> str:
    """For each domain, the shared term's part in its tagged tokens' emission scores at the mode."""
    training = model._training
    if len(model.domains_) < 2 or training.prior.pooling == "complete":
        return "One model serves all the sentences."
    if training.prior.pooling == "none":
        return "Each domain has a model of its own, and they share nothing."
    sentences = training.sentences
    whole = design(sentences, training.prior)
    shared = np.isin(whole.keys, sentences.rows.keys)  # the shared term leaves keys as they are
    common, own = (
        model._mode.emissions(whole.matrix[:, part], whole.keys[part])[0].var(axis=1)
        for part in (shared, ~shared)
    )
    names = np.repeat(cell_names(sentences.domains), sentences.rows.lengths)
    shares = [
        f"{name} {common[names == name].sum() / (common + own)[names == name].sum():.0%}"
        for name in np.unique(names)
    ]
    return f"The shared weights' part in each domain's scores: {', '.join(shares) or 'all'}."
