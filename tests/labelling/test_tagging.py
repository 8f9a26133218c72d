"""From raw sentences to a tagger, at the command line."""

import csv
import io
import json
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import stanal
from stanal import read_conll
from stanal.files.splitting import tokenize
from stanal.labelling.pool import Source
from stanal.labelling.tasks.tags import Tags
from stanal.labelling.tasks.task import read_labelled
from stanal.tags import spans, to_iob2

EXAMPLES = Path(__file__).parents[2] / "examples"
STORED = Path(__file__).parents[1] / "models/stored"
RAW, ANSWERS, TEST = (
    EXAMPLES / f"sentences{end}" for end in (".txt", "_answers.conll", "_test.conll")
)
TRUTH = {" ".join(x): y for x, y in zip(*read_conll(ANSWERS)[:2], strict=True)}
START = ("select", RAW, "--model", "crf", "--classes", "PER,LOC,ORG")
QUICK = ("--set", "iter_sampling=8", "--set", "chains=1")
BY_MODE = ("--strategy", "maxgec-map")


def correct(name):
    tags = iter([tag for tokens in read_conll(name)[0] for tag in TRUTH[" ".join(tokens)]])
    lines = [line.split("\t") for line in Path(name).read_text("utf-8").splitlines()]
    text = "".join(f"{c[0]}\t{next(tags)}\n" if c[1:] else f"{c[0]}\n" for c in lines)
    Path(name).write_text(text, "utf-8")


def ids(name):
    return [notes["id"] for notes in read_conll(name)[2]]


def true_spans(text):
    tokens = tokenize(text)
    names = [(" ".join(tokens[a:b]), kind) for a, b, kind in spans(TRUTH[" ".join(tokens)])]
    return [[text.index(name), text.index(name) + len(name), kind] for name, kind in names]


@pytest.fixture
def first(cli):
    cli(*START, "--out", "1.conll")
    correct("1.conll")
    return Path("1.conll")


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    """Fitted in Python, on BIOES tags."""
    X = [["Ana", "Ruiz", "left", "Köln"], ["to", "Oslo"]]
    y = [["B-PER", "E-PER", "O", "S-LOC"], ["O", "S-LOC"]]
    path = tmp_path_factory.mktemp("tagger") / "model.nc"
    stanal.ChainCRF().fit(X, y).save(path)
    return path


def test_from_raw_sentences_to_a_tagger(cli, first):
    cli("select", RAW, "--labels", first, "--out", "2.conll")
    assert len({*ids(first), *ids("2.conll")}) == 20
    assert all(0 < float(notes["gibbs_error"]) <= 1 for notes in read_conll("2.conll")[2])
    correct("2.conll")
    said = cli("fit", RAW, "--labels", first, "--labels", "2.conll", *QUICK, "--out", "m.nc").err
    assert "120 sentences, 20 tagged" in said
    assert "R-hat" in said
    cli("predict", "m.nc", TEST, "--out", "tagged.conll")
    X, predicted, _ = read_conll("tagged.conll")
    assert (X, read_conll("tagged.conll", tag_column=2)[1]) == read_conll(TEST)[:2]
    table = pd.read_csv(io.StringIO(cli("evaluate", "m.nc", TEST).out))
    assert table.value[0] == round(stanal.load("m.nc").score(*read_conll(TEST)[:2]), 4) > 0.8
    assert predicted == stanal.load("m.nc").predict(X)
    assert "fitted on 20 of these 120" in cli("evaluate", "m.nc", ANSWERS).err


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
    assert cli("predict", model_file, "a.conll").out == (
        "-DOCSTART- -X- O O\n\n# note\n"
        "Ana NNP x B-PER\nRuiz NNP x I-PER\nleft VBD x O\nKöln NNP x B-LOC\n\n"
    )
    Path("a.csv").write_text("id,text\n007,to Oslo\n8,\n")
    done = cli("predict", model_file, "a.csv")
    assert done.out == "# sent_id = 007\nto\tO\nOslo\tB-LOC\n\n"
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
    said = cli("fit", *given, "--labels", "1.conll", *QUICK, "--out", "m.nc").err
    assert "no tag in 1.conll differs" in said
    assert "shared weights' part in each domain's scores: chat" in said
    assert "news,entity_f1" in cli("evaluate", "m.nc", *data).out
    assert "not seen the domain 'sentences_test'" in cli("predict", "m.nc", TEST).err


def test_a_batch_survives_a_spreadsheet(cli):
    Path("a.txt").write_text('Ana paid "007" , =1+1 @Oslo\n')
    cli("select", "a.txt", *START[2:], "--out", "1.tsv")
    with open("1.tsv", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))
    assert [row[0] for row in rows[4:-1]] == [
        "Ana",
        "paid",
        '"',
        "007",
        '"',
        ",",
        "'=1+1",
        "'@Oslo",
    ]
    rows[4][1], rows[7][0] = "b-per", "7"
    with open("1.tsv", "w", newline="", encoding="utf-16") as file:
        csv.writer(file, delimiter="\t").writerows([*row, "", ""][:2] for row in rows)
    said = cli("fit", "a.txt", *START[2:], "--labels", "1.tsv", *QUICK, "--out", "m.nc").err
    assert "1 sentences, 1 tagged" in said
    assert "some tokens differ from the data's, which are kept" in said
    assert "Ana\tB-PER" in cli("predict", "m.nc", "a.txt").out


def test_slips_in_a_batch_are_named(cli, first):
    lines = [n for n in first.read_text("utf-8").splitlines(True) if "stanal_stamp" not in n]

    def run(changed, status):
        Path("x.conll").write_text("".join(changed), "utf-8")
        return cli(*START, "--labels", "x.conll", "--strategy", "random", status=status).err

    assert "x.conll, line 4: these are not the tokens" in run([*lines[:5], *lines[6:]], 1)
    assert "x.conll, line 4: these are not the tokens" in run([*lines[:6], "\n", *lines[6:]], 1)
    assert "line 4: 'PRE' may be a typo for 'PER'" in run([*lines[:3], "A\tB-PRE\n", *lines[4:]], 0)
    assert "has other tags at" in run([*lines, *lines[:3], "A\tB-DAY\n", *lines[4:]], 1)
    assert "this sentence is not in the data" in run([*lines, "Lima\tB-LOC\n"], 0)


def learned(data, *labels, **options):
    pool = read_labelled(Tags(), Source((Path(data),), tuple(map(Path, labels)), **options))
    return pool.labels.values.tolist()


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
    Path("b.conll").write_text("".join(blocks).replace("books", "BOOKS"))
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
    written = Path("b.conllu").read_text()
    assert written.replace("|Tag=O", "").replace("|Tag=B-LOC", "") == Path("a.conllu").read_text()
    assert read_conll("b.conllu")[1] == [["O", "B-LOC"]]
    cli("predict", model_file, RAW, "--out", "c.conllu")
    assert {line.count("\t") for line in Path("c.conllu").read_text("utf-8").splitlines()} == {0, 9}


def test_a_stored_tagger_keeps_its_tokens_and_still_finds_spans(cli, model_file):
    text, stored = "We flew to Oslo. Then we left😀", STORED / "format-1/crf.nc"
    Path("a.txt").write_text(text, "utf-8")
    assert "\nOslo\tB-LOC\n.\t" in cli("predict", model_file, "a.txt").out
    old = cli("predict", stored, "a.txt", "--domain-per-file").out
    assert [line.split("\t")[0] for line in old.strip().splitlines()] == text.split()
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
        ((*START, "--features", "tfidf"), "tfidf is for classes"),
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


def test_label_studio_and_doccano_give_what_columns_do(cli, first):
    cli(*START, "--format", "label-studio", "--out", "1.json")
    cli(*START, "--format", "doccano", "--out", "1.jsonl")
    tasks = json.loads(Path("1.json").read_bytes())
    rows = list(map(json.loads, Path("1.jsonl").read_bytes().splitlines()))
    assert [t["data"]["stanal_id"] for t in tasks] == [r["stanal_id"] for r in rows] == ids(first)
    assert "holds no tags" in cli(*START, "--labels", "1.json").err
    for task, row in zip(tasks, rows, strict=True):
        row["label"] = true_spans(row["text"])
        values = [{"start": a, "end": b, "labels": [kind]} for a, b, kind in row["label"]]
        task["annotations"] = [{"result": [{"type": "labels", "value": v} for v in values]}]
    Path("1.json").write_text(json.dumps(tasks[::-1]))
    Path("1.jsonl").write_text("\n".join(map(json.dumps, rows)))
    outputs = {cli(*START, *BY_MODE, "--labels", name).out for name in (first, "1.json", "1.jsonl")}
    assert len(outputs) == 1
    for tool, name in [("label-studio", "1.json"), ("doccano", "1.jsonl")]:
        assert "would be lost" in cli(*START, "--format", tool, "--out", name, status=1).err


def test_suggestions_reach_label_studio_under_the_configurations_names(cli, first):
    again = (*START, *BY_MODE, "--labels", first)
    cli(*again, "--out", "2.conll")
    cli(*again, "--format", "label-studio", "--out", "2.json")
    labels, text = ElementTree.parse("2.xml").getroot()
    assert [label.get("value") for label in labels] == ["LOC", "ORG", "PER"]
    (X, y, _), names = read_conll("2.conll"), set()
    for task, tokens, tags in zip(json.loads(Path("2.json").read_bytes()), X, y, strict=True):
        shown = task["data"][text.get("value").removeprefix("$")]
        results = [result for each in task["predictions"] for result in each["result"]]
        assert tags == to_iob2(tags)
        assert [
            (shown[r["value"]["start"] : r["value"]["end"]], *r["value"]["labels"]) for r in results
        ] == [(" ".join(tokens[start:stop]), kind) for start, stop, kind in spans(tags)]
        names |= {(r["from_name"], r["to_name"]) for r in results}
    assert names == {(labels.get("name"), text.get("name"))}
    Path("3.xml").write_text("<data/>")
    assert (
        "would replace 3.xml"
        in cli(*again, "--format", "label-studio", "--out", "3.json", status=1).err
    )


TEXTS = ["😀  Ana Ruiz left Köln.\r\nAna Ruiz (to Oslo)\u2028", "", " =to Oslo, Oslo!"]


def test_spans_point_into_the_unchanged_text(cli, model_file):
    pd.DataFrame({"id": ["007", "b", "c"], "text": TEXTS}).to_csv("a.csv", index=False)
    Path("a.txt").write_text(f"\t{TEXTS[2]}  \n\nAna left\n")
    Path("a.conll").write_text("# sent_id = 1\n# text = (to Oslo)\n(\nto\nOslo\n)\n\nto\nOslo\n")
    found = {}
    for name in ("a.csv", "a.txt", "a.conll"):
        cli("predict", model_file, name, "--out", f"{name}.jsonl")
        found[name] = [json.loads(n) for n in Path(f"{name}.jsonl").read_text("utf-8").splitlines()]
    assert [row["id"] for row in found["a.csv"]] == ["007", "b", "c"]
    assert [row["text"] for row in found["a.csv"]] == TEXTS
    assert [row["text"] for row in found["a.txt"]] == [f"\t{TEXTS[2]}  ", "Ana left"]
    assert [row["text"] for row in found["a.conll"]] == ["(to Oslo)", "to Oslo"]
    for rows in found.values():
        expected = stanal.load(model_file).predict_spans([row["text"] for row in rows])
        for row, own in zip(rows, expected, strict=True):
            assert row["spans"] == [pytest.approx(span, abs=1e-4) for span in own]
    names = [TEXTS[0][span["start"] : span["end"]] for span in found["a.csv"][0]["spans"]]
    assert {"Köln", "Oslo"} < set(names)
    assert learned("a.txt", "a.txt.jsonl")[0][:2] == ["O", "B-LOC"]


@pytest.mark.parametrize(("tool", "name"), [("label-studio", "1.json"), ("doccano", "1.jsonl")])
def test_a_batch_for_a_tool_has_the_text_as_it_was_written(cli, tool, name):
    text = "😀  Ana Ruiz (of Orbix) flew to Oslo.\r\nThen she left."
    pd.DataFrame({"text": [text]}).to_csv("a.csv", index=False)
    for _ in range(2):  # it is known to be untouched
        cli("select", "a.csv", TEST, "--model=crf", "--format", tool, "--out", name)
    record = json.loads(Path(name).read_bytes())
    if tool == "doccano":
        units = record["text"].encode("utf-16-le")
        shown = [units[2 * a : 2 * b].decode("utf-16-le") for a, b, _ in record["label"]]
        record["label"] = [[4, 12, "PER"]]
    else:
        values = [result["value"] for result in record[0]["predictions"][0]["result"]]
        shown = [text[value["start"] : value["end"]] for value in values]
        marked = {"type": "labels", "value": {"start": 3, "end": 11, "labels": ["PER"]}}
        record[0]["annotations"] = [{"result": [marked]}]
    assert (record if tool == "doccano" else record[0]["data"])["text"] == text
    assert {"Ana Ruiz", "Oslo"} <= set(shown)
    Path(name).write_text(json.dumps(record))
    assert learned("a.csv", name) == [["O", "B-PER", "I-PER", *"O" * 12]]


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
        answers = (json.dumps(row | {"label": true_spans(row["text"])}) for row in rows)
        Path(name).write_text("\n".join(answers))
        given.append(f"--labels={name}")
        audited += [row["text"] for row in rows if "stanal_role" in row]
        if name == "2.jsonl":
            assert (
                "on 9 audit sentences that were kept out of the fit.\n" in cli("status", *given).out
            )
    assert sorted(audited) == sorted(lines)


def test_an_audit_sample_that_nobody_tagged_is_named(cli):
    cli(*START, "--audit=3", "--out=1.conll")
    Path("1.conll").write_text(
        Path("1.conll").read_text("utf-8").replace("\tO", "\tB-PER", 1), "utf-8"
    )
    assert "has been tagged, so this" in cli(*START, "--labels=1.conll").err


def test_corrected_spans_go_back_to_their_own_rows(cli, model_file):
    Path("a.csv").write_text("id,domain,text\n1,news,to Oslo\n2,chat,to Oslo\n")
    cli("predict", model_file, "a.csv", "--out=a.jsonl")
    Path("a.jsonl").write_text(Path("a.jsonl").read_text().replace("LOC", "ORG", 1))
    assert learned("a.csv", "a.jsonl") == [["O", "B-ORG"], ["O", "B-LOC"]]


def test_a_batch_with_the_first_releases_tokens_survives_a_spreadsheet(cli):
    Path("a.txt").write_text("to Oslo. Call 007\n")
    [opening, *_] = cli("select", "a.txt", *START[2:]).out.splitlines()
    Path("1.tsv").write_text(f"{opening}\nto\tO\nOslo.\tB-LOC\nCall\tO\n7\tO\n")
    assert learned("a.txt", "1.tsv") == [["O", "B-LOC", "O", "O"]]
