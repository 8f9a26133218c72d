"""Which files hold labels, whose they are, and which counts where two of them disagree.

A folder of label files is tidied by hand, so it comes to hold backups, repeated exports and
predictions. An entry replaces another only where something shows that it is the correction.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np

from stanal.errors import InputError
from stanal.features.text import folded, name_key, natural_key
from stanal.formats.cells import JOINER, label_cell
from stanal.formats.sentences import COLUMN_FILES
from stanal.formats.tables import TABLES, UNREAD
from stanal.formats.text import extension
from stanal.labelling.log import Label, Role
from stanal.messages import listed, log
from stanal.project.class_names import label_digest, respelled
from stanal.project.options import Source
from stanal.project.pool import DATA, Entry, LabelFile, file_names

_READ = (*TABLES, *COLUMN_FILES, ".txt", ".zip", *UNREAD, ".ann")  # the last get a message
_OURS = (".xml", ".toml", ".nc", ".html")
_DATE = r"(?<!\d)20\d\d[-_]?[01]\d[-_]?[0-3]\d(?:[-_ t]?\d\d){0,3}"  # with the year first
_STEP = r"(?<![a-z])(?:round|batch|part|wave|week|day|session|version|v)[-_ ]?"
_BACKUP = re.compile(r"(?<![a-z])(?:copy|backup|bak|old|orig|original)(?![a-z])|\(\d+\)")
_NO_NAME = re.compile(rf"{_STEP}\d+|{_DATE}|{_BACKUP.pattern}|(?<![a-z])(?:final|new)(?![a-z])")
# A number or a date that tells when a file was made, and not whose it is.
_SEQUENCE = re.compile(rf"({_DATE})|(?:{_STEP}|^|(?:labels?|tags|export)[-_ ]?)(\d{{1,3}})(?!\d)")
_FEWEST_ALIKE = 20  # labels that all agree with another coder's, and so are taken for a copy


def label_files(source: Source) -> list[LabelFile]:
    """List them in order. A file that is named twice has the later of its places."""
    others = {path.resolve() for path in [*source.data, source.codebook, *source.outputs] if path}
    files: dict[Path, LabelFile] = {}
    for rank, given in enumerate(source.labels):
        for path in _in_folder(given, others) if given.is_dir() else [given]:
            files.pop(path.resolve(), None)
            files[path.resolve()] = LabelFile(path, rank)
    return list(files.values())


def _in_folder(folder: Path, others: set[Path]) -> list[Path]:
    """List a folder's label files by name, with round2 before round10.

    `others` have another part in the command.
    """

    def natural(path: Path) -> tuple[str, str]:
        return natural_key(path.stem), path.name

    inside = (each for each in folder.iterdir() if not each.name.startswith((".", "~$")))
    paths = sorted((each for each in inside if each.resolve() not in others), key=natural)
    files = [each for each in paths if extension(each) in _READ and not each.is_dir()]
    if rest := [each.name for each in paths if each not in files and extension(each) not in _OURS]:
        log.info(f"These in {folder} are not label files, and are passed over: {listed(rest)}.")
    log.remark(f"The label files in {folder}: {listed(each.name for each in files) or 'none yet'}.")
    return files


def with_coders(entries: list[Entry], source: Source) -> list[Entry]:
    """Name the coder of each entry that has none.

    That is a tool's annotator, or whom its batch was for, or else its file. But if only batches
    name anyone, all the other labels are still one person's.
    """
    if not (source.has_coders or any(entry.coder for entry in entries)):
        return [e._replace(coder=folded(e.stamp.coder)) if e.stamp.coder else e for e in entries]
    annotators: dict[LabelFile, set[str]] = defaultdict(set)
    for entry in (each for each in entries if each.label is not None and not each.coder):
        annotators[entry.file].add(entry.annotator)
    # People who each run a tool of their own are all its first user, so there the file names them.
    on_a_server = {name for names in annotators.values() if len(names) > 1 for name in names}
    names = _coders_by_name(list(annotators))

    def coder(entry: Entry) -> str:
        meant, in_its_name = folded(entry.stamp.coder), _words(folded(entry.file.path.stem))
        is_theirs = entry.stamp.is_signed or {*_words(meant)} <= {*in_its_name}
        if source.coder_per_file and not is_theirs:
            meant = ""  # the batch has been passed on, and named after who got it
        is_known = entry.annotator in on_a_server or (source.coder and not meant)
        return entry.coder or (is_known and entry.annotator) or meant or names.get(entry.file, "")

    named = [entry._replace(coder=coder(entry)) for entry in entries]
    stated = {name for entry in entries for name in (entry.coder, folded(entry.stamp.coder))}
    copies = dict(_copies(named, set(names.values()) - stated))
    return [entry._replace(coder=_original(entry.coder, copies)) for entry in named]


def _coders_by_name(files: list[LabelFile]) -> dict[LabelFile, str]:
    """Give `ana.csv`, `ana-round2.csv`, `ana - Copy.csv` and `ana/round3.csv` one coder."""
    whole = dict(zip(files, map(folded, file_names([file.path for file in files])), strict=True))
    names = {file: " ".join(_words(_NO_NAME.sub(" ", name))) for file, name in whole.items()}
    names = {
        file: name if name and name != " ".join(_words(whole[file])) else whole[file]
        for file, name in names.items()
    }
    by_length = sorted(files, key=lambda file: len(_words(whole[file])))
    for file in by_length:
        for spelled in (whole, names):
            shorter = (
                each for each in by_length if {*_words(spelled[each])} < {*_words(spelled[file])}
            )
            names[file] = names[next((each for each in shorter if _words(spelled[each])), file)]
    return names


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def _copies(entries: list[Entry], after_files: set[str]) -> Iterator[tuple[str, str]]:
    """Find the coders, among those named after files, whose work is only a copy of another's."""
    work: dict[str, dict[int, Entry]] = defaultdict(dict)
    for entry in (each for each in entries if each.label is not None and not each.is_echo):
        work[entry.coder][entry.row] = entry
    for coder, other in permutations(sorted(work, reverse=True), 2):
        are_left = coder in after_files and {coder, other} <= work.keys()
        if are_left and _is_repeated(work[coder], work[other]):
            log.warning(
                f"Warning: the labels of {coder!r} repeat those of {other!r}, so the two count as "
                "one coder. If they are two people, name them in a column, and add --coder."
            )
            del work[coder]
            yield coder, other


def _is_repeated(part: dict[int, Entry], whole: dict[int, Entry]) -> bool:
    if not part.keys() <= whole.keys():
        return False
    pairs = [(entry, whole[row]) for row, entry in part.items()]
    if len({a.created for a, _ in pairs}) > 1 and all(a.created == b.created for a, b in pairs):
        return True
    one_user = all(a.annotator and a.annotator == b.annotator for a, b in pairs)
    agree = all(label_digest(a.label) == label_digest(b.label) for a, b in pairs)
    return agree and (one_user or len(pairs) >= _FEWEST_ALIKE)


def _original(coder: str, copies: dict[str, str]) -> str:
    return _original(copies[coder], copies) if coder in copies else coder


def in_order_of_counting(entries: list[Entry], ids: np.ndarray, source: Source) -> list[Entry]:
    """Put each correction after what it corrects, as the log needs them, and drop the echoes."""
    by_row: dict[int, list[int]] = defaultdict(list)
    for number, entry in enumerate(entries):
        if entry.label is not None:
            by_row[entry.row].append(number)
    ordered: list[Entry | None] = list(entries)
    changed: dict[tuple[LabelFile, bool], list[str]] = defaultdict(list)
    for row, numbers in ((row, of_row) for row, of_row in by_row.items() if len(of_row) > 1):
        rivals: dict[tuple[bool, str], list[int]] = defaultdict(list)
        for number in _without_echoes(numbers, entries, ids[row]):
            is_review = entries[number].role == Role.REVIEW
            rivals[is_review, "" if is_review else entries[number].coder].append(number)
        for number in numbers:
            ordered[number] = None
        corrections = []
        for places in rivals.values():
            of_row = [entries[number] for number in places]
            winner = _winner(of_row, ids[row], source)
            for number, entry in zip(
                places, sorted(of_row, key=lambda e: e is winner), strict=True
            ):
                ordered[number] = entry
            if any(_differ(entry, winner) for entry in of_row if entry.file != winner.file):
                corrections.append(winner)
        reviews = [entries[number] for number in rivals.get((True, ""), ())]
        for entry in (entries[number] for number in numbers):
            is_correction = any(entry is each for each in corrections)
            if not reviews or entry.role == Role.REVIEW:
                changed[entry.file, True] += [ids[row]] * is_correction
            elif entry.role != Role.AUDIT and all(_differ(entry, review) for review in reviews):
                is_later = is_correction or entry.file.rank > reviews[-1].file.rank
                changed[entry.file, False] += [ids[row]] * is_later
    for (file, counts), names in (each for each in changed.items() if each[1]):
        some = listed(dict.fromkeys(names), 3)
        log.remark(
            f"{file.path} changes the earlier labels of {some}."
            if counts
            else f"{file.path} has other labels for {some} than a review batch, whose labels count."
        )
    return [entry for entry in ordered if entry is not None]


def _without_echoes(numbers: list[int], entries: list[Entry], name: str) -> list[int]:
    """Drop the entries that only echo another, unless the row has no other label."""
    originals = [number for number in numbers if not entries[number].is_echo]
    for echo in (entries[number] for number in numbers if originals and number not in originals):
        others = [entries[number] for number in originals]
        # With no stamp, a copy that is out of date looks just like one that was corrected.
        if (
            not echo.stamp.version
            and echo.sentence is None
            and all(_differ(echo, o) for o in others)
        ):
            if echo.file.rank > others[-1].file.rank:
                raise InputError(_undecided(others[-1], echo, name))
            log.remark(
                f"{echo.place} has an older copy of the label at {others[-1].place}, which counts."
            )
    return originals or numbers[-1:]


def _winner(rivals: list[Entry], name: str, source: Source) -> Entry:
    """Find the entry that no other corrects. Every other label must have been corrected."""
    for first, second in permutations(rivals, 2):
        if (first.file, first.coder) == (second.file, second.coder) and _differ(first, second):
            raise InputError(_contradiction(first, second, name))
    pairs = permutations(rivals, 2)
    corrected = {id(b) for a, b in pairs if _differ(a, b) and _corrects(a, b, source)}
    standing = [entry for entry in rivals if id(entry) not in corrected] or rivals
    winner = max(standing[::-1], key=lambda entry: entry.stamp.round)
    for entry in standing:
        if entry.file != winner.file and _differ(entry, winner):
            raise InputError(_undecided(entry, winner, name))
    return winner


def _corrects(entry: Entry, other: Entry, source: Source) -> bool:
    """Tell whether one entry corrects another.

    It goes by what they show, then by the order of --labels, and last by the files' names.
    """
    if entry.updated and other.updated and entry.updated != other.updated:
        return entry.updated > other.updated
    if _was_made_over(entry, other) or _was_made_over(other, entry):
        return _was_made_over(entry, other)
    name, other_name = (folded(each.file.path.stem) for each in (entry, other))
    if entry.file.rank != other.file.rank:
        is_backup = _BACKUP.search(name) and not _BACKUP.search(other_name)
        is_version = source.coder_per_file and {*_words(other_name)} < {*_words(name)}
        is_doubtful = other.file != DATA and (is_backup or is_version)
        return entry.file.rank > other.file.rank and not is_doubtful
    if entry.is_second != other.is_second:
        return entry.is_second
    of_one_batch = entry.stamp.round == other.stamp.round >= 0
    return not of_one_batch and _comes_after(name, other_name)


def _was_made_over(entry: Entry, other: Entry) -> bool:
    return entry.stamp.was == label_digest(other.label) and entry.stamp.round > other.stamp.round


def _comes_after(name: str, other: str) -> bool:
    """Tell whether the names differ only in one round's number or date, and this is the later."""
    (words, numbers), (other_words, other_numbers) = (
        (
            _SEQUENCE.sub(lambda match: re.sub(r"\d", "", match[0]), each),
            [int(re.sub(r"\D", "", date or number)) for date, number in _SEQUENCE.findall(each)],
        )
        for each in (name, other)
    )
    if words != other_words or len(numbers) != len(other_numbers) or _BACKUP.search(name):
        return False
    differences = [a - b for a, b in zip(numbers, other_numbers, strict=True) if a != b]
    return len(differences) == 1 and differences[0] > 0


def _differ(first: Entry, second: Entry) -> bool:
    def keys(label: Label | None) -> object:
        return [*map(name_key, label)] if isinstance(label, list) else respelled(label, name_key)

    return first.label != second.label and keys(first.label) != keys(second.label)


def _both(first: Entry, second: Entry, name: str) -> str:
    if second.sentence is not None:
        return f"{second.place}: this sentence has other tags at {first.place}."
    now, before = label_cell(second.label), label_cell(first.label)
    return f"{second.place}: the id {name!r} is labelled {now!r}, but {before!r} at {first.place}."


def _coders_cure(entry: Entry) -> str:
    if entry.sentence is not None:
        return ""
    if entry.coder:
        return f" Both count as by {entry.coder!r}; --coder names a column of coders."
    return (
        " If they are by several coders, name their column with --coder, or add --coder-per-file."
    )


def _contradiction(first: Entry, second: Entry, name: str) -> str:
    joining = f"join them in one cell with {JOINER}"
    several = "add --multi-label" if isinstance(second.label, str) else joining
    cure = "" if second.sentence else f" If the text has both, {several}."
    return f"{_both(first, second, name)} Keep one of them.{cure}{_coders_cure(second)}"


def _undecided(first: Entry, second: Entry, name: str) -> str:
    return (
        f"{_both(first, second, name)} Nothing shows which is the correction. If one file is a "
        "backup or an older export, take it away. If not, make the two agree, or delete the label "
        f"that is wrong.{_coders_cure(second)}"
    )
