"""The class prevalences, as naive_bayes.stan and contrast.stan both take and draw them."""

from typing import Any

import numpy as np

from stanal.engine.sampling import Draws
from stanal.models.naive_bayes.counts import Counts
from stanal.models.naive_bayes.settings import Settings
from stanal.models.posterior import flat


def stan_data(counts: Counts, settings: Settings) -> dict[str, Any]:
    return {
        "H": int(settings.hierarchical),
        "K": counts.labels.shape[1],
        "D": len(counts.levels),
        "labels": counts.labels,
        "prevalence_prior": settings.prevalence_prior,
        "strength_prior": settings.strength_prior,
    }


def digest(data: dict[str, Any], draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays to keep, and the quantities whose mixing is checked."""
    found = draws.variables
    none = np.zeros((found["stamp_drawn"].size, 0, data["K"]))
    arrays = {"prevalence": flat(found["prevalence"]) if data["D"] else none}
    if not data["H"]:
        return arrays | {"prevalence_prior": data["prevalence_prior"]}, {}
    arrays["mean_prevalence"] = flat(found["mean_prevalence"])
    arrays["strength"] = flat(found["strength"])[:, 0]
    checked = {"the strength": found["strength"], "the mean prevalence": found["mean_prevalence"]}
    return arrays, checked
