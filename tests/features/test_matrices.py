"""What stanal works out itself, so as not to import scikit-learn, is what that would give."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

import stanal
from stanal.features.matrices import CentredRows, as_sparse, leading_directions, scaled_rows, tfidf
from stanal.features.vectorizers import fit_vectorizer


@pytest.mark.parametrize("shape", [(40, 90), (90, 40)])
def test_weights_lengths_and_directions(shape):
    counts = np.random.default_rng(0).poisson(0.3, shape) * (np.arange(shape[0]) % 7 > 0)[:, None]
    X = as_sparse(counts.astype(float))
    assert (sparse.csr_array(counts) != X).nnz == 0
    theirs = TfidfTransformer(sublinear_tf=True).fit(X[:20]).transform(X)
    assert tfidf(X, among=X[:20]).toarray() == pytest.approx(theirs.toarray())
    for power in (1, 2):
        assert scaled_rows(X, power).toarray() == pytest.approx(normalize(counts, f"l{power}"))
    ours, theirs = leading_directions(X, 5, seed=3), randomized_svd(X, 5, n_iter=2, random_state=3)
    assert ours[0] * ours[1] @ ours[2] == pytest.approx(theirs[0] * theirs[1] @ theirs[2])


@pytest.mark.parametrize("recipe", ["tfidf", "embeddings+tfidf"])
def test_a_fitted_vectorizer_serves_in_a_pipeline(reviews, recipe):
    texts, labels = reviews.text[:40], reviews.label[:40]
    vectorizer, X = fit_vectorizer(recipe, texts, counts=False)
    pipeline = clone(make_pipeline(vectorizer, LogisticRegression())).fit(texts, labels)
    expected = LogisticRegression().fit(X, labels).predict_proba(X)
    assert pipeline.predict_proba(texts) == pytest.approx(expected)
    assert len(pipeline[:1].get_feature_names_out()) == X.shape[1]


def test_directions_of_a_matrix_of_low_rank_or_of_zeros():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(50, 3)) @ rng.normal(size=(3, 30))).astype(np.float32)
    left, values, right = leading_directions(X, 30, seed=0)
    assert left * values @ right == pytest.approx(X, abs=1e-4)
    assert (values > 1e-4 * values[0]).sum() == 3
    assert not any(part.any() for part in leading_directions(0 * X, 5, seed=0)[:2])


@pytest.mark.parametrize(("density", "mean"), [(0.03, 0), (0.2, 0), (1, 1e6)])
def test_the_rough_gram_matrix_is_close_to_the_exact_one(density, mean):
    X = sparse.random_array((60, 300), density=density, random_state=0, format="csr")
    X.data += mean
    centred = X.toarray() - X.mean(axis=0)
    gram = CentredRows(X, X.mean(axis=0)).rough_gram()
    assert gram == pytest.approx(centred @ centred.T, abs=1e-4)


def test_a_loaded_model_has_the_vectorizer_that_it_was_given(reviews, tmp_path):
    union = FeatureUnion([("vectors", stanal.Embeddings())], verbose_feature_names_out=False)
    model = stanal.HierarchicalLogistic(vectorizer=union, method="approximate")
    model.fit(reviews.text[:20], reviews.label[:20]).save(tmp_path / "model.nc")
    loaded = stanal.load(tmp_path / "model.nc").set_params(vectorizer__vectors__encoder="other")
    assert repr(loaded.get_params()["vectorizer__vectors"]) == repr(stanal.Embeddings("other"))
    assert isinstance(loaded.vectorizer.transformer_list[0][1], stanal.Embeddings)
