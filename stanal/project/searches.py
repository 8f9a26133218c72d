"""Searches in files: the stamps that record each row's rank, and the ranks that they give back."""

from collections.abc import Sequence

from stanal.features.text import name_key
from stanal.formats.stamp import Stamp
from stanal.labelling.log import LabelLog, Rank
from stanal.messages import log
from stanal.project.options import Source
from stanal.project.pool import Entry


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
