"""Audits in files: the stamps that record a draw, and the draws that stamps give back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd

from stanal.features.text import name_key
from stanal.formats.header import column_key
from stanal.formats.stamp import LAYOUT, Stamp, digest
from stanal.labelling.audit import Frame, Request, how_to_draw
from stanal.labelling.kinds import LabelKind
from stanal.labelling.log import Draw, Role
from stanal.messages import listed
from stanal.project.options import Source
from stanal.project.pool import Entry, LabelFile, Pool
from stanal.tags import parse

_BUCKETS = 32
_SEEDS_TRIED = 100  # for a batch of layout 2, which does not give its seed
_NO_CHANCE = 1e-5


def audit_stamps(request: Request, frame: Frame, stamp: Stamp) -> list[Stamp]:
    """Give each row's stamp, from what those of the whole batch have in common."""
    draw, strata = request.draw, frame.strata(request.draw.groupings)[request.rows]
    common = stamp._replace(role=Role.AUDIT, seed=draw.seed or 0, size=request.size)
    common = common._replace(by=draw.groupings, pool=pool_mark(frame))
    return [
        common._replace(cut=request.cuts.get(name, -1), stratum=digest([name]) * bool(common.by))
        for name in strata
    ]


def pool_mark(frame: Frame) -> str:
    """Give a checksum of the rows, and how many of them fall in each of a few buckets."""
    counts = np.bincount((frame.hashes % np.uint64(_BUCKETS)).astype(int), minlength=_BUCKETS)
    checksum = int(np.bitwise_xor.reduce(frame.hashes)) >> 32
    return ".".join(f"{number:x}" for number in [checksum, *counts.tolist()])


def has_new_rows(before: str, now: str) -> bool:
    """Compare two marks. A new row goes unnoticed only if its bucket has lost more than it gained.

    It is then drawn or not by its lot, as any row is, so the sample is a random one all the same.
    """
    try:
        old, new = ([int(number, 16) for number in mark.split(".")] for mark in (before, now))
        changes = np.subtract(new[1:], old[1:])
    except ValueError:
        return True
    return old != new and (changes.max() > 0 or not changes.any())


def read_draws(
    entries: Sequence[Entry],
    frame: Frame,
    pool: Pool,
    seed: int,
    classes_of: Callable[[Entry], frozenset | None],
) -> Iterator[Draw]:
    """Give each draw that the label files tell of, with the rows that they no longer list."""
    batches: dict[tuple[LabelFile, Stamp], list[Entry]] = defaultdict(list)
    audit = [entry for entry in entries if entry.role == Role.AUDIT and entry.row >= 0]
    for entry in audit:
        shared = entry.stamp._replace(was="", classes=(), cut=-1, stratum="")
        batches[entry.file, shared].append(entry)
    for (file, stamp), own in batches.items():
        present = np.array([entry.row for entry in own])
        draw = Draw(present, source=file.source, classes=classes_of(own[0]))
        if not stamp.pool:
            yield _faulty(draw, "has no stamp to say which rows were drawn, and from what")
        elif stamp.version == LAYOUT:
            yield _by_its_cuts(draw._replace(seed=stamp.seed), stamp, own, frame)
        else:
            yield _of_layout_2(draw, own, frame, pool, seed, np.array([each.row for each in audit]))


def _faulty(draw: Draw, fault: str, other_cure: str = "") -> Draw:
    cure = f"{other_cure} or label" if other_cure else "Label"
    size = max(len(set(draw.rows.tolist())), 30)
    said = f"The audit sample in {draw.source} {fault}. {cure} a new one: {how_to_draw(size)}."
    return draw._replace(fault=f"{said} Keep the old file, since its labels still count.")


def _by_its_cuts(draw: Draw, stamp: Stamp, entries: list[Entry], frame: Frame) -> Draw:
    if has_new_rows(stamp.pool, pool_mark(frame)):
        return _faulty(draw, "was drawn before the data grew or changed")
    known = {column_key(name): name for name in frame.dataset.domains.groupings}
    groupings = tuple(known.get(column_key(name), "") for name in stamp.by)
    if not all(groupings):
        cure = f"Give --domain {listed(stamp.by)}, to which you may add another,"
        return _faulty(draw, "was drawn from each of other domains than these", cure)
    lots = frame.lots(stamp.seed)
    strata = pd.Series(frame.strata(groupings)[lots.index], lots.index)
    cuts, rows = {entry.stamp.stratum: entry.stamp.cut for entry in entries}, []
    for name, own in lots.groupby(strata):
        cut = cuts.get(digest([str(name)]) * bool(groupings))
        # A domain whose rows were all deleted has lost its cut, but had this many rows at least.
        drawn = own[: stamp.size] if cut is None else own[[lot <= cut for lot in own.tolist()]]
        rows += drawn.index.tolist()
    return draw._replace(rows=np.array(rows, dtype=int), groupings=groupings)


def _of_layout_2(
    draw: Draw, entries: list[Entry], frame: Frame, pool: Pool, seed: int, audited: np.ndarray
) -> Draw:
    """Such a stamp does not say how many rows were drawn, so the draw is made again to see.

    It took the first rows of a seeded shuffle, and any gaps among those are rows that were deleted.
    """
    ids, dataset = sorted(set(pool.ids)), frame.dataset
    if entries[0].stamp.pool.split(".")[:2] != [str(len(ids)), digest(ids)]:
        return _faulty(draw, "was drawn before the data grew or changed")
    per_domain = any(entry.stamp.stratum for entry in entries)
    groupings = tuple(dataset.domains.groupings) if per_domain else ()
    keys = np.arange(len(pool.ids)) if pool.sentences is None else frame.questions
    rows, strata = dataset.in_order(dataset.readable), frame.strata(groupings)
    rows, candidates = rows[~pd.Index(keys[rows]).duplicated()], []
    for each in dict.fromkeys([seed, *range(_SEEDS_TRIED)]):
        order = np.random.default_rng(np.random.SeedSequence(each, spawn_key=[1])).permutation(rows)
        ranks = pd.Series(order).groupby(strata[order]).cumcount()
        last = ranks[np.isin(keys[order], keys[draw.rows])].groupby(pd.Series(strata[order])).max()
        candidates.append(order[ranks <= last.reindex(strata[order]).fillna(last.max()).to_numpy()])
        gaps = (~np.isin(keys[candidates[-1]], keys[audited])).sum()
        if not gaps or (len(candidates[-1]) / len(rows)) ** len(draw.rows) < _NO_CHANCE:
            return draw._replace(rows=candidates[-1], groupings=groupings)
    if len(drawn := min(candidates, key=len)) <= 2 * len(audited):  # it is much of a small pool
        return draw._replace(rows=drawn, groupings=groupings)
    cure = "Give the --seed and --domain that it was drawn with,"
    return _faulty(draw, "cannot be drawn again to see whether it is whole", cure)


def class_digests(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(digest([name_key(name)], 4) for name in names)


class ClassesOffered:
    """Which of today's classes there were to choose from, when each entry's batch was made.

    Outside an audit, a class that people came upon as they went counts as one that they could have
    named at any time. So only a class that was declared later makes those labels old.
    """

    def __init__(
        self, entries: Sequence[Entry], kind: LabelKind, declared: Sequence[str], source: Source
    ) -> None:
        self._digests = {
            name: set(
                class_digests([name, *(k for k, now in source.formerly.items() if now == name)])
            )
            for name in kind.classes
        }
        self._undeclared = frozenset(kind.classes) - self._named(declared)
        # Layout 2 has only the declared classes, on its first row. Any others were in the labels.
        self._of_layout_2: dict[LabelFile, frozenset] = {}
        used = {entry.file: set[str]() for entry in entries}
        for entry in (each for each in entries if each.label is not None):
            used[entry.file].update(kind.counts([entry.label]))
        self._seen = frozenset().union(*used.values())
        for entry in (
            each for each in entries if each.stamp.classes and each.stamp.version < LAYOUT
        ):
            earlier = (names for file, names in used.items() if file.rank <= entry.file.rank)
            self._of_layout_2[entry.file] = self._named(entry.stamp.classes).union(*earlier)
        self._under = cache(self._under_digests)

    def __call__(self, entry: Entry) -> frozenset | None:
        is_audit = entry.role == Role.AUDIT
        if entry.stamp.version == LAYOUT and entry.role:
            offered = self._under(entry.stamp.under)
        elif entry.file in self._of_layout_2 or (is_audit and entry.stamp.version):
            offered = self._of_layout_2.get(entry.file, self._seen)
        else:
            return None
        return offered if is_audit else offered | self._undeclared

    def _named(self, names: Sequence[str]) -> frozenset:
        return self._under_digests(
            class_digests(parse(name)[1] or name for name in names) + class_digests(names)
        )

    def _under_digests(self, under: tuple[str, ...]) -> frozenset:
        return frozenset(name for name, own in self._digests.items() if not own.isdisjoint(under))
