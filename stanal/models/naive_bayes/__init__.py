"""Hierarchical naive Bayes, in three variants: contrast, shared words and transductive."""
