"""Bayesian text classification across domains, and what to label next."""

import lazy_loader

__version__ = "0.2.0"

# The public names are in __init__.pyi. Each is imported on first use, so that `stanal --help` and
# `stanal.selection` start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
