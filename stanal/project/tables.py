"""A pool from tables: each row with an id, a domain and perhaps a label."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from stanal.arrays import limits, objects
from stanal.data.formula import NO_VALUE
from stanal.errors import InputError
from stanal.features.columns import decimal_mark, with_decimal_points
from stanal.features.embeddings import with_vectors
from stanal.features.text import content_id, folded, overlong_word
from stanal.formats.cells import Nested, Typed, as_shown, typed_cell
from stanal.formats.records import read_vectors
from stanal.formats.tables import Table, table_parts, without_duplicates
from stanal.messages import listed, log
from stanal.project.class_names import domains_spelled_alike, has_a_row_per_class
from stanal.project.label_cells import copied_rows
from stanal.project.label_columns import read_labels, wanted_columns
from stanal.project.options import Source, find_side, read_side, spelled_as
from stanal.project.pool import Entry, Pool, file_names


def read_pool(
    source: Source, named_elsewhere: Callable[[], set[str]] = set
) -> tuple[Pool, list[Entry]]:
    """Give the rows in order, and their own labels. Rows with one id have them on the first.

    `named_elsewhere` gives the names of --label that label files have, if the data lack any.
    """
    parts: list[Pool] = []
    entries: list[Entry] = []
    names = _file_names(source)
    tables, papers = without_duplicates([next(_tables(path, source)) for path in source.data])
    for table, name in zip(tables, names, strict=True):
        part, its_entries = _read_rows(table, name, source, named_elsewhere)
        before = sum(len(each.ids) for each in parts)
        entries += (
            [entry._replace(row=before + entry.row) for entry in its_entries]
            if before
            else its_entries
        )
        parts.append(part)
    if any(source.side):
        columns = cast(pd.DataFrame, parts[0].side).columns
        parts = [replace(part, side=spelled_as(part.side, columns)) for part in parts]
    _check_alike(source.data, parts)
    inputs = texts = np.concatenate([part.texts for part in parts])
    if source.from_columns:
        inputs = pd.concat([part.inputs for part in parts])
    elif source.vectors:
        inputs = with_vectors(texts, read_vectors(source.vectors, len(texts)))
    pool = Pool(
        np.concatenate([part.ids for part in parts]),
        texts,
        inputs,
        pd.concat([part.domains for part in parts], ignore_index=True),
        np.concatenate([part.places for part in parts]),
        decimal_marks={name: mark for part in parts for name, mark in part.decimal_marks.items()},
        row_data=pd.concat([part.row_data for part in parts]) if source.row_data else None,
        side=pd.concat([part.side for part in parts]) if any(source.side) else None,
        covariates=pd.concat([part.covariates for part in parts]) if source.covariates else None,
        table=_joined([part.table for part in parts]) if source.keep else None,
        papers=papers,
    )
    _say_without_domain(_without_domain(pool))
    ids = pool.ids if all(pool.ids) else _made_ids(pool, entries)
    first = _first_rows(pool, ids)
    if len(first) < len(ids):
        entries = [entry._replace(row=first[ids[entry.row]]) for entry in entries]
    return replace(pool, ids=ids, domains=domains_spelled_alike(pool.domains)), entries


def pool_parts(source: Source) -> Iterator[Pool]:
    """Yield the texts of `read_pool` with the same ids, a part of a file at a time, unlabelled."""
    source, seen, first, blank = replace(source, labelled=False), _SeenIds(), None, 0
    names = dict(zip(source.data, _file_names(source), strict=True))
    for path, number, table in _table_parts(source):
        part, _ = _read_rows(table, names[path], source, set)
        first = first or part.take(np.arange(0))
        if not number:
            _check_alike([source.data[0], path], [first, part])
        blank += _without_domain(part)
        yield replace(part, ids=seen.of(part), domains=domains_spelled_alike(part.domains))
    _say_without_domain(blank)


def _table_parts(source: Source) -> Iterator[tuple[Path, int, Table]]:
    """Yield each file's numbered parts. References are read whole, to find their duplicates."""
    for place, path in enumerate(source.data):
        for number, table in enumerate(_tables(path, source, limits.bytes_at_once)):
            if table.references is not None:
                later = (next(_tables(each, source)) for each in source.data[place + 1 :])
                whole = without_duplicates([table, *later])[0]
                yield from zip(source.data[place:], repeat(0), whole)
                return
            yield path, number, table


class _SeenIds:
    """The ids of the parts so far, as sorted hashes, so that ten million take 160 MB."""

    def __init__(self) -> None:
        self.hashes = np.zeros(0, np.uint64)
        self.values = np.zeros(0, np.uint64)  # a made id's copies, or a hash of a given id's row

    def of(self, part: Pool) -> np.ndarray:
        """Give a part's ids, as they would be if all the parts were one pool."""
        contents = list(map(tuple, np.column_stack([part.domains.to_numpy(), part.texts])))
        if not all(part.ids):
            stems = objects(content_id(row[:-1], row[-1]) for row in contents)
            codes, hashes = pd.factorize(_hashes((stem, None) for stem in stems))
            places = self._places(hashes, np.zeros(len(hashes), np.uint64))
            copies = self.values[places][codes].astype(int) + 1
            copies += pd.Series(codes).groupby(codes).cumcount().to_numpy()
            self.values[places] += np.bincount(codes).astype(np.uint64)
            return objects(map(_copy_id, stems, copies.tolist()))
        _first_rows(part, part.ids)
        hashes, firsts = np.unique(_hashes(part.ids), return_index=True)
        values = _hashes(contents)[firsts]
        places = self._places(hashes, values)
        for row in np.sort(firsts[self.values[places] != values])[:1]:
            raise _taken(part, row, "an earlier row")
        return part.ids

    def _places(self, hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Give the place of each distinct hash. Those that are new are put in, with their value."""
        order = np.argsort(hashes)
        places = np.searchsorted(self.hashes, hashes[order])
        is_new = np.searchsorted(self.hashes, hashes[order], "right") == places
        self.hashes = np.insert(self.hashes, places[is_new], hashes[order][is_new])
        self.values = np.insert(self.values, places[is_new], values[order][is_new])
        return np.searchsorted(self.hashes, hashes)


def _hashes(values: Iterable[Hashable]) -> np.ndarray:
    return np.fromiter(map(hash, values), np.int64).view(np.uint64)


def _file_names(source: Source) -> list[str]:
    if len({path.resolve() for path in source.data}) < len(source.data):
        raise InputError("A data file is named twice. Name each once.")
    return file_names(source.data)


def _without_domain(pool: Pool) -> int:
    return int((pool.domains == NO_VALUE).any(axis=1).sum())


def _say_without_domain(rows: int) -> None:
    if rows:
        log.remark(f"{rows} rows have no domain, and count as the domain {NO_VALUE!r}.")


def _tables(path: Path, source: Source, size: int | None = None) -> Iterator[Table]:
    texts_in = source.text or (None,)
    wanted = ("id", "text", "domain", source.id, *texts_in, *source.domain, *wanted_columns(source))
    wanted += tuple(source.renamed.get(name, name) for names in source.side for name in names)
    wanted += source.covariates
    needed = "" if source.from_columns else texts_in[0] or "text"
    exact = source.exact or source.keep or source.multi_label
    for table in table_parts(path, wanted, source.columns, source.encoding, needed, exact, size):
        if table.references and source.from_columns:
            raise InputError(
                f"{path} is a list of references, whose titles and abstracts are the features. "
                "Leave out --features columns."
            )
        yield table


def _read_rows(
    table: Table, name: str, source: Source, named_elsewhere: Callable[[], set[str]]
) -> tuple[Pool, list[Entry]]:
    cells, texts_in = table.cells, source.text or (None,)
    places = objects(table.places())

    def column(given: str | None, default: str) -> str | None:
        if given and default not in source.inherited:
            return table.require(given, cure=f"Check --{default}.")
        return None if given == "" else table.find(given, default)

    def stripped(name: str | None) -> np.ndarray:
        return np.array(
            [c.strip() for c in cells[name]] if name else [""] * len(cells), dtype=object
        )

    id_column = column(source.id, "id")
    label_columns = _label_columns(table, source, named_elsewhere)
    side_columns = find_side(table, source)
    if source.label is None or "label" in source.inherited:  # a model's labels may have that name
        label_columns = [
            name for name in label_columns if name not in map(side_columns.get, source.guess)
        ]
    coder_column = table.find(source.coder)
    is_taken = coder_column and coder_column == table.find("domain")
    default = () if source.domain_per_file or is_taken else (None,)
    domain_columns = {
        given or "domain": column(given, "domain") for given in source.domain or default
    }
    domains = {key: stripped(each) for key, each in domain_columns.items() if each}
    if source.domain_per_file:
        domains["file" if domains else "domain"] = np.full(len(cells), name, dtype=object)
    row_columns = {given: table.find(given) for given in source.row_data}
    for given in source.row_data if "row_data" not in source.inherited else ():
        table.require(given, cure="Check --set row_data.")
    text_columns, marks = [column(given, "text") for given in texts_in], {}
    if source.from_columns:
        taken = {id_column, *label_columns, coder_column, *text_columns, *domain_columns.values()}
        taken |= {*row_columns.values(), *side_columns.values()}
        ignored = {"id": source.id, "text": texts_in[0], "label": source.label and source.label[0]}
        taken |= {table.find(name) for name, given in ignored.items() if given == ""}
        inputs = _predictors(table, [c for c in cells.columns if c not in taken], places)
        known = {key.casefold(): mark for key, mark in source.decimal_marks.items()}
        marks = {n: decimal_mark(each, known.get(n.casefold())) for n, each in inputs.items()}
        inputs = inputs.apply(lambda each: with_decimal_points(each, marks[each.name]))
        texts = _summaries(inputs, _texts(table, list(filter(None, text_columns))))
    else:
        cure = (
            "Name the column of texts with --text, or a nested field as in --text a.b; if the file "
            "has no header, name its columns with --columns; to predict from other columns, use "
            "--features columns; for tokens and tags, add --model crf."
        )
        pairs = zip(text_columns, texts_in, strict=True)
        required = [each or table.require(given, "text", cure=cure) for each, given in pairs]
        inputs = texts = _texts(table, list(dict.fromkeys(required)))
    side = None
    if side_columns:
        reserved = dict.fromkeys(text_columns, "text") | dict.fromkeys(label_columns, "label")
        side, side_marks = read_side(table, source, side_columns, reserved)
        marks |= side_marks
    ids = stripped(id_column)
    for row, cell in enumerate(cells[id_column] if id_column else ()):
        if isinstance(cell, Typed) and cell.shown.isdecimal():  # a workbook shows 7 as 007
            ids[row] = cell.shown
    if id_column and (ids == "").any():
        raise InputError(
            f"{places[(ids == '').argmax()]}: the id is empty. Fill it in, or pass --id '' to "
            "have ids made from the texts."
        )
    frame = pd.DataFrame(domains, index=range(len(cells)), dtype=object).replace("", NO_VALUE)
    shown = {name: mark for name, mark in marks.items() if mark is not None}
    kept = _kept(table) if source.keep else None
    row_data = pd.DataFrame(
        {name: stripped(each) for name, each in row_columns.items()}, dtype=object
    )
    pool = Pool(
        ids,
        texts,
        inputs,
        frame,
        places,
        decimal_marks=shown,
        table=kept,
        row_data=row_data,
        side=side,
        covariates=_covariates(table, source, frame) if source.covariates else None,
    )
    if not (label_columns and source.labelled):
        return pool, []
    entries = read_labels(table, [*map(table.computed, label_columns)], source, is_data=True)
    if source.has_coders:
        entries = [e._replace(coder=e.coder or e.annotator or folded(name)) for e in entries]
    copied = copied_rows(table)
    return pool, [e._replace(is_echo=True) if e.row in copied else e for e in entries]


def _covariates(table: Table, source: Source, domains: pd.DataFrame) -> pd.DataFrame:
    """Give the columns that a question names. One may be the domains that the files' names give."""
    cure = "Check --by and --formula. Only --by bins a date, as in Date:month."
    columns = {
        name: domains[name]
        if name in domains and not table.find(name)
        else table.cells[table.require(name, cure=cure)].map(
            lambda cell: str(as_shown(cell)).strip()
        )
        for name in source.covariates
    }
    return pd.DataFrame(
        {n: each.to_numpy() for n, each in columns.items()}, table.places(), dtype=object
    )


def _label_columns(
    table: Table, source: Source, named_elsewhere: Callable[[], set[str]]
) -> list[str]:
    """Find the data's own columns of labels. One that --label names may be a label file's."""
    table = table._replace(uncomputed={})  # their values may not be needed
    present = [*dict.fromkeys(filter(None, map(table.find, source.label_columns)))]
    absent = [name for name in source.label_columns if not table.find(name)]
    lacking = [name for name in absent if name not in named_elsewhere()]
    if lacking and "label" not in source.inherited:
        table.require(lacking[0], cure="Check --label.")
    if present or not (source.label is None or absent) or not (default := table.find("label")):
        return present
    if source.label is None or lacking:
        return [default]
    log.info(f"{table.path} has no column {listed(absent)}. Its column 'label' does not count.")
    return []


def _kept(table: Table) -> pd.DataFrame:
    if table.nameless:
        log.warning(f"Warning: {table.path} has a column with no name, which cannot be kept.")
    if table.uncomputed:
        log.warning(
            f"Warning: {table.path}: the formulas in {listed(table.uncomputed)} were never "
            "computed, and are kept as text. For their values, recalculate it in a spreadsheet, "
            "and save it again."
        )
    if (repeated := table.cells.columns.duplicated()).any():
        name = table.cells.columns[repeated][0]
        raise InputError(f"{table.path} has several columns named {name!r}. Rename all but one.")
    return table.cells if table.references is None else table.cells.drop(columns="abstract")


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack the files' tables. A column that a file lacks is empty in its rows."""
    joined = pd.concat(tables, ignore_index=True)
    return with_columns(joined, list(joined.columns))


def with_columns(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Give a table of the data's cells with these columns. The cells that it lacks are empty."""
    cells = table.reindex(columns=columns).to_numpy(object, copy=True)
    cells[pd.isna(cells)] = objects([typed_cell(None)])  # pandas would make a plain text of it
    return pd.DataFrame(cells, columns=columns, dtype=object)


def _texts(table: Table, columns: list[str]) -> np.ndarray:
    """Join the cells of these columns, with a line break between those of a row."""
    texts = []
    for row, *cells in table.cells[columns].reset_index(drop=True).itertuples():
        for name, cell in zip(columns, cells, strict=True):
            if isinstance(cell, Nested) and isinstance(cell.value, dict):
                raise InputError(
                    f"{table.places()[row]}: {name!r} holds an object, and not a text. Name a "
                    f"field inside it, as in --text {name}.{next(iter(cell.value), 'body')}."
                )
            if fault := overlong_word(cell):
                raise InputError(f"{table.places()[row]}: {fault}")
        texts.append("\n".join(filter(None, cells)))
    return objects(texts)


def _predictors(table: Table, names: list[str], places: np.ndarray) -> pd.DataFrame:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table.path} has several columns named {repeated[0]!r}. Rename them.")
    if not names:
        raise InputError(
            f"{table.path} has no columns to predict from, besides its id, text, domain and "
            "label. Leave out --features columns to use the texts."
        )
    return table.cells[sorted(map(table.computed, names))].set_axis(places)


def _summaries(predictors: pd.DataFrame, texts: np.ndarray) -> np.ndarray:
    rows = (
        "; ".join(
            f"{name}={cell.strip()}" for name, cell in zip(predictors.columns, row, strict=True)
        )
        for row in predictors.itertuples(index=False)
    )
    pairs = zip(map(str.strip, texts), rows, strict=True)
    joined = [f"{text} [{row}]" if text else row for text, row in pairs]
    return np.array(joined, dtype=object)


def _check_alike(paths: Sequence[Path], parts: list[Pool]) -> None:
    def columns(part: Pool) -> set[str]:
        return {
            *part.domains.columns,
            *getattr(part.inputs, "columns", ()),
            *getattr(part.side, "columns", ()),
        }

    for path, part in zip(paths, parts, strict=True):
        if odd := columns(part) ^ columns(parts[0]):
            raise InputError(
                f"Only one of {paths[0]} and {path} has the column {listed(sorted(odd))}. "
                "Give the files the same columns, or use --domain-per-file."
            )


def _made_ids(pool: Pool, entries: list[Entry]) -> np.ndarray:
    """Fill in the missing ids. A text with a row for each coder, or each class, gets one id."""
    ids, domains = pool.ids.copy(), pool.domains.to_numpy()
    stems = [name or content_id(*row) for name, *row in zip(ids, domains, pool.texts, strict=True)]
    texts = [(stems[entry.row], entry.coder) for entry in entries]
    by_class = has_a_row_per_class(texts, [entry.label for entry in entries])
    voices = defaultdict(list)
    for entry in entries:
        voices[entry.row].append((entry.coder, entry.label if by_class else None))
    copies: dict[tuple, int] = defaultdict(int)
    for row in np.flatnonzero(ids == "").tolist():
        keys = [(stems[row], *voice) for voice in voices.get(row) or [("", None)]]
        copy = 1 + max(copies[key] for key in keys)
        copies |= dict.fromkeys(keys, copy)
        ids[row] = _copy_id(stems[row], copy)
    return ids


def _copy_id(stem: str, copy: int) -> str:
    return stem if copy == 1 else f"{stem}-{copy}"


def _first_rows(pool: Pool, ids: np.ndarray) -> dict[str, int]:
    """Find the first row of each id. No id may stand for two texts."""
    domains, first = pool.domains.to_numpy(), dict[str, int]()
    for row, name in enumerate(ids):
        other = first.setdefault(name, row)
        if other == row:
            continue
        if (pool.texts[other], *domains[other]) != (pool.texts[row], *domains[row]):
            raise _taken(pool, row, pool.places[other])
    return first


def _taken(pool: Pool, row: int, other: str) -> InputError:
    return InputError(
        f"{pool.places[row]}: the id {pool.ids[row]!r} is also that of {other}. "
        "Make the ids unique, or pass --id '' to have ids made from the texts."
    )
