"""The label file of a live session. Each answer is whole and on disk before the call returns."""

import csv
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import numpy as np

from stanal.errors import InputError
from stanal.formats.cells import as_text, label_cell
from stanal.formats.overwrite import check_writable, write_bytes
from stanal.formats.stamp import STAMP, Stamp
from stanal.labelling.log import Answer
from stanal.project.pool import Pool

_COLUMNS = ["id", "domain", "text", "label", "role", STAMP]


class CsvJournal:
    """Answers are added at the file's end, so that what others have written to it stays."""

    def __init__(self, path: Path, pool: Pool, stamp: Stamp, coder_column: str | None) -> None:
        self.path, self._pool, self._stamp, self._coder_column = path, pool, stamp, coder_column
        self._header()

    def append(self, answer: Answer) -> None:
        """Add an answer to the file, and wait until it is on disk."""
        try:
            with self.path.open("a+b", buffering=0) as file:
                size, line = file.seek(0, os.SEEK_END), self._line(answer)
                file.seek(max(size - 1, 0))
                ending = b"" if file.read(1) == b"\n" else b"\r\n"
                rest = (ending if size else _as_csv(self._header())) + line
                try:
                    while rest:
                        rest = rest[file.write(rest) :]
                    os.fsync(file.fileno())
                except BaseException:
                    file.truncate(size)
                    raise
        except OSError as error:
            raise InputError(
                f"Cannot add to {self.path}: {error.strerror}. Free some disk space, or close the "
                "file if another program has it open."
            ) from error

    def remove(self, answer: Answer) -> None:
        """Take an answer's line out of the file."""
        content = self.path.read_bytes() if self.path.exists() else b""
        before, line, after = content.rpartition(b"\n" + self._line(answer))
        if not line:
            raise InputError(f"{self.path} was edited, so this cannot be undone. Mend it there.")
        write_bytes(self.path, before + b"\n" + after)

    def _line(self, answer: Answer) -> bytes:
        cells = self._pool.take(np.array([answer.row])).described().iloc[0].to_dict()
        cells["label"] = "" if answer.label is None else label_cell(answer.label)
        cells |= {"role": answer.role, STAMP: str(self._stamp)}
        if self._coder_column:
            cells[self._coder_column.lower()] = answer.coder
        return _as_csv([as_text(cells.get(name.lower(), "")) for name in self._header()])

    def _header(self) -> list[str]:
        if not (self.path.exists() and self.path.stat().st_size):
            return [*_COLUMNS, *filter(None, [self._coder_column])]
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                names = [name.strip().lower() for name in next(csv.reader(file))]
        except (UnicodeDecodeError, StopIteration, csv.Error):
            names = []
        if not {"id", "label"} <= set(names):
            raise InputError(
                f"Cannot add to {self.path}: it is not UTF-8 with commas and a first line that "
                "names id and label. Pass it with --labels, and give --out a new name."
            )
        return names


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep any other session from this file."""
    check_writable(path)
    if path.suffix.lower() != ".csv":
        raise InputError(f"`stanal label` writes CSV, so end --out {path} in .csv.")
    real = path.resolve()
    lock = filelock.FileLock(real.with_name(f".{real.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another `stanal label` is writing to {path}. Quit it, or give --out another name."
        ) from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def _as_csv(cells: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode()
