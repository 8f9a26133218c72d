"""From a path to bytes and to text, or to a message that says what else the file is."""

import codecs
import gzip
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from bs4 import UnicodeDammit

from stanal.errors import InputError, unreadable
from stanal.messages import listed, log

Encodings: TypeAlias = str | Sequence[str] | None  # of several, the first that fits
TextParts: TypeAlias = Iterator[tuple[str, bool]]  # each with whether it is the last
MOST_BYTES = 2 << 30  # of a file that is read whole
_ZIP_FAULTS = (zipfile.BadZipFile, OSError, EOFError, RuntimeError, ValueError, zlib.error)
_USUAL = ("utf-8", "windows-1252")

_SAVE = "Save it as .xlsx or CSV."
_EXPORT = "Export a table from it as CSV, with a row for each text."
EXPORT_RIS = "Export the references as RIS, from the database or from a manager such as Zotero."
EXPORT_PUBMED = "In PubMed, choose Save, and then the format PubMed."
_UNPACK = "Unpack it, or pack it with gzip."
_SIGNS = {
    rb"(<\?xml [^>]*>\s*)?<(!DOCTYPE )?PubmedArticle": ("PubMed's XML", EXPORT_PUBMED),
    rb"<\?xml [^>]*>\s*<xml>\s*<records>": ("EndNote's XML", EXPORT_RIS),
    rb"<1>\s+(VN|UI|DB|AN) +- ": ("a list of references in Ovid's own format", EXPORT_RIS),
    rb"FN (Clarivate|Thomson|ISI)": ("a list of references from Web of Science", EXPORT_RIS),
    rb"%0 .*[\r\n]+%[A-Z] ": ("a list of references from EndNote", EXPORT_RIS),
    rb"((%|Scopus|EXPORT DATE).*[\r\n]\s*+)*+"
    rb"@(?i:article|book|in\w+|misc|string|comment|\w+thesis)\{": (
        "a list of references in BibTeX",
        EXPORT_RIS,
    ),
    rb"(%.*[\r\n]\s*+)*+@(?i:relation) ": ("Weka's ARFF", _EXPORT),
    rb"#FORMAT=WebAnno|# de\.tudarmstadt": (
        "WebAnno TSV",
        "In INCEpTION or WebAnno, export the documents as CoNLL 2002.",
    ),
    rb"([#*REAMN]\d*\t.*[\r\n]++)*+T\d+\t\S+ \d+ \d+[\t;]": (
        "brat's standoff format",
        "Make CoNLL columns of it with brat's tools/anntoconll.py, and pass those.",
    ),
    rb"<\?xml ": ("XML", _EXPORT),
    rb"(?i:<!doctype html|<html[^>]*>\s*[\r\n])": ("a web page", _EXPORT),
    rb"%PDF-": ("a PDF", _EXPORT),
    rb"\{\\rtf": ("rich text", "Save it as plain text."),
    rb"\xd0\xcf\x11\xe0": ("an older or a locked Excel or Word file", _SAVE),
    rb"PK\x03\x04": (
        "a zip, a workbook or a document",
        "End its name in .zip or .xlsx if it is one of those. If not, save it as .xlsx or CSV.",
    ),
    rb"PAR1\x15": ("Parquet", "End its name in .parquet."),
    rb"ARROW1|\xff{4}.{3}\x00": ("Arrow or Feather", _EXPORT),
    rb"\$FL[23]@": ("SPSS data", _EXPORT),
    rb"<stata_dta>": ("Stata data", _EXPORT),
    rb"(RDX\d\n)?X\n\x00": ("R data", _EXPORT),
    rb"\x80[\x02-\x05]": ("a pickle", _EXPORT),
    rb"SQLite format 3": ("an SQLite database", _EXPORT),
    rb"\x89HDF": ("a model file or other HDF5", "Check the order of the arguments."),
    rb"([^\0]\0){4}|(\0[^\0]){4}": ("UTF-16 without a byte-order mark", "Save it as UTF-8."),
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": ("an archive", _UNPACK),
}


logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of an empty file


def extension(path: Path) -> str:
    """Give the lower-case extension that names the format, under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def zip_members(path: Path) -> list[Path]:
    """Give the files in a zip, named as if it were a folder; or else the path itself."""
    if extension(path) != ".zip":
        return [path]
    with _opened_zip(path) as archive:
        names = sorted(Path(each.filename) for each in archive.infolist() if each.file_size)
    return [path / name for name in names if not (name.is_absolute() or _is_aside(name))]


def only_member(path: Path) -> Path:
    """Give the one file in a zip, or the path itself, and refuse a zip of several."""
    if len(paths := zip_members(path)) != 1:
        raise InputError(
            f"{path} holds {len(paths)} files, such as {listed(paths, 3)}. Name one of them like "
            "that, or unzip it."
        )
    return paths[0]


def check_size(size: int, path: Path) -> None:
    """Refuse a file past the limit on size."""
    if size > MOST_BYTES:
        raise InputError(f"{path} holds over {MOST_BYTES >> 30} GiB. Split it into smaller files.")


def read_bytes(path: Path) -> bytes:
    """Read a file, and unpack it if it is gzip or lies in a zip."""
    with _opened(path) as file:
        return _rest(file, path)


def read_text(path: Path, encoding: Encodings = None) -> str:
    """Decode by a byte-order mark, or else by `encoding`, or else as UTF-8 or Windows-1252."""
    [(text, _)] = text_parts(path, encoding)
    return text


def text_parts(path: Path, encoding: Encodings = None, size: int | None = None) -> TextParts:
    """Yield a file's text in whole lines, about `size` bytes at a time or else all at once."""
    with _opened(path) as file:
        content = _rest(file, path) if size is None else file.read(size)
        refuse_foreign(content, path)
        if b"\0" in content[:2000]:  # in UTF-16, the byte of a line end may be half a letter
            content += _rest(file, path)
        mark = codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8)  # it speaks for every part
        used = set[str]()
        while True:
            content += file.readline(MOST_BYTES)
            check_size(len(content), path)
            following = file.read(size)
            text, codec = _decoded(content, path, encoding)
            used |= set() if content.isascii() else {codec}
            if len(used) > 1:  # read whole, the file would have other texts, and so other ids
                raise InputError(
                    f"{path} mixes the encodings {' and '.join(sorted(used))}, as files that were "
                    "joined may. Save it in one, or name the one to read it in with --encoding."
                )
            yield text, not following
            if not following:
                return
            content = mark + following


def joined(parts: TextParts, path: Path) -> str:
    """Join the parts of a text that can only be read whole."""
    texts, size = [], 0
    for text, _ in parts:
        texts.append(text)
        check_size(size := size + len(text), path)
    return "".join(texts)


def _decoded(content: bytes, path: Path, encoding: Encodings) -> tuple[str, str]:
    named = [encoding] if isinstance(encoding, str) else encoding
    decoded = UnicodeDammit(content, user_encodings=named or _USUAL)
    if content and decoded.contains_replacement_characters:
        raise InputError(f"{path} is in no encoding that was tried. Name it with --encoding.")
    used = str(decoded.original_encoding)
    if content and not used.startswith("utf") and used not in (named or ()):
        log.remark(f"{path} is not UTF-8, and is read as {used}. --encoding names another.")
    return (decoded.unicode_markup or "").replace("\0", ""), used  # some exports pad with zeros


def _rest(file: io.BufferedIOBase, path: Path) -> bytes:
    check_size(path.stat().st_size if path.is_file() else 0, path)
    content = io.BytesIO()
    while chunk := file.read(1 << 24):
        content.write(chunk)
        check_size(content.tell(), path)
    return content.getvalue()


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with _stored(path) as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a cut-off or damaged gzip file. Copy it again.") from error
    except OSError as error:
        raise unreadable(path, error) from error


def _stored(path: Path) -> io.BufferedReader:
    for parent in path.parents:
        if parent.suffix.lower() == ".zip" and parent.is_file():
            with _opened_zip(parent) as archive:
                name = path.relative_to(parent).as_posix()
                if name not in archive.namelist():
                    raise InputError(f"Cannot read {path}: the zip has no such file.")
                check_size(archive.getinfo(name).file_size, path)
                return io.BufferedReader(io.BytesIO(archive.read(name)))
    return path.open("rb")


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
    """Tell whether a zip's member is no data, as the hidden files that macOS adds are not."""
    return any(part.startswith((".", "__MACOSX", "README")) for part in name.parts)


def refuse_foreign(content: bytes, path: Path) -> None:
    """Refuse a file that begins as a format that is not read does, and name that format."""
    start = content[:2000].removeprefix(b"\xef\xbb\xbf").lstrip()
    for sign, (name, cure) in _SIGNS.items():
        if re.match(sign, start):
            raise InputError(f"{path} seems to be {name}, which is not read. {cure}")
