"""Does sharing across domains help? Each corpus's full report goes to the work folder."""

from dataclasses import replace
from itertools import product

import pandas as pd
from matplotlib.figure import Figure

from analysis.corpora import RESULTS, load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes
from stanal.data.domains import read_domains
from stanal.plots.drawing import COLOURS, tidy
from stanal.studies import study_domains
from stanal.studies.corpora import read_corpus
from stanal.studies.corpus import Arm, make_splits, ranks_in_domain

CORPORA = [
    *("mams_aspects", "hate_definitions", "convabuse"),
    *("multi_domain_sentiment", "fudan_mtl16", "youtube_spam"),
]
LABELS, ROWS, REPEATS = (160, 640), 4000, 5  # the first two are over all the domains
TEST = 0.4
MODELS = {
    "logistic": HierarchicalLogistic(method="nuts", chains=1, iter_sampling=300),
    "naive-bayes": HierarchicalNaiveBayes(),
    # Its partial pooling is one set of weights for all, with an intercept for each domain.
    "intercepts": HierarchicalLogistic(share_prior=(1000, 0.01), method="approximate"),
}
DRAWN = {
    ("logistic", "partial"): "o-",
    ("logistic", "complete"): "s--",
    ("logistic", "none"): "^:",
    ("scikit-learn", "pooled"): "x-.",
    ("scikit-learn", "no domains"): "+:",
}


def sample(folder, corpus: str) -> tuple[pd.DataFrame, list[int]]:
    """The rows, and the numbers of labels for each domain."""
    frame = load(folder, corpus).drop_duplicates(["text", "domain"])
    domains = frame["domain"].nunique()
    frame = frame.sample(frac=1, random_state=0).groupby("domain").head(ROWS // domains)
    return frame, [labels // domains for labels in LABELS]


def blind_baseline(folder, name: str) -> pd.DataFrame:
    """The pooled baseline on the same splits, with no domains, whose intercepts can mislead it."""
    frame, sizes = sample(folder, name)
    corpus = read_corpus(frame["text"], frame["label"], frame["domain"], "logistic", "tfidf")
    blind, rows = replace(corpus, domains=read_domains(None, len(frame))), []
    for split, size in product(make_splits(corpus, REPEATS, TEST, seed=0), sizes):
        labelled = split.pool[ranks_in_domain(corpus, split.pool) < size]
        proba = blind.predict_by_baseline(Arm("scikit-learn", "pooled"), labelled, split.test)
        scores = corpus.scores(split.test, proba)
        rows += [(size, metric, scores[metric]) for metric in ("accuracy", "log_loss")]
    means = pd.DataFrame(rows, columns=["labels", "metric", "mean"]).groupby(["labels", "metric"])
    arm = {"model": "scikit-learn", "pooling": "no domains", "minus": "", "corpus": name}
    return means.mean().reset_index().assign(**arm)


def study(given, corpus: str) -> pd.DataFrame:
    frame, sizes = sample(given.corpora, corpus)
    found = study_domains(
        frame["text"],
        frame["label"],
        frame["domain"],
        out=given.work / corpus,
        models=MODELS,
        features="tfidf",
        sizes=sizes,
        targets=0,
        repeats=REPEATS,
        test_size=TEST,
        n_jobs=given.jobs,
    )
    print(corpus, found.answer, sep="\n")
    rows = found.summary.query("design == 'growing' and metric in ['accuracy', 'log_loss']")
    rows = rows.query("model != 'intercepts' or (pooling == 'partial' and minus == '')")
    rows = rows.drop(columns="design").assign(corpus=corpus)
    return pd.concat([rows, blind_baseline(given.corpora, corpus)])


def draw(summary: pd.DataFrame) -> None:
    figure = Figure(figsize=(9.5, 5.6), layout="constrained")
    means = summary.query("metric == 'accuracy' and minus == ''")
    for axes, corpus in zip(figure.subplots(2, 3).flat, CORPORA, strict=True):
        arms = means[means["corpus"] == corpus].groupby(["model", "pooling"])
        for colour, (arm, line) in zip(COLOURS, DRAWN.items(), strict=False):
            rows = arms.get_group(arm).sort_values("labels")
            axes.plot(rows["labels"], 100 * rows["mean"], line, color=colour, label=", ".join(arm))
        axes.set(
            title=corpus, xlabel="Labels a domain", ylabel="Accuracy, %", xticks=rows["labels"]
        )
        tidy(axes)
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(RESULTS / "domain_study.png", dpi=100)


if __name__ == "__main__":
    given = arguments(__doc__)
    summary = pd.concat(study(given, corpus) for corpus in CORPORA)
    publish(summary, "domain_study")
    draw(summary)
