"""A fitted model to and from the contents of a model file. docs/files.md has the format.

Every field is written and read by name, so a class may change without changing the format. Files of
earlier versions pass through migrations.py first.
"""

import os
from collections.abc import Set
from pathlib import Path

import numpy as np
from scipy import sparse

from stanal import __version__
from stanal.arrays import Arrays, Json, Settings
from stanal.engine.diagnostics import Diagnostics
from stanal.engine.source import StanSource
from stanal.estimators.class_dataset import ClassSchema, Example
from stanal.estimators.sentence_dataset import TagSchema
from stanal.features import stored
from stanal.features.blocks import Block, Layout
from stanal.features.derived import Derived
from stanal.features.token_vectors import TokenVectors
from stanal.features.tokens import TokenRows
from stanal.formats.model_file import Contents
from stanal.models.class_posterior import ClassPosterior
from stanal.models.crf.design import Columns, Prior, Sentences, TaggedTraining
from stanal.models.crf.entities import SpanCalibration
from stanal.models.crf.posterior import ChainPosterior, Mode
from stanal.models.domains import Domains
from stanal.models.items import Training
from stanal.models.logistic.approximation import ApproximateLogistic
from stanal.models.logistic.nuts import SampledLogistic
from stanal.models.naive_bayes.contrast import ContrastPosterior
from stanal.models.naive_bayes.shared_words import WordsPosterior
from stanal.models.naive_bayes.transductive import TransductivePosterior
from stanal.models.own_program.posterior import LinearPosterior
from stanal.models.posterior import Sampling
from stanal.tags import Rules, rules

_KINDS: dict[str, type[ClassPosterior]] = {
    "sampled logistic": SampledLogistic,
    "approximate logistic": ApproximateLogistic,
    "words": WordsPosterior,
    "contrast": ContrastPosterior,
    "transductive": TransductivePosterior,
    "linear": LinearPosterior,
}


def describe(
    kind: str, settings: Settings, classes: np.ndarray, domains: Domains, table: Json | None
) -> Json:
    """What the files of all models have in common."""
    plain = dict(settings)
    if not isinstance(plain.get("vectorizer"), str | None):
        plain["vectorizer"] = stored.describe(plain["vectorizer"])
    if file := plain.get("stan_file"):  # its name alone: nothing in the file is ever run
        plain["stan_file"] = (
            f"{file.name}.stan" if isinstance(file, StanSource) else Path(file).name
        )
    if isinstance(plain.get("encoder"), os.PathLike):
        plain["encoder"] = os.fspath(plain["encoder"])
    if isinstance(plain.get("missing_label"), Set | range):
        plain["missing_label"] = list(plain["missing_label"])
    if plain.get("descriptions"):  # as pairs, since JSON would make every class a text
        plain["descriptions"] = list(plain["descriptions"].items())
    if not isinstance(plain["random_state"], int | np.integer):
        plain["random_state"] = None  # a generator's state; the seed drawn from it is stored
    return {
        "model": kind,
        "stanal_version": __version__,
        "settings": plain,
        "classes": classes,
        "groupings": domains.groupings,
        "domains": domains.names,
        "domain_names": domains.cells,
        "table": table,
    }


def read_settings(description: Json) -> Settings:
    settings: Json = {
        name: tuple(value) if name.endswith("_prior") and isinstance(value, list) else value
        for name, value in description["settings"].items()
    }
    if isinstance(settings.get("vectorizer"), dict):
        settings["vectorizer"] = stored.restore(settings["vectorizer"])
    if settings.get("descriptions"):
        settings["descriptions"] = dict(settings["descriptions"])
    return settings


def pack_classifier(schema: ClassSchema, posterior: ClassPosterior) -> Contents:
    labelled, sampling = posterior.labelled, posterior.sampling
    description = {
        "row_domains": labelled.domains,
        "pooling": labelled.pooling,
        "seed": labelled.seed,
        "chains": sampling.shape,
        "diagnostics": _diagnostics_record(sampling.diagnostics),
        "posterior": next(name for name, kind in _KINDS.items() if type(posterior) is kind),
        "layout": _layout_record(labelled.columns),
        "features": schema.width,
        "feature_names": schema.column_names,
        "words": schema.words,
        "examples": [
            {"row": each.row, "name": each.name, "digest": each.digest} for each in schema.examples
        ],
        "vectorizer": None if schema.vectorizer is None else stored.describe(schema.vectorizer),
    }
    arrays = {
        "labels": labelled.y,
        "rows_data": labelled.X.data,
        "rows_indices": labelled.X.indices,
        "rows_indptr": labelled.X.indptr,
        **_prefixed("model_", posterior.arrays),
        **_prefixed("sampler_", sampling.statistics),
        **_prefixed("pool_", {} if schema.derived is None else schema.derived.to_record()),
    }
    return Contents(description, arrays)


def unpack_classifier(contents: Contents) -> tuple[ClassSchema, ClassPosterior]:
    description, arrays = contents
    names, vectorizer = description["feature_names"], description["vectorizer"]
    derived, layout = _under("pool_", arrays), _layout(description["layout"])
    schema = ClassSchema(
        np.array(description["classes"]),
        _domains(description),
        None if vectorizer is None else stored.restore(vectorizer),
        description["features"],
        None if names is None else np.array(names, dtype=object),
        Derived.from_record(derived) if derived else None,
        tuple(description["words"]),
        tuple(
            Example(each["row"], each["name"], each["digest"]) for each in description["examples"]
        ),
    )
    matrix = arrays["rows_data"], arrays["rows_indices"], arrays["rows_indptr"]
    y = arrays["labels"]
    labelled = Training(
        sparse.csr_array(matrix, shape=(len(y), (layout.blocks + layout.hints)[-1].stop)),
        y,
        _row_domains(description),
        len(schema.classes),
        description["pooling"],
        description["seed"],
        layout=layout,
    )
    statistics = _under("sampler_", arrays)
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"].astype(bool)
    diagnostics = _diagnostics(description["diagnostics"])
    sampling = Sampling(tuple(description["chains"]), statistics, diagnostics)
    kind, own = _KINDS[description["posterior"]], _under("model_", arrays)
    return schema, kind.restored(labelled, own, sampling, schema.domains.names)


def pack_tagger(schema: TagSchema, posterior: ChainPosterior) -> Contents:
    """Draws of all the weights would be far larger, so a loaded model makes them from the seed."""
    training, mode, calibration = posterior.training, posterior.mode, posterior.span_calibration
    prior, allowed, rows = training.prior, training.rules, training.sentences.rows
    description: Json = {
        "scheme": schema.scheme,
        "dicts": schema.dicts,
        "tokenizer": schema.tokenizer,
        "row_domains": training.sentences.domains,
        "rules": {"follow": allowed.follow, "open": allowed.open, "close": allowed.close},
        "prior": {
            "pooling": prior.pooling,
            "scale": prior.scale,
            "domain_share": prior.domain_share,
            "vector_scale": prior.vector_scale,
        },
        "seed": training.seed,
        "sampler": posterior.sampler,
        "objective": mode.objective,
        "converged": mode.converged,
        "span_calibration": calibration
        and {"slope": calibration.slope, "intercept": calibration.intercept},
    }
    features, index = np.unique(rows.keys, return_inverse=True)  # hashes would not compress
    arrays = {
        "labels": training.tags,
        "features": features,
        "weights": mode.weights,
        "rows_lengths": rows.lengths,
        "rows_counts": rows.counts,
        "rows_keys": index,
        "rows_values": rows.values,
        "columns_keys": mode.columns.keys,
        "columns_merged": mode.columns.merged,
        "columns_part": mode.columns.part,
        "columns_terms": mode.columns.terms,
    }
    if (encoder := schema.vectors) is not None:
        description["encoder"] = encoder.encoder
        arrays |= {"vector_centre": encoder.centre, "vector_axes": encoder.axes}
        arrays["vectors"] = training.sentences.vectors
    return Contents(description, arrays)


def unpack_tagger(contents: Contents) -> tuple[TagSchema, ChainPosterior]:
    description, arrays = contents
    classes, scheme, prior = description["classes"], description["scheme"], description["prior"]
    keys = arrays["features"][arrays["rows_keys"]]
    rows = TokenRows(arrays["rows_lengths"], arrays["rows_counts"], keys, arrays["rows_values"])
    encoder, vectors = None, arrays.get("vectors", np.zeros((len(rows.counts), 0), np.int16))
    if "encoder" in description:
        encoder = TokenVectors(
            description["encoder"], arrays["vector_centre"], arrays["vector_axes"]
        )
    training = TaggedTraining(
        Sentences(rows, _row_domains(description), vectors),
        arrays["labels"],
        Rules(*(np.array(description["rules"][name]) for name in ("follow", "open", "close"))),
        rules(classes, scheme),
        Prior(prior["pooling"], prior["scale"], prior["domain_share"], prior["vector_scale"]),
        description["seed"],
    )
    columns = Columns(*(arrays[f"columns_{name}"] for name in ("keys", "merged", "part", "terms")))
    mode = Mode(columns, arrays["weights"], description["objective"], description["converged"])
    dicts, tokenizer = description["dicts"], description["tokenizer"]
    schema = TagSchema(np.array(classes), _domains(description), scheme, dicts, tokenizer, encoder)
    factors = description["span_calibration"]
    calibration = factors and SpanCalibration(factors["slope"], factors["intercept"])
    return schema, ChainPosterior(training, mode, description["sampler"], calibration)


def _layout_record(layout: Layout) -> Json:
    def records(blocks: tuple[Block, ...]) -> list[Json]:
        return [{"name": each.name, "start": each.start, "stop": each.stop} for each in blocks]

    return {
        "blocks": records(layout.blocks),
        "hints": records(layout.hints),
        "promise": layout.promise,
        "described": layout.described,
    }


def _layout(record: Json) -> Layout:
    blocks, hints = (
        tuple(Block(each["name"], each["start"], each["stop"]) for each in record[part])
        for part in ("blocks", "hints")
    )
    return Layout(blocks, hints, tuple(record["promise"]), tuple(record["described"]))


def _diagnostics_record(checks: Diagnostics) -> Json:
    return {
        "rhat": checks.rhat,
        "ess": checks.ess,
        "divergences": checks.divergences,
        "problems": checks.problems,
        "approximate": checks.approximate,
    }


def _diagnostics(record: Json) -> Diagnostics:
    figures = record["rhat"], record["ess"], record["divergences"]
    return Diagnostics(*figures, tuple(record["problems"]), record["approximate"])


def _domains(description: Json) -> Domains:
    return Domains(np.array(description["domains"], dtype=object), description["groupings"])


def _row_domains(description: Json) -> np.ndarray:
    names = description["row_domains"]
    return np.array(names, dtype=object).reshape(len(names), len(description["groupings"]))


def _prefixed(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {prefix + name: values for name, values in arrays.items()}


def _under(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
