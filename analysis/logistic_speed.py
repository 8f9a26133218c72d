"""Effective draws a second of the worst-mixing scale, against the textbook Stan program."""

import os
import shutil
from pathlib import Path

import arviz as az
import cmdstanpy
import numpy as np
import pandas as pd
from corpora import load
from measuring import arguments, publish

from stanal import HierarchicalLogistic

LABELS = 300
SCALES = ["scale", "shared_scale", "domain_scale", "domain_intercept_scale"]


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def textbook_data(X, y, domains) -> dict:
    X = X[:, np.unique(X.indices)]  # it is spared the features that no labelled text has
    centre = X.mean(axis=0)
    spread = np.sqrt(X.power(2).sum() / X.shape[0] - centre @ centre)
    domain = pd.factorize(domains)[0]
    return {
        "N": X.shape[0],
        "V": X.shape[1],
        "D": domain.max() + 1,
        "nonzeros": X.nnz,
        "values": X.data / spread,
        "columns": X.indices + 1,
        "domain_columns": X.indices + 1 + X.shape[1] * np.repeat(domain, np.diff(X.indptr)),
        "starts": X.indptr + 1,
        "centre": centre / spread,
        "domain": domain + 1,
        "y": (y == "positive").astype(int),
    }


def textbook_program(work: Path) -> cmdstanpy.CmdStanModel:
    """With the CmdStan, compiler and optimisations that stanal has just used."""
    source = work / "textbook_logistic.stan"
    if not source.exists():
        shutil.copy(Path(__file__).with_name(source.name), source)
    compiler = next(Path(cmdstanpy.cmdstan_path()).parent.glob("*-conda-*-c++"), None)
    options = {"CXX": str(compiler)} if compiler else {}
    return cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True}, cpp_options=options)


def summary(name: str, draws: dict[str, np.ndarray], seconds: float) -> dict:
    worst = min(float(az.ess(values)) for values in draws.values())
    means = {scale: values.mean() for scale, values in draws.items()}
    return {"program": name, "cpu_seconds": seconds, "ess": worst, "rate": worst / seconds, **means}


if __name__ == "__main__":
    given = arguments(__doc__)
    frame = load(given.corpora, "multi_domain_sentiment").sample(frac=1, random_state=0)
    prior = HierarchicalLogistic(vectorizer="tfidf", classes=[0, 1]).fit(frame["text"], None)
    labelled = frame[:LABELS]
    problem = prior.vectorizer_.transform(labelled["text"]), labelled["label"], labelled["domain"]

    start = cpu_seconds()
    model = HierarchicalLogistic(random_state=0).fit(*problem)
    seconds, posterior = cpu_seconds() - start, model.to_arviz().posterior
    rows = [summary("stanal", {s: posterior[s].values.squeeze() for s in SCALES}, seconds)]

    program, data = textbook_program(given.work), textbook_data(*problem)
    start = cpu_seconds()
    fit = program.sample(
        data, chains=2, iter_warmup=200, iter_sampling=200, seed=0, show_progress=False
    )
    draws = {scale: fit.stan_variable(scale).reshape(2, -1) for scale in SCALES}
    rows.append(summary("textbook", draws, cpu_seconds() - start))
    table = pd.DataFrame(rows)
    publish(table.assign(ratio=table["rate"] / table["rate"][1]), "logistic_speed")
