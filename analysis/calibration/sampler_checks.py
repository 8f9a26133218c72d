"""R-hat, effective draws and divergences of default fits on every corpus, at 300 labels.

Then the fits with which `label` and `select` begin: how often the short run is not enough.
"""

from itertools import product

from analysis.corpora import load
from analysis.measuring import arguments, partly_labelled, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, Learner
from stanal.messages import quietly

CORPORA = [
    "multi_domain_sentiment",
    "fudan_mtl16",
    "sentiment_sentences",
    "youtube_spam",
    "sms_spam",
    "20newsgroups",
    "banking77",
]
MODELS = {
    "logistic": HierarchicalLogistic(vectorizer="tfidf", random_state=0),
    "naive-bayes": HierarchicalNaiveBayes(vectorizer="counts", random_state=0),
}


def short_runs(corpora, corpus: str) -> list[dict]:
    rows, whole = [], load(corpora, corpus)
    for labels, seed in product((2, 10, 40, 120), range(3)):
        frame = partly_labelled(whole, labels, seed)[:600]
        estimator = HierarchicalLogistic(vectorizer="tfidf", classes=sorted(set(whole["label"])))
        learner = Learner(estimator, frame["text"], frame["label"], frame["domain"], seed)
        with quietly(silent=True):
            fit = learner.quick_fit
        found = {
            "approximate": fit.diagnostics.approximate,
            "made_in_full": fit.posterior.sampling.shape[1] == estimator.iter_sampling,
            "warns": bool(fit.fit_warning(learner.effort)),
        }
        rows.append({"corpus": corpus, "labels": labels, "seed": seed, **found})
    return rows


if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    for corpus in CORPORA:
        frame = partly_labelled(load(given.corpora, corpus), 300)[:5000]
        domains = frame["domain"] if frame["domain"].nunique() > 1 else None
        for name, model in MODELS.items():
            checks = model.fit(frame["text"], frame["label"], domains).diagnostics_._asdict()
            del checks["problems"]
            rows.append({"corpus": corpus, "model": name, **checks})
    publish(rows, "sampler_checks")
    publish([row for name in CORPORA for row in short_runs(given.corpora, name)], "short_runs")
