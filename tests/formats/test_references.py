"""RIS and PubMed files as data. The records are model-written, and describe no real papers."""

import gzip
import io
from itertools import permutations
from pathlib import Path

import pandas as pd
import pytest

from stanal.errors import InputError
from stanal.formats.tables import read_table
from stanal.project.options import Source
from stanal.project.tables import read_pool

TITLE = "Boiling times of steel kettles in cold kitchens"
OTHER = "Boiling times of glass kettles in cold kitchens"
LONG = "We boiled water in forty kettles, and timed each of them with a stopwatch. " * 4
SELECT = ("--classes=in,out", "--strategy=random", "--features=tfidf")
RIS = f"""TY  - JOUR
T1  - {TITLE}
A1  - Kettle Group
A1  - Café Panel
Y1  - 2020//
JF  - Journal of Kettles
VL  - 3
SP  - 10
DO  - https://doi.org/10.5555/KET.1
DB  - Embase
DB  - Medline
C5  - 101
LB  - out
N2  - Steel boils
COPD- and all.
N2  - Glass does not.
ER  - \n
TY  - CONF
TI  - Toasters
AB  - They brown bread.
ER  - \n"""
PUBMED = """PMID- 101
DP  - 2020 Jan
TI  - [Boiling times of steel kettles in
      cold kitchens].
PG  - 10-9
LID - 10.5555/pii.9 [pii]
LID - 10.5555/ket.1 [doi]
FAU - Kettle Group
AD  - A kitchen,
      upstairs.
JT  - Journal of kettles

PMID- 102
BTI - A book of ovens
OAB - Ovens bake, and
      TY  - is no tag here.
"""


def ris(**tags):
    return "".join(f"{tag}  - {value}\n" for tag, value in {"TY": "JOUR", **tags, "ER": ""}.items())


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def cells(path, content):
    return read_table(saved(path, content)).cells.to_dict("records")


def table(finished):
    return pd.read_csv(io.StringIO(finished.out), dtype=str, keep_default_na=False)


def test_the_fields_of_both_formats(tmp_path):
    first, _, second, book = cells(tmp_path / "a.txt", RIS + PUBMED)
    assert first["text"] == f"{TITLE}\nSteel boils COPD- and all. Glass does not."
    assert first["authors"] == "Kettle Group; Café Panel"
    assert second["text"] == f"[{TITLE}]."
    assert book["text"] == "A book of ovens\nOvens bake, and TY - is no tag here."
    for record in (first, second):
        found = [record[name] for name in ("id", "year", "page", "doi", "pmid")]
        assert found == ["pmid101", "2020", "10", "10.5555/ket.1", "101"]


def test_the_recipe_of_ids_stays(tmp_path):
    records = ris(TI=TITLE, DO="10.5555/a") + ris(TI="Reply", PY=2020)
    assert [record["id"] for record in cells(tmp_path / "a.ris", records)] == [
        "rc8eac16fcfc8",
        "rb8d2518f5f7f",
    ]


@pytest.mark.parametrize("clean", [RIS, PUBMED], ids=["RIS", "PubMed"])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("A.RIS", lambda text: "\ufeff" + text.replace("\n", "\r\n")),
        ("a.txt", lambda text: text.encode("utf-16")),
        ("a.txt", lambda text: text.encode("cp1252")),
        ("a.csv", lambda text: text.replace("\n", "\r")),
        ("a.nbib", lambda text: "\n" + text.replace("\n", "\n\n")),
        ("a.txt", lambda text: text.replace("\n\n", "\n")),
        ("a.txt", lambda text: text.replace("ER  - \n", "ER  -\nNL  - J\n\nLink to Ovid: x\n")),
        ("a.txt", lambda text: text.replace("ER  - \n", "").replace("\nTY", "\n2.\nTY")),
        ("a.txt", lambda text: "Provider: Ovid\n\n1. \n" + text.removesuffix("ER  - \n")),
        ("a.ris", lambda text: text.replace("ER  - \n\n", "ER  - \ufeff")),
        ("a.ris", lambda text: text.replace("  - ", " - ") if text == RIS else text),
        ("a.txt", lambda text: text.replace("\nTI  - ", "\nTI\xa0 \u2013 ")),
        ("a.ris.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, clean, name, change):
    assert cells(tmp_path / name, change(clean)) == cells(tmp_path / "clean.ris", clean)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", "1: Kettle Group. Kettles. J Ket. 2020. PMID:\n101.\n", "Summary.*format PubMed"),
        ("a.txt", f"\n1. J Ket. 2020.\n\n{LONG * 9}\n\nPMID: 101\n", "Abstract.*format PubMed"),
        ("a.xml", '<?xml version="1.0" ?>\n<!DOCTYPE PubmedArticleSet>', "XML.*format PubMed"),
        ("a.ris", "@article{a,\n title = {Kettles}}\n", "BibTeX.*as RIS"),
        ("a.txt", "Scopus\nEXPORT DATE: 1 May 2020\n\n@ARTICLE{a,\n}\n", "BibTeX.*as RIS"),
        ("a.ris", "", "no records"),
        ("a.nbib", "text\nKettles\n", "no records"),
        ("a.ris", RIS.replace("TY  - CONF\n", ""), "line 19: .* lacks its first line"),
        ("a.ris", RIS.replace("TY  - JOUR\n", ""), "line 1: .* lacks its first line"),
        ("a.nbib", PUBMED + "\nTI  - One\n\nTI  - Two\n", "line 20: .* lacks its first line"),
    ],
    ids=lambda value: value[:20],
)
def test_another_export_is_refused_with_its_cure(tmp_path, name, content, words):
    with pytest.raises(InputError, match=words):
        cells(tmp_path / name, content)


def test_a_table_may_quote_a_record(tmp_path):
    assert len(cells(tmp_path / "a.csv", f'id,text\n1,"See\n{RIS}"\n')) == 1


DOI, PLACE = {"DO": "10.5555/a"}, {"PY": 2020, "VL": 3, "SP": 10}


@pytest.mark.parametrize(
    ("count", "records"),
    [
        (1, [{"TI": TITLE, "PM": 7}, {"TI": "Kessel", "AN": 7, "DP": "NLM"}]),
        (1, [{"TI": TITLE, "PY": 2019, **DOI}, {"TI": TITLE, "PY": 2020, "DO": "doi:10.5555/A"}]),
        (1, [{"TI": TITLE, **DOI}, {"TI": f"{TITLE} [Kochzeiten von Kesseln aus Stahl]", **DOI}]),
        (1, [{"TI": TITLE, "AB": LONG, **DOI}, {"TI": "Kessel", "AB": f"{LONG} © 2020", **DOI}]),
        (1, [{"TI": "Reply", **DOI}, {"TI": "Reply.", **DOI}, DOI]),
        (
            1,
            [
                {"TI": TITLE.upper(), "JO": "J Ket"},
                {"TI": f"[{TITLE}].", "T2": "Journal of Kettles"},
            ],
        ),
        (1, [{"TI": "Editorial", **PLACE}, {"TI": "EDITORIAL", "AU": "Board", **PLACE}]),
        (1, [{"TI": TITLE, "C2": 7, "DB": "Scopus"}, {"DB": "Ovid MEDLINE(R)", "L2": "?D=m&AN=7"}]),
        (1, [{"TI": TITLE, "AB": LONG}, {"TI": TITLE, "AB": "[No abstract available]"}]),
        (2, [{"TI": TITLE, **DOI}, {"TI": OTHER, **DOI}]),
        (2, [{"TI": f"{TITLE}: HER2+", **DOI}, {"TI": f"{TITLE}: HER2-", **DOI}]),
        (2, [{"TI": "Reply", "AU": "Board", **DOI}, {"TI": "Reply", "AU": "Panel", **DOI}]),
        (2, [{"TI": "Editorial", "PY": 2020}, {"TI": "Editorial", "PY": 2020, "AU": "Board"}]),
        (2, [{"TI": TITLE, **DOI}, {"TI": TITLE}, {"TI": TITLE, "DO": "10.5555/b"}]),
        (2, [{"TI": TITLE, "PM": 7, **DOI}, {"TI": TITLE, "PM": 8, **DOI}]),
        (2, [{"TI": TITLE, "PY": 2019}, {"TI": TITLE, "PY": 2020}]),
        (2, [{"TI": TITLE, "JO": "Kettles"}, {"TI": TITLE, "JO": "Oven Congress"}]),
        (2, [{"TI": TITLE, "AB": LONG}, {"TI": TITLE, "AB": "A protocol for a later trial."}]),
        (2, [{"TI": TITLE, "AN": 7, "ID": 1}, {"TI": OTHER, "AN": 7, "ID": 1}]),
        (2, [{"PY": 2019}, {"PY": 2020}]),
    ],
)
def test_which_records_are_one_paper_in_any_order(tmp_path, count, records):
    paths = [saved(tmp_path / f"{n}.ris", ris(**tags)) for n, tags in enumerate(records)]
    pools = (read_pool(Source(order, domain_per_file=True))[0] for order in permutations(paths))
    [rows] = {frozenset(zip(pool.ids, pool.texts, pool.cells, strict=True)) for pool in pools}
    assert len(rows) == len({name for name, *_ in rows}) == count


def test_a_batch_has_each_paper_once_with_what_finds_it(cli):
    files = saved(Path("a.nbib"), PUBMED), saved(Path("b.ris"), RIS + ris(PY=2020))
    finished = cli("select", *files, *SELECT, "--keep")
    batch = table(finished).set_index("id")
    assert "5 records are read as 4, with 1 merged as a duplicate." in finished.err
    assert "b.ris, line 23: this record has no title (1 such)." in finished.err
    assert len(batch) == 3  # a blank text is never asked about
    assert "Steel boils" in batch.text["pmid101"]
    assert batch.doi["pmid101"] == "10.5555/ket.1"
    assert {*batch.label, *batch.domain} == {""}
    assert "Leave out" in cli("select", *files, "--features=columns", status=1).err
    assert "not tagged" in cli("select", *files, "--model=crf", status=1).err


def test_labels_find_their_papers_after_a_later_export(cli):
    saved(Path("a.ris"), ris(TI=TITLE.upper(), AB="Steel boils") + ris(TI=OTHER))
    batch = table(cli("select", "a.ris", *SELECT)).assign(label=["in", "out"])
    batch.to_csv("labels.csv", index=False)
    files = saved(Path("b.nbib"), PUBMED), saved(Path("c.ris"), RIS), "a.ris"
    finished = cli("select", *files, "--labels=labels.csv", *SELECT)
    assert "4 rows, 2 labelled" in finished.err
    assert not table(finished).text.str.contains("kettles").any()

    batch.assign(id=batch.id[::-1].to_numpy()).to_csv("labels.csv", index=False)
    assert "sorted alone" in cli("select", *files, "--labels=labels.csv", *SELECT, status=1).err
