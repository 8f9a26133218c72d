"""Does sharing across domains help? Each corpus's full report goes to the work folder."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.corpora import RESULTS, load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes
from stanal.studies import study_domains

SHORT = {"chains": 1, "iter_warmup": 40, "iter_sampling": 250}
MODELS = {
    "logistic": HierarchicalLogistic(**SHORT),
    "naive-bayes": HierarchicalNaiveBayes(sharing="words", **SHORT | {"iter_sampling": 60}),
}
# Labels a domain, and test rows a domain.
DESIGNS = {
    "youtube_spam": ([10, 25, 50], 0.5),
    "multi_domain_sentiment": ([25, 50, 100], 500),
    "fudan_mtl16": ([5, 15, 40], 125),
}
LINES = {"partial": "-", "complete": "--", "none": ":"}
LINES |= dict(zip(["pooled + per-domain", "pooled", "separate"], LINES.values(), strict=True))


def draw(summary: pd.DataFrame) -> None:
    figure = Figure(figsize=(11.5, 3.6), layout="constrained")
    means = summary.query("design == 'growing' and metric == 'accuracy' and minus == ''")
    for axes, (corpus, part) in zip(figure.subplots(1, 3), means.groupby("corpus"), strict=True):
        for (model, pooling), arm in part.groupby(["model", "pooling"], sort=False):
            colour = f"C{[*MODELS, 'scikit-learn'].index(model)}"
            name = f"{model}, {pooling}"
            axes.plot(arm["labels"], 100 * arm["mean"], LINES[pooling], color=colour, label=name)
        axes.set(title=corpus, xlabel="Labels a domain", ylabel="Accuracy, %")
        axes.set_xticks(part["labels"].unique())
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(RESULTS / "domain_study.png", dpi=100)


if __name__ == "__main__":
    given, summaries = arguments(__doc__), []
    for corpus, (sizes, test_size) in DESIGNS.items():
        frame = load(given.corpora, corpus).drop_duplicates("text")
        frame = frame.sample(min(len(frame), 8000), random_state=0)
        study = study_domains(
            frame["text"],
            frame["label"],
            frame["domain"],
            out=given.work / corpus,
            models=MODELS,
            sizes=sizes,
            target_sizes=[0, 5],
            source_size=sizes[0],
            targets=1,
            repeats=8,
            test_size=test_size,
            n_jobs=given.jobs,
        )
        print(corpus, study.answer, sep="\n")
        summaries.append(study.summary.assign(corpus=corpus))
    summary = pd.concat(summaries).query("metric in ['accuracy', 'log_loss']")
    publish(summary, "domain_study")
    draw(summary)
