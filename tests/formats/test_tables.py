import csv
import gzip
import io
import json
import random
import zipfile

import openpyxl
import pandas as pd
import pytest

from stanal import InputError
from stanal.formats.cells import from_text
from stanal.formats.output import write_table
from stanal.formats.tables import read_table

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


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, HEADER, needed="text", **options).cells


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
    "columns.json": pd.DataFrame(OBJECTS).to_json(),
    "lists.json": json.dumps(pd.DataFrame(OBJECTS).to_dict("list")),
    "wrapped.json": json.dumps({"id": 1, "rows": OBJECTS, "more": {"users": [{"id": 2}]}}),
    "nested.json": json.dumps({"data": {"items": OBJECTS}, "count": 4}),
    "table.json": pd.DataFrame(OBJECTS).to_json(orient="table", index=False),
    "joined.csv": delimited(rows=[HEADER, *ROWS[:2]])
    + "\ufeff"
    + delimited(rows=[HEADER, *ROWS[2:]]),
    "survey.csv": delimited(
        rows=[HEADER, ["Response ID", "Why?", "View"], ['{"ImportId":"Q"}'] * 3, *ROWS]
    ),
    "wide title.csv": "Exported,2024-05-01,by Ana\n" + delimited(),
    "qualtrics.tsv": delimited("\t", rows=[HEADER, ["ResponseID", "Why?", "View"], *ROWS]),
    "export.zip": zipped({"all/admin.jsonl": json.dumps(OBJECTS), "__MACOSX/._admin.jsonl": ""}),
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
    write_table(table, tmp_path / "a.xlsx", {"=yes": "", "no, never": ""})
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
        ('text\n"one\ntwo"\na 5" disk\n', 2, "lines 2 to 3: quotes"),
        ('text,label\n"Great,pos\n12",neg\nfine,pos\ndull,neg\n', 3, "lines 2 to 3: quotes"),
        ('text\n"one\ntwo"\nthree\n', 2, ""),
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
        ("a.csv", "id,text\n".encode("utf-16-le"), "UTF-16 without"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n3\n', "line 2: expected an object"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.csv.gz", gzip.compress(b"text\na\n", mtime=0)[:-5], "cut-off"),
        ("a.xlsx", "id,text\n", "not a whole .xlsx"),
        ("a.csv", "id,text\n1,a\ntext,id\nb,2\n", "line 3: this is the header again"),
        ("a.json", '{"columns": ["text"], "index": [0, 1], "data": [["a"], ["b"]]}', "records"),
        ("a.json", '{"0": {"text": "a"}, "1": {"text": "b"}}', "records"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "'train', 'test'"),
        ("a.csv", "id,text,a,b,c\n1,x,,,\n2,cut in\ntwo,a,b,c\n", "line 3: expected 5 cells"),
        ("a.ann", "#1\tAnnotatorNotes T1\tsure\nT1\tPER 0 3\tAna\n", "brat.*anntoconll"),
        ("a.tsv", "#FORMAT=WebAnno TSV 3.3\n", "WebAnno TSV.*CoNLL 2002"),
        ("a.bib", "% mine\n@Article{a,\n title = {Kettles}}\n", "BibTeX"),
        ("a.csv", "PK\x03\x04", "End its name in .zip or .xlsx"),
        ("a.zip", "PK\x03\x04", "damaged or locked zip"),
        ("a.parquet", "id,text\n", "not a whole Parquet"),
        ("a.xls", "", "Save it as .xlsx"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, words):
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        read(tmp_path, name, content)


def test_a_file_in_neither_usual_encoding_is_refused(tmp_path):
    with pytest.raises(InputError, match="Name it with --encoding"):
        read(tmp_path, "a.csv", b"text\nit\x92s \x8010\nx\x9d\n")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_too_large_a_file_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr("stanal.formats.text.MOST_BYTES", 1000)
    with pytest.raises(InputError, match="Split it"):
        read(tmp_path, "a.csv", pack(b"text\n" + b"a\n" * 1000))


def test_a_file_from_a_csv_writer_reads_back_whole_with_no_warning(tmp_path, capsys):
    rng = random.Random(0)
    pieces = ["a", "b c", *"\",;\t|é'\\\x85\u2028#", *"\n" * 4, "text", "id", "12"]
    for _ in range(1500):
        header = rng.choice([HEADER, ["id", "text"], ["text", "label"], ["text"]])
        cells = [
            {
                "id": f"r{n}",
                "text": "x" + "".join(rng.choices(pieces, k=rng.randrange(7))),
                "label": rng.choice(["", "y"]),
            }
            for n in range(rng.randrange(1, 5))
        ]
        name, delimiter = rng.choice([("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
        content = pd.DataFrame(cells)[header].to_csv(
            sep=delimiter,
            index=False,
            lineterminator=rng.choice(["\n", "\r\n"]),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        )
        rows = [[row[column] for column in header] for row in cells]
        assert read(tmp_path, name, content).to_numpy().tolist() == rows, content
        assert not capsys.readouterr().err, content


def test_two_stray_quotes_join_no_lines_that_have_tabs(tmp_path):
    content = 'text\tlabel\n"Open\t1\nshut"\t0\nfine\t1\ndull\t0\n'
    assert read(tmp_path, "a.tsv", content).text.tolist() == ['"Open', 'shut"', "fine", "dull"]


@pytest.mark.parametrize("full", [0, 1, 4])
@pytest.mark.parametrize("before", [0, 6])
def test_rows_may_stop_before_the_last_columns(tmp_path, full, before):
    """Mechanical Turk's header ends in Approve and Reject, and its rows do not."""
    header, start = [*map(str, range(before)), *HEADER, "Approve", "Reject"], ["a"] * before
    whole = [[*start, "x", "y", "z", "", "late"]] * (full if before else min(full, 1))
    content = delimited(rows=[header, *([*start, *row] for row in ROWS[:3]), *whole])
    cells = read(tmp_path, "a.csv", content)
    assert cells[HEADER][:3].to_numpy().tolist() == ROWS[:3]
    assert cells.Reject.tolist() == [""] * 3 + ["late"] * len(whole)


def test_a_header_may_have_a_line_break(tmp_path):
    (tmp_path / "a.csv").write_text('id,"Your\nview"\n1,good\n')
    table = read_table(tmp_path / "a.csv", ["id"], needed="your view")
    assert table.cells[table.find("Your view")].to_dict() == {3: "good"}


@pytest.mark.parametrize(
    ("content", "needed"),
    [
        ("post,lang,kind\nSelamat,id,text\nHello,en,photo\n", "post"),
        ("id,kind,post\n1,text,Hello\n2,photo,Hi\n", "text"),
        ("kind,post\ntext,Hello\ntext,Hi\n", "text"),
        ("age,state\n29,ID\n34,WA\n", ""),
        ("name,state\nAna,ID\nTom,WA\n", ""),
        ("text\ntext, or call\nlabel, please\n", "text"),
    ],
)
def test_a_value_that_is_a_columns_name_makes_no_header(tmp_path, content, needed):
    (tmp_path / "a.csv").write_text(content)
    assert read_table(tmp_path / "a.csv", HEADER, needed=needed).cells.index.tolist() == [2, 3]


def test_a_header_may_stand_under_a_block_of_facts(tmp_path):
    content = "Project,Reviews\nExported,2024-01-01\ntext,stars\ngood,5\n"
    assert read(tmp_path, "a.csv", content).text.tolist() == ["good"]


def test_one_line_of_json_is_one_row(tmp_path):
    assert read(tmp_path, "a.jsonl", '{"id": 3, "label": ["x"]}').values.tolist() == [["3", "x"]]


def test_a_name_with_a_point_reaches_inside(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"data": {"Body": "one", "tags": ["x", "y"]}, "a.b": "two"}')
    table = read_table(tmp_path / "a.jsonl", ["data.body", "data.tags.1", "a.b"])
    assert table.cells[["data.body", "data.tags.1", "a.b"]].values.tolist() == [["one", "y", "two"]]


def test_windows_1252_may_look_like_utf_8_in_places(tmp_path):
    texts = ["café", "CAFÉ\u2019S"]
    assert (
        read(tmp_path, "a.csv", "\n".join(["text", *texts]).encode("cp1252")).text.tolist() == texts
    )


def test_a_workbook_keeps_any_character(tmp_path, capsys):
    texts = ["row_x0041_", "_x005F_", "_x0041\x1b", "odd \uffff\ufffe\x00\x1b mark", "x" * 40_000]
    write_table(pd.DataFrame({"text": texts}), tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").cells.text.tolist() == [*texts[:-1], "x" * 32_767]
    assert "the text in row 6 is cut" in capsys.readouterr().err


def test_a_workbooks_shared_strings_are_unescaped_once(tmp_path):
    """Excel keeps texts in a table of their own, where openpyxl writes them into the sheet."""
    write_table(pd.DataFrame({"text": ["a"]}), tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    sheet, space = "xl/worksheets/sheet1.xml", openpyxl.xml.constants.SHEET_MAIN_NS
    parts[sheet] = parts[sheet].replace('"inlineStr"><is><t>a</t></is>', '"s"><v>0</v>')
    parts["xl/sharedStrings.xml"] = (
        f'<sst xmlns="{space}"><si><t>_x005F_x0041__x000D_b</t></si></sst>'
    )
    kind = openpyxl.xml.constants.SHARED_STRINGS
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", entry)
    assert read(tmp_path, "b.xlsx", zipped(parts)).text.tolist() == ["_x0041_\rb"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.zip"])
def test_what_unpacks_to_too_much_is_refused_unread(tmp_path, monkeypatch, name):
    monkeypatch.setattr("stanal.formats.text.MOST_BYTES", 1000)
    with pytest.raises(InputError, match="Split it"):
        read(tmp_path, name, zipped({"a.csv": "text\n" + "a\n" * 1000}))
