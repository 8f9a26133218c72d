"""The pools with a rare class, on which screening.py and rare_class.py measure."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.naive_bayes_common import body

POOL, RARE = 4000, 60
# The priors were chosen on every other review by size, and on these classes, which are left out.
TUNING_REVIEWS = ("aceinhibitors", "protonpumpinhibitors", "adhd", "nsaids")
OTHER_REVIEWS = ("kitchenham", "calciumchannelblockers", "triptans", "estrogens")
_TUNING_CLASSES = (
    *("sci.space", "talk.politics.guns", "comp.windows.x", "rec.motorcycles", "sci.electronics"),
    *("talk.religion.misc", "card_arrival", "top_up_failed", "exchange_rate"),
)
_CLASSES = {"20newsgroups": 6, "banking77": 3, "clinc150": 3}


class Task(NamedTuple):
    texts: pd.Series
    has: np.ndarray  # the rare class


@cache
def _shuffled(folder: Path, corpus: str) -> pd.DataFrame:
    frame = load(folder, corpus)
    if corpus == "20newsgroups":
        frame = frame.assign(text=frame["text"].map(body).str[:500])
    frame = frame[(frame["label"] != "oos") & (frame["text"].str.strip() != "")]
    return frame.drop_duplicates("text").sample(frac=1, random_state=0, ignore_index=True)


def rare_classes(folder: Path) -> list[tuple[str, str]]:
    """Draw some classes of each corpus at random, among those with rows for a pool and a test."""
    rng, drawn = np.random.default_rng(0), []
    for corpus, count in _CLASSES.items():
        sizes = _shuffled(folder, corpus)["label"].value_counts().sort_index()
        names = sizes.index[(sizes >= 2 * RARE) & ~sizes.index.isin(_TUNING_CLASSES)]
        drawn += [(corpus, str(name)) for name in rng.choice(names, count, replace=False)]
    return drawn


def pool_and_test(folder: Path, corpus: str, name: str) -> tuple[Task, Task]:
    """Give two sets of 4,000 texts, of which 60 have the class."""
    frame = _shuffled(folder, corpus)
    own, others = frame[frame["label"] == name], frame[frame["label"] != name]

    def part(number: int) -> Task:
        rows = pd.concat([own[number * RARE :][:RARE], others[number * POOL :][: POOL - RARE]])
        rows = rows.sample(frac=1, random_state=number, ignore_index=True)
        return Task(rows["text"], (rows["label"] == name).to_numpy())

    return part(0), part(1)


def review(folder: Path, name: str) -> Task:
    """Give a review's distinct records. One is relevant if any of its copies was included."""
    frame = pd.read_csv(folder / "screening" / "screening.csv.gz").query("domain == @name")
    has = (frame["label"] == "include").groupby(frame["text"], sort=False).any()
    return Task(pd.Series(has.index), has.to_numpy())
