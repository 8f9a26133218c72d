"""The estimators: data to Stan's data, and draws to predictions."""
