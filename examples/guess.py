"""Stand in for a language model: write the example reviews with a guess that is often right.

Usage: python examples/guess.py OUT.csv
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

here = Path(__file__).parent
reviews = pd.read_csv(here / "reviews.csv").merge(pd.read_csv(here / "answers.csv"))
truth, rng = reviews.pop("label"), np.random.default_rng(0)
reviews["sure"] = rng.uniform(0.55, 1, len(reviews)).round(2)
is_right = rng.random(len(reviews)) < reviews["sure"]
reviews["llm"] = truth.where(is_right, truth.map({"pos": "neg", "neg": "pos"}))
reviews.to_csv(sys.argv[1], index=False)
