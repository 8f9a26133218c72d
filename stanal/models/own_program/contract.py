"""What a user's program is given, and what it must give back. docs/own-stan.md explains it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from stanal.arrays import Json
from stanal.data.items import Items, Training
from stanal.engine.build import StanSource
from stanal.engine.runs import StanData
from stanal.errors import InputError
from stanal.messages import listed

# Each datum's number of dimensions, and a way to declare it.
DATA = {
    "N": (0, "int N"),
    "K": (0, "int K"),
    "V": (0, "int V"),
    "D": (0, "int D"),
    "X": (2, "matrix[N, V] X"),
    "y": (1, "array[N] int y"),
    "domain": (1, "array[N] int domain"),
    "start": (1, "array[D] int start"),
    "stop": (1, "array[D] int stop"),
    "centre": (1, "row_vector[V] centre"),
    "spread": (0, "real spread"),
}
# The same for the data that a user's own of these names take the place of.
MORE_DATA = {
    "class_rank": (1, "array[K] int class_rank"),
    "N_new": (0, "int N_new"),
    "X_new": (2, "matrix[N_new, V] X_new"),
    "domain_new": (1, "array[N_new] int domain_new"),
}
NEW = "_new"  # after a name, for the rows that are to be predicted
# Each result's axes, and a way to declare it. D may be left out.
RESULTS = {
    "weight": (("D", "V", "K"), "array[D] matrix[V, K] weight"),
    "intercept": (("D", "K"), "array[D] row_vector[K] intercept"),
    "proba": (("N_new", "K"), "matrix[N_new, K] proba"),
    "log_lik": (("N",), "vector[N] log_lik"),
}
_BLOCKS = ("parameters", "transformed parameters", "generated quantities")
_START = "reference/logistic.stan is a program to start from."
_FEWEST_ROWS = 10  # with which an array of the rows' length is taken for one with a value for each
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_SUM_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Contract:
    """A program whose declarations are right, with the user's data for it. Nothing is compiled."""

    source: StanSource
    data: StanData  # the argument `data`, as arrays
    row_columns: tuple[str, ...]

    def __post_init__(self) -> None:
        """Refuse a program that asks for what it cannot have, or does not give what is needed."""
        name, inputs, given = self.name, self.inputs, [*self.data, *self.row_columns]
        if taken := [each for each in given if each in DATA or given.count(each) > 1]:
            raise InputError(
                f"stanal gives the data {listed(dict.fromkeys(taken))} itself. Use other names in "
                "data and row_data."
            )
        for argument, names in {"data": self.data, "row_data": self.row_columns}.items():
            if unused := [n for n in names if n not in inputs and f"{n}{NEW}" not in inputs]:
                raise InputError(
                    f"{name} declares no data {listed(unused)}. Drop them from {argument}."
                )
        shapes = DATA | {n: shape for n, shape in MORE_DATA.items() if n not in given}
        for column in self.row_columns:
            shapes[column] = 1, f"vector[N] {column}"
            shapes[column + NEW] = 1, f"vector[N_new] {column}{NEW}"
        if unknown := [each for each in inputs if each not in shapes and each not in given]:
            raise InputError(
                f"{name} asks for the data {listed(unknown)}, but stanal gives only "
                f"{', '.join(DATA | MORE_DATA)}. Use those names, or pass the rest as data={{...}} "
                f"in Python, or with --set 'data={{\"{unknown[0]}\": ...}}'. A value for each row "
                f"goes in row_data. {_START}"
            )
        if "y" not in inputs:
            raise InputError(f"{name} does not read the labels. Add `{DATA['y'][1]};` to its data.")
        for each, (dimensions, example) in shapes.items():
            if each in inputs and inputs[each]["dimensions"] != dimensions:
                raise InputError(f"{name} declares {each} in another shape. Write `{example};`.")
        for each in self.data:
            if "N" in self._sizes_of(each):
                raise self._out_of_order(each)
        self._check_results()

    @property
    def name(self) -> str:
        return f"{self.source.name}.stan"

    @property
    def inputs(self) -> Json:
        """The data that the program declares, by name."""
        return self.source.declarations()["inputs"]

    @cached_property
    def results(self) -> tuple[str, ...]:
        """Those of RESULTS that it gives. `proba` and `log_lik` count only if they are by row."""
        declared = self._declared
        names = ["weight", "intercept"] if {"weight", "intercept"} <= declared.keys() else []
        if "N_new" in self.inputs and "N_new" not in self.data:
            names.append("proba")
        if declared.get("log_lik", {}).get("dimensions") == 1 and "N" in self._sizes_of("log_lik"):
            names.append("log_lik")
        return tuple(names)

    def check_rows(self, *counts: int) -> None:
        """Refuse any of `data` that has these numbers of rows, by a size such as M or rows(X)."""
        measured = {*self.data, *self.row_columns, "X", "y", "domain", "stop"}
        for name, values in self.data.items():
            is_by_row = {size for size in values.shape if size >= _FEWEST_ROWS} & set(counts)
            if is_by_row and self._sizes_of(name) & measured:
                raise self._out_of_order(name)

    def labelled_data(self, rows: Training, slots: np.ndarray, count: int) -> StanData:
        """Give the data of labelled rows that are sorted by `slots`, their domains of `count`."""
        sizes = np.bincount(slots, minlength=count)
        data = {
            "N": len(slots),
            "K": rows.classes,
            "V": rows.X.shape[1],
            "D": count,
            "X": rows.X.toarray(),
            "y": rows.y + 1,
            "domain": slots + 1,
            "start": np.cumsum(sizes) - sizes + 1,
            "stop": np.cumsum(sizes),
        }
        if "class_rank" in self.inputs and "class_rank" not in self.data:
            if rows.class_ranks is None:
                raise InputError(
                    f"{self.name} needs the order of the classes. Name them all, from the lowest "
                    "to the highest, with classes=[...] or --classes."
                )
            data["class_rank"] = rows.class_ranks + 1
        return data | self._row_data(rows.items, "", "labelled rows")

    def new_data(self, items: Items, slots: np.ndarray) -> StanData:
        """Give the data of rows whose probabilities the program is to work out."""
        data = {"N_new": items.size, "X_new": items.X.toarray(), "domain_new": slots + 1}
        return data | self._row_data(items, NEW, "rows to predict")

    def result(self, name: str, values: np.ndarray, sizes: Mapping[str, int]) -> np.ndarray:
        """Check the draws of one result, shaped (draws, ...), and give them with all their axes."""
        axes, example = RESULTS[name]
        shape = tuple(sizes[axis] for axis in axes)
        if not prod(shape):
            return np.zeros((len(values), *shape))
        if axes[0] == "D" and values.shape[1:] == shape[1:]:
            values = np.broadcast_to(values[:, None], (len(values), *shape))
        if values.shape[1:] != shape:
            raise InputError(
                f"{self.name} gave {name} the shape {values.shape[1:]}, but ({', '.join(axes)}) is "
                f"{shape}. Write `{example};`."
            )
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.name} left some of {name} infinite or not a number. Set all of it, for "
                "domains with no rows too."
            )
        if name == "proba" and (values.min() < 0 or abs(values.sum(2) - 1).max() > _SUM_TOLERANCE):
            raise InputError(
                f"{self.name} gave a row of proba that is not probabilities with a sum of one. "
                "Give one for each class, in the order of classes_."
            )
        return values

    @property
    def _declared(self) -> Json:
        blocks = self.source.declarations()
        return {name: kind for block in _BLOCKS for name, kind in blocks[block].items()}

    def _check_results(self) -> None:
        if "proba" in self.results:
            if "proba" not in self.source.declarations()["generated quantities"]:
                raise InputError(
                    f"{self.name} takes N_new rows to predict, so it must have "
                    f"`{RESULTS['proba'][1]};` among its generated quantities. "
                    "reference/ordinal.stan is a program to start from."
                )
            return
        if new := [n for n in self.inputs if n.endswith(NEW) and n not in self.data]:
            raise InputError(f"{self.name} takes {new[0]}, so add `int N_new;` to its data.")
        for name in ("weight", "intercept"):
            axes, example = RESULTS[name]
            if len(axes) - self._declared.get(name, {}).get("dimensions", -1) not in (0, 1):
                raise InputError(
                    f"{self.name} must have `{example};` among its parameters, transformed "
                    "parameters or generated quantities: a row's logits are x * weight[d] + "
                    f"intercept[d]. Or else it must give its own `proba`. {_START}"
                )

    def _sizes_of(self, name: str) -> set[str]:
        """Find the names in the brackets of a variable's declaration, which stanc does not give."""
        code = _COMMENT.sub("", self.source.code)
        kinds = r"\b(?:array|vector|row_vector|matrix|simplex|ordered|positive_ordered)\b"
        declaration = re.search(rf"(?:^|[;{{}}])\s*({kinds}[^;{{}}]*?)\b{name}\s*[;=,]", code)
        sizes = re.findall(r"\[(.*?)\]", declaration[1]) if declaration else []
        return set(re.findall(r"\w+", " ".join(sizes)))

    def _out_of_order(self, name: str) -> InputError:
        return InputError(
            f"data[{name!r}] has a value for each row, but stanal sorts the rows and leaves out "
            "the unlabelled ones, so the values would not match them. Make it a column of X, and "
            f"name it in row_data=[{name!r}]. If it is not by row, declare its size as a number."
        )

    def _row_data(self, items: Items, suffix: str, rows_are: str) -> StanData:
        """Give the columns of `row_data` that the program declares with this suffix."""
        data = {}
        for index, column in enumerate(self.row_columns):
            if (declared := self.inputs.get(column + suffix)) is None:
                continue
            values = (
                np.full(items.size, np.nan) if items.row_data is None else items.row_data[:, index]
            )
            if missing := np.isnan(values).sum():
                raise InputError(
                    f"{self.name} needs the column {column!r} for the {rows_are}, and {missing} of "
                    "them have no value in it. Fill it in."
                )
            if declared["type"] == "int" and (values % 1).any():
                raise InputError(
                    f"{self.name} declares {column + suffix} as int, but that column holds "
                    f"{values[values % 1 != 0][0]}. Declare it as a vector."
                )
            data[column + suffix] = values.astype(int) if declared["type"] == "int" else values
        return data


def checked_data(data: object) -> StanData:
    """Check the argument `data`, and give its values as arrays."""
    if not isinstance(data, Mapping | None):
        raise InputError(f"data must be a dict, such as {{'nu': 3}}, not {data!r}.")
    arrays = {}
    for name, value in (data or {}).items():
        with suppress(ValueError):  # its rows differ in length
            arrays[name] = np.asarray(value)
        if name not in arrays or arrays[name].dtype.kind not in "biuf":
            raise InputError(
                f"data[{name!r}] must be a number or an array of numbers, not {value!r}."
            )
    return arrays
