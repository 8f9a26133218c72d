"""How every output is written: whole or not at all, and only over a file with nobody's work.

The proof is a checksum of what was last written to that path, which the cache keeps. Models,
figures and studies, which people do not edit, are also known by their looks.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import BinaryIO

from stanal.environment import private_record
from stanal.errors import InputError
from stanal.formats.model_file import is_model


class Kind(Enum):
    """Each may replace only its own like."""

    ROWS = "untouched since stanal wrote it"  # a batch, predictions, scores or shares
    MODEL = "a model file"
    CONFIGURATION = "an untouched configuration for Label Studio"
    STUDY = "part of a study"
    FIGURE = "a figure that stanal drew"
    REPORT = "a report that stanal wrote, untouched since"
    DRAWS = "a file of draws that stanal wrote"
    SETTINGS = "the same settings"


def protect(path: Path | None, kind: Kind | None, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output before any work is done. With no `kind`, only if it is an input."""
    if path is None:
        return
    check_writable(path)
    if not path.is_file() or not path.stat().st_size:
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"--out {path} is one of the input files. Choose another name.")
    if kind and not _is_replaceable(path, kind):
        raise InputError(
            f"The output would replace {path}, which is not known to be {kind.value}. If it holds "
            "labels or other data that stanal did not write, they would be lost. Choose another "
            "name, or delete the file if you no longer need it."
        )


def write_file(path: Path, content: bytes, kind: Kind) -> None:
    """Write an output, unless it would replace someone's work."""
    with writing(path, kind) as file:
        file.write(content)


@contextmanager
def writing(path: Path, kind: Kind) -> Iterator[BinaryIO]:
    """Open an output, which takes the place of `path` if the block ends well.

    Whether that would replace someone's work is checked at the last moment, since they may have
    saved the file meanwhile.
    """
    checksum = b""

    def check(draft: Path) -> None:
        nonlocal checksum
        checksum = _checksum(draft, kind)
        if path.is_file() and _checksum(path, kind) != checksum:
            protect(path, kind)

    with _whole(path, check, private=kind is Kind.MODEL) as file:
        yield file
    with suppress(OSError):  # without a receipt, the file is merely never replaced
        _receipt(path).touch(0o600)
        _receipt(path).write_bytes(checksum)


def _is_replaceable(path: Path, kind: Kind) -> bool:
    with suppress(OSError):
        if _receipt(path).read_bytes() == _checksum(path, kind):
            return True
    with path.open("rb") as file:
        content = file.read(None if kind in (Kind.MODEL, Kind.STUDY) else 1 << 24)
    if kind is Kind.MODEL:
        return is_model(content)
    if kind is Kind.STUDY and _is_of_a_study(path, content):
        return True
    is_our_figure = b"Software\0stanal" in content[:200]
    return not content.strip() or (is_our_figure and kind in (Kind.FIGURE, Kind.STUDY))


def _receipt(path: Path) -> Path:
    return private_record("written", path)


def _checksum(path: Path, kind: Kind) -> bytes:
    with path.open("rb") as file:
        return kind.name.encode() + hashlib.file_digest(file, "sha256").digest()


def _is_of_a_study(path: Path, content: bytes) -> bool:
    """Tell whether a file looks like a study's.

    A study's folder may come from another machine or release, and is to resume all the same.
    """
    if path.suffix == ".html":
        return b"Made with stanal " in content
    if path.suffix == ".png":  # those of the first release are known only by their report
        report = path.with_name("report.html")
        return report.is_file() and f'"Figure: {path.stem}"'.encode() in report.read_bytes()
    columns = content.partition(b"\n")[0].strip().decode(errors="replace").split(",")
    return columns[-2:] == ["trusted", "approximate"] or (
        columns[0] in ("setting", "design", "labels") and columns[-3:] == ["mean", "low", "high"]
    )


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, before the work is done."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied. Choose another place.")


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, whatever it replaces."""
    with _whole(path, lambda _: None, private=False) as file:
        file.write(content)


@contextmanager
def _whole(path: Path, last_check: Callable[[Path], None], private: bool) -> Iterator[BinaryIO]:
    """Open a file that is written whole or not at all.

    It keeps the mode of the one that it replaces. A `private` one is its owner's alone.
    """
    check_writable(path)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                yield file
            return
        with _replacing(path.resolve(), private) as draft, draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            last_check(draft)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Nothing was changed. Free some disk space, "
            "close the file if another program has it open, or choose another place."
        ) from error


@contextmanager
def _replacing(path: Path, private: bool) -> Iterator[Path]:
    draft = path.with_name(f".stanal-{secrets.token_hex(4)}.part")
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        if path.exists() and not private:
            shutil.copymode(path, draft)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
