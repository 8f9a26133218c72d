"""Naive Bayes with a Dirichlet prior on each class's words: fixed, or shared by the domains."""
