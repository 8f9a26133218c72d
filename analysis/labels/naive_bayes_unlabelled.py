"""Where does unlabelled text help naive Bayes, where does it hurt, and does the fit say so?"""

import warnings

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import arguments
from analysis.naive_bayes_common import Results, body, counted
from analysis.papers.newsgroups_table import PAPER
from stanal import FitWarning, HierarchicalNaiveBayes

SIZES, WEIGHTS, REPEATS = (20, 200), (1.0, 0.1), 3
# Two classes, each with a group for the labelled domain and another for the domain without labels.
TRANSFERS = {
    "comp / sci": [("comp.sys.mac.hardware", "comp.windows.x"), ("sci.crypt", "sci.space")],
    "rec / talk": [
        ("rec.motorcycles", "rec.sport.baseball"),
        ("talk.politics.guns", "talk.politics.mideast"),
    ],
    "sci / talk": [("sci.space", "sci.crypt"), ("talk.politics.mideast", "talk.politics.guns")],
}
SHORT = {"chains": 3, "iter_warmup": 10, "iter_sampling": 10}


def tasks(folder, posts):
    def bodies(*groups):
        part = posts[posts["label"].isin(groups)]
        return part.assign(text=part["text"].map(body))

    intents = load(folder, "banking77")
    return {
        "guns / mideast, bodies": bodies("talk.politics.guns", "talk.politics.mideast"),
        "ms-windows / ibm.pc, bodies": bodies(
            "comp.os.ms-windows.misc", "comp.sys.ibm.pc.hardware"
        ),
        "banking77, 10 intents": intents[intents["label"].isin(np.unique(intents["label"])[::8])],
        "sms_spam": load(folder, "sms_spam"),
        "youtube_spam": load(folder, "youtube_spam"),
        "kitchen reviews": load(folder, "multi_domain_sentiment").query("domain == 'kitchen'"),
        "sentiment_sentences": load(folder, "sentiment_sentences"),
    }


def weights_compared(X, frame, size, repeat):
    """As one domain. The test rows are not in the fit, even without their labels."""
    y, classes = pd.factorize(frame["label"])
    test = (frame["split"] == "test").to_numpy()
    pool = np.random.default_rng(repeat).permutation(np.flatnonzero(~test))
    given = np.where(np.arange(len(pool)) < size, y[pool], -1)
    for weight in (0.0, *WEIGHTS):
        settings = {"transductive": True, "unlabelled_weight": weight} if weight else {}
        model = naive_bayes(len(classes), random_state=repeat, **settings).fit(X[pool], given)
        yield {
            "weight": weight,
            "accuracy": 100 * model.score(X[test], y[test]),
            "warned": "hurts" in str(model.diagnostics_),
        }


def transferred(posts, groups):
    """Accuracy on a domain with no labels, from 100 in another."""
    places = {group: (k, d) for k, pair in enumerate(groups) for d, group in enumerate(pair)}
    X, frame = counted(posts[posts["label"].isin(places)])
    y, domains = np.array([places[group] for group in frame["label"]]).T
    given = np.full(len(y), -1)
    known = np.random.default_rng(0).choice(np.flatnonzero(domains == 0), 100, replace=False)
    given[known] = y[known]
    for arm, settings in {
        "supervised": {},
        "transductive, pooled": {"transductive": True, "pooling": "complete", **SHORT},
        "transductive": {"transductive": True, **SHORT},
    }.items():
        model = naive_bayes(2, random_state=0, **settings).fit(X, given, domains)
        found = model.transduction_ if model.transductive else model.predict(X, domains)
        yield {"arm": arm, "accuracy": 100 * np.mean((found == y)[domains == 1])}


def clustered(posts, name):
    """With no labels, so under the better of the two ways to name the clusters."""
    X, frame = counted(posts[posts["label"].isin(name.split(" / "))])
    found = naive_bayes(2, transductive=True, random_state=0).fit(X, None).transduction_
    right = np.mean(found == pd.factorize(frame["label"])[0])
    yield {"arm": "no labels", "accuracy": 100 * max(right, 1 - right)}


def naive_bayes(classes, **settings):
    return HierarchicalNaiveBayes(classes=list(range(classes)), missing_label=-1, **settings)


def report(runs):
    keys = ["task", "labels", "repeat"]
    print(runs.pivot_table("accuracy", keys[:2], "weight", sort=False).round(1).to_string())
    supervised = runs[runs["weight"] == 0].set_index(keys)["accuracy"].rename("supervised")
    runs = runs[runs["weight"] > 0].join(supervised, keys)
    gain = pd.cut(runs["accuracy"] - runs["supervised"], [-100, -5, 0, 100]).rename("gain")
    print(runs.groupby(["labels", gain], observed=True)["warned"].agg(["sum", "count"]))


def main():
    given = arguments(__doc__)
    folder = given.corpora
    warnings.simplefilter("ignore", FitWarning)
    posts, results = load(folder, "20newsgroups"), Results("naive_bayes_unlabelled", given.work)
    for name, frame in tasks(folder, posts).items():
        X, frame = counted(frame)
        for size in SIZES:
            for repeat in range(REPEATS):
                key = {"task": name, "labels": size, "repeat": repeat}
                results.add(key, weights_compared(X, frame, size, repeat))
    results.publish()
    report(results.table)
    results = Results("naive_bayes_transfer", given.work)
    for name, groups in TRANSFERS.items():
        results.add({"task": name}, transferred(posts, groups))
    for name in PAPER:
        results.add({"task": name}, clustered(posts, name))
    results.publish()


if __name__ == "__main__":
    main()
