"""Only the answers of people are labels, and only a correction replaces one."""

import json
import random
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from analysis.calibration.simulated_jobs import made_up
from stanal import HierarchicalLogistic, InputError, Learner, read_conll
from stanal.models.classifier import ClassModel
from stanal.project.classes import ClassProject
from stanal.project.options import Source
from tests.labelling.tagging_examples import RAW, START, correct, learned
from tests.project.jobs import QUICK, counted, fill, read, start
from tests.released.observe import run

pytestmark = pytest.mark.usefixtures("cli")  # for its working folder
JOB = ("pool.csv", "--labels=labels", *QUICK)
OTHER = {"pos": "neg", "neg": "pos"}


@pytest.fixture
def predicted(cli):
    """The table of `predict --labels`, from 12 labels."""
    start(120, taught=12)
    cli("fit", *JOB, "--out=m.nc")
    cli("predict", "m.nc", "pool.csv", "--labels=labels", "--out=p.csv")
    return read("p.csv")


@pytest.mark.parametrize(
    "columns",
    [
        "id prediction p_neg p_pos label source",
        "id p_neg p_pos label source",
        "label source id",
        "id label stanal_stamp",
        "id label Origin",
    ],
)
def test_predictions_never_count_whichever_columns_are_left(predicted, columns):
    predicted.assign(Origin=predicted.source.str.title())[columns.split()][::-1].to_excel(
        "tidy.xlsx"
    )
    assert counted("tidy.xlsx") == counted()


@pytest.mark.parametrize("columns", ["id label stanal_stamp", "id label Origin"])
def test_the_models_rows_alone_count_for_nothing(predicted, columns):
    rows = predicted.assign(Origin=predicted.source)[predicted.source == "model"]
    rows[columns.split()].to_csv("tidy.csv")
    assert counted("tidy.csv") == {}


def test_the_stamp_alone_shows_a_corrected_prediction(predicted):
    predicted.loc[50, "label"] = OTHER[predicted.label[50]]
    predicted[["id", "label", "stanal_stamp"]].to_csv("tidy.csv")
    assert counted("tidy.csv") == counted() | {"r50": predicted.label[50]}


def test_predicted_sets_of_classes_are_refused(cli):
    start(120, taught=30)
    cli("fit", *JOB, "--multi-label", "--out=m.nc")
    cli("predict", "m.nc", "pool.csv", "--out=p.csv")
    read("p.csv").rename(columns={"prediction": "label"}).to_csv("q.csv")
    for path, column in (("p.csv", ("prediction",)), ("q.csv", None)):
        with pytest.raises(InputError, match="seems to hold a model's predictions"):
            counted(path, label=column, multi_label=True)


def test_suggestions_that_are_renamed_are_refused_and_answers_without_them_are_not(cli):
    truth = start(300, taught=20)
    cli("select", *JOB, "--batch=30", "--out=b.csv")
    batch = fill("b.csv", truth)
    batch.drop(columns="suggestion").to_csv("b.csv")
    assert len(counted("b.csv")) == 30
    batch.drop(columns="label").rename(columns={"suggestion": "label"}).to_csv("b.csv")
    with pytest.raises(InputError, match="seems to hold a model's predictions"):
        counted("b.csv")


@pytest.mark.parametrize(
    "names", ["user1 user2", "l_28022026 l_01032026", "labels_1231 labels_0105", "a1 a2"]
)
def test_a_number_that_is_no_round_shows_no_order(names):
    truth = start(20, taught=0)
    for name, label in zip(names.split(), OTHER, strict=True):
        truth[:1].assign(label=label).label.to_csv(f"labels/{name}.csv")
    with pytest.raises(InputError, match="Nothing shows which is the correction"):
        counted()


@pytest.mark.parametrize(
    "columns",
    ["id prediction label", "id p_neg p_pos label", "id p_pos label", "id gibbs_error label"],
)
def test_predictions_that_do_not_say_whose_each_label_is_are_refused(predicted, columns):
    predicted.loc[70, "label"] = ""
    predicted[columns.split()].to_csv("tidy.csv", index=False)
    with pytest.raises(InputError, match="seems to hold a model's predictions"):
        counted("tidy.csv")
    predicted.drop(columns=["label", "source", "stanal_stamp"]).to_csv("plain.csv", index=False)
    with pytest.raises(InputError, match="seems to hold a model's predictions"):
        counted("plain.csv", label=("prediction",))


def test_corrections_in_predictions_count_and_their_old_copies_do_not(predicted):
    given, first = counted(), read("labels/round1.csv")
    for table, rows, path in (
        (predicted, [1, 50], "labels/p.csv"),
        (first, [0], "labels/round1.csv"),
    ):
        table.loc[rows, "label"] = table.label[rows].map(OTHER)
        table.to_csv(path, index=False)
    expected = given | {"r0": first.label[0], "r1": predicted.label[1], "r50": predicted.label[50]}
    files = ["labels/round1.csv", "labels/p.csv"]
    assert counted() == counted(*files) == counted(*files[::-1]) == expected
    predicted.drop(columns="stanal_stamp").drop(1).to_csv("labels/p.csv", index=False)
    assert counted() == expected | {"r1": given["r1"]}
    with pytest.raises(InputError, match="Nothing shows which is the correction"):
        counted(*files)


def test_evaluate_leaves_out_the_rows_of_the_fit(cli, predicted):
    assert "fitted on all 12" in cli("evaluate", "m.nc", *JOB[:2], status=1).err
    made_up(120, 0).to_csv("all.csv")
    cli("evaluate", "m.nc", "all.csv", "--out=scores.csv")
    assert set(read("scores.csv").n) == {"108"}


def test_evaluate_takes_equal_predictors_for_different_cases(cli):
    rows = pd.DataFrame({"id": range(90), "x": [*"ab"] * 45, "label": [*"pq"] * 45})
    for columns, scored in ((["id", "x", "label"], rows), (["x", "label"], rows[60:])):
        rows[columns][:60].to_csv("train.csv", index=False)
        scored[columns].to_csv("test.csv", index=False)
        cli("fit", "train.csv", "--features=columns", *QUICK, "--out=m.nc")
        assert cli("evaluate", "m.nc", "test.csv").out.splitlines()[1].endswith(",30")


@pytest.mark.parametrize(
    "name", ["corrections", "zzz", "round1 - Copy", "Copy of round1", "round1 (2)", "round1_old"]
)
def test_files_whose_names_show_no_order_may_not_disagree(cli, name):
    truth = start(20, taught=5)
    truth.label[:1].map(OTHER).to_csv(f"labels/{name}.csv")
    assert "Nothing shows which is the correction" in cli("status", *JOB, status=1).err


def test_a_later_round_or_a_later_option_corrects_but_a_backup_never_does(cli):
    truth = start(20, taught=5)
    for name in ("labels/round10.csv", "fix.csv", "round1 - Copy.csv", "labels.bak.csv"):
        truth.label[:1].map(OTHER).to_csv(name)
    assert counted()["r0"] == counted("labels/round1.csv", "fix.csv")["r0"] != truth.label["r0"]
    for backup in ("round1 - Copy.csv", "labels.bak.csv"):
        with pytest.raises(InputError, match="If one file is a backup"):
            counted("labels/round1.csv", backup)


def export(path, *annotators, times=None):
    """Label Studio's JSON. Each annotator has a letter for each of the first rows."""
    tasks = [
        {
            "data": {"stanal_id": f"r{row}"},
            "annotations": [
                {"completed_by": who, "result": [{"value": {"choices": [own[row]]}}]}
                | ({"created_at": f"2026-01-0{row + 1}", "updated_at": times} if times else {})
                for who, own in enumerate(annotators, 1)
            ],
        }
        for row in range(len(annotators[0]))
    ]
    Path(path).write_text(json.dumps(tasks))


def coders(*labels):
    source = Source((Path("pool.csv"),), tuple(map(Path, labels)), coder_per_file=True)
    return sorted(
        {coder for own in ClassProject(source).labelled.log.votes.values() for coder in own}
    )


def test_a_repeated_export_is_no_further_coder_and_undoes_no_change(cli):
    start(20, taught=0)
    export("monday.json", "abab")
    export("friday.json", "abab", "abba")
    assert coders("monday.json", "friday.json") == coders("friday.json") == ["1", "2"]
    export("friday.json", "ababa")
    assert coders("monday.json", "friday.json") == ["friday"]
    export("monday.json", "abab", times="2026-02-02")
    export("friday.json", "bbab", times="2026-02-06")
    assert len(coders("monday.json", "friday.json")) == 1
    for options in ({}, {"coder_per_file": True}):
        assert counted("friday.json", "monday.json", **options)["r0"] == "b"


@pytest.mark.parametrize("copy", ["ana - Copy", "Kopie von ana", "ana (1)", "ana_final", "old"])
def test_a_backup_is_no_coder(cli, copy):
    truth = start(60, taught=0)
    truth.label.to_csv("labels/ana.csv")
    truth.label.mask(truth.vague, "neg").to_csv("labels/ben.csv")
    truth.label[:40].to_csv(f"labels/{copy}.csv")
    assert coders("labels") == ["ana", "ben"]


@pytest.mark.parametrize(
    "pattern", ["{who}-round{n}.csv", "{who}/round{n}.csv", "round{n}/{who}.csv"]
)
def test_two_coders_in_two_rounds_are_two(cli, pattern):
    truth, paths = start(20, taught=0), []
    for who, n in [(who, n) for who in ("ana", "ben") for n in (1, 2)]:
        paths.append(Path(pattern.format(who=who, n=n)))
        paths[-1].parent.mkdir(exist_ok=True)
        truth.label[5 * n : 5 * n + 5].to_csv(paths[-1])
    assert coders(*paths) == ["ana", "ben"]


def test_a_learner_takes_the_majority_of_its_coders():
    learner = Learner(HierarchicalLogistic(), ["one", "two", "three"])
    for coder, labels in {"ana": "aab", "ben": "abb", "cy": "b"}.items():
        learner.teach(range(len(labels)), [*labels], coder=coder)
    assert learner.log.labels.tolist() == ["a", None, "b"]
    learner.teach([1], ["b"], coder="ana")
    assert learner.log.labels.tolist() == ["a", "b", "b"]


def test_a_declared_class_stays_and_a_typo_of_one_is_refused(cli):
    truth = start(100, taught=0)
    cli("select", "pool.csv", "--classes=pos,neg,fraud", "--out=labels/a.csv")
    batch = fill("labels/a.csv", truth)[1:]
    batch.to_csv("labels/a.csv")
    assert "fraud 0" in cli("fit", *JOB, "--out=m.nc").err
    for typo in ("poss", "ng", "fruad"):
        batch.assign(label=[typo, *batch.label[1:]]).to_csv("labels/a.csv")
        assert f"{typo!r} is not among the classes" in cli("status", *JOB, status=1).err
    batch.assign(label=["irrelevant", *batch.label[1:]]).to_csv("labels/a.csv")
    assert "irrelevant 1" in cli("status", *JOB, "--classes=relevant").out


def test_a_row_that_is_gone_is_not_taken_for_one_that_says_the_opposite(cli):
    texts = [
        "I would recommend this hotel to my friends.",
        "I would not recommend this hotel to my friends.",
    ]
    pd.DataFrame({"text": texts}).to_csv("pool.csv", index=False)
    cli("select", "pool.csv", "--out=b.csv")
    read("b.csv").assign(label="pos").to_csv("b.csv", index=False)
    pd.DataFrame({"text": texts[1:]}).to_csv("pool.csv", index=False)
    message = cli("status", "pool.csv", "--labels=b.csv", status=1).err
    assert "If its row is gone for good, delete this line" in message
    assert "new id" not in message


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--label=id", "900 different classes"),
        ("--domain=id", "900 different domains"),
        ("--codebook=book.csv", "2,000 classes are declared"),
    ],
)
def test_the_wrong_column_is_refused_before_any_fit(cli, monkeypatch, option, words):
    start(900)
    pd.DataFrame({"class": [f"c{n}" for n in range(2000)]}).to_csv("book.csv", index=False)
    monkeypatch.setattr(ClassModel, "read", None)
    for command in (["select"], ["status"], ["fit", "--out=m.nc"]):
        assert words in cli(*command, "pool.csv", option, status=1).err


@pytest.mark.parametrize("done", [range(6), range(14, 20), range(0, 20, 3)])
def test_only_the_sentences_that_someone_checked_count(cli, done):
    cli(*START, "--batch=20", "--out=blank.conll")
    shutil.copy("blank.conll", "done.conll")
    correct("done.conll")
    blank, checked = (
        Path(name).read_text("utf-8").split("\n\n") for name in ("blank.conll", "done.conll")
    )
    half = "\n\n".join(checked[n] if n in done else blank[n] for n in range(20))
    Path("half.conll").write_text(half, "utf-8")
    assert len(list(filter(None, learned(RAW, "half.conll")))) == len(done)
    old = "".join(n for n in half.splitlines(True) if not n.startswith(("# checked", "# stanal")))
    Path("half.conll").write_text(old, "utf-8")
    assert len(list(filter(None, learned(RAW, "half.conll")))) == (20 if done.step > 1 else 6)


@pytest.mark.parametrize("name", ["p.conll", "p.conllu", "p.tsv", "p.jsonl"])
def test_predicted_tags_neither_count_nor_undo_a_correction(cli, name):
    Path("labels").mkdir()
    cli(*START, "--out=labels/a.conll")
    correct("labels/a.conll")
    cli("fit", RAW, "--labels=labels", "--set=iter_sampling=100", "--out=m.nc")
    cli("predict", "m.nc", RAW, "--out", f"labels/{name}")
    batch = Path("labels/a.conll")
    batch.write_text(batch.read_text("utf-8").replace("-PER", "-ORG"), "utf-8")
    expected = learned(RAW, batch)
    assert learned(RAW, "labels") == expected
    assert sorted(filter(None, expected)) == sorted(read_conll(batch)[1])
    if name == "p.conll":
        lines = Path("labels/p.conll").read_text("utf-8").splitlines(keepends=True)
        kept = (line for line in lines if not line.startswith("# suggested"))
        Path("labels/p.conll").write_text("".join(kept), "utf-8")
        assert learned(RAW, "labels") == expected
    if name == "p.jsonl":  # as an earlier release wrote it
        rows = pd.read_json(f"labels/{name}", lines=True)[["id", "text", "spans"]]
        rows.to_json(f"labels/{name}", orient="records", lines=True)
        assert learned(RAW, "labels") == expected


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three rounds, with an audit, a review, and predictions that are older than a correction."""
    with chdir(path := tmp_path_factory.mktemp("job")):
        truth = start(150, taught=0)
        Path("labels/round1.csv").unlink()
        for name, *options in [
            ("round1", "--batch=15"),
            ("round2", "--audit=25"),
            ("again", "--relabel=pos", "--batch=4"),
        ]:
            run("select", *JOB, "--classes=pos,neg", *options, f"--out=labels/{name}.csv")
            fill(f"labels/{name}.csv", truth.assign(label="neg") if name == "again" else truth)
        run("fit", *JOB, "--out=m.nc")
        run("predict", "m.nc", *JOB[:2], "--out=p.csv")
        shutil.move("p.csv", "labels/predictions.csv")
        shutil.copy("labels/round1.csv", "backup.csv")
        batch = read("labels/round1.csv")
        batch.loc[batch.label.eq("neg").idxmax(), "label"] = "pos"
        batch.to_csv("labels/round1.csv", index=False)
    return path


def tidy(rng):
    """Do one thing that people do to a folder, and give the ids whose rows that deleted."""
    path = rng.choice(sorted(Path("labels").iterdir()))
    table = pd.read_excel(path, dtype=str).fillna("") if path.suffix == ".xlsx" else read(path)
    names = ["a", "zz", "final", f"{path.stem} - Copy", f"{path.stem} (1)", "round9", "round0"]
    other, kept = Path("labels", rng.choice(names)), table
    action = rng.choice(["sort", "filter", "copy", "rename", "columns", "xlsx", "backup"])
    if action in ("copy", "rename", "backup"):
        other = other.with_suffix(".csv" if action == "backup" else path.suffix)
        if not other.exists():
            (shutil.move if action == "rename" else shutil.copy)(
                "backup.csv" if action == "backup" else path, other
            )
        return set()
    if action == "sort":
        kept = table.sort_values(rng.choice(list(table)), ascending=rng.random() < 0.5)
    elif action == "filter":
        kept = table[table.label != "neg"] if rng.random() < 0.3 else table[rng.randrange(4) :]
    elif action == "columns":
        spare = [name for name in table if name not in ("id", "label")]
        if len(spare) > 3:
            kept = table.drop(columns=rng.sample(spare, 2))
    elif not path.with_suffix(".xlsx").exists():
        path.unlink() if rng.random() < 0.5 else None
        path = path.with_suffix(".xlsx")
    (kept.to_excel if path.suffix == ".xlsx" else kept.to_csv)(path, index=False)
    return set(table.id) - set(kept.id) if "predictions" not in path.name else set()


@pytest.mark.parametrize("seed", range(60))
def test_the_labels_that_count_never_change_in_silence(cli, folder, seed):
    """They stay, or the folder is refused. A row that someone deleted may lose its label."""
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    rng, deleted, before = random.Random(seed), set(), counted()
    for _ in range(4):
        deleted |= tidy(rng)
        try:
            after = counted()
        except InputError as error:
            assert "labels/" in str(error)  # noqa: PT017
            return
        assert after.keys() <= before.keys()
        assert {name for name in before if after.get(name) != before[name]} <= deleted
