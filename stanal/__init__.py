"""Bayesian text classification across domains, and what to label next.

The examples in the docstrings use the model-written data in `examples/`. `texts` holds 300 reviews
from three `domains`, and `labels` the classes of the first 60. `model` is a `HierarchicalLogistic`
on their tf-idf, and `learner` a `Learner` of them. `tagger` is a `ChainCRF` that was fitted on
`sentences` and their `tags`.
"""

import lazy_loader

__version__ = "0.2.0"

# The public names are in __init__.pyi. Each is imported on first use, so that `stanal --help` and
# `stanal.selection` start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
