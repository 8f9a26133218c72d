"""Does sharing across domains help?"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, Json
from stanal.errors import InputError
from stanal.evaluation.table import domain_groups
from stanal.features.vectorizers import Recipe
from stanal.formats.output import Kind, write_table
from stanal.messages import listed
from stanal.models.model import FULL, POOLINGS, Effort
from stanal.settings import whole
from stanal.studies import adaptation, domains_report
from stanal.studies.adaptation import ADAPTATION
from stanal.studies.corpora import Models, read_corpus
from stanal.studies.corpus import Arm, Corpus, Split, make_splits, ranks_in_domain, score_rows
from stanal.studies.domains_report import GROWING, LEFT_OUT, TRANSFER
from stanal.studies.report import (
    Study,
    cautions,
    failures_of,
    output_folder,
    tidy_results,
    write_study,
)
from stanal.studies.runner import Run, carry_out

_SIZES = (10, 25, 50, 100)
_MOST_LABELS = 800  # in all, for the default sizes
_STEADY = Effort(steady=True)
TABLES = ("by_domain", "transfer", "adaptation")  # beside those of every study


@dataclass(frozen=True)
class DomainStudy(Study):
    """The domain study has three more summaries."""

    by_domain: pd.DataFrame
    transfer: pd.DataFrame
    adaptation: pd.DataFrame


def study_domains(
    X: Inputs,
    y: Column,
    domains: Column,
    *,
    out: str | os.PathLike[str] | None = None,
    models: Models = None,
    features: Recipe | None = None,
    sizes: Sequence[int] | None = None,
    target_sizes: Sequence[int] = (0, 5),
    source_size: int | None = None,
    targets: int | None = None,
    repeats: int = 5,
    test_size: float = 0.3,
    seed: int = 0,
    n_jobs: int = -1,
    scheduler: str | None = None,
) -> DomainStudy:
    """Compare the three poolings of each model, and scikit-learn, as labels per domain grow.

    Then each domain in turn is new, as it is and with a shifted balance. Last, each model and a
    baseline learn from each domain alone, and are scored on every other.

    Parameters
    ----------
    X, y, domains : as for an estimator's `fit`.
    out : a folder for the results and a report. A study that was stopped resumes from it.
    models : names of models, or a dict of estimators. By default they are both classifiers.
    features : as the classifiers' `vectorizer`.
    sizes : the numbers of labels a domain. By default, those of 10, 25, 50 and 100 that fit.
    target_sizes : the numbers of labels in the new domain.
    source_size : the number in each of the others. By default it is the middle one of `sizes`.
    targets : how many domains are left out in each repeat. By default it is all.
    repeats : the number of random splits.
    test_size : a fraction of each domain, or a number of its rows.
    seed : of the splits and the fits.
    n_jobs : how many runs go at once. With -1 it is one for each core.
    scheduler : the address of a Dask cluster to run on.

    Returns
    -------
    A `Study`, as `study_active` gives it, which also has the tables `by_domain`, `transfer` and
    `adaptation`.

    Examples
    --------
    >>> design = {"models": ["logistic"], "sizes": [5], "targets": 0, "repeats": 1, "n_jobs": 1}
    >>> stanal.studies.study_domains(texts, labels, domains, **design).failures
    []
    """
    corpus = read_corpus(X, y, domains, models, features)
    splits = make_splits(corpus, whole("repeats", repeats, 1), test_size, whole("seed", seed, 0))
    names = np.unique(corpus.cells[corpus.known])
    if len(names) < 2:
        raise InputError(
            "A domain study needs labelled rows from two or more domains. Name their column with "
            "--domain, or use --domain-per-file; in Python, pass domains."
        )
    counts = pd.DataFrame(pd.Series(corpus.cells[split.pool]).value_counts() for split in splits)
    capacity = counts.reindex(columns=names).fillna(0).min().astype(int)
    if sizes is None:
        most = min(capacity.min(), max(_MOST_LABELS // len(names), _SIZES[1]))
        sizes = [size for size in _SIZES if size <= most] or [max(int(capacity.min()), 1)]
    sizes = _checked_sizes("sizes", sizes, 1, capacity)
    if not sizes:
        raise InputError("sizes is empty. Give one or more numbers of labels for each domain.")
    [source] = _checked_sizes(
        "source_size",
        [sizes[(len(sizes) - 1) // 2] if source_size is None else source_size],
        1,
        capacity,
    )
    target_sizes = _checked_sizes("target_sizes", target_sizes, 0, capacity)
    turns = len(names) if targets is None else min(whole("targets", targets, 0), len(names))

    targets_in = [np.roll(names, -repeat * turns)[:turns].tolist() for repeat in range(repeats)]
    runs = [
        run
        for repeat, split in enumerate(splits)
        for run in (
            *_growing(corpus, repeat, split, sizes),
            *_left_out(corpus, repeat, split, targets_in[repeat], target_sizes, source),
            *_adapting(corpus, repeat, split, targets_in[repeat], target_sizes, source),
            *_transfers(corpus, repeat, split, sizes[-1]),
        )
    ]
    folder = output_folder(out, TABLES)
    outcomes = carry_out(corpus, runs, folder, n_jobs, scheduler)
    results = tidy_results(outcomes)
    summaries = domains_report.summarise(results)
    opening = domains_report.opening(summaries, corpus.metric, repeats, corpus.chance)
    answer = " ".join([opening, *corpus.guesses_alone()[:1], *cautions(outcomes, faults_only=True)])
    compared = results[results["design"].isin([GROWING, LEFT_OUT])].reset_index(drop=True)
    compared = compared.drop(columns=["source", "balance", "arm"], errors="ignore")
    study = DomainStudy(answer, compared, summaries.overall, failures_of(outcomes), *summaries[1:])
    if folder is not None:
        sections = domains_report.sections(corpus, splits, outcomes, summaries, source)
        write_study(study, "Does sharing across domains help?", sections, folder)
        for name in TABLES:
            write_table(getattr(study, name), folder / f"{name}.csv", kind=Kind.STUDY)
    return study


def fit_and_score(
    corpus: Corpus, arm: Arm, split: Split, labelled: np.ndarray, portray: bool
) -> Json:
    """Fit an arm on the `labelled` rows, and score it overall and in each domain."""
    fit, portrait, cells = None, None, corpus.cells[split.test]
    if arm.spec is None:
        predictions = corpus.predict_by_baseline(arm, labelled, split.test)
    else:
        learner = corpus.taught(arm, split, labelled)
        fit = learner.refit(_STEADY)
        predictions = corpus.predict(arm, fit, split.test)
        portrait = corpus.portrait(arm, learner, split.test) if portray else None
    groups = domain_groups(cells if len(set(cells)) > 1 else None, len(cells))
    scores = [
        {"domain": name, **row}
        for name, rows in groups
        for row in score_rows(corpus.scores(split.test[rows], predictions[rows]), fit, FULL)
    ]
    return {"scores": scores, "portrait": portrait}


def _growing(corpus: Corpus, repeat: int, split: Split, sizes: list[int]) -> Iterator[Run]:
    rank = ranks_in_domain(corpus, split.pool)
    for size, arm in product(sizes, _arms(corpus)):
        portray = repeat == 0 and size == sizes[-1] and arm.pooling == "partial"
        arguments = arm, split, split.pool[rank < size], portray
        yield Run(_about(GROWING, repeat, size, arm), fit_and_score, arguments)


def _left_out(
    corpus: Corpus, repeat: int, split: Split, targets: list[str], sizes: list[int], others: int
) -> Iterator[Run]:
    rank, cells = ranks_in_domain(corpus, split.pool), corpus.cells[split.pool]
    for target, size, arm in product(targets, sizes, _arms(corpus)):
        within = split._replace(test=split.test[corpus.cells[split.test] == target])
        arguments = arm, within, split.pool[rank < np.where(cells == target, size, others)], False
        yield Run(_about(LEFT_OUT, repeat, size, arm, target=target), fit_and_score, arguments)


def _adapting(
    corpus: Corpus, repeat: int, split: Split, targets: list[str], sizes: list[int], others: int
) -> Iterator[Run]:
    arms = [arm for arm in _arms(corpus) if arm.pooling in ("partial", "pooled")]
    sizes = [size for size in sizes if size]
    for (place, target), arm in product(enumerate(targets), arms):
        about = _about(ADAPTATION, repeat, others, arm, target=target)
        arguments = arm, split, target, repeat + place, others, sizes
        yield Run(about, adaptation.adapt, arguments, 3 + 2 * len(sizes))


def _transfers(corpus: Corpus, repeat: int, split: Split, size: int) -> Iterator[Run]:
    """Yield the runs in which a model learns from one domain, and takes all others for that."""
    arms = [arm for arm in _arms(corpus) if arm.pooling in ("complete", "pooled")]
    cells = corpus.cells[split.pool]
    for arm, source in product(arms, np.unique(cells).tolist()):
        arguments = arm, split, split.pool[cells == source][:size], False
        yield Run(_about(TRANSFER, repeat, size, arm, source=source), fit_and_score, arguments)


def _arms(corpus: Corpus) -> list[Arm]:
    models = {name: model.for_every_pooling() for name, model in corpus.specs.items()}
    ours = [Arm(name, pooling, models[name]) for name, pooling in product(models, POOLINGS)]
    return [*ours, *corpus.baselines]


def _about(
    design: str, repeat: int, labels: int, arm: Arm, target: str = "", source: str = ""
) -> Json:
    place = {"design": design, "repeat": repeat, "target": target, "labels": labels}
    return place | {"model": arm.model, "pooling": arm.pooling, "source": source}


def _checked_sizes(name: str, sizes: Sequence[int], least: int, capacity: pd.Series) -> list[int]:
    checked = sorted({whole(name, size, least) for size in np.atleast_1d(sizes).tolist()})
    if checked and checked[-1] > capacity.min():
        raise InputError(
            f"{name} asks for {checked[-1]} labels a domain, but the domain "
            f"{listed([capacity.idxmin()])} has only {capacity.min()} once repeats and test rows "
            "are set aside. Ask for fewer, lower the test size, or leave that domain out."
        )
    return checked
