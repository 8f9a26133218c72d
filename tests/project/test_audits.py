"""An audit gives the right figure or none, whatever has happened to its file and to the data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from analysis.calibration.simulated_jobs import coverage, made_up
from stanal import HierarchicalLogistic, InputError, Learner
from stanal.labelling.shares import Survey
from tests.project.jobs import QUICK, accuracy, fill, read, shares, start
from tests.released import observe

JOB = ("pool.csv", "--labels=labels", *QUICK)
AUDIT = "labels/audit.csv"


@pytest.fixture
def audit(cli):
    """Draws an audit sample, and labels it."""

    def draw(truth, size=100, *options, out=AUDIT):
        cli("select", *JOB, "--batch=0", f"--audit={size}", *options, "--out", out)
        return fill(out, truth)

    return draw


@pytest.mark.parametrize("how", ["blank", "deleted", "tied", "flat export", "cancelled"])
def test_hard_rows_that_are_left_out_count_as_unanswered(cli, audit, how):
    truth, options = start(made_up(600, 0, vague=0.5)), []
    batch = audit(truth)
    whole = accuracy(cli("status", *JOB).out)
    hard = batch.id.map(truth.vague) & (batch.label != "")
    if how == "tied":
        other = batch.label.map({"pos": "neg", "neg": "pos"})
        batch.assign(label=other)[hard].to_csv("labels/ben.csv", index=False)
        options = ["--coder-per-file", "--votes=majority"]
    elif how == "cancelled":
        tasks = [
            {
                "data": {"stanal_id": row.id, "stanal_stamp": row.stanal_stamp},
                "annotations": [
                    {"was_cancelled": skip, "result": [{"value": {"choices": [row.label]}}]}
                ],
            }
            for row, skip in zip(batch.itertuples(), hard, strict=True)
        ]
        Path(AUDIT).unlink()
        Path("labels/export.json").write_text(json.dumps(tasks))
    else:
        left = batch.assign(label=batch.label.mask(hard, "")) if how == "blank" else batch[~hard]
        left.assign(**{"annotation_id": 1} if how == "flat export" else {}).to_csv(AUDIT)
    report = cli("status", *JOB, *options, "--goal=0.9").out
    _, low, high = accuracy(report)
    assert low < whole[1] < whole[2] <= high
    assert f"{hard.sum()} were skipped, deleted or tied" in report
    assert "Advice: go on" in report
    again = audit(truth, hard.sum(), *options, out="labels/rest.csv")
    assert sorted(again.id) == sorted(batch.id[hard])
    assert accuracy(cli("status", *JOB, *options).out) == whole


def test_shares_allow_for_the_deleted_rows_of_one_class(cli, audit):
    truth = start(2000)
    batch = audit(truth, 150)
    batch[(batch.label != "pos") | (batch.index % 3 == 0)].to_csv(AUDIT)
    found = shares(cli("shares", *JOB)).loc["pos"]
    assert found.low < (truth.label == "pos").mean() < found.high


def test_a_domain_whose_audit_rows_are_all_deleted_is_unanswered(cli, audit, reviews):
    truth = start(reviews)
    reviews.drop(columns="label").to_csv("pool.csv", index=False)
    batch = audit(truth, 20, "--per-domain")
    batch[batch.domain != "books"].to_csv(AUDIT)
    lost = ((batch.domain == "books") & (batch.label != "")).sum()
    assert (
        "on 60 audit rows that were kept out of the fit. Each domain counts by its size in the "
        f"data. Of those, {lost} were" in cli("status", *JOB).out
    )


def test_rows_that_were_deleted_from_an_audit_of_layout_2_are_found(cli):
    shutil.copytree(Path(observe.__file__).with_name("3632a8d") / "job", ".", dirs_exist_ok=True)
    observe.write_data()
    batch = read("labels/round1.csv")
    gone = batch.index[(batch.role == "audit") & (batch.label != "")][:6]
    batch.drop(gone).to_csv("labels/round1.csv", index=False)
    assert "Of those, 6 were skipped" in cli("status", "--seed=7").out


def test_a_smaller_pool_keeps_its_audit_unless_it_has_new_rows(cli, audit):
    truth = start(600)
    batch = audit(truth)
    gone = truth.index[60:210]
    truth.drop(gone).text.to_csv("pool.csv")
    batch[~batch.id.isin(gone)].to_csv(AUDIT)
    kept = (~batch.id.isin(gone)).sum()
    assert f"on {kept} audit rows that were kept out of the fit.\n" in cli("status", *JOB).out
    new = made_up(60, 1).assign(id=lambda rows: "new" + rows.id).set_index("id")
    pd.concat([truth.drop(gone[:61]), new]).text.to_csv("pool.csv")
    assert "before the data grew or changed" in cli("shares", *JOB, status=1).err


def test_an_audit_that_was_spared_when_rows_were_removed_is_drawn_anew(cli, audit):
    truth = start(600)
    first = audit(truth)
    kept = (truth.label == "pos") | truth.index.isin([*first.id, *truth.index[:60]])
    truth[kept].text.to_csv("pool.csv")
    assert "was spared when other rows were removed" in cli("shares", *JOB, status=1).err
    assert audit(truth, out="labels/a.csv").id.isin(first.id).mean() < 0.5
    found = shares(cli("shares", *JOB)).loc["pos"]
    assert abs(found.share - (truth.label[kept] == "pos").mean()) < found.high - found.low


@pytest.mark.parametrize("reviewed", [False, True])
@pytest.mark.slow
def test_no_answer_outvotes_a_class_that_came_after_it(cli, audit, reviewed):
    rows = made_up(600, 1, rare=0.2)
    before = start(rows.assign(label=rows.label.replace("rare", "neg")), taught=100)
    first = audit(before, 80)
    for coder in ("ben", "cat"):
        first.assign(coder=coder).to_csv(f"labels/{coder}.csv")
    if reviewed:
        cli("select", *JOB, "--coder=coder", "--relabel=neg", "--out=labels/review.csv")
        fill("labels/review.csv", before)
    job = (*JOB, "--coder=coder", "--classes=pos,neg,rare")
    cli("select", *job, "--batch=0", "--audit=80", "--out=labels/again.csv")
    fill("labels/again.csv", rows.set_index("id"))
    found = shares(cli("shares", *job)).loc["rare"]
    assert abs(found.share - (rows.label == "rare").mean()) < found.high - found.low < 0.2
    cli("select", *job, "--relabel=neg")


def test_wrong_labels_are_refused_in_many_small_files_too(cli, audit):
    truth = start(400, taught=0)
    guessed = truth.label.mask(np.arange(400) % 2 == 0, "pos")
    for part in range(80):
        guessed[part::80].to_csv(f"labels/part{part}.csv")
    batch = audit(truth, 60)
    batch.assign(label=batch.id.map(truth.label)).to_csv(AUDIT)
    assert "cannot count as the truth" in cli("shares", *JOB, status=1).err


@pytest.mark.parametrize("added", ["declared", "in a later file"])
def test_an_audit_that_is_older_than_a_class_is_looked_at_again(cli, audit, added):
    rows = made_up(1000, 0, rare=0.04)
    before = start(rows.assign(label=rows.label.replace("rare", "neg")))
    first = audit(before)
    job, truth = (*JOB, "--classes=pos,neg,rare"), rows.set_index("id")
    if added != "declared":
        job, unseen = JOB, truth[60:].drop(first.id, errors="ignore")
        unseen.query("label == 'rare'").label[:5].to_csv("labels/round2.csv")
    message = cli("shares", *job, status=1).err
    assert "before there was the class 'rare'" in message
    assert "--batch 0 --audit 100`" in message
    assert "Advice: go on. Mend the audit" in cli("status", *job, "--goal=0.5").out
    cli("select", *job, "--batch=0", "--audit=100", "--out=labels/again.csv")
    again = fill("labels/again.csv", truth)
    assert sorted(again.id[again.label != ""]) == sorted(first.id)
    found = shares(cli("shares", *job)).loc["rare"]
    assert found.low < (rows.label == "rare").mean() < found.high


def test_a_class_that_is_only_renamed_leaves_the_audit_as_it_is(cli, audit):
    audit(start(400))
    Path("book.csv").write_text("class,formerly\ngood,pos\nbad,neg\n")
    assert "on 100 audit rows" in cli("status", *JOB, "--codebook=book.csv").out


def test_a_learner_asks_again_for_an_audit_that_is_older_than_a_class():
    rows = made_up(400, 0)
    learner = Learner(
        HierarchicalLogistic(method="approximate"), rows.text, rows.label[:60].reindex(rows.index)
    )
    drawn = learner.audit(30)
    learner.teach(drawn, rows.label[drawn])
    learner.teach(learner.next_batch(1), ["other"])
    assert learner.status().accuracy is None
    assert sorted(learner.audit(30)) == sorted(drawn)
    learner.teach(drawn, rows.label[drawn])
    assert learner.status().accuracy > 0.6


def test_a_learner_extends_an_audit_that_is_out_and_asks_again_for_what_was_left_out():
    rows = made_up(400, 0)
    learner = Learner(HierarchicalLogistic(), rows.text)
    drawn = np.append(learner.audit(10), learner.audit(10))
    assert len(set(drawn)) == 20
    learner.teach(drawn[5:], rows.label[drawn[5:]])
    assert set(learner.audit(5)) == set(drawn[:5])


def test_a_class_that_the_audit_lacks_has_the_exact_upper_end(cli, audit):
    audit(start(3000), 30, "--classes=pos,neg,rare")
    assert shares(cli("shares", *JOB)).high["rare"] == pytest.approx(
        1 - 0.05 ** (1 / 30), abs=0.003
    )


@pytest.mark.parametrize("where", ["data", "file", "file named last"])
@pytest.mark.parametrize("only_corrections", [False, True])
def test_labels_that_an_audit_often_contradicts_are_refused(cli, where, only_corrections):
    truth = start(600, taught=0)
    guessed = truth.label.mask(np.arange(600) % 3 == 0, "pos")
    truth.assign(label=guessed)[["text", "label"]].to_csv("guessed.csv")
    job = (
        ("guessed.csv", *QUICK) if where == "data" else ("pool.csv", "--labels=guessed.csv", *QUICK)
    )
    cli("select", *job, "--batch=0", "--audit=100", "--out=audit.csv")
    batch = read("audit.csv")
    true = batch.id.map(truth.label)
    batch["label"] = true.mask(only_corrections & (true == batch.id.map(guessed)), "")
    batch.to_csv("audit.csv", index=False)
    job = (
        ("--labels=audit.csv", *job) if where == "file named last" else (*job, "--labels=audit.csv")
    )
    for command in (["shares"], ["status"], ["fit", "--out=m.nc"]):
        assert "cannot count as the truth" in cli(*command, *job, status=1).err
    batch.assign(label=true).to_csv("audit.csv", index=False)
    found = shares(cli("shares", "guessed.csv", "--label=", "--labels=audit.csv", *QUICK)).loc[
        "pos"
    ]
    assert found.low < (truth.label == "pos").mean() < found.high


def test_labels_with_a_few_errors_help_the_shares_and_are_not_their_truth(cli):
    truth = start(2000, taught=0)
    truth.assign(label=truth.label.mask(np.arange(2000) % 9 == 0, "pos"))[["text", "label"]].to_csv(
        "data.csv"
    )
    cli("select", "data.csv", *QUICK, "--batch=0", "--audit=150", "--out=audit.csv")
    batch = read("audit.csv")
    batch.assign(label=batch.id.map(truth.label)).to_csv("audit.csv", index=False)
    found = shares(cli("shares", "data.csv", "--labels=audit.csv", *QUICK)).loc["pos"]
    assert found.low < (truth.label == "pos").mean() < found.high < found.low + 0.09


@pytest.mark.slow
def test_the_errors_that_the_classifier_has_learned_do_not_bias_the_shares():
    """The labels are 5 points too high, and the mean of 20 jobs has an error of 0.4."""
    errors = []
    for seed in range(20):
        rows, model = made_up(2000, seed), HierarchicalLogistic(method="approximate", neighbours=0)
        learner = Learner(model, rows.text, rows.label.mask(rows.index % 9 == 0, "pos"), None, seed)
        drawn = learner.audit(150)
        learner.teach(drawn, rows.label[drawn])
        errors.append(Survey(learner).shares().table.share[1] - (rows.label == "pos").mean())
    assert abs(np.mean(errors)) < 0.012


def test_a_learner_refuses_such_labels_too():
    rows = made_up(300, 0)
    learner = Learner(
        HierarchicalLogistic(), rows.text, rows.label.mask(rows.index % 2 == 0, "pos")
    )
    drawn = learner.audit(60)
    learner.teach(drawn, rows.label[drawn])
    with pytest.raises(InputError, match="cannot count as the truth"):
        learner.status()


def test_accuracy_that_a_rare_class_makes_cheap_is_no_reason_to_stop(cli, audit):
    rows = made_up(4000, 0, rare=0.015, vague=0.3)
    rows = rows[~rows.vague | (rows.label == "rare")].replace({"label": {"neg": "pos"}})
    first = pd.concat(
        [rows.query("label == 'rare' and not vague")[:8], rows.query("label == 'pos'")[:150]]
    )
    audit(start(pd.concat([first, rows.drop(first.index)]), len(first)), 400)
    report = cli("status", *JOB, "--goal=0.95").out
    assert accuracy(report)[1] > 0.95
    assert "go on. The accuracy says little of 'rare'" in report
    assert "recall" in report.split("By class")[1]


def test_the_advice_counts_labels_as_the_table_does(cli, audit):
    rows = made_up(200, 0)
    rows.loc[:4, "label"] = "rare"
    batch = audit(start(rows))
    assert batch.id.isin(rows.id[:5]).any()
    report = cli("status", *JOB).out
    assert "rare 5" in report
    assert "fewer than" not in report


def test_one_text_that_fills_the_pool_neither_fills_the_audit_nor_distorts_it(cli, audit):
    rows = made_up(1500, 0)
    rows.loc[600:, ["text", "label"]] = ["thanks for writing, this is superb spam", "neg"]
    truth = start(rows)
    batch = audit(truth)
    assert batch.text.nunique() == len(batch) == 100
    _, low, high = accuracy(cli("status", *JOB).out)
    cli("fit", *JOB, "--out=m.nc")
    cli("predict", "m.nc", "pool.csv", "--out=p.csv")
    assert low < (read("p.csv").prediction == rows.label).mean() < high + 0.03
    found = shares(cli("shares", *JOB)).loc["neg"]
    assert abs(found.share - (rows.label == "neg").mean()) < found.high - found.low < 0.06


@pytest.mark.parametrize("form", ["RT @user{n}: {text}", "{text} https://t.co/x{n}", "{text} w{n}"])
@pytest.mark.parametrize("strategy", ["maxgec", "margin"])
def test_near_copies_count_as_copies(cli, audit, form, strategy):
    """The labels are at random, so a model can be right only on texts that it has seen."""
    rng, bases = np.random.default_rng(0), made_up(100, 0, vague=1)
    texts = bases.text + " " + made_up(100, 1, vague=1).text
    rows = pd.DataFrame(
        {"id": [f"r{n}" for n in range(2000)], "label": np.tile(rng.choice(["a", "b"], 100), 20)}
    )
    rows["text"] = [form.format(n=n, text=texts[n % 100]) for n in range(2000)]
    truth = start(rows, taught=30)
    cli("select", *JOB, "--batch=60", f"--strategy={strategy}", "--out=labels/round2.csv")
    picked = fill("labels/round2.csv", truth).id.str[1:].astype(int) % 100
    assert picked.nunique() == 60
    assert picked.min() >= 30
    audit(truth)
    report = cli("status", *JOB, "--goal=0.85").out
    value, low, high = accuracy(report)
    assert abs(value - 0.5) < high - low < 0.3
    assert "copies or near-copies of" in report


def test_letters_on_one_form_are_no_near_copies():
    rows = made_up(300, 0)
    texts = "Thank you for writing to us. " + " ".join(f"w{n}" for n in range(80)) + " " + rows.text
    learner = Learner(HierarchicalLogistic(), texts, rows.label)
    drawn = learner.audit(50)
    assert np.flatnonzero(learner.held_out.rows).tolist() == sorted(drawn)


@pytest.mark.slow
def test_intervals_cover_in_simulated_jobs():
    """With 60 jobs, a coverage of 87% would fall under this bound once in a hundred times."""
    assert coverage(60).covered.min() >= 0.77
