"""The tagger with token vectors: F1 from random sentences beside CRFsuite's, and chosen ones."""

import tempfile

import joblib
import numpy as np
import pandas as pd
import pycrfsuite
from matplotlib.figure import Figure
from scipy import stats

from analysis.corpora import RESULTS
from analysis.measuring import arguments, publish
from analysis.papers.crf_active import BATCH, TEST, area, subset
from stanal import ChainCRF, read_conll, token_features
from stanal.estimators.base import fit_of
from stanal.evaluation.table import tagging_point_scores as point_scores
from stanal.plots.drawing import COLOURS, tidy
from stanal.studies import study_active
from stanal.studies.corpora import tag_corpus
from stanal.studies.corpus import make_splits

REPEATS, SIZES = 3, (100, 500)
# The sentences that are tested on, and those that are picked in all.
CORPORA = {"conll2003": (TEST, 500), "wnut17": (TEST, 300), "music": (300, 160), "ai": (300, 160)}
RIVALS = {"maxgec": "least-confidence", "maxgec-per-token": "least-confidence-per-token"}
PENALTIES = [{"c1": 0.1, "c2": 0.1}, {"c1": 0, "c2": 0.2}, {"c1": 0, "c2": 0.01}]


def sentences(folder, corpus: str) -> tuple[list, list]:
    if corpus == "conll2003":
        return subset(folder)
    if corpus == "wnut17":
        return tuple(part[:2897] for part in read_conll(folder / corpus / "wnut17train.conll")[:2])
    parts = [read_conll(path) for path in sorted((folder / "crossner" / corpus).glob("*.txt"))]
    return tuple([each for part in parts for each in part[index]] for index in (0, 1))


def crfsuite(X, y, new, settings: dict) -> list[list[str]]:
    """With stanal's default features."""
    trainer = pycrfsuite.Trainer("lbfgs", {"feature.possible_transitions": True, **settings}, False)
    for tokens, tags in zip(X, y, strict=True):
        trainer.append(token_features(tokens), tags)
    tagger = pycrfsuite.Tagger()
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        with tagger.open(f"{folder}/model"):
            return [tagger.tag(token_features(tokens)) for tokens in new]


def from_random(folder, corpus: str, repeat: int) -> list[dict]:
    """On the splits of the study. Also the mean probability of the entities that are found."""
    read = tag_corpus(*sentences(folder, corpus), None, None, None)
    split, rows = make_splits(read, REPEATS, CORPORA[corpus][0], seed=0)[repeat], []
    X, y = read.datasets["crf"].sentences, read.labels
    for size in SIZES:
        known, truth, found = split.pool[:size], y[split.test].tolist(), {}
        for settings in PENALTIES:
            found[f"CRFsuite, {settings}"] = crfsuite(X[known], y[known], X[split.test], settings)
        tags = [*y[known], *[None] * len(split.pool[size:])]
        for name, encoder in (("stanal", None), ("stanal, with vectors", True)):
            model = ChainCRF(encoder=encoder).fit(X[split.pool], tags)
            found[name] = model.predict(X[split.test])
        place = {"corpus": corpus, "sentences": size, "repeat": repeat}
        rows += [place | {"model": n} | point_scores(truth, t, True) for n, t in found.items()]
        texts = [" ".join(tokens) for tokens in X[split.test]]
        spans = fit_of(model).spans_in(texts, X[split.test, None], None)
        rows[-1]["mean_probability"] = np.mean([s["probability"] for own in spans for s in own])
    return rows


def chosen(given, corpus: str) -> pd.DataFrame:
    (test, budget), more = CORPORA[corpus], ["influence"] * (corpus == "conll2003")
    study = study_active(
        *sentences(given.corpora, corpus),
        out=given.work / corpus,
        features="embeddings",
        strategies=["random", *RIVALS, *RIVALS.values(), *more],
        batch=BATCH,
        initial=BATCH,
        budget=budget,
        repeats=REPEATS,
        test_size=test,
        n_jobs=given.jobs,
    )
    curves = study.results.query("metric == 'entity_f1'").assign(corpus=corpus)
    return curves[["corpus", "strategy", "repeat", "labels", "tokens", "value"]]


def areas(curves: pd.DataFrame) -> pd.DataFrame:
    """By sentences, and by tokens over the range that every run covers."""
    runs, tables = curves.groupby(["strategy", "repeat"]), []
    for axis, rival in zip(("labels", "tokens"), RIVALS.values(), strict=True):
        end = runs[axis].max().min()
        found = runs.apply(area, axis, end, include_groups=False).unstack()
        gaps = found - found.loc[rival]
        margin = stats.t.ppf(0.975, REPEATS - 1) * gaps.sem(axis=1)
        table = {"area": found.mean(axis=1), "over_rival": gaps.mean(axis=1), "margin": margin}
        tables.append(pd.DataFrame({"by": axis, "up_to": end, "rival": rival, **table}))
    return pd.concat(tables).assign(last_f1=100 * runs["value"].last().unstack().mean(axis=1))


def draw(curves: pd.DataFrame) -> None:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    means = curves.groupby(["corpus", "strategy", "labels"], as_index=False).mean()
    panels = zip(figure.subplots(2, 4), RIVALS.items(), ("labels", "tokens"), strict=True)
    for row, names, axis in panels:
        for axes, corpus in zip(row, CORPORA, strict=True):
            for name, colour in zip([*names, "random"], COLOURS, strict=False):
                own = means[(means["corpus"] == corpus) & (means["strategy"] == name)]
                axes.plot(own[axis], 100 * own["value"], color=colour, label=name)
            unit = "Sentences" if axis == "labels" else "Tokens"
            axes.set(title=corpus, xlabel=f"{unit} tagged", ylabel="Entity F1, %")
            tidy(axes)
        row[0].legend(frameon=False, fontsize=8)
    figure.savefig(RESULTS / "tagging.png", dpi=100)


if __name__ == "__main__":
    given = arguments(__doc__)
    runs = joblib.Parallel(given.jobs)(
        joblib.delayed(from_random)(given.corpora, corpus, repeat)
        for corpus in CORPORA
        for repeat in range(REPEATS)
    )
    publish([row for rows in runs for row in rows], "tagging_random")
    curves = pd.concat(chosen(given, corpus) for corpus in CORPORA)
    publish(curves, "tagging_curves")
    by_corpus = curves.groupby("corpus", sort=False).apply(areas, include_groups=False)
    publish(by_corpus.reset_index(), "tagging_areas")
    draw(curves)
