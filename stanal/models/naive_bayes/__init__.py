"""Hierarchical naive Bayes."""

from stanal.models.naive_bayes.estimator import HierarchicalNaiveBayes

__all__ = ["HierarchicalNaiveBayes"]
