"""The rows of the user's data files, each with an id, a domain and perhaps a label."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.features.columns import with_decimal_points
from stanal.features.text import folded
from stanal.files.tables import Table, read_table
from stanal.labelling.request import Request
from stanal.messages import listed, log
from stanal.models.inputs import cell_names

NO_DOMAIN = "(none)"


class Pool(NamedTuple):
    ids: np.ndarray
    texts: np.ndarray  # for a table of predictors, a summary of each row
    domains: pd.DataFrame  # a column for each grouping; perhaps none
    labels: np.ndarray  # as written; "" for none
    predictors: pd.DataFrame | None  # with --features columns
    places: np.ndarray  # file and line, for messages

    @property
    def inputs(self) -> np.ndarray | pd.DataFrame:
        return self.texts if self.predictors is None else self.predictors

    @property
    def groups(self) -> pd.DataFrame | None:
        """The estimators' `domains` argument."""
        return self.domains if len(self.domains.columns) else None

    def inputs_of(self, rows: Any) -> np.ndarray | pd.DataFrame:
        return self.texts[rows] if self.predictors is None else self.predictors.iloc[rows]

    def described(self, rows: np.ndarray) -> pd.DataFrame:
        """The columns that a batch starts with."""
        domains = "" if self.groups is None else cell_names(self.domains.iloc[rows].to_numpy())
        return pd.DataFrame({"id": self.ids[rows], "domain": domains, "text": self.texts[rows]})

    def take(self, rows: np.ndarray) -> "Pool":
        return Pool(
            self.ids[rows],
            self.texts[rows],
            self.domains.iloc[rows],
            self.labels[rows],
            None if self.predictors is None else self.predictors.iloc[rows],
            self.places[rows],
        )


def read_pool(request: Request) -> Pool:
    if len({path.resolve() for path in request.data}) < len(request.data):
        raise InputError("A data file is named twice. Name each once.")
    parts = [
        _read_file(path, name, request)
        for path, name in zip(request.data, file_names(request.data), strict=True)
    ]
    _check_alike(request.data, parts)
    ids, texts, domains, labels, predictors, places = zip(*parts, strict=True)
    pool = Pool(
        np.concatenate(ids),
        np.concatenate(texts),
        pd.concat(domains, ignore_index=True),
        np.concatenate(labels),
        None if predictors[0] is None else pd.concat(predictors),
        np.concatenate(places),
    )
    if blank := int((pool.domains == NO_DOMAIN).any(axis=1).sum()):
        log.info(f"{blank} rows have no domain, and count as the domain {NO_DOMAIN!r}.")
    spelled = pool.domains.assign(
        **{name: _one_spelling(pool.domains[name]) for name in pool.domains}
    )
    return pool._replace(ids=_complete_ids(pool), domains=spelled)


def file_names(paths: Sequence[Path]) -> list[str]:
    """A domain's name for each file: its stem, with its folder where stems repeat."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    return [f"{path.resolve().parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)]


def text_keys(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """Equal numbers for texts that differ only in letter case and spacing."""
    digests = (
        hashlib.blake2b(folded(text).encode(errors="replace"), digest_size=8) for text in texts
    )
    return pd.factorize(np.frombuffer(b"".join(d.digest() for d in digests), np.uint64))[0]


def _one_spelling(names: pd.Series) -> pd.Series:
    """`Books` and `books` are one domain, under the commoner spelling."""
    counts = Counter(names)
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen.setdefault(folded(name), name)
    return names.map({name: chosen[folded(name)] for name in counts}).astype(object)


def _read_file(path: Path, name: str, request: Request) -> Pool:
    wanted = ("id", "text", "label", "domain", request.id, request.text, request.label)
    table = read_table(path, (*wanted, *request.domain), request.columns, request.encoding)
    cells = table.cells
    places = np.array([table.where(line) for line in cells.index], dtype=object)

    def column(given: str | None, default: str) -> str | None:
        if given and default not in request.inherited:
            return table.require(given, cure=f"Check --{default}.")
        return None if given == "" else table.find(given, default)

    def stripped(name: str | None) -> np.ndarray:
        return np.array(
            [c.strip() for c in cells[name]] if name else [""] * len(cells), dtype=object
        )

    id_column, label_column = column(request.id, "id"), column(request.label, "label")
    default = () if request.domain_per_file else (None,)
    found = {given or "domain": column(given, "domain") for given in request.domain or default}
    domains = {key: stripped(source) for key, source in found.items() if source}
    if request.domain_per_file:
        domains["file" if domains else "domain"] = np.full(len(cells), name, dtype=object)
    predictors = None
    if request.features == "columns":
        text_column = column(request.text, "text")
        taken = {id_column, label_column, text_column, *found.values()}
        taken |= {
            table.find(name) for name in ("id", "text", "label") if getattr(request, name) == ""
        }
        predictors = _predictors(table, [c for c in cells.columns if c not in taken], places)
        texts = _summaries(predictors, stripped(text_column))
    else:
        cure = (
            "Name the column of texts with --text; if the file has no header, name its columns "
            "with --columns; to predict from other columns, use --features columns."
        )
        source = column(request.text, "text") or table.require(request.text, "text", cure=cure)
        texts = cells[source].to_numpy(object)
    ids = stripped(id_column)
    if id_column and (ids == "").any():
        raise InputError(
            f"{places[(ids == '').argmax()]}: the id is empty. Fill it in, or pass --id '' to "
            "have ids made from the texts."
        )
    frame = pd.DataFrame(domains, index=range(len(cells)), dtype=object).replace("", NO_DOMAIN)
    return Pool(ids, texts, frame, stripped(label_column), predictors, places)


def _predictors(table: Table, names: list[str], places: np.ndarray) -> pd.DataFrame:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table.path} has several columns named {repeated[0]!r}. Rename them.")
    if not names:
        raise InputError(
            f"{table.path} has no columns to predict from, besides its id, text, domain and "
            "label. Leave out --features columns to use the texts."
        )
    return table.cells[sorted(names)].apply(with_decimal_points).set_axis(places)


def _summaries(predictors: pd.DataFrame, texts: np.ndarray) -> np.ndarray:
    rows = (
        "; ".join(
            f"{name}={cell.strip()}" for name, cell in zip(predictors.columns, row, strict=True)
        )
        for row in predictors.itertuples(index=False)
    )
    joined = [f"{text} [{row}]" if text else row for text, row in zip(texts, rows, strict=True)]
    return np.array(joined, dtype=object)


def _check_alike(paths: Sequence[Path], parts: list[Pool]) -> None:
    def columns(part: Pool) -> set[str]:
        return {
            *part.domains.columns,
            *([] if part.predictors is None else part.predictors.columns),
        }

    for path, part in zip(paths, parts, strict=True):
        if odd := columns(part) ^ columns(parts[0]):
            raise InputError(
                f"Only one of {paths[0]} and {path} has the column {listed(sorted(odd))}. "
                "Give the files the same columns, or use --domain-per-file."
            )


def _complete_ids(pool: Pool) -> np.ndarray:
    """Make the missing ids, and check that no id stands for two different rows."""
    ids = pool.ids.copy()
    copies: Counter[str] = Counter()
    first: dict[str, int] = {}
    domains = pool.domains.to_numpy()
    for row, given in enumerate(pool.ids):
        if not given:
            stem = content_id(domains[row], pool.texts[row])
            copies[stem] += 1
            ids[row] = stem if copies[stem] == 1 else f"{stem}-{copies[stem]}"
        other = first.setdefault(ids[row], row)
        if other != row and (pool.texts[other], *domains[other]) != (
            pool.texts[row],
            *domains[row],
        ):
            raise InputError(
                f"{pool.places[row]}: the id {given!r} is also that of {pool.places[other]}. "
                "Make the ids unique, or pass --id '' to have ids made from the texts."
            )
    return ids


def content_id(domains: Sequence[str], text: str) -> str:
    """Label files hold these, so the recipe must never change."""
    content = unicodedata.normalize("NFC", "\x1f".join([*domains, " ".join(text.split())]))
    return "t" + hashlib.sha256(content.encode()).hexdigest()[:12]
