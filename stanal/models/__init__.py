"""The models: from training rows to Stan's data, and from its draws to a posterior."""
