"""The domain of each row."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import Column
from stanal.data.noise import key_of
from stanal.errors import InputError
from stanal.messages import listed


class Domains(NamedTuple):
    """Each row's domain in each grouping, such as by product and by language, or in none."""

    names: np.ndarray  # (rows, groupings)
    groupings: list[str]

    @property
    def cells(self) -> np.ndarray:
        """One name for each row's combination of domains."""
        return cell_names(self.names)

    def distinct(self) -> "Domains":
        """Give each combination of domains once, sorted by name."""
        return self._replace(names=self.names[np.unique(self.cells, return_index=True)[1]])

    def match(self, domains: Column, rows: int) -> np.ndarray:
        """Read new rows' domains into the form of these, which are the distinct ones of a fit."""
        if not self.groupings or (domains is None and len(self.names) == 1):
            return np.repeat(self.names, rows, axis=0)
        if domains is None:
            raise InputError(
                f"The model was fitted on several domains ({listed(self.cells)}), so each row "
                "needs one. Pass domains, or use domain_column; a new name means a new domain."
            )
        names, given = read_domains(domains, rows)
        if rows and len(given) != len(self.groupings):
            raise InputError(
                f"domains has {len(given)} columns, but the model was fitted on "
                f"{len(self.groupings)}: {listed(self.groupings)}."
            )
        if given != self.groupings and sorted(given) == sorted(self.groupings):
            return names[:, [given.index(name) for name in self.groupings]]
        return names


def read_domains(domains: Column, rows: int) -> Domains:
    """Check a user's `domains`, and give their values as names."""
    if domains is None:
        return Domains(np.empty((rows, 0), dtype=object), [])
    values = np.full(rows, domains) if isinstance(domains, str) else np.array(domains, dtype=object)
    if values.ndim not in (1, 2) or len(values) != rows:
        raise InputError(
            f"domains needs an entry for each of X's {rows} rows, not the shape {values.shape}."
        )
    values = values[:, None] if values.ndim == 1 else values
    if pd.isna(values).any():
        raise InputError(
            f"The domain of row {np.argwhere(pd.isna(values))[0, 0]} is missing. "
            "Give every row a domain; 'unknown' will do."
        )
    if isinstance(domains, pd.DataFrame):
        groupings = [str(column) for column in domains.columns]
    else:
        count = values.shape[1]
        groupings = ["domain"] if count == 1 else [f"domain_{i + 1}" for i in range(count)]
    return Domains(np.vectorize(_domain_name, otypes=[object])(values), groupings)


def cell_names(domains: np.ndarray) -> np.ndarray:
    """Give one name for each row's combination of domains."""
    if domains.shape[1] == 1:
        return domains[:, 0]
    if domains.shape[1] == 0:
        return np.full(len(domains), "all", dtype=object)
    escaped = ([name.replace("/", "//") for name in row] for row in domains)
    return np.array([" / ".join(row) for row in escaped], dtype=object)


def unlabelled_domains(rows: np.ndarray, labelled: np.ndarray) -> list[str]:
    """List the domains that some rows have and the labelled rows lack, if there are any labels."""
    pairs = zip(rows.T, labelled.T, strict=True) if len(labelled) else ()
    return [name for names, known in pairs for name in sorted(set(names) - set(known))]


def cell_keys(domains: np.ndarray) -> np.ndarray:
    """Hash each row's combination of domains into a number."""
    codes, names = pd.factorize(cell_names(domains))
    return np.array([key_of(name) for name in names], dtype=np.uint64)[codes]


def question_keys(
    text_keys: np.ndarray | pd.Index, domains: np.ndarray, pooling: str = "partial"
) -> pd.Index:
    """Give keys that are equal for rows with one text, if the model must give it one answer."""
    if pooling == "complete":
        return pd.Index(text_keys)
    return pd.Index(np.asarray(text_keys, dtype=np.int64) ^ cell_keys(domains).view(np.int64))


def _domain_name(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
