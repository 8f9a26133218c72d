"""Run a user's program: once, or with no pooling once for each domain."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from math import prod

import numpy as np
import pandas as pd

from stanal.arrays import Arrays, Column, Inputs, flat, spread_evenly
from stanal.data.class_dataset import ClassDataset
from stanal.data.domains import Domains, cell_keys
from stanal.data.items import Training
from stanal.engine.build import compiled
from stanal.engine.runs import FIXED_PARAMETERS, Draws, RunOptions, StanData, read_draws, sample
from stanal.errors import InputError, StanError
from stanal.features.blocks import Layout
from stanal.messages import log
from stanal.models.classifier import ClassModel, ClassPosterior, Predictive
from stanal.models.logistic.terms import centre_and_lengths
from stanal.models.model import FULL, Effort, Sampling, StanProblem, check_draws
from stanal.models.own_program.contract import Contract
from stanal.models.own_program.posterior import Linear, Predictor, ProgramPosterior, slots_of

_MOST_DATA = 20_000_000  # numbers in X
_MOST_DRAWN = 100_000_000  # numbers in all the draws, which CmdStan writes as text
_MOST_KEPT = 100  # numbers in one draw of a variable of the program's own, for it to be kept
_PREDICTING_DRAWS = 400  # that are kept of all the parameters, if the program itself predicts
_CHECKED_WEIGHTS = 10
_TRIAL = {"chains": 1, "iter_sampling": 1, "seed": 0, "show_progress": False, "timeout": 120}


@dataclass(frozen=True, eq=False, kw_only=True)
class ProgramModel(ClassModel):
    """A user's own Stan program, as `StanClassifier` describes it."""

    contract: Contract | None  # None for a model from a file, which does not hold the program
    max_features: int | None

    def read(self, X: Inputs, y: Column, domains: Column, by_content: bool = False) -> ClassDataset:
        dataset = super().read(X, y, domains, by_content)
        self._contract.check_rows(len(dataset.labels), int(pd.notna(dataset.labels).sum()))
        return dataset

    def infer(self, training: Training, effort: Effort) -> ProgramPosterior:
        return self._plan(training, effort).solve()

    def pose(self, training: Training) -> StanProblem[Predictive]:
        plan = self._plan(training, FULL)
        if len(plan.runs) > 1:
            raise InputError(
                "With pooling='none' there is a problem for each domain. Pose each apart."
            )
        return StanProblem(plan.contract.source, plan.data(0), plan.options, plan.posterior)

    def draw_prior(self, unlabelled: Training, fitted: ClassPosterior) -> ClassPosterior:
        assert isinstance(fitted, ProgramPosterior)
        return self._plan(unlabelled, FULL, fitted.features).solve()

    @property
    def _contract(self) -> Contract:
        if self.contract is None:
            raise InputError(
                "Draws from the prior need the program, and a model file does not hold it. "
                "Fit the model again."
            )
        return self.contract

    def _plan(
        self, training: Training, effort: Effort, features: np.ndarray | None = None
    ) -> "_Plan":
        if features is None:
            features = _commonest(training, self.max_features)
        # A program that predicts is given its draws again, and checks their constraints.
        options = asdict(self.run(effort))
        options["sig_figs"] = 12 if "proba" in self._contract.results else 6
        if (warmup := options["iter_warmup"]) < 150:  # or else Stan would never adapt its metric
            first, last = warmup * 15 // 100, warmup // 10
            options |= {"adapt_init_phase": first, "adapt_step_size": last}
            options["adapt_metric_window"] = warmup - first - last
        return _Plan(self._contract, training, features, options)


@dataclass(frozen=True, eq=False)
class _Plan:
    """The runs of one fit."""

    contract: Contract
    training: Training
    features: np.ndarray  # the columns that the program is given
    options: RunOptions

    def __post_init__(self) -> None:
        if (size := self.training.known.sum() * len(self.features)) > _MOST_DATA:
            raise self._too_large(f"X would hold {size:,} numbers, and the limit is {_MOST_DATA:,}")
        if "weight" in self.contract.results:
            self._check_size(self._slots * len(self.features) * self.training.classes)

    def solve(self) -> ProgramPosterior:
        """Try the program on one draw, and then sample each run."""
        self._try_out(int(np.argmax([len(rows) for rows in self.runs])))
        source, seed = self.contract.source, self.training.seed
        fits = (
            sample(source, self.data(run), self.options | {"seed": seed + run})
            for run in range(len(self.runs))
        )
        return self.posterior(*map(read_draws, fits))

    @cached_property
    def runs(self) -> list[np.ndarray]:
        """For each run, the places among the labelled rows of those that it gets, by domain."""
        order = np.argsort(self._row_slots, kind="stable")
        if self.training.pooling != "none":
            return [order]
        return [np.flatnonzero(self._row_slots == slot) for slot in range(self._slots)]

    def data(self, run: int, predicting: bool = False) -> StanData:
        """Give a run's data. Its labelled rows are also those to predict, if that is needed."""
        rows, results = self._narrowed.labelled().take(self.runs[run]), self.contract.results
        slots = self._row_slots[self.runs[run]] * (len(self.runs) == 1)
        centre, [length] = centre_and_lengths(self._narrowed)
        data = self.contract.labelled_data(rows, slots, self._slots // len(self.runs))
        if "proba" in results:
            new = slice(None if predicting or "log_lik" not in results else 0)
            data |= self.contract.new_data(rows.items.take(new), slots[new])
        data |= {"centre": centre, "spread": length, **self.contract.data}
        return {name: data[name] for name in self.contract.inputs}

    def posterior(self, *runs: Draws) -> ProgramPosterior:
        """Gather the runs' draws, and check them."""
        contract, labelled = self.contract, self.training.labelled()
        results = [self._results(number, run.variables) for number, run in enumerate(runs)]
        blocks = contract.source.declarations()
        shape = next(iter(runs[0].variables.values())).shape[:2]
        small = {
            name: np.stack([run.variables[name] for run in runs], axis=2)
            for name in runs[0].variables
            if name not in contract.results and _is_kept([r.variables.get(name) for r in runs])
        }
        generated = {n: small.pop(n) for n in blocks["generated quantities"] if n in small}
        checked, linear, log_lik, predictor = dict(small), None, None, None
        if "weight" in contract.results:
            both = (
                np.concatenate([each[n] for each in results], 1) for n in ("weight", "intercept")
            )
            linear = Linear(
                *((v - v.mean(axis=-1, keepdims=True)).astype(np.float32) for v in both)
            )
            checked["the intercepts"] = linear.intercept.reshape(*shape, -1)
            checked["the leading weights"] = _leading(linear.weight.reshape(*shape, -1))
        if "log_lik" in results[0]:
            log_lik = np.hstack([each["log_lik"] for each in results])
            log_lik = log_lik[:, np.argsort(np.concatenate(self.runs))]
            checked["the log likelihood"] = log_lik.sum(axis=1).reshape(shape)
        if "proba" in contract.results:
            predictor = self._predictor(runs, prod(shape))
        statistics = dict(runs[0].statistics)
        if statistics:
            statistics["diverging"] = np.any([run.statistics["diverging"] for run in runs], axis=0)
        checks = check_draws(checked, statistics, shape)
        return ProgramPosterior(
            labelled=labelled,
            sampling=Sampling(shape, statistics, checks, runs[0].fit if len(runs) == 1 else None),
            features=self.features,
            cells=self._cells,
            sampled={name: flat(values) for name, values in small.items()},
            generated={name: flat(values) for name, values in generated.items()},
            linear=linear,
            log_lik=log_lik,
            predictor=predictor,
        )

    def _try_out(self, run: int) -> None:
        """Make one draw at a random point, which shows the results' shapes and a draw's size."""
        source, data = self.contract.source, self.data(run, predicting=True)
        compiled(source)  # a failure to compile has its own message
        try:
            trial = read_draws(sample(source, data, FIXED_PARAMETERS | _TRIAL)).variables
        except StanError as error:
            said = str(error).partition("It said: ")[2]
            raise InputError(
                f"{self.contract.name} could not start on {len(data['y'])} labelled rows. Check "
                f"the sizes and bounds that it declares. Stan said: {said}"
            ) from error
        self._results(run, trial, predicting=True)
        self._check_size(len(self.runs) * sum(values.size for values in trial.values()))

    def _results(
        self, run: int, variables: Arrays, predicting: bool = False
    ) -> dict[str, np.ndarray]:
        """Check a run's results. If it has `proba` and no `log_lik`, that gives this."""
        rows, names = self.runs[run], self.contract.results
        sizes = {"D": self._slots // len(self.runs), "V": len(self.features), "N": len(rows)}
        sizes["K"] = self.training.classes
        sizes["N_new"] = len(rows) if predicting or "log_lik" not in names else 0
        absent = np.zeros((*next(iter(variables.values())).shape[:2], 0))  # as if of size zero
        results = {n: self.contract.result(n, flat(variables.get(n, absent)), sizes) for n in names}
        if "proba" in names and "log_lik" not in names:
            y = self.training.labelled().y[rows]
            results["log_lik"] = np.log(results["proba"][:, np.arange(len(y)), y].clip(1e-300))
        return results

    def _predictor(self, runs: Sequence[Draws], draws: int) -> Predictor:
        source, kept = self.contract.source, spread_evenly(draws, min(draws, _PREDICTING_DRAWS))
        names = source.declarations()["parameters"]
        parameters = [
            {name: flat(run.variables[name])[kept] for name in names if name in run.variables}
            for run in runs
        ]
        data = [self.data(run) for run in range(len(runs))]
        return Predictor(
            source.digest, self.training.classes, kept, data, parameters, self.contract
        )

    @cached_property
    def _narrowed(self) -> Training:
        narrowed = self.training.with_features(self.training.X[:, self.features])
        return narrowed._replace(layout=Layout.plain(len(self.features)))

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

    @cached_property
    def _row_slots(self) -> np.ndarray:
        return slots_of(self.training.domains[self.training.known], self._cells)

    def _check_size(self, each: int) -> None:
        if (size := each * self.options["chains"] * self.options["iter_sampling"]) > _MOST_DRAWN:
            raise self._too_large(
                f"its draws would hold {size:,} numbers or more, and the limit is {_MOST_DRAWN:,}"
            )

    def _too_large(self, reason: str) -> InputError:
        return InputError(
            f"{self.contract.name} is too large to sample, with {len(self.features):,} features, "
            f"{self.training.classes} classes and D = {self._slots}: {reason}. Lower max_features "
            "or iter_sampling, or use the logistic model, which takes any number."
        )


def _commonest(training: Training, most: int | None) -> np.ndarray:
    """Choose the features that most labelled rows have, and all of any pool's block.

    Among equals, those that most rows have come first.
    """
    width, every = training.layout.given.stop, np.arange(training.X.shape[1])
    if most is None or width <= most:
        return every
    _say_once(f"The program gets the {most:,} commonest of {width:,} features (max_features).")
    both = training.X, training.labelled().X
    uses = np.array([np.bincount(X.indices, minlength=width)[:width] for X in both])
    return np.append(np.sort(np.lexsort(-uses)[:most]), every[width:])


@cache
def _say_once(message: str) -> None:
    """Give a message only once, since a command or a study fits many times."""
    log.info(message)


def _is_kept(by_run: list[np.ndarray | None]) -> bool:
    """Tell whether a variable is small, and has one shape in every run."""
    first = np.asarray(by_run[0])
    is_small = first.dtype.kind in "fi" and 0 < first[0, 0].size <= _MOST_KEPT
    return is_small and all(np.asarray(values).shape == first.shape for values in by_run)


def _leading(weight: np.ndarray) -> np.ndarray:
    """Pick the few weights that the labels say most about. Thousands would raise false alarms."""
    every = weight.reshape(*weight.shape[:2], -1)
    clarity = abs(every.mean(axis=(0, 1))) / every.std(axis=(0, 1)).clip(1e-30)
    return every[:, :, np.argsort(-clarity)[:_CHECKED_WEIGHTS]]
