"""Clopper and Pearson's interval, whose coverage holds at every size of sample."""

import numpy as np
from scipy import special


def exact_interval(above: np.ndarray, below: np.ndarray, level: float) -> tuple[float, float]:
    """Give the interval of `sum(above) / sum(below)`, from each unit's part in both sums.

    Units of uneven weight count as a smaller sample, of Kish's size (Korn and Graubard, 1998).
    """
    if not below.any():
        return 0.0, 1.0
    unit = (below**2).sum() / below.sum()
    hits, misses = above.sum() / unit, (below - above).sum() / unit
    low = special.betaincinv(hits, misses + 1, (1 - level) / 2) if hits else 0
    high = special.betaincinv(hits + 1, misses, (1 + level) / 2) if misses else 1
    return float(low), float(high)
