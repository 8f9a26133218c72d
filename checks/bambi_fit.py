"""`selection.proba_from` on real bambi fits: `make test-bambi`. PyMC is too heavy for CI."""

import bambi
import numpy as np
import pandas as pd

from stanal.selection import batch_max_gec, proba_from

rng = np.random.default_rng(0)
data = pd.DataFrame({"x": rng.normal(size=150), "group": rng.choice(list("abc"), 150)})
noisy = data["x"] + 0.4 * rng.normal(size=150)
data["bernoulli"] = (noisy > 0).astype(int)
data["categorical"] = pd.cut(noisy, [-9, -0.5, 0.5, 9], labels=["a_low", "b_middle", "c_high"])
data["categorical"] = data["categorical"].astype(str)
pool = pd.DataFrame({"x": np.linspace(-3, 3, 25), "group": "a"})

for family, classes in [("bernoulli", 2), ("categorical", 3)]:
    model = bambi.Model(f"{family} ~ x + (1 | group)", data, family=family)
    fit = model.fit(draws=100, tune=200, chains=2, cores=1, random_seed=0, progressbar=False)
    for kind in ("response_params", "response"):
        predicted = model.predict(fit, kind=kind, data=pool, inplace=False)
        proba = proba_from(predicted)
        assert proba.shape == (200, 25, classes)
        assert (proba == proba_from(predicted, "p")).all()
        assert proba.mean(axis=0).argmax(axis=1)[[0, -1]].tolist() == [0, classes - 1]
        picked = pool["x"][batch_max_gec(proba, 3)]
        assert (picked.abs() < 1).all()  # where the classes meet
    print(f"bambi {bambi.__version__}, {family}: picked x = {picked.tolist()}")
