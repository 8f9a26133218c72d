"""Naive Bayes whose domains share the contrast between classes, and not their backgrounds."""
