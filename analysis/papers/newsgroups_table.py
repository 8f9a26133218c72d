"""Table 1 of Cuong, Lee, Ye, Chai and Chieu (2013), and the same with the posts' bodies only."""

import warnings

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression

from analysis.corpora import load
from analysis.measuring import arguments
from analysis.naive_bayes_common import Results, body, interval
from stanal import FitWarning, HierarchicalNaiveBayes, Learner
from stanal.selection import batch_fisher

METHODS = ["TPass", "maxGEC", "LC", "NPass", "LogPass", "LogFisher"]
STRATEGIES = {"maxGEC": "maxgec-plain", "LC": "least-confidence"}
PAPER = {
    "alt.atheism / comp.graphics": [87.43, 91.69, 91.66, 84.98, 91.63, 93.92],
    "talk.politics.guns / talk.politics.mideast": [84.92, 92.03, 92.16, 80.80, 86.07, 88.36],
    "comp.sys.mac.hardware / comp.windows.x": [73.17, 93.60, 92.27, 74.41, 85.87, 88.71],
    "rec.motorcycles / rec.sport.baseball": [93.82, 96.40, 96.23, 92.33, 89.46, 93.90],
    "sci.crypt / sci.electronics": [60.46, 85.51, 85.86, 60.85, 82.89, 87.72],
    "sci.space / soc.religion.christian": [92.38, 95.83, 95.45, 89.72, 91.16, 94.04],
    "soc.religion.christian / talk.politics.guns": [91.57, 95.94, 95.59, 85.56, 90.35, 93.96],
}
TEXTS, RUNS, BUDGET, C = ("whole", "body"), 5, 150, 100.0
LARGER_BATCH_RUNS = 3  # of whole posts, with batches of 20 and 30 too
PRIORS = {"word_prior": 0.1, "prevalence_prior": 0.1}
GIBBS = {"transductive": True, "chains": 4, "iter_warmup": 2, "iter_sampling": 15}


class Task:
    """One pair of groups. The pool is the training part, and the test part is never labelled."""

    def __init__(self, posts: pd.DataFrame, name: str, text: str, seed: int) -> None:
        groups = name.split(" / ")
        posts = posts[posts["label"].isin(groups)]
        if text == "body":
            posts = posts.assign(text=posts["text"].map(body)).drop_duplicates("text")
        X = CountVectorizer(stop_words="english", min_df=2).fit_transform(posts["text"])
        kept = X.getnnz(axis=1) > 0
        self.X, posts, self.seed = X[kept].sorted_indices(), posts[kept], seed
        self.tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(self.X)
        self.y, self.split = (posts["label"] == groups[1]).to_numpy(int), posts["split"].to_numpy()
        self.test = self.split == "test"
        self.order = np.random.default_rng(seed).permutation(np.flatnonzero(~self.test))

    def learner(self, **settings) -> Learner:
        model = HierarchicalNaiveBayes("complete", classes=[0, 1], **PRIORS, **settings)
        return Learner(model, self.X, domains=self.split, random_state=self.seed)

    def logistic(self, known: np.ndarray) -> np.ndarray:
        if len(set(self.y[known])) < 2:
            return np.full((len(self.y), 2), 0.5)
        model = LogisticRegression(C=C, class_weight="balanced", solver="liblinear", random_state=0)
        return model.fit(self.tfidf[known], self.y[known]).predict_proba(self.tfidf)

    def curve(self, method: str, batch: int) -> dict[str, float]:
        """Test accuracy after each batch. The first batch is random, and the same for all."""
        # Supervised predictions are in closed form, so one draw will do.
        settings = {"chains": 1, "iter_sampling": 1} if method == "NPass" else GIBBS
        learner, everything = self.learner(**settings), np.arange(len(self.y))
        known, accuracies = self.order[:batch], []
        while True:
            learner.teach(known, self.y[known])
            if method.startswith("Log"):
                proba = self.logistic(known)
            else:
                proba = learner.suggest(everything, "random").predictions
            accuracies.append(100 * np.mean(proba.argmax(axis=1)[self.test] == self.y[self.test]))
            size = min(batch, BUDGET - len(known))
            if not size:
                return {"area": np.mean(accuracies), "first": accuracies[0], "last": accuracies[-1]}
            left = self.order[~np.isin(self.order, known)]
            if method in STRATEGIES:
                picks = learner.next_batch(size, STRATEGIES[method], target="train")
            elif method == "LogFisher":
                picks = left[batch_fisher(self.tfidf[left], proba[left], size, ridge=1 / C)]
            else:
                picks = left[:size]
            known = np.concatenate([known, picks])


def curves_of(posts: pd.DataFrame, name: str, text: str, run: int):
    task = Task(posts, name, text, seed=len(PAPER) * run + list(PAPER).index(name))
    for batch in (10, 20, 30) if text == "whole" and run < LARGER_BATCH_RUNS else (10,):
        for method in METHODS:
            yield {"batch": batch, "method": method} | task.curve(method, batch)


def report(curves: pd.DataFrame) -> None:
    paper = pd.DataFrame.from_dict(PAPER, orient="index", columns=METHODS)
    paper.loc["Average"] = paper.mean()
    runs = curves.pivot(index=["text", "batch", "task", "run"], columns="method", values="area")
    for text in TEXTS:
        table = runs.loc[text, 10].groupby("task").mean().loc[list(PAPER), METHODS]
        table.loc["Average"] = table.mean()
        table = table.map("{:.2f}".format)
        if text == "whole":
            table += paper.map(" ({:.2f})".format)
        print(f"{text} posts, batches of 10\n{table.to_string()}\n")
    for column in ("area", "first", "last"):
        means = curves.pivot_table(column, ["text", "batch"], "method")[METHODS]
        print(f"{column}\n{means.round(2)}\n")
    for (text, batch), part in runs.groupby(["text", "batch"]):
        for other in ("TPass", "LC"):
            gaps = part["maxGEC"] - part[other]
            by_task = interval(gaps.groupby("task").mean())
            print(f"{text}, {batch}: maxGEC - {other} = {interval(gaps)}; by task {by_task}")


def main() -> None:
    given = arguments(__doc__)
    posts, results = load(given.corpora, "20newsgroups"), Results("newsgroups_runs", given.work)
    warnings.simplefilter("ignore", FitWarning)
    for run in range(RUNS):
        for text in TEXTS:
            for name in PAPER:
                key = {"text": text, "task": name, "run": run}
                results.add(key, curves_of(posts, name, text, run))
    results.publish()
    report(results.table)


if __name__ == "__main__":
    main()
