"""Stand in for the person who labels: `python answer.py BATCH.csv` fills in its label column."""

import csv
import sys
from pathlib import Path

with Path(__file__).with_name("answers.csv").open(newline="") as file:
    answers = {row["id"]: row["label"] for row in csv.DictReader(file)}
batch = Path(sys.argv[1])
with batch.open(newline="") as file:
    rows = [row | {"label": answers[row["id"]]} for row in csv.DictReader(file)]
with batch.open("w", newline="") as file:
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
