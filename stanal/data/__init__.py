"""Rows in memory: their domains, labels and features, in the form that the models read."""
