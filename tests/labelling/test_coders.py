"""Several coders: who counts, how far they agree, and the batches that settle or split."""

import json
import re
import zipfile
from pathlib import Path

import krippendorff
import numpy as np
import pandas as pd
import pytest

from stanal.evaluation.agreement import confusions, krippendorff_alpha
from stanal.labelling.coders import agreement_report
from stanal.project.classes import ClassProject
from stanal.project.options import Source

QUICK = ("--set=method=approximate", "--set=neighbours=0")
VOTES = {"ana": "aaab-", "ben": "abbb-", "cy": "-b-bc"}  # on the rows 0 to 4


@pytest.fixture
def coded(cli):
    """Writes the data, a file for each coder, and all.csv with them all."""
    texts = [f"some words {n}" for n in range(8)]
    pd.DataFrame({"id": range(8), "text": texts}).to_csv("data.csv", index=False)
    votes = [(n, v, who) for who, own in VOTES.items() for n, v in enumerate(own) if v != "-"]
    votes = pd.DataFrame(votes, columns=["id", "label", "who"])
    votes.to_csv("all.csv", index=False)
    for who, own in votes.groupby("who"):
        own[["id", "label"]].to_csv(f"{who}.csv", index=False)
    return votes.assign(text=[texts[n] for n in votes.id])


def labels(*files, data="data.csv", **options):
    source = Source((Path(data),), tuple(map(Path, files)), **options)
    return ClassProject(source).labelled.log.labels.tolist()[:5]


def library_alpha(frame):
    table = frame.assign(label=pd.factorize(frame.label)[0]).pivot(index="who", columns="id")
    return krippendorff.alpha(table.label.to_numpy(float), level_of_measurement="nominal")


def test_the_majority_counts_and_a_tie_is_left_out_in_every_form_of_file(cli, coded):
    def annotation(row):
        result = [{"type": "choices", "value": {"choices": [row.label]}}]
        return {"completed_by": list(VOTES).index(row.who), "result": result}

    tasks = [
        {"data": {"stanal_id": n}, "annotations": list(map(annotation, own.itertuples()))}
        for n, own in coded.groupby("id")
    ]
    Path("studio.json").write_text(json.dumps(tasks))
    flat = coded.rename(columns={"id": "stanal_id", "who": "annotator"})
    flat.assign(annotation_id=1).to_csv("flat.csv", index=False)
    with zipfile.ZipFile("doccano.zip", "w") as archive:
        for who, own in flat.groupby("annotator"):
            lines = own[["stanal_id"]].assign(label=own.label.map(list))
            archive.writestr(f"{who}.jsonl", lines.to_json(orient="records", lines=True))
    coded.to_csv("long.csv", index=False)
    expected = ["a", "b", None, "b", "c"]
    assert labels("ana.csv", "ben.csv", "cy.csv", coder_per_file=True) == expected
    done = cli("coders", "data.csv", "--labels=all.csv", "--coder=who", "--votes=majority")
    assert "tied on 1 rows, which are left out: '2'" in done.err
    assert labels("all.csv", coder="who") == labels(data="long.csv", coder="who") == expected
    for export in ("studio.json", "flat.csv", "doccano.zip"):
        assert (
            labels(export, coder="who") == labels(export, export, coder_per_file=True) == expected
        )
    assert labels("ben.csv", "ana.csv") == ["a", "a", "a", "b", None]
    assert sorted(map(str, labels(data="long.csv", coder="who", id=""))) == sorted(
        map(str, expected)
    )


def test_a_coder_corrects_their_own_label_and_former_names_agree(coded):
    Path("fix.csv").write_text("id,label,who\n2,B,Ana \n")
    assert labels("all.csv", "fix.csv", coder="who")[2] == "b"
    assert labels("all.csv", coder="who", formerly={"b": "a"}) == [*"aaaac"]


def test_people_with_a_tool_each_are_not_taken_for_one(coded):
    for who, own in coded.groupby("who"):
        flat = own.rename(columns={"id": "stanal_id"}).assign(annotation_id=1, annotator=1)
        flat.to_csv(f"{who}.csv", index=False)
    assert labels("ana.csv", "ben.csv", "cy.csv", coder_per_file=True) == ["a", "b", None, "b", "c"]


def test_a_label_that_does_not_count_is_mentioned(cli, coded, capsys):
    Path("review.csv").write_text("id,label,role\n0,b,review\n")
    assert labels("review.csv", "ana.csv")[0] == "b"
    assert "ana.csv has other labels for '0' than a review" in capsys.readouterr().err
    coded.to_csv("long.csv", index=False)
    assert "name their column with --coder" in cli("status", "long.csv", status=1).err


def test_mistakes_are_named(cli, coded):
    assert "with --coder" in cli("status", "data.csv", "--labels=all.csv", status=1).err
    assert "Add --coder" in cli("select", "data.csv", "--conflicts", status=1).err
    for rows, message in [
        ("1,a,x\n2,b,", "line 3: this label has no coder"),
        ("1,a,x\n1,b,x", "by 'x'"),
    ]:
        Path("bad.csv").write_text(f"id,label,who\n{rows}\n")
        assert message in cli("status", "data.csv", "--labels=bad.csv", "--coder=who", status=1).err
    failed = cli("select", "data.csv", "--labels=ana.csv", "--relabel=z", status=1)
    assert "no such class. There are 'a', 'b'" in failed.err


def test_status_gives_alpha_and_a_batch_settles_the_conflicts(cli, coded):
    options = ["data.csv", "--labels=all.csv", "--coder=who", *QUICK]
    report = cli("status", *options).out
    alpha = f"alpha is {library_alpha(coded):.3f} on 4 rows"
    assert alpha in report
    assert "a and b: 2" in report
    cli("select", *options, "--conflicts", "--out=again.csv")
    batch = pd.read_csv("again.csv")
    assert batch.id.tolist() == [2, 1]
    assert batch.earlier[0] == "ana: a; ben: b"
    batch.assign(label=["b", "a"]).to_csv("again.csv", index=False)
    for files in (["all.csv", "again.csv"], ["again.csv", "all.csv"]):
        assert labels(*files, coder="who") == [*"aabbc"]
    report = cli("status", *options, "--labels=again.csv").out
    assert alpha in report
    assert "not settled" not in report
    assert "0 rows are to be" in cli("select", *options, "--labels=again.csv", "--conflicts").err


def test_a_class_is_split_by_labelling_its_rows_again(cli, pool):
    rows = pool(60)[:60]
    Path("codes.csv").write_text("class\nneg\nglad\ncontent\n")
    command = ["select", "pool.csv", "--codebook=codes.csv", "--relabel=POS"]
    cli(*command, "--out=split.csv")
    batch = pd.read_csv("split.csv")
    assert sorted(batch.id) == sorted(rows.id[rows.label == "pos"])
    assert batch.label.isna().all()
    batch.assign(label=["glad", "content"] + [""] * (len(batch) - 2)).to_csv(
        "split.csv", index=False
    )
    rest = cli(*command, "--labels=split.csv", "--batch=3")
    assert f"content 1, glad 1, neg {60 - len(batch)}, pos {len(batch) - 2}" in rest.err
    assert len(rest.out.splitlines()) == 4


@pytest.mark.parametrize("seed", range(5))
def test_alpha_equals_the_librarys(seed):
    rng = np.random.default_rng(seed)
    codes = np.where(rng.random((4, 60)) < 0.4, rng.integers(8, size=(4, 60)), np.arange(60) % 8)
    codes = np.where(rng.random(codes.shape) < 0.35, np.nan, codes)
    sets = [frozenset(k for k in range(3) if code >> k & 1) for code in range(8)]
    jaccard = np.array([[len(a ^ b) / (len(a | b) or 1) for a in sets] for b in sets])

    def ours(label):
        return krippendorff_alpha([label(int(c)) for c in item if c == c] for item in codes.T)

    nominal = krippendorff.alpha(codes, level_of_measurement="nominal")
    assert ours(lambda code: frozenset([code])) == pytest.approx(nominal)
    of_sets = krippendorff.alpha(
        codes, value_domain=range(8), level_of_measurement=lambda *_, **__: jaccard
    )
    assert ours(sets.__getitem__) == pytest.approx(of_sets)


def test_confusions_of_sets_leave_out_what_both_have():
    items = [[frozenset("ab"), frozenset("ac")], [frozenset("ab"), frozenset("a")]]
    assert confusions(items, "-") == {("b", "c"): 1, ("-", "b"): 1}


def test_alpha_on_convabuse_equals_the_librarys(corpora):
    path = corpora / "convabuse/convabuse.csv"
    frame = pd.read_csv(path).rename(columns={"item": "id", "domain": "who"})
    pool = ClassProject(Source((path,), id="item", coder="domain")).as_written
    [alpha] = re.findall(r"alpha is ([\d.]+)", agreement_report(pool.log))
    assert alpha == f"{library_alpha(frame):.3f}"
