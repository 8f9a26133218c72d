"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

Parameters are drawn from the prior, and texts from them. If the posterior is right, the truth's
rank among its draws is uniform. Each program is then given a prior that is three times too large.
"""

import warnings

import numpy as np
from scipy import special, stats

from analysis.corpora import RESULTS
from analysis.measuring import arguments
from analysis.naive_bayes_common import Results
from stanal import FitWarning, HierarchicalNaiveBayes

SIMULATIONS, WRONG_SIMULATIONS, DRAWS, BINS = 100, 30, 39, 8
KAPPA, STRENGTH = (10.0, 3.0), (3.0, 3.0)  # Pareto: minimum and shape
SHARED, PRIVATE = (0.12, 0.3), (0.06, 0.3)  # log-normal: median and deviation
RUN = {"chains": 1, "iter_warmup": 100, "iter_sampling": 10 * DRAWS}


def pareto(rng, prior, size=None):
    return prior[0] * (1 + rng.pareto(prior[1], size))


def labelled_rows(rng, domains, rows):
    strength, mean = pareto(rng, STRENGTH), rng.dirichlet([4, 4])
    prevalence = rng.dirichlet(strength * mean, domains)
    domain = np.repeat(np.arange(domains), rows)
    y = (rng.random(len(domain)) < prevalence[domain, 1]).astype(int)
    return y, domain, {"strength": strength, "prevalence": prevalence[0, 0]}


def fitted(rng, X, y, domain, **settings):
    model = HierarchicalNaiveBayes(
        classes=[0, 1],
        missing_label=-1,
        prevalence_prior=4.0,
        strength_prior=STRENGTH,
        random_state=rng,
        **RUN | settings,
    )
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        posterior = model.fit(X, y, domain).to_arviz().posterior
    drawn = {name: values.to_numpy()[0] for name, values in posterior.data_vars.items()}
    return model, drawn | {"prevalence": drawn["prevalence"][:, 0, 0]}


def shared_words(rng, error, transductive=False):
    y, domain, truth = labelled_rows(rng, 3, 10)
    kappa, psi = pareto(rng, KAPPA, 2), rng.dirichlet(np.ones(8), 2)
    words = np.array([rng.dirichlet(kappa[k] * psi[k], 3) for k in (0, 1)])
    X = rng.multinomial(6, words[y, domain])
    hidden = (np.arange(len(y)) % 10 >= 4) & transductive
    model, drawn = fitted(
        rng,
        X,
        np.where(hidden, -1, y),
        domain,
        transductive=transductive,
        word_prior=1.0,
        kappa_prior=(error * KAPPA[0], KAPPA[1]),
    )
    truth["kappa"], drawn["kappa"] = kappa[0], drawn["kappa"][:, 0]
    if transductive:
        truth["rows in a class"], drawn["rows in a class"] = y.sum(), model.label_draws_.sum(axis=1)
    return truth, drawn


def transductive(rng, error):
    return shared_words(rng, error, transductive=True)


def contrast(rng, error):
    """Texts come from the model itself, so this checks the normal approximation too."""
    y, domain, truth = labelled_rows(rng, 4, 60)
    truth["shared_scale"] = rng.lognormal(np.log(SHARED[0]), SHARED[1])
    truth["domain_scale"] = rng.lognormal(np.log(PRIVATE[0]), PRIVATE[1])
    truth["exponent"] = special.expit(rng.normal(0, 1.2))
    background = rng.dirichlet(np.full(300, 2.0)) * rng.gamma(10, size=(4, 300))
    background /= background.sum(axis=1, keepdims=True)
    spread = (1e-3 / background.mean(axis=0)) ** (truth["exponent"] / 2)
    rate = 1 + spread * (
        truth["shared_scale"] * rng.normal(size=(2, 1, 300))
        + truth["domain_scale"] * rng.normal(size=(2, 4, 300))
    )
    words = background * rate.clip(0)
    X = rng.multinomial(200, (words / words.sum(axis=2, keepdims=True))[y, domain])
    priors = {"shared_scale_prior": (error * SHARED[0], SHARED[1]), "domain_scale_prior": PRIVATE}
    return truth, fitted(rng, X, y, domain, sharing="contrast", **priors)[1]


PROGRAMS = {"naive_bayes": shared_words, "contrast": contrast, "transductive": transductive}


def ranks(program, error, simulation):
    """From 0 to DRAWS, among draws that are far enough apart. Ties fall at random."""
    rng = np.random.default_rng([simulation, error])
    truth, drawn = PROGRAMS[program](rng, error)
    for name, value in truth.items():
        draws = drawn[name][:: len(drawn[name]) // DRAWS]
        rank = (draws < value).sum() + rng.integers((draws == value).sum() + 1)
        yield {"quantity": name, "rank": rank}


def histogram(found):
    return np.bincount(np.asarray(found) * BINS // (DRAWS + 1), minlength=BINS)


def plot(table, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(3, 6, figsize=(13, 6), layout="constrained")
    for panel in panels.ravel():
        panel.set_axis_off()
    for row, program in zip(panels, PROGRAMS, strict=True):
        own = table[table["program"] == program]
        right = list(own[own["error"] == 1].groupby("quantity", sort=False)["rank"])
        changed = "shared_scale" if program == "contrast" else "kappa"
        wrong = own[(own["error"] > 1) & (own["quantity"] == changed)]["rank"]
        shown = [*zip(row, right, strict=False), (row[-1], (f"{changed}, wrong prior", wrong))]
        for panel, (name, found) in shown:
            counts = histogram(found)
            chance = stats.chisquare(counts).pvalue
            print(f"{program}, {name}: {len(found)} simulations, p = {chance:.2g}")
            panel.set_axis_on()
            panel.axhspan(*stats.binom.interval(0.99, len(found), 1 / BINS), color="0.88")
            panel.bar(range(BINS), counts, color="C3" if found is wrong else "C0")
            panel.set_title(f"{name}\np = {chance:.2g}", fontsize=10)
            panel.set_xticks([])
        row[0].set_ylabel(f"{program}.stan")
    figure.supxlabel("Rank of the true value among the draws. The band holds 99% of uniform bars.")
    figure.savefig(path, dpi=90)


def main():
    results = Results("naive_bayes_calibration", arguments(__doc__, corpora=False).work)
    for program in PROGRAMS:
        for error, count in ((1, SIMULATIONS), (3, WRONG_SIMULATIONS)):
            for simulation in range(count):
                key = {"program": program, "error": error, "simulation": simulation}
                results.add(key, ranks(**key))
    plot(results.table, RESULTS / "naive_bayes_calibration.png")
    results.publish()


if __name__ == "__main__":
    main()
