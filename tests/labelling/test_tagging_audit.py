"""A tagger's audit sample, and its status."""

import json
from pathlib import Path

import stanal
from stanal import read_conll
from tests.labelling.tagging_examples import ANSWERS, RAW, START, TRUTH, correct, ids, true_spans


def test_an_audit_sample_gives_the_entity_f1_and_shapes_no_fit(cli, first):
    again = ("select", RAW, "--labels", first)
    assert "Entity F1: unknown" in cli("status", *again[1:]).out
    cli(*again, "--batch=2", "--audit=40", "--out=2.conll")
    X, suggested, notes = read_conll("2.conll")
    assert [each.get("stanal_role") for each in notes] == [None] * 2 + ["audit"] * 40
    for tokens, tags, own in zip(X[2:], suggested[2:], notes[2:], strict=True):
        known = own["id"] in ids(first)
        assert tags == (TRUTH[" ".join(tokens)] if known else ["O"] * len(tags))
    correct("2.conll")
    report = cli("status", *again[1:], "--labels=2.conll", "--goal=0.2").out
    audited = {" ".join(tokens) for tokens in X[2:]}
    taught = [s for s in [*read_conll(first)[0], *X[:2]] if " ".join(s) not in audited]
    model = stanal.ChainCRF().fit(taught, [TRUTH[" ".join(s)] for s in taught])
    expected = model.score(X[2:], [TRUTH[" ".join(s)] for s in X[2:]])
    assert f"Entity F1: {expected:.1%} (90% interval" in report
    assert "on 40 audit sentences that were kept out of the fit.\n" in report
    cli(*again, "--labels=2.conll", "--batch=0", "--audit=5", "--out=3.conll")
    assert not {*ids("3.conll")} & {*ids("2.conll")[2:]}


def test_status_counts_entities_and_finds_a_planted_mistake():
    X, y, _ = read_conll(ANSWERS)
    row, token = next((r, t) for r, s in enumerate(X) for t, word in enumerate(s) if word == "Oslo")
    y[row][token] = "B-PER"
    learner = stanal.Learner(stanal.ChainCRF(), X)
    assert "fewer than two classes" in learner.status().advice
    learner.teach(range(80), y[:80])
    status = learner.status()
    assert status.counts["ORG"].sum() == sum(tags.count("B-ORG") for tags in y[:80])
    assert status.doubtful.loc[0, ["row", "token", "suggestion"]].tolist() == [row, token, "B-LOC"]
    assert f"row {row}  'Oslo' is B-PER, but B-LOC has" in str(status)
    audit = learner.audit(30)
    learner.teach(audit, [y[each] for each in audit])
    assert "whole interval of the entity F1 is at or above" in learner.status(goal=0.6).advice


def test_an_audit_keeps_its_tagged_sentences_and_takes_copies_once(cli):
    lines = RAW.read_text("utf-8").splitlines()[:16]
    Path("a.txt").write_text("\n".join(lines + lines[:1] * 16), "utf-8")
    given, audited = ["a.txt", *START[2:]], []
    for name, queries, audit in (("1.jsonl", 10, 0), ("2.jsonl", 0, 9), ("3.jsonl", 0, 9)):
        sizes = (f"--batch={queries}", f"--audit={audit}")
        cli("select", *given, *sizes, "--format=doccano", "--out", name)
        rows = list(map(json.loads, Path(name).read_bytes().splitlines()))
        answers = (
            json.dumps(row | {"label": true_spans(row["text"]), "checked": "yes"}) for row in rows
        )
        Path(name).write_text("\n".join(answers))
        given.append(f"--labels={name}")
        audited += [row["text"] for row in rows if "stanal_role" in row]
        if name == "2.jsonl":
            assert "are copies of a few texts that fill much" in cli("status", *given).out
    assert sorted(audited) == sorted(lines)


def test_an_audit_sample_that_nobody_tagged_has_no_tags(cli):
    cli(*START, "--audit=3", "--out=1.conll")
    Path("1.conll").write_text(
        Path("1.conll").read_text("utf-8").replace("\tO", "\tB-PER", 1), "utf-8"
    )
    status = cli("status", *START[1:], "--labels=1.conll")
    assert "it does not count (12 such)" in status.err
    assert "120 sentences, 1 labelled" in status.out
