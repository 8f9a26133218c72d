import io
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from stanal.arrays import limits
from stanal.selection import STRATEGIES

QUICK = ["--set", "method=approximate"]
COLUMNS = ["id", "domain", "text", "label", "suggestion", "probability", "gibbs_error", "role"]
COLUMNS += ["note", "stanal_stamp"]


@pytest.fixture
def select(cli):
    def run(*options):
        text = cli("select", "pool.csv", *options).out
        return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)

    return run


@pytest.mark.parametrize("model", ["logistic", "naive-bayes"])
def test_three_rounds_with_a_late_class_and_domain(cli, pool, answer, reviews, model):
    pool(rows=reviews[reviews.domain != "hotels"])
    given, seen = [], set()
    for number in (1, 2, 3):
        if number == 3:
            pool()
        before = Path("pool.csv").read_bytes()
        target = ["--target", "Hotels"] * (number == 3)
        cli(
            "select",
            "pool.csv",
            "--model",
            model,
            *given,
            *target,
            "--batch=20",
            "--out",
            f"{number}.csv",
        )
        batch = answer(f"{number}.csv")
        assert batch.columns.tolist() == COLUMNS
        assert len(set(batch.id) - seen) == 20
        assert Path("pool.csv").read_bytes() == before
        given, seen = [*given, "--labels", f"{number}.csv"], seen | set(batch.id)
    assert set(batch.domain) == {"hotels"}
    batch.assign(label=["mixed", *batch.label[1:]]).to_csv("3.csv")
    assert (
        "pulled"
        in cli("fit", "pool.csv", f"--model={model}", *given, "--out=m.nc", "--verbose").err
    )
    found = pd.read_csv(io.StringIO(cli("predict", "m.nc", "pool.csv").out))
    names = ["id", "prediction", "probability", "p_mixed", "p_neg", "p_pos", "gibbs_error"]
    assert (found.columns.tolist(), found.id.tolist()) == (names, reviews.id.tolist())
    assert (found.prediction == reviews.label).mean() > 0.6


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_text_is_offered_twice_or_once_it_has_a_label(select, pool, reviews, strategy):
    copies = reviews[:30].assign(id=reviews.id[:30] + "b", text=reviews.text[:30].str.upper() + " ")
    pool(10, pd.concat([reviews[:30], copies], ignore_index=True))
    batch = select("--strategy", strategy, "--batch", 99, *QUICK)
    assert sorted(batch.text.str.lower().str.strip()) == sorted(reviews.text[10:30].str.lower())


def test_the_first_batch_covers_the_pool(select, cli):
    rng = np.random.default_rng(0)
    topics = rng.permutation(np.repeat(np.arange(8), [70, 50, 50, 40, 40, 40, 30, 30]))
    texts = [" ".join(f"{'abcdefgh'[t] * 3}{w}" for w in rng.integers(30, size=12)) for t in topics]
    pd.DataFrame({"text": texts}).to_csv("pool.csv", index=False)
    batch = select("--batch", 8)
    assert batch.text.str[0].nunique() == 8
    assert batch.text[0].startswith("a")
    assert set(batch.suggestion) == {""}
    odd = [f"zq{n} {text.split()[0]}" for n, text in enumerate(texts[:30])]
    pd.DataFrame({"text": texts + odd, "label": ["x", "y"] + [""] * 378}).to_csv("pool.csv")
    assert not select("--batch", 5, *QUICK).text.str.startswith("zq").any()


def test_one_class_seen_and_nothing_left(select, cli, pool, reviews):
    pool(3, reviews.sort_values("label", ignore_index=True))
    assert set(select().suggestion) == {"neg"}
    assert "--classes" in cli("fit", "pool.csv", "--out", "m.nc", status=1).err
    for rows in (reviews, reviews[:0]):
        pool(300, rows)
        assert select().columns.tolist() == COLUMNS
        assert "Nothing is left" in cli("select", "pool.csv").err


def test_the_seed_and_not_the_order_of_rows_fixes_the_batch(select, pool):
    pool(20)
    first = select()
    pd.read_csv("pool.csv")[::-1].to_csv("pool.csv", index=False)
    assert select().equals(first)
    assert not select("--seed", 1).equals(first)


@pytest.mark.parametrize("strategy", ["maxgec", "margin"])
def test_chunks_change_no_pick_in_a_large_pool(select, cli, pool, monkeypatch, strategy):
    pool(20)
    monkeypatch.setattr("stanal.data.class_dataset.SAMPLED", 100)
    monkeypatch.setattr("stanal.selection.classes.SHORTLIST", 60)
    cli("fit", "pool.csv", *QUICK, "--out", "m.nc")
    results = []
    for rows in (1000, 37):
        monkeypatch.setattr(limits, "rows_at_once", rows)
        predictions = cli("predict", "m.nc", "pool.csv").out
        results.append((select("--strategy", strategy, *QUICK).id.tolist(), predictions))
    assert results[0] == results[1]


def test_columns_with_gaps_and_two_groupings(cli, select):
    rng = np.random.default_rng(0)
    size = rng.normal(size=120).round(2)
    table = pd.DataFrame({"size": size, "colour": rng.choice(["red", "blue", ""], 120)})
    table = table.assign(shop=rng.choice(["a", "b"], 120), year=rng.choice([1, 2], 120))
    table["label"] = np.where(table.index < 60, np.where(size > 0, "big", "small"), "")
    table.loc[::15, "size"] = None
    options = ["--features", "columns", "--domain", "shop", "--domain", "year"]
    table.to_csv("pool.csv", index=False)
    batch = select(*options)
    table.to_csv("pool.csv", index=False, sep=";", decimal=",")
    assert select(*options).equals(batch)
    cli("fit", "pool.csv", *options, "--out", "m.nc")
    found = pd.read_csv(io.StringIO(cli("predict", "m.nc", "pool.csv").out))
    assert ((found.prediction == "big") == (size > 0)).mean() > 0.88


def test_equal_predictors_are_different_cases_and_ignored_columns_predict_nothing(select):
    pd.DataFrame({"id": range(40), "x": ["a", "b"] * 20, "label": ["p", "q", "", ""] * 10}).to_csv(
        "pool.csv", index=False
    )
    batch = select("--features=columns", *QUICK)
    assert (len(batch), set(batch.text[:2])) == (10, {"x=a", "x=b"})
    assert set(select("--features=columns", "--id=", "--label=").text) == {"x=a", "x=b"}


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_our_own_output_can_be_written_again(cli, pool, reviews, name):
    pool(20)
    cli("fit", "pool.csv", *QUICK, "--out=m.nc")
    for _ in range(2):
        cli("select", "pool.csv", *QUICK, "--out", name)
        cli("predict", "m.nc", "pool.csv", "--out", name)
    before = cli("predict", "m.nc", "pool.csv").out
    pool(rows=reviews.assign(domain=reviews.domain.str.title()))
    assert cli("predict", "m.nc", "pool.csv").out == before


def test_label_studio_out_and_back(cli, pool, select):
    pool(10)
    options = ["--classes", "pos,neg,<odd> & co", *QUICK]
    cli("select", "pool.csv", *options, "--batch=3", "--format=label-studio", "--out=b.json")
    view, tasks = ElementTree.parse("b.xml"), json.loads(Path("b.json").read_text())
    assert [choice.get("value") for choice in view.iter("Choice")] == ["<odd> & co", "neg", "pos"]
    [result] = tasks[0]["predictions"][0]["result"]
    names = [view.find(tag).get("name") for tag in ("Choices", "Text")]
    assert [result["from_name"], result["to_name"]] == names

    def export(*answers):
        for number, (task, labels) in enumerate(zip(tasks, answers, strict=True)):
            task["id"] = number
            task["annotations"] = [
                {
                    "was_cancelled": not label,
                    "result": [{**result, "value": {"choices": [label]}}],
                }
                for label in labels
            ]
        Path("done.json").write_text(json.dumps(tasks))

    export(["<odd> & co"] * 2, [""], [])
    assert (
        "11 labelled (<odd> & co 1,"
        in cli("select", "pool.csv", "--labels=done.json", *options).err
    )
    assert "holds labels" in cli("select", "pool.csv", "--out=done.json", status=1).err
    export(["pos", "neg"], [], [])
    assert "task 1" in cli("select", "pool.csv", "--labels=done.json", status=1).err


def test_doccano_out_and_back(cli, pool):
    pool()
    cli("select", "pool.csv", "--batch=3", "--format=doccano", "--out=b.jsonl")
    items = list(map(json.loads, Path("b.jsonl").read_text().splitlines()))
    assert [item["label"] for item in items] == [[], [], []]
    for labels, status, words in [
        (["neg"], 0, "(neg 1, pos 1)"),
        (["a", "b"], 1, "several labels"),
    ]:
        answers = enumerate(zip(items, [["pos"], labels, []], strict=True))
        lines = [json.dumps({**item, "id": n, "label": label}) for n, (item, label) in answers]
        Path("done.jsonl").write_text("\n".join(lines))
        assert words in cli("select", "pool.csv", "--labels=done.jsonl", *QUICK, status=status).err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--out", "pool.csv"], "one of the input files"),
        (["--out", "done.csv"], "holds labels"),
        (["--out", "other.csv"], "did not write"),
        (["--out", "other.ods"], "did not write"),
        (["--out", "other.json", "--format", "label-studio"], "would replace other.xml"),
        (["./pool.csv"], "named twice"),
        (["--set", "random_state=-1"], "random_state must be"),
        (["--out", "nowhere/b.csv"], "no folder"),
        (["--out", "b.docx"], "Cannot tell a format"),
        (["--text", "body"], "no column 'body'"),
        (["--target", "cars"], "not a domain"),
        (["--strategy", "best"], "--strategy is one of"),
        (["--set", "speed=3"], "no such setting"),
        (["--set", "chains=many"], "chains must be"),
        (["--transductive"], "is for naive Bayes"),
        (["--model", "naive-bayes", "--features", "tfidf"], "whole counts"),
        (["--labels", "absent.csv"], "Cannot read absent.csv"),
        (["--format", "doccano"], "ends in .jsonl"),
    ],
)
def test_a_mistake_gets_one_message_and_harms_no_file(cli, pool, options, words):
    pool(5)
    Path("done.csv").write_text("id;Label\nr001;neg\n")
    for name in ("other.csv", "other.ods", "other.xml"):
        Path(name).write_text("review,stars\ngood,5\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in cli("select", "pool.csv", *options, status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
