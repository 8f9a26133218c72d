import numpy as np
import pytest

from analysis.corpora import load
from analysis.labels.naive_bayes_pairs import KNOWN, scores
from stanal.features import stored
from stanal.features.vectorizers import fit_vectorizer

TEXTS = ["Go go GO team", "team spirit", " ".join(f"w{n}" for n in range(500))]


@pytest.mark.parametrize(
    ("recipe", "sums"), [("counts", [2, 2, 100]), ("plain-counts", [4, 2, 500])]
)
def test_no_text_outweighs_the_others_unless_counts_are_plain(recipe, sums):
    vectorizer, X = fit_vectorizer(recipe, TEXTS, counts=True)
    assert X.sum(axis=1).tolist() == sums
    again = stored.restore(stored.describe(vectorizer)).transform(TEXTS)
    assert np.array_equal(again.toarray(), X.toarray())


@pytest.mark.parametrize(("pair", "least"), list(zip(KNOWN, [0.9, 0.7], strict=True)))
def test_long_posts_do_not_take_over_a_class(corpora, pair, least):
    posts = load(corpora, "20newsgroups")
    found = scores(posts[posts["label"].isin(pair[:2])], pair[2], "counts", seed=1)
    assert found["transductive"] > least
    assert found["supervised"] > 0.65
