import json

import numpy as np

from stanal.engine.runs import _write_data


def test_stan_gets_every_kind_of_number_as_it_was(tmp_path):
    fractions = np.random.default_rng(0).normal(size=(3, 2))
    data = {
        "bound": np.inf,
        "gaps": [np.nan, -np.inf, 1.5],
        "mask": np.array([True, False]),
        "count": np.int32(3),
        "turned": fractions.T,
        "half": fractions.astype(np.float16),
        "long": fractions.astype(np.longdouble),
        "none": np.zeros((2, 0)),
    }
    _write_data(tmp_path / "data.json", data)
    written = json.loads((tmp_path / "data.json").read_text())
    np.testing.assert_equal(written, data)
    assert {type(number) for number in [written["count"], *written["mask"]]} == {int}
