"""The names of classes: one spelling for each, and which of the names in the labels are classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from itertools import chain
from shlex import quote
from typing import NamedTuple, NoReturn

import pandas as pd

from stanal.data.labels import members, no_answers
from stanal.errors import InputError
from stanal.features.text import folded, name_key, spreadsheet_key
from stanal.formats.cells import JOINER, label_cell
from stanal.formats.stamp import digest
from stanal.labelling.log import Label
from stanal.marks import ERROR_CELL
from stanal.messages import listed, log
from stanal.project.options import Source
from stanal.project.pool import Entry, LabelFile, refuse_one_a_row

# ------------------------------------------------------------------------------------------------
# One spelling for each class, entity type or domain, and doubts about the rare ones.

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


# ------------------------------------------------------------------------------------------------
# Which of the names in all the labels are classes, once every file is read.
#
# A declared name is a class, whatever it looks like. Any other may be several classes in one cell,
# a number that a spreadsheet has rewritten, or a code for no answer. Where it has two readings it
# is refused, and the user decides by --classes, --missing or --multi-label.

MOST_CLASSES = 1000
_LONGEST = 10_000  # characters of a cell that may be several classes
_TYPO_LIKENESS = 0.85
_DECLARE = "name all the classes with --classes or --codebook"


class _Evidence(IntEnum):
    """How much the other labels show that the parts of a cell are classes."""

    NONE = 0
    ALL_RECUR = 1  # each is a part of some other cell too
    ONE_ALONE = 2  # one is a whole label somewhere
    ONE_ALONE_ALL_RECUR = 3
    ALL_ALONE = 4
    ALL_DECLARED = 5
    NEVER = 6


class _Joiner(NamedTuple):
    """Marks that may join classes, with the evidence from which a cell is split, or is refused."""

    marks: str
    splits: _Evidence  # with --multi-label
    refuses: _Evidence
    refuses_one_class: _Evidence  # without --multi-label


_JOINERS = [
    _Joiner(JOINER, _Evidence.NONE, _Evidence.NONE, _Evidence.NONE),
    _Joiner("\n\t;", _Evidence.ALL_RECUR, _Evidence.ALL_RECUR, _Evidence.ALL_RECUR),
    _Joiner(",", _Evidence.ALL_ALONE, _Evidence.ALL_RECUR, _Evidence.ONE_ALONE_ALL_RECUR),
    _Joiner("#", _Evidence.ALL_DECLARED, _Evidence.ONE_ALONE, _Evidence.ONE_ALONE),
    _Joiner("/+&", _Evidence.ALL_DECLARED, _Evidence.ONE_ALONE_ALL_RECUR, _Evidence.ALL_ALONE),
    _Joiner(" ", _Evidence.ALL_DECLARED, _Evidence.ALL_ALONE, _Evidence.NEVER),
]
_ANY_MARK = re.compile("|".join(re.escape(m) for each in _JOINERS for m in each.marks if m != " "))


def understood(entries: list[Entry], declared: Sequence[str], source: Source) -> list[Entry]:
    """Give the entries with nothing but classes in their labels."""
    if source.multi_label:
        entries = _rows_joined(entries)
    names = _Names(entries, [*declared, *source.formerly], source)
    meant = {name: names.classes_in(name) for name in names.first}
    if split := [name for name, parts in meant.items() if len(parts) > 1]:
        log.remark(f"Cells such as {split[0]!r} count as several classes.")
    entries = _renamed(entries, meant, source)
    names = _Names(entries, [*declared, *source.formerly], source)
    names.refuse_no_answers()
    return _renamed(entries, names.restored_numbers(), source)


def often_repeat(groups: Iterable[Sequence]) -> bool:
    """Tell whether groups of labels repeat themselves, as coders' do and a set's classes do not."""
    repeats = [len(set(group)) < len(group) for group in groups if len(group) > 1]
    return sum(repeats) > len(repeats) / 5


def has_a_row_per_class(texts: Sequence[Hashable], labels: Sequence[Label | None]) -> bool:
    """Tell whether sets of classes come one class a row.

    `texts` is equal for the rows of one answer.
    """
    groups = defaultdict(list)
    for text, label in zip(texts, labels, strict=True):
        groups[text].append(label)
    are_single = all(isinstance(label, frozenset) and len(label) < 2 for label in labels)
    return are_single and not often_repeat(groups.values())


def check_names(
    counts: Counter[str], declared: Sequence[str], entries: list[Entry], rows: int
) -> None:
    """Refuse too many classes and the typos of declared ones, and warn of other likely slips."""

    def place(name: str) -> str:
        return next(entry.place for entry in entries[::-1] if name in members(entry.label))

    cure = "Check --label; for several classes a text, add --multi-label."
    if len(counts) > MOST_CLASSES:
        raise InputError(
            f"The labels hold {len(counts):,} different classes, such as {listed(counts, 3)}; "
            f"{MOST_CLASSES:,} is the limit. {cure}"
        )
    undeclared = [name for name in counts if name not in declared]
    refuse_one_a_row(undeclared, rows, "classes", f"{cure} If they are meant, use --codebook.")
    refuse_typos(counts, declared, place)
    for name, slip in likely_slips(counts, declared, _TYPO_LIKENESS).items():
        log.warning(f"Warning: {place(name)}: {name!r} {slip}. It counts as a class of its own.")


def _rows_joined(entries: list[Entry]) -> list[Entry]:
    """In a file with a row for each class, give each row all the classes of its text."""
    files: dict[LabelFile, list[Entry]] = defaultdict(list)
    for entry in (each for each in entries if each.label):
        files[entry.file].append(entry)
    joined: dict[Hashable, frozenset] = {}
    for file_entries in files.values():
        texts = list(map(_answer_key, file_entries))
        if len({*texts}) == len(texts) or not has_a_row_per_class(
            texts, [e.label for e in file_entries]
        ):
            continue
        classes: dict[Hashable, frozenset] = defaultdict(frozenset)
        for text, entry in zip(texts, file_entries, strict=True):
            classes[text] = classes[text].union(members(entry.label))
        if not (
            place := next((e.place for e in file_entries if len(classes[_answer_key(e)]) > 1), "")
        ):
            continue
        if len(classes) > 1 and len({*classes.values()}) == 1:
            raise InputError(
                f"{place}: every text has a row for every class. If another column says which of "
                "them apply, keep only those rows."
            )
        log.remark(
            f"{place}: a text with several rows has the classes of them all. If those are by "
            "several coders, name their column with --coder."
        )
        joined |= classes
    if not joined:
        return entries
    return [
        e._replace(label=joined.get(_answer_key(e), e.label)) if e.label else e for e in entries
    ]


def _answer_key(entry: Entry) -> Hashable:
    """Give what is equal for the lines of one answer to one text."""
    return entry.file, entry.row, entry.coder, entry.annotator, entry.created, entry.stamp


def _renamed(entries: list[Entry], meant: dict[str, list[str]], source: Source) -> list[Entry]:
    """Put in each name's place the classes that it means. With none left, there is no label."""

    def classes(label: Label | None) -> Label | None:
        if label is None or name_key(label_cell(label)) in source.missing_keys:
            return None
        names = [each for name in members(label) for each in meant.get(name, [name])]
        if label and not names:
            return None
        return frozenset(names) if source.multi_label else names[0]

    new = {label: classes(label) for label in {entry.label for entry in entries}}
    return [e if new[e.label] == e.label else e._replace(label=new[e.label]) for e in entries]


class _Names:
    """The names that the labels hold, and what they show of each other."""

    def __init__(self, entries: list[Entry], declared: Iterable[str], source: Source) -> None:
        self.source, self.declared = source, {name_key(name): name for name in declared}
        self.first: dict[str, Entry] = {}  # with each name
        self.files: dict[str, set[LabelFile]] = defaultdict(set)  # by the key of each name
        self.whole = {*self.declared, *source.missing_keys}  # the keys that no mark splits
        for entry in {(e.label, e.file, e.is_listed): e for e in entries[::-1]}.values():
            for name in sorted(members(entry.label)):
                self.first[name] = entry
                self.files[name_key(name)].add(entry.file)
                if entry.is_listed:
                    self.whole.add(name_key(name))
        self.alone = self.whole | {name_key(name.strip(";, ")) for name in self.first}
        parts = ({*map(name_key, _ANY_MARK.split(name))} for name in self.first)
        self._best: dict[str, _Evidence] = {}
        self.uses = Counter(chain.from_iterable(parts))

    def classes_in(self, name: str) -> list[str]:
        """Split a name at the marks that join classes, and drop the codes that --missing names."""
        parts = [name] if self._is_whole(name) else self._split(name)
        return [part for part in parts if name_key(part) not in self.source.missing_keys]

    def _is_whole(self, name: str) -> bool:
        """Tell whether a cell is one name.

        `3,0` is the number 3, unless a cell may have the two classes 3 and 0.
        """
        if re.fullmatch(r"\d+,0", name):
            return not self.source.multi_label or name in self.declared.values()
        return name_key(name) in self.whole

    def _split(self, name: str) -> list[str]:
        several = self.source.multi_label
        for joiner, mark in ((each, m) for each in _JOINERS for m in each.marks if m in name):
            parts = self._parts(name, mark)
            if mark in ";," and name.endswith(mark) and (several or len(parts) == 1):
                return parts or [name]  # a form may put its mark after each option, even the last
            if len(parts) < 2:
                continue
            evidence = self._evidence({*map(name_key, parts)})
            joins_others = several and self._best_evidence(mark) >= joiner.splits
            if several and (evidence >= joiner.splits or (joins_others and mark in "\n\t;")):
                return parts
            if joins_others or evidence >= (
                joiner.refuses if several else joiner.refuses_one_class
            ):
                cure = (
                    f"join them with {JOINER}, or declare them" if several else "add --multi-label"
                )
                self._refuse(name, f"seems to be several classes. If it is, {cure}")
        return [name]

    def _parts(self, name: str, mark: str) -> list[str]:
        """Cut a name at a mark, except within brackets or within the name of a class."""
        if len(name) > _LONGEST or self._is_whole(name):
            return [name]
        pieces, parts = re.split(rf"{re.escape(mark)}(?![^()\[\]]{{0,200}}[)\]])", name), []
        while pieces:
            runs = range(min(len(pieces), 10), 1, -1)
            count = next((n for n in runs if self._is_whole(mark.join(pieces[:n]))), 1)
            parts.append(mark.join(pieces[:count]).strip())
            del pieces[:count]
        return list(filter(None, parts))

    def _best_evidence(self, mark: str) -> _Evidence:
        """Give the most that any one cell shows for this mark."""
        if mark not in self._best:
            cut = (self._parts(name, mark) for name in self.first if mark in name)
            levels = (self._evidence({*map(name_key, parts)}) for parts in cut if len(parts) > 1)
            self._best[mark] = max(levels)
        return self._best[mark]

    def _evidence(self, keys: set[str]) -> _Evidence:
        if keys <= self.alone:
            return _Evidence.ALL_DECLARED if keys <= self.whole else _Evidence.ALL_ALONE
        all_recur = all(self.uses[key] > 1 for key in keys - self.alone)
        if keys.isdisjoint(self.alone):
            return _Evidence.ALL_RECUR if all_recur else _Evidence.NONE
        return _Evidence.ONE_ALONE_ALL_RECUR if all_recur else _Evidence.ONE_ALONE

    def refuse_no_answers(self) -> None:
        """Refuse undeclared labels that often mean no answer, such as NA."""
        codes = no_answers([*self.first, *self.declared.values()])
        # A mark such as "DK, RF" may have been meant as two.
        parts = {name_key(part) for mark in self.source.missing for part in mark.split(",")}
        codes += [name for name in self.first if name_key(name) in parts]
        if codes := [*dict.fromkeys(n for n in codes if name_key(n) not in self.declared)]:
            is_error = ERROR_CELL.fullmatch(codes[0])
            what = "is a spreadsheet's error. Mend it" if is_error else "may mean no answer"
            options = " ".join(f"--missing {quote(code)}" for code in codes)
            self._refuse(
                codes[0],
                f"{what}. To count such rows as unlabelled, add {options} (in Python, the "
                "argument missing_label)",
            )

    def restored_numbers(self) -> dict[str, list[str]]:
        """Find the numbers from which a spreadsheet has taken zeros, as it does from `01`.

        Two ways to write a number are two classes if they are declared so, or stand in one file.
        """
        alike, meant = defaultdict(set), {}
        for key in (*self.files, *self.declared):
            alike[spreadsheet_key(key)].add(key)
        for name in self.first:
            key = name_key(name)
            if key in self.declared or not (others := alike[spreadsheet_key(key)] - {key}):
                continue
            declared = [self.declared[other] for other in others & self.declared.keys()]
            if len(declared) == 1 and key == spreadsheet_key(key):
                log.remark(f"The label {name!r} counts as the class {declared[0]!r}.")
                meant[name] = declared
            elif not any(self.files[key] & self.files.get(other, set()) for other in others):
                self._refuse(
                    name,
                    f"may be {min(others)!r}, with zeros that a spreadsheet has changed. If it is, "
                    "declare only the spelling with the zeros, or write both alike",
                )
        return meant

    def _refuse(self, name: str, fault: str) -> NoReturn:
        raise InputError(
            f"{self.first[name].place}: {name[:60]!r} {fault}. If it is a class of its own, "
            f"{_DECLARE}."
        )
