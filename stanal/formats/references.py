"""The records of a literature search, from RIS or from PubMed's own format, which is MEDLINE."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple

from stanal.errors import InputError
from stanal.formats.text import EXPORT_PUBMED, EXPORT_RIS, extension
from stanal.messages import log

REFERENCES = (".ris", ".nbib")
# Ovid numbers its records, and files that were joined may lack a line end between them.
_START = re.compile(r"^(?:<?\d+[.>] *\n)?(?:ER +- *)? {0,3}(TY {1,2}-(?!\S)|PMID- *\d)", re.M)
_TITLE_LINE = re.compile(r"^(?:TI|T1|AB|N2) {1,2}- ", re.M)
_PUBMED_TEXT = re.compile(r"\s*\d+[.:] .*?\bPMID:\s+\d", re.S)
_RIS_TAGS = {  # the first that a record has counts
    "title": ("TI", "T1", "CT", "BT", "TT"),
    "abstract": ("AB", "N2"),
    "year": ("PY", "Y1", "DA"),
    "authors": ("AU", "A1"),
    "journal": ("JF", "T2", "JO", "JA", "J2"),
    "volume": ("VL",),
    "page": ("SP",),
    "doi": ("DO", "DI"),
    "pmid": ("PM",),
    "url": ("UR", "L2"),
}
_MEDLINE_TAGS = {
    "title": ("TI", "BTI", "TT"),
    "abstract": ("AB", "OAB"),
    "year": ("DP",),
    "authors": ("FAU", "AU", "CN"),
    "journal": ("JT", "TA"),
    "volume": ("VI",),
    "page": ("PG",),
    "doi": ("AID", "LID"),
    "pmid": ("PMID",),
}
# Each database has another tag for the PMID, in which the others have numbers of their own.
_PMID_TAGS = {"embase": "C5", "scopus": "C2", "medline|pubmed(?! central)|nlm": "AN"}


class Reference(NamedTuple):
    """One record of a literature search."""

    title: str
    abstract: str
    year: str
    authors: str
    journal: str
    volume: str
    page: str  # the first
    doi: str
    pmid: str
    url: str = ""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.title, self.abstract)))


def holds_references(text: str, anywhere: bool = True) -> bool:
    """Tell whether a record begins near the text's start or, if not `anywhere`, right at it."""
    start = _plain(text[:100_000])
    return bool(_START.search(start) if anywhere else _START.match(start.lstrip()))


def refuse_other_exports(text: str, path: Path) -> None:
    """Refuse a file that holds no records, if it was meant to."""
    if _PUBMED_TEXT.match(text[:100_000]):
        raise InputError(
            f"{path} seems to be PubMed's Summary or Abstract text, which is not read. "
            f"{EXPORT_PUBMED}"
        )
    if extension(path) in REFERENCES:
        raise InputError(
            f"{path} has no records, which begin with a line 'TY  - ' in RIS, or 'PMID- ' in "
            f"PubMed's format. {EXPORT_RIS}"
        )


def parse_references(text: str, path: Path) -> dict[int, Reference]:
    """Give each record by the number of its first line."""
    records = {line: _reference(record) for line, record in _records(_plain(text), path)}
    if lines := [line for line, record in records.items() if not record.title]:
        log.remark(f"{path}, line {lines[0]}: this record has no title ({len(lines):,} such).")
    return records


def _plain(text: str) -> str:
    """Undo what joining files, or a word processor, does to line ends and to tags."""
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return re.sub(r"(?m)^([A-Z][A-Z\d ]{3})[\u2013\u2014](?!\S)", r"\1-", text)


def _records(text: str, path: Path) -> Iterator[tuple[int, str]]:
    """Cut the text into records, since rispy loses one that lacks its first or its last line."""
    starts, line, done = list(_START.finditer(text)), 1, 0
    ends = [start.start() for start in starts] + [len(text)]
    for begin, end in zip([0, *(start.start(1) for start in starts)], ends, strict=True):
        line, done, part = line + text.count("\n", done, begin), begin, text[begin:end]
        if part.startswith("PMID"):
            last = re.search(r"^(DP|TI)  - .*?(?=^\1  - )", part, re.M | re.S)
        else:
            last = re.search(r"^ER +-" if part.startswith("TY") else "", part, re.M)
        if last and (stray := _TITLE_LINE.search(part, last.end())):
            line += part.count("\n", 0, stray.start())
            raise InputError(
                f"{path}, line {line}: this is part of a record that lacks its first line, "
                "'TY  - ' or 'PMID- '. Put that back, or export the search again."
            )
        if _START.match(part):
            yield line, part


def _reference(record: str) -> Reference:
    is_ris = record.startswith("TY")
    if record.startswith("TY -"):  # a web page or an email has made one space of two
        record = re.sub(r"(?m)^([A-Z][A-Z\d]) -", r"\1  -", record)
    tags = _parser(is_ris).parse(f"TY  - \n{record}\nER  - ")[0]

    def lines(*names: str) -> list[str]:
        return next(filter(None, ([*filter(None, tags.get(name, ()))] for name in names)), [])

    def found(pattern: str, value: str) -> str:
        return match[0] if (match := re.search(pattern, value, re.I)) else ""

    of = {name: lines(*each) for name, each in (_RIS_TAGS if is_ris else _MEDLINE_TAGS).items()}
    cells = {name: " ".join(" ".join(each).split()) for name, each in of.items()}
    base = " ".join(lines("DB") + lines("DP"))
    pmid = cells["pmid"] or next(
        (" ".join(lines(tag)) for name, tag in _PMID_TAGS.items() if found(name, base)), ""
    )
    if not pmid and found("ovid medline", base):
        pmid = found(r"(?<=&AN=)\d+", cells["url"])
    dois = f"{cells['doi']} {' '.join(lines('LID'))}"
    cells |= {
        "abstract": cells["abstract"].removeprefix("[No abstract available]"),  # says Scopus
        "authors": "; ".join(of["authors"]),
        "year": found(r"\d{4}", cells["year"]),
        "page": found(r"^[a-z]*\d+", cells["page"]),
        "doi": found(r"10\.\d{4,}/\S+(?!\S| \[pii)", re.sub("%2[Ff]", "/", dois))
        .rstrip(".")
        .lower(),
        "pmid": found(r"^[1-9]\d{0,7}(?!\S)", pmid),
        "url": found(r"\S+", cells.get("url", "")),
    }
    return Reference(**cells)


@cache
def _parser(is_ris: bool) -> Any:
    import rispy  # only these files need it

    class MedlineParser(rispy.RisParser):
        def parse_line(self, line: str) -> tuple[str | None, str]:
            is_tagged = re.match(r"[A-Z][A-Z ]{3}-(?!\S)|PMID-", line)
            return (line[:4].strip(), line[5:].strip()) if is_tagged else (None, line.strip())

    tags = [tag for each in (_RIS_TAGS if is_ris else _MEDLINE_TAGS).values() for tag in each]
    tags += ["TY", "DB", "DP", *_PMID_TAGS.values()]
    return (rispy.RisParser if is_ris else MedlineParser)(
        mapping={tag: tag for tag in tags},
        list_tags=tags,
        delimiter_tags_mapping={},
        skip_unknown_tags=True,
    )


# ------------------------------------------------------------------------------------------------
# Which records of literature searches are one paper. In doubt they are two, so none is lost.

_TELLING_TITLE, _TELLING_ABSTRACT = 30, 200  # letters. Many papers share a shorter one.
_MARKUP = re.compile(r"</?(?:i|b|em|sub|sup|inf)>|&amp;")


def reference_id(record: Reference) -> str:
    """Make an id from the record alone, so that no other file can change it.

    Label files hold these, so the recipe must never change.
    """
    if record.pmid:
        return f"pmid{record.pmid}"
    is_known = record.doi and len(title := _key(record.title)) >= _TELLING_TITLE
    content = "\x1f".join((record.doi, title) if is_known else map(_key, record))
    return "r" + hashlib.sha256(content.encode(errors="replace")).hexdigest()[:12]


def papers(records: Sequence[Reference], ids: Sequence[str]) -> list[list[int]]:
    """Group the records' numbers by paper, with the copy that has the longest abstract first."""
    order = sorted(range(len(records)), key=lambda n: (-len(records[n].abstract), records[n]))
    groups = [[n] for n in range(len(records))]

    def join(key: Callable[[int], Hashable], *fields: str) -> None:
        """Join the groups of records that have one key, unless they differ in one of `fields`."""
        earlier: dict[Hashable, list[int]] = defaultdict(list)
        for n in (n for n in order if key(n)):
            for other in earlier[key(n)]:
                ours, theirs = groups[n], groups[other]
                if ours is theirs or not any(_differ(records, ours, theirs, f) for f in fields):
                    theirs += ours if ours is not theirs else []
                    for member in ours:
                        groups[member] = theirs
                    break
            else:
                earlier[key(n)].append(n)

    titles = [_key(record.title) for record in records]
    # Some databases add the title in its own language, in brackets.
    stems = [_key(re.sub(r"(?<=.)\[[^][]{30,}\]\W*$", "", record.title)) for record in records]
    of_doi: dict[str, set[str]] = defaultdict(set)
    for record, stem in zip(records, stems, strict=True):
        of_doi[record.doi] |= {stem} - {""}

    def doi_and_title(n: int) -> Hashable:
        return records[n].doi and len(stems[n]) >= _TELLING_TITLE and (records[n].doi, stems[n])

    def doi_and_any_title(n: int) -> Hashable:
        doi = records[n].doi
        return doi and (doi, stems[n] if len(of_doi[doi]) > 1 else "")

    def doi_and_abstract(n: int) -> Hashable:
        if not records[n].doi or len(of_doi[records[n].doi]) < 2:
            return None
        abstract = _key(re.split(r"(?:Copyright )?©", records[n].abstract)[0])
        return len(abstract) >= _TELLING_ABSTRACT and (records[n].doi, abstract)

    def title(n: int) -> Hashable:
        place = titles[n], records[n].year, records[n].volume, records[n].page.lower()
        return titles[n] if len(titles[n]) >= _TELLING_TITLE else all(place) and place

    join(ids.__getitem__)
    join(doi_and_title, "pmid")
    join(doi_and_any_title, "pmid", "page", "authors", "abstract")
    join(doi_and_abstract, "pmid", "page", "authors")
    join(title, "pmid", "doi", "year", "volume", "page", "authors", "journal", "abstract")
    rank = {n: place for place, n in enumerate(order)}
    return [sorted(group, key=rank.__getitem__) for n, group in enumerate(groups) if group[0] == n]


def _differ(records: Sequence[Reference], ours: list[int], theirs: list[int], field: str) -> bool:
    """Tell whether two groups both have a field, and agree in no pair of its values."""
    a, b = ({getattr(records[n], field) for n in group} - {""} for group in (ours, theirs))
    return bool(a and b) and not any(_AGREE.get(field, eq)(x, y) for x in a for y in b)


def _words(text: str) -> list[str]:
    """Split a text without its case, accents, markup and punctuation, but for the + of HER2+."""
    text = _MARKUP.sub("", text.casefold())
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return re.findall(r"[^\W_]+|\+", text)


def _key(text: str) -> str:
    return "".join(_words(text))


def _same_first_author(a: str, b: str) -> bool:
    ours, theirs = ({w for w in _words(each.partition(";")[0]) if len(w) > 1} for each in (a, b))
    return bool(ours & theirs) or _key(a) == _key(b)


def _same_journal(a: str, b: str) -> bool:
    """Tell whether one name could be short for the other."""
    short, whole = sorted((_key(each).removeprefix("the") for each in (a, b)), key=len)
    letters = iter(whole)
    return all(letter in letters for letter in short)


def _same_abstract(a: str, b: str) -> bool:
    short, whole = sorted((set(_words(each)) for each in (a, b)), key=len)
    return len(short & whole) >= 0.8 * len(short)


_AGREE: dict[str, Callable[[str, str], bool]] = {
    "authors": _same_first_author,
    "journal": _same_journal,
    "abstract": _same_abstract,
    "page": lambda a, b: a.lower() == b.lower(),
}
