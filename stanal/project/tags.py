"""A job of tagging sentences."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from stanal.arrays import chunks, objects, take
from stanal.cores import ROWS_A_TASK, on_cluster
from stanal.data.sentence_dataset import as_items
from stanal.errors import InputError
from stanal.estimators.base import fit_of
from stanal.estimators.crf import Tagger
from stanal.evaluation import tagging_scores
from stanal.features.vectorizers import AUTO, WORDS_ALONE, encoder_for
from stanal.formats.conll import Sentence
from stanal.formats.output import emit, write_table
from stanal.formats.records import JSON_LINES
from stanal.formats.sentences import SPREADSHEETS, format_predictions
from stanal.formats.spans import CHECKED, SOURCES, SUGGESTED, Offer, spans_checksum
from stanal.formats.splitting import WITH_SENTENCES, Pieces, split_text
from stanal.formats.tables import TABLES
from stanal.formats.text import extension
from stanal.labelling.kinds import classes_of_tags
from stanal.messages import log
from stanal.models.crf.model import ChainFit, ChainModel
from stanal.project import sentences
from stanal.project.batches import PAGE, BatchOptions
from stanal.project.class_names import domains_spelled_alike
from stanal.project.options import SIDE_OPTIONS
from stanal.project.pool import Entry, Pool
from stanal.project.project import (
    Labelled,
    Predicting,
    Project,
    Scoring,
    domains_for,
    log_of,
    unseen_rows,
)
from stanal.project.sentences import own_names, sentences_of
from stanal.project.tag_formats import FORMATS, entity_types
from stanal.selection.strategies import PER_TOKEN, TAGS, strategy_named
from stanal.tags import OUTSIDE, Span, to_iob2

_MOST_SAMPLED = 2_000  # tagged tokens; beyond them, a run that can be checked takes over a minute
_SLOW_DRAWS = 20_000  # and beyond these, so do the draws for one batch
_WITH_VECTORS = 5  # times as long
_NAME_DOMAINS = "Put a comment '# domain = ...' above each sentence"


class TagProject(Project[Tagger]):
    """A job of tagging sentences."""

    formats, rows_are = FORMATS, "sentences"

    def estimator(self) -> Tagger:
        source, options = self.source, replace(self.options, model="crf")
        self._refuse_for_classes()
        if source.descriptions:
            raise InputError("--codebook is for classes. For tags, use --classes.")
        if source.vectors or options.features not in (None, AUTO, "embeddings", WORDS_ALONE):
            given = "--vectors" if source.vectors else f"--features {options.features}"
            raise InputError(
                f"{given} is for classes. Tokens have their own features, to which "
                "--features embeddings adds an encoder's vectors."
            )
        if options.encoder and options.features == WORDS_ALONE:
            raise InputError("--encoder is for --features embeddings, and not tfidf. Drop one.")
        named = {"embeddings": True, WORDS_ALONE: None}
        encoder = options.encoder or named.get(str(options.features), AUTO)
        return cast(Tagger, options.estimator(source, encoder=encoder))

    def chosen_features(self) -> str:
        return (
            "embeddings" if encoder_for(sum(map(len, self.labelled.pool.inputs))) else WORDS_ALONE
        )

    def progress(self) -> str:
        answers = self.labelled.log
        return f"{answers.size:,} sentences, {answers.known.sum():,} tagged."

    def predict(self, model: Tagger, asked: Predicting) -> None:
        """Write spans in JSON or in a table, or else the input's own lines with the tags added.

        With label files, a sentence that a person has tagged keeps their tags.
        """
        self._refuse_for_classes(explain=asked.explain)
        out, fitted = self.source.out, self._as_fitted(model)
        ending = extension(out) if out else ""
        as_spans = ending in TABLES and ending not in SPREADSHEETS
        pool, _ = sentences.read_pool(replace(fitted.source, label=("",), blanks=as_spans))
        given = _given(fitted.as_written, pool) if self.source.labels else None
        if not as_spans:
            every, taggings = list(sentences_of(pool)), _predicted(model, pool, asked.scheduler)
            for row, offer in (given or {}).items():
                taggings[row] = offer.tags_on(every[row].tokens)
            emit(format_predictions(every, taggings, out, given or ()), out)
        elif ending in (*JSON_LINES, ".json"):
            write_table(_by_text(model, pool, given, asked.scheduler), out)
        else:
            write_table(_by_span(_by_text(model, pool, given, asked.scheduler)), out)

    def evaluate(self, model: Tagger, scoring: Scoring) -> pd.DataFrame:
        self._refuse_for_classes(sigma=scoring.sigma, against=scoring.against)
        pool, _, answers, _ = self._as_fitted(model).as_written
        if not len(rows := np.flatnonzero(answers.known)):
            raise InputError(
                "Found no tags to score against. Pass --labels, or name their column with "
                "--tag-column."
            )
        hashes = as_items(pool.inputs[rows].tolist(), pool.domains.to_numpy()[rows], None).hashes()
        fitted = fit_of(model).posterior.training.sentences.hashes()
        rows = rows[unseen_rows(hashes.isin(fitted), self.rows_are)]
        pool, truth = pool.take(rows), answers.labels[rows].tolist()
        return tagging_scores(truth, _predicted(model, pool), pool.cells, random_state=scoring.seed)

    def check_for_a_page(self, overlap: float) -> None:
        """Refuse what the served page cannot do for tags."""
        self._refuse_for_classes(overlap=overlap)
        if {*self.labelled.pool.classes} - {OUTSIDE}:
            self._refuse_untyped("The page")

    def _refuse_untyped(self, tool: str) -> None:
        if not entity_types(self.labelled.pool):
            raise InputError(
                f"{tool} needs entity types. Name them, as in --classes PER,LOC; other kinds of "
                "tags go out as columns, in a .conll file with no --format."
            )

    def _read_data(self) -> tuple[Pool, list[Entry]]:
        return sentences.read_pool(self.source)

    def _matched(self, pool: Pool, entries: list[Entry]) -> tuple[Pool, list[Entry]]:
        return sentences.matched(pool, entries)

    def _spelled(self, labelled: Labelled) -> Labelled:
        """Give each type one spelling, and each sentence the tokens of the entry that counts."""
        pool, entries, _, declared = labelled
        last = {entry.row: entry for entry in entries if entry.label is not None}
        tagged = [each._replace(tags=None) for each in sentences_of(pool)]
        for row, entry in last.items():
            assert entry.sentence is not None
            tagged[row] = entry.sentence._replace(raw=tagged[row].raw or entry.sentence.raw)
        tagged, classes = sentences.spelled_alike(tagged, declared)
        entries = [
            e._replace(label=tagged[e.row].tags) if e is last.get(e.row) else e for e in entries
        ]
        pool = replace(
            pool,
            inputs=objects(each.tokens for each in tagged),
            domains=domains_spelled_alike(pool.domains),
            classes=tuple(classes),
            sentences=objects(tagged),
        )
        return Labelled(pool, entries, log_of(entries, len(tagged)), declared)

    def _classes_by_name(self, pool: Pool) -> dict[str, str]:
        return classes_of_tags(pool.classes)

    def _sorting(self, labelled: Labelled) -> np.ndarray:
        pool, taggings = labelled.pool, (tags or [] for tags in labelled.log.labels)
        keys = list(zip(pool.ids, pool.inputs, taggings, strict=True))
        return np.array(sorted(range(len(keys)), key=keys.__getitem__))

    def _check_round(self, asked: BatchOptions) -> str:
        self._refuse_for_classes(
            relabel=asked.relabel, conflicts=asked.conflicts, overlap=asked.overlap
        )
        strategy_named(strategy := asked.strategy + PER_TOKEN * asked.per_token, TAGS)
        if asked.format is None:
            _check_columns_name(self.source.out)
        return strategy

    def _start_round(self, asked: BatchOptions, strategy: str, can_learn: bool) -> None:
        if asked.format:
            self._refuse_untyped("The page" if asked.format == PAGE else f"--format {asked.format}")
        chosen = strategy_named(strategy, TAGS)
        if can_learn:
            log.info(f"{self.progress()} Fitting...")
            if chosen.samples_tagger and self._tagged_tokens() > _SLOW_DRAWS:
                log.info("Sampling will take minutes. The default strategy needs only this fit.")
        elif chosen.first_for_tags == "influence":
            log.info(f"{self.progress()} With no tags yet, the batch is a varied sample.")
        elif strategy.removesuffix(PER_TOKEN) != chosen.first_for_tags:
            log.info(f"{self.progress()} With nothing to learn from yet, the batch is random.")

    def _fit(self, model: ChainModel) -> ChainFit:
        pool, _, answers, _ = self.labelled
        if len(pool.classes) < 2:
            seen = f"only the tag {pool.classes[0]!r}" if answers.known.any() else "no tags"
            raise InputError(
                f"Found {seen}. Pass tagged files with --labels, name the data's column of tags "
                "with --tag-column, or name the entity types with --classes."
            )
        log.info(f"{self.progress()} Fitting...")
        dataset = model.read(pool.inputs, answers.labels, pool.domains_if_any)
        if (fit := model.fit_in_full(dataset, dataset.labels, always=True)).failure:
            return fit
        loss = fit.posterior.mode.objective
        log.debug(f"Found the best weights. Their penalised log loss is {loss:,.1f}.")
        load = self._tagged_tokens() * (_WITH_VECTORS if dataset.encoder else 1)
        if load <= _MOST_SAMPLED or "iter_sampling" in self.options.settings:
            return fit.sampled(always=True)
        log.remark(
            "The posterior was not sampled: it would take minutes, and tagging needs only the "
            "mode. For draws in the model file, add --set "
            f"iter_sampling={model.sampler.iter_sampling}."
        )
        return fit

    def _tagged_tokens(self) -> int:
        answers = self.labelled.log
        return sum(map(len, answers.labels[answers.known]))

    def _refuse_for_classes(self, **options: object) -> None:
        names = ("multi_label", "coder", "coder_per_file", "keep", "missing", *SIDE_OPTIONS)
        if len(self.source.label_columns) > 1:
            raise InputError("Tags are read from one place. Give --label once.")
        for name, value in ({name: getattr(self.source, name) for name in names} | options).items():
            if value:
                option = name.replace("_", "-")
                raise InputError(f"--{option} is for classes, and not for tags. Drop it.")

    def _as_fitted(self, model: Tagger) -> "TagProject":
        """Fill in the options that the model was fitted with."""
        if fit_of(model).schema.dicts:
            raise InputError(
                "This model was fitted on feature dicts, so it cannot read a file of tokens. "
                "Use it from Python."
            )
        source = replace(self.source, tokenizer=fit_of(model).schema.tokenizer)
        stored = fit_of(model).read_options
        if stored and not (source.domain or source.domain_per_file):
            domain, per_file = tuple(stored["domain"]), stored["domain_per_file"]
            source = replace(source, domain=domain, domain_per_file=per_file)
        return TagProject(source, self.options, self.files)


def _for_each_text(work: Callable[..., list], scheduler: str | None, *columns: Any) -> list:
    """Give `work(*columns)`, which lists a result for each row. A cluster gets a chunk a task."""
    if not scheduler:
        return work(*columns)
    parts = (
        [None if column is None else take(column, chunk) for column in columns]
        for chunk in chunks(len(columns[0]), ROWS_A_TASK)
    )
    return list(chain.from_iterable(on_cluster(scheduler, partial(_applied, work), parts)))


def _applied(work: Callable[..., list], arguments: list) -> list:
    return work(*arguments)


def _predicted(model: Tagger, pool: Pool, scheduler: str | None = None) -> list[list[str]]:
    """Tag the pool's tokens. A model with an earlier tokenizer reads each text as one sentence."""
    version, pieces = fit_of(model).schema.tokenizer, []
    for sentence in sentences_of(pool):
        in_text = _pieces(sentence, version) if version >= WITH_SENTENCES else []
        pieces.append(in_text if list(chain(*in_text)) == sentence.tokens else [sentence.tokens])
    domains = domains_for(model, pool, _NAME_DOMAINS)
    taggings = _for_each_text(fit_of(model).tags_in, scheduler, pieces, domains)
    return [list(map(str, to_iob2(tags) if model.scheme_ else tags)) for tags in taggings]


def _given(labelled: Labelled, pool: Pool) -> dict[int, Offer]:
    """Give the tags that people have given the pool's rows, and the copies of those."""
    rows = {labelled.pool.ids[row]: row for row in np.flatnonzero(labelled.log.known)}
    return {
        row: Offer(labelled.pool.inputs[theirs], labelled.log.labels[theirs], {}, sentence.text)
        for row, (name, sentence) in enumerate(zip(pool.ids, sentences_of(pool), strict=True))
        if (theirs := rows.get(name)) is not None
    }


def _by_text(
    model: Tagger, pool: Pool, given: dict[int, Offer] | None, scheduler: str | None
) -> pd.DataFrame:
    """Give a row for each text, with its spans."""
    texts = [sentence.text for sentence in sentences_of(pool)]
    pieces = [_pieces(sentence, fit_of(model).schema.tokenizer) for sentence in sentences_of(pool)]
    domains = domains_for(model, pool, _NAME_DOMAINS)
    by_text = _for_each_text(fit_of(model).spans_in, scheduler, texts, pieces, domains)
    spans = [[s | {"probability": round(s["probability"], 4)} for s in own] for own in by_text]
    for row, offer in (given or {}).items():
        spans[row] = [{"start": a, "end": b, "label": kind} for a, b, kind in offer.spans()]
    is_given = np.isin(range(len(texts)), list(given or ()))
    marked = ([Span(s["start"], s["end"], s["label"]) for s in own] for own in spans)
    columns: dict[str, object] = {"id": own_names(pool), "text": texts, "spans": spans}
    if given is not None:
        columns[SOURCES[SOURCES[0] in pool.domains]] = np.where(is_given, "given", "model")
    columns[SUGGESTED] = list(map(spans_checksum, texts, marked))
    return pd.DataFrame(columns | {CHECKED: np.where(is_given, "yes", "no")}, dtype=object)


def _by_span(by_text: pd.DataFrame) -> pd.DataFrame:
    """Give a row for each span, with its text's id and the words that it covers."""
    rows = [
        span | {"id": each.id, "text": each.text[span["start"] : span["end"]], "source": source}
        for each in by_text.itertuples()
        for source in ["given" if each.checked == "yes" else "model"]
        for span in each.spans
    ]
    columns = ["id", "start", "end", "text", "label", "probability", "source"]
    return pd.DataFrame(rows, columns=columns)


def _pieces(sentence: Sentence, version: int) -> Pieces:
    return [sentence.tokens] if sentence.raw is None else split_text(sentence.text, version)


def _check_columns_name(out: Path | None) -> None:
    if out and extension(out) in TABLES and extension(out) not in SPREADSHEETS:
        raise InputError(
            f"Tags are written as CoNLL columns, which {out} would not be taken for. End the name "
            "in .conll, in .tsv for a spreadsheet, or in .html for a page. A batch can also go out "
            "with --format."
        )
