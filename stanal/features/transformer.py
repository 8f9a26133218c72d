"""What stanal's vectorizers need to pass for scikit-learn's, which takes a second to import."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from stanal.features.matrices import as_sparse


class Transformer:
    """A subclass stores its arguments under their names, and has `fit` and `transform`."""

    kind: ClassVar[str]  # its name in a model file

    def fit(self, X: Any, y: None = None) -> Self:
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        raise NotImplementedError

    def fit_transform(self, X: Any, y: None = None) -> Any:
        return self.fit(X).transform(X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        type(self)(**self.get_params() | settings)  # which refuses an unknown name
        vars(self).update(settings)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(required=False), TransformerTags())

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{self.kind}({', '.join(settings)})"


class Union(Transformer):
    """Several vectorizers' features, side by side."""

    kind = "FeatureUnion"
    transformer_weights, verbose_feature_names_out = None, False

    def __init__(self, transformer_list: list[tuple[str, Any]]) -> None:
        self.transformer_list = transformer_list

    def fit(self, X: Any, y: None = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: None = None) -> sparse.csr_array:
        return _joined([part.fit_transform(X) for _, part in self.transformer_list])

    def transform(self, X: Any) -> sparse.csr_array:
        return _joined([part.transform(X) for _, part in self.transformer_list])

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        return np.concatenate([part.get_feature_names_out() for _, part in self.transformer_list])

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(part, "learned_") for _, part in self.transformer_list)


def _joined(blocks: list) -> sparse.csr_array:
    return sparse.hstack([as_sparse(block) for block in blocks], format="csr")
