"""Run a user's program: once, or with no pooling once for each domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from stanal.arrays import Settings, flat
from stanal.engine.build import compiled
from stanal.engine.runs import FIXED_PARAMETERS, Draws, RunOptions, StanData, read_draws, sample
from stanal.engine.source import StanSource
from stanal.errors import InputError, StanError
from stanal.messages import log
from stanal.models.domains import Domains, cell_keys
from stanal.models.items import UNLABELLED, Training
from stanal.models.logistic.priors import centre_and_spreads
from stanal.models.own_program.contract import (
    RESULTS,
    check_declarations,
    extra_data,
    read_results,
    row_data,
)
from stanal.models.own_program.posterior import GENERATED, PARAMETER, LinearPosterior, slots_of
from stanal.models.posterior import Sampling
from stanal.models.settings import sampler_settings, whole
from stanal.models.stan_problem import StanProblem, check_draws

_MOST_DATA = 20_000_000  # numbers in X
_MOST_DRAWN = 100_000_000  # numbers in all the draws, which CmdStan writes as text
_MOST_KEPT = 100  # numbers in one draw of a variable of the program's own, for it to be kept
_CHECKED_WEIGHTS = 10
_TRIAL = {"chains": 1, "iter_sampling": 1, "seed": 0, "show_progress": False, "timeout": 120}


def infer(
    training: Training, settings: Settings, features: np.ndarray | None = None
) -> LinearPosterior:
    """`features` are the columns to give the program, if they are chosen already."""
    plan = ProgramPlan.of(training, settings, features)
    options, each = plan.options, plan.data()
    plan.try_out(max(each, key=lambda data: len(data["y"])))
    runs = [
        read_draws(sample(plan.source, data, options | {"seed": training.seed + number}))
        for number, data in enumerate(each)
    ]
    return plan.posterior(runs)


def pose(training: Training, settings: Settings) -> StanProblem[LinearPosterior]:
    plan = ProgramPlan.of(training, settings)
    data, *others = plan.data()
    if others:
        raise InputError("With pooling='none' there is a problem for each domain. Pose each apart.")
    return StanProblem(plan.source, data, plan.options, lambda draws: plan.posterior([draws]))


@dataclass(frozen=True, eq=False)
class ProgramPlan:
    source: StanSource
    wanted: list[str]  # the data that it declares
    extra: StanData
    training: Training
    features: np.ndarray  # the columns that it is given
    options: RunOptions

    @classmethod
    def of(
        cls, training: Training, settings: Settings, features: np.ndarray | None = None
    ) -> "ProgramPlan":
        source, most = StanSource.read(settings["stan_file"]), settings["max_features"]
        wanted = check_declarations(source, settings["data"])
        if features is None:
            features = _commonest(
                training, None if most is None else whole("max_features", most, 1)
            )
        options = sampler_settings(settings) | {"sig_figs": 6}
        if (warmup := options["iter_warmup"]) < 150:  # or else Stan would never adapt its metric
            first, last = warmup * 15 // 100, warmup // 10
            options |= {"adapt_init_phase": first, "adapt_step_size": last}
            options["adapt_metric_window"] = warmup - first - last
        plan = cls(source, wanted, extra_data(settings["data"]), training, features, options)
        if (size := (training.y != UNLABELLED).sum() * len(features)) > _MOST_DATA:
            raise plan._too_large(f"X would hold {size:,} numbers, and the limit is {_MOST_DATA:,}")
        plan._check_size(plan._slots * len(features) * training.classes)
        return plan

    def data(self) -> list[StanData]:
        """For each run."""
        rows = self.training._replace(X=self.training.X[:, self.features], layout=None)
        centre, [spread] = centre_and_spreads(rows)
        slots = slots_of(rows.domains, self._cells)
        if self._runs == 1:
            each = [row_data(rows, slots, self._slots)]
        else:
            apart = (rows.take(slots == slot) for slot in range(self._runs))
            each = [row_data(own, np.zeros(len(own.y), dtype=int), 1) for own in apart]
        common = {"centre": centre, "spread": spread, **self.extra}
        return [{name: (data | common)[name] for name in self.wanted} for data in each]

    def try_out(self, data: StanData) -> None:
        """One draw at a random point shows the results' shapes, and the size of a draw."""
        compiled(self.source)  # a failure to compile has its own message
        try:
            found = read_draws(sample(self.source, data, FIXED_PARAMETERS | _TRIAL)).variables
        except StanError as error:
            said = str(error).partition("It said: ")[2]
            raise InputError(
                f"{self.source.name}.stan could not start on {len(data['y'])} labelled rows. Check "
                f"the sizes and bounds that it declares. Stan said: {said}"
            ) from error
        read_results(self.source, found, self._sizes)
        self._check_size(self._runs * sum(values.size for values in found.values()))

    def posterior(self, runs: Sequence[Draws]) -> LinearPosterior:
        results = [read_results(self.source, run.variables, self._sizes) for run in runs]
        weight, intercept = (np.concatenate(each, axis=2) for each in zip(*results, strict=True))
        generated = self.source.declarations()["generated quantities"]
        own = {
            name: np.stack([run.variables[name] for run in runs], axis=2)
            for name in runs[0].variables
            if name not in RESULTS and _is_kept([run.variables.get(name) for run in runs])
        }
        kinds = {name: GENERATED if name in generated else PARAMETER for name in own}
        arrays = {
            "features": self.features,
            "cells": self._cells,
            "weight": flat(weight),
            "intercept": flat(intercept),
            **{f"{kinds[name]}_{name}": flat(values) for name, values in own.items()},
        }
        statistics = dict(runs[0].statistics)
        if statistics:
            statistics["diverging"] = np.any([run.statistics["diverging"] for run in runs], axis=0)
        checked = {name: values for name, values in own.items() if name not in generated}
        checked |= {"the intercepts": intercept, "the leading weights": _leading(weight)}
        shape, fit = weight.shape[:2], runs[0].fit if len(runs) == 1 else None
        sampling = Sampling(shape, statistics, check_draws(checked, statistics, shape), fit)
        return LinearPosterior(self.training.labelled(), arrays, sampling, self.source)

    @cached_property
    def _cells(self) -> np.ndarray:
        """The keys of the domains that have a slot of their own. The last slot is for any other."""
        domains = self.training.domains
        if self.training.pooling == "complete" or not domains.shape[1]:
            return np.zeros(0, dtype=np.uint64)
        return cell_keys(Domains(domains, []).distinct().names)

    @property
    def _slots(self) -> int:
        return len(self._cells) + 1

    @property
    def _runs(self) -> int:
        return self._slots if self.training.pooling == "none" else 1

    @property
    def _sizes(self) -> dict[str, int]:
        return {"D": self._slots // self._runs, "V": len(self.features), "K": self.training.classes}

    def _check_size(self, each: int) -> None:
        if (size := each * self.options["chains"] * self.options["iter_sampling"]) > _MOST_DRAWN:
            raise self._too_large(
                f"its draws would hold {size:,} numbers or more, and the limit is {_MOST_DRAWN:,}"
            )

    def _too_large(self, reason: str) -> InputError:
        return InputError(
            f"{self.source.name}.stan is too large to sample, with {len(self.features):,} "
            f"features, {self.training.classes} classes and D = {self._slots}: {reason}. Lower "
            "max_features or iter_sampling, or use the logistic model, which takes any number."
        )


def _commonest(training: Training, most: int | None) -> np.ndarray:
    """The columns that most labelled rows have. Among equals, those that most rows have."""
    width = training.X.shape[1]
    if most is None or width <= most:
        return np.arange(width)
    _say_once(f"The program gets the {most:,} commonest of {width:,} features (max_features).")
    uses = [np.bincount(X.indices, minlength=width) for X in (training.X, training.labelled().X)]
    return np.sort(np.lexsort(-np.array(uses))[:most])


@cache
def _say_once(message: str) -> None:
    """A command or a study fits many times."""
    log.info(message)


def _is_kept(by_run: list[np.ndarray | None]) -> bool:
    """A variable with an entry for each row has another shape in each run, or is absent."""
    first = np.asarray(by_run[0])
    is_small = first.dtype.kind in "fi" and 0 < first[0, 0].size <= _MOST_KEPT
    return is_small and all(np.asarray(values).shape == first.shape for values in by_run)


def _leading(weight: np.ndarray) -> np.ndarray:
    """The few that the labels say most about; thousands would raise false alarms."""
    every = weight.reshape(*weight.shape[:2], -1)
    clarity = abs(every.mean(axis=(0, 1))) / every.std(axis=(0, 1)).clip(1e-30)
    return every[:, :, np.argsort(-clarity)[:_CHECKED_WEIGHTS]]
