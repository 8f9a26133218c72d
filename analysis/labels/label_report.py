"""Tables and a picture of the curves that label_savings.py measured."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from analysis.corpora import RESULTS
from analysis.labels.label_savings import ARMS
from analysis.labels.protocol import CORPORA
from analysis.measuring import publish

GAINS = [
    ("default", "peer"),
    ("names", "peer, names"),
    ("tfidf", "tfidf, no pool, margin"),
    ("tfidf", "tfidf, peer"),
    ("default", "no pool"),
    ("tfidf", "tfidf, no pool"),
    ("default", "influence"),
    ("default", "margin"),
    ("default", "maxgec-plain"),
    ("swapped names", "default"),
]
DRAWN = {"names": "C1-", "default": "C0-", "peer, names": "C1:", "peer": "k:"}
LEGEND = ["stanal, with class names", "stanal", "scikit-learn, with class names", "scikit-learn"]


def gain(areas: pd.DataFrame, arm: str, other: str) -> dict:
    """The mean over the corpora, with a 95% interval from the paired splits within each."""
    by_corpus = (areas[arm] - areas[other]).groupby("corpus")
    means, errors = by_corpus.mean()[CORPORA], by_corpus.var() / by_corpus.count()
    freedom = errors.sum() ** 2 / (errors**2 / (by_corpus.count() - 1)).sum()  # Welch's
    margin = stats.t.ppf(0.975, freedom) * np.sqrt(errors.sum()) / len(errors)
    return {"arm": arm, "against": other, "mean": means.mean(), "margin": margin, **means}


def labels_needed(curve: pd.Series, goal: float) -> float:
    """Where the curve first reaches the goal, on a straight line between two batches."""
    if not (reached := np.flatnonzero(curve >= goal)).size:
        return np.inf
    near = curve.iloc[max(reached[0] - 1, 0) : reached[0] + 1]
    return np.interp(goal, near, near.index)


def shares_of_labels(accuracy: pd.Series) -> pd.DataFrame:
    """Of the peer's labels, to reach its last score."""
    shares = pd.DataFrame(index=pd.Index(["default", "names"], name="arm"))
    for corpus in CORPORA:
        peer = accuracy["peer", corpus]
        needed = [labels_needed(accuracy[arm, corpus], peer.iloc[-1]) for arm in shares.index]
        shares[corpus] = np.array(needed) / peer.index[-1]
    return shares.assign(median=shares.median(axis=1))


def picture(accuracy: pd.Series) -> Figure:
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    for axes, corpus in zip(figure.subplots(2, 4).flat, CORPORA, strict=True):
        lines = [axes.plot(accuracy[arm, corpus], style)[0] for arm, style in DRAWN.items()]
        axes.set(title=corpus, xlim=(0, None))
        axes.grid(color="0.92")
    figure.legend(lines, LEGEND, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel("Labels")
    figure.supylabel("Test accuracy (%)")
    return figure


if __name__ == "__main__":
    curves = pd.read_csv(RESULTS / "label_curves.csv")
    runs = curves[curves["labels"] > 0].groupby(["corpus", "seed", "arm"])
    areas, losses = (runs[name].mean().unstack()[list(ARMS)] for name in ("accuracy", "log_loss"))
    table = areas.groupby("corpus").mean().T[CORPORA].assign(mean=areas.mean())
    publish(table.assign(log_loss=losses.mean()).reset_index(), "label_areas")
    publish([gain(areas, *pair) for pair in GAINS], "label_gains")
    accuracy = curves.groupby(["arm", "corpus", "labels"])["accuracy"].mean()
    publish(shares_of_labels(accuracy).reset_index(), "label_savings")
    picture(accuracy).savefig(RESULTS / "label_savings.png", dpi=90)
