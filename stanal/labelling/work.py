"""A labelling job as the files now stand: its pool, labels and features, and a model of them."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.errors import InputError
from stanal.features.vectorizers import ENCODED, fit_vectorizer, vectorize, with_encoder
from stanal.labelling.estimators import build_estimator
from stanal.labelling.labels import class_key, gather_labels
from stanal.labelling.picking import Fitted
from stanal.labelling.pool import Pool, read_pool, text_keys
from stanal.labelling.request import Request
from stanal.messages import listed, log
from stanal.models.inputs import canonical, cell_names, rows_to_learn_from
from stanal.models.loading import MODELS

_UNSEEN = ("(unseen class 1)", "(unseen class 2)")  # stand-ins until two classes are known


class Work:
    """Rows are sorted by id, so that the order of the files and of their rows changes nothing."""

    def __init__(self, request: Request) -> None:
        self.request, self.recipe = request, recipe(request)
        pool = read_pool(request)
        labels = gather_labels(pool, request)
        order = np.argsort(~labels.known, kind="stable")
        order = order[np.argsort(pool.ids[order], kind="stable")]
        if (again := pd.Index(pool.ids[order], dtype=object).duplicated()).any():
            log.info(f"{again.sum()} rows repeat the id and text of another, and count once.")
        order = order[~again]
        self.pool, self.labels = pool.take(order), labels.take(order)
        self.classes = sorted([*labels.classes, *_UNSEEN[len(labels.classes) :]])
        self.estimator()  # a mistake in the options shows before any work is done

    def estimator(self, **given: Any) -> Any:
        kind = MODELS[self.request.model or "logistic"]
        return build_estimator(kind, self.request, classes=self.classes, **given)

    def fitted(self, y: np.ndarray, **given: Any) -> Fitted:
        """A fit that is good enough to select by."""
        model = self.estimator(**given)
        model._hurry(self.request.settings)
        return Fitted(model, self.features, y, self.pool.groups)

    @cached_property
    def features(self) -> "Features":
        counts = self.estimator()._counts
        return Features(self.pool, self.labels.known, self.recipe, counts)

    @cached_property
    def keys(self) -> np.ndarray:
        """Equal for copies of a text. Rows with equal predictors are still different cases."""
        if self.pool.predictors is not None:
            return np.arange(len(self.pool.ids))
        return text_keys(self.pool.texts)

    @cached_property
    def readable(self) -> np.ndarray:
        return np.array([bool(text.strip()) for text in self.pool.texts], dtype=bool)

    def copies(self, rows: np.ndarray) -> np.ndarray:
        """A mask of the rows with the same text as any of these."""
        return np.isin(self.keys, self.keys[rows])

    def training_labels(self) -> np.ndarray:
        """Without the audit sample, which must not shape the fit that it judges."""
        y = self.labels.values.copy()
        y[self.copies(self.labels.audit)] = None
        return y

    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """One row for each text without a label: those never offered, and those skipped."""
        wanted = ~self.copies(self.labels.known) & self.readable
        if self.request.target is not None:
            wanted &= _in_domain(self.pool, self.request.target)
        rows = np.flatnonzero(wanted)
        rows = np.sort(rows[np.unique(self.keys[rows], return_index=True)[1]])
        skipped = self.copies(self.labels.skipped)[rows]
        return rows[~skipped], rows[skipped]

    def labels_by_text(self, rows: np.ndarray) -> np.ndarray:
        """Each row's own label, or else that of a copy of its text in its domain, or else None."""
        known, own = self.labels.known, self.labels.values
        keys = self.keys + len(own) * pd.factorize(cell_names(self.pool.domains.to_numpy()))[0]
        by_text = dict(zip(keys[known], own[known], strict=True))
        return np.array([own[row] or by_text.get(keys[row]) for row in rows], dtype=object)

    def progress(self) -> str:
        classes, counts = self.labels.classes, Counter(self.labels.values[self.labels.known])
        each = ", ".join(f"{name} {counts[name]}" for name in classes[:8])
        detail = f" ({each}{', ...' * (len(classes) > 8)})" if counts else ""
        return f"{len(self.pool.ids):,} rows, {counts.total():,} labelled{detail}."


class Features:
    """`features[rows]`. A sample's are kept; in a larger pool the rest are made on demand."""

    def __init__(self, pool: Pool, known: np.ndarray, recipe: Any, counts: bool) -> None:
        self.pool = pool
        self.kept = pd.Index(rows_to_learn_from(known, pool.domains.to_numpy()))
        self.vectorizer, matrix = fit_vectorizer(recipe, pool.inputs_of(self.kept), counts)
        self.matrix = canonical(matrix)

    def __getitem__(self, rows: np.ndarray) -> sparse.csr_array:
        places = self.kept.get_indexer(rows)
        absent = places < 0
        if not absent.any():
            return self.matrix[places]
        made = canonical(vectorize(self.vectorizer, self.pool.inputs_of(rows[absent])))
        both = sparse.vstack([self.matrix[places[~absent]], made], format="csr")
        return both[np.argsort(np.argsort(absent, kind="stable"))]


def recipe(request: Request) -> Any:
    """The estimator's `vectorizer`."""
    counts = request.model == "naive-bayes"
    name = request.features or ("embeddings" if request.encoder else None)
    if counts and name not in (None, "counts", "columns"):
        raise InputError(
            f"Naive Bayes needs whole counts, which --features {name} does not give. "
            "Use --features counts, or --model logistic."
        )
    if request.encoder and name not in ENCODED:
        raise InputError(f"--encoder is for --features embeddings, and not {name}. Drop one.")
    if request.encoder:
        return with_encoder(str(name), request.encoder)
    return name or ("counts" if counts else "tfidf")


def _in_domain(pool: Pool, target: str) -> np.ndarray:
    if pool.groups is None:
        raise InputError(
            "--target needs domains. Name their column with --domain, or use --domain-per-file."
        )
    names = np.column_stack([pool.domains.to_numpy(), cell_names(pool.domains.to_numpy())])
    known = sorted(set(names.ravel()))
    meant = [target] if target in known else [n for n in known if class_key(n) == class_key(target)]
    if not meant:
        raise InputError(f"--target {target!r} is not a domain. The data have {listed(known, 20)}.")
    return np.isin(names, meant).sum(axis=1) > 0
