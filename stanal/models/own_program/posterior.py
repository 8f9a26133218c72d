"""Predictions from the draws of a user's program: by its weights, or by running it again."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse, special

from stanal.arrays import Arrays, chunks_in_memory, in_c_order, prefixed, spread_evenly, under, unit
from stanal.data.domains import cell_keys
from stanal.data.items import Items, Training
from stanal.engine.build import SOURCES, StanSource
from stanal.engine.diagnostics import smoothed_weights
from stanal.engine.runs import StanData, generate
from stanal.errors import InputError
from stanal.models.classifier import ClassPosterior
from stanal.models.model import Provenance, Sampling, Variable, stan_method
from stanal.models.own_program.contract import Contract

_AXES = ("chain", "draw", "domain", "class", "feature")
_BAD_K, _MOST_BAD = 0.7, 0.05
_ROUGH_DRAWS = 20


def slots_of(domains: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Give each row's place among the keys `cells`, or the place after them."""
    return pd.Index(cells).get_indexer(cell_keys(domains)) % (len(cells) + 1)


@dataclass(frozen=True, eq=False)
class Linear:
    """Draws of the weights and the intercepts, centred over the classes."""

    weight: np.ndarray  # (draws, slots, features, classes)
    intercept: np.ndarray  # (draws, slots, classes)

    def __post_init__(self) -> None:
        in_c_order(self)

    def logits(self, X: sparse.csr_array, slots: np.ndarray, picked: np.ndarray) -> np.ndarray:
        """Give the rows' logits under the picked draws, shaped (rows, draws, classes)."""
        logits = np.empty((len(slots), len(picked), self.intercept.shape[2]))
        for slot in np.unique(slots):
            weight, rows = self.weight[picked, slot].astype(float), slots == slot
            products = np.tensordot(X[rows].toarray(), weight, (1, 1))
            logits[rows] = products + self.intercept[picked, slot]
        return logits


class StoredProgram(NamedTuple):
    """Where a model from a file seeks its program, since the file holds no code."""

    file_name: str
    folder: Path  # of the model file
    data: StanData
    row_columns: tuple[str, ...]

    def contract(self, digest: str) -> Contract:
        """Find a file with the very text that was fitted. Stan code can only compute numbers."""
        for folder in (self.folder, Path(), SOURCES / "reference"):
            try:
                source = StanSource.read(folder / self.file_name)
            except InputError:
                continue
            if source.digest == digest and source.header:
                raise InputError(
                    f"This model predicts by running {self.file_name}, which has C++ in it. A "
                    "model file may come from anyone, so it never has C++ run. Fit the model again "
                    "in Python, and predict with that."
                )
            if source.digest == digest:
                return Contract(source, self.data, self.row_columns)
        raise InputError(
            f"This model predicts by running {self.file_name}, which a model file does not hold. "
            f"Put that program in {self.folder}, exactly as it was when the model was fitted."
        )


@dataclass(frozen=True, eq=False)
class Predictor:
    """What a program needs to work out its own `proba` for new rows."""

    digest: str  # of the program's text
    classes: int
    kept: np.ndarray  # which of the fit's draws it has
    data: list[StanData]  # for each run
    parameters: list[dict[str, np.ndarray]]  # for each run, shaped (kept draws, ...)
    program: Contract | StoredProgram

    def proba_draws(self, items: Items, slots: np.ndarray, picked: np.ndarray) -> np.ndarray:
        """Run its generated quantities on the kept draws nearest to the picked ones."""
        program, runs, classes = self.program, len(self.data), self.classes
        contract = program if isinstance(program, Contract) else program.contract(self.digest)
        used, again = np.unique(np.searchsorted(self.kept, picked, "right") - 1, False, True)
        proba = np.empty((items.size, len(used), classes))
        for run, (data, parameters) in enumerate(zip(self.data, self.parameters, strict=True)):
            if (rows := (slots == run) | (runs == 1)).any():
                new = contract.new_data(items.take(rows), slots[rows] * (runs == 1))
                data = data | {name: new[name] for name in new if name in data}
                draws = {name: values[used] for name, values in parameters.items()}
                values = generate(contract.source, data, draws, "proba")
                values = contract.result("proba", values, {"N_new": rows.sum(), "K": classes})
                proba[rows] = (values / values.sum(axis=2, keepdims=True)).swapaxes(0, 1)
        return proba[:, again]


@dataclass(frozen=True, eq=False, kw_only=True)
class ProgramPosterior(ClassPosterior):
    """The draws of a user's program. It predicts by its `predictor`, or else by `linear`."""

    features: np.ndarray  # the columns that the program was given
    cells: np.ndarray  # the keys of the domains that have a slot
    sampled: dict[str, np.ndarray]  # its small parameters, each shaped (draws, runs, ...)
    generated: dict[str, np.ndarray]  # and its small generated quantities
    linear: Linear | None
    log_lik: np.ndarray | None  # its own, in the order of the labelled rows: (draws, rows)
    predictor: Predictor | None

    @classmethod
    def from_record(
        cls, labelled: Training, record: Arrays, sampling: Sampling, program: StoredProgram
    ) -> Self:
        """Make the posterior from a model file's arrays."""
        predictor = None
        if "kept_draws" in record:
            runs = range(int(record["runs"][0]))
            data, parameters = (
                [under(f"run{run}_{part}_", record) for run in runs] for part in ("data", "draws")
            )
            digest = record["program_digest"].tobytes().decode()
            kept = record["kept_draws"]
            predictor = Predictor(digest, labelled.classes, kept, data, parameters, program)
        return cls(
            labelled=labelled,
            sampling=sampling,
            features=record["features"],
            cells=record["cells"],
            sampled=under("parameter_", record),
            generated=under("generated_", record),
            linear=Linear(record["weight"], record["intercept"]) if "weight" in record else None,
            log_lik=record.get("log_lik"),
            predictor=predictor,
        )

    def to_record(self) -> dict[str, np.ndarray]:
        record = {"features": self.features, "cells": self.cells}
        record |= prefixed("parameter_", self.sampled) | prefixed("generated_", self.generated)
        if self.linear:
            record |= {"weight": self.linear.weight, "intercept": self.linear.intercept}
        if self.log_lik is not None:
            record["log_lik"] = self.log_lik
        if predictor := self.predictor:
            record |= {"kept_draws": predictor.kept, "runs": np.array([len(predictor.data)])}
            record["program_digest"] = np.frombuffer(predictor.digest.encode(), np.uint8)
            for run, data in enumerate(predictor.data):
                record |= prefixed(f"run{run}_data_", {n: np.asarray(v) for n, v in data.items()})
                record |= prefixed(f"run{run}_draws_", predictor.parameters[run])
        return record

    @property
    def has_weights(self) -> bool:
        return self.linear is not None

    def proba(self, items: Items) -> np.ndarray:
        picked = self.predictor.kept if self.predictor else np.arange(self.sampling.size)
        return self._mean(items, picked)

    def rough_proba(self, items: Items) -> np.ndarray:
        return self._mean(items, spread_evenly(self.sampling.size, _ROUGH_DRAWS))

    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        items, slots = items._replace(X=items.X[:, self.features]), self._slots(items.domains)
        if self.predictor:
            return self.predictor.proba_draws(items, slots, picked)
        return special.softmax(self._linear.logits(items.X, slots, picked), axis=2)

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        slots, variables = self._slots(domains), {}
        for name, values in (self.sampled | self.generated).items():
            name += "_" if name in _AXES else ""  # ArviZ would take it for the axis
            dims = tuple(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))
            if values.shape[1] > 1:  # each domain had a run of its own
                variables[name] = Variable(("domain", *dims), values[:, slots])
            else:
                variables[name] = Variable(dims, values[:, 0])
        if self.linear:
            intercept = self.outcome.shown(self.linear.intercept[:, slots])
            variables["intercept"] = Variable(("domain", "class"), intercept)
        return variables

    def hyperparameters(self, domains: np.ndarray) -> dict[str, Variable]:
        """Leave out generated quantities, which may depend on the rows and then have no prior."""
        every = self.parameters(domains).items()
        return {name: each for name, each in every if not each.dims and name in self.sampled}

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        values = self.outcome.shown(self._of_features(self._linear.weight, features, domains))
        return {"weight": Variable(("domain", "feature", "class"), values)}

    def mean_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        return self._of_features(self._linear.weight.mean(axis=0)[None], features, domains)[0]

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """Give the cosine between a domain's weights and a new domain's, which are the shared."""
        weight = unit(self._linear.weight.reshape(*self._linear.weight.shape[:2], -1))
        return np.einsum("sdv,sv->sd", weight[:, self._slots(domains)], weight[:, -1]).clip(0, 1)

    def provenance(self) -> Provenance:
        method = stan_method("your own program", self.sampling.statistics).removesuffix(".stan")
        return Provenance(method + ". `weight` and `intercept` are centred." * self.has_weights)

    def log_likelihood(self) -> np.ndarray:
        return self._by_weights if self.log_lik is None else self.log_lik

    def log_likelihood_provenance(self) -> Provenance:
        if self.log_lik is None:
            return Provenance("Each label's log probability under each draw of the weights")
        return Provenance("The program's own log_lik or, if it has none, the log of its own proba")

    def why_no_loo(self) -> str:
        """Say if importance sampling fails, as on text. ArviZ judges a program's own log_lik."""
        if self.log_lik is not None:
            return ""
        bad = ~(smoothed_weights(self._by_weights)[1] <= _BAD_K)
        if bad.mean() <= _MOST_BAD:
            return ""
        return (
            f"{bad.sum()} of its {len(bad)} labels sway the draws too much to be left out of them "
            f"(Pareto k above {_BAD_K})"
        )

    @property
    def _linear(self) -> Linear:
        if self.linear is None:
            raise InputError(
                "This needs the features' weights, and the program gives only its own proba. Add "
                "`weight` and `intercept` to it, or read its parameters from stanfit_."
            )
        return self.linear

    @cached_property
    def _by_weights(self) -> np.ndarray:
        """The labels' log probabilities under each draw of the weights."""
        rows, every, logs = self.labelled, np.arange(self.sampling.size), []
        for part in self._parts(len(rows.y), len(every)):
            X, slots = rows.X[part][:, self.features], self._slots(rows.domains[part])
            logits = self._linear.logits(X, slots, every).swapaxes(0, 1)
            logs.append(self.outcome.log_proba(logits, rows.targets[part]))
        return np.hstack(logs)

    def _mean(self, items: Items, picked: np.ndarray) -> np.ndarray:
        parts = self._parts(items.size, len(picked))
        return np.vstack([self.proba_draws(items.take(p), picked).mean(axis=1) for p in parts])

    def _of_features(
        self, weight: np.ndarray, features: np.ndarray, domains: np.ndarray
    ) -> np.ndarray:
        """Pick these features' weights. One that the program was not given weighs nothing."""
        places = pd.Index(self.features).get_indexer(features)
        return weight[:, :, places][:, self._slots(domains)] * (places >= 0)[:, None]

    def _slots(self, domains: np.ndarray) -> np.ndarray:
        return slots_of(domains, self.cells)

    def _parts(self, rows: int, draws: int) -> list[slice]:
        return chunks_in_memory(rows, draws * self.labelled.classes + len(self.features))
