"""Labelling in the terminal, one item at a time: the adaptive setting."""
