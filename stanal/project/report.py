"""One page on a job, for someone who was not there. It has no statistics of its own."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal import __version__
from stanal.data.class_dataset import ClassDataset
from stanal.data.formula import Formula
from stanal.data.labels import members
from stanal.errors import InputError
from stanal.estimators.shares import Finding
from stanal.labelling.coders import agreement
from stanal.labelling.log import Role
from stanal.labelling.scores import class_table
from stanal.labelling.shares import Survey, audit_fault
from stanal.labelling.status import audit_accuracy
from stanal.messages import listed, log
from stanal.plots import shares as pictures
from stanal.plots.page import Folded, Part, Picture, Quotations, Section, page
from stanal.project.classes import ClassProject
from stanal.project.options import SIDE_OPTIONS

_NAMED, _DRAWN, _QUOTED = 3, 12, 20  # classes in the answer, by group, and with examples
_LONGEST = 400  # characters of an example
_UNFOLDED = 30  # rows of a table
_MODELS = {
    "logistic": "Bayesian logistic regression",
    "naive-bayes": "hierarchical naive Bayes",
}


class ReportOptions(NamedTuple):
    """What `shares`, `regress` and `report` are asked."""

    by: tuple[str, ...] = ()
    versus: str | None = None
    population: bool = False
    formula: Formula | None = None


class Report:
    """The page's sections, each from what a command would give."""

    def __init__(self, project: ClassProject, question: ReportOptions, examples: int) -> None:
        self.project, self.question, self.examples = project, question, examples
        self.learner = project.learner()
        if not self.learner.log.known.any():
            raise InputError("There are no labels to report on. Pass their files with --labels.")
        self.fault = audit_fault(self.learner)
        if self.fault:
            log.warning(f"Warning: the report has no shares. {self.fault}")

    def page(self) -> bytes:
        """Work everything out, and lay it out."""
        sections = [
            *([] if self.fault else self._findings()),
            self._accuracy(),
            *self._coders(),
            *self._quotations(),
            Section("Methods", [" ".join(self._methods())]),
        ]
        names = [path.name for path in self.project.source.data]
        title = f"The classes of {', '.join(names[:3])}{' and others' * bool(names[3:])}"
        return page(title, self._answer(), sections)

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self.learner)

    @cached_property
    def _shares(self) -> pd.DataFrame:
        by, versus, population, _ = self.question
        found = self._survey.shares(self.project.covariates(by), versus, population)
        return pictures.as_written(found.table)

    @cached_property
    def _ranked(self) -> pd.DataFrame:
        table = self._shares
        return table[pictures.is_overall(table)].sort_values(
            "share", ascending=False, kind="stable"
        )

    @cached_property
    def _regression(self) -> Finding:
        formula = self.question.formula
        assert formula is not None
        return self._survey.regression(formula, self.project.covariates(formula.columns))

    def _answer(self) -> Iterator[str]:
        answers, sample = self.learner.log, self.learner.sample
        audit = f" An audit has drawn {len(sample.rows):,} of the rows at random."
        counts = (
            f"The data have {answers.size:,} rows, of which {answers.known.sum():,} are labelled."
        )
        yield counts + audit * bool(len(sample.rows))
        if self.fault:
            yield (
                "The classes' shares are unknown, since there is no labelled random sample that "
                "holds."
            )
            return
        each = (
            f"{row['class']}, {row['share']:.1%} ({row['low']:.1%} to {row['high']:.1%})"
            for _, row in self._ranked.head(_NAMED).iterrows()
        )
        scope = pictures.scope(self.question.population)
        yield f"The largest shares of {scope}, with 90% intervals: {'; '.join(each)}."
        if self.question.versus is not None:
            table = self._shares.dropna(subset="difference")
            row = table.loc[table["difference"].abs()[::-1].idxmax()]
            group = " / ".join(row[pictures.group_columns(table)])
            figure = pictures.readable(row.to_frame().T.astype(table.dtypes)).iloc[0, -1] or "none"
            yield (
                f"The largest difference from {self.question.versus} is that of {row['class']} in "
                f"{group}, in points: {figure}. The largest of many tends to be overstated."
            )

    def _findings(self) -> Iterator[Section]:
        table, population = self._shares, self.question.population
        ranked = self._ranked.loc[:, :"high"]
        picture = Picture("the classes' shares", pictures.ranked(ranked, population))
        yield Section("Shares", [picture, _table(pictures.readable(ranked))])
        if not pictures.is_overall(table).all():
            drawn = table[table["class"].isin(ranked["class"].head(_DRAWN))]
            parts: list[Part] = [Picture("the groups' shares", pictures.draw(drawn, population))]
            if len(drawn) < len(table):
                parts.append(f"The figure has the {_DRAWN} largest classes, and the table has all.")
            if self.question.versus is not None:
                parts.append(f"The differences are from {self.question.versus}.")
            parts.append(_table(pictures.readable(table[~pictures.is_overall(table)])))
            title = f"by {' and '.join(pictures.group_columns(table))}"
            yield Section(
                f"{'The trend' if pictures.time_column(table) else 'Shares'} {title}", parts
            )
        if formula := self.question.formula:
            said = f"The coefficients of {formula.text} are log odds, with 90% intervals."
            table, _, notes = self._regression
            yield Section("Regression", [" ".join([said, *notes]), pictures.significant(table, 3)])

    def _accuracy(self) -> Section:
        score, text = audit_accuracy(self.learner.job())
        if score is None:
            text = (
                "It is unknown. That takes a labelled random sample, and other labels to learn "
                "from."
            )
            return Section("The classifier's accuracy", [text])
        terms = (
            "Precision is how often the classifier is right when it gives a class, and recall is "
            "how much of the class it finds. The brackets hold 90% intervals."
        )
        terms += " The shares are corrected for these errors." * (not self.fault)
        by_class = class_table(score.by_class).rename_axis("class").reset_index()
        return Section("The classifier's accuracy", [text, _table(by_class), terms])

    def _coders(self) -> Iterator[Section]:
        parts: list[Part] = ["The coders were not told apart, so their agreement is unknown."]
        if self.project.has_coders:
            lines = agreement(self.learner.log)
            confused = "; ".join(line.strip() for line in lines[3:])
            parts = [" ".join([*lines[:3], f"{confused}." * bool(confused)])]
        if panel := self.learner.panel:
            parts += [panel.model.summary(), " ".join(panel.model.findings())]
        yield Section("The coders' agreement", parts)

    def _quotations(self) -> Iterator[Section]:
        """Quote labelled rows at random, with the audit's first, since those are typical."""
        learner, texts = self.learner, self.project.labelled.pool.texts
        answers, rng = learner.log, np.random.default_rng(learner.seed)
        rows = rng.permutation(learner.dataset.in_order(answers.supported & ~answers.conflicts))
        rows = rows[np.argsort(~answers.audited[rows], kind="stable")]
        rows = rows[
            ~pd.Index(learner.dataset.keys[rows]).duplicated() & learner.dataset.readable[rows]
        ]
        classes = learner.kind.classes if self.fault else self._ranked["class"]
        parts: list[Part] = []
        for name in list(classes)[:_QUOTED]:
            own = [row for row in rows if name in members(answers.labels[row])][: self.examples]
            lines = (" ".join(texts[row].split()) for row in own)
            shown = [line[:_LONGEST] + "…" * (len(line) > _LONGEST) for line in lines]
            parts += [Quotations(name, shown)] * bool(shown)
        if parts:
            said = "These are taken at random from the labelled rows, with the audit's first."
            yield Section("Examples", [said, *parts])

    def _methods(self) -> Iterator[str]:
        learner, answers, sample = self.learner, self.learner.log, self.learner.sample
        batches = answers.mask(
            a.row for a in answers.answers if a.role == Role.QUERY and a.label is not None
        )
        yield f"Made with stanal {__version__}, with the seed {learner.seed}."
        others = answers.known & ~answers.mask(sample.rows)
        if len(sample.rows):
            strata = f", within each {' and '.join(sample.groupings)}" * sample.is_stratified
            yield f"An audit sample of {len(sample.rows):,} rows was drawn at random{strata}."
        if unanswered := (~sample.answered).sum():
            yield (
                f"{unanswered:,} of them have no usable label, and the intervals allow for any "
                "that they could have."
            )
        yield (
            f"Outside any audit, {(others & batches).sum():,} rows were labelled in stanal's "
            f"batches, and {(others & ~batches).sum():,} otherwise."
        )
        if answers.reviewed.any():
            yield f"A review settled {answers.reviewed.sum():,} rows."
        if conflicts := (answers.conflicts & ~answers.reviewed).sum():
            how = "The majority of the coders"
            if learner.panel is not None:
                text = (
                    ", with the text as a prior outside the audit,"
                    * learner.panel.model.has_classifier
                )
                how = f"A pooled Dawid-Skene model of the coders (coders.stan){text}"
            ties = (answers.tied & ~answers.reviewed).sum()
            but = f", except for {ties:,} ties" * bool(ties)
            yield f"{how} decided the {conflicts:,} rows on which they differ{but}."
        if answers.unsupported.any():
            yield (
                f"{answers.unsupported.sum():,} rows have only an unreliable coder's label, which "
                "was not used."
            )
        is_used = learner.panel is not None and learner.panel.model.has_classifier
        if is_used or (not self.fault and (sample.answered.any() or not self._survey.is_whole)):
            yield from self._classifier()
        if not self.fault:
            yield from self._how_the_shares_were_found()

    def _classifier(self) -> Iterator[str]:
        options, dataset = self.project.options, self.learner.dataset
        assert isinstance(dataset, ClassDataset)
        name = _MODELS.get(str(options.model)) or f"the program {Path(str(options.model)).name}"
        text = f"The classifier is {name} on {self.project.features_in_words()}"
        text += ", with the codebook's descriptions" * bool(dataset.settings.descriptions)
        if groupings := dataset.domains.groupings:
            pooling = self.learner.spec.pooling.replace("none", "no")
            text += f", and {pooling} pooling across {listed(groupings)}"
        settings = ", ".join(f"{key}={value}" for key, value in options.settings.items())
        yield f"{text}{f' ({settings})' * bool(settings)}."
        for role, columns in zip(SIDE_OPTIONS, self.project.source.side, strict=True):
            if columns:
                yield f"It also read {listed(columns)} as a {role}, and never as a label."

    def _how_the_shares_were_found(self) -> Iterator[str]:
        if self._survey.is_whole:
            yield "Every row has a label, so no audit was needed."
        else:
            yield (
                f"For the shares it was cross-fitted in {self.learner.cross_fit().folds} folds, so "
                "that no audit label was predicted by a fit that had seen it. The audit's labels "
                "were then regressed on its logits, the groups and any strata (shares.stan, by "
                "NUTS), and each unlabelled row was given a label under each draw."
            )
        if self._survey.decided.any():
            yield "The rows that the coders' model decided were drawn from its probabilities."
        yield f"The shares' intervals are for {pictures.scope(self.question.population)}."
        if self.question.formula:
            drawn = "each draw of the labels, with its own terms in the correction"
            labels = "the labels" if self._survey.is_whole else drawn
            yield (
                f"The regression was fitted to {labels}, and its intervals are for the population."
            )
        yield "A label that nobody disputes counts as the truth, whatever mistakes it may hold."


def _table(table: pd.DataFrame) -> Part:
    return (
        table
        if len(table) <= _UNFOLDED
        else Folded(f"Show the table of {len(table):,} rows", table)
    )
