"""Every method of a Term, against the kernel written out as a plain matrix."""

import numpy as np
import pytest
from scipy import sparse

from stanal.data.items import Items, Training
from stanal.features.blocks import Layout
from stanal.models.logistic.terms import Design


@pytest.fixture(params=[0.1, 0.9], ids=["sparse", "dense"])
def terms(request):
    """40 items, and each term of a fit on the first 30 with its kernel among all 40."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((40, 60), density=request.param, format="csr", rng=rng)
    domains, centre = rng.choice(list("abcd"), (40, 2)).astype(object), rng.random(60)
    domains[-1] = "new"
    products = (X.toarray() - centre) @ (X.toarray() - centre).T
    same = [column[:, None] == column for column in domains.T]
    everywhere, found = np.ones((40, 40)), []
    for pooling, masks in [("partial", [everywhere, *same]), ("none", [same[0] & same[1]])]:
        items = Items(X[:30], domains[:30])
        labelled = Training(items, np.zeros(30, int), 2, pooling, 0, Layout.plain(60))
        design = Design(labelled, centre, np.ones(1))
        kernels = [*(products * mask for mask in masks), *(1.0 * mask for mask in masks)]
        found += zip(design.terms, kernels, strict=True)
    return Items(X, domains), found


@pytest.mark.parametrize("columns", [1, 50])
def test_products_are_those_of_the_plain_matrices(terms, columns):
    (items, found), values = terms, np.random.default_rng(1).random((30, columns))
    for term, kernel in found:
        assert term.gram() == pytest.approx(kernel[:30, :30])
        assert term.design().shape == (30, term.width)
        assert term.design() @ term.design().T == pytest.approx(kernel[:30, :30])
        assert term.quick_gram @ values == pytest.approx(kernel[:30, :30] @ values, rel=1e-4)
        assert term.times(items, values) == pytest.approx(kernel[:, :30] @ values)
        assert term.diagonal(items) == pytest.approx(kernel.diagonal())


def test_prior_draws_have_the_kernel_as_their_covariance_and_terms_are_independent(terms):
    items, found = terms
    draws = [term.prior_draws(items, 10_000) for term, _ in found]
    for own, (term, kernel) in zip(draws, found, strict=True):
        assert own @ own.T / 10_000 == pytest.approx(kernel, abs=0.06 * kernel.max())
        assert term.prior_draws(items.take([7, 2]), 5) == pytest.approx(own[[7, 2], :5])
    partial = np.corrcoef([own[0] for own in draws[:6]])
    assert partial == pytest.approx(np.eye(6), abs=0.05)
