"""Small jobs of model-written texts, in the working folder."""

import io
import re
from pathlib import Path

import pandas as pd

from analysis.calibration.simulated_jobs import made_up
from stanal.project.classes import ClassProject
from stanal.project.options import Source

QUICK = ("--set=method=approximate", "--set=neighbours=0")


def start(rows, taught=60):
    """Write pool.csv, and labels/round1.csv with its first labels. Give the truth by id."""
    rows = made_up(rows, 0) if isinstance(rows, int) else rows
    Path("labels").mkdir(exist_ok=True)
    rows[["id", "text"]].to_csv("pool.csv", index=False)
    rows[["id", "label"]][:taught].to_csv("labels/round1.csv", index=False)
    return rows.set_index("id")


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def fill(path, truth):
    """Label a batch as it asks, which leaves blank what is labelled already."""
    batch = read(path)
    batch["label"] = batch.id.map(truth.label).mask(batch.suggestion.str.startswith("("), "")
    batch.to_csv(path, index=False)
    return batch


def counted(*labels, data="pool.csv", **options):
    """The labels that count, by id."""
    source = Source((Path(data),), tuple(map(Path, labels or ["labels"])), **options)
    pool, _, answers, _ = ClassProject(source).labelled
    return dict(zip(pool.ids[answers.known], answers.labels[answers.known], strict=True))


def accuracy(report):
    """The figure and the ends of its interval, from 0 to 1."""
    found = re.search(r"Accuracy: (.*?)% \(90% interval (.*?)% to (.*?)%\)", report)
    return [float(number) / 100 for number in found.groups()]


def shares(finished):
    return pd.read_csv(io.StringIO(finished.out)).set_index("class")
