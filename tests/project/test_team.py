"""Batches for a team, blind batches and notes."""

import json
from collections import Counter
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from stanal.project.classes import ClassProject
from stanal.project.options import Source

QUICK = ("--set=method=approximate", "--set=neighbours=0")
TEAM = ["ana", "Ben", "cy"]
EXAMPLES = Path(__file__).parents[2] / "examples"


def votes(*labels, **options):
    source = Source((Path("pool.csv"),), tuple(map(Path, labels)), **options)
    pool, _, answers, _ = ClassProject(source).labelled
    return {pool.ids[row]: ballot for row, ballot in answers.votes.items()}


def test_rows_are_dealt_evenly_and_come_back_under_their_coders_names(cli, pool, answer):
    pool()
    cli(
        "init",
        "pool.csv",
        "--classes=pos,neg",
        "--labels=done",
        "--for=ana,Ben,cy",
        "--overlap=0.25",
    )
    command = ["select", "--batch=30", "--audit=18", "--out=done/round1.csv"]
    cli(*command)
    cli(*command)  # untouched batches are replaced, and are no labels
    batches = [answer(f"done/round1-{name}.csv") for name in TEAM]
    assert list(batches[0]) == ["id", "domain", "text", "label", "note", "stanal_stamp"]
    assert list(map(len, batches)) == [20, 20, 20]
    is_audit = batches[0].stanal_stamp.str.contains("role=audit")
    assert is_audit.any()
    assert not is_audit.is_monotonic_increasing
    pairs = Counter(tuple(sorted(ballot)) for ballot in votes("done").values() if len(ballot) > 1)
    assert pairs == {("ana", "ben"): 4, ("ana", "cy"): 4, ("ben", "cy"): 4}
    assert len(votes("done")) == 48
    assert "would replace done/round1-ana.csv" in cli(*command, status=1).err

    Path("done/round1-ana.csv").rename("done/from the mail.csv")
    said = cli("status", *QUICK).out
    assert "Labels by coder: ana 20, ben 20, cy 20." in said
    assert "on 18 audit rows" in said
    assert "alpha is 1.000 on 12 rows" in said
    assert len(cli("select", "--for=", *QUICK).out.splitlines()) == 11


def test_labels_from_before_the_team_are_still_one_persons(cli, pool):
    pool()
    Path("round1.csv").write_text("id,label\nr001,pos\n")
    Path("round2.csv").write_text("id,label\nr001,neg\n")
    cli("select", "pool.csv", "--classes=pos,neg", "--for=ana", "--coder=who", "--out=b.csv")
    batch = pd.read_csv("b-ana.csv")
    assert set(batch.who) == {"ana"}
    batch.assign(label="pos").drop(columns="who").to_csv("b-ana.csv", index=False)
    ballot = votes("round1.csv", "round2.csv", "b-ana.csv")["r001"]
    assert ballot.keys() <= {"", "ana"}
    assert ballot[""].label == "neg"


def test_a_blind_batch_shows_nobodys_opinion_in_any_format(cli, reviews):
    rows = reviews.assign(gpt=reviews.label, sure=0.9, label=reviews.label[:20])
    rows.to_csv("pool.csv", index=False)
    job = ["select", "pool.csv", "--guess=gpt", "--confidence=sure", "--keep", *QUICK]
    cli(*job, "--audit=5", "--out=seeing.csv")
    seeing = pd.read_csv("seeing.csv")
    assert seeing.gpt.notna().tolist() == [True] * 10 + [False] * 5
    cli(*job, "--blind", "--out=blind.csv")
    blind = pd.read_csv("blind.csv")
    assert len(blind.dropna(axis=1, how="all").columns) == len(["id", "domain", "text", "stamp"])
    assert not blind.stanal_stamp.str.contains("guess").any()
    cli(*job, "--blind", "--relabel=pos", "--out=review.csv")
    assert "earlier" not in pd.read_csv("review.csv")
    cli(*job, "--blind", "--format=label-studio", "--out=tasks.json")
    assert not any(task.get("predictions") for task in json.loads(Path("tasks.json").read_text()))


def test_each_row_keeps_its_own_suggestion_when_it_is_dealt(cli, pool):
    pool(40)
    cli("select", "pool.csv", *QUICK, "--audit=4", "--out=one.csv")
    cli("select", "pool.csv", *QUICK, "--audit=4", "--for=ana,ben", "--out=two.xlsx")
    one, two = (
        pd.read_csv("one.csv"),
        pd.concat(map(pd.read_excel, ["two-ana.xlsx", "two-ben.xlsx"])),
    )
    suggested = (
        each.set_index("id").suggestion.where(lambda s: s.isin(["pos", "neg"])).dropna().to_dict()
        for each in (one, two)
    )
    assert next(suggested) == next(suggested) != {}
    assert openpyxl.load_workbook("two-ana.xlsx").active.column_dimensions["G"].hidden


def test_a_note_reaches_the_reviewer_and_the_datas_own_notes_do_not(cli, reviews):
    reviews.drop(columns="label").assign(note="the data's").to_csv("pool.csv", index=False)
    job = ["select", "pool.csv", "--classes=pos,neg", "--votes=majority"]
    cli(*job, "--batch=2", "--keep", "--for=ana,ben", "--overlap=1", "--out=b.csv")
    ana, ben = pd.read_csv("b-ana.csv"), pd.read_csv("b-ben.csv")
    assert set(ana.note) == {"the data's"}
    ana.assign(label="pos", coder_note="ironic?").to_csv("b-ana.csv", index=False)
    ben.assign(label="neg").to_csv("b-ben.csv", index=False)
    cli(*job, "--labels=b-ana.csv", "--labels=b-ben.csv", "--conflicts", "--out=review.csv")
    assert set(pd.read_csv("review.csv").earlier) == {"ana: pos (ironic?); ben: neg"}


def test_sentences_are_dealt_too(cli):
    job = ["select", EXAMPLES / "sentences.txt", "--model=crf", "--classes=PER", "--for=ana,ben"]
    cli(*job, "--blind", "--out=b.conll")
    assert [Path(f"b-{name}.conll").read_text().count("# id") for name in ("ana", "ben")] == [5, 5]
    assert "not for tags" in cli(*job, "--overlap=0.2", "--out=c.conll", status=1).err


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--for=ana,ben"], 1, "--out round1.csv"),
        (["--overlap=0.2", "--out=b.csv"], 1, "--for ana,ben"),
        (["--for=ana,Ana", "--out=b.csv"], 2, "each coder once"),
        (["--for=../ana", "--out=b.csv"], 2, "part of a file's name"),
        (["--for=ana,ben", "--overlap=20", "--out=b.csv"], 2, "range"),
    ],
)
def test_mistakes_are_named(cli, pool, options, status, message):
    pool()
    assert message in cli("select", "pool.csv", *options, status=status).err
    assert [path.name for path in Path().iterdir()] == ["pool.csv"]


def test_a_review_never_goes_to_an_unreliable_coder_and_seldom_to_a_party(cli, pool, answer):
    pool()
    job = ["select", "pool.csv", "--classes=pos,neg", *QUICK, "--for=ana,Ben,cy"]
    cli(*job, "--batch=90", "--strategy=random", "--overlap=0.8", "--out=b.csv")
    ana, _, cy = (answer(f"b-{name}.csv") for name in TEAM)
    cy.assign(label=cy.label.map({"pos": "neg", "neg": "pos"})).to_csv("b-cy.csv", index=False)
    job += ["--conflicts", *(f"--labels=b-{name}.csv" for name in TEAM)]
    cli(*job, "--out=review.csv")
    assert not Path("review-cy.csv").exists()
    assert set(pd.read_csv("review-ana.csv").id).isdisjoint(ana.id)
    assert set(pd.read_csv("review-Ben.csv").id) >= set(ana.id) & set(cy.id)
    job.remove("--for=ana,Ben,cy")
    assert "Name someone else" in cli(*job, "--for=cy", "--out=r.csv", status=1).err


def test_a_batch_that_was_passed_on_is_by_its_files_name_if_that_is_asked_for(cli, pool, answer):
    pool()
    cli("select", "pool.csv", "--classes=pos,neg", "--batch=1", "--for=ana", "--out=r1.csv")
    answer("r1-ana.csv").assign(label="pos").to_csv("cy.csv")
    [ballot] = votes("r1-ana.csv", "cy.csv", coder_per_file=True).values()
    assert sorted(ballot) == ["ana", "cy"]
