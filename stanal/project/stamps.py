"""Audits and searches in files: the stamps that record them, and what those give back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from stanal.data.labels import members
from stanal.features.text import name_key
from stanal.formats.header import column_key
from stanal.formats.stamp import LAYOUT, Stamp, digest
from stanal.labelling.audit import Frame, Request, how_to_draw
from stanal.labelling.log import AuditDraw, LabelLog, Rank, Role
from stanal.messages import listed, log
from stanal.project.options import Source
from stanal.project.pool import Entry, LabelFile, Pool
from stanal.tags import parse

# ------------------------------------------------------------------------------------------------
# Audits in files: the stamps that record a draw, and the draws that stamps give back.

_BUCKETS = 32
_SEEDS_TRIED = 100  # for a batch of layout 2, which does not give its seed
_NO_CHANCE, _SMALL_CHANCE = 1e-5, 0.01


def audit_stamps(request: Request, frame: Frame, stamp: Stamp) -> list[Stamp]:
    """Give each row's stamp, from what those of the whole batch have in common."""
    draw, strata = request.draw, frame.strata(request.draw.groupings)
    common = stamp._replace(role=Role.AUDIT, seed=draw.seed or 0, size=request.size)
    common = common._replace(by=draw.groupings, pool=pool_mark(frame))
    lots, stamps = frame.lots(common.seed), {}
    for name, stratum_lots in lots.groupby(strata[lots.index]):
        cut, stratum = request.cuts.get(str(name), -1), digest([str(name)]) * bool(common.by)
        drawn = len(_up_to(stratum_lots, cut))
        stamps[name] = common._replace(
            cut=cut, drawn=drawn, among=len(stratum_lots), stratum=stratum
        )
    return [stamps[name] for name in strata[request.rows]]


def _up_to(lots: pd.Series, cut: int) -> pd.Series:
    return lots[[lot <= cut for lot in lots.tolist()]]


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


def audit_draws(
    entries: Sequence[Entry], frame: Frame, pool: Pool, seed: int
) -> Iterator[AuditDraw]:
    """Give each draw that the label files tell of, with the rows that they no longer list."""
    batches: dict[tuple[LabelFile, Stamp], list[Entry]] = defaultdict(list)
    audit = [entry for entry in entries if entry.role == Role.AUDIT and entry.row >= 0]
    for entry in audit:
        shared = entry.stamp._replace(
            was="", classes=(), added=(), cut=-1, drawn=0, among=0, stratum=""
        )
        batches[entry.file, shared].append(entry)
    for (file, stamp), batch in batches.items():
        present = np.array([entry.row for entry in batch])
        draw = AuditDraw(present, source=file.source, classes=batch[0].classes)
        if not stamp.pool:
            yield _faulty(draw, "has no stamp to say which rows were drawn, and from what")
        elif stamp.version == LAYOUT:
            yield _by_its_cuts(draw._replace(seed=stamp.seed), stamp, batch, frame)
        else:
            yield _of_layout_2(
                draw, batch, frame, pool, seed, np.array([each.row for each in audit])
            )


def _faulty(draw: AuditDraw, fault: str, other_cure: str = "", per_domain: int = 0) -> AuditDraw:
    """Mark a draw with a fault and its cure.

    `per_domain` is how many rows were asked for from each domain, if it was drawn so.
    """
    cure = f"{other_cure} or label" if other_cure else "Label"
    size = per_domain or max(len(set(draw.rows.tolist())), 30)
    return draw._replace(
        fault=f"The audit sample in {draw.source} {fault}. {cure} a new one: "
        f"{how_to_draw(size, bool(per_domain))}. Keep the old file, since its labels still count."
    )


def _by_its_cuts(draw: AuditDraw, stamp: Stamp, entries: list[Entry], frame: Frame) -> AuditDraw:
    per_domain = stamp.size * bool(stamp.by)
    if has_new_rows(stamp.pool, pool_mark(frame)):
        return _faulty(draw, "was drawn before the data grew or changed", per_domain=per_domain)
    known = {column_key(name): name for name in frame.dataset.domains.groupings}
    groupings = tuple(known.get(column_key(name), "") for name in stamp.by)
    if not all(groupings):
        cure = f"Give --domain {listed(stamp.by)}, to which you may add another,"
        return _faulty(draw, "was drawn from each of other domains than these", cure)
    lots = frame.lots(stamp.seed)
    strata = pd.Series(frame.strata(groupings)[lots.index], lots.index)
    # The labelling page draws a row at a time, so there the highest cut is the sample's.
    stamps = {e.stamp.stratum: e.stamp for e in sorted(entries, key=lambda e: e.stamp.cut)}
    rows, lost, expected = [], 0, 0.0
    for name, stratum_lots in lots.groupby(strata):
        if then := stamps.get(digest([str(name)]) * bool(groupings)):
            drawn = _up_to(stratum_lots, then.cut)
            lost += max(then.drawn - len(drawn), 0)
            expected += then.drawn * max(1 - len(stratum_lots) / max(then.among, 1), 0)
        else:  # its rows were all deleted, and its cut with them, but it had this many at least
            drawn = stratum_lots[: stamp.size]
        rows += drawn.index.tolist()
    if special.pdtr(lost, expected) < _SMALL_CHANCE:
        # The rows were kept for being in it, so its lots are no longer random ones.
        fault = (
            "was spared when other rows were removed from the data, so it no longer stands for them"
        )
        return _faulty(draw._replace(seed=stamp.seed + 1), fault, per_domain=per_domain)
    return draw._replace(rows=np.array(rows, dtype=int), groupings=groupings)


def _of_layout_2(
    draw: AuditDraw, entries: list[Entry], frame: Frame, pool: Pool, seed: int, audited: np.ndarray
) -> AuditDraw:
    """Check a draw whose stamp does not say how many rows it had, by making the draw again.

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
    """Give a short hash of each class's name, for a stamp."""
    return tuple(digest([name_key(name)], 4) for name in names)


class ClassesOffered:
    """Which of today's classes there were to choose from, when each entry's batch was made.

    Outside an audit, a class that people came upon as they went counts as one that they could have
    named at any time. So only a class that was declared later makes those labels old.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        classes: dict[str, str],
        declared: Sequence[str],
        source: Source,
    ) -> None:
        """`classes` has the class of each name, or each tag, that a label may hold."""
        self._digests = {
            name: set(
                class_digests([name, *(k for k, now in source.formerly.items() if now == name)])
            )
            for name in classes.values()
        }
        self._undeclared = frozenset(classes.values()) - self._named(declared)
        # Layout 2 has only the declared classes, on its first row. Any others were in the labels.
        self._of_layout_2: dict[LabelFile, frozenset] = {}
        used = {entry.file: set[str]() for entry in entries}
        for entry in (each for each in entries if each.label is not None):
            parts = entry.label if isinstance(entry.label, list) else members(entry.label)
            used[entry.file].update(classes[part] for part in parts if part in classes)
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
        return frozenset(
            name for name, digests in self._digests.items() if not digests.isdisjoint(under)
        )


# ------------------------------------------------------------------------------------------------
# Searches in files: the stamps that record each row's rank, and the ranks that they give back.


def with_rank(stamp: Stamp, rank: Rank | None, mark: str) -> Stamp:
    """Add a row's rank to its stamp, with the checksum from the mark of the pool."""
    if rank is None:
        return stamp
    return stamp._replace(find=str(rank.name), place=rank.place, pool=_checksum(mark))


def with_ranks(
    answers: LabelLog, entries: Sequence[Entry], classes: Sequence[str], mark: str, source: Source
) -> LabelLog:
    """Give each entry's answer the rank in its stamp, unless the pool has changed since.

    New rows were never ranked against it, so its place would say nothing of them.
    """
    spelled = {name_key(name): name for name in classes}

    def rank(stamp: Stamp) -> Rank | None:
        if not stamp.find or stamp.pool != _checksum(mark):
            return None
        name = spelled.get(name_key(source.current_name(stamp.find)))
        return None if name is None else Rank(name, stamp.place)

    ranks = [rank(entry.stamp) for entry in entries]
    if not any(ranks):
        log.warning(
            "Warning: the texts or the class have changed since the search began, so it starts "
            "anew, with the labels so far as known. To go on with it, put the data back as they "
            "were."
        )
    ranked = (each._replace(rank=own) for each, own in zip(answers.answers, ranks, strict=True))
    return LabelLog(answers.size, ranked, answers.draws, answers.verdicts)


def _checksum(mark: str) -> str:
    return mark.partition(".")[0]
