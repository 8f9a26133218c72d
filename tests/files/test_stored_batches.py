"""A batch in the second layout keeps its meaning. Never write it again."""

import shutil
from pathlib import Path

import pandas as pd

from stanal.labelling.pool import Source
from stanal.labelling.tasks.classes import Classes
from stanal.labelling.tasks.tags import Tags
from stanal.labelling.tasks.task import read_labelled

STORED = Path(__file__).parent / "stored"
QUICK = "--set=method=approximate"


def test_its_stamp_is_understood(cli):
    pool, batch = (pd.read_csv(STORED / name) for name in ("pool.csv", "batch-2.csv"))
    batch.assign(label="neg").to_csv("filled.csv", index=False)
    same = cli("status", STORED / "pool.csv", "--labels=filled.csv", QUICK)
    assert "on 3 audit rows that were kept out of the fit.\n" in same.out
    assert "left out: 'mixed'" in same.err
    pd.concat([pool, pool[:1].assign(id="new")]).to_csv("grown.csv", index=False)
    assert "before the data grew" in cli("status", "grown.csv", "--labels=filled.csv", QUICK).out


def test_it_is_known_to_be_untouched(cli):
    shutil.copy(STORED / "batch-2.csv", "a.csv")
    cli("select", STORED / "pool.csv", "--batch=1", QUICK, "--out=a.csv")
    assert len(pd.read_csv("a.csv")) == 1


def test_a_tools_batch_keeps_its_tokens_and_its_audit_sample():
    """Its texts are as they were written, and one span has been added to each row."""
    pool = read_labelled(Tags(), Source((STORED / "texts.txt",), (STORED / "spans-2.jsonl",)))
    assert [" ".join(tags) for tags in pool.labels.values] == ["O O B-LOC O O O", "B-PER O O"]
    assert pool.labels.sample.sum() == 1


def test_a_review_outranks_later_files_and_an_audit_says_how_it_was_drawn(cli):
    batch = pd.read_csv(STORED / "review-2.csv")
    batch.assign(label="new").to_csv("filled.csv", index=False)
    source = Source((STORED / "pool.csv",), (Path("filled.csv"), STORED / "pool.csv"))
    pool, review = read_labelled(Classes(), source), batch.id[batch.role == "review"]
    assert set(pool.labels.values[pd.Index(pool.ids).isin(review)]) == {"new"}
    assert pool.labels.per_domain.sum() == (batch.role == "audit").sum() > 0
