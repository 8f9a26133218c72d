"""From raw sentences to a tagger, at the command line."""

import csv
import io
import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import stanal
from stanal import read_conll
from tests.labelling.tagging_examples import (
    ANSWERS,
    BY_MODE,
    EXAMPLES,
    QUICK,
    RAW,
    START,
    STORED,
    TEST,
    correct,
    ids,
    learned,
    unmarked,
)


def test_from_raw_sentences_to_a_tagger(cli, first):
    cli("select", RAW, "--labels", first, "--out", "2.conll")
    assert len({*ids(first), *ids("2.conll")}) == 20
    assert all(0 < float(notes["gibbs_error"]) <= 1 for notes in read_conll("2.conll")[2])
    correct("2.conll")
    labels = "--labels", first, "--labels", "2.conll"
    said = cli("fit", RAW, *labels, *QUICK, "--out", "m.nc", "--verbose").err
    assert "120 sentences, 20 tagged" in said
    assert "R-hat" in said
    cli("predict", "m.nc", TEST, "--out", "tagged.conll")
    X, predicted, _ = read_conll("tagged.conll")
    assert (X, read_conll("tagged.conll", tag_column=2)[1]) == read_conll(TEST)[:2]
    table = pd.read_csv(io.StringIO(cli("evaluate", "m.nc", TEST).out))
    assert table.value[0] == round(stanal.load("m.nc").score(*read_conll(TEST)[:2]), 4) > 0.8
    assert predicted == stanal.load("m.nc").predict(X)
    assert (
        "fitted on 20 of these sentences, which are left out"
        in cli("evaluate", "m.nc", ANSWERS).err
    )


def test_the_order_of_the_data_and_copies_change_no_pick(cli, first):
    Path("mixed.txt").write_text("\n".join(RAW.read_text("utf-8").splitlines()[::-1] * 2), "utf-8")
    picks = [cli("select", data, "--labels", first, *BY_MODE).out for data in (RAW, "mixed.txt")]
    assert picks[0] == picks[1]


def test_per_token_picks_shorter_sentences(cli, first):
    whole, each = (
        cli("select", RAW, "--labels", first, *BY_MODE, *more).out for more in ([], ["--per-token"])
    )
    assert each.count("\t") < whole.count("\t")


def test_predictions_keep_the_columns_and_end_in_iob2(cli, model_file):
    text = "-DOCSTART- -X- O\n\n# note\nAna NNP x\nRuiz NNP x\nleft VBD x\nKöln NNP x\n"
    Path("a.conll").write_bytes(text.encode("latin-1"))
    assert unmarked(cli("predict", model_file, "a.conll").out) == (
        "-DOCSTART- -X- O O\n\n# note\n"
        "Ana NNP x B-PER\nRuiz NNP x I-PER\nleft VBD x O\nKöln NNP x B-LOC\n\n"
    )
    Path("a.csv").write_text("id,text\n007,to Oslo\n8,\n")
    done = cli("predict", model_file, "a.csv")
    assert unmarked(done.out) == "# sent_id = 007\nto\tO\nOslo\tB-LOC\n\n"
    assert "a.csv, line 3: the text is empty" in done.err


def test_domains_by_file_and_a_target(cli):
    blocks = ANSWERS.read_text("utf-8").split("\n\n")
    Path("news.conll").write_text("\n\n".join(blocks[:6]), "utf-8")
    Path("chat.txt").write_text("Hello from Oslo.\nAna says hi!\n")
    Path("mail.txt").write_text("Dear Tom,\n")
    data = ("news.conll", "chat.txt", "mail.txt")
    given = (*data, "--model", "crf", "--domain-per-file")
    cli("select", *given, "--target", "chat", *BY_MODE, "--out", "1.conll")
    assert [notes["domain"] for notes in read_conll("1.conll")[2]] == ["chat"] * 2
    Path("1.conll").write_text(Path("1.conll").read_text().replace("= no", "= Yes"))
    said = cli("fit", *given, "--labels", "1.conll", *QUICK, "--out=m.nc", "--verbose").err
    assert "shared weights' part in each domain's scores: chat" in said
    Path("news.conll").write_text("\n\n".join(blocks[6:12]), "utf-8")
    assert "news,entity_f1" in cli("evaluate", "m.nc", *data).out
    assert "not seen the domain 'sentences_test'" in cli("predict", "m.nc", TEST).err


def test_a_batch_survives_a_spreadsheet(cli):
    Path("a.txt").write_text('Ana paid "007" , =1+1 @Oslo\n')
    cli("select", "a.txt", *START[2:], "--out", "1.tsv")
    with open("1.tsv", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))
    assert [row[0] for row in rows[5:-1]] == [
        "Ana",
        "paid",
        '"',
        "007",
        '"',
        ",",
        "'=1+1",
        "'@Oslo",
    ]
    rows[5][1], rows[8][0] = "b-per", "7"
    with open("1.tsv", "w", newline="", encoding="utf-16") as file:
        csv.writer(file, delimiter="\t").writerows([*row, "", ""][:2] for row in rows)
    said = cli("fit", "a.txt", *START[2:], "--labels", "1.tsv", *QUICK, "--out", "m.nc").err
    assert "1 sentences, 1 tagged" in said
    assert "some tokens differ from the data's, which are kept" in said
    assert "Ana\tB-PER" in cli("predict", "m.nc", "a.txt").out


def test_slips_in_a_batch_are_named(cli, first):
    lines = [
        n
        for n in first.read_text("utf-8").splitlines(True)
        if not n.startswith(("# stanal", "# checked"))
    ]

    def run(changed, status):
        Path("x.conll").write_text("".join(changed), "utf-8")
        return cli(*START, "--labels", "x.conll", "--strategy", "random", status=status).err

    assert "x.conll, line 4: these are not the tokens" in run([*lines[:5], *lines[6:]], 1)
    assert "x.conll, line 4: these are not the tokens" in run([*lines[:6], "\n", *lines[6:]], 1)
    assert "line 4: 'PRE' is not among the classes, and may be a typo for 'PER'" in run(
        [*lines[:3], "A\tB-PRE\n", *lines[4:]], 1
    )
    for second, warns in [("I-ORG", True), ("I-LOC", False), ("B-ORG", False)]:
        found = run([*lines[:3], "A\tB-LOC\n", f"B\t{second}\n", *lines[5:]], 0)
        assert (f"line 5: '{second}' follows 'B-LOC'" in found) == warns
    assert "has other tags at" in run([*lines, *lines[:3], "A\tB-DAY\n", *lines[4:]], 1)
    assert "this sentence is not in the data" in run([*lines, "Lima\tB-LOC\n"], 0)


def test_options_reach_label_files_and_leave_batches_alone(cli):
    Path("a.txt").write_text("Юля шёл\nTom left\n", "cp1251")
    Path("own.conll").write_text("Юля B-PER B-NP\nшёл O B-VP\n", "cp1251")
    Path("batch.conll").write_text("Tom\tB-PER\nleft\tO\n")
    found = learned("a.txt", "own.conll", "batch.conll", tag_column=2, encoding="cp1251")
    assert found == [["B-PER", "O"]] * 2
    assert learned("a.txt", "batch.conll", tag_column=3, encoding="cp1251")[1] == ["B-PER", "O"]


@pytest.mark.parametrize(
    "files", [("ana.jsonl", "tom.jsonl"), ("tom.jsonl", "ana.jsonl"), ("a.zip",)]
)
def test_a_row_that_a_member_never_opened_replaces_no_tags(cli, files):
    Path("a.txt").write_text("Ana left\nto Oslo\nso what\n")
    marked = {"ana": [[[0, 3, "PER"]], [], []], "tom": [[], [[3, 7, "LOC"]], []]}
    with zipfile.ZipFile("a.zip", "w") as export:
        for name, labels in marked.items():
            pairs = zip(Path("a.txt").read_text().splitlines(), labels, strict=True)
            rows = [json.dumps({"text": text, "label": label}) for text, label in pairs]
            Path(f"{name}.jsonl").write_text("\n".join(rows))
            export.write(f"{name}.jsonl")
    assert learned("a.txt", *files) == [["B-PER", "O"], ["O", "B-LOC"], ["O", "O"]]


@pytest.mark.parametrize(
    "record",
    [
        {"id": "0", "tokens": ["Ana", "left"], "ner_tags": ["B-PER", "O"]},
        {"text": "Ana left", "tokens": ["Ana", "left"], "labels": [1, 0]},
        {"text": "Ana left", "spans": [{"start": 0, "end": 3, "label": "PER"}]},
        {"text": "Ana left", "ents": [{"start": 0, "end": 3, "label": "PER"}]},
        {"text": "Ana left", "label": [[0, 3, "PER"]]},
    ],
)
def test_data_may_be_json_lines_of_tokens_or_of_spans(cli, model_file, record):
    Path("a.jsonl").write_text(json.dumps(record))
    assert learned("a.jsonl", classes=("O", "B-PER")) == [["B-PER", "O"]]
    assert "\nAna\tB-PER\nleft\t" in cli("predict", model_file, "a.jsonl").out


def test_a_domain_has_one_spelling_and_all_is_not_the_total(cli):
    names = ["Books", "books", "books", "all"]
    blocks = [f"# domain = {name}\nAna\tB-PER\n{n}\tO\n\n" for n, name in enumerate(names)]
    Path("a.conll").write_text("".join(blocks))
    cli("fit", "a.conll", *QUICK, "--out", "m.nc")
    Path("b.conll").write_text("".join(blocks).replace("books", "BOOKS").replace("Ana", "Tom"))
    table = pd.read_csv(io.StringIO(cli("evaluate", "m.nc", "b.conll").out))
    assert table.n.groupby(table.domain).max().to_dict() == {
        "all": 4,
        "all (domain)": 1,
        "BOOKS": 3,
    }
    assert "not seen" not in cli("predict", "m.nc", "b.conll").err


def test_predictions_in_conllu_keep_its_lines_and_its_ten_columns(cli, model_file):
    rows = [["1-2", "toOslo"], ["1", "to"], ["1.1", "go"], ["2", "Oslo"]]
    lines = ["\t".join([*row, *"_" * 7, "SpaceAfter=No"]) for row in rows]
    Path("a.conllu").write_text("\n".join(["# sent_id = 1", *lines, "", ""]))
    cli("predict", model_file, "a.conllu", "--out", "b.conllu")
    written = unmarked(Path("b.conllu").read_text())
    assert written.replace("|Tag=O", "").replace("|Tag=B-LOC", "") == Path("a.conllu").read_text()
    assert read_conll("b.conllu")[1] == [["O", "B-LOC"]]
    cli("predict", model_file, RAW, "--out", "c.conllu")
    assert {line.count("\t") for line in Path("c.conllu").read_text("utf-8").splitlines()} == {0, 9}


def test_a_stored_tagger_keeps_its_tokens_and_still_finds_spans(cli, model_file):
    text, stored = "We flew to Oslo. Then we left😀", STORED / "format-1/crf.nc"
    Path("a.txt").write_text(text, "utf-8")
    assert "\nOslo\tB-LOC\n.\t" in cli("predict", model_file, "a.txt").out
    old = cli("predict", stored, "a.txt", "--domain-per-file").out
    assert [line.split("\t")[0] for line in unmarked(old).strip().splitlines()] == text.split()
    [found] = stanal.load(stored).predict_spans([text], ["new"])
    assert (11, 15) in [(span["start"], span["end"]) for span in found]


def test_a_stored_tagger_splits_thai_as_it_did(cli, model_file):
    Path("a.txt").write_text("ไปเชียงใหม่\n", "utf-8")
    stored = STORED / "format-1/crf.nc"
    assert cli("predict", model_file, "a.txt").out.count("\t") == 9
    assert cli("predict", stored, "a.txt", "--domain-per-file").out.count("\t") == 1


def test_too_long_a_sentence_is_refused_by_its_line(cli):
    Path("a.txt").write_text("Ana left\n" + "word " * 20_001)
    assert "line 2: this sentence has 20,001" in cli("select", "a.txt", "--model=crf", status=1).err


def test_no_output_replaces_tags(cli, first, model_file):
    before = first.read_bytes()
    shutil.copy(TEST, "gold.conll")
    for command in (START, ("predict", model_file, RAW), ("fit", ANSWERS)):
        assert "would be lost" in cli(*command, "--out", first, status=1).err
    for command in (START, ("predict", model_file, RAW)):
        assert "would be lost" in cli(*command, "--out", "gold.conll", status=1).err
    assert (first.read_bytes(), Path("gold.conll").read_bytes()) == (before, TEST.read_bytes())
    for _ in range(2):
        cli(*START, "--out", "untouched.conll")
        cli("predict", model_file, RAW, "--out", "same.conll")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*START, "--out", "a.csv"), "End the name in .conll"),
        ((*START, "--strategy", "margin"), "a strategy is one of"),
        ((*START, "--vectors", "a.npy"), "--vectors is for classes"),
        ((*START, "--features", "counts"), "counts is for classes"),
        ((*START, "--target", "x"), "is not a domain"),
        ((*START, "--domain", "genre"), "has a comment '# genre"),
        ((*START, "--labels", EXAMPLES / "answers.csv"), "is a table"),
        ((*START, "--format", "doccano"), "ends in .jsonl"),
        ((*START[:4], "--format", "doccano", "--out", "a.jsonl"), "needs entity types"),
        (("fit", RAW, "--model", "crf", "--out", "m.nc"), "Found no tags"),
        (("select", "empty.conll"), "holds no sentences"),
    ],
)
def test_mistakes_get_a_cure(cli, arguments, message):
    Path("empty.conll").touch()
    assert message in cli(*arguments, status=1).err


def test_a_batch_with_the_tokens_of_layout_1_survives_a_spreadsheet(cli):
    Path("a.txt").write_text("to Oslo. Call 007\n")
    [opening, *_] = cli("select", "a.txt", *START[2:]).out.splitlines()
    Path("1.tsv").write_text(f"{opening}\nto\tO\nOslo.\tB-LOC\nCall\tO\n7\tO\n")
    assert learned("a.txt", "1.tsv") == [["O", "B-LOC", "O", "O"]]
