"""These also run on ArviZ 1.x. checks/bambi_fit.py has a real bambi fit."""

import numpy as np
import pytest
import xarray as xr

from stanal import InputError
from stanal.estimators.export import for_arviz
from stanal.selection import proba_from

RNG = np.random.default_rng(0)
MANY = xr.DataArray(RNG.dirichlet([1, 1, 1], (2, 3, 3)), dims=("chain", "draw", "row", "kind"))
TWO = xr.DataArray(RNG.random((2, 3, 5)), dims=("chain", "draw", "item"))
OTHERS = {
    "sigma": TWO[..., 0],
    "beta": 9 * TWO - 4,
    "prevalence": MANY[:, :, 0],
    "by_domain": MANY.rename(row="domain"),
    "y": (TWO > 0.5).astype(int),
}


def held(p):
    dataset = xr.Dataset({**OTHERS, "p": p})
    yield from (p, p.T, p.stack(sample=("chain", "draw")), dataset)
    yield for_arviz({"posterior": dataset})
    yield for_arviz({"posterior": dataset.assign(p=0 * p), "predictions": dataset[["p"]]})


def test_every_container_and_order_of_axes_gives_the_same():
    for given in held(MANY):
        assert (proba_from(given) == MANY.to_numpy().reshape(6, 3, 3)).all()
    for given in [*held(TWO), TWO.expand_dims("one", -1)]:
        for proba in (proba_from(given), proba_from(given, "p")):
            assert (proba[..., 1] == TWO.to_numpy().reshape(6, 5)).all()
            assert proba.sum(axis=2) == pytest.approx(1)


@pytest.mark.parametrize(
    ("given", "name", "words"),
    [
        (xr.Dataset({"a": TWO, "b": MANY}), None, r"\['a', 'b'\].*var_name"),
        (xr.Dataset(OTHERS), None, "generated quantities"),
        (xr.Dataset(OTHERS), "q", "no variable 'q'"),
        (xr.Dataset(OTHERS), "beta", "not logits"),
        (xr.Dataset(OTHERS), "sigma", "one axis of items"),
        (TWO.where(TWO < 0.9), None, "not from 0 to 1"),
        (TWO.to_numpy(), None, "chains and draws"),
        ("fit.csv", None, "not a str"),
    ],
)
def test_mistakes_are_named(given, name, words):
    with pytest.raises(InputError, match=words):
        proba_from(given, name)
