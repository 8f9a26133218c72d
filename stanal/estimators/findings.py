"""What a fit has found: how much its domains share, and how far it left its prior."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from stanal.data.domains import cell_names
from stanal.errors import InputError, StanError
from stanal.messages import listed
from stanal.models.classifier import ClassFit, ClassPosterior
from stanal.models.crf.design import design, distinct_domains
from stanal.models.crf.model import ChainFit
from stanal.models.crf.posterior import ChainPosterior
from stanal.models.model import Fit

_MOST_ENTRIES = 4  # of a parameter; one with more is left to ArviZ
_HARDLY = 0.2  # the largest gap between the two distribution functions

_MOST_SHOWN = 20
_SHARED = "shared_fraction"
_TABLES = {
    "block_fraction": ("How far each block of features is trusted, of 100%", ".0%"),
    "description_weight": ("The weight of the descriptions, where 0 is none", ".2f"),
    "guess_weight": ("The weight of each guess in the logits, where 0 is none", ".1f"),
}


class Learned(NamedTuple):
    """One of a classifier's top-level parameters, before and after its labels."""

    name: str  # as in `to_arviz()`
    entry: str  # which class, block or grouping it is for, if there are several
    posterior: np.ndarray
    prior: np.ndarray | None

    @property
    def title(self) -> str:
        return f"{self.name}[{self.entry}]" if self.entry else self.name

    @property
    def hardly_moved(self) -> bool:
        if self.prior is None or not np.ptp(self.posterior):
            return False
        return bool(
            scipy.stats.ks_2samp(self.prior, self.posterior, method="asymp").statistic < _HARDLY
        )


def prior_if_any(fit: ClassFit) -> ClassPosterior | None:
    """Draw from the prior, or give None with no CmdStan, or a program that needs labels."""
    try:
        return fit.prior()
    except (InputError, StanError):
        return None


def learned(fit: ClassFit, prior: ClassPosterior | None) -> list[Learned]:
    """List a fit's top-level parameters, with their `prior` draws if those are given."""
    domains = fit.domains
    axes = {"class": [str(name) for name in fit.classes], "grouping": domains.groupings}
    before, parameters = None if prior is None else prior.parameters(domains.names[:1]), []
    for name, (dims, draws, names, _) in fit.posterior.hyperparameters(domains.names[:1]).items():
        entries = list(names or axes[dims[0]]) if dims else [""]
        if (len(entries) <= _MOST_ENTRIES or name in _TABLES) and (
            before is None or name in before
        ):
            for index, entry in enumerate(entries):
                where = (slice(None), index) if dims else slice(None)
                earlier = None if before is None else before[name].values[where]
                shown = entry if names or len(entries) > 1 else ""
                parameters.append(Learned(name, shown, draws[where], earlier))
    return parameters


def describe_fit(fit: Fit) -> Iterator[str]:
    """Yield the sampler's figures and the parameters with their priors, a paragraph at a time."""
    if fit.diagnostics is not None and fit.diagnostics.trusted and not fit.diagnostics.approximate:
        yield str(fit.diagnostics)
    if not isinstance(fit, ClassFit):
        assert isinstance(fit, ChainFit)
        yield _fixed_sharing(fit) or _of_scores(fit.posterior)
        return
    # The approximation has no intervals to compare, and is to work without CmdStan.
    parameters = learned(fit, None if fit.diagnostics.approximate else prior_if_any(fit))
    yield _fixed_sharing(fit) or _of_weights(fit, parameters)
    for name, (title, form) in _TABLES.items():
        if rows := [each for each in parameters if each.name == name]:
            yield _table(title, [each.entry for each in rows], rows, form)
    if rows := [each for each in parameters if each.name not in (*_TABLES, _SHARED)]:
        yield _table("Parameters", [each.title for each in rows], rows, ".3g")


def verdicts(fit: Fit) -> Iterator[str]:
    """Yield the little that everyone should know of a fit."""
    if fit.diagnostics is not None and fit.diagnostics.trusted:  # if not, the fit has warned
        is_rough = fit.diagnostics.approximate
        yield str(fit.diagnostics) if is_rough else "The fit has passed its checks."
    if not isinstance(fit, ClassFit):
        return
    if fit.model.inputs.multilabel:
        yield (
            f"A class is predicted where its probability is over {fit.predictive.threshold:.0%}, "
            "which gives the best expected micro F1."
        )
    if (trust := fit.posterior.description_trust) is not None:
        if doubted := fit.classes[trust < 0.5].tolist():
            yield f"The labels speak against the descriptions of {listed(doubted)}."
        elif len(fit.posterior.observed.y):
            yield "The descriptions agree with the labels."


def _fixed_sharing(fit: ClassFit | ChainFit) -> str:
    """Say what the domains share, or nothing if that is learned."""
    if len(fit.domains.cells) < 2:
        return "There is one domain, so nothing is shared between domains."
    if fit.model.pooling != "partial":
        sharing = "everything" if fit.model.pooling == "complete" else "nothing"
        return f"With pooling {fit.model.pooling!r}, the domains share {sharing}."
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


def _of_weights(fit: ClassFit, parameters: list[Learned]) -> str:
    lines, domains = [], fit.domains
    for share in (each for each in parameters if each.name == _SHARED):
        lines.append(
            f"The domains share {_interval(share.posterior)} of the variance of their weights."
        )
        if share.prior is not None:
            lines[-1] += f" The prior has {_interval(share.prior)}."
        if share.hardly_moved:
            lines.append(
                "The labels have hardly moved that, so the pulls below are mostly the prior's."
            )
    if not fit.posterior.has_weights:
        return "\n".join(lines) or "The program gives no weights by which to compare the domains."
    pulls = fit.posterior.pull(domains.names[:_MOST_SHOWN]).T
    rows = [Learned("pull", "", pull, None) for pull in pulls]
    names = list(domains.cells[:_MOST_SHOWN])
    lines.append(_table("How far each domain is pulled to the shared model", names, rows, ".0%"))
    if len(domains.cells) > _MOST_SHOWN:
        lines.append(f"  and {len(domains.cells) - _MOST_SHOWN} more")
    return "\n".join(lines)


def _of_scores(posterior: ChainPosterior) -> str:
    """Give, for each domain, the shared term's part in its tagged tokens' scores at the mode."""
    training, mode = posterior.training, posterior.at_mode
    sentences, prior = training.sentences, training.prior
    cells, domain = distinct_domains(sentences.domains)
    parts = []
    for index, cell in enumerate(cells):
        some, terms = sentences.take(np.flatnonzero(domain == index)), prior.terms(cell)
        whole, shared_term = design(some, prior), {0: terms.pop(0)}
        shared = np.isin(whole.keys, some.rows.keys)  # the shared term leaves keys as they are
        common, private = (
            np.var(
                mode.emissions(whole.matrix[:, columns], whole.keys[columns])
                + mode.vector_emissions(its_terms, some.vectors),
                axis=2,
            ).sum()
            for columns, its_terms in ((shared, shared_term), (~shared, terms))
        )
        parts.append(f"{cell_names(cell[None])[0]} {common / (common + private):.0%}")
    return (
        f"A domain's own weights have {prior.domain_share:.0%} of the prior variance. The shared "
        f"weights' part in each domain's scores: {', '.join(sorted(parts)) or 'all'}."
    )


def _interval(draws: np.ndarray, form: str = ".0%") -> str:
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95])
    if low == high:  # the approximation holds the scales fixed
        return f"{middle:{form}}"
    return f"{middle:{form}} ({low:{form}} to {high:{form}})"
