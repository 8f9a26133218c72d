"""One spelling for each class, entity type or domain, and doubts about the rare ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher

import pandas as pd

from stanal.errors import InputError
from stanal.features.text import folded, name_key, spreadsheet_key
from stanal.formats.stamp import digest
from stanal.labelling.log import Label
from stanal.messages import listed

_RARE = 4  # a name that is used less often may be a slip of the hand
_TWO_SLIPS = 0.85  # the likeness of a long name to itself with two


def respelled(label: Label | None, spelling: Callable[[str], str]) -> Label | None:
    """Give a class, or each of a set of them, another name. Tags stay as they are."""
    if isinstance(label, frozenset):
        return frozenset(map(spelling, label))
    return spelling(label) if isinstance(label, str) else label


def label_digest(label: Label | None) -> str:
    """Give a short text that is equal for the spellings of one label, and empty for none."""
    if label is None:
        return ""
    names = map(spreadsheet_key, [label] if isinstance(label, str) else label)
    return digest(names if isinstance(label, list) else sorted(names))


def one_spelling(preferred: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """Give, for each of these names, the first one that has the same key."""
    first: dict[str, str] = {}
    return {name: first.setdefault(key(name), name) for name in preferred}


def class_key(declared: Iterable[str]) -> Callable[[str], str]:
    """Give a `name_key` that keeps apart numbers which are declared apart, as 250 and 250.0."""
    spellings = Counter(map(name_key, set(map(folded, declared))))
    return lambda name: folded(name) if spellings[name_key(name)] > 1 else name_key(name)


def domains_spelled_alike(domains: pd.DataFrame, known: Iterable[str] = ()) -> pd.DataFrame:
    """Give `Books` and `books` one spelling: a `known` one, or else the commonest."""
    known = sorted(set(known))
    spelled = {
        grouping: names.map(
            one_spelling([*known, *commonest_first(Counter(names))], folded) | {n: n for n in known}
        ).astype(object)
        for grouping, names in domains.items()
    }
    return domains.assign(**spelled)


def commonest_first(counts: Counter[str]) -> list[str]:
    """Sort names by their counts, from the largest, and then alphabetically."""
    return sorted(counts, key=lambda name: (-counts[name], name))


def likely_slips(counts: Counter[str], declared: Sequence[str], likeness: float) -> dict[str, str]:
    """Say what is odd about each name that is rare and much like another, or is undeclared."""
    slips = {}
    for name in sorted(counts.keys() - set(declared)):
        commoner = [other for other in counts if counts[name] < min(counts[other], _RARE)]
        alike = {
            other: SequenceMatcher(None, name_key(name), name_key(other)).ratio()
            for other in (*declared, *commoner)
            if re.sub(r"\D", "", name) == re.sub(r"\D", "", other)
        }
        if max(alike.values(), default=0) >= likeness:
            slips[name] = f"may be a typo for {max(alike, key=alike.__getitem__)!r}"
        elif declared:
            slips[name] = f"is not among --classes or --codebook ({listed(declared)})"
    return slips


def refuse_typos(
    counts: Counter[str], declared: Sequence[str], place: Callable[[str], str]
) -> None:
    """Refuse a rare name that is not declared, and is a slip of the hand from one that is."""
    for name in sorted(n for n in counts.keys() - set(declared) if counts[n] < _RARE):
        for meant in (each for each in declared if _is_a_slip(name_key(name), name_key(each))):
            raise InputError(
                f"{place(name)}: {name!r} is not among the classes, and may be a typo for "
                f"{meant!r}. Mend it or, if it is a class of its own, add it to --classes or the "
                "codebook."
            )


def shared_start(first: str, second: str) -> int:
    """Count the characters before the first on which two texts differ."""
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def is_one_edit(first: str, second: str) -> bool:
    """Tell whether one character was added, dropped or changed, or two were swapped."""
    start = shared_start(first, second)
    end = shared_start(first[start:][::-1], second[start:][::-1])
    a, b = first[start : len(first) - end], second[start : len(second) - end]
    return (max(len(a), len(b)) == 1 or (len(a) == 2 and a == b[::-1])) and not re.search(
        r"\d", a + b
    )


def _is_a_slip(name: str, meant: str) -> bool:
    """Tell whether a name is a typo of another.

    A long name may have two slips, but `irrelevant` is none for `relevant`.
    """
    if min(len(name), len(meant)) < 2 or len(meant) < 3:
        return False
    is_close = SequenceMatcher(None, name, meant).ratio() >= _TWO_SLIPS and name[:2] == meant[:2]
    has_digits = re.search(r"\d", name + meant)
    return is_one_edit(name, meant) or (
        is_close and abs(len(name) - len(meant)) <= 2 and not has_digits
    )
