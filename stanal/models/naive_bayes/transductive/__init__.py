"""Naive Bayes that samples the missing labels."""
