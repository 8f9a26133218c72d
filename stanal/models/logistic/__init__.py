"""Hierarchical logistic regression. Start at model.py, which chooses `nuts` or `ep`."""
