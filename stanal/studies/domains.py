"""Does sharing across domains help?"""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, Json
from stanal.errors import InputError
from stanal.evaluation.table import domain_groups
from stanal.features.vectorizers import Recipe
from stanal.messages import listed
from stanal.models.domains import POOLINGS
from stanal.models.settings import FULL, whole
from stanal.studies import domains_report as wording
from stanal.studies.arguments import Models, read_corpus
from stanal.studies.corpus import Arm, Corpus, score_rows
from stanal.studies.report import (
    Study,
    cautions,
    failures_of,
    output_folder,
    tidy_results,
    write_study,
)
from stanal.studies.runner import Run, carry_out
from stanal.studies.splits import Split, make_splits, ranks_in_domain

_SIZES = (10, 25, 50, 100)
_MOST_LABELS = 800  # in all, for the default sizes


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
) -> Study:
    """Compare the three poolings of each model, and scikit-learn, as labels per domain grow.

    Then each domain in turn is new: it gets `target_sizes` labels and the others `source_size`
    each. `targets` limits how many domains are left out in a repeat. With `out`, results and a
    report are written to that folder, and a study that was stopped resumes from it.
    """
    corpus = read_corpus(X, y, domains, models, features)
    splits = make_splits(corpus, whole("repeats", repeats, 1), test_size, whole("seed", seed, 0))
    names = np.unique(corpus.cells[corpus.known])
    if len(names) < 2:
        raise InputError(
            "A domain study needs labelled rows from two or more domains. Name their column with "
            "--domain, or use --domain-per-file; in Python, pass domains."
        )
    room = pd.Series(corpus.cells[splits[0].pool]).value_counts().reindex(names, fill_value=0)
    if sizes is None:
        most = min(room.min(), max(_MOST_LABELS // len(names), _SIZES[1]))
        sizes = [size for size in _SIZES if size <= most] or [max(int(room.min()), 1)]
    sizes = _checked_sizes("sizes", sizes, 1, room)
    if not sizes:
        raise InputError("sizes is empty. Give one or more numbers of labels for each domain.")
    [source] = _checked_sizes(
        "source_size",
        [sizes[(len(sizes) - 1) // 2] if source_size is None else source_size],
        1,
        room,
    )
    target_sizes = _checked_sizes("target_sizes", target_sizes, 0, room)
    turns = len(names) if targets is None else min(whole("targets", targets, 0), len(names))

    runs = []
    for repeat, split in enumerate(splits):
        rank, cells = ranks_in_domain(corpus, split.pool), corpus.cells[split.pool]
        for size in sizes:
            about = {"design": wording.GROWING, "repeat": repeat, "target": "", "labels": size}
            runs += _runs(corpus, about, split, rank < size, repeat == 0 and size == sizes[-1])
        for target in np.roll(names, -repeat * turns)[:turns].tolist():
            within = split._replace(test=split.test[corpus.cells[split.test] == target])
            for size in target_sizes:
                about = {
                    "design": wording.LEFT_OUT,
                    "repeat": repeat,
                    "target": target,
                    "labels": size,
                }
                runs += _runs(
                    corpus, about, within, rank < np.where(cells == target, size, source), False
                )
    folder = output_folder(out)
    outcomes = carry_out(corpus, runs, folder, n_jobs, scheduler)
    results = tidy_results(outcomes)
    summary = wording.summarise(results)
    answer = "\n".join([*wording.answer(summary, corpus.metric), *cautions(outcomes)])
    study = Study(answer, results, summary, failures_of(outcomes))
    if folder is not None:
        sections = wording.sections(corpus, splits, outcomes, summary, source)
        write_study(study, "Does sharing across domains help?", sections, folder)
    return study


def fit_and_score(
    corpus: Corpus, arm: Arm, split: Split, labelled: np.ndarray, portray: bool
) -> Json:
    model, portrait, cells = None, None, corpus.cells[split.test]
    if arm.estimator is None:
        predictions = corpus.predict_by_baseline(arm, labelled, split.test)
    else:
        unlabelled = split.pool[~np.isin(split.pool, labelled)]
        learner = corpus.learner(
            arm, np.concatenate([labelled, unlabelled, split.extra]), split.seed
        )
        learner.teach(np.arange(len(labelled)), corpus.labels[labelled])
        model = learner.model
        predictions = corpus.predict(arm, model, split.test)
        portrait = corpus.portrait(arm, model, split.test) if portray else None
    groups = domain_groups(cells if len(set(cells)) > 1 else None, len(cells))
    scores = [
        {"domain": name, **row}
        for name, rows in groups
        for row in score_rows(corpus.scores(split.test[rows], predictions[rows]), model, FULL)
    ]
    return {"scores": scores, "portrait": portrait}


def _runs(corpus: Corpus, about: Json, split: Split, given: np.ndarray, portray: bool) -> list[Run]:
    arms = [
        Arm(name, pooling, model)
        for name, model in corpus.estimators.items()
        for pooling in POOLINGS
    ]
    return [
        Run(
            about | {"model": arm.model, "pooling": arm.pooling},
            fit_and_score,
            (arm, split, split.pool[given], portray and arm.pooling == "partial"),
        )
        for arm in (*arms, *corpus.baselines)
    ]


def _checked_sizes(name: str, sizes: Sequence[int], least: int, room: pd.Series) -> list[int]:
    checked = sorted({whole(name, size, least) for size in np.atleast_1d(sizes).tolist()})
    if checked and checked[-1] > room.min():
        raise InputError(
            f"{name} asks for {checked[-1]} labels a domain, but the domain "
            f"{listed([room.idxmin()])} has only {room.min()} once repeats and test rows are set "
            "aside. Ask for fewer, lower the test size, or leave that domain out."
        )
    return checked
