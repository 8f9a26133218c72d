"""Hierarchical naive Bayes. Start at model.py, which chooses among the three variants."""
