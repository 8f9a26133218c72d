"""The corpora, splits and peer on which stanal's need for labels is measured."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import safe_sparse_dot

from analysis.corpora import load
from analysis.naive_bayes_common import body

CORPORA = [
    "banking77",
    "clinc150",
    "ag_news",
    "20newsgroups",
    "tweet_emotion",
    "sentiment_sentences",
    "youtube_spam",
    "sms_spam",
]
ROUNDS = 10
SEEDS = (0, 1, 2)  # of the splits. The settings were chosen on the splits 100 and 101.
BOTH, WORDS, PEER = "embeddings+tfidf", "tfidf", "peer"
# Where a corpus has codes or abbreviations for its classes, these are the names.
_NAMES = {
    "ag_news": {
        "World": "world news",
        "Sports": "sports",
        "Business": "business",
        "Sci/Tech": "science and technology",
    },
    "sentiment_sentences": {"0": "negative", "1": "positive"},
    "youtube_spam": {"ham": "comment"},
}


class Arm(NamedTuple):
    features: str = BOTH
    pool: bool = True
    names: str | None = None  # as `described` takes it
    strategy: str = "maxgec"


class Split(NamedTuple):
    pool: pd.DataFrame
    test: pd.DataFrame
    names: dict[str, str]  # of the classes
    batch: int

    def codes(self, rows: pd.DataFrame) -> np.ndarray:
        return pd.Index(list(self.names)).get_indexer(rows["label"])


def corpus(folder: Path, name: str) -> pd.DataFrame:
    """At most 6,000 distinct texts, or 3,600 with up to 20 classes. They have no domains."""
    frame = load(folder, name)
    if name == "20newsgroups":
        frame = frame.assign(text=frame["text"].map(body).str[:500])
    frame = frame[(frame["label"] != "oos") & (frame["text"].str.strip() != "")]
    frame = frame.drop_duplicates("text")
    most = 6000 if frame["label"].nunique() > 20 else 3600
    return frame.sample(min(len(frame), most), random_state=0, ignore_index=True)[["text", "label"]]


def split(folder: Path, name: str, seed: int) -> Split:
    """A third of the texts are for testing, and stay outside the pool."""
    frame = corpus(folder, name).sample(frac=1, random_state=seed, ignore_index=True)
    names = class_names(name, frame["label"])
    batch = 50 if len(names) > 50 else 20 if len(names) >= 20 else 10
    third = len(frame) // 3
    return Split(frame[third:].reset_index(drop=True), frame[:third], names, batch)


def class_names(name: str, labels: pd.Series) -> dict[str, str]:
    plain = {label: label.replace("_", " ").replace(".", " ") for label in sorted(set(labels))}
    return plain | _NAMES.get(name, {})


def described(data: Split, how: str | None) -> dict[str, str] | None:
    """The classes' names, in or out of order, or in their place words that say nothing of them."""
    names, rng = list(data.names.values()), np.random.default_rng(0)
    words = " ".join(data.pool["text"]).split()
    given = {
        "right": names,
        "swapped": [*names[1:], names[0]],
        "two swapped": [names[1], names[0], *names[2:]],
        "meaningless": [f"category {number}" for number in range(1, len(names) + 1)],
        "random words": [" ".join(words[n] for n in rng.choice(len(words), 3)) for _ in names],
    }
    return None if how is None else dict(zip(data.names, given[how], strict=True))


def score(proba: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """A probability counts as 0.001 at least, since the peer gives an unseen class none."""
    loss = -np.log(proba[np.arange(len(y)), y].clip(1e-3)).mean()
    return {"accuracy": 100 * np.mean(proba.argmax(axis=1) == y), "log_loss": loss}


def peer_rounds(
    pool, y: np.ndarray, test, batch: int, seed: int, examples=None
) -> Iterator[np.ndarray]:
    """scikit-learn's test probabilities after each batch: a random one, and then by margin.

    `y` holds class numbers. `examples` has the features of each class's name, in their order.
    """
    classes, rest = y.max() + 1, np.random.default_rng(seed).permutation(len(y))
    labelled, rest = rest[:batch], rest[batch:]
    while True:
        X, known = pool[labelled], y[labelled]
        if examples is not None:
            X, known = sparse.vstack([X, examples], format="csr"), np.append(known, range(classes))
        proba = _peer_fit(X, known, classes)
        yield proba(test)
        top = np.sort(proba(pool[rest]), axis=1)[:, -2:]
        picked, rest = np.split(rest[np.argsort(top[:, 1] - top[:, 0], kind="stable")], [batch])
        labelled = np.append(labelled, picked)


def _peer_fit(X, y: np.ndarray, classes: int):
    """Coordinates in the span of the labelled rows give the same model, much sooner."""
    values, vectors = np.linalg.eigh(safe_sparse_dot(X, X.T, dense_output=True))
    to_span = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    seen = np.unique(y)

    def in_span(rows) -> np.ndarray:
        return safe_sparse_dot(rows, X.T, dense_output=True) @ to_span

    model = LogisticRegression(C=100, max_iter=300).fit(in_span(X), y) if len(seen) > 1 else None

    def proba(rows) -> np.ndarray:
        result = np.zeros((rows.shape[0], classes))
        result[:, seen] = model.predict_proba(in_span(rows)) if model else 1
        return result

    return proba
