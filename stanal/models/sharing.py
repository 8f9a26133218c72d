"""How much a fitted model's domains share, in words."""

from typing import Any

import numpy as np

_MOST_SHOWN = 20


def describe_sharing(model: Any) -> str:
    if len(model.domains_) < 2:
        return "There is one domain, so nothing is shared between domains."
    if model.pooling != "partial":
        sharing = "everything" if model.pooling == "complete" else "nothing"
        return f"With pooling {model.pooling!r}, the domains share {sharing}."
    lines = []
    variables = model._posterior.parameters(model._domains[:1])
    if "shared_fraction" in variables:
        share = _interval(variables["shared_fraction"].values)
        lines.append(f"The domains share {share} of the variance of their weights.")
    interval = "" if model.diagnostics_.approximate else " (90% interval)"
    lines.append(f"How far each domain is pulled to the shared model{interval}:")
    names = model.domains_[:_MOST_SHOWN]
    pulls = model._posterior.pull(model._domains[:_MOST_SHOWN])
    width = max(map(len, names))
    lines += [
        f"  {name:{width}}  {_interval(pull)}" for name, pull in zip(names, pulls.T, strict=True)
    ]
    if len(model.domains_) > _MOST_SHOWN:
        lines.append(f"  and {len(model.domains_) - _MOST_SHOWN} more")
    return "\n".join(lines)


def _interval(draws: np.ndarray) -> str:
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95])
    if low == high:  # the approximation holds the scales fixed
        return f"{middle:.0%}"
    return f"{middle:.0%} ({low:.0%} to {high:.0%})"
