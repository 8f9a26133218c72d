"""Effective draws a second of the worst-mixing scale, against the textbook Stan program.

Both sample the same posterior: that of sharing="words", on the commonest words of a few reviews.
"""

import shutil
from functools import partial
from pathlib import Path

import arviz as az
import cmdstanpy
import numpy as np
import pandas as pd
from corpora import load
from measuring import arguments, publish
from naive_bayes_common import cpu_seconds
from sklearn.feature_extraction.text import CountVectorizer

from stanal import HierarchicalNaiveBayes

LABELS, WORDS = 400, 500
SCALES = ("kappa", "strength")


def ours(X, y, domains):
    model = HierarchicalNaiveBayes(sharing="words", random_state=0)
    model.stan_problem(X, y, domains)  # compiles it, if need be
    start = cpu_seconds()
    model.fit(X, y, domains)
    seconds, posterior = cpu_seconds() - start, model.to_arviz().posterior
    return seconds, [posterior[scale].to_numpy() for scale in SCALES]


def textbook(X, y, domains, work):
    """With the CmdStan, compiler and optimisations that stanal has just used."""
    source = shutil.copy2(Path(__file__).with_name("textbook_naive_bayes.stan"), work)
    compiler = next(Path(cmdstanpy.cmdstan_path()).parent.glob("*-conda-*-c++"), None)
    program = cmdstanpy.CmdStanModel(
        stan_file=source,
        stanc_options={"O1": True},
        cpp_options={"CXX": str(compiler)} if compiler else {},
    )
    cells = np.array([[(domains == d) & (y == k) for k in (0, 1)] for d in np.unique(domains)])
    data = {"K": 2, "D": len(cells), "V": WORDS, "labels": cells.sum(axis=2)}
    start = cpu_seconds()
    fit = program.sample(
        data | {"counts": cells @ X.toarray()},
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
    for name, run in {"stanal": ours, "textbook": partial(textbook, work=given.work)}.items():
        seconds, draws = run(X, y, domains)
        scales = np.dstack(draws)
        worst = min(float(az.ess(scales[:, :, index])) for index in range(3))
        rows.append(
            {"program": name, "cpu_seconds": seconds, "ess": worst, "rate": worst / seconds}
        )
        rows[-1] |= {"kappa": scales[:, :, 0].mean(), "kappa_deviation": scales[:, :, 0].std()}
    table = pd.DataFrame(rows)
    publish(table.assign(ratio=table["rate"] / table["rate"][1]), "naive_bayes_speed")
