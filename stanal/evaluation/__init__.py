"""Scores of anyone's predictions, and how uncertain those scores are."""

from stanal.evaluation.metrics import measurement_error, pr_area, probability_better, roc_area
from stanal.evaluation.table import scores, tagging_scores

__all__ = [
    "measurement_error",
    "pr_area",
    "probability_better",
    "roc_area",
    "scores",
    "tagging_scores",
]
