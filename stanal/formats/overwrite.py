"""The one guard of every output. A file is replaced only if it is shown to hold nobody's work.

The proof is a checksum of what was last written to that path, which the cache keeps. Models,
figures and studies, which people do not edit, are also known by their looks.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from pathlib import Path

from stanal.errors import InputError
from stanal.folders import private_folder
from stanal.formats.atomic import check_writable, write_bytes
from stanal.formats.model_file import is_model


class Kind(Enum):
    """Each may replace only its own like."""

    ROWS = "untouched since stanal wrote it"  # a batch, predictions, scores or shares
    MODEL = "a model file"
    CONFIGURATION = "an untouched configuration for Label Studio"
    STUDY = "part of a study"
    FIGURE = "a figure that stanal drew"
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
    """The check is made at the last moment, since someone may have saved the file meanwhile."""

    def check() -> None:
        if path.is_file() and (path.stat().st_size != len(content) or path.read_bytes() != content):
            protect(path, kind)

    write_bytes(path, content, check, private=kind is Kind.MODEL)
    with suppress(OSError):  # without a receipt, the file is merely never replaced
        _receipt(path).touch(0o600)
        _receipt(path).write_bytes(_checksum(content, kind))


def _is_replaceable(path: Path, kind: Kind) -> bool:
    content = path.read_bytes()
    with suppress(OSError):
        if _receipt(path).read_bytes() == _checksum(content, kind):
            return True
    if kind is Kind.MODEL:
        return is_model(content)
    if kind is Kind.STUDY and _is_of_a_study(path, content):
        return True
    is_our_figure = b"Software\0stanal" in content[:200]
    return not content.strip() or (is_our_figure and kind in (Kind.FIGURE, Kind.STUDY))


def _receipt(path: Path) -> Path:
    return private_folder("written") / hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]


def _checksum(content: bytes, kind: Kind) -> bytes:
    return kind.name.encode() + hashlib.sha256(content).digest()


def _is_of_a_study(path: Path, content: bytes) -> bool:
    """A study's folder may come from another machine or release, and is to resume all the same."""
    if path.suffix == ".html":
        return b"Made with stanal " in content
    if path.suffix == ".png":  # those of the first release are known only by their report
        report = path.with_name("report.html")
        return report.is_file() and f'"Figure: {path.stem}"'.encode() in report.read_bytes()
    columns = content.partition(b"\n")[0].strip().decode(errors="replace").split(",")
    return columns[-2:] == ["trusted", "approximate"] or (
        columns[0] in ("setting", "design", "labels") and columns[-3:] == ["mean", "low", "high"]
    )
