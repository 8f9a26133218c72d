import json
import zipfile
from contextlib import nullcontext
from pathlib import Path

import openpyxl
import pytest

from stanal import InputError
from stanal.features.text import content_id
from stanal.project.classes import ClassProject
from stanal.project.options import Source

DATA = "id,text,label\n007,one,Spam \n008,two,\n=9,three,\nd,four,spam\ne,five,\n"


def read(data, labels=(), **options):
    return ClassProject(Source(data, labels, **options)).labelled


@pytest.fixture
def work(cli):
    def write_and_read(*label_files, data=DATA, **options):
        Path("data.csv").write_text(data)
        paths = [Path(f"labels{number}.csv") for number in range(len(label_files))]
        for path, content in zip(paths, label_files, strict=True):
            path.write_text(content)
        return read((Path("data.csv"),), tuple(paths), **options)

    return write_and_read


def labels(labelled):
    return dict(zip(labelled.pool.ids, labelled.log.labels, strict=True))


def test_a_batch_comes_back_partly_filled_reordered_and_corrected(work):
    found = work("id,label,role\ne,,query\n'=9,1.0,query\n8,ham,query\n", "LABEL;ID\n1;008\n;d\n")
    assert labels(found) == {"007": "spam", "008": "1", "=9": "1", "d": "spam", "e": None}
    candidates = (
        ClassProject(Source((Path("data.csv"),), (Path("labels0.csv"),))).learner().candidates()
    )
    assert [found.pool.ids[rows].tolist() for rows in candidates] == [[], ["e"]]


def test_classes_that_look_like_something_else_survive(work):
    found = work("id,label\n007,NA\n008,0\n=9,-1\nd,None\n", classes=("NA", "-1"))
    assert found.pool.classes == ("-1", "0", "NA", "None")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,label\nzz,ham\n", "labels0.csv, line 2: the id 'zz' is not in the data"),
        (
            "id,label\ne,ham\ne,spam\n",
            "line 3: the id 'e' is labelled 'spam', but 'ham' at.*line 2",
        ),
        ("id,text,label\ne,two,ham\n", "the id is 'e', but the text is that of '008'"),
        ("id,label\ne,\"['ham', 'spam']\"\n", "line 2: .* is several labels"),
        ("id,label\nz-z,ham\n", "the id 'z-z' is not in the data"),
        ("text,label\none,ham\n", "needs the columns id and label"),
    ],
)
def test_a_faulty_label_file_is_named(work, content, words):
    with pytest.raises(InputError, match=words):
        work(content)


def test_a_likely_typo_is_flagged(work, capsys):
    work("id,label\n007,Positive\n008,positive\nd,Postive\ne,negative\n")
    note, merged, warning = capsys.readouterr().err.splitlines()
    assert "'Positive' as 'positive'" in merged
    assert "changes the earlier labels of '007', 'd'" in note
    assert "line 4: 'Postive' may be a typo for 'positive'" in warning


@pytest.mark.parametrize(
    ("own", "given", "alike"),
    [
        ("The kettle is great", "Awful hotel", False),
        ("Чайник отличный", "Гостиница ужасная", False),
        ("水壶很好", "酒店太差了", False),
        ("I would recommend this hotel", "I would not recommend this hotel", False),
        ("We were happy with the hotel", "We were unhappy with the hotel", False),
        ("Order 1234 has not come", "Order 1235 has not come", False),
        ("Dear all. " * 90 + "It is good", "Dear all. " * 90 + "It is bad", False),
        ("Good grief what a hotel", "Good", False),
        ("It is good", "It is good for nothing", False),
        ("The kettle is great", "Гостиница ужасная", False),
        ("Dear all. " * 90 + "It is good", ("Dear all. " * 90)[:255], True),
        ("=so good", "#NAME?", True),
        ("Un café très bon", "Un cafe tres bon", True),
        ("The kettle is great", "The ketle is great!", True),
        ("The kettle is great", "The kettle...", True),
        ("Un café très bon", "Un café très bon".encode().decode("cp1252"), True),
        ("Чайник отличный", "?????? ????????", True),
        ("Чайник отличный", "Чайник отличный".encode().decode("cp1252", "replace"), True),
    ],
)
def test_a_label_beside_another_text_is_refused(work, own, given, alike):
    files = (f'id,text,label\n1,"{given}",a\n',)
    with nullcontext() if alike else pytest.raises(InputError, match="this label is for the text"):
        assert work(*files, data=f'id,text\n1,"{own}"\n').log.labels.tolist() == ["a"]


def test_a_text_that_was_edited_is_found_and_named(work):
    [name] = work(data="text\nThe ketle is great\n").pool.ids
    with pytest.raises(InputError, match=r"seems to have changed at data\.csv, line 3"):
        work(
            f"id,text,label\n{name},The ketle is great,a\n", data="text\nNo\nThe kettle is great\n"
        )


@pytest.mark.parametrize("rounded", ["1.50003E+18", '"1,50003E+18"', "1500030472427830000"])
def test_ids_that_a_spreadsheet_rounded_are_found_by_their_texts(work, rounded):
    data = "id,text\n1500030472427835393,one\n1500030472427835516,two\n"
    assert work(f"id,text,label\n{rounded},two,a\n", data=data).log.labels.tolist() == [
        None,
        "a",
    ]
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        work(f"id,label\n{rounded},a\n", data=data)
    with pytest.raises(InputError, match="not in the data"):
        work("id,text,label\n1500030472427835517,two,a\n", data=data)
    with pytest.raises(InputError, match="not in the data"):
        work("id,text,label\n1.51E+18,two,a\n", data=data)


def test_numbers_are_merged_only_where_they_are_equal_and_not_declared_apart(work, capsys):
    data = 'text,label\na,250\nb,250.0\nc,1\nd,"1,000"\ne,"1,0"\n'
    assert work(data=data).pool.classes == ("1", "1,000", "250")
    assert "'250.0' as '250'" in capsys.readouterr().err
    assert work(data=data, classes=("250", "250.0")).pool.classes == ("1", "1,000", "250", "250.0")


def test_a_list_of_one_class_is_that_class_and_a_range_is_a_name(work):
    found = work(data="id,text,label\n1,a,['x']\n2,b,[]\n3,c,\"[0, 5]\"\n")
    assert found.log.labels.tolist() == ["x", None, "[0, 5]"]


@pytest.mark.parametrize("cells", [("[0]", "[0, 1]"), ("('a',)", "('a', 'b')")])
def test_several_labels_as_pandas_writes_them_are_refused(work, cells):
    with pytest.raises(InputError, match=r"line 3: .* is several labels"):
        work(data='text,label\na,"{}"\nb,"{}"\n'.format(*cells))


def test_a_rejected_label_does_not_count(work):
    rows = "id,text,label,answer\n1,a,x,accept\n2,b,x,reject\n3,c,y,ignore\n"
    for found in (work(data=rows), work(rows, data="id,text\n1,a\n2,b\n3,c\n")):
        assert found.log.labels.tolist() == ["x", None, None]
    assert work(data=rows, label=("answer",)).pool.classes == ("accept", "ignore", "reject")


@pytest.mark.parametrize("mark", ["NA", "-1"])
def test_a_mark_for_no_label_is_a_blank(cli, work, mark):
    data = DATA.replace("two,", f"two,{mark}")
    work(f"id,label,role\nd,{mark},query\ne,ham,query\n", data=data, missing=(mark,))
    options = (
        "--labels",
        "labels0.csv",
        "--set",
        f"missing_label={mark}",
        "--set=method=approximate",
    )
    assert "3 labelled (ham 1, " in cli("fit", "data.csv", *options, "--out", "m.nc").err
    Path("new.csv").write_text(f"text,label\none four,ham\nfive one,{mark}\n")
    assert ",1\r\n" in cli("evaluate", "m.nc", "new.csv").out


def test_only_a_label_file_need_have_the_column_that_is_named(work):
    assert labels(work("id,view\ne,ham\n", label=("view",)))["e"] == "ham"
    with pytest.raises(InputError, match="has no column 'veiw'"):
        work("id,label\ne,ham\n", label=("veiw",))


def test_several_columns_of_text_are_joined(cli, work):
    work(data="id,title,body,label,text\n1,Good,,a,x\n2,Bad,Very,b,x\n3,Odd,Quite,,x\n")
    options = ("data.csv", "--text", "title", "--text", "body", "--set=method=approximate")
    assert '"Odd\nQuite"' in cli("select", *options).out
    cli("fit", *options, "--id", "", "--out", "m.nc")
    assert content_id([], "Odd Quite") in cli("predict", "m.nc", "data.csv").out


def test_a_declared_class_stays_until_others_are_declared(cli, work):
    work()
    cli("select", "data.csv", "--classes", "spam", "--classes", "ham,é&x=1", "--out", "1.xlsx")
    again = (
        "select",
        "data.csv",
        "--labels",
        "1.xlsx",
        "--strategy=random",
        "--batch=0",
        "--audit=1",
    )
    assert "(ham 0, spam 2, é&x=1 0)" in cli(*again).err
    assert "(eggs 0, spam 2)" in cli(*again, "--classes", "spam,eggs").err
    assert "--codebook" in cli(*again, "--classes", "data.csv", status=2).err


def test_the_exports_of_annotation_tools(work):
    def export(kind, value, **options):
        results = [{"type": kind, "from_name": "label", "value": value}]
        task = {"data": {"stanal_id": "e"}, "annotations": [{"result": results}]}
        other = [{"type": kind, "from_name": "other", "value": value}]
        second = {"data": {"stanal_id": "008"}, "annotations": [{"result": other}]}
        Path("a.json").write_text(json.dumps([task, second]))
        found = labels(read((Path("data.csv"),), (Path("a.json"),), **options))
        return found["e"], found["008"]

    work()
    assert export("taxonomy", {"taxonomy": [["food", "ham"]]}) == ("food / ham",) * 2
    assert export("choices", {"choices": ["ham"]}, label=("other",)) == (None, "ham")
    with pytest.raises(InputError, match="answers of the type 'rating'"):
        export("rating", {"rating": 3})
    with zipfile.ZipFile("a.zip", "w") as members:
        for name, given in [("ana", ["ham"]), ("tom", [])]:
            members.writestr(f"{name}.jsonl", json.dumps({"stanal_id": "e", "label": given}))
    assert labels(read((Path("data.csv"),), (Path("a.zip"),)))["e"] == "ham"


def test_too_long_a_word_is_refused_by_its_line(work):
    with pytest.raises(InputError, match="line 3: the text has a word of over 1,000,000"):
        work(data=f"text\n{'a ' * 10**6}\n{'a' * (10**6 + 1)}\n")


def test_made_ids_are_the_stored_format(work):
    found = work(data="domain,text\na,Some  text\nb,Some text\na,Some text\n")
    assert sorted(found.pool.ids) == ["t3c316efe7b88", "tafbdfaa2c876", "tafbdfaa2c876-2"]


def test_a_domain_has_one_spelling(work):
    found = work(data="domain,text\nbooks,a\nBooks,b\nbooks ,c\n")
    assert found.pool.domains["domain"].tolist() == ["books"] * 3


def test_a_repeated_row_counts_once_and_a_named_column_wins(work):
    data = "id,text,gold\na,one,\na,one,x\nb,two,\n"
    found = work("id,text,label,gold\nb,tw...,auto,y\n", data=data, label=("gold",))
    assert found.log.labels.tolist() == ["x", "y"]


@pytest.mark.parametrize("saved_as", ["cp1251", "utf-8"])
def test_label_files_may_keep_the_datas_encoding(cli, saved_as):
    Path("data.csv").write_text("id,text,label\na,да,да\nb,нет,\n", "cp1251")
    Path("more.csv").write_text("id,label\nb,нет\n", saved_as)
    found = read((Path("data.csv"),), (Path("more.csv"),), encoding="cp1251")
    assert found.pool.classes == ("да", "нет")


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
        assert len(found.pool.classes) in (2, 77)
        return sorted(found.pool.domains.value_counts())

    assert counts("sentiment_sentences/*_labelled.txt", columns=("text", "label")) == [1000] * 3
    assert counts("sms_spam/SMSSpamCollection", columns=("label", "text")) == [5574]
    assert counts("youtube_spam/*.csv", text=("content",), label=("class",)) == [
        350,
        350,
        370,
        438,
        448,
    ]
    assert counts("banking77/*.csv", label=("category",)) == [3080, 10003]
