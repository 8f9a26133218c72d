"""Stand in for the person who labels: `python answer.py BATCH` fills in its label column."""

import csv
import sys
from pathlib import Path

import openpyxl

with Path(__file__).with_name("answers.csv").open(newline="") as file:
    answers = {row["id"]: row["label"] for row in csv.DictReader(file)}
batch = Path(sys.argv[1])
if batch.suffix == ".xlsx":
    book = openpyxl.load_workbook(batch)
    columns = {column[0].value: column[1:] for column in book.active.columns}
    for name, label in zip(columns["id"], columns["label"], strict=True):
        label.value = answers[name.value]
    book.save(batch)
else:
    with batch.open(newline="") as file:
        rows = [row | {"label": answers[row["id"]]} for row in csv.DictReader(file)]
    with batch.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
