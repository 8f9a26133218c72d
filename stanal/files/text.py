"""From a path to bytes and to text, whatever saved it."""

import codecs
import gzip
import io
import zlib
from pathlib import Path

from stanal.errors import InputError
from stanal.messages import log

MOST_BYTES = 2 << 30
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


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


def unless_utf8(path: Path, encoding: str | None) -> str | None:
    """The data's encoding, for a label file that was saved in it and not left as it was written."""
    try:
        return None if encoding is None or read_bytes(path).decode() else encoding
    except UnicodeDecodeError:
        return encoding


def read_text(path: Path, encoding: str | None = None) -> str:
    """Follow a byte-order mark, or else `encoding`, or else try UTF-8 and then Windows-1252."""
    content = read_bytes(path)
    stated = next((name for mark, name in _MARKS if content.startswith(mark)), encoding)
    cure = "Save it as UTF-8, or name its encoding with --encoding."
    try:
        text = content.decode(stated or "utf-8")
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or latin-1.") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        # A file with any real UTF-8 in it is damaged UTF-8, and not in another encoding.
        if stated or not content.decode("utf-8", "ignore").isascii():
            raise InputError(
                f"{path}, line {line}: not valid {stated or 'UTF-8'}. {cure}"
            ) from error
        log.info(f"{path} is not UTF-8 (line {line}), so it is read as Windows-1252.")
        text = content.decode("cp1252", "replace")
    if text[:1000].count("\0") > len(text[:1000]) / 20:
        raise InputError(
            f"{path} is not a text file, or is UTF-16 without a byte-order mark. {cure}"
        )
    return text.replace("\0", "")  # the padding of some database exports
