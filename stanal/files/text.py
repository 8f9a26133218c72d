"""From a path to bytes and to text, whatever saved it."""

import codecs
import gzip
import io
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from bs4 import UnicodeDammit

from stanal.errors import InputError
from stanal.messages import log

Encodings: TypeAlias = str | Sequence[str] | None  # of several, the first that fits
MOST_BYTES = 2 << 30
_CURE = "Save it as UTF-8, or name its encoding with --encoding."
_USUAL = ("utf-8", "windows-1252")
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of an empty file


def extension(path: Path) -> str:
    """The lower-case extension that names the format, under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    too_large = InputError(
        f"{path} holds over {MOST_BYTES >> 30} GiB. Split it into smaller files."
    )
    try:
        if path.stat().st_size > MOST_BYTES:
            raise too_large
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if not content.startswith(b"\x1f\x8b"):
        return content
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while chunk := file.read(1 << 24):
                if unpacked.write(chunk) and unpacked.tell() > MOST_BYTES:
                    raise too_large
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a cut-off or damaged gzip file. Copy it again.") from error
    return unpacked.getvalue()


def read_text(path: Path, encoding: Encodings = None) -> str:
    """Follow a byte-order mark, or else `encoding`, or else try UTF-8 and then Windows-1252."""
    content, named = read_bytes(path), [encoding] if isinstance(encoding, str) else encoding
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


def _check_encoding(path: Path, content: bytes, used: str, stated: Sequence[str] | None) -> None:
    """Refuse a file that is damaged, and so would be read as garbled text without a word."""
    meant = stated or ["UTF-8"]
    try:
        if codecs.lookup(used) in map(codecs.lookup, meant):
            return
        line = content.decode(meant[-1], "replace").partition("\ufffd")[0].count("\n") + 1
    except LookupError as error:
        raise InputError(f"There is no encoding {meant[-1]!r}. Try utf-8 or latin-1.") from error
    if stated or not content.decode("utf-8", "ignore").isascii():  # some of it is real UTF-8
        raise InputError(f"{path}, line {line}: not valid {meant[-1]}. {_CURE}")
    log.info(f"{path} is not UTF-8 (line {line}), so it is read as Windows-1252.")
