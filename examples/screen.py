"""Stand in for the person who screens papers.ris: `python screen.py BATCH.csv` fills it in."""

import sys

import pandas as pd

batch = pd.read_csv(sys.argv[1], dtype=str)
is_wanted = batch["text"].str.contains("exercise.* back pain.* trial", case=False)
batch.assign(label=is_wanted.map({True: "include", False: "exclude"})).to_csv(
    sys.argv[1], index=False
)
