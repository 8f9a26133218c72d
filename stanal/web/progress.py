"""What `status` and `shares` say of the job's files, for the page's view of the progress.

It is worked out in a process of its own, so that it slows nobody's labelling and can be ended.
"""

import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from subprocess import PIPE, Popen

import numpy as np
import pandas as pd

from stanal.arrays import Json
from stanal.cores import one_core
from stanal.errors import InputError, StanError
from stanal.labelling.coders import agreement, earlier_labels, rows_in_conflict
from stanal.labelling.kinds import ClassKind
from stanal.labelling.learner import Learner
from stanal.labelling.shares import Survey, audit_fault
from stanal.labelling.status import Status, audit_accuracy, scores_as_labels_grew
from stanal.messages import quietly
from stanal.plots.shares import is_overall
from stanal.project.opening import resumed
from stanal.project.options import ModelOptions, Source
from stanal.web.page import label_json

_POINTS = 5  # of the curve
_MOST_DISPUTED = 30


class Progress:
    """The latest figures, each part of which is replaced as soon as it is worked out anew."""

    def __init__(
        self, source: Source, options: ModelOptions, goal: float | None, find: str | None
    ) -> None:
        self._job, self._lock = (source, options, goal, find), threading.Lock()
        self._figures: Json = {}
        self._process: Popen[bytes] | None = None
        self._version: int | None = None

    def latest(self, version: int) -> Json:
        """Give the figures so far. If they are for another `version` of the labels, renew them."""
        with self._lock:
            if self._process is None and version != self._version:
                # In a group of its own, so that Ctrl-C reaches only the server, which ends it.
                words = [sys.executable, "-P", "-m", __name__]
                process = Popen(words, stdin=PIPE, stdout=PIPE, process_group=0)
                self._process, self._version = process, version
                threading.Thread(target=self._receive, args=(process,), daemon=True).start()
            return self._figures | {"isWorking": self._process is not None}

    def close(self) -> None:
        """End any work that is under way."""
        if process := self._process:
            process.kill()

    def _receive(self, process: Popen[bytes]) -> None:
        assert process.stdin and process.stdout  # noqa: PT018
        with suppress(EOFError, OSError, pickle.UnpicklingError), process:
            process.stdin.write(pickle.dumps(self._job))
            process.stdin.close()
            while True:
                self._figures = self._figures | pickle.load(process.stdout)
        if process.returncode:
            self._figures |= {"fault": "The figures could not be worked out. Run `stanal status`."}
        self._process = None


def _main() -> None:
    """Read a job from the server, and send each part of its figures back."""

    def send(part: Json) -> None:
        with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as pipe:
            pickle.dump(part, pipe)

    if hasattr(os, "nice"):
        os.nice(10)
    with suppress(BrokenPipeError, EOFError), quietly(silent=True), one_core():
        try:
            for part in figures(*pickle.load(sys.stdin.buffer)):
                send(part)
        except (InputError, StanError) as error:
            send({"fault": str(error)})


def figures(
    source: Source, options: ModelOptions, goal: float | None, find: str | None = None
) -> Iterator[Json]:
    """Yield the parts of the view, the quickest first. Rows are named by their ids."""
    project = resumed(source, options)
    learner, ids = project.learner(), project.labelled.pool.ids
    has_overlap = any(len(ballot) > 1 for ballot in learner.log.votes.values())
    common: Json = {"fault": "", "labelled": int(learner.log.known.sum())}
    common["agreement"] = _agreement(learner) if has_overlap else []
    if find:
        yield common | _search(learner, project.source.current_name(find), goal, ids)
        return
    status = learner.status(goal)
    yield common | {
        "scoreName": learner.kind.score,
        "accuracy": audit_accuracy(learner.job())[1],
        "byClass": _rows(status.by_class),
        "advice": status.advice,
        "doubts": [doubt | {"id": ids[row]} for row, doubt in _doubts(learner, status)],
    }
    curve = [
        {
            "labels": count,
            "overall": [score.value, *score.interval],
            "byClass": _rows(score.by_class),
        }
        for count, score in scores_as_labels_grew(learner.job(), _POINTS)
    ]
    yield {"curve": curve}
    if isinstance(learner.kind, ClassKind) and not audit_fault(learner):
        table = Survey(learner).shares().table
        yield {
            "shares": _rows(table[is_overall(table)].set_index("class")[["share", "low", "high"]])
        }
    else:
        yield {"shares": []}


def _search(learner: Learner, find: str, goal: float | None, ids: np.ndarray) -> Json:
    doubts = [doubt | {"id": ids[row]} for row, doubt in _disputes(learner)]
    if not learner.log.supported[[*learner.log.places(learner.kind.sought(find))]].any():
        advice = "Advice: go on. No search of the whole pool has read anything yet."
        return {"advice": advice, "doubts": doubts}
    status = learner.status(goal, find)
    recall = [*status.figures(), *filter(None, [status.passed(ids)])]
    return {"advice": status.advice, "recall": recall, "finds": status.finds(), "doubts": doubts}


def _agreement(learner: Learner) -> list[str]:
    unreliable = () if learner.panel is None else learner.panel.model.unreliable_in_words()
    return [agreement(learner.log)[1], *unreliable]


def _disputes(learner: Learner) -> Iterator[tuple[int, Json]]:
    """Yield the rows on which coders differ."""
    log, kind = learner.log, learner.kind
    disputed = rows_in_conflict(log, learner.panel)[: _MOST_DISPUTED * isinstance(kind, ClassKind)]
    for row, said in zip(disputed.tolist(), earlier_labels(log, disputed), strict=True):
        labels = [*dict.fromkeys(answer.label for answer in log.ballots[row].values())]
        yield row, {"earlier": f"Disputed. {said}", "choices": list(map(label_json, labels))}


def _doubts(learner: Learner, status: Status) -> Iterator[tuple[int, Json]]:
    """Yield the rows on which coders differ, and then those whose labels the model doubts."""
    log, kind, disputes = learner.log, learner.kind, dict(_disputes(learner))
    yield from disputes.items()
    for each in status.doubtful[~status.doubtful["row"].isin(disputes)].itertuples():
        what = kind.context(each.row, getattr(each, "token", 0))[0] or "It"
        said = f"{what} is labelled {each.label}, but the model suggests {each.suggestion}."
        labels = [log.labels[each.row], *[each.suggestion] * (not kind.claims_are)]
        yield each.row, {"earlier": f"Doubtful. {said}", "choices": list(map(label_json, labels))}


def _rows(table: pd.DataFrame | None) -> list[Json]:
    if table is None:
        return []
    return table.replace(np.nan, None).rename_axis("name").reset_index().to_dict("records")


if __name__ == "__main__":
    _main()
