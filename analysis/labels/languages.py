"""Which features for other languages, and for long texts? Accuracy from 100 chosen labels."""

from pathlib import Path

import joblib
import pandas as pd

from analysis.corpora import load
from analysis.labels.protocol import BOTH, SEEDS
from analysis.measuring import arguments, publish
from stanal import Embeddings, HierarchicalLogistic, Learner
from stanal.features.vectorizers import with_encoder
from stanal.messages import quietly

TEXTS = {"tweet_sentiment_8lang": 3600, "gnad_german": 1028}
ENCODERS = [
    None,
    "Xenova/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]


def accuracy(folder: Path, corpus: str, encoder: str | None, seed: int) -> dict:
    """A third of the texts are for testing. Each language is a domain."""
    frame = load(folder, corpus).drop_duplicates("text").sample(TEXTS[corpus], random_state=0)
    frame = frame.sample(frac=1, random_state=seed)
    test, pool = frame[: len(frame) // 3], frame[len(frame) // 3 :]
    recipe = with_encoder(BOTH, Embeddings(encoder)) if encoder else "tfidf"
    estimator = HierarchicalLogistic(vectorizer=recipe, classes=sorted(set(frame["label"])))
    learner = Learner(estimator, pool["text"], domains=pool["domain"], random_state=seed)
    with quietly(silent=True):
        for _ in range(5):
            picks = learner.next_batch(20)
            learner.teach(picks, pool["label"].iloc[picks])
        score = 100 * learner.model.score(test["text"], test["label"], test["domain"])
    return {"corpus": corpus, "encoder": encoder or "none", "seed": seed, "accuracy": score}


if __name__ == "__main__":
    given = arguments(__doc__)
    rows = joblib.Parallel(given.jobs)(
        joblib.delayed(accuracy)(given.corpora, corpus, encoder, seed)
        for seed in SEEDS
        for corpus in TEXTS
        for encoder in ENCODERS
    )
    publish(rows, "languages")
    print(pd.DataFrame(rows).pivot_table("accuracy", "encoder", "corpus").round(1))
