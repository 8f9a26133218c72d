"""What a fit has found, in words: how much its domains share, and how far it left its prior."""

from collections.abc import Iterator, Sequence

import numpy as np

from stanal.estimators.base import StanEstimator
from stanal.estimators.classifier import Classifier
from stanal.estimators.learned import Learned, learned, prior_if_any
from stanal.messages import listed
from stanal.models.crf.design import design, distinct_domains
from stanal.models.crf.posterior import ChainPosterior
from stanal.models.domains import cell_names

_MOST_SHOWN = 20
_SHARED = "shared_fraction"
_TABLES = {
    "block_fraction": ("How far each block of features is trusted, of 100%", ".0%"),
    "description_weight": ("The weight of the descriptions, where 0 is none", ".2f"),
}


def describe_fit(model: StanEstimator) -> Iterator[str]:
    """In paragraphs."""
    if not isinstance(model, Classifier):
        assert isinstance(model.posterior_, ChainPosterior)
        yield _fixed_sharing(model) or _of_scores(model.posterior_)
        return
    # The approximation has no intervals to compare, and is to work without CmdStan.
    found = learned(model, None if model.diagnostics_.approximate else prior_if_any(model))
    yield _fixed_sharing(model) or _of_weights(model, found)
    for name, (title, form) in _TABLES.items():
        if rows := [each for each in found if each.name == name]:
            yield _table(title, [each.entry for each in rows], rows, form)
    if rows := [each for each in found if each.name not in (*_TABLES, _SHARED)]:
        yield _table("Parameters", [each.title for each in rows], rows, ".3g")
    if model.multilabel:
        yield (
            f"A class is predicted where its probability is over {model.posterior_.threshold:.0%}, "
            "which gives the best expected micro F1."
        )
    if (trust := model.posterior_.description_trust()) is not None:
        if doubted := model.classes_[trust < 0.5].tolist():
            yield f"The labels speak against the descriptions of {listed(doubted)}."
        elif len(model.posterior_.observed.y):
            yield "The labels speak against none of the descriptions."


def _fixed_sharing(model: StanEstimator) -> str:
    """Empty if it is learned."""
    if len(model.domains_) < 2:
        return "There is one domain, so nothing is shared between domains."
    if model.pooling != "partial":
        sharing = "everything" if model.pooling == "complete" else "nothing"
        return f"With pooling {model.pooling!r}, the domains share {sharing}."
    return ""


def _table(title: str, names: Sequence[str], rows: Sequence[Learned], form: str) -> str:
    texts = [_interval(each.posterior, form) for each in rows]
    lines = [f"{title}{' (90% interval)' * any(np.ptp(each.posterior) > 0 for each in rows)}:"]
    for name, text, each in zip(names, texts, rows, strict=True):
        line = f"  {name:{max(map(len, names))}}  {text:{max(map(len, texts))}}"
        if each.prior is not None:
            line += f"  prior {_interval(each.prior, form)}{', hardly moved' * each.hardly_moved}"
        lines.append(line.rstrip())
    return "\n".join(lines)


def _of_weights(model: Classifier, found: list[Learned]) -> str:
    lines, domains = [], model.known_domains_
    for share in (each for each in found if each.name == _SHARED):
        lines.append(
            f"The domains share {_interval(share.posterior)} of the variance of their weights."
        )
        if share.prior is not None:
            lines[-1] += f" The prior has {_interval(share.prior)}."
        if share.hardly_moved:
            lines.append(
                "The labels have hardly moved that, so the pulls below are mostly the prior's."
            )
    pulls = model.posterior_.shared_part(domains.names[:_MOST_SHOWN]).T
    rows = [Learned("pull", "", pull, None) for pull in pulls]
    names = list(domains.cells[:_MOST_SHOWN])
    lines.append(_table("How far each domain is pulled to the shared model", names, rows, ".0%"))
    if len(domains.cells) > _MOST_SHOWN:
        lines.append(f"  and {len(domains.cells) - _MOST_SHOWN} more")
    return "\n".join(lines)


def _of_scores(posterior: ChainPosterior) -> str:
    """For each domain, the shared term's part in its tagged tokens' emission scores at the mode."""
    training, mode = posterior.training, posterior.at_mode
    sentences, prior = training.sentences, training.prior
    cells, domain = distinct_domains(sentences.domains)
    parts = []
    for index, cell in enumerate(cells):
        some, terms = sentences.take(np.flatnonzero(domain == index)), prior.terms(cell)
        whole, shared_term = design(some, prior), {0: terms.pop(0)}
        shared = np.isin(whole.keys, some.rows.keys)  # the shared term leaves keys as they are
        common, own = (
            np.var(
                mode.emissions(whole.matrix[:, columns], whole.keys[columns])
                + mode.vector_emissions(its_terms, some.vectors),
                axis=2,
            ).sum()
            for columns, its_terms in ((shared, shared_term), (~shared, terms))
        )
        parts.append(f"{cell_names(cell[None])[0]} {common / (common + own):.0%}")
    return (
        f"A domain's own weights have {prior.domain_share:.0%} of the prior variance. The shared "
        f"weights' part in each domain's scores: {', '.join(sorted(parts)) or 'all'}."
    )


def _interval(draws: np.ndarray, form: str = ".0%") -> str:
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95])
    if low == high:  # the approximation holds the scales fixed
        return f"{middle:{form}}"
    return f"{middle:{form}} ({low:{form}} to {high:{form}})"
