"""Which records of literature searches are one paper. In doubt they are two, so none is lost."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from operator import eq

from stanal.formats.references import Reference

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
