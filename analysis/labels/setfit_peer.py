"""Accuracy and CPU time beside SetFit, with the same encoder and labels. It needs `setfit`."""

import json
import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import arguments, cpu_seconds, publish
from stanal.environment import cache_folder

CORPORA, LABELS_A_CLASS, SEEDS = ("clinc150", "banking77"), (10, 5), (0,)
PEER, WITH_POOL, WITHOUT_POOL = "SetFit", "stanal", "stanal, without the pool"
# This is the recipe of SetFit's paper. The library's default trains on every pair of texts, which
# is from 18 to 75 times as many here.
PAIRS_A_TEXT = 20


def by_setfit(train: pd.DataFrame, test: list[str], seed: int) -> list[str]:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    recipe = TrainingArguments(num_iterations=PAIRS_A_TEXT, seed=seed, save_strategy="no")
    rows = Dataset.from_pandas(train[["text", "label"]], preserve_index=False)
    Trainer(model=model, args=recipe, train_dataset=rows).train()
    return list(model.predict(test))


def by_stanal(train: pd.DataFrame, test: list[str], seed: int) -> list[str]:
    from stanal import HierarchicalLogistic

    model = HierarchicalLogistic(vectorizer="embeddings+tfidf", random_state=seed)
    return list(model.fit(train["text"], train["label"]).predict(test))


def measured(corpora: Path, corpus: str, count: int, seed: int, model: str) -> dict:
    """Time the imports, the encoding of texts that no cache holds, the fit and the predictions."""
    frame = load(corpora, corpus).query("label != 'oos'")
    train, test = (frame[frame["split"] == part] for part in ("train", "test"))
    labelled = train.groupby("label").sample(count, random_state=seed)
    rows = train.assign(label=labelled["label"]) if model == WITH_POOL else labelled
    predict = by_setfit if model == PEER else by_stanal
    installed = cache_folder()
    with tempfile.TemporaryDirectory() as os.environ["STANAL_CACHE"]:
        for part in ("cmdstan-2.39", "programs", "encoders"):
            (cache_folder() / part).symlink_to(installed / part)
        start = cpu_seconds()
        predicted = predict(rows, test["text"].tolist(), seed)
    return {
        "accuracy": 100 * np.mean(predicted == test["label"].to_numpy()),
        "cpu_seconds": cpu_seconds() - start,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10,
    }


def run(corpora: Path, work: Path, case: dict) -> dict:
    kept = work / f"{'-'.join(map(str, case.values()))}.json"
    if not kept.exists():
        kept.write_text(json.dumps(measured(corpora, *case.values())))
    return case | json.loads(kept.read_text())


if __name__ == "__main__":
    given = arguments(__doc__)
    cases = [
        {"corpus": corpus, "labels_a_class": count, "seed": seed, "model": model}
        for model in (PEER, WITH_POOL, WITHOUT_POOL)
        for seed in SEEDS
        for corpus in CORPORA
        for count in LABELS_A_CLASS
    ]
    # Each run has one core and a process of its own, since SetFit needs least CPU time so.
    os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    jobs = given.jobs if given.jobs > 0 else None
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as processes:
        runs = [processes.submit(run, given.corpora, given.work, case) for case in cases]
        publish([run.result() for run in runs], "setfit")
