"""Does sharing across domains help? Each corpus's full report goes to the work folder."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.corpora import RESULTS, load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes
from stanal.plots.drawing import COLOURS, tidy
from stanal.studies import study_domains

CORPORA = [
    *("mams_aspects", "hate_definitions", "convabuse"),
    *("multi_domain_sentiment", "fudan_mtl16", "youtube_spam"),
]
LABELS, ROWS, REPEATS = (160, 640), 4000, 5  # the first two are over all the domains
MODELS = {
    "logistic": HierarchicalLogistic(chains=1, iter_sampling=300),
    "naive-bayes": HierarchicalNaiveBayes(),
    # Its partial pooling is one set of weights for all, with an intercept for each domain.
    "intercepts": HierarchicalLogistic(share_prior=(1000, 0.01), method="approximate"),
}
DRAWN = {
    ("logistic", "partial"): "o-",
    ("logistic", "complete"): "s--",
    ("logistic", "none"): "^:",
    ("scikit-learn", "pooled + per-domain"): "x-.",
}


def study(given, corpus: str) -> pd.DataFrame:
    frame = load(given.corpora, corpus).drop_duplicates(["text", "domain"])
    domains = frame["domain"].nunique()
    frame = frame.sample(frac=1, random_state=0).groupby("domain").head(ROWS // domains)
    found = study_domains(
        frame["text"],
        frame["label"],
        frame["domain"],
        out=given.work / corpus,
        models=MODELS,
        sizes=[labels // domains for labels in LABELS],
        targets=0,
        repeats=REPEATS,
        test_size=0.4,
        n_jobs=given.jobs,
    )
    print(corpus, found.answer, sep="\n")
    rows = found.summary.query("design == 'growing' and metric in ['accuracy', 'log_loss']")
    rows = rows.query("model != 'intercepts' or (pooling == 'partial' and minus == '')")
    return rows.drop(columns="design").assign(corpus=corpus)


def draw(summary: pd.DataFrame) -> None:
    figure = Figure(figsize=(9.5, 5.6), layout="constrained")
    means = summary.query("metric == 'accuracy' and minus == ''")
    for axes, corpus in zip(figure.subplots(2, 3).flat, CORPORA, strict=True):
        arms = means[means["corpus"] == corpus].groupby(["model", "pooling"])
        for colour, (arm, line) in zip(COLOURS, DRAWN.items(), strict=False):
            rows = arms.get_group(arm)
            axes.plot(rows["labels"], 100 * rows["mean"], line, color=colour, label=", ".join(arm))
        axes.set(
            title=corpus, xlabel="Labels a domain", ylabel="Accuracy, %", xticks=rows["labels"]
        )
        tidy(axes)
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(RESULTS / "domain_study.png", dpi=100)


if __name__ == "__main__":
    given = arguments(__doc__)
    summary = pd.concat(study(given, corpus) for corpus in CORPORA)
    publish(summary, "domain_study")
    draw(summary)
