import shutil

import numpy as np
import pytest

from stanal import HierarchicalLogistic, InputError
from stanal.features import cache
from stanal.features.pool import PoolFeatures


@pytest.fixture
def pools(tmp_path, monkeypatch):
    monkeypatch.setattr("stanal.environment.cache_folder", lambda: tmp_path)
    monkeypatch.setattr(cache, "_FEWEST_ROWS", 1)
    monkeypatch.delenv("STANAL_CACHE_GB", raising=False)
    return tmp_path / "pools"


@pytest.fixture
def proba(reviews):
    def fitted(texts=reviews.text, **settings):
        model = HierarchicalLogistic(vectorizer="tfidf", method="approximate", random_state=0)
        model.set_params(**settings).fit(texts, reviews.label.where(reviews.index < 30))
        return model.predict_proba(reviews.text[:50])

    return fitted


def test_features_are_made_once_and_give_the_same_result(pools, proba, monkeypatch):
    first = proba()
    monkeypatch.setattr("stanal.features.words._learn", None)
    monkeypatch.setattr(PoolFeatures, "fit", None)
    assert np.array_equal(proba(), first)


def test_nothing_is_taken_from_another_pool_or_other_settings(pools, proba, reviews, monkeypatch):
    changes = [
        {},
        {"texts": ["awful, " + reviews.text[0], *reviews.text[1:]]},
        {"neighbours": 4},
        {"descriptions": {"pos": "superb", "neg": "awful"}},
        {"descriptions": {"pos": "awful", "neg": "superb"}},
    ]
    cached = [proba(**change) for change in changes]
    monkeypatch.setattr(cache, "_FEWEST_ROWS", 10**6)
    for change, found in zip(changes, cached, strict=True):
        assert np.array_equal(proba(**change), found)


@pytest.mark.parametrize("fault", ["deleted", "flipped", "cut", "database", "a file"])
def test_a_damaged_cache_changes_nothing(pools, fault):
    values = np.random.default_rng(0).random(300_000)
    cache.pool_features(1, [b"key"], lambda: {"values": values})
    [entry] = pools.rglob("*.val")
    content = entry.read_bytes()
    if fault == "flipped":
        entry.write_bytes(content[:9999] + bytes([content[9999] ^ 1]) + content[10000:])
    elif fault == "cut":
        entry.write_bytes(content[:9999])
    elif fault == "database":
        (pools / "cache.db").write_bytes(b"damaged" * 999)
    else:
        shutil.rmtree(pools)
    if fault == "a file":
        pools.touch()
    found = cache.pool_features(1, [b"key"], lambda: {"values": values})
    assert np.array_equal(found["values"], values)


@pytest.mark.parametrize("byte", [b"X", b"\xff"])
@pytest.mark.parametrize("key", ["disk_min_file_size", "sqlite_journal_mode", "size_limit", "mode"])
def test_a_cache_with_a_damaged_key_is_made_anew(pools, key, byte):
    made = []

    def values():
        return cache.pool_features(1, [b"key"], lambda: made.append(1) or {"v": np.arange(3)})["v"]

    values()
    content, key = (pools / "cache.db").read_bytes(), key.encode()
    assert key in content
    (pools / "cache.db").write_bytes(content.replace(key, key[:-1] + byte))
    assert [values().tolist() for _ in range(3)] == [[0, 1, 2]] * 3
    assert len(made) <= 2


@pytest.mark.parametrize(("gigabytes", "most"), [("0.01", 10**7), ("0", 0)])
def test_it_stays_within_its_bound(pools, monkeypatch, gigabytes, most):
    monkeypatch.setenv("STANAL_CACHE_GB", gigabytes)
    for key in range(12):
        cache.pool_features(1, [bytes([key])], lambda: {"values": np.zeros(300_000)})
        assert sum(entry.stat().st_size for entry in pools.rglob("*.val")) <= most
    if most:  # the latest is never the one to go
        assert len(cache.pool_features(1, [bytes([key])], None)["values"]) == 300_000


def test_a_bound_that_is_no_number_is_named(pools, monkeypatch):
    monkeypatch.setenv("STANAL_CACHE_GB", "2GB")
    with pytest.raises(InputError, match="STANAL_CACHE_GB must be a number"):
        cache.pool_features(1, [b"key"], dict)
