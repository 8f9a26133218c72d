"""Which tf-idf recipe? Accuracy of the logistic model on 200 random labels."""

import time

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic

CORPORA = ["sentiment_sentences", "youtube_spam", "sms_spam", "banking77"]
CORPORA += ["multi_domain_sentiment", "20newsgroups"]


def recipes(texts) -> dict:
    def tfidf(**settings):
        return TfidfVectorizer(min_df=2, sublinear_tf=True, **settings)

    prior = HierarchicalLogistic(vectorizer="tfidf", classes=[0, 1]).fit(texts, None)
    runs = tfidf(analyzer="char_wb", ngram_range=(2, 5))
    return {
        "words": tfidf().fit_transform,
        "words and pairs": tfidf(ngram_range=(1, 2)).fit_transform,
        "words, pairs and runs": make_union(tfidf(ngram_range=(1, 2)), runs).fit_transform,
        "stanal": prior.vectorizer_.fit_transform,
    }


def accuracy(X, y: np.ndarray, seed: int) -> float:
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = order[:200], order[200:]
    model = HierarchicalLogistic(method="approximate", neighbours=0, random_state=seed)
    return model.fit(X[train], y[train]).score(X[test], y[test])


if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    for corpus in CORPORA:
        frame = load(given.corpora, corpus).drop_duplicates("text").sample(1700, random_state=1)
        length = frame["text"].str.len().median()
        for name, vectorize in recipes(frame["text"]).items():
            start = time.process_time()
            X = vectorize(frame["text"].tolist())
            row = {"corpus": corpus, "median_characters": length, "recipe": name}
            row["cpu_seconds"] = time.process_time() - start
            row["accuracy"] = np.mean([accuracy(X, frame["label"].to_numpy(), s) for s in range(3)])
            rows.append(row)
    publish(rows, "text_features")
