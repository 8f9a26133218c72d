"""A Bayesian linear-chain conditional random field, stan/crf.stan. Start at model.py."""
