"""`--multi-label`, through the commands and both annotation tools."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from stanal import InputError
from stanal.project.classes import ClassProject
from stanal.project.options import Source

OPTIONS = ("pool.csv", "--multi-label", "--set=method=approximate", "--set=neighbours=0")


@pytest.fixture
def truth(cli, topics):
    """Writes pool.csv with 80 labels, and returns all the labels as cells, by id."""
    cells = topics.label.map(lambda names: "|".join(names) or "-")
    topics.assign(label=cells.where(cells.index < 80)).to_csv("pool.csv", index=False)
    return cells.set_axis(topics.id)


def read(name, content, **options):
    Path("data.csv").write_text("id,text\n1,one\n2,two\n3,three\n")
    Path(name).write_text(content)
    source = Source((Path("data.csv"),), (Path(name),), multi_label=True, **options)
    return ClassProject(source).as_written.log.labels.tolist()


def studio(*tasks):
    def annotation(coder, choices):
        result = [{"type": "choices", "value": {"choices": choices}}] if choices else []
        return {"completed_by": coder, "result": result, "was_cancelled": choices is None}

    return json.dumps(
        [
            {"data": {"stanal_id": n}, "annotations": [annotation(*e) for e in enumerate(own)]}
            for n, own in enumerate(tasks, 1)
        ]
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,label\n1,a|b\n2,-\n3,\n"),
        ("a.csv", "id;label\n1; b | a|A |\n2;\u2013\n3; \n"),
        ("a.csv", "id,label\n1,\"['a', 'b']\"\n2,[]\n3,\n"),
        ("a.json", '[{"id":1,"label":["a","b"]},{"id":2,"label":[]},{"id":3,"label":null}]'),
        ("a.jsonl", '{"id":1,"label":"a|b","Comments":"x"}\n{"id":2,"label":[],"Comments":"y"}'),
        ("studio.json", studio([["a", "b"]], [[]], [None])),
        ("flat.csv", 'annotation_id,stanal_id,label\n7,1,"{""choices"": [""a"", ""b""]}"\n8,2,\n'),
        (
            "flat.json",
            '[{"annotation_id":7,"stanal_id":1,"label":{"choices":["a","b"]}},'
            '{"annotation_id":8,"stanal_id":2}]',
        ),
        (
            "doccano.jsonl",
            '{"stanal_id":1,"label":["a","b"]}\n{"stanal_id":2,"label":["-"]}\n'
            '{"stanal_id":3,"label":[]}',
        ),
        ("doccano.csv", "stanal_id,label\n1,a#b\n2,-\n3,\n"),
    ],
)
def test_each_way_to_write_two_classes_none_and_no_label(cli, name, content):
    assert read(name, content, classes=("a", "b")) == [{"a", "b"}, set(), None]


def test_coders_vote_on_each_class_and_former_names_merge(cli):
    export = studio([["a", "b"], ["a", "c"], ["b", "a"]], [["a"], ["a", "b"]], [[], [], ["a"]])
    assert read("a.json", export, coder_per_file=True) == [{"a", "b"}, None, set()]
    assert read("a.csv", "id,label\n1,a|b\n2,-\n", formerly={"b": "a"})[:2] == [{"a"}, set()]
    with pytest.raises(InputError, match="line 2: '-' means no class, but stands beside 'a'"):
        read("a.csv", "id,label\n1,a|-\n")


def test_without_the_option_a_cell_of_two_classes_names_it(cli, truth):
    assert "add --multi-label" in cli("select", "pool.csv", "--batch=0", "--audit=1", status=1).err
    assert "logistic" in cli("select", *OPTIONS[:2], "--model=naive-bayes", status=1).err


def test_the_whole_job(cli, truth, topics):
    cli("select", *OPTIONS, "--audit=25", "--per-domain", "--out=batch.csv")
    batch = pd.read_csv("batch.csv")
    assert set(batch.suggestion[:10]) <= set(truth)
    batch.assign(label=batch.id.map(truth)).to_csv("batch.csv", index=False)
    options = [*OPTIONS, "--labels=batch.csv"]
    assert "Micro F1: 9" in cli("status", *options).out.replace("100.", "99.")
    shares = pd.read_csv(io.StringIO(cli("shares", *options).out))
    has = MultiLabelBinarizer().fit_transform(topics.label)
    assert shares.share[:3].tolist() == pytest.approx(has.mean(axis=0), abs=0.04)

    assert "is predicted where" in cli("fit", *options, "--out=m.nc").err
    for _ in range(2):
        cli("predict", "m.nc", "pool.csv", "--out=p.csv")
    predicted = pd.read_csv("p.csv")
    assert (predicted.prediction == truth.values).mean() > 0.9
    predicted.assign(prediction=["staff|food", *predicted.prediction[1:]]).to_csv(
        "p.csv", index=False
    )
    cli("predict", "m.nc", "pool.csv", "--out=p.csv", status=1)

    noisy = truth.where(topics.index % 7 > 0, "cost")
    noisy.rename("label").to_csv("all.csv")
    scores = cli("evaluate", "m.nc", "pool.csv", "--labels=all.csv", "--against=m.nc").out
    scores = pd.read_csv(io.StringIO(scores)).query("domain == 'all'").set_index("metric")
    y, chosen = (c.str.get_dummies().drop(columns="-") for c in (noisy, predicted.prediction))
    unseen = ~topics.id.isin(batch.id).to_numpy() & pd.read_csv("pool.csv").label.isna().to_numpy()
    y, chosen, proba = y[unseen], chosen[unseen], predicted.filter(like="p_")[unseen]
    expected = {
        "micro_f1": metrics.f1_score(y, chosen, average="micro"),
        "macro_f1": metrics.f1_score(y, chosen, average="macro"),
        "micro_recall": metrics.recall_score(y, chosen, average="micro"),
        "accuracy": metrics.accuracy_score(y, chosen),
        "roc_area": metrics.roc_auc_score(y, proba),
        "pr_area": metrics.average_precision_score(y, proba),
        "f1_food": metrics.f1_score(y.food, chosen.food),
    }
    assert scores.value[list(expected)].to_dict() == pytest.approx(expected, abs=2e-4)
    assert (scores.low < scores.value).all()
    assert scores.beats_rival.tolist() == pytest.approx([0.5] * len(scores))


def test_label_studio_gets_several_choices(cli, truth):
    for _ in range(2):
        cli("select", *OPTIONS, "--batch=60", "--format=label-studio", "--out=t.json")
    assert 'choice="multiple"' in Path("t.xml").read_text()
    guesses = [
        g for task in json.loads(Path("t.json").read_text()) for g in task.get("predictions", ())
    ]
    choices = [guess["result"][0]["value"]["choices"] for guess in guesses]
    assert {name for own in choices for name in own} == {"cost", "food", "staff"}
    assert max(map(len, choices)) > 1


def test_the_studies_score_micro_f1(cli, truth):
    design = ["--repeats=2", "--jobs=1"]
    rounds = ["--strategy=maxgec", "--strategy=random", "--budget=30"]
    assert "micro F1" in cli("study", "active", *OPTIONS, *design, *rounds, "--out=a").out
    sizes = ["--sizes=10", "--target-sizes=5", "--targets=1"]
    assert "micro F1" in cli("study", "domains", *OPTIONS, *design, *sizes, "--out=d").out
