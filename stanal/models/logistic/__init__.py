"""Hierarchical logistic regression: stan/logistic.stan, and an approximation to it."""
