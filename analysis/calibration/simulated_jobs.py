"""Do the intervals of `status` and `shares` hold in jobs whose truth is known?

Each job has 1,500 made-up texts, a quarter of which have no telling word. Three in a hundred are of
a class that is declared, but that the classifier never sees. The audit sample is labelled whole, or
else without the fifth of its rows that the model is least sure of.
"""

import joblib
import numpy as np
import pandas as pd

from analysis.measuring import arguments, publish, quick_model
from stanal import HierarchicalLogistic, Learner
from stanal.labelling.shares import Survey
from stanal.messages import quietly

JOBS, CLASSES = 400, ["neg", "pos", "rare"]
WORDS = {
    "neg": ["awful", "broken", "flimsy", "noisy", "useless", "dreadful"],
    "pos": ["superb", "sturdy", "lovely", "quiet", "great", "delightful"],
    "rare": ["fraud", "scam", "forged", "stolen", "bogus", "fake"],
}
_FILLER = [consonant + vowel + end for consonant in "bdgklmnt" for vowel in "aiou" for end in "lnr"]


def made_up(rows: int, seed: int, rare: float = 0.0, vague: float = 0.25) -> pd.DataFrame:
    """Give texts with their classes. A `vague` text has no word of its class, and is mostly neg."""
    rng = np.random.default_rng(seed)
    is_vague = rng.random(rows) < vague
    labels = np.where(rng.random(rows) < np.where(is_vague, 0.65, 0.4), "neg", "pos").astype(object)
    labels[rng.random(rows) < rare] = "rare"
    texts = [
        " ".join(
            rng.permutation([*rng.choice(_FILLER, 4), *rng.choice(WORDS[label], 0 if no else 2)])
        )
        for label, no in zip(labels, is_vague, strict=True)
    ]
    return pd.DataFrame(
        {"id": [f"r{n}" for n in range(rows)], "text": texts, "label": labels, "vague": is_vague}
    )


def one_job(seed: int, skipped: float, audit: int = 100) -> list[dict]:
    rows = made_up(1500, seed, rare=0.03)
    truth = rows.label.to_numpy(object)
    model = HierarchicalLogistic(
        vectorizer="tfidf", classes=CLASSES, method="approximate", neighbours=0
    )
    taught = rows.label.where((rows.index < 60) & (rows.label != "rare"))
    learner = Learner(model, rows.text, taught, random_state=seed)
    with quietly(silent=True):
        drawn = learner.audit(audit)
        proba = quick_model(learner).predict_proba(rows.text)
        answered = drawn[np.argsort(proba[drawn].max(axis=1))][round(skipped * audit) :]
        learner.teach(answered, truth[answered])
        status, shares = learner.status(), Survey(learner).shares().table.set_index("class")
    predicted = quick_model(learner).predict(rows.text)
    figures = {"accuracy": (np.mean(predicted == truth), *status.interval)}
    for name in CLASSES:
        figures[f"share of {name}"] = np.mean(truth == name), *shares.loc[name, ["low", "high"]]
        recall = status.by_class.loc[name, ["recall_low", "recall_high"]]
        figures[f"recall of {name}"] = np.mean(predicted[truth == name] == name), *recall
    return [
        {"skipped": skipped, "figure": name, "covered": low <= true <= high, "width": high - low}
        for name, (true, low, high) in figures.items()
    ]


def coverage(jobs: int, workers: int = 1, audit: int = 100) -> pd.DataFrame:
    calls = (
        joblib.delayed(one_job)(n, skipped, audit) for skipped in (0, 0.2) for n in range(jobs)
    )
    rows = pd.DataFrame([row for job in joblib.Parallel(workers)(calls) for row in job])
    return rows.groupby(["skipped", "figure"]).mean().assign(jobs=jobs, audit=audit).reset_index()


if __name__ == "__main__":
    given = arguments(__doc__, corpora=False)
    publish(pd.concat(coverage(JOBS, given.jobs, size) for size in (30, 100)), "simulated_jobs")
