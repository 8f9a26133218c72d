"""How many labels does selection save?"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stanal.errors import InputError
from stanal.messages import listed
from stanal.models.settings import whole
from stanal.studies import active_report as wording
from stanal.studies.report import Study, cautions, failures_of, tidy_results, write_study
from stanal.studies.runner import Run, carry_out
from stanal.studies.splits import Split, make_splits, unlabelled
from stanal.studies.task import Arm, Models, Task, make_task, score_rows

SETTINGS = ("batch", "adaptive", "non-adaptive")
_BUDGET = 200


class Plan(NamedTuple):
    setting: str
    batch: int
    strategy: str
    initial: int
    budget: int


def study_active(
    X: Any,
    y: Any,
    domains: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    model: Models = None,
    features: Any = None,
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
    """Simulate labelling by each strategy, from `initial` random labels to `budget` in all.

    The model is scored every `batch` labels. It picks `batch` rows at a time in the setting
    "batch", one at a time in "adaptive", and all at the start in "non-adaptive". `goal` is the
    score, from 0 to 1, for which labels are counted; by default, the last one of random picks.
    """
    task = make_task(X, y, domains, model, features, single=True)
    [(name, estimator)] = task.estimators.items()
    arm = Arm(name, estimator.pooling, estimator)
    splits = make_splits(task, whole("repeats", repeats, 1), test_size, whole("seed", seed, 0))
    initial, room = whole("initial", initial, 0), len(splits[0].pool)
    budget = min(initial + _BUDGET, room) if budget is None else whole("budget", budget, 1)
    if not initial < budget <= room:
        raise InputError(
            f"The budget ({budget}) must be above the initial labels ({initial}), and at most the "
            f"{room} labelled {task.unit} left once repeats and test rows are set aside."
        )
    if goal is not None and not 0 < goal <= 1:
        raise InputError(f"goal is a score from 0 to 1, such as 0.9, not {goal!r}.")
    plans = [
        Plan(mode, whole("batch", size, 1), strategy, initial, budget)
        for mode in _chosen("setting", setting, SETTINGS)
        for size in dict.fromkeys(np.atleast_1d(batch).tolist())
        for strategy in _chosen(
            "strategy", task.strategies if strategies is None else strategies, task.strategies
        )
    ]
    runs = [
        Run(
            {
                "setting": plan.setting,
                "batch": plan.batch,
                "strategy": plan.strategy,
                "model": name,
                "repeat": repeat,
            },
            simulate,
            (arm, split, plan, repeat == 0 and plan == plans[0]),
        )
        for repeat, split in enumerate(splits)
        for plan in plans
    ]
    folder = None if out is None else Path(out)
    outcomes = carry_out(task, runs, folder, n_jobs, scheduler)
    results = tidy_results(outcomes)
    summary = wording.summarise(results, task.metric, goal)
    answer = "\n".join([*wording.answer(summary, task.metric), *cautions(outcomes)])
    study = Study(answer, results, summary, failures_of(outcomes))
    if folder is not None:
        sections = wording.sections(task, splits, outcomes, study, plans[0].strategy)
        write_study(study, "How many labels does selection save?", sections, folder)
    return study


def simulate(task: Task, arm: Arm, split: Split, plan: Plan, portray: bool) -> dict[str, Any]:
    """One learning curve. A label is looked up only once its row has been picked."""
    rng = np.random.default_rng(split.seed)
    order = split.pool[: plan.budget if plan.strategy == "random" else plan.initial]
    marks = [*range(plan.initial, plan.budget, plan.batch), plan.budget]
    one_by_one = plan.setting == "adaptive" and plan.strategy != "random"
    ahead = {"adaptive": 1, "batch": plan.batch, "non-adaptive": plan.budget}[plan.setting]
    scores = []
    for count in range(plan.initial, plan.budget + 1) if one_by_one else marks:
        labelled = order[:count]
        learner = task.fit(arm, labelled, unlabelled(split, labelled), split.seed)
        if count in marks:
            point = {"labels": count} | (
                {task.cost_unit: int(task.costs[labelled].sum())} if task.cost_unit else {}
            )
            found = task.scores(split.test, learner.predict(split.test))
            scores += [point | row for row in score_rows(learner, found)]
        if len(order) == count < plan.budget:
            candidates = split.pool[~np.isin(split.pool, order)]
            size = min(ahead, plan.budget - count)
            order = np.concatenate([order, learner.choose(candidates, size, plan.strategy, rng)])
    portrait = task.portrait(learner, split.test) if portray else None
    return {"scores": scores, "picks": order.tolist(), "portrait": portrait}


def _chosen(kind: str, given: str | Sequence[str], known: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    if not names or set(names) - set(known):
        raise InputError(
            f"Each {kind} must be one of {listed(known, 20)}; got {listed(names) or 'none'}."
        )
    return names
