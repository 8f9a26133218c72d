"""A job of classifying the rows of tables, each of which has one class or a set of them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from stanal.data.formula import split_period
from stanal.data.guesses import announce_classes, guessed_classes
from stanal.data.labels import class_counts
from stanal.errors import InputError
from stanal.estimators.base import with_settings
from stanal.estimators.catalogue import read_estimator
from stanal.estimators.classifier import Classifier
from stanal.estimators.facades import OwnProgram
from stanal.features.encoder_files import DEFAULT
from stanal.features.vectorizers import AUTO, BEST, ENCODED, resolved
from stanal.formats import label_studio
from stanal.formats.cells import JOINER, NO_CLASS
from stanal.formats.output import check_table_path, write_table
from stanal.labelling.log import Role
from stanal.labelling.status import in_brackets
from stanal.messages import listed, log, warn_of
from stanal.models.classifier import ClassFit, ClassModel
from stanal.project import predictions, tables
from stanal.project.batches import LABEL_STUDIO, PAGE, BatchOptions
from stanal.project.class_formats import FORMATS, named_in_label_files
from stanal.project.class_names import (
    MOST_CLASSES,
    check_names,
    class_key,
    domains_spelled_alike,
    one_spelling,
    respelled,
    understood,
)
from stanal.project.options import Source
from stanal.project.pool import Entry, Pool
from stanal.project.project import Labelled, Predicting, Project, Scoring, log_of
from stanal.selection.strategies import STRATEGIES


class ClassProject(Project[Classifier]):
    """A job of classifying the rows of tables."""

    formats, rows_are = FORMATS, "texts"
    _like: Classifier | None = None  # a stored model, whose settings stand in for the options

    def estimator(self) -> Classifier:
        if self._like is not None:
            return predictions.unfitted(self._like, self.source)
        recipe = self.options.recipe(self.source, counts=self.options.model == "naive-bayes")
        estimator = cast(Classifier, self.options.estimator(self.source))
        return with_settings(estimator, vectorizer=recipe or estimator.default_recipe)

    def chosen_features(self) -> str:
        return self._auto_recipe

    @cached_property
    def _auto_recipe(self) -> str:
        estimator = self.estimator()
        return str(resolved(estimator.vectorizer, self.labelled.pool.texts, estimator.needs_counts))

    def _with_classes(self) -> Classifier:
        estimator = super()._with_classes()
        is_auto = estimator.vectorizer == AUTO
        return with_settings(estimator, vectorizer=self._auto_recipe) if is_auto else estimator

    def progress(self) -> str:
        pool, _, answers, _ = self.labelled
        counts = class_counts(answers.labels[answers.known])
        by_class = in_brackets({name: counts[name] for name in pool.classes})
        return f"{answers.size:,} rows, {answers.known.sum():,} labelled{by_class}."

    def features_in_words(self) -> str:
        """Name the features that the classifier reads, with any encoder."""
        source, options = self.source, self.options
        name = self.estimator().vectorizer
        name = self._auto_recipe if name == AUTO else name
        if not isinstance(name, str):
            name = options.features or ("embeddings" if source.vectors else BEST)
        encoder = source.vectors.name if source.vectors else options.encoder or DEFAULT
        encoder = Path(encoder).name if Path(encoder).is_dir() else encoder
        name = BEST if name == AUTO else name
        return f"the features {name}{f', from {encoder}' * (name in ENCODED)}"

    def covariates(self, names: Sequence[str]) -> pd.DataFrame | None:
        """Give these columns for the learner's rows. A name may have a period, as in Date:month."""
        if not names or (cells := self.labelled.pool.covariates) is None:
            return None
        alike = domains_spelled_alike(cells)
        return pd.DataFrame(
            {name: alike[name if name in alike else split_period(name)[0]].array for name in names},
            cells.index,
        )

    def predict(self, model: Classifier, asked: Predicting) -> None:
        source = self._to_predict(model)
        if source.labels:
            project = self._refitting(model, source)
            pools: Iterable[Pool] = [project.as_written.pool]
            if project.labelled.log.conflicts.any():
                project.learner()
            answers = project.labelled.log
            labels = answers.labels[project.places_as_written()]
            given = predictions.Given(labels, len(answers.answers))
        elif asked.explain or source.vectors or source.from_columns or any(source.side):
            # Each of these is read with an eye on all the rows, as for a column's decimal mark.
            pools, given = [tables.read_pool(replace(source, labelled=False))[0]], None
        else:
            pools, given = tables.pool_parts(source), None
        predictions.write(model, source, pools, given, asked)

    def predict_held_out(self, model: Classifier) -> None:
        """Write predictions by fits with the model's settings, each without its row's label."""
        if isinstance(model, OwnProgram):
            raise InputError(
                "--held-out fits again, and a model file's program is never run for that."
            )
        project = self._refitting(model, self._to_predict(model))
        learner, places = project.learner(), project.places_as_written()
        table = predictions.held_out_table(learner, project.as_written.pool, places)
        write_table(table, self.source.out)

    def places_as_written(self) -> np.ndarray:
        """Give the place in `labelled` of each row of `as_written`."""
        return pd.Index(self.labelled.pool.ids, dtype=object).get_indexer(self.as_written.pool.ids)

    def _to_predict(self, model: Classifier) -> Source:
        check_table_path(self.source.out)
        return predictions.as_fitted(model, self.source)

    def _refitting(self, model: Classifier, source: Source) -> "ClassProject":
        """Open the files as a stored model reads them, for new fits with its settings."""
        seed = model.random_state if isinstance(model.random_state, int) else 0
        project = ClassProject(source, replace(self.options, seed=seed), self.files)
        project._like = None if isinstance(model, OwnProgram) else model
        return project

    def evaluate(self, model: Classifier, scoring: Scoring) -> pd.DataFrame:
        rival = None if scoring.against is None else read_estimator(scoring.against)
        source = predictions.as_fitted(model, self.source, rival)
        pool, _, answers, _ = ClassProject(source, self.options, self.files).truth()
        return predictions.scores(
            model, rival, self.source, pool, answers.supported_labels, scoring
        )

    def _read_data(self) -> tuple[Pool, list[Entry]]:
        source, paths = self.source, [file.path for file in self.files]
        _check_declared(source.classes, source.multi_label)
        return tables.read_pool(source, cache(partial(named_in_label_files, paths, source)))

    def _understood(self, entries: list[Entry], declared: tuple[str, ...]) -> list[Entry]:
        return understood(entries, (*declared, *_offered(entries)), self.source)

    def _spelled(self, labelled: Labelled) -> Labelled:
        """Give each class one spelling: the declared, or else the commonest and shortest."""
        pool, entries, answers, declared = labelled
        offered = tuple(map(self.source.current_name, _offered(entries)))
        _check_declared(offered, self.source.multi_label)
        written = class_counts(
            a.label for ballot in answers.ballots.values() for a in ballot.values()
        )
        ranked = sorted(written, key=lambda name: (-written[name], len(name), name.swapcase()))
        others = class_counts(entry.label for entry in entries)
        spelling = one_spelling([*declared, *offered, *ranked, *others], class_key(declared))
        if merged := [f"{n!r} as {spelling[n]!r}" for n in ranked if spelling[n] != n]:
            more = f" and {len(merged) - 3} more" if merged[3:] else ""
            log.remark(f"Some labels count under another spelling: {', '.join(merged[:3])}{more}.")
        if any(name != spelled for name, spelled in spelling.items()):
            entries = [e._replace(label=respelled(e.label, spelling.__getitem__)) for e in entries]
            answers = log_of(entries, answers.size)
        votes = class_counts(
            a.label for ballot in answers.ballots.values() for a in ballot.values()
        )
        check_names(votes, declared, entries, answers.size)
        classes = {
            *map(spelling.__getitem__, (*declared, *offered)),
            *class_counts(answers.labels[answers.known]),
        }
        if self.source.guess and pool.side is not None and not (declared or offered):
            sources, sets = self.source.guess, self.source.multi_label
            frame = self.source.side.of_guesses(pool.side)
            announce_classes(guessed := guessed_classes(frame, sources, answers.labels, sets))
            classes |= {*map(str, guessed)}
        return Labelled(replace(pool, classes=tuple(sorted(classes))), entries, answers, declared)

    def _sorting(self, labelled: Labelled) -> np.ndarray:
        order = np.argsort(labelled.pool.ids, kind="stable")
        if (again := pd.Index(labelled.pool.ids[order], dtype=object).duplicated()).any():
            log.remark(f"{again.sum()} rows repeat the id and text of another, and count once.")
        return order[~again]

    def _check_round(self, asked: BatchOptions) -> str:
        if asked.format != PAGE:
            check_table_path(self.source.out)
        if asked.strategy not in STRATEGIES or asked.per_token:
            raise InputError(
                f"For a table, --strategy is one of {', '.join(STRATEGIES)}, and --per-token does "
                "not apply. For token files, add --model crf."
            )
        return asked.strategy

    def _start_round(self, asked: BatchOptions, strategy: str, can_learn: bool) -> None:
        classes = self.labelled.pool.classes
        tool = {LABEL_STUDIO: "Label Studio", PAGE: "The page"}.get(str(asked.format))
        if tool and len(classes) < 2:
            raise InputError(f"{tool} needs to know the classes. Name them with --classes.")
        if asked.format == LABEL_STUDIO:
            label_studio.configuration(classes, spans=False)
        log.info(self.progress())
        if self.source.multi_label and self.source.out and not tool:
            joining = "" if asked.format else f"Join a text's classes with {JOINER}. "
            log.info(f"{joining}For a text with no class, give the label {NO_CLASS}.")

    def _fit(self, model: ClassModel) -> ClassFit:
        pool, entries, answers, _ = self.labelled
        if not len(pool.ids):
            raise InputError("The data have no rows to fit on. Check the file.")
        if len(pool.classes) < 2:
            seen = f"only the class {listed(pool.classes)}" if pool.classes else "no labels"
            if self.source.guess:
                seen += ", and the guesses name no other class"
            raise InputError(
                f"Found {seen}. Pass label files with --labels, name the data's label column with "
                "--label, or name the classes with --classes or --codebook."
            )
        log.info(f"{self.progress()} Fitting...")
        if audited := {e.row for e in entries if e.role == Role.AUDIT and answers.known[e.row]}:
            log.info(
                f"This fit learns from the {len(audited)} audit labels too. For its accuracy, go "
                "by `stanal status`, which leaves them out."
            )
        dataset = model.read(pool.X, answers.labels, pool.domains_if_any)
        fit = model.fit_in_full(dataset, dataset.labels, answers.unsupported, always=True)
        warn_of("" if fit.failure else fit.fit_warning())
        return fit.with_row_names(pool.ids)


def _offered(entries: list[Entry]) -> list[str]:
    """List the classes that have a column of ticks, which may have no tick yet."""
    return [name for names in dict.fromkeys(entry.offered for entry in entries) for name in names]


def _check_declared(classes: tuple[str, ...], multi_label: bool) -> None:
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{len(classes):,} classes are declared, such as {listed(classes, 3)}; "
            f"{MOST_CLASSES:,} is the limit. Check --codebook and --classes."
        )
    if multi_label and (odd := [name for name in classes if JOINER in name or name == NO_CLASS]):
        raise InputError(
            f"With --multi-label, {JOINER} joins classes and {NO_CLASS} means none, so no "
            f"class can be called {odd[0]!r}. Rename it."
        )
