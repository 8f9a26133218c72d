"""Formats that are not read, by how they begin, so that a message can say what a file is."""

import re
from pathlib import Path

from stanal.errors import InputError

_SAVE = "Save it as .xlsx or CSV."
_EXPORT = "Export a table from it as CSV, with a row for each text."
_REFERENCES = "Import it into a reference manager such as Zotero, and export that as CSV."
_UNPACK = "Unpack it, or pack it with gzip."
_SIGNS = {
    rb"TY  - \w+\s*[\r\n]": ("a list of references in RIS", _REFERENCES),
    rb"PMID- \d+": ("a list of references from PubMed", _REFERENCES),
    rb"FN (Clarivate|Thomson|ISI)": ("a list of references from Web of Science", _REFERENCES),
    rb"%0 .*[\r\n]+%[A-Z] ": ("a list of references from EndNote", _REFERENCES),
    rb"(%.*[\r\n]\s*+)*+@(?i:article|book|in\w+|misc|string|comment|\w+thesis)\{": (
        "a list of references in BibTeX",
        _REFERENCES,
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


def refuse_foreign(content: bytes, path: Path) -> None:
    start = content[:2000].removeprefix(b"\xef\xbb\xbf").lstrip()
    for sign, (name, cure) in _SIGNS.items():
        if re.match(sign, start):
            raise InputError(f"{path} seems to be {name}, which is not read. {cure}")
