"""Effective draws a second of the worst-mixing scale, against the textbook Stan program.

Both sample the same posterior: that of sharing="words", on the commonest words of a few reviews.
"""

import arviz as az
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from analysis.corpora import load
from analysis.measuring import arguments, cpu_seconds, publish
from analysis.textbook import naive_bayes_data
from stanal import HierarchicalNaiveBayes, compile_stan

LABELS, WORDS = 400, 500
SCALES = ("kappa", "strength")


def ours(X, y, domains):
    model = HierarchicalNaiveBayes(sharing="words", random_state=0)
    model.stan_problem(X, y, domains)  # compiles it, if need be
    start = cpu_seconds()
    model.fit(X, y, domains)
    seconds, posterior = cpu_seconds() - start, model.to_arviz().posterior
    return seconds, [posterior[scale].to_numpy() for scale in SCALES]


def textbook(X, y, domains):
    """With stanal's CmdStan, compiler and optimisations, and its default priors."""
    program = compile_stan("textbook/naive_bayes.stan")
    data = naive_bayes_data(
        HierarchicalNaiveBayes(word_prior=1, kappa_prior=(1, 1.5)), X, y, domains
    )
    start = cpu_seconds()
    fit = program.sample(
        data,
        chains=2,
        parallel_chains=1,
        iter_warmup=150,
        iter_sampling=200,
        seed=0,
        show_progress=False,
    )
    seconds = cpu_seconds() - start  # reading its large output is left out
    return seconds, [fit.stan_variable(scale).reshape(2, 200, -1) for scale in SCALES]


if __name__ == "__main__":
    given = arguments(__doc__)
    frame = load(given.corpora, "multi_domain_sentiment").sample(LABELS, random_state=0)
    X = CountVectorizer(max_features=WORDS).fit_transform(frame["text"])
    y, domains = (pd.factorize(frame[name], sort=True)[0] for name in ("label", "domain"))
    rows = []
    for name, run in {"stanal": ours, "textbook": textbook}.items():
        seconds, draws = run(X, y, domains)
        scales = np.dstack(draws)
        worst = min(float(az.ess(scales[:, :, index])) for index in range(3))
        rows.append(
            {"program": name, "cpu_seconds": seconds, "ess": worst, "rate": worst / seconds}
        )
        rows[-1] |= {"kappa": scales[:, :, 0].mean(), "kappa_deviation": scales[:, :, 0].std()}
    table = pd.DataFrame(rows)
    publish(table.assign(ratio=table["rate"] / table["rate"][1]), "naive_bayes_speed")
