"""How many labels does selection save?"""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stanal.arrays import Column, Inputs, Json
from stanal.errors import InputError
from stanal.features.vectorizers import Recipe
from stanal.messages import listed
from stanal.settings import whole
from stanal.studies import active_report as wording
from stanal.studies.corpora import Models, read_corpus
from stanal.studies.corpus import Arm, Corpus, Split, make_splits, score_rows
from stanal.studies.report import (
    Study,
    cautions,
    failures_of,
    output_folder,
    tidy_results,
    write_study,
)
from stanal.studies.runner import Run, carry_out

SETTINGS = ("batch", "adaptive", "non-adaptive")
_BUDGET = 200


class Plan(NamedTuple):
    setting: str
    batch: int
    strategy: str
    initial: int
    budget: int

    @property
    def marks(self) -> list[int]:
        """The numbers of labels at which the model is scored."""
        return [*range(self.initial, self.budget, self.batch), self.budget]

    @property
    def fitted(self) -> Sequence[int]:
        """And those at which it is fitted."""
        one_by_one = self.setting == "adaptive" and self.strategy != "random"
        return range(self.initial, self.budget + 1) if one_by_one else self.marks


def study_active(
    X: Inputs,
    y: Column,
    domains: Column = None,
    *,
    out: str | os.PathLike[str] | None = None,
    model: Models = None,
    features: Recipe | None = None,
    descriptions: Mapping | None = None,
    strategies: Sequence[str] | None = None,
    setting: str | Sequence[str] = "batch",
    batch: int | Sequence[int] = 10,
    initial: int = 10,
    budget: int | None = None,
    goal: float | None = None,
    repeats: int = 5,
    test_size: float = 0.3,
    seed: int = 0,
    n_jobs: int = -1,
    scheduler: str | None = None,
) -> Study:
    """Simulate labelling by each strategy, and compare their learning curves.

    Parameters
    ----------
    X, y, domains : as for an estimator's `fit`.
    out : a folder for the results and a report. A study that was stopped resumes from it.
    model : an estimator, a .stan file, or "logistic", "naive-bayes" or "crf". A list of names, or
        a dict of estimators, compares several models too.
    features, descriptions : as the classifiers' `vectorizer` and `descriptions`.
    strategies : the names of those to compare. By default it is all.
    setting : "batch" picks `batch` rows at a time, "adaptive" one at a time, and "non-adaptive" all
        at the start. It may be a list.
    batch : the number of labels between scores, or a list of such numbers.
    initial : the number of random labels to start from.
    budget : the number of labels in all. By default it is 200 more.
    goal : the score, from 0 to 1, for which labels are counted. By default it is the last one of
        random picks.
    repeats : the number of random splits.
    test_size : a fraction of each domain, or a number of its rows.
    seed : of the splits and the fits.
    n_jobs : how many runs go at once. With -1 it is one for each core.
    scheduler : the address of a Dask cluster to run on.

    Returns
    -------
    A `Study`, with the `answer` in words, the `results`, their `summary` and any `failures`.

    Examples
    --------
    >>> design = {"strategies": ["maxgec", "random"], "budget": 20, "repeats": 2, "n_jobs": 1}
    >>> stanal.studies.study_active(texts, labels, **design).failures
    []
    """
    corpus = read_corpus(X, y, domains, model, features, descriptions, single=True)
    arms = [Arm(name, spec.pooling, spec) for name, spec in corpus.specs.items()]
    splits = make_splits(corpus, whole("repeats", repeats, 1), test_size, whole("seed", seed, 0))
    initial, capacity = whole("initial", initial, 0), min(len(split.pool) for split in splits)
    budget = min(initial + _BUDGET, capacity) if budget is None else whole("budget", budget, 1)
    if not initial < budget <= capacity:
        raise InputError(
            f"The budget ({budget}) must be above the initial labels ({initial}), and at most the "
            f"{capacity} labelled {corpus.unit} left once repeats and test rows are set aside."
        )
    if goal is not None and not 0 < goal <= 1:
        raise InputError(f"goal is a score from 0 to 1, such as 0.9, not {goal!r}.")
    plans = [
        Plan(mode, whole("batch", size, 1), strategy, initial, budget)
        for mode in _chosen("setting", setting, SETTINGS)
        for size in dict.fromkeys(np.atleast_1d(batch).tolist())
        for strategy in _chosen(
            "strategy", corpus.strategies if strategies is None else strategies, corpus.strategies
        )
    ]
    runs = [
        _run(arm, repeat, split, plan, repeat == 0 and plan == plans[0])
        for repeat, split in enumerate(splits)
        for arm in arms
        for plan in plans
    ]
    folder = output_folder(out)
    outcomes = carry_out(corpus, runs, folder, n_jobs, scheduler)
    results = tidy_results(outcomes)
    summary = wording.summarise(results, corpus.metric, goal)
    findings = [*wording.answer(summary, corpus.metric, repeats), *corpus.guesses_alone()]
    answer = "\n".join([*findings, *cautions(outcomes)])
    study = Study(answer, results, summary, failures_of(outcomes))
    if folder is not None:
        sections = wording.sections(corpus, splits, outcomes, study, plans[0].strategy)
        write_study(study, "How many labels does selection save?", sections, folder)
    return study


def simulate(corpus: Corpus, arm: Arm, split: Split, plan: Plan, portray: bool) -> Json:
    """Make one learning curve by a Learner's rounds. It reads only the picked rows' labels.

    The result has the test `scores` at each number of labels, the `picks` in their order and, if
    `portray` asks for it, a `portrait`: the values for the report's pictures of the last fit.
    """
    rows = np.concatenate([split.pool, split.extra])
    learner = corpus.learner(arm, rows, split.seed)
    learner.effort = learner.effort._replace(steady=True)
    learner.withhold(np.arange(len(split.pool), len(rows)))  # nobody could answer for these
    # Positions among the rows. The pool is in a random order, which every strategy starts with.
    picks = np.arange(plan.budget if plan.strategy == "random" else plan.initial)
    ahead = {"adaptive": 1, "batch": plan.batch, "non-adaptive": plan.budget}[plan.setting]
    scores = []
    for count in plan.fitted:
        labelled = rows[picks[:count]]
        learner.teach(picks[:count], corpus.labels[labelled])
        if count in plan.marks:
            point = {"labels": count}
            if corpus.cost_unit:
                point[corpus.cost_unit] = corpus.cost(labelled)
            fit = learner.quick_fit
            metrics = corpus.scores(split.test, corpus.predict(arm, fit, split.test))
            scores += [point | row for row in score_rows(metrics, fit, learner.effort)]
        if len(picks) == count < plan.budget:
            size = min(ahead, plan.budget - count)
            picks = np.concatenate([picks, learner.next_batch(size, plan.strategy)])
    portrait = corpus.portrait(arm, learner, split.test) if portray else None
    return {"scores": scores, "picks": rows[picks].tolist(), "portrait": portrait}


def _run(arm: Arm, repeat: int, split: Split, plan: Plan, portray: bool) -> Run:
    about = {"setting": plan.setting, "batch": plan.batch, "strategy": plan.strategy}
    about |= {"model": arm.model, "repeat": repeat}
    halfway = (plan.initial + plan.budget) // 2
    short = plan._replace(setting="batch", initial=halfway)
    short = short._replace(budget=min(halfway + plan.batch, plan.budget))
    trial = Run(about, simulate, (arm, split, short, False), len(short.fitted))
    return Run(about, simulate, (arm, split, plan, portray), len(plan.fitted), trial)


def _chosen(kind: str, given: str | Sequence[str], known: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    if not names or set(names) - set(known):
        raise InputError(
            f"Each {kind} must be one of {listed(known, 20)}; got {listed(names) or 'none'}."
        )
    return names
