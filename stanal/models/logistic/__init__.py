"""Hierarchical logistic regression."""

from stanal.models.logistic.estimator import HierarchicalLogistic

__all__ = ["HierarchicalLogistic"]
