"""Simulation-based calibration of the tagger's draws (Talts et al. 2018).

Weights are drawn from the prior and tags from the model, here by listing every tagging. If the
sampler is right, each true value's rank among the posterior draws is uniform. The same is then
done with a prior that is too narrow, which must fail. About two minutes on one core.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy import special, stats

from analysis.corpora import RESULTS
from analysis.measuring import arguments, publish
from stanal import ChainCRF, FitWarning
from stanal.estimators.base import fit_of, model_of, with_fit
from stanal.features.tokens import STEPS

SIMULATIONS = 300
TAGS = ["B-X", "I-X", "O"]
FEATURES = ["bias", "size", "a", "b", "c", "rare", "rarer", "unseen"]
DIMENSIONS, VECTOR_SCALE = 2, 3.0  # of the tokens' vectors, which follow the features
SCALE, SHARE, WRONG_SCALE = 1.5, 0.25, 0.75
SENTENCES, LENGTH, DRAWS, THIN, BINS = 12, 4, 49, 3, 10
B, INSIDE, OUTSIDE = range(3)
PATHS = np.array(
    [
        path
        for path in product(range(3), repeat=LENGTH)
        if (OUTSIDE, INSIDE) not in zip((OUTSIDE, *path), path, strict=False)
    ]
)


class Token(dict):
    """Its features, with a `vector` beside them."""

    def __init__(self, names, values):
        super().__init__(zip(names, values, strict=False))
        self.vector = values[len(names) :]


class OwnVectors:
    """Stands in for an encoder."""

    def transform(self, sentences):
        return STEPS * np.array([token.vector for tokens in sentences for token in tokens])


def fit_with_vectors(model, X, y, domains):
    spec = model_of(model)
    dataset = spec.read(X, y, domains)
    dataset.vectors = OwnVectors()
    return with_fit(model, spec.fit(dataset, dataset.labels))


def make_features(rng):
    """Shaped (sentences, tokens, features and dimensions). The last sentence is held out."""
    values = np.zeros((SENTENCES + 1, LENGTH, len(FEATURES)))
    values[..., 0], values[..., 1] = 1, rng.normal(size=values.shape[:2])
    values[..., 2:5] = np.eye(3)[np.arange(LENGTH * (SENTENCES + 1)) % 3].reshape(-1, LENGTH, 3)
    values[0, 1, 5:7] = 1, 2  # these two occur together, so Stan samples only their sum
    values[-1, 0, 5] = values[-1, 2, 7] = 1
    return np.concatenate([values, rng.normal(0, 0.5, (*values.shape[:2], DIMENSIONS))], axis=2)


def log_probabilities(values, weights):
    """Of each path. The weights' last three rows are the transitions."""
    emissions = (values @ weights[:-3])[np.arange(LENGTH), PATHS].sum(axis=1)
    return special.log_softmax(emissions + weights[-3:][PATHS[:, :-1], PATHS[:, 1:]].sum(axis=1))


def quantities(shared, own):
    """`own` holds the two domains' whole weights. Any axes of draws come first."""
    return {
        "shared weight": shared[..., 1, B],
        "a domain's weight": own[..., 0, 2, OUTSIDE],
        "gap between domains": own[..., 0, 1, B] - own[..., 1, 1, B],
        "rare feature's weight": own[..., 0, 5, INSIDE],
        "transition": own[..., 1, -3, INSIDE],
        "sum of squared weights": (own**2).sum(axis=(-3, -2, -1)),
    }


def ranks(seed, scale):
    """One simulation, fitted with a prior of this scale."""
    rng = np.random.default_rng(seed)
    values, domain = make_features(rng), np.append(np.arange(SENTENCES) % 2, 2)
    scales = np.repeat([SCALE, VECTOR_SCALE, SCALE], [len(FEATURES), DIMENSIONS, 3])[:, None]
    shared = rng.normal(0, scales * np.sqrt(1 - SHARE), (len(scales), 3))
    own = shared + rng.normal(0, scales * np.sqrt(SHARE), (3, *shared.shape))
    logs = np.array([log_probabilities(v, own[d]) for v, d in zip(values, domain, strict=True)])
    picked = [rng.choice(len(PATHS), p=np.exp(row)) for row in logs]
    X = [[Token(FEATURES, token) for token in sentence] for sentence in values]
    y = [[TAGS[tag] for tag in PATHS[path]] for path in picked]

    model = ChainCRF(encoder=None, classes=TAGS, scale=scale, domain_share=SHARE, random_state=seed)
    model.set_params(
        vector_scale=VECTOR_SCALE * scale / SCALE, chains=1, iter_sampling=DRAWS * THIN
    )
    fit_with_vectors(model, X[:-1], y[:-1], domain[:-1])
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # a short run, on purpose
        data = model.to_arviz(FEATURES[:-1])
    drawn = {name: array.values[0] for name, array in data.posterior.data_vars.items()}
    seen = np.r_[: FEATURES.index("unseen"), -3:0]
    truth = quantities(shared[seen], own[:2, seen])
    draws = quantities(
        np.concatenate([drawn["shared_weight"], drawn["shared_transition"]], axis=-2),
        np.concatenate([drawn["weight"], drawn["transition"]], axis=-2),
    )
    weights = fit_of(model).posterior.drawn(DRAWS * THIN)
    terms = weights.training.prior.terms(fit_of(model).domains.names[0])
    vector_weights = weights.vector_emissions(terms, STEPS * np.eye(DIMENSIONS))
    truth["vector weight"] = own[0, len(FEATURES), B]
    draws["vector weight"] = vector_weights[:, 0, B]
    truth["log likelihood"] = logs[np.arange(SENTENCES), picked[:-1]].sum()
    draws["log likelihood"] = data.log_likelihood["y"].values[0].sum(axis=1)
    fixed = [[TAGS[tag] for tag in PATHS[0]]]
    truth["new-domain prediction"] = logs[-1, 0]
    draws["new-domain prediction"] = model.sample_log_proba(X[-1:], fixed, [2], DRAWS * THIN)
    return {name: int((draws[name][::THIN] < truth[name]).sum()) for name in truth}


def simulate(count, scale=SCALE):
    return pd.DataFrame([ranks(seed, scale) for seed in range(count)])


def p_values(table):
    """Of a Cramér-von Mises test that each column of ranks is uniform."""
    jitter = np.random.default_rng(0).random(table.shape)
    levels = (table + jitter) / (DRAWS + 1)
    return levels.apply(lambda column: stats.cramervonmises(column, "uniform").pvalue)


def draw(tables, path):
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=(10, 10), layout="constrained")
    for part, (title, table) in zip(figure.subfigures(2), tables.items(), strict=True):
        part.suptitle(title.capitalize(), fontweight="bold")
        band, p = stats.binom.interval(0.99, len(table), 1 / BINS), p_values(table)
        for panel, name in zip(part.subplots(3, 3, sharey=True).flat, table, strict=True):
            panel.axhspan(*band, color="0.88")
            panel.hist(table[name], np.linspace(0, DRAWS + 1, BINS + 1), rwidth=0.85, zorder=2)
            shown = "< 0.001" if p[name] < 0.001 else f"= {p[name]:.3f}"
            panel.set_title(f"{name}, p {shown}", fontsize=9)
    figure.supxlabel(f"The true value's rank among {DRAWS} draws. Grey: 99% range if uniform.")
    figure.savefig(path, dpi=90)


def main():
    arguments(__doc__, corpora=False)
    tables = {
        "right prior": simulate(SIMULATIONS),
        "narrow prior": simulate(SIMULATIONS, WRONG_SCALE),
    }
    summary = pd.DataFrame({name: p_values(table) for name, table in tables.items()})
    publish(summary.reset_index(names="quantity"), "crf_calibration")
    draw(tables, RESULTS / "crf_calibration.png")


if __name__ == "__main__":
    main()
