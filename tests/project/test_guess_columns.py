"""--guess, --confidence and --predictor in the commands. The guesses here are simulated."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanal

QUICK = "--set=method=approximate"
OTHER = {"pos": "neg", "neg": "pos"}


@pytest.fixture
def guessed(reviews):
    rng = np.random.default_rng(0)
    guess = reviews.label.where(rng.random(len(reviews)) < 0.8, reviews.label.map(OTHER))
    frame = reviews.assign(
        llm=guess.mask(reviews.index % 10 == 0, ""), year=2020 + reviews.index % 4
    )
    return frame.assign(sure=rng.random(len(reviews)).round(2))


def write(frame, labels, name="pool.csv", **options):
    frame.assign(label=frame.label.where(frame.index < labels)).to_csv(name, index=False, **options)


def table(finished):
    return pd.read_csv(io.StringIO(finished.out))


def test_a_job_from_no_label_to_its_status(cli, guessed, answer):
    write(guessed, 0)
    cli("init", "pool.csv", "--guess=llm", "--confidence=sure", "--labels=labels", QUICK)
    cli("select", "--batch=30", "--audit=80", "--out=labels/first.csv")
    batch, by_id = answer("labels/first.csv"), guessed.set_index("id")
    picks = batch[(batch.role == "query") & (batch.id.map(by_id.llm) != "")]
    assert picks.suggestion.tolist() == picks.id.map(by_id.llm).tolist()
    audit = by_id.loc[batch.id[batch.role == "audit"]]
    said = cli("status").out
    assert f"'llm' have the accuracy {(audit.llm == audit.label).mean():.1%}" in said
    assert f"neg for pos ({((audit.llm == 'neg') & (audit.label == 'pos')).sum()} of" in said
    doubted = [line.split()[0] for line in said.splitlines() if "likely wrong;" in line]
    assert (by_id.llm != by_id.label)[doubted].sum() >= 3
    assert not set(doubted) & set(batch.id)
    assert table(cli("shares")).share.between(0.3, 0.7).all()


def test_the_audit_alone_scores_a_source(guessed):
    estimator = stanal.HierarchicalLogistic(guess_columns="llm", classes=["neg", "pos"])
    learner = stanal.Learner(estimator, guessed[["text", "llm"]])
    assert learner.status().guesses["llm"].accuracy is None
    learner.teach(rows := learner.audit(60), guessed.label[rows])
    found, right = learner.status().guesses["llm"], (guessed.llm == guessed.label)[rows].sum()
    assert found.accuracy == pytest.approx(right / 60)
    assert found.interval == pytest.approx(stats.binomtest(right, 60).proportion_ci(0.9), abs=0.02)
    assert found.confusions.to_numpy().sum() == 60


@pytest.mark.parametrize(
    "written",
    [
        lambda price: f"{'-' * (price < 0)}${abs(price):,.2f}",
        lambda price: f"{price:.2f}\u00a0€".replace(".", ","),
        lambda price: f"{price}%",
    ],
)
def test_a_predictor_with_a_unit_is_a_number(cli, guessed, written):
    prices = (3000 * guessed.sure + 1500 * (guessed.label == "pos") - 500).round(2)
    found = []
    for cells in (prices, prices.map(written)):
        write(guessed.assign(price=cells.mask(guessed.index == 3)), 40)
        cli("fit", "pool.csv", "--predictor=price", QUICK, "--out=model.nc")
        found.append(table(cli("predict", "model.nc", "pool.csv")))
    pd.testing.assert_frame_equal(*found)


def test_amounts_in_a_frame_have_one_unit(guessed):
    model = stanal.HierarchicalLogistic(
        text_column="text", predictor_columns=["price"], method="approximate", random_state=0
    )
    plain, marked = (
        guessed.assign(price=p)[:60] for p in (guessed.sure, "£" + guessed.sure.map(str))
    )
    expected = model.fit(plain, plain.label).predict_proba(plain)
    assert model.fit(marked, plain.label).predict_proba(marked) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"'price' has amounts in '\$'.*'£'"):
        model.fit(marked.assign(price=marked.price.mask(marked.index == 0, "$1")), plain.label)


def test_a_model_reads_new_rows_as_it_read_its_own(cli, guessed):
    write(guessed, 40)
    columns = "--guess=LLM", "--confidence=sure", "--predictor=year"
    cli("fit", "pool.csv", *columns, QUICK, "--out=model.nc")
    plain = table(cli("predict", "model.nc", "pool.csv"))
    write(guessed.assign(llm=guessed.llm.str.title() + " "), 40, "local.csv", sep=";", decimal=",")
    pd.testing.assert_frame_equal(table(cli("predict", "model.nc", "local.csv")), plain)
    write(guessed.rename(columns={"llm": "newer"}), 40, "new.csv")
    assert "name another with --guess" in cli("predict", "model.nc", "new.csv", status=1).err
    pd.testing.assert_frame_equal(
        table(cli("predict", "model.nc", "new.csv", "--guess=newer")), plain
    )
    write(guessed.assign(llm="pos"), 300, "other.csv")
    assert "fitted on 40 of these" in cli("evaluate", "model.nc", "other.csv").err


def test_a_guess_in_the_column_named_label_is_no_label(cli, guessed):
    guessed.assign(label=guessed.llm).to_csv("pool.csv", index=False)
    assert "300 rows, 0 labelled" in cli("status", "pool.csv", "--guess=label").out
    both = cli("status", "pool.csv", "--guess=label", "--label=label", status=1)
    assert "is the column of --label" in both.err


def test_labels_that_agree_with_declared_probabilities_count(cli, guessed):
    p = np.where(guessed.label == "pos", 0.7, 0.3)
    write(guessed.assign(p_pos=p, p_neg=1 - p), 250)
    assert "250 labelled" in cli("fit", "pool.csv", "--guess=p_*", QUICK, "--out=model.nc").err
    assert (table(cli("predict", "model.nc", "pool.csv")).prediction == guessed.label).all()


def test_a_rivals_probabilities_are_no_sign_of_predicted_labels(cli, guessed):
    p = np.where(guessed.label == "pos", 0.7, 0.3)
    write(guessed, 30, "plain.csv")
    write(frame := guessed.assign(p_pos=p, p_neg=1 - p), 30)
    write(frame, 300, "all.csv")
    cli("fit", "plain.csv", QUICK, "--out=plain.nc")
    cli("fit", "pool.csv", "--guess=p_*", QUICK, "--out=guessed.nc")
    assert "add --guess 'p_*'" in cli("evaluate", "plain.nc", "all.csv", status=1).err
    assert "does not use it" in cli("evaluate", "plain.nc", "all.csv", "--guess=p_*").err
    assert "accuracy" in cli("evaluate", "plain.nc", "all.csv", "--against=guessed.nc").out


def test_a_patterns_columns_may_differ_in_case_between_files(cli, guessed):
    write(guessed[:150].assign(q_pos=0.2), 0, "a.csv")
    write(guessed[150:].assign(Q_POS=0.8), 0, "b.csv")
    cli("fit", "a.csv", "b.csv", "--guess=q_*", "--classes=pos,neg", QUICK, "--out=model.nc")
    found = table(cli("predict", "model.nc", "b.csv", "a.csv")).prediction
    assert found.tolist() == ["pos"] * 150 + ["neg"] * 150


@pytest.mark.parametrize("source", ["llm", "p_*"])
def test_guesses_follow_a_renamed_class_before_the_fit_and_after(cli, guessed, source):
    Path("book.csv").write_text("class,formerly\nglad,pos|content\nneg,\n")
    p = guessed.llm.map({"pos": 0.75, "neg": 0.25})
    write(guessed.assign(llm=guessed.llm.replace("pos", "Pos."), p_pos=p, p_neg=1 - p), 40)
    write(
        guessed.assign(llm=guessed.llm.replace("pos", "glad"), p_glad=p, p_neg=1 - p), 40, "new.csv"
    )
    mixed = guessed.llm.replace("pos", "content")
    write(guessed.assign(llm=mixed, p_pos=p / 2, p_content=p / 2, p_neg=1 - p), 0, "merged.csv")
    fit, book = ("fit", "pool.csv", f"--guess={source}", QUICK), "--codebook=book.csv"
    cli(*fit, "--out=before.nc")
    assert "no class" not in cli(*fit, book, "--out=after.nc").err
    plain = table(cli("predict", "before.nc", "pool.csv")).p_pos.to_numpy()
    cli("fit", "new.csv", *fit[2:], book, "--out=clean.nc")
    later = table(cli("predict", "clean.nc", "new.csv")).p_glad.to_numpy()
    for data in ("pool.csv", "new.csv", "merged.csv"):
        assert table(cli("predict", "before.nc", data, book)).p_glad.values == pytest.approx(plain)
        assert table(cli("predict", "after.nc", data)).p_glad.values == pytest.approx(later)


def test_guessed_sets_may_be_empty_lists_and_have_former_names(cli, topics):
    Path("book.csv").write_text("class,formerly\nprice,cost\nfood,\nstaff,\n")
    topics.rename(columns={"label": "llm"}).to_json("pool.jsonl", orient="records", lines=True)
    options = "--multi-label", "--guess=llm", "--codebook=book.csv", QUICK
    assert "no class" not in cli("fit", "pool.jsonl", *options, "--out=model.nc").err
    found = table(cli("predict", "model.nc", "pool.jsonl"))
    assert (found.p_price > 0.5).tolist() == ["cost" in each for each in topics.label]
    cells = ["|".join(each).replace("cost", "price") or "-" for each in topics.label]
    topics.assign(llm=cells).drop(columns="label").to_csv("plain.csv", index=False)
    pd.testing.assert_frame_equal(table(cli("predict", "model.nc", "plain.csv")), found)


def test_the_files_guess_gives_way_to_what_is_typed_and_to_a_model(cli, guessed):
    write(guessed.assign(other="pos"), 40)
    cli("fit", "pool.csv", "--guess=llm", QUICK, "--out=model.nc")
    before = cli("predict", "model.nc", "pool.csv").out
    cli("init", "pool.csv", "--guess=other")
    assert cli("predict", "model.nc", "pool.csv").out == before
    assert "Not used here: its guess" in cli("select", "--model=naive-bayes").err
    assert "The guesses" not in cli("status", "--guess=", "--confidence=", QUICK).out


def test_a_model_from_python_predicts_in_the_shell(cli, guessed):
    frame = guessed.rename(columns={"text": "body"}).assign(Q_pos=guessed.sure)
    model = stanal.HierarchicalLogistic(
        text_column="body", guess_columns="q_*", method="approximate"
    )
    model.fit(frame, frame.label.where(frame.index < 30)).save("model.nc")
    frame.to_csv("pool.csv", index=False)
    found = table(cli("predict", "model.nc", "pool.csv")).p_pos
    assert found.to_numpy() == pytest.approx(model.predict_proba(frame)[:, 1], abs=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--guess=gpt"], "has no column 'gpt'"),
        (["--guess=llm", "--model=naive-bayes"], "--guess is for the logistic model"),
        (["--predictor=year", "--model=crf"], "--predictor is for classes"),
        (["--predictor=label"], "is the column of --label"),
        (["--guess=llm", "--confidence=domain"], "pool.csv, line "),
        (["--guess=sure"], "For probabilities, give each class a column"),
        (["--guess=year"], "No guess in 'year' is a class"),
    ],
)
def test_mistakes_are_named(cli, guessed, options, message):
    write(guessed, 40)
    assert message in cli("select", "pool.csv", QUICK, *options, status=1).err


@pytest.mark.slow
def test_both_studies_take_guesses(cli, guessed):
    write(guessed.assign(llm=guessed.label), 300)
    design = "pool.csv", "--guess=llm", "--repeats=1", "--jobs=1", QUICK
    said = cli("study", "active", *design, "--strategy=random", "--budget=20", "--out=a").out
    assert "Alone, the guesses in 'llm' have 100.0% accuracy" in said
    cli("study", "domains", *design, "--sizes=10", "--targets=0", "--out=d")
    means = pd.read_csv("d/summary.csv").query("metric == 'accuracy' and minus != minus")
    assert set(means.model) == {"logistic", "scikit-learn"}
    assert means["mean"].min() > 0.95
