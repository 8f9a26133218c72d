"""Which way of sharing across domains suits naive Bayes? Accuracy on the two review corpora."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB

from analysis.corpora import RESULTS, load
from analysis.measuring import arguments
from analysis.naive_bayes_common import Results, counted, interval
from stanal import FitWarning, HierarchicalNaiveBayes

CORPORA, SIZES, REPEATS = ("multi_domain_sentiment", "fudan_mtl16"), (25, 100, 400), 3
# Predictions use only posterior means and medians, so the costly models get short runs.
SHORT = {"chains": 1, "iter_warmup": 20, "iter_sampling": 20}
ARMS = {
    "shared contrast": {},
    "shared contrast, background": {"background": 0.9},
    "pooled contrast": {"pooling": "complete", "sharing": "contrast"},
    "pooled": {"pooling": "complete"},
    "separate": {"pooling": "none"},
    "shared words": {"sharing": "words", **SHORT},
    "shared words, background": {"sharing": "words", "background": 0.9, **SHORT},
}
TUNED = "scikit-learn, pooled and tuned"


def accuracies(X, frame, size, repeat):
    """The test rows are fixed. Each repeat draws the labelled rows anew, the same for all arms."""
    y, domains = pd.factorize(frame["label"])[0], frame["domain"].to_numpy()
    test = np.flatnonzero(frame["split"] == "test")
    pool = np.random.default_rng(repeat).permutation(np.flatnonzero(frame["split"] != "test"))
    known = pd.Series(pool).groupby(domains[pool]).cumcount().to_numpy() < size
    for arm, settings in ARMS.items():
        model = HierarchicalNaiveBayes(missing_label=-1, random_state=repeat, **settings)
        used = known | ("background" in settings)
        model.fit(X[pool[used]], np.where(known, y[pool], -1)[used], domains[pool[used]])
        yield {"arm": arm, "accuracy": 100 * model.score(X[test], y[test], domains[test])}
    # Counting a word once a text helps naive Bayes on sentiment, so this rival gets that too.
    present, train = X.sign(), pool[known]
    tuned = GridSearchCV(MultinomialNB(), {"alpha": [0.1, 0.3, 1, 3, 10]}, cv=3)
    tuned.fit(present[train], y[train])
    yield {"arm": TUNED, "accuracy": 100 * tuned.score(present[test], y[test])}


def report(runs):
    table = runs.pivot(index=["corpus", "labels", "repeat"], columns="arm", values="accuracy")
    print(table.groupby(["corpus", "labels"]).mean().T.round(1).to_string(), end="\n\n")
    for rival in table.columns.drop("shared contrast"):
        gaps = (table["shared contrast"] - table[rival]).dropna().groupby(["corpus", "labels"])
        print(f"shared contrast - {rival}:", *gaps.agg(interval), sep=" | ")
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for panel, corpus in zip(panels, CORPORA, strict=True):
        means = table.loc[corpus].groupby("labels").mean()
        for arm in ("shared contrast", TUNED, "pooled", "shared words", "separate"):
            panel.plot(means[arm], "o-", label=arm)
        panel.set(xscale="log", title=corpus, xlabel="Labels in each domain")
        panel.set_xticks(SIZES, SIZES)
        panel.minorticks_off()
    panels[0].set_ylabel("Test accuracy (%)")
    panels[0].legend(frameon=False)
    figure.savefig(RESULTS / "naive_bayes_domains.png", dpi=110)


def main():
    given = arguments(__doc__)
    folder, results = given.corpora, Results("naive_bayes_domains", given.work)
    warnings.simplefilter("ignore", FitWarning)
    data = {corpus: counted(load(folder, corpus)) for corpus in CORPORA}
    for repeat in range(REPEATS):
        for corpus in CORPORA:
            for size in SIZES:
                key = {"corpus": corpus, "labels": size, "repeat": repeat}
                results.add(key, accuracies(*data[corpus], size, repeat))
    results.publish()
    report(results.table)


if __name__ == "__main__":
    main()
