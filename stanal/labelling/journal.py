"""The label file of a session. Each change is whole and on disk before the call returns."""

import csv
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from stanal.errors import InputError
from stanal.files.atomic import check_writable, write_bytes
from stanal.files.cells import as_text

_COLUMNS = ["id", "domain", "text", "label", "role"]


class Journal:
    """The file is read again at each change, so that what others have written to it stays."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._header(self._content())

    def append(self, cells: Mapping[str, str]) -> bytes:
        """Return the bytes added, which `remove` takes."""
        content = self._content()
        line = _line([as_text(cells.get(name, "")) for name in self._header(content)])
        write_bytes(self.path, content + (b"" if content.endswith(b"\n") else b"\r\n") + line)
        return line

    def remove(self, line: bytes) -> None:
        before, found, after = self._content().rpartition(b"\n" + line)
        if not found:
            raise InputError(f"{self.path} was edited, so this cannot be undone. Mend it there.")
        write_bytes(self.path, before + b"\n" + after)

    def _content(self) -> bytes:
        return (self.path.read_bytes() if self.path.exists() else b"") or _line(_COLUMNS)

    def _header(self, content: bytes) -> list[str]:
        try:
            first = content.decode("utf-8-sig").splitlines()[0]
            names = [name.strip().lower() for name in next(csv.reader([first]))]
        except (UnicodeDecodeError, IndexError, StopIteration, csv.Error):
            names = []
        if not {"id", "label"} <= set(names):
            raise InputError(
                f"Cannot add to {self.path}: it is not UTF-8 with commas and a first line that "
                "names id and label. Pass it with --labels, and give --out a new name."
            )
        return names


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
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
        yield Journal(path)
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def _line(cells: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode()
