"""Rows by their columns: in groups, or in the design matrix of a regression's formula.

formulaic parses the terms and codes the categories. It would run a term such as `log(price)` as
Python, so it is never given one: the few functions that stanal knows are worked out here, from the
syntax tree, and reach formulaic as plain columns.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from stanal.data.domains import Domains, read_domains
from stanal.errors import InputError
from stanal.features.columns import dates_in, place_of, values_in
from stanal.features.text import name_key, natural_key
from stanal.messages import listed, log

# ------------------------------------------------------------------------------------------------
# Groups of rows by any columns, which may be dates that are binned into periods.

ALL_ROWS = ""  # in place of a group's name
NO_VALUE = "(none)"  # the group of the rows whose cell is empty
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "quarter": "%Y-Q", "year": "%Y"}
_PERIOD_NAME = re.compile(r"(\d{4})(?:-W(\d\d)|-Q([1-4])|-(\d\d)(?:-(\d\d))?)?")


def split_period(name: str) -> tuple[str, str]:
    """Split `Date:month` into a column's name and a period. Any other name has no period."""
    column, _, period = name.rpartition(":")
    period = period.strip().lower()
    return (column.strip(), period) if column and period in PERIODS else (name, "")


def period_starts(names: Iterable[str]) -> pd.DatetimeIndex:
    """Give the first day of each period, or NaT for a name that is not one."""

    def start(name: str) -> pd.Timestamp:
        if not (match := _PERIOD_NAME.fullmatch(name)):
            return pd.NaT
        year, week, quarter, month, day = match.groups()
        if week:
            return pd.to_datetime(f"{year}-{week}-1", format="%G-%V-%u", errors="coerce")
        month = 3 * int(quarter) - 2 if quarter else month or 1
        return pd.to_datetime(f"{year}-{month}-{day or 1}", format="%Y-%m-%d", errors="coerce")

    return pd.DatetimeIndex([start(name) for name in names])


def names_in(cells: pd.Series) -> pd.Categorical:
    """Read a column as the names of groups, in the order in which people would list them."""
    given = cells.astype(object).where(cells.notna(), "")
    names = pd.Series(read_domains(given, len(given)).names[:, 0]).str.strip().replace("", NO_VALUE)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return pd.Categorical(names, names.iloc[np.argsort(cells.cat.codes.to_numpy())].unique())
    distinct = [name for name in names.unique() if name != NO_VALUE]
    numbers = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce")
    keys = numbers if numbers.notna().all() else map(natural_key, distinct)
    order = [name for _, name in sorted(zip(keys, distinct, strict=True))]
    return pd.Categorical(names, [*order, NO_VALUE]).remove_unused_categories()


class Groups(NamedTuple):
    """Each row's value in each of some columns. A group is one combination of those."""

    values: pd.DataFrame  # of categories; perhaps with no columns
    times: tuple[str, ...] = ()  # the columns that hold periods
    are_domains: bool = False  # if so, a table names them in the one column `domain`

    @classmethod
    def of_domains(cls, domains: Domains) -> "Groups":
        """Make a group of each domain."""
        if ALL_ROWS in domains.cells:
            raise InputError(
                "A domain is called '', which stands for all the rows. Call it 'unknown'."
            )
        columns = dict(zip(domains.groupings, map(pd.Categorical, domains.names.T), strict=True))
        return cls(pd.DataFrame(columns, range(len(domains.names))), are_domains=True)

    @classmethod
    def of_columns(cls, frame: pd.DataFrame) -> "Groups":
        """Group by each column. One that is named like `Date:month` is binned."""
        values, times = {}, []
        for given, cells in frame.items():
            name, period = split_period(str(given))
            if name in values:
                raise InputError(f"The rows are grouped by {name!r} twice. Keep one.")
            values[name] = names_in(_binned(cells.rename(name), period) if period else cells)
            times += [name] * bool(period)
        return cls(pd.DataFrame(values, range(len(frame))), tuple(times))

    @property
    def codes(self) -> np.ndarray:
        """Each row's group, as numbered in `distinct`."""
        if not len(self.values.columns):
            return np.zeros(len(self.values), dtype=int)
        return self.values.groupby(list(self.values), observed=True).ngroup().to_numpy()

    @property
    def distinct(self) -> pd.DataFrame:
        """The values of each group."""
        first = np.unique(self.codes, return_index=True)[1]
        return self.values.iloc[first].astype(object).reset_index(drop=True)

    @property
    def factors(self) -> dict[str, np.ndarray]:
        """Each row's value in each column, as a number."""
        return {name: cells.cat.codes.to_numpy(int) for name, cells in self.values.items()}

    @property
    def trends(self) -> list[np.ndarray]:
        """For each column of periods, when each row's began. A row with no date has the mean."""
        days = (
            pd.Series(period_starts(self.values[name].cat.categories).to_julian_date())
            for name in self.times
        )
        codes = (self.factors[name] for name in self.times)
        return [d.fillna(d.mean()).to_numpy()[c] for d, c in zip(days, codes, strict=True)]

    def references(self, versus: object) -> np.ndarray:
        """Give the group that each is to be compared with, or -1 if it has none.

        That has the value `versus`, and in any other column the group's own.
        """
        wanted, distinct = read_domains([versus], 1).cells[0], self.distinct
        if not len(distinct.columns):
            raise InputError(
                f"There are no groups to compare with {wanted!r}. Name a column by --by."
            )
        for key in (str, name_key):
            for column, cells in distinct.items():
                if (matches := cells.map(key) == key(wanted)).any():
                    others = pd.MultiIndex.from_frame(
                        distinct.assign(**{column: cells[matches].iloc[0]})
                    )
                    return pd.MultiIndex.from_frame(distinct).get_indexer(others)
        known = [name for _, cells in distinct.items() for name in cells.unique()]
        raise InputError(f"No group is called {wanted!r}. Compare with one of {listed(known, 20)}.")


def _binned(cells: pd.Series, period: str) -> pd.Series:
    codes, dates = pd.factorize(dates_in(cells).dt.floor("D"))
    names = dates.strftime(PERIODS[period])
    names = names + dates.quarter.astype(str) if period == "quarter" else names
    return pd.Series(np.append(names.to_numpy(object), "")[codes])


# ------------------------------------------------------------------------------------------------
# A regression's formula, such as `complaint ~ region * log(price)`, and its design matrix.

if TYPE_CHECKING:
    from formulaic import SimpleFormula

MOST_TERMS = 100  # columns of the design matrix
_LONGEST, _MOST_CROSSED = 2000, 8  # characters of a formula, and its * and ^ in one product
_FUNCTIONS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "I": lambda x: x,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "center": lambda x: x - x.mean(),
    "scale": lambda x: (x - x.mean()) / x.std(),
}
_OPERATORS: dict[type, Callable] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_EXAMPLE = "as in 'complaint ~ region + log(price)'"


class ModelMatrix(NamedTuple):
    """A formula, applied to some rows."""

    X: pd.DataFrame  # a column for each term, and a row for each of the kept rows
    kept: np.ndarray  # a mask of the rows that have a number wherever one is needed
    notes: list[str]  # sentences that say how to read the terms


class Formula:
    """A class and the terms that it is regressed on. Making one checks its syntax."""

    def __init__(self, text: str) -> None:
        outcome, tilde, terms = (part.strip() for part in str(text).partition("~"))
        if not (outcome and tilde and terms):
            raise InputError(f"The formula {text!r} needs a class, a ~ and terms, {_EXAMPLE}.")
        self.text, self.outcome, self._terms = f"{outcome} ~ {terms}", outcome, _parsed(terms)
        if len(outcome) > 2 and outcome[0] == outcome[-1] in "`'\"":
            self.outcome = outcome[1:-1]
        factors = {f.expr: f.eval_method.value for term in self._terms for f in term.factors}
        self._factors = {
            name: _tree(name) if method == "python" else ast.Name(name)
            for name, method in factors.items()
            if method != "literal"
        }

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that the terms read."""
        return tuple(dict.fromkeys(n for tree in self._factors.values() for n in _columns(tree)))

    def class_among(self, classes: Iterable) -> int:
        """Give the place of the class on the left of the formula."""
        names = [str(name) for name in classes]
        for key in (str, name_key):
            if key(self.outcome) in (keys := list(map(key, names))):
                return keys.index(key(self.outcome))
        raise InputError(
            f"The formula starts with {self.outcome!r}, which is no class. Put one of "
            f"{listed(names, 20)} before the ~."
        )

    def applied(self, frame: pd.DataFrame) -> ModelMatrix:
        """Make the design matrix of a frame's rows."""
        from formulaic import SimpleFormula
        from formulaic.parser.types import Factor, Term

        if absent := [name for name in self.columns if name not in frame]:
            raise InputError(
                f"The formula names {listed(absent)}, but the columns are {listed(frame, 30)}. Put "
                "a name with spaces in `backticks`."
            )
        if "Intercept" in self._factors:
            raise InputError("A term is called Intercept, as the intercept is. Rename that column.")
        notes: list[str] = []
        values = {name: _factor(tree, frame, notes) for name, tree in self._factors.items()}
        table = pd.DataFrame(values, range(len(frame)))
        kept = table.notna().all(axis=1).to_numpy()
        if not kept.all():
            gaps = listed(name for name in table if table[name].isna().any())
            notes.append(f"{(~kept).sum():,} rows have no value of {gaps}, and are left out.")
        if not kept.any():
            raise InputError(f"No row has a value of each of {listed(table)}. Leave a term out.")
        table, sizes = table[kept].copy(), {}
        for name, cells in table.select_dtypes("category").items():
            table[name] = cells.cat.remove_unused_categories()
            sizes[name] = len(levels := table[name].cat.categories)
            if sizes[name] < 2:
                raise InputError(f"Every row has {levels[0]!r} in {name!r}. Leave that term out.")
        widths = (np.prod([sizes.get(f.expr, 2) - 1.0 for f in t.factors]) for t in self._terms)
        if (width := sum(widths)) > MOST_TERMS:
            most = (
                f", and {max(sizes, key=sizes.__getitem__)!r} has the most values" if sizes else ""
            )
            raise InputError(
                f"The formula has {width:,.0f} coefficients{most}; the limit is {MOST_TERMS}. "
                "Leave terms out, or merge values."
            )
        terms = (
            Term(Factor(f.expr, eval_method="lookup") if f.expr in table else f for f in t.factors)
            for t in self._terms
        )
        X = pd.DataFrame(
            SimpleFormula(list(terms)).get_model_matrix(table, context={}), dtype=float
        )
        _refuse_collinear(X)
        for name in (name for name in sizes if any(f"{name}[T." in term for term in X)):
            notes.append(
                f"The values of {name} are compared with {table[name].cat.categories[0]!r}."
            )
        for note in (notes := list(dict.fromkeys(notes))):
            log.info(note)
        return ModelMatrix(X, kept, notes)


def _parsed(terms: str) -> "SimpleFormula":
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    bare = re.sub(r"`.*?`|\w\([^()]*\)", "x", terms)
    powers = map(int, re.findall(r"(?:\*\*|\^)\s*(\d+)", bare))
    if len(terms) > _LONGEST or bare.count("*") > _MOST_CROSSED or sum(powers) > 4:
        raise InputError(f"The formula is too large: the limit is {MOST_TERMS} coefficients.")
    if re.search(r"(?<![\w.])\.(?![\w.])", bare):
        raise InputError("The formula has a . for all the other columns. Name those that you want.")
    try:
        parsed = Formula(terms)
    except (FormulaicError, SyntaxError, ValueError, IndexError, RecursionError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"The formula's terms {terms!r} cannot be read: {reason}. Write them {_EXAMPLE}, and "
            "put a name with spaces in `backticks`."
        ) from error
    if not isinstance(parsed, SimpleFormula) or not len(parsed):
        raise InputError(f"The formula must have one ~, no |, and a term, {_EXAMPLE}.")
    return parsed


def _tree(expression: str) -> ast.expr:
    """Parse a term that formulaic takes for Python, and refuse it unless stanal knows all of it."""
    quoted = re.findall(r"`(.*?)`", expression)
    code = re.sub(r"`(.*?)`", lambda match: f"_quoted_{quoted.index(match[1])}", expression)
    try:
        tree = ast.parse(code, mode="eval").body
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id.startswith("_quoted_"):
                node.id = quoted[int(node.id.removeprefix("_quoted_"))]
        _columns(tree)
    except (SyntaxError, ValueError, IndexError, RecursionError) as error:
        raise InputError(
            f"The formula has {expression!r}, and is never run as code. A term may use C(column), "
            f"C(column, Treatment('value')), {', '.join(_FUNCTIONS)}, and within those + - * / **. "
            "Add any other to the data as a column."
        ) from error
    return tree


def _category(tree: ast.expr) -> tuple[str, str | None] | None:
    """Give the column and any reference value of `C(column, Treatment(value))`, if it is that."""
    match tree:
        case ast.Call(ast.Name("C"), [ast.Name(column)], []):
            return column, None
        case ast.Call(ast.Name("C"), [ast.Name(column), ast.Call(coding, given, named)], []):
            match ast.unparse(coding), [*given, *(each.value for each in named)]:
                case "Treatment" | "contr.treatment", [ast.Constant(value)]:
                    return column, str(value)
    return None


def _call(tree: ast.expr) -> tuple[Callable, list[ast.expr]]:
    """Give the function at the root of a tree, and its arguments."""
    match tree:
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)], [operand]
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), [argument], []):
            if name in _FUNCTIONS:
                return _FUNCTIONS[name], [argument]
    raise ValueError


def _columns(tree: ast.expr, is_whole: bool = True) -> list[str]:
    if is_whole and (category := _category(tree)):
        return [category[0]]
    match tree:
        case ast.Name(name):
            return [name]
        case ast.Constant(int() | float()):
            return []
    return [name for argument in _call(tree)[1] for name in _columns(argument, False)]


def _factor(tree: ast.expr, frame: pd.DataFrame, notes: list[str]) -> np.ndarray | pd.Categorical:
    """Give a factor's value in each row, as categories or as numbers."""
    if category := _category(tree):
        column, reference = category
        names = names_in(frame[column])
        first = [n for n in names.categories if reference and name_key(n) == name_key(reference)]
        if reference and not first:
            raise InputError(
                f"The column {column!r} has no value {reference!r}. It has "
                f"{listed(names.categories, 20)}."
            )
        return names.reorder_categories([*dict.fromkeys([*first, *names.categories])])
    if isinstance(tree, ast.Name) and values_in(frame[tree.id]) is None:
        names = names_in(frame[tree.id])
        return names if list(names.categories) != [NO_VALUE] else np.full(len(frame), np.nan)
    with np.errstate(all="ignore"):
        numbers = _numbers(tree, frame, notes)
    has_all = np.all([_numbers(ast.Name(n), frame, notes).notna() for n in _columns(tree)], axis=0)
    for row in np.flatnonzero(has_all & ~np.isfinite(numbers.to_numpy())):
        raise InputError(
            f"{place_of(numbers, row)}: {ast.unparse(tree)} is no number there. Mend the cell, or "
            "change the term; log1p(x) allows for zeros."
        )
    return numbers.to_numpy()


def _numbers(tree: ast.expr, frame: pd.DataFrame, notes: list[str]) -> pd.Series:
    match tree:
        case ast.Constant(int() | float() as number):
            return pd.Series(float(number), frame.index)
        case ast.Name(name):
            if (values := values_in(frame[name])) is None:
                raise InputError(
                    f"The formula takes {name!r} for numbers, but it holds categories."
                )
            if values.dtype.kind != "M":
                return values
            notes.append(f"{name} is counted in years from {values.min():%Y-%m-%d}.")
            return (values - values.min()) / pd.Timedelta(days=365.25)
    function, arguments = _call(tree)
    return function(*(_numbers(argument, frame, notes) for argument in arguments))


def _refuse_collinear(X: pd.DataFrame) -> None:
    """Refuse the first term that the earlier ones add up to."""
    left = abs(np.diag(np.linalg.qr(X.to_numpy(), mode="r")))
    left = np.pad(left, (0, X.shape[1] - len(left)))
    for term in X.columns[left <= 1e-10 * np.linalg.norm(X, axis=0)]:
        raise InputError(
            f"The term {term!r} is the same in every row, or follows from the terms before it, so "
            "it can have no coefficient. Leave it out, or merge values that have no rows together."
        )
