"""`predict` gives the same result in parts, and on a cluster, as it does with a whole file."""

import gzip
import json
import os
import random
import signal
from pathlib import Path

import pandas as pd
import pytest

from stanal import HierarchicalLogistic
from stanal.arrays import limits
from stanal.errors import InputError
from stanal.formats.tables import read_table, table_parts
from stanal.project import tables

EXAMPLES = Path(__file__).parents[2] / "examples"
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture(scope="module")
def model(reviews, tmp_path_factory):
    path, some = tmp_path_factory.mktemp("model") / "model.nc", reviews[:60]
    estimator = HierarchicalLogistic(vectorizer="tfidf", method="approximate")
    estimator.fit(some.text, some.label, some.domain).save(path)
    return path


@pytest.fixture
def in_parts(monkeypatch):
    """A function after which files are read 1,000 bytes at a time, and predicted 7 rows."""

    def shrink():
        monkeypatch.setattr(limits, "bytes_at_once", 1000)
        monkeypatch.setattr(limits, "rows_at_once", 7)

    return shrink


def in_pieces(path, size):
    return [part.cells for part in table_parts(path, (), None, None, "text", True, size)]


@pytest.mark.parametrize("name", WRITERS)
def test_parts_give_the_rows_ids_and_predictions_of_the_whole(cli, model, reviews, in_parts, name):
    rows = pd.concat([reviews[:70], reviews[:40], reviews[:5]], ignore_index=True)
    rows = rows.assign(text=rows.text.str.replace(" ", '\n"é', n=1))[["domain", "text"]]
    WRITERS[name](rows, name)
    whole = cli("predict", model, name, "--keep", "--labels", _no_labels()).out
    in_parts()
    cli("predict", model, name, "--keep", "--out", "parts.csv")
    parts = pd.read_csv("parts.csv")
    Path("whole.csv").write_text(whole, "utf-8", newline="")
    pd.testing.assert_frame_equal(parts, pd.read_csv("whole.csv")[parts.columns], atol=1e-9)
    assert parts.id.is_unique
    assert parts.id.str.endswith("-3").sum() >= 5


def _no_labels():
    """A label file has the data read whole."""
    Path("none.csv").write_text("id,label\n", "utf-8")
    return "none.csv"


def test_a_file_reads_the_same_wherever_it_is_cut(tmp_path):
    rng, pieces = random.Random(0), ["a", "b c", *"\",\t'é", "\n", "\r\n", "12", "}\n{"]
    for trial in range(120):
        texts = ["x" + "".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(40)]
        frame = pd.DataFrame({"id": range(40), "text": texts, "more": texts[::-1]})
        path = tmp_path / (name := ("a.csv", "a.jsonl", "a.parquet")[trial % 3])
        WRITERS[name](frame.set_index("id") if name == "a.parquet" else frame, path)
        parts = in_pieces(path, rng.randrange(60, 200))
        assert len(parts) > 2
        assert pd.concat(parts).equals(read_table(path, needed="text", exact=True).cells)


@pytest.mark.parametrize(
    ("name", "line"), [("a.csv", '{0},"said {0}" he\n'), ("a.tsv", '{0}\t"open {0}\n')]
)
def test_stray_quotes_stay_text_in_every_part(tmp_path, name, line):
    header = "id,text\n" if name == "a.csv" else "id\ttext\n"
    (path := tmp_path / name).write_text(header + "".join(map(line.format, range(50))), "utf-8")
    parts = pd.concat(in_pieces(path, 100))
    assert len(parts) == 50
    assert parts.equals(read_table(path, exact=True).cells)


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("a.csv", "1,a\n", "1,2,3\n"), ("a.jsonl", '{"text": "a"}\n', "{a\n")]
)
def test_a_fault_in_a_later_part_is_named_by_its_line(tmp_path, name, good, bad):
    start = "id,text\n" if name == "a.csv" else good
    (path := tmp_path / name).write_text(start + good * 98 + bad + good * 50, "utf-8")
    with pytest.raises(InputError, match="line 100:"):
        in_pieces(path, 64)


def test_a_byte_order_mark_speaks_for_every_part(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,text\n" + "1,café\n" * 50, "utf-8-sig")
    parts = list(table_parts(path, (), None, "cp1252", "text", False, 64))
    assert len(parts) > 3
    assert {text for part in parts for text in part.cells.text} == {"café"}


@pytest.mark.parametrize(
    ("first", "last", "is_named"),
    [
        ('"great"', '"good" he said', True),
        ('"good" he said', '"two\nlines"', True),
        ('"two\nlines"', '"good" he said', False),
        ("plain", '"good" he said', False),
    ],
)
def test_quotes_among_tabs_are_read_as_in_the_whole_or_named(
    tmp_path, capsys, first, last, is_named
):
    lines = ["text", first, *["plain"] * 40, '"fine"' if "lines" in first else "fine", last]
    (path := tmp_path / "a.tsv").write_text("".join(f"id\t{n}\n" for n in lines), "utf-8")
    parts = pd.concat(in_pieces(path, 100))
    assert ("double quotes were read as" in capsys.readouterr().err) == is_named
    assert is_named or parts.equals(read_table(path, exact=True).cells)


def test_many_parts_do_not_repeat_a_warning_without_end(cli, model, in_parts):
    in_parts()
    lines = ["books,a fine book,x\n"] * 9 + ["books,a fine book\n"]
    Path("a.csv").write_text("domain,text,more\n" + "".join(lines * 60), "utf-8")
    said = cli("predict", model, "a.csv").err
    assert (said.count("the last cells are missing"), said.count("further such")) == (3, 1)


def test_an_id_of_two_texts_is_refused_and_the_old_output_stays(cli, model, reviews, in_parts):
    in_parts()
    pd.concat([reviews[:50], reviews[:2]]).to_csv("a.csv", index=False)
    cli("predict", model, "a.csv", "--out", "p.csv.gz")
    before = gzip.decompress(Path("p.csv.gz").read_bytes())
    assert len(before.splitlines()) == 53
    pd.concat([reviews[:50], reviews[:1].assign(text="other")]).to_csv("a.csv", index=False)
    said = cli("predict", model, "a.csv", "--out", "p.csv.gz", status=1).err
    assert f"line 52: the id '{reviews.id[0]}' is also that of an earlier row" in said
    assert gzip.decompress(Path("p.csv.gz").read_bytes()) == before
    assert sorted(os.listdir()) == ["a.csv", "p.csv.gz"]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "json", "parquet", "xlsx"])
def test_columns_that_come_or_change_late_are_kept(cli, model, reviews, in_parts, ending):
    records = reviews[:40][["id", "domain", "text"]].to_dict("records")
    for number, record in enumerate(records):
        record |= {"size": number if number < 35 else 0.5, "code": number if number < 39 else "x"}
    records[-1] |= {"late": 3, "prediction": "theirs"}
    Path("a.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records), "utf-8")
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}
    read = read.get(ending, lambda path: pd.read_json(path, lines=ending == "jsonl"))
    cli("predict", model, "a.jsonl", "--keep", "--out", f"whole.{ending}")
    in_parts()
    said = cli("predict", model, "a.jsonl", "--keep", "--out", f"parts.{ending}").err
    whole, parts = read(f"whole.{ending}"), read(f"parts.{ending}")
    assert said.count("input_prediction") == 1
    assert (parts.late.iloc[-1], parts.input_prediction.iloc[-1]) == (3, "theirs")
    assert parts.to_csv(float_format="%.8g") == whole.to_csv(float_format="%.8g")


def test_rows_are_written_before_the_file_has_been_read(cli, model, reviews, in_parts):
    in_parts()
    Path("a.csv").write_text(reviews.to_csv(index=False) + "1,2,3,4,5,6\n", "utf-8")
    assert len(cli("predict", model, "a.csv", status=1).out.splitlines()) > 250


def test_the_prediction_and_its_probability_come_first(cli, model):
    cli("predict", model, EXAMPLES / "reviews.csv", "--out", "p.csv")
    table = pd.read_csv("p.csv")
    assert list(table.columns[:3]) == ["id", "prediction", "probability"]
    assert table.probability.equals(table[["p_neg", "p_pos"]].max(axis=1))


def test_an_address_with_no_scheduler_is_named(cli, model):
    said = cli("predict", model, EXAMPLES / "reviews.csv", "--scheduler", "no:such:x", status=1).err
    assert "No Dask scheduler answers" in said


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_file(cli, reviews, monkeypatch):
    distributed = pytest.importorskip("distributed")
    some = reviews[:60]
    estimator = HierarchicalLogistic(vectorizer="embeddings+tfidf", method="approximate")
    estimator.fit(some.text, some.label, some.domain).save("model.nc")
    unseen = random.Random().random()  # so that the workers find no vector in the cache
    reviews.assign(text=reviews.text + f" {unseen}").to_csv("a.csv", index=False)
    cli("fit", EXAMPLES / "sentences_test.conll", "--features", "tfidf", "--out", "tagger.nc")
    monkeypatch.setattr(limits, "bytes_at_once", 2000)
    monkeypatch.setattr("stanal.project.tags.ROWS_A_TASK", 20)
    jobs = {
        "classes.csv": ["model.nc", "a.csv"],
        "reasons.csv": ["model.nc", "a.csv", "--explain"],
        "spans.jsonl": ["tagger.nc", "a.csv"],
    }
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        pids, parts = list(client.run(os.getpid).values()), tables.pool_parts

        def killing_half_way(source):
            for number, part in enumerate(parts(source)):
                if number == 8 and pids[1:]:
                    os.kill(pids.pop(), signal.SIGKILL)
                yield part

        monkeypatch.setattr(tables, "pool_parts", killing_half_way)
        for name, job in jobs.items():
            cli("predict", *job, "--scheduler", cluster.scheduler_address, "--out", f"there-{name}")
        assert len(pids) == 1
    for name, job in jobs.items():
        cli("predict", *job, "--out", name)
        assert Path(name).read_bytes() == Path(f"there-{name}").read_bytes()


@pytest.mark.slow
def test_a_scheduler_that_goes_ends_in_one_message(cli, model, in_parts, monkeypatch):
    distributed = pytest.importorskip("distributed")
    in_parts()
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        parts, address = tables.pool_parts, cluster.scheduler_address

        def closing_half_way(source):
            for number, part in enumerate(parts(source)):
                if number == 5:
                    cluster.close()
                yield part

        monkeypatch.setattr(tables, "pool_parts", closing_half_way)
        job = model, EXAMPLES / "reviews.csv", "--scheduler", address, "--out=p.csv"
        assert "The cluster failed" in cli("predict", *job, status=1).err
    assert not os.listdir()


@pytest.mark.parametrize("order", [1, -1])
def test_parts_in_two_encodings_are_refused_unless_one_is_named(tmp_path, order):
    halves = [("1,café\n" * 50).encode(name) for name in ("utf-8", "cp1252")[::order]]
    (path := tmp_path / "a.csv").write_bytes(b"id,text\n" + b"".join(halves))
    with pytest.raises(InputError, match="mixes the encodings"):
        in_pieces(path, 64)
    parts = table_parts(path, (), None, "cp1252", "text", False, 64)
    assert sum(len(part.cells) for part in parts) == 100
