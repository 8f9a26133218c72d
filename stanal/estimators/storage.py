"""A fitted model to and from the contents of a model file. docs/files.md has the format.

Every field is written and read by name, so a class may change without changing the format. Files of
earlier versions pass through migrations.py first.
"""

import os
from collections.abc import Set
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from stanal import __version__
from stanal.arrays import Json, prefixed, under
from stanal.data.class_dataset import ClassSchema, Example
from stanal.data.domains import Domains
from stanal.data.inputs import Side, column_list
from stanal.data.items import Items, Training
from stanal.data.sentence_dataset import Sentences, TagSchema
from stanal.engine.diagnostics import Diagnostics
from stanal.features.blocks import Block, HintSource, Layout
from stanal.features.pool import PoolFeatures
from stanal.features.tokens import TokenRows, TokenVectors
from stanal.features.vectorizers import restore_vectorizer, vectorizer_record
from stanal.formats.model_file import Contents
from stanal.models.calibrated import Calibratable, Calibrated
from stanal.models.classifier import ClassFit, ClassModel, ClassPosterior, Predictive
from stanal.models.crf.design import Columns, Prior, TaggedTraining
from stanal.models.crf.model import ChainFit, ChainModel
from stanal.models.crf.posterior import ChainPosterior, Mode
from stanal.models.crf.weights import SpanCalibration
from stanal.models.logistic import ep, nuts
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.model import Fit, Model, Sampler, Sampling
from stanal.models.naive_bayes.contrast import ContrastPosterior
from stanal.models.naive_bayes.shared_words import WordsPosterior
from stanal.models.naive_bayes.transductive import TransductivePosterior
from stanal.models.own_program.contract import checked_data
from stanal.models.own_program.posterior import ProgramPosterior, StoredProgram
from stanal.tags import Rules, rules

_SAMPLER = ("chains", "iter_warmup", "iter_sampling", "adapt_delta", "max_treedepth")


def pack(kind: str, settings: Json, fit: Fit) -> Contents:
    """Give the contents of a model file. `kind` and `settings` are the estimator's."""
    if isinstance(fit, ClassFit):
        description, arrays = _pack_classifier(fit)
    else:
        assert isinstance(fit, ChainFit)
        description, arrays = _pack_tagger(fit.schema, fit.posterior)
    return Contents(_shared_description(kind, settings, fit) | description, arrays)


def unpack(contents: Contents, model: Model, folder: Path) -> Fit:
    """Rebuild the fit of a model from the contents of its file, which lies in `folder`."""
    read_options = contents.description["table"]
    if isinstance(model, ClassModel):
        return replace(_unpack_classifier(contents, model, folder), read_options=read_options)
    assert isinstance(model, ChainModel)
    schema, posterior = _unpack_tagger(contents)
    return ChainFit(model=model, schema=schema, posterior=posterior, read_options=read_options)


def _shared_description(kind: str, settings: Json, fit: Fit) -> Json:
    """Describe what the files of all models have in common."""
    plain = dict(settings)
    if not isinstance(plain.get("vectorizer"), str | None):
        plain["vectorizer"] = vectorizer_record(plain["vectorizer"])
    if file := plain.get("stan_file"):  # its name alone: nothing in the file is ever run
        plain["stan_file"] = Path(file).name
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
        "classes": fit.classes,
        "groupings": fit.domains.groupings,
        "domains": fit.domains.names,
        "domain_names": fit.domains.cells,
        "table": fit.read_options,
    }


def read_settings(description: Json) -> Json:
    """Give the estimator's arguments from a model file's description."""
    settings: Json = {
        name: tuple(value) if name.endswith("_prior") and isinstance(value, list) else value
        for name, value in description["settings"].items()
    }
    if isinstance(settings.get("vectorizer"), dict):
        settings["vectorizer"] = restore_vectorizer(settings["vectorizer"])
    if settings.get("descriptions"):
        settings["descriptions"] = dict(settings["descriptions"])
    return settings


def _pack_classifier(fit: ClassFit) -> Contents:
    schema, predictive, posterior = fit.schema, fit.predictive, fit.posterior
    labelled, sampling, trust = posterior.labelled, posterior.sampling, posterior.description_trust
    side, side_arrays = (None, {}) if schema.side is None else schema.side.to_record()
    description = {
        "side": side,
        "row_domains": labelled.domains,
        "pooling": labelled.pooling,
        "seed": labelled.seed,
        "chains": sampling.shape,
        "diagnostics": _diagnostics_record(sampling.diagnostics),
        "posterior": _kind_of(posterior),
        "description_rows": posterior.description_rows,
        "threshold": predictive.threshold,
        "recognises_rows": fit.recognises_rows,
        "layout": _layout_record(labelled.layout),
        "features": schema.width,
        "feature_names": schema.column_names,
        "words": schema.words,
        "examples": [
            {"row": each.row, "name": each.name, "digest": each.digest} for each in schema.examples
        ],
        "vectorizer": None if schema.vectorizer is None else vectorizer_record(schema.vectorizer),
    }
    arrays = {
        "labels": labelled.y,
        "rows_data": labelled.X.data,
        "rows_indices": labelled.X.indices,
        "rows_indptr": labelled.X.indptr,
        **{f"rows_hint{number}": hint for number, hint in enumerate(labelled.items.hints)},
        **({} if labelled.items.row_data is None else {"rows_columns": labelled.items.row_data}),
        **({} if trust is None else {"description_trust": trust}),
        **prefixed("model_", posterior.to_record()),
        **prefixed(
            "calibration_", predictive.to_record() if isinstance(predictive, Calibrated) else {}
        ),
        **prefixed("sampler_", sampling.statistics),
        **prefixed("pool_", {} if schema.derived is None else schema.derived.to_record()),
        **prefixed("guesses_", side_arrays),
    }
    return Contents(description, arrays)


def _unpack_classifier(contents: Contents, model: ClassModel, folder: Path) -> ClassFit:
    description, arrays = contents
    names, vectorizer = description["feature_names"], description["vectorizer"]
    derived, layout = under("pool_", arrays), _layout(description["layout"])
    schema = ClassSchema(
        np.array(description["classes"]),
        _domains(description),
        None if vectorizer is None else restore_vectorizer(vectorizer),
        description["features"],
        None if names is None else np.array(names, dtype=object),
        PoolFeatures.from_record(derived) if derived else None,
        tuple(description["words"]),
        tuple(
            Example(each["row"], each["name"], each["digest"]) for each in description["examples"]
        ),
    )
    if side := description["side"]:
        kind = model.inputs.side, schema.classes.tolist(), model.inputs.multilabel
        schema = schema._replace(side=Side.from_record(*kind, side, under("guesses_", arrays)))
    matrix = arrays["rows_data"], arrays["rows_indices"], arrays["rows_indptr"]
    y = arrays["labels"]
    items = Items(
        sparse.csr_array(matrix, shape=(len(y), layout.blocks[-1].stop)),
        _row_domains(description),
        hints=tuple(arrays[f"rows_hint{number}"] for number in range(len(layout.hints))),
        row_data=arrays.get("rows_columns"),
    )
    pooling, seed = description["pooling"], description["seed"]
    labelled = Training(items, y, len(schema.classes), pooling, seed, layout)
    statistics = under("sampler_", arrays)
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"].astype(bool)
    diagnostics = _diagnostics(description["diagnostics"])
    sampling = Sampling(tuple(description["chains"]), statistics, diagnostics)
    posterior = _posterior(contents, labelled, sampling, folder)
    trust = arrays.get("description_trust", posterior.description_trust)
    added = description["description_rows"]
    predictive: Predictive = replace(posterior, description_trust=trust, description_rows=added)
    if isinstance(predictive, Calibratable) and (factors := under("calibration_", arrays)):
        predictive = Calibrated.from_record(predictive, factors)
    return ClassFit(
        model=model,
        schema=schema,
        predictive=replace(predictive, threshold=description["threshold"]),
        recognises_rows=description["recognises_rows"],
    )


def _kind_of(posterior: ClassPosterior) -> str:
    if isinstance(posterior, LogisticPosterior):
        return "sampled logistic" if posterior.slopes.is_sampled else "approximate logistic"
    kinds = {
        WordsPosterior: "words",
        ContrastPosterior: "contrast",
        TransductivePosterior: "transductive",
        ProgramPosterior: "linear",
    }
    return kinds[type(posterior)]


def _posterior(
    contents: Contents, labelled: Training, sampling: Sampling, folder: Path
) -> ClassPosterior:
    """Hand the model's own arrays to the kind of posterior that wrote them."""
    description, record = contents.description, under("model_", contents.arrays)
    domains, settings = _domains(description).names, description["settings"]
    match description["posterior"]:
        case "sampled logistic":
            return nuts.from_record(labelled, record, sampling)
        case "approximate logistic":
            return ep.from_record(labelled, record, sampling)
        case "words":
            return WordsPosterior.from_record(labelled, record, sampling)
        case "contrast":
            return ContrastPosterior.from_record(labelled, record, sampling, domains)
        case "transductive":
            return TransductivePosterior.from_record(labelled, record, domains)
    data, columns = checked_data(settings["data"]), column_list(settings.get("row_data"))
    program = StoredProgram(Path(settings["stan_file"]).name, folder, data, columns)
    return ProgramPosterior.from_record(labelled, record, sampling, program)


def _pack_tagger(schema: TagSchema, posterior: ChainPosterior) -> Contents:
    """Leave out the draws, which would be far larger. A loaded model makes them from the seed."""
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
        "sampler": {name: getattr(posterior.sampler, name) for name in _SAMPLER},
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


def _unpack_tagger(contents: Contents) -> tuple[TagSchema, ChainPosterior]:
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
    sampler = Sampler(*(description["sampler"][name] for name in _SAMPLER))
    return schema, ChainPosterior(training, mode, sampler, calibration)


def _layout_record(layout: Layout) -> Json:
    hints = [
        {
            "name": each.name,
            "weight": each.weight,
            "reliability": each.reliability,
            "classes": each.classes,
            "from_descriptions": each.from_descriptions,
            "sd": each.sd,
            "domain_sd": each.domain_sd,
        }
        for each in layout.hints
    ]
    blocks = [{"name": each.name, "start": each.start, "stop": each.stop} for each in layout.blocks]
    return {"blocks": blocks, "hints": hints}


def _layout(record: Json) -> Layout:
    blocks = (Block(each["name"], each["start"], each["stop"]) for each in record["blocks"])
    hints = (
        HintSource(
            name=each["name"],
            weight=each["weight"],
            reliability=each["reliability"],
            classes=tuple(each["classes"]),
            from_descriptions=each["from_descriptions"],
            sd=each["sd"],
            domain_sd=each["domain_sd"],
        )
        for each in record["hints"]
    )
    return Layout(tuple(blocks), tuple(hints))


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
