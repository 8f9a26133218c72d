"""ArviZ's groups and the model file. These also run on ArviZ 1.x."""

import arviz as az
import numpy as np
import pytest

import stanal
from stanal import ChainCRF, InputError


def test_arviz_reads_the_posterior(tagger, tagged):
    data = tagger.to_arviz()
    assert set(data.posterior.data_vars) == {"transition", "shared_transition"}
    assert data.posterior["domain"].values.tolist() == ["chat", "news"]
    summary = az.summary(data, var_names=["shared_transition"])
    assert "shared_transition[B-PER, I-PER]" in summary.index
    assert summary["r_hat"].astype(float).max() < 1.06
    assert tagger.diagnostics_.trusted
    assert tagger.stanfit_.chains == 2
    assert not data.sample_stats["diverging"].any()
    pointwise = data.log_likelihood["y"].values
    assert pointwise.shape == (2, 250, 12)
    first = tagger.sample_log_proba(*(part[:12] for part in tagged), draws=2)
    assert pointwise[:, 0] == pytest.approx(first, abs=1e-5)


def test_weights_come_only_when_asked_for(tagger):
    weight = tagger.to_arviz(["shape:x", "bias"]).posterior["weight"]
    assert weight.dims == ("chain", "draw", "domain", "feature", "tag")
    assert weight.sel(feature="shape:x").mean(["chain", "draw", "domain"]).idxmax() == "O"
    with pytest.raises(InputError, match="'word:zebra'"):
        tagger.to_arviz(["word:zebra"])


def test_the_model_file_gives_the_same_results(tagger, tagged, tmp_path):
    tagger.save(tmp_path / "model.nc")
    loaded = stanal.load(tmp_path / "model.nc")
    X = tagged[0][20:24]
    domains = [*"ab", "news", "chat"]
    assert loaded.get_params() == tagger.get_params()
    assert loaded.predict(X, domains) == tagger.predict(X, domains)
    assert all(map(np.array_equal, *(m.predict_proba(X, domains) for m in (loaded, tagger))))
    assert loaded.gain(X, domains) == pytest.approx(tagger.gain(X, domains))
    stored = az.from_netcdf(tmp_path / "model.nc").posterior["transition"]
    assert np.array_equal(stored, tagger.to_arviz().posterior["transition"])


@pytest.mark.parametrize("y", [None, [[7, 0]]])
def test_a_file_without_draws_tags_without_stan(y, tmp_path, monkeypatch):
    X = [[{"a": 1}, {"b": "c"}]]
    model = ChainCRF(classes=[0, 7], random_state=np.random.default_rng(0)).fit(X, y)
    model.save(tmp_path / "model.nc")
    assert az.from_netcdf(tmp_path / "model.nc")["mode"]["transition"].shape == (1, 2, 2)
    monkeypatch.setattr("subprocess.Popen", None)
    assert stanal.load(tmp_path / "model.nc").predict(X) == (y or [[0, 0]])
