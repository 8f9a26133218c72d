"""The layouts in which tools save labels all give the labels that were meant."""

import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import stanal
from stanal import InputError
from tests.project.jobs import QUICK, counted, read, shares

pytestmark = pytest.mark.usefixtures("cli")  # for its working folder
CLASSES = ["food", "price", "staff"]
SETS = [
    {"food"},
    {"staff"},
    {"price"},
    {"food", "staff"},
    {"price", "staff"},
    {"food", "price"},
] * 2
IDS = [f"r{n:02}" for n in range(len(SETS))]
POOL = pd.DataFrame({"id": IDS, "text": [f"{' and '.join(s)} {n}" for n, s in enumerate(SETS)]})
TRUTH = dict(zip(IDS, SETS, strict=True))
PLACES = [[*sorted(own), None][:2] for own in SETS]  # a first and a second class
# One coder in three is wrong on each row.
VOTES = [[CLASSES[(n + (n % 3 == coder)) % 3] for coder in range(3)] for n in range(len(IDS))]
MAJORITY = {name: CLASSES[n % 3] for n, name in enumerate(IDS)}


@pytest.fixture(params=["data", "labels"])
def given(request):
    """Read a table, either as the data or as a label file."""

    def labels(table, ending="csv", **options):
        is_data, path = request.param == "data", Path(f"table.{ending}")
        writers = {"jsonl": {"orient": "records", "lines": True}}
        getattr(table, f"to_{ending.replace('jsonl', 'json').replace('xlsx', 'excel')}")(
            path, index=False, **writers.get(ending, {})
        )
        POOL.to_csv("pool.csv", index=False)
        Path("labels").mkdir(exist_ok=True)
        return counted(data=path, **options) if is_data else counted(path, **options)

    return labels


def ticks(yes, no, name="{}"):
    columns = {name.format(c): [yes if c in own else no for own in SETS] for c in CLASSES}
    return POOL.assign(**columns), tuple(columns)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize(
    "marks", [(1, 0), (1.0, None), (True, False), ("x", None), ("Checked", "Unchecked"), ("Y", "N")]
)
def test_a_column_of_ticks_for_each_class(given, marks, ending):
    table, names = ticks(*marks)
    assert given(table, ending, label=names, multi_label=True) == TRUTH


def test_a_row_of_noes_has_no_class_and_a_blank_row_no_label(given):
    table, names = ticks("1", "0", "Topic [{}]")
    table.loc[0, list(names)], table.loc[1, list(names)], table.loc[2, list(names)] = "0", "", "99"
    found = given(table, label=names, multi_label=True, classes=tuple(CLASSES), missing=("99",))
    assert found == {name: TRUTH[name] for name in IDS[3:]} | {"r00": set()}


@pytest.mark.parametrize(("cell", "words"), [("", "is empty"), ("maybe", "is 'maybe'")])
def test_a_tick_that_is_neither_yes_nor_no_is_named(given, cell, words):
    table, names = ticks("1", "0")
    table.loc[3, "price"] = cell
    with pytest.raises(InputError, match=f"line 5: 'price' {words}"):
        given(table, label=names, multi_label=True)


@pytest.mark.parametrize(("marks", "several"), [((1, 0), False), (("ja", "nein"), True)])
def test_ticks_never_pass_for_coders(given, marks, several):
    table, names = ticks(*marks)
    with pytest.raises(InputError, match=r"may be one for each class.*--classes"):
        given(table, label=names, multi_label=several)
    found = given(table, label=names, multi_label=several, classes=tuple(map(str, marks)))
    assert len(found) == len(IDS)


def test_columns_that_make_up_one_answer(given):
    options = {f"Q{n}": [c if c in own else "" for own in SETS] for n, c in enumerate(CLASSES)}
    found = given(POOL.assign(**options)[:4], label=tuple(options), multi_label=True)
    assert found == {name: TRUTH[name] for name in IDS[:4]}
    table = POOL.join(pd.DataFrame(PLACES, columns=["first", "second"]))
    assert given(table, label=("first", "second"), multi_label=True) == TRUTH
    with pytest.raises(InputError, match="add --multi-label"):
        given(table, label=("first", "second"))


def test_a_slip_or_a_filler_does_not_make_coders_of_the_parts(given):
    table = POOL.join(pd.DataFrame(PLACES, columns=["a", "b"])).assign(c=None)
    table.loc[0, "b"], options = "food", {"label": ("a", "b", "c"), "multi_label": True}
    assert given(table.fillna("-"), **options) == TRUTH
    table.loc[0, "b"] = None
    with pytest.raises(InputError, match="add --missing 0"):
        given(table.fillna("0"), **options)
    assert given(table.fillna("0"), missing=("0",), **options) == TRUTH


@pytest.mark.parametrize("name", ["t/{}", "Answer.{}.on", "t (choice={})", "T___{}"])
def test_a_column_of_ticks_is_the_declared_class_in_its_name(given, name):
    table, names = ticks("1", "NA", name)
    options = {"label": names, "multi_label": True, "classes": tuple(CLASSES)}
    with pytest.raises(InputError, match="name it with --missing"):
        given(table, **options)
    assert given(table, missing=("NA",), **options) == TRUTH


def test_a_surveys_options_are_named_in_a_second_row_of_the_header():
    Path("survey.csv").write_text(
        "id,text,Topics,,When\n,,Food,Staff,\n1,a,Food,Staff,now\n2,b,,Staff,\n"
    )
    Path("labels").mkdir()
    found = counted(data="survey.csv", label=("Topics: Food", "Topics: Staff"), multi_label=True)
    assert found == {"1": {"Food", "Staff"}, "2": {"Staff"}}


def test_a_column_for_each_coder(given):
    names = ("ana", "ben", "cy")
    table = POOL.join(pd.DataFrame(VOTES, columns=names))
    assert given(table, label=names) == MAJORITY
    bits = [0, 1] * 6
    binary = POOL.assign(ana=bits, ben=[1, *bits[1:]], cy=[*bits[:-1], 0])
    assert list(given(binary, label=names).values()) == list(map(str, bits))
    sets = ["|".join(own) for own in SETS]
    table = POOL.assign(ana=sets, ben=["price", *sets[1:]], cy=[*sets[:-1], ""])
    assert given(table, label=names, multi_label=True) == TRUTH
    with pytest.raises(InputError, match="has no column 'anna'"):
        given(table, label=("anna", "ben"))


def test_coders_who_mostly_find_no_class_are_no_ticks(given):
    cells = ["food|staff", "food", *"-" * 10]
    found = given(POOL.assign(ana=cells, ben=cells), label=("ana", "ben"), multi_label=True)
    assert list(found.values()) == [{"food", "staff"}, {"food"}, *[set()] * 10]


def test_coders_columns_serve_the_whole_job(cli):
    table = POOL.join(pd.DataFrame(VOTES, columns=["ana", "ben", "cy"]))
    table.loc[10:, ["ana", "ben", "cy"]] = "NA"
    table.to_csv("data.csv", index=False)
    cli("init", "data.csv", "--label=ana", "--label=ben", "--label=cy", "--missing=NA", *QUICK)
    assert "alpha" in cli("status").out
    assert "10 rows are to be looked at again" in cli("select", "--conflicts").err
    cli("select", "--keep", "--out=b.csv")
    batch = read("b.csv").sort_values("id")
    assert set(batch.ana) == {""}
    batch.assign(label=["price", ""], ben=["", "staff"]).to_csv("b.csv", index=False)
    assert (
        shares(cli("shares", "--labels=b.csv", "--votes=majority")).share.round(3).tolist()
        == [0.333] * 3
    )
    cli("fit", "--out=m.nc")
    table.assign(text=table.text + " too").to_csv("new.csv", index=False)
    assert ",10\r\n" in cli("evaluate", "m.nc", "new.csv", "--config=").out


def test_a_class_with_no_tick_yet_is_a_class(cli):
    table, names = ticks(1, 0)
    table.assign(noise=0).to_csv("data.csv", index=False)
    labels = [f"--label={name}" for name in (*names, "noise")]
    cli("fit", "data.csv", "--multi-label", *labels, *QUICK, "--out=m.nc")
    assert stanal.load("m.nc").classes_.tolist() == ["food", "noise", "price", "staff"]


def test_a_row_for_each_class(given):
    table = POOL.assign(label=list(map(sorted, SETS))).explode("label")
    assert given(table.sample(frac=1, random_state=0), multi_label=True) == TRUTH
    with pytest.raises(InputError, match="If the text has both, add --multi-label"):
        given(table)


def test_a_row_for_each_class_needs_no_ids():
    table = POOL.assign(label=list(map(sorted, SETS))).explode("label")
    table.drop(columns="id").to_csv("pool.csv", index=False)
    Path("labels").mkdir()
    assert sorted(map(sorted, counted(multi_label=True).values())) == sorted(map(sorted, SETS))


def test_a_row_for_every_class_of_every_text_is_refused(given):
    table, names = ticks(1, 0)
    with pytest.raises(InputError, match="keep only those rows"):
        given(table.melt(["id", "text"], list(names), "label"), multi_label=True)


def test_work_that_mechanical_turk_rejected_does_not_count(given):
    table = POOL[:2].assign(label="food", AssignmentStatus=["Approved", "Rejected"])
    assert given(table) == {"r00": "food"}


def test_a_lone_draft_is_no_answer(given):
    states = [["submitted"], ["draft"]]
    table = POOL[:2].assign(**{"q": [["a"]] * 2, "q.users": [["ana"]] * 2, "q.status": states})
    assert given(table, "jsonl", label=("q",)) == {"r00": "a"}


@pytest.mark.parametrize("cells", [[[0.0, 0.2, 0.8], [1.0, 0.0, 0.0]], [[3, 0, 0], [0, 0, 3]]])
def test_a_number_for_each_class_is_no_vote(given, cells):
    for classes in [(), ("0", "1", "3")]:
        with pytest.raises(InputError, match=r"Write the(ir)? names"):
            given(POOL[:2].assign(label=cells), "jsonl", classes=classes)
    votes = POOL[:2].assign(label=[[0, 1, 1], [0, 0, 0]])
    assert given(votes, "jsonl", classes=("0", "1")) == {"r00": "1", "r01": "0"}


def test_a_mark_that_joins_classes_in_one_cell_is_no_part_of_a_name_in_another(given):
    cells = ["a", "b", "a;b", "c;d"]
    assert given(POOL[:4].assign(label=cells), multi_label=True)["r03"] == {"c", "d"}
    with pytest.raises(InputError, match="'c,d' seems to be several classes"):
        given(POOL[:4].assign(label=[cell.replace(";", ",") for cell in cells]), multi_label=True)


def test_coders_rows_never_pass_for_a_row_for_each_class(given):
    with pytest.raises(InputError, match="name their column with --coder"):
        given(POOL.assign(label=VOTES).explode("label"), multi_label=True)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_lists_of_coders_answers(given, ending):
    users = [["ana", "ben", "cy"]] * len(IDS)
    assert given(POOL.assign(label=VOTES), ending) == MAJORITY
    assert given(POOL.assign(label=VOTES, by=users), ending, coder="by") == MAJORITY
    sets = [[sorted(own), ["price"], sorted(own)] for own in SETS]
    assert given(POOL.assign(label=sets, by=users), ending, coder="by", multi_label=True) == TRUTH
    with pytest.raises(InputError, match="seem to be several coders' answers"):
        given(POOL.assign(label=VOTES), ending, multi_label=True)
    with pytest.raises(InputError, match="has 3 answers but 2 coders"):
        given(POOL.assign(label=VOTES, by=[["ana", "ben"]] * len(IDS)), ending, coder="by")


def test_only_submitted_answers_count(given):
    votes, states = [[*own, "noise", "noise"] for own in VOTES], ["submitted"] * 3 + ["draft"] * 2
    flat = {"q.responses": votes, "q.responses.users": [[*"abcde"]] * len(IDS)}
    flat["q.responses.status"] = [states] * len(IDS)
    assert given(POOL.assign(**flat), "jsonl", label=("q.responses",)) == MAJORITY
    nested = [
        [{"user": n, "value": name, "status": states[n]} for n, name in enumerate(own)]
        for own in votes
    ]
    assert given(POOL.assign(q=nested), "jsonl", label=("q.value",), coder="q.user") == MAJORITY


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize(
    "write", [list, np.array, lambda bits: np.array(bits, float), lambda b: "|".join(map(str, b))]
)
def test_lists_of_zeros_and_ones_are_refused(given, write, several):
    cells = [write([int(name in own) for name in CLASSES]) for own in SETS]
    with pytest.raises(InputError, match=r"line 2: .* is a list of zeros and ones"):
        given(POOL.assign(label=cells), multi_label=several)


WRITERS = {
    "json": json.dumps,
    "python": repr,
    "tuple": lambda names: repr(tuple(names)),
    "set": lambda names: repr(set(names)),
    "numpy": lambda names: np.array2string(np.array(names), max_line_width=12),
    "array": lambda names: repr(np.array(names, dtype=object)),
    "scalars": lambda names: repr(list(np.array(names))),
    "r": lambda names: (
        f"c({json.dumps(names, ensure_ascii=False)[1:-1]})" if names else "character(0)"
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_list_that_a_program_wrote_out_has_its_own_items(given, writer):
    rng = random.Random(writer)
    names = ["a b", "it's", 'so "good"', "x, y", "é😀", "(none)", "[1]", "a\\b", "1;2", "c:d"]
    sets = [rng.sample(names, n % 4) for n in range(len(IDS))]
    found = given(POOL.assign(label=list(map(WRITERS[writer], sets))), multi_label=True)
    assert found == dict(zip(IDS, map(set, sets), strict=True))


@pytest.mark.parametrize(
    ("start", "mark", "end"),
    [
        ("", ";", ";"),
        ("", "; ", ""),
        ("", ", ", ""),
        ("", "\n", ""),
        ("[", ", ", "]"),
        ("{", ",", "}"),
    ],
)
def test_classes_joined_by_other_marks(given, start, mark, end):
    table = POOL.assign(label=[start + mark.join(sorted(own)) + end for own in SETS])
    assert given(table, multi_label=True) == TRUTH
    if start != "{":
        with pytest.raises(InputError, match="add --multi-label"):
            given(table)


@pytest.mark.parametrize("mark", ["/", " + ", " & ", "#", " "])
def test_a_mark_that_may_be_part_of_a_name_needs_the_classes(given, mark):
    cells = [mark.join(sorted(own)) for own in SETS]
    with pytest.raises(InputError, match=r"seems to be several classes.*--classes"):
        given(POOL.assign(label=cells), multi_label=True)
    assert given(POOL.assign(label=cells), multi_label=True, classes=tuple(CLASSES)) == TRUTH
    whole = given(POOL.assign(label=cells), multi_label=True, classes=tuple(cells))
    assert list(whole.values()) == [{cell} for cell in cells]


def test_numbers_in_one_cell(given):
    for cells in (["3,0", "3", "0", "10,3", "10"], ["[3 0]", "[3]", "[0]", "[10  3]", "[10]"]):
        found = given(POOL[:5].assign(label=cells), multi_label=True)
        assert list(map(sorted, found.values())) == [["0", "3"], ["3"], ["0"], ["10", "3"], ["10"]]


def test_a_declared_class_may_hold_the_mark(given):
    cells = ["Food, drink, Staff (front, back)", "Food, drink", "Price, Food, drink"]
    classes = ("Food, drink", "Staff (front, back)", "Price")
    found = given(POOL[:3].assign(label=cells), multi_label=True, classes=classes)
    assert list(found.values()) == [{*classes[:2]}, {classes[0]}, {*classes[::2]}]


@pytest.mark.parametrize(
    "names",
    [
        ["Yes", "Yes, in part", "No"],
        ["Sci/Tech", "R&D", "C#", "C", "C++", "not relevant", "relevant"],
        ["FOOD#PRICE", "FOOD#TASTE", "DRINK#PRICE", "DRINK#TASTE"],
        ["$1,000-$5,000", "$5,000-$9,000", "[0, 5]", "(5, 10]", "[other]"],
        ["-1", "1"],
        ["-2", "-1", "0", "1", "2"],
        ["+", "-", "?"],
        ["12", "64", "98", "99", "none"],
        ["1", "1.000", "01", "10", "010"],
    ],
)
def test_classes_with_one_reading_need_no_option(given, names):
    assert list(given(POOL[: len(names)].assign(label=names)).values()) == names


@pytest.mark.parametrize(
    "code", ["NA", "n/a", "nan", "<NA>", "NULL", ".", "-1", "99", "-9", "#N/A", "#DIV/0!"]
)
def test_what_may_be_no_answer_is_refused_until_the_user_decides(given, code):
    table = POOL[:3].assign(label=["0", "1", code])
    with pytest.raises(InputError, match=r"line 4: .*--missing.*--classes"):
        given(table)
    assert list(given(table, missing=(code,)).values()) == ["0", "1"]
    assert list(given(table, classes=(code,)).values()) == ["0", "1", code]


@pytest.mark.parametrize(
    "options",
    [
        "--missing 98 --missing 99",
        "--missing 98,99 --classes 1,2,98,99",
        "--set missing_label=98,99",
        "--set missing_label=98 --set missing_label=99",
        "--set missing_label=98 --missing 99.0",
    ],
)
def test_several_codes_for_no_answer(cli, options):
    POOL.assign(label=[1, 2, 98, 99] * 3).to_csv("data.csv", index=False)
    cli("fit", "data.csv", *options.split(), *QUICK, "--out=m.nc")
    assert stanal.load("m.nc").classes_.tolist() == ["1", "2"]
    assert "--missing 99" in cli("select", "data.csv", "--missing=98", status=1).err


def test_a_study_takes_a_declared_class_that_looks_like_no_answer(cli):
    pd.concat([POOL] * 4).drop(columns="id").assign(
        text=[f"word{n % 2} text {n}" for n in range(48)], label=["NA", "EU"] * 24
    ).to_csv("data.csv", index=False)
    study = ["study", "active", "data.csv", "--budget=14", "--repeats=1", "--strategy=random"]
    assert "--classes" in cli(*study, "--out=s", status=1).err
    cli(*study, "--classes=NA,EU", "--jobs=1", *QUICK, "--out=s")


def test_zeros_that_a_spreadsheet_took_make_no_new_class():
    POOL.assign(label=["01", "02", *[""] * 10]).to_csv("pool.csv", index=False)
    Path("saved.csv").write_text("id,label\nr00,1\nr02,2\n")
    with pytest.raises(InputError, match=r"zeros that a spreadsheet has changed"):
        counted("saved.csv")
    assert counted("saved.csv", classes=("01", "02")) == {"r00": "01", "r01": "02", "r02": "02"}
    assert counted("saved.csv", classes=("01", "02", "1", "2"))["r00"] == "1"


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_task_that_nobody_opened_is_no_answer(given, ending):
    table = POOL[:4].assign(annotation_id=[1, 2, None, None], label=["food", None, None, "staff"])
    assert given(table, ending, multi_label=True) == {"r00": {"food"}, "r01": set()}
    assert given(table, ending) == {"r00": "food"}
    assert not given(table[2:].drop(columns="label"), ending, multi_label=True)


def test_any_class_comes_back_from_label_studio(cli):
    """It reads $name in a value as a variable, and exports a choice's alias if it has one."""
    names = [
        "$50-$100",
        "$text",
        "US$",
        "['a']",
        "NA",
        "010",
        "10",
        "a;b",
        "=x",
        "é, 😀",
        '{"a": 1}',
    ]
    POOL.to_csv("pool.csv", index=False)
    pd.DataFrame({"class": names}).to_json("book.jsonl", orient="records", lines=True)
    select = ["select", "pool.csv", "--codebook=book.jsonl", "--batch=11", "--strategy=random"]
    cli(*select, "--format=label-studio", "--out=t.json")
    choices = list(ElementTree.parse("t.xml").iter("Choice"))
    assert not any(re.search(r"\$[\w\[\].{}]", choice.get("value")) for choice in choices)
    exported = [choice.get("alias") or choice.get("value") for choice in choices]
    rows = pd.DataFrame(task["data"] for task in json.loads(Path("t.json").read_text()))
    rows.assign(label=exported, annotation_id=1).to_csv("export.csv", index=False)
    assert sorted(counted("export.csv").values()) == sorted(names)
    sets = counted("export.csv", multi_label=True).values()
    assert sorted(map(list, sets)) == [[name] for name in sorted(names)]


def test_a_stray_file_in_the_folder_is_to_be_moved_out():
    POOL.to_csv("pool.csv", index=False)
    Path("labels").mkdir()
    Path("labels/notes.txt").write_text("Ask about the second class.\n")
    with pytest.raises(InputError, match=r"notes\.txt.*move it out of labels"):
        counted()
