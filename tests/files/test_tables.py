import csv
import gzip
import io
import json
import random

import openpyxl
import pandas as pd
import pytest

from stanal import InputError
from stanal.files.output import from_text, write_table
from stanal.files.tables import read_table

HEADER = ["id", "text", "label"]
ROWS = [
    ["007", 'café, "so" good; yes', "NA"],
    ["8", "two\nlines\tand a tab", "0"],
    ["1.0", "=1+1", "-1"],
    ["x", "null", ""],
]


def delimited(delimiter=",", end="\n", rows=(HEADER, *ROWS)):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue().replace("\n", end)


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, HEADER, **options).cells


OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
SAVED = {
    "plain.csv": delimited(),
    "semicolons.csv": delimited(";", "\r\n"),
    "tabs.csv": delimited("\t", "\r"),
    "tabs.tsv": delimited("\t"),
    "mark.csv": delimited().encode("utf-8-sig"),
    "unicode.txt": delimited("\t", "\r\n").encode("utf-16"),
    "windows.csv": delimited().encode("cp1252"),
    "title.csv": "Reviews, May\n\n,,\n" + delimited() + ",,\n\n",
    "excel.csv": "sep=;\n" + delimited(";"),
    "capitals.CSV": delimited(rows=[[" ID", "Text", "LABEL "], *ROWS]),
    "padded.csv": delimited(rows=[[*row, "", ""] for row in (HEADER, *ROWS)]),
    "export.csv": delimited().replace("null", "null\0"),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "lines.jsonl": "\n\n".join(map(json.dumps, OBJECTS)),
    "array.json": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved(tmp_path, name):
    cells = read(tmp_path, name, SAVED[name])
    assert cells.columns.str.lower().tolist() == HEADER
    assert cells.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl", "a.json", "a.xlsx", "a.parquet"])
def test_what_is_written_reads_back(tmp_path, name):
    rows = [*ROWS, ["-a", "@SUM(A1)", "+x"], ["'=b", " =cmd", "'"]]
    write_table(pd.DataFrame(rows, columns=HEADER), tmp_path / name)
    cells = read_table(tmp_path / name).cells
    assert (cells.map(from_text) if "sv" in name else cells).to_numpy().tolist() == rows


def test_formulas_stay_text_and_a_workbook_offers_the_classes(tmp_path):
    table = pd.DataFrame({"text": ["=1+1", "+a", "-b", "@c", "\t=d"], "label": ""})
    write_table(table, tmp_path / "a.csv")
    assert pd.read_csv(tmp_path / "a.csv").text.str.startswith("'").all()
    write_table(table, tmp_path / "a.xlsx", ["=yes", "no, never"])
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert {cell.data_type for sheet in book for cell in sheet["A"]} == {"s"}
    [menu] = book.active.data_validations.dataValidation
    assert (menu.formula1, str(menu.sqref)) == ("classes!$A$1:$A$2", "B2:B6")
    assert [cell.value for cell in book["classes"]["A"]] == ["=yes", "no, never"]


def test_stray_quotes_swallow_no_rows(tmp_path):
    texts = ['"an open quote', 'a 5" disk', "next\x85line", 'a closed quote"']
    content = "".join(f"{text}\t1\n" for text in texts)
    assert read(tmp_path, "a.txt", content, columns=["text", "label"]).text.tolist() == texts


@pytest.mark.parametrize(
    ("content", "rows", "words"),
    [
        ('id,text,label\n1,"Great,pos\n2,dull,neg\n3,12",pos\n', 1, "lines 2 to 4: quotes"),
        ('text\n"one\ntwo"\nthree\n', 2, "lines 2 to 3: quotes"),
        ("id,text,label\n1,a,x\n2,b,x\n3,first\nsecond,x\n", 4, "line 4: the last cell"),
        ("Reviews\nid,text\n1,a\n", 1, "line 2: this is taken as the header"),
        (",text\n0,hello\n1,Text\n2,more\n", 3, ""),
        (delimited(), 4, ""),
    ],
)
def test_a_likely_slip_is_named(tmp_path, capsys, content, rows, words):
    assert len(read(tmp_path, "a.csv", content)) == rows
    message = capsys.readouterr().err
    assert words in message if words else not message


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "id,text\n1,a\n2,b,c\n", "line 3: expected 2 cells"),
        ("a.csv", "text\né".encode() + b"\n\xff", "line 3: not valid UTF-8"),
        ("a.csv", "id,text\n".encode("utf-16-le"), "UTF-16 without"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n3\n', "line 2: expected an object"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.csv.gz", gzip.compress(b"text\na\n", mtime=0)[:-5], "cut-off"),
        ("a.xlsx", "id,text\n", "not a whole .xlsx"),
        ("a.parquet", "id,text\n", "not a whole Parquet"),
        ("a.xls", "", "Save it as .xlsx"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, words):
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        read(tmp_path, name, content)


def test_a_stray_byte_spoils_no_other_in_windows_1252(tmp_path):
    table = read(tmp_path, "a.csv", b"text\nit\x92s \x8010\nx\x9d\n")
    assert table["text"].tolist() == ["it\u2019s \u20ac10", "x\ufffd"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_too_large_a_file_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr("stanal.files.text.MOST_BYTES", 1000)
    with pytest.raises(InputError, match="Split it"):
        read(tmp_path, "a.csv", pack(b"text\n" + b"a\n" * 1000))


def test_any_well_formed_table_reads_back_whole(tmp_path):
    rng = random.Random(0)
    pieces = ["a", "b c", '"', ",", ";", "\t", "\n", "|", "é", "'", "\\", "\x85", "\u2028", "#"]
    for _ in range(400):
        rows = [
            [f"r{n}", "x" + "".join(rng.choices(pieces, k=rng.randrange(5))), rng.choice(["", "y"])]
            for n in range(rng.randrange(1, 5))
        ]
        content = delimited(rng.choice(",;\t"), rng.choice(["\n", "\r\n"]), [HEADER, *rows])
        assert read(tmp_path, "a.csv", content).to_numpy().tolist() == rows, content
