"""Effective draws a second of the worst-mixing scale, against the textbook Stan program."""

import arviz as az
import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import arguments, cpu_seconds, publish
from analysis.textbook import logistic_data
from stanal import HierarchicalLogistic, compile_stan

LABELS = 300
SCALES = ["scale", "shared_scale", "domain_scale", "domain_intercept_scale"]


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
    model = HierarchicalLogistic(neighbours=0, random_state=0).fit(*problem)
    seconds, posterior = cpu_seconds() - start, model.to_arviz().posterior
    rows = [summary("stanal", {s: posterior[s].values.squeeze() for s in SCALES}, seconds)]

    program = compile_stan("textbook/logistic.stan")
    data = logistic_data(model, *problem)
    start = cpu_seconds()
    fit = program.sample(
        data, chains=2, iter_warmup=200, iter_sampling=200, seed=0, show_progress=False
    )
    weights, intercepts = fit.stan_variable("weight_scale"), fit.stan_variable("intercept_scale")
    found = [fit.stan_variable("scale"), weights[:, 0], weights[:, 1], intercepts[:, 1]]
    draws = {name: values.reshape(2, -1) for name, values in zip(SCALES, found, strict=True)}
    rows.append(summary("textbook", draws, cpu_seconds() - start))
    table = pd.DataFrame(rows)
    publish(table.assign(ratio=table["rate"] / table["rate"][1]), "logistic_speed")
