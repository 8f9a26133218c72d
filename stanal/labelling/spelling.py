"""One spelling for each class, entity type or domain, and doubts about the rare ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher

import pandas as pd

from stanal.features.text import folded, name_key
from stanal.messages import listed

SEVERAL = "looks like several classes"
_RARE = 4  # a name that is used less often may be a slip of the hand


def one_spelling(preferred: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """For each of these names, the first one that has the same key."""
    first: dict[str, str] = {}
    return {name: first.setdefault(key(name), name) for name in preferred}


def class_key(declared: Iterable[str]) -> Callable[[str], str]:
    """`name_key`, but numbers that are declared apart, such as 250 and 250.0, stay apart."""
    spellings = Counter(map(name_key, set(map(folded, declared))))
    return lambda name: folded(name) if spellings[name_key(name)] > 1 else name_key(name)


def domains_spelled_alike(domains: pd.DataFrame, known: Iterable[str] = ()) -> pd.DataFrame:
    """`Books` and `books` are one domain, spelled as a `known` one is, or else as is commonest."""
    known = sorted(set(known))
    spelled = {
        grouping: names.map(
            one_spelling([*known, *commonest_first(Counter(names))], folded) | {n: n for n in known}
        ).astype(object)
        for grouping, names in domains.items()
    }
    return domains.assign(**spelled)


def commonest_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))


def likely_slips(counts: Counter[str], declared: Sequence[str], likeness: float) -> dict[str, str]:
    """What is odd about each name that is rare and much like another, or was not declared."""
    slips = {}
    for name in sorted(counts.keys() - set(declared)):
        commoner = [other for other in counts if counts[name] < min(counts[other], _RARE)]
        alike = {
            other: SequenceMatcher(None, name_key(name), name_key(other)).ratio()
            for other in (*declared, *commoner)
            if re.sub(r"\D", "", name) == re.sub(r"\D", "", other)
        }
        if _has_several(name, counts, declared):
            slips[name] = SEVERAL
        elif max(alike.values(), default=0) >= likeness:
            slips[name] = f"may be a typo for {max(alike, key=alike.__getitem__)!r}"
        elif declared:
            slips[name] = f"is not among --classes or --codebook ({listed(declared)})"
    return slips


def _has_several(name: str, counts: Counter[str], declared: Sequence[str]) -> bool:
    """A bar nearly always joins classes. Other marks also stand within names."""

    def parts(marks: str) -> list[str]:
        found = [folded(part) for part in re.split(marks, name)]
        return found if len(found) > 1 and all(found) else []

    if not (parts("[#|;]") or parts("[,+/&]")):
        return False
    known = set(map(folded, [*counts, *declared]))
    all_known = bool(parts("[,+/&]")) and known.issuperset(parts("[,+/&]"))
    return bool(parts(r"\|")) or all_known or not known.isdisjoint(parts("[#;]"))
