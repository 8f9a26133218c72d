import pandas as pd
import pytest


@pytest.fixture
def pool(cli, reviews):
    """Writes pool.csv, with this many labels in it, and returns all the rows with their labels."""

    def write(labels=0, rows=reviews):
        rows.assign(label=rows.label.where(rows.index < labels)).to_csv("pool.csv", index=False)
        return rows

    return write


@pytest.fixture
def answer(reviews):
    """Fills in a CSV batch, as a person would, and returns it."""

    def fill(path):
        batch = pd.read_csv(path, dtype=str)
        batch["label"] = batch.id.map(reviews.set_index("id").label)
        batch.to_csv(path, index=False)
        return batch

    return fill
