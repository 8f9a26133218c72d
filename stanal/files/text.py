"""From a path to bytes and to text, whatever saved it."""

import codecs
import gzip
import io
import logging
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from bs4 import UnicodeDammit

from stanal.errors import InputError, unreadable
from stanal.files.foreign import refuse_foreign
from stanal.messages import listed, log

Encodings: TypeAlias = str | Sequence[str] | None  # of several, the first that fits
MOST_BYTES = 2 << 30
_CURE = "Save it as UTF-8, or name its encoding with --encoding."
_ZIP_FAULTS = (zipfile.BadZipFile, OSError, EOFError, RuntimeError, ValueError, zlib.error)
_USUAL = ("utf-8", "windows-1252")
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of an empty file


def extension(path: Path) -> str:
    """The lower-case extension that names the format, under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def members(path: Path) -> list[Path]:
    """The files in a zip, named as if it were a folder; or else the path itself."""
    if extension(path) != ".zip":
        return [path]
    with _opened_zip(path) as archive:
        names = sorted(Path(each.filename) for each in archive.infolist() if each.file_size)
    return [path / name for name in names if not (name.is_absolute() or _is_aside(name))]


def only_member(path: Path) -> Path:
    if len(found := members(path)) != 1:
        raise InputError(
            f"{path} holds {len(found)} files, such as {listed(found, 3)}. Name one of them like "
            "that, or unzip it."
        )
    return found[0]


def check_size(size: int, path: Path) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} holds over {MOST_BYTES >> 30} GiB. Split it into smaller files.")


def read_bytes(path: Path) -> bytes:
    """Unpacked, if it is gzip or lies in a zip."""
    content = _stored_bytes(path)
    if not content.startswith(b"\x1f\x8b"):
        return content
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while chunk := file.read(1 << 24):
                unpacked.write(chunk)
                check_size(unpacked.tell(), path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a cut-off or damaged gzip file. Copy it again.") from error
    return unpacked.getvalue()


def read_text(path: Path, encoding: Encodings = None) -> str:
    """Follow a byte-order mark, or else `encoding`, or else try UTF-8 and then Windows-1252."""
    content, named = read_bytes(path), [encoding] if isinstance(encoding, str) else encoding
    refuse_foreign(content, path)
    # Latin-1 takes any bytes, so nothing is ever left to a guess.
    decoded = UnicodeDammit(content, user_encodings=[*(named or _USUAL), "latin-1"])
    text, mark = decoded.unicode_markup or "", decoded.detector.sniffed_encoding
    used, stated = str(decoded.original_encoding), [mark] if mark else named
    _check_encoding(path, content, used, stated)
    if used == "latin-1" and not stated:  # Windows-1252, but for a byte that it does not define
        text = content.decode("windows-1252", "replace")
    if text[:1000].count("\0") > len(text[:1000]) / 20:
        raise InputError(
            f"{path} is not a text file, or is UTF-16 without a byte-order mark. {_CURE}"
        )
    return text.replace("\0", "")  # the padding of some database exports


def _stored_bytes(path: Path) -> bytes:
    for parent in path.parents:
        if parent.suffix.lower() == ".zip" and parent.is_file():
            with _opened_zip(parent) as archive:
                name = path.relative_to(parent).as_posix()
                if name not in archive.namelist():
                    raise InputError(f"Cannot read {path}: the zip has no such file.")
                check_size(archive.getinfo(name).file_size, path)
                return archive.read(name)
    try:
        check_size(path.stat().st_size, path)
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


@contextmanager
def _opened_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    content = io.BytesIO(read_bytes(path))
    try:
        yield zipfile.ZipFile(content)
    except InputError:
        raise
    except _ZIP_FAULTS as error:
        raise InputError(f"{path} is a damaged or locked zip file. Copy or unzip it.") from error


def _is_aside(name: Path) -> bool:
    """Such as the hidden files that macOS adds."""
    return any(part.startswith((".", "__MACOSX", "README")) for part in name.parts)


def _check_encoding(path: Path, content: bytes, used: str, stated: Sequence[str] | None) -> None:
    """Refuse a file that is damaged, and so would be read as garbled text without a word."""
    meant = stated or ["UTF-8"]
    try:
        if codecs.lookup(used) in map(codecs.lookup, meant):
            return
        line = content.decode(meant[-1], "replace").partition("\ufffd")[0].count("\n") + 1
    except LookupError as error:
        raise InputError(f"There is no encoding {meant[-1]!r}. Try utf-8 or latin-1.") from error
    valid = content.decode("utf-8", "ignore")
    # A few pairs of bytes are UTF-8 by chance, but not most of them.
    if stated or len(valid) - len(valid.encode("ascii", "ignore")) > len(content) - len(
        valid.encode()
    ):
        raise InputError(f"{path}, line {line}: not valid {meant[-1]}. {_CURE}")
    log.info(f"{path} is not UTF-8 (line {line}), so it is read as Windows-1252.")
