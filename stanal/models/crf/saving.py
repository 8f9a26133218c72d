"""A fitted chain to and from a model file.

The file has the mode and the tagged sentences' features. Draws of all the weights would be far
larger, so a loaded model makes them again, from the same seed, when they are needed.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stanal import __version__
from stanal.features.tokens import Rows
from stanal.files.model_file import write_model
from stanal.models.crf import export
from stanal.models.crf.design import Columns, Prior, Sentences, Training
from stanal.models.crf.runs import Mode
from stanal.tags import Rules

if TYPE_CHECKING:
    from stanal.models.crf.estimator import ChainCRF


def save(model: "ChainCRF", path: Path) -> None:
    training, mode, settings = model._training, model._found, model.get_params(deep=False)
    if not isinstance(settings["random_state"], int | np.integer):
        settings["random_state"] = None  # a generator's state; the seed drawn from it is stored
    description = {
        "model": "ChainCRF",
        "stanal_version": __version__,
        "settings": settings,
        "classes": model.classes_,
        "scheme": model.scheme_,
        "dicts": model._dicts,
        "groupings": model._groupings,
        "domains": model._domains,
        "domain_names": model.domains_,
        "row_domains": training.sentences.domains,
        "rules": training.rules,
        "prior": training.prior,
        "seed": training.seed,
        "sampler": model._options,
        "table": model._table,
        "objective": mode.objective,
        "converged": mode.converged,
    }
    features, index = np.unique(training.sentences.rows.keys, return_inverse=True)
    rows = training.sentences.rows._replace(keys=index)  # hashes would not compress
    arrays = {
        "labels": training.tags,
        "features": features,
        "weights": mode.weights,
        **{f"rows_{name}": values for name, values in rows._asdict().items()},
        **{f"columns_{name}": values for name, values in mode.columns._asdict().items()},
    }
    write_model(path, description, arrays, export.datasets(model, []))


def restore(kind: type["ChainCRF"], description: dict[str, Any], arrays: dict[str, Any]) -> Any:
    model = kind(**description["settings"])
    model.classes_, model.scheme_ = np.array(description["classes"]), description["scheme"]
    model.domains_ = np.array(description["domain_names"], dtype=object)
    model._dicts, model._groupings = description["dicts"], description["groupings"]
    model._domains, model.stanfit_ = np.array(description["domains"], dtype=object), None
    model._table = description["table"]
    rows = Rows(*(arrays[f"rows_{name}"] for name in Rows._fields))
    domains = np.array(description["row_domains"], dtype=object)
    sentences = Sentences(
        rows._replace(keys=arrays["features"][rows.keys]),
        domains.reshape(len(rows.lengths), len(model._groupings)),
    )
    rules, prior = Rules(*map(np.array, description["rules"])), Prior(*description["prior"])
    columns = Columns(*(arrays[f"columns_{name}"] for name in Columns._fields))
    model._adopt(
        Training(sentences, arrays["labels"], rules, prior, description["seed"]),
        Mode(columns, arrays["weights"], description["objective"], description["converged"]),
        description["sampler"],
    )
    return model
