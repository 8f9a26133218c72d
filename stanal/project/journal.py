"""The label file of a live session. Each change is whole and on disk before the call returns."""

import csv
import io
import json
import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np

from stanal.errors import InputError
from stanal.features.text import folded
from stanal.formats.cells import as_text, from_text, label_cell
from stanal.formats.conll import format_columns
from stanal.formats.delimited import long_cells
from stanal.formats.output import check_writable, write_all, write_bytes
from stanal.formats.sentences import comments
from stanal.formats.spans import CHECKED, ID
from stanal.formats.stamp import STAMP, Stamp
from stanal.labelling.log import Answer, Role
from stanal.project.pool import Pool
from stanal.project.tag_formats import offer_of

_COLUMNS = ["id", "domain", "text", "label", "role", STAMP]


class Record(NamedTuple):
    """A part of the file as it is written, and what it says of itself."""

    text: str
    id: str = ""
    stamp: str = ""
    coder: str = ""  # if a column names one


class FileJournal(ABC):
    """Answers are added at the file's end, so that what others have written to it stays."""

    gap = "\n"  # that ends each record

    def __init__(self, path: Path, pool: Pool, stamps: Callable[[Answer], Stamp]) -> None:
        self.path, self.source, self._pool, self._stamps = path, str(path), pool, stamps

    def replace(self, old: Answer | None, new: Answer | None) -> None:
        """Take an answer out of the file, add one to it, or do both at once."""
        try:
            if new is not None and old is None and self._has_room(new):
                self._append(self._written(new).encode())
                return
            records = self._records(self._text())
            kept = records if old is None else self._without(records, old)
            write_bytes(self.path, self._joined(kept, new).encode())
        except OSError as error:
            raise InputError(
                f"Cannot add to {self.path}: {error.strerror}. Free some disk space, or close the "
                "file if another program has it open."
            ) from error

    @abstractmethod
    def _written(self, answer: Answer) -> str:
        """Write an answer's record."""

    @abstractmethod
    def _records(self, text: str) -> list[Record]:
        """Split the file's text into parts that make it up."""

    def _has_room(self, answer: Answer) -> bool:
        """Tell whether the answer's record can go at the end of the file as it is."""
        return True

    def _joined(self, records: Sequence[Record], new: Answer | None) -> str:
        text = "".join(record.text for record in records)
        return text if new is None else text + self._missing_gap(text) + self._written(new)

    def _missing_gap(self, end: str) -> str:
        return "" if not end or end.replace("\r", "").endswith(self.gap) else self.gap

    def _text(self) -> str:
        try:
            return self.path.read_bytes().decode() if self.path.exists() else ""
        except UnicodeDecodeError as error:
            raise self._not_ours("UTF-8") from error

    def _not_ours(self, wanted: str) -> InputError:
        return InputError(
            f"Cannot add to {self.path}: it is not {wanted}. Pass it with --labels, and give --out "
            "a new name."
        )

    def _without(self, records: list[Record], answer: Answer) -> list[Record]:
        """Leave out an answer's record, which names its coder or else nobody."""
        by_coder, name = defaultdict(list), self._pool.ids[answer.row]
        names = {name, *(copy for copy, paper in self._pool.papers.items() if paper.id == name)}
        for record in (each for each in records if each.id in names):
            stamp = Stamp.read(record.stamp, self.source)
            if (stamp.role == Role.REVIEW) == (answer.role == Role.REVIEW):
                by_coder[folded(record.coder or stamp.coder)].append(record)
        if not (own := by_coder[answer.coder] or by_coder[""]):
            raise InputError(f"{self.path} was edited, so this cannot be changed. Mend it there.")
        return [record for record in records if record not in own]

    def _append(self, record: bytes) -> None:
        with self.path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 4, 0))
            rest = self._missing_gap(file.read().decode("latin-1")).encode() + record
            try:
                write_all(file, rest)
                os.fsync(file.fileno())
            except BaseException:
                file.truncate(size)
                raise


class CsvJournal(FileJournal):
    """A row for each answer on a text. The file gains any column that an answer needs."""

    def __init__(
        self, path: Path, pool: Pool, stamps: Callable[[Answer], Stamp], coder_column: str | None
    ) -> None:
        super().__init__(path, pool, stamps)
        self._coder_column = coder_column
        self._text(), self._header()

    def _written(self, answer: Answer, header: Sequence[str] = ()) -> str:
        cells = self._pool.take(np.array([answer.row])).described().iloc[0].to_dict()
        cells["label"] = "" if answer.label is None else label_cell(answer.label)
        cells |= {"role": answer.role, STAMP: str(self._stamps(answer)), "note": answer.note}
        cells[_key(self._coder_column or "coder")] = answer.coder
        return _as_csv([as_text(cells.get(_key(name), "")) for name in header or self._header()])

    def _has_room(self, answer: Answer) -> bool:
        return bool(header := self._header()) and header == self._widened(header, answer)

    def _widened(self, header: list[str], answer: Answer | None) -> list[str]:
        is_from_the_page = answer and (answer.coder or answer.role == Role.AUDIT)
        named = [self._coder_column or "coder", "note", STAMP] if is_from_the_page else []
        header = header or [*_COLUMNS[:4], *named[:2], *_COLUMNS[4:]]
        return header + [name for name in named if _key(name) not in map(_key, header)]

    @long_cells()
    def _records(self, text: str) -> list[Record]:
        lines, header = io.StringIO(text, newline="").readlines(), [*map(_key, self._header())]
        reader, records, start = csv.reader(lines), [], 0
        for cells in reader:
            named = dict(zip(header, (from_text(cell.strip()) for cell in cells), strict=False))
            about = (named.get(_key(name or "?"), "") for name in ("id", STAMP, self._coder_column))
            records.append(Record("".join(lines[start : reader.line_num]), *about))
            start = reader.line_num
        return records[1:]

    def _joined(self, records: Sequence[Record], new: Answer | None) -> str:
        header = self._widened(old := self._header(), new)
        rows, more = [each.text.rstrip("\r\n") for each in records], "," * (len(header) - len(old))
        mark = "\ufeff" * self._text().startswith("\ufeff")
        text = mark + _as_csv(header) + "".join(f"{row}{more}\r\n" for row in rows if row)
        return text if new is None else text + self._written(new, header)

    def _header(self) -> list[str]:
        if not (self.path.exists() and self.path.stat().st_size):
            return []
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            names = next(csv.reader([file.readline(10_000)]))
        if not {"id", "label"} <= set(map(_key, names)):
            raise self._not_ours("UTF-8 with commas and a first line that names id and label")
        return names


class SpanJournal(FileJournal):
    """A line of JSON for each sentence, with its text and its spans."""

    def _written(self, answer: Answer) -> str:
        offer = offer_of(self._pool, answer.row, answer.label, _notes(answer, self._stamps(answer)))
        record = offer.fields() | ({} if answer.label is None else {"spans": offer.listed_spans()})
        return json.dumps(record) + "\n"

    def _records(self, text: str) -> list[Record]:
        def record(line: str) -> Record:
            with suppress(ValueError, AttributeError):
                fields = json.loads(line)
                return Record(line, fields.get(ID, ""), fields.get(STAMP, ""))
            return Record(line)

        return list(map(record, io.StringIO(text, newline="")))


class ColumnsJournal(FileJournal):
    """CoNLL columns, with a block for each sentence."""

    gap = "\n\n"

    def _written(self, answer: Answer) -> str:
        offer = offer_of(self._pool, answer.row, answer.label, _notes(answer, self._stamps(answer)))
        tags = ["_"] * len(offer.tokens) if answer.label is None else offer.tags
        lines = map("\t".join, zip(offer.tokens, tags, strict=True))
        return format_columns([[*comments(offer.notes), *lines]]).decode()

    def _records(self, text: str) -> list[Record]:
        def note(name: str, block: str) -> str:
            return "".join(re.findall(rf"^# {name} = (\S+)", block, re.MULTILINE)[:1])

        blocks = re.split(r"(?<=\n\n)|(?<=\n\r\n)", text)
        return [Record(block, note("id", block), note(STAMP, block)) for block in blocks]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep any other session from this file."""
    check_writable(path)
    real = path.resolve()
    lock = filelock.FileLock(real.with_name(f".{real.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another `stanal label` is writing to {path}, or `stanal serve` is. Quit it, or give "
            "--out another name."
        ) from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def _notes(answer: Answer, stamp: Stamp) -> dict[str, str]:
    notes = {"coder": answer.coder, "note": answer.note, STAMP: str(stamp)}
    return notes | ({} if answer.label is None else {CHECKED: "yes"})


def _key(name: str) -> str:
    return name.strip().lower()


def _as_csv(cells: Sequence[str]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue()
