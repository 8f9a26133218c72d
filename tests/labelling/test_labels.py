from pathlib import Path

import openpyxl
import pytest

from stanal import HierarchicalLogistic, InputError, Learner
from stanal.labelling.pool import Source
from stanal.labelling.tasks.classes import Classes
from stanal.labelling.tasks.task import read_labelled

DATA = "id,text,label\n007,one,Spam \n008,two,\n=9,three,\nd,four,spam\ne,five,\n"


def read(data, labels=(), **options):
    return Classes().sorted_by_id(read_labelled(Classes(), Source(data, labels, **options)))


@pytest.fixture
def work(cli):
    def write_and_read(*label_files, data=DATA, **options):
        Path("data.csv").write_text(data)
        paths = [Path(f"labels{number}.csv") for number in range(len(label_files))]
        for path, content in zip(paths, label_files, strict=True):
            path.write_text(content)
        return read((Path("data.csv"),), tuple(paths), **options)

    return write_and_read


def labels(pool):
    return dict(zip(pool.ids, pool.labels.values, strict=True))


def test_a_batch_comes_back_partly_filled_reordered_and_corrected(work):
    found = work("id,label,role\ne,,query\n'=9,1.0,query\n8,ham,query\n", "LABEL;ID\n1;008\n;d\n")
    assert labels(found) == {"007": "spam", "008": "1", "=9": "1", "d": "spam", "e": None}
    candidates = Learner(HierarchicalLogistic(), found.texts, found.labels).candidates()
    assert [found.ids[rows].tolist() for rows in candidates] == [[], ["e"]]


def test_classes_that_look_like_something_else_survive(work):
    assert work("id,label\n007,NA\n008,0\n=9,-1\nd,None\n").classes == ("-1", "0", "NA", "None")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,label\nzz,ham\n", "labels0.csv, line 2: the id 'zz' is not in the data"),
        (
            "id,label\ne,ham\ne,spam\n",
            "line 3: the id 'e' is labelled 'spam', but 'ham' at.*line 2",
        ),
        ("id,text,label\ne,two,ham\n", "the id is 'e', but the text is that of '008'"),
        ("text,label\none,ham\n", "needs the columns id and label"),
    ],
)
def test_a_faulty_label_file_is_named(work, content, words):
    with pytest.raises(InputError, match=words):
        work(content)


def test_a_likely_typo_is_flagged(work, capsys):
    work("id,label\n007,Positive\n008,positive\nd,Postive\ne,negative\n")
    note, warning = capsys.readouterr().err.splitlines()
    assert "changes the earlier labels of '007', 'd'" in note
    assert "line 4: 'Postive' may be a typo for 'positive'" in warning


def test_made_ids_are_the_stored_format(work):
    found = work(data="domain,text\na,Some  text\nb,Some text\na,Some text\n")
    assert sorted(found.ids) == ["t3c316efe7b88", "tafbdfaa2c876", "tafbdfaa2c876-2"]


def test_a_domain_has_one_spelling(work):
    found = work(data="domain,text\nbooks,a\nBooks,b\nbooks ,c\n")
    assert found.domains["domain"].tolist() == ["books"] * 3


def test_a_repeated_row_counts_once_and_a_named_column_wins(work):
    data = "id,text,gold\na,one,\na,one,x\nb,two,\n"
    found = work("id,text,label,gold\nb,tw...,auto,y\n", data=data, label="gold")
    assert found.labels.values.tolist() == ["x", "y"]


@pytest.mark.parametrize("saved_as", ["cp1251", "utf-8"])
def test_label_files_may_keep_the_datas_encoding(cli, saved_as):
    Path("data.csv").write_text("id,text,label\na,да,да\nb,нет,\n", "cp1251")
    Path("more.csv").write_text("id,label\nb,нет\n", saved_as)
    found = read((Path("data.csv"),), (Path("more.csv"),), encoding="cp1251")
    assert found.classes == ("да", "нет")


def test_an_id_for_two_texts_is_refused(work):
    with pytest.raises(InputError, match=r"line 3: the id 'a' is also that of data\.csv, line 2"):
        work(data="id,text\na,one\na,two\n")


def test_a_workbook_goes_out_and_comes_back(cli, work):
    work()
    cli("select", "data.csv", "--classes", "spam,ham", "--out", "batch.xlsx")
    book = openpyxl.load_workbook("batch.xlsx")
    for row in book.active.iter_rows(min_row=2):
        row[3].value = {"008": "HAM", "=9": 1.0}.get(row[0].value)
    book.save("batch.xlsx")
    found = read((Path("data.csv"),), (Path("batch.xlsx"),), classes=("ham",))
    assert labels(found) == {"007": "spam", "008": "ham", "=9": "1", "d": "spam", "e": None}
    assert "holds labels" in cli("select", "data.csv", "--out", "batch.xlsx", status=1).err


def test_real_files_lose_no_row(corpora):
    def counts(pattern, **options):
        found = read(tuple(corpora.glob(pattern)), domain_per_file=True, **options)
        assert len(found.classes) in (2, 77)
        return sorted(found.domains.value_counts())

    assert counts("sentiment_sentences/*_labelled.txt", columns=("text", "label")) == [1000] * 3
    assert counts("sms_spam/SMSSpamCollection", columns=("label", "text")) == [5574]
    assert counts("youtube_spam/*.csv", text="content", label="class") == [350, 350, 370, 438, 448]
    assert counts("banking77/*.csv", label="category") == [3080, 10003]
