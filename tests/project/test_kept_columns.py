"""With --keep, a column comes back as it went in."""

import re
import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from stanal.features.text import content_id
from stanal.formats.cells import as_text
from tests.project.jobs import counted, read

SELECT = ("--classes=a,b", "--strategy=random", "--keep")
FORMATS = [
    (2494, "00000", "02494"),
    (2494, "[$-409]00000_ ", "02494"),
    (123456, "00000", "123456"),
    (-7, "000", "-007"),
    (24941234, "00000\\-0000", "02494-1234"),
    (301234, '"0"0', "0301234"),
    (7.5, "000.00", "007.5"),
    (0.25, "0%", "0.25"),
    (date(2024, 5, 6), "dd/mm/yyyy", "2024-05-06"),
    (datetime(2024, 5, 6, 7, 8), "dd/mm/yyyy", "2024-05-06 07:08:00"),
]


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book, book.active


def edited(path, change):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, text in parts.items():
            book.writestr(name, change(text))


def test_a_workbooks_numbers_and_dates_keep_their_looks(cli):
    names = [f"c{n}" for n in range(len(FORMATS))]
    book, sheet = workbook(["text", *names], ["Fine", *(value for value, _, _ in FORMATS)])
    for cell, (_, number_format, _) in zip(sheet[2][1:], FORMATS, strict=True):
        cell.number_format = number_format
    book.save("data.xlsx")
    for ending in ("xlsx", "csv", "jsonl", "parquet"):
        cli("select", "data.xlsx", *SELECT, f"--out=b.{ending}")
    assert read("b.csv").loc[0, names].tolist() == [shown for _, _, shown in FORMATS]
    back = dict(zip(*openpyxl.load_workbook("b.xlsx").active.rows, strict=True))
    before = openpyxl.load_workbook("data.xlsx").active[2][1:]
    assert [(c.value, c.number_format) for name, c in back.items() if name.value in names] == [
        (cell.value, cell.number_format) for cell in before
    ]
    assert '"c0": "02494"' in Path("b.jsonl").read_text()
    typed = pd.read_parquet("b.parquet").loc[0, ["c0", "c7", "c8"]]
    assert typed.tolist() == ["02494", 0.25, datetime(2024, 5, 6)]


@pytest.mark.parametrize(
    "cell", ["-4,50", "-2%", "-1.234,56", "-1,234.5", "-1e-05", "-.5", "-$4.50", "-4,50 €", "+3 kg"]
)
def test_a_signed_number_is_no_formula(cell):
    assert as_text(cell) == cell


@pytest.mark.parametrize(
    "cell", ["-1+1", "-2-A1", "-A1", "-1*SUM(A1)", "+1|x!A1", "-1 abs(1)", "=-4", "\t-4", "-4\n=1"]
)
def test_a_formula_that_starts_like_a_number_is_disarmed(cell):
    assert as_text(cell) == f"'{cell}"


@pytest.mark.parametrize("stored", ["", "0"])
def test_formulas_that_were_never_computed_are_not_lost(cli, stored):
    """openpyxl stores no value for a formula, and XlsxWriter a zero."""
    rows = [
        ["id", "text", "area"],
        [1, "=> R2D2 is fine", "=A2*2"],
        [2, "poor", "=A3*2"],
        [None, None, "=A4"],
    ]
    workbook(*rows)[0].save("data.xlsx")
    edited("data.xlsx", lambda text: re.sub(r"</f><v ?(/>|></v>)", f"</f><v>{stored}</v>", text))
    assert "'area' were never computed" in cli("select", "data.xlsx", *SELECT, "--out=b.csv").err
    batch = read("b.csv").sort_values("id")
    assert batch[["text", "area"]].values.tolist() == [
        ["'=> R2D2 is fine", "'=A2*2"],
        ["poor", "'=A3*2"],
    ]
    for option in ("--domain=area", "--label=area", "--features=columns"):
        said = cli("select", "data.xlsx", option, status=1).err
        assert "row 2: the formula in 'area' was never computed" in said


def test_a_computed_formula_is_its_value_even_if_that_is_empty_or_zero(cli):
    workbook(["text", "label", "n"], ["fine", "=C2", "=A2"])[0].save("data.xlsx")

    def computed(text):
        text = text.replace('<c r="B2">', '<c r="B2" t="str">').replace(' fullCalcOnLoad="1"', "")
        return re.sub(r"A2</f><v ?(/>|></v>)", "A2</f><v>0</v>", text)

    edited("data.xlsx", computed)
    assert "0 labelled" in cli("select", "data.xlsx", *SELECT, "--out=b.csv").err
    assert read("b.csv").n.tolist() == ["0"]


def test_a_cell_that_is_merged_down_is_in_each_of_its_rows(cli):
    rows = [["Visits"], ["domain", "text", "shop"], ["north", "a", 7], [None, "b"], ["south", "c"]]
    book, sheet = workbook(*rows, [None, "d"])
    for cells in ("A1:C1", "A3:A4", "C3:C5", "A5:A9"):
        sheet.merge_cells(cells)
    book.save("data.xlsx")
    cli("select", "data.xlsx", *SELECT, "--out=b.csv")
    back = read("b.csv").sort_values("text")
    assert back.domain.tolist() == ["north", "north", "south", "south"]
    assert back.shop.tolist() == ["7", "7", "7", ""]
    # An earlier release made this row's id with no domain.
    Path("old.csv").write_text(f"id,label\n{content_id(['(none)'], 'b')},a\n")
    assert counted("old.csv", data="data.xlsx") == {content_id(["north"], "b"): "a"}


def test_a_padded_id_keeps_its_zeros_and_its_old_labels(cli):
    book, sheet = workbook(["id", "text"], [7, "fine"])
    sheet["A2"].number_format = "000"
    book.save("data.xlsx")
    Path("old.csv").write_text("id,label\n7,a\n")
    assert counted("old.csv", data="data.xlsx") == {"007": "a"}


def test_lists_stay_lists_in_parquet(cli):
    pd.DataFrame({"text": [*"abc"], "tags": [["a"], [], ["a", "b"]]}).to_parquet("data.parquet")
    cli("select", "data.parquet", *SELECT, "--out=b.parquet")
    back = pd.read_parquet("b.parquet").sort_values("text")
    assert list(map(list, back.tags)) == [["a"], [], ["a", "b"]]


def test_an_index_that_pandas_keeps_in_the_metadata_is_a_column(cli):
    table = pd.DataFrame(
        {"text": [*"abca"], "x": [1.0, 2.0, None, 4.0]}, pd.RangeIndex(101, 105, name="id")
    )
    table.to_parquet("data.parquet")
    cli("select", "data.parquet", *SELECT, "--out=b.parquet")
    back = pd.read_parquet("b.parquet").sort_values("id")
    assert back.id.tolist() in ([101, 102, 103], [102, 103, 104])  # a batch has no text twice
    assert back.x.dtype.kind == "f"
    # An earlier release did not see the index, and made ids from the texts.
    Path("old.csv").write_text(f"id,label\n{content_id([], 'a')}-2,a\n")
    assert counted("old.csv", data="data.parquet") == {"104": "a"}
