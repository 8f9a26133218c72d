"""The unlabelled pool in the prior, and the blocks of features."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import stanal
from stanal import HierarchicalLogistic, InputError
from stanal.estimators.base import fit_of
from stanal.features.pool import Graph
from stanal.studies.corpora import class_corpus

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


def first(y, count):
    return [*y[:count], *[None] * (len(y) - count)]


def fractions(model):
    return model.to_arviz().posterior["block_fraction"].mean(["chain", "draw"]).to_series()


def test_places_are_those_of_the_recipe_with_another_library_s_neighbours():
    points = normalize(np.random.default_rng(0).normal(size=(80, 6)))
    distances = NearestNeighbors(n_neighbors=5, metric="cosine").fit(points)
    links = distances.kneighbors_graph(mode="distance")
    links.data = (1 - links.data) ** 3
    places = points
    for _ in range(15):
        places = 0.15 * points + 0.85 * normalize(links + links.T, "l1") @ places
    expected = 0.15 * points + 0.85 * normalize(links, "l1") @ (places - places.mean(axis=0))
    graph = Graph.fit(points, 5)
    found = graph.place(points, graph.ties(points))
    assert found @ found.T == pytest.approx(expected @ expected.T, abs=5e-3)


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_the_pool_is_trusted_as_far_as_the_classes_follow_its_clusters(method):
    rng = np.random.default_rng(0)
    clusters = rng.integers(12, size=900)
    X = 0.5 * rng.normal(size=(12, 80))[clusters] + rng.normal(size=(900, 80))
    model = HierarchicalLogistic(method=method, iter_sampling=200, random_state=0)
    along = fractions(model.fit(X, first(clusters % 3, 120)))["pool"]
    across = fractions(model.fit(X, first(X[:, 0] > X[:, 0].mean(), 120)))["pool"]
    assert along > 0.6 > 0.4 > across


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_clusters_that_say_little_do_not_drown_words_that_say_much(method):
    """Each long text has a topic, which hints at its class, and a few words that tell it."""
    rng = np.random.default_rng(0)
    topics = rng.integers(10, size=1200)
    y = np.where(rng.random(1200) < 0.4, topics % 2, rng.integers(2, size=1200))
    about = rng.random((1200, 400)) < 0.5 * (np.arange(400) % 10 == topics[:, None])
    telling = rng.random((1200, 400)) < 0.02 * (np.arange(400) % 2 == y[:, None])
    X = normalize(sparse.csr_array(np.hstack([about, telling, rng.random((1200, 4000)) < 0.01])))
    model = HierarchicalLogistic(method=method, iter_sampling=150, random_state=0)
    model.fit(X[:600], first(y[:600], 300))
    right, plain = model.score(X[600:], y[600:]), clone(model).set_params(calibrate=False)
    assert right > plain.fit(X[:600], first(y[:600], 300)).score(X[600:], y[600:]) + 0.03


def test_the_pool_saves_labels_where_no_line_parts_the_classes():
    moons, y = make_moons(500, noise=0.04, random_state=0)
    rng = np.random.default_rng(0)
    X = np.cos(moons @ rng.normal(0, 5, (2, 200)) + rng.uniform(0, 7, 200))
    right = [
        HierarchicalLogistic(neighbours=neighbours, method="approximate", random_state=0)
        .fit(X[:400], first(y[:400], 10))
        .score(X[400:], y[400:])
        for neighbours in ("auto", 0)
    ]
    assert right[0] > right[1] + 0.03


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_each_block_learns_its_own_scale(method):
    rng = np.random.default_rng(0)
    dense, words = rng.normal(size=(300, 30)), 50.0 * (rng.random((300, 40)) < 0.2)
    model = HierarchicalLogistic(neighbours=0, method=method, iter_sampling=200, random_state=0)
    for name, block in [("embeddings", dense), ("words", words)]:
        logits = (block - block.mean(axis=0)) @ rng.normal(size=block.shape[1])
        y = rng.random(300) < special.expit(8 * logits / logits.std())
        assert fractions(model.fit(np.hstack([dense, words]), y))[name] > 0.8
    model.set_params(block_prior=None).fit(np.hstack([dense, words]), y)
    assert "block_fraction" not in model.to_arviz().posterior


def test_blocks_are_not_guessed_where_they_are_known(reviews):
    def blocks(X, **settings):
        model = HierarchicalLogistic(neighbours=0, method="approximate", **settings)
        found = fit_of(model.fit(X, first(reviews.label, 10))).posterior.labelled.layout.blocks
        return [(block.name, block.start) for block in found]

    dated, y = "2024 01 05 " + reviews.text, reviews.label
    assert blocks(dated, vectorizer="tfidf") == [("words", 0)]
    study = class_corpus(dated, y, None, {"logistic": None}, "tfidf", None)
    assert study.datasets["logistic"].settings.pool.embedding_width == 0
    X = np.random.default_rng(0).normal(size=(len(y), 20)).clip(0)
    assert blocks(X, embedding_width=8) == [("embeddings", 0), ("words", 8)]
    with pytest.raises(InputError, match="embedding_width must be from 0 to 20"):
        blocks(X, embedding_width=21)


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_a_row_s_result_is_its_own_and_survives_the_model_file(reviews, tmp_path, method):
    model = HierarchicalLogistic(vectorizer="tfidf", descriptions={"pos": "great", "neg": "broke"})
    model.set_params(method=method, iter_sampling=50, random_state=0)
    model.fit(reviews.text[:250], first(reviews.label[:250], 30), reviews.domain[:250])
    assert fractions(model).index.tolist() == ["words", "pool"]
    model.save(tmp_path / "model.nc")
    loaded, texts = stanal.load(tmp_path / "model.nc"), np.append(reviews.text[240:], ["", "zzz"])
    domains = np.append(reviews.domain[240:], ["new", "new"])
    assert loaded.get_params()["descriptions"] == model.descriptions
    for rows in ([0], [20, 3], [-1, -2]):
        for name, axis in [("predict_proba", 0), ("sample_proba", 1)]:
            among_all = getattr(model, name)(texts, domains).take(rows, axis)
            alone = getattr(loaded, name)(texts[rows], domains[rows])
            assert alone == pytest.approx(among_all, abs=1e-9)


@pytest.mark.parametrize("sampled", [200, 1000])
def test_a_fit_on_shuffled_texts_sees_the_pool_that_the_rounds_see(monkeypatch, reviews, sampled):
    monkeypatch.setattr("stanal.features.pool._ANCHORS", 100)
    monkeypatch.setattr("stanal.data.class_dataset.SAMPLED", sampled)
    model = HierarchicalLogistic(vectorizer="tfidf", method="approximate", random_state=0)
    texts, labels = reviews.text.to_numpy(), first(reviews.label, 30)
    in_rounds = fit_of(stanal.Learner(model, texts, labels).model).schema.derived
    shuffled = np.random.default_rng(0).permutation(len(texts))
    in_fit = fit_of(model.fit(texts[shuffled], np.array(labels)[shuffled])).schema.derived
    assert in_fit.graph.places == pytest.approx(in_rounds.graph.places, abs=1e-3)


def test_the_model_file_does_not_grow_with_the_pool(monkeypatch, tmp_path):
    monkeypatch.setattr("stanal.features.pool._ANCHORS", 300)
    X = sparse.random_array((6000, 100), density=0.2, format="csr", rng=np.random.default_rng(0))
    for rows in (600, 6000):
        model = HierarchicalLogistic(method="approximate", random_state=0)
        model.fit(X[:rows], first(np.arange(rows) % 2, 20)).save(tmp_path / f"{rows}.nc")
    assert (tmp_path / "6000.nc").stat().st_size < 1.05 * (tmp_path / "600.nc").stat().st_size


def test_auto_leaves_out_small_pools_and_narrow_tables():
    rng, model = np.random.default_rng(0), HierarchicalLogistic(method="approximate")
    for shape in [(199, 80), (400, 20)]:
        model.fit(rng.normal(size=shape), first(np.arange(shape[0]) % 2, 10))
        assert fit_of(model).schema.derived is None


@pytest.mark.parametrize(
    "X", [np.ones((9, 70)), np.zeros((9, 3)), np.eye(9), np.eye(2), np.eye(9, 1)]
)
def test_degenerate_pools(X):
    model = HierarchicalLogistic(neighbours=10, method="approximate", classes=[0, 1])
    assert model.fit(X, first([0] * len(X), 1)).predict_proba(X)[0, 0] > 0.5


@pytest.mark.parametrize("bad", [{"neighbours": n} for n in (-1, 2.5, True, "many", None)])
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match="neighbours"):
        HierarchicalLogistic(**bad).fit(np.eye(2), [0, 1])
