"""Does `az.loo` agree with ten-fold refitting, for both classifiers and every pooling?"""

from itertools import product

import arviz as az
import joblib
import numpy as np
from sklearn.base import clone

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes
from stanal.estimators.base import model_of, with_fit
from stanal.messages import quietly
from stanal.models.model import POOLINGS

CORPORA = ("multi_domain_sentiment", "youtube_spam", "mams_aspects")
MODELS = {
    "logistic": HierarchicalLogistic(vectorizer="tfidf", random_state=0),
    "naive-bayes": HierarchicalNaiveBayes(vectorizer="counts", random_state=0),
}
LABELS, ROWS, FOLDS = 160, 1000, 10


def compare(model, frame, labels: int = LABELS) -> dict[str, float]:
    """The first `labels` rows of the frame have theirs, and the others are the pool."""
    rows = np.arange(len(frame))
    spec = model_of(model)
    dataset = spec.read(frame["text"], frame["label"].where(rows < labels), frame["domain"])

    def without(hidden: np.ndarray):
        with quietly():
            return with_fit(clone(model), spec.fit(dataset, dataset.labels, hidden=hidden))

    loo, refitted = without(rows < 0).loo(), 0.0
    for fold in range(FOLDS):
        hidden = (rows < labels) & (rows % FOLDS == fold)
        fit = without(hidden)
        proba = fit.predict_proba(frame["text"][hidden], frame["domain"][hidden])
        refitted += np.log(proba[frame["label"].to_numpy()[hidden, None] == fit.classes_]).sum()
    elpd = loo["elpd_loo"] if az.__version__.startswith("0.") else loo.elpd
    return {
        "loo": elpd,
        "standard_error": loo.se,
        "ten_fold": refitted,
        "errors_apart": (elpd - refitted) / loo.se,
        "bad_pareto_k": float(np.mean(~(loo.pareto_k <= 0.7))),
    }


def measure(corpora, corpus: str, name: str, pooling: str) -> dict:
    frame = load(corpora, corpus).drop_duplicates("text").sample(ROWS, random_state=0)
    model = clone(MODELS[name]).set_params(pooling=pooling)
    return {"corpus": corpus, "model": name, "pooling": pooling, **compare(model, frame)}


if __name__ == "__main__":
    given = arguments(__doc__)
    runs = (
        joblib.delayed(measure)(given.corpora, *each) for each in product(CORPORA, MODELS, POOLINGS)
    )
    publish(joblib.Parallel(given.jobs)(runs), "leave_one_out")
