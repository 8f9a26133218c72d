"""The served page's requests, without a browser."""

import json
import socket
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd
import pytest

from stanal import InputError, read_conll
from stanal.labelling import live
from stanal.project.opening import live_session, resumed
from stanal.project.options import ModelOptions, Source
from stanal.web.desk import Desk
from stanal.web.page import label_json
from stanal.web.progress import figures
from stanal.web.server import MOST_BYTES, application

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = ModelOptions(settings={"method": "approximate"})
CLASSES = ("pos", "neg")
SAME = ["pool.csv", "--labels=page.csv", "--set=method=approximate"]


def source_of(data="pool.csv", out="page.csv", classes=CLASSES, **given):
    return Source((Path(data),), out=Path(out), classes=classes, **given)


@contextmanager
def opened(source=None, options=QUICK, audit=200, overlap=0.0, blind=False, refits=False):
    project = resumed(source := source or source_of(), options)
    with live_session(project, None, audit, overlap) as session:
        if not refits:
            session.close()
        with closing(Desk(project, session, source, blind, None)) as desk:
            yield desk


def work(desk, truth, count, coders=("ana",), wrong=()):
    """The coders take turns, and each has a text open all the while."""
    seen = []
    for coder in coders * count:
        if item := desk.next(coder)["item"]:
            name = truth[item["text"]]
            name = {"pos": "neg", "neg": "pos"}[name] if coder in wrong else name
            desk.answer(coder, item["key"], [{"name": name}])
            seen.append(item | {"coder": coder})
    return seen


@pytest.fixture
def truth(pool, reviews):
    return pool(rows=reviews.drop_duplicates("text")).set_index("text").label.to_dict()


def saved():
    return pd.read_csv("page.csv", dtype=str, keep_default_na=False)


def test_a_quarter_of_the_rows_are_the_audit_that_select_would_draw(cli, truth):
    for count in (14, 10):  # with a restart between
        with opened() as desk:
            seen = work(desk, truth, count, ("ana", "ben"))
    rows = saved()
    audit = rows[rows.role == "audit"]
    assert rows.id.is_unique
    assert len(audit) in (11, 12, 13)
    cli("select", "pool.csv", "--batch=0", f"--audit={len(audit)}", "--out=drawn.csv")
    assert {*pd.read_csv("drawn.csv").id} == {*audit.id}
    sample = resumed(source_of(), QUICK).learner().sample
    assert sample.answered.tolist() == [True] * len(audit)

    is_audit = rows.set_index("text").role == "audit"
    assert all((item["suggestion"] is None) == is_audit[item["text"]] for item in seen)
    assert not any("audit" in json.dumps(item) for item in seen)
    assert f"on {len(audit)} audit rows" in cli("status", *SAME).out


def test_an_audit_row_that_is_skipped_or_left_open_stays_in_the_sample(truth, monkeypatch):
    with opened() as desk:
        session = desk._session
        while session.next("ben").role != "audit":
            work(desk, truth, 1, ("ben",))
        left = desk.next("ben")["item"]["text"]
        assert left not in {item["text"] for item in work(desk, truth, 12)}
        assert resumed(source_of(), QUICK).learner().sample.open_questions == 1
        monkeypatch.setattr(live, "_LEASE", 0)
        assert left in {item["text"] for item in work(desk, truth, 8)}
        while session.next("ana").role != "audit":
            work(desk, truth, 1)
        skipped = desk.next("ana")["item"]
        desk.answer("ana", skipped["key"], None)
    assert resumed(source_of(), QUICK).learner().sample.open_questions == 1
    with opened() as desk:
        assert skipped["text"] in {item["text"] for item in work(desk, truth, 4)}
    assert saved().id.is_unique


def test_the_page_goes_on_from_an_audit_by_domain(cli, truth, answer):
    cli("select", "pool.csv", "--classes=pos,neg", "--audit=4", "--per-domain", "--out=first.csv")
    answer("first.csv")
    with opened(source := source_of(labels=(Path("first.csv"),)), audit=20) as desk:
        work(desk, truth, 60)
    sample = resumed(source, QUICK).learner().sample
    assert sample.answered.tolist() == [True] * 20


def test_overlap_gives_that_fraction_to_two_even_across_a_restart(truth):
    with opened(overlap=0.25) as desk:
        work(desk, truth, 20)
    with opened(overlap=0.25) as desk:
        work(desk, truth, 10, ("ben", "cy", "ana"))
    rows = saved()
    assert not rows.duplicated(["id", "coder"]).any()
    counts = Counter(rows.id.value_counts())
    assert counts.keys() == {1, 2}
    assert 0 <= counts.total() // 4 - counts[2] <= 1
    assert (rows.groupby("id").role.nunique() == 1).all()


def test_a_small_pool_is_labelled_to_its_end_once(pool, reviews):
    truth = pool(rows=reviews.drop_duplicates("text")[:14]).set_index("text").label
    with opened() as desk:
        assert len(work(desk, truth, 20, ("ana", "ben"))) == 14
        assert desk.next("cy") | {"item": None, "labelled": 14} == desk.next("cy")


def test_an_answer_is_changed_sent_again_and_undone(cli, truth):
    with opened() as desk:
        first, second = work(desk, truth, 2)
        coming = desk.next("ana")["item"]
    with opened() as desk:
        with pytest.raises(InputError, match="nothing to undo"):
            desk.undo("ana")
        for _ in range(2):  # as a page does that has had no reply
            desk.answer("ana", coming["key"], [{"name": "pos"}], "=1+1\n\x00odd")
        listed = desk.history("ana")["items"]
        assert [item["text"] for item in listed] == [e["text"] for e in (coming, second, first)]
        assert (listed[0]["note"], desk.history("ben")["items"]) == ("=1+1 odd", [])
        before = dict(saved()[["text", "label"]].to_numpy())
        other = {"pos": "neg", "neg": "pos"}[truth[first["text"]]]
        desk.answer("ana", listed[-1]["key"], [{"name": other}])
        assert dict(saved()[["text", "label"]].to_numpy()) == before | {first["text"]: other}
        assert "3 labelled" in cli("status", *SAME).out
        desk.undo("ana")
        assert dict(saved()[["text", "label"]].to_numpy()) == before
        assert "'=1+1 odd" in saved().note.tolist()
        assert desk.undo("ana")["item"]["key"] == coming["key"]
        assert len(saved()) == 2


def test_a_file_of_the_terminal_gains_the_columns_of_the_page(truth):
    Path("page.csv").write_bytes('\ufeffID,Label,mine\nr001,neg,"two\nlines"'.encode())
    with opened() as desk:
        work(desk, truth, 2)
        desk.undo("ana")
    assert saved()[["ID", "mine", "coder"]].iloc[0].tolist() == ["r001", "two\nlines", ""]
    log = resumed(source_of(coder_per_file=True), QUICK).labelled.log
    assert sorted(answer.coder for answer in log.answers) == ["ana", "page"]


def test_found_rows_are_never_audit_rows_and_go_to_one_coder(truth):
    with opened() as desk:
        found = desk.search("ana", "KETTLE the")["items"]
        assert {i["text"] for i in found} == {
            t for t in truth if "kettle" in t and "the" in t.lower()
        }
        desk.take("ana", found[0]["key"])
        with pytest.raises(InputError, match="Someone else"):
            desk.take("ben", found[0]["key"])
        for item in found:
            desk.answer("ana", item["key"], [{"name": truth[item["text"]]}])
        assert not desk.search("ben", "kettle the")["items"]
        assert desk.search("ben", "a")["hasMore"]
    assert {*saved().role} == {"query"}
    assert not len(resumed(source_of(), QUICK).learner().sample.rows)


def test_a_new_class_is_read_by_every_command_and_the_audit_is_asked_again(cli, truth):
    with opened(refits=True) as desk:
        work(desk, truth, 12)
        for name in ("POS", "a|b", "-", " ", "x" * 81):
            with pytest.raises(InputError):
                desk.add("ana", name)
        assert desk.add("ana", " pos/neg ")["classes"][-1]["name"] == "pos/neg"
        audited = saved().query("role == 'audit'").text
        desk.answer("ana", desk.search("ana", "kettle")["items"][0]["key"], [{"name": "pos/neg"}])
        said = cli("status", *SAME, "--classes=pos,neg").out
        assert "before there was the class 'pos/neg'" in said
        assert {*audited} < {item["text"] for item in work(desk, truth, 16)}
        assert desk._session.lookahead.refit_error is None
    learner = resumed(source_of(), QUICK).learner()
    assert learner.kind.classes == ["neg", "pos", "pos/neg"]
    assert learner.sample.answered.all()
    assert saved().id.is_unique


def test_a_skip_takes_no_label_away_and_leaves_no_hole_in_the_audit(truth):
    with opened() as desk:
        [first, *_] = work(desk, truth, 4)
        desk.answer("ana", first["key"], None)
        assert (saved().label != "").tolist() == [True] * 4
        for item in desk.search("ana", "a")["items"]:
            desk.answer("ana", item["key"], None)
        work(desk, truth, 60)
    assert resumed(source_of(), QUICK).learner().sample.answered.tolist() == [True] * 16


def test_to_undo_a_second_opinion_keeps_the_first(truth):
    Path("page.csv").write_text("id,label\nr001,neg\n")
    with opened(overlap=1) as desk:
        work(desk, truth, 1)
        assert saved().id.tolist() == ["r001"] * 2
        desk.undo("ana")
    assert saved()[["id", "coder"]].to_numpy().tolist() == [["r001", ""]]


def test_after_a_restart_a_text_stays_with_one_coder(truth):
    with opened() as desk:
        ana, ben = (desk.next(coder)["item"]["key"] for coder in ("ana", "ben"))
    with opened() as desk:
        assert desk.state("ben", waiting=ben)["isTheirs"]
        assert desk.next("cy")["item"]["key"] == ana
        assert not desk.state("ana", waiting=ana)["isTheirs"]
        assert desk.answer("cy", ana, [{"name": "pos"}])["item"]["key"] != ben
        assert not desk.state("ana", waiting=ana)["isTheirs"]


@pytest.mark.parametrize("labelled", [270, 300])
def test_the_audit_reaches_its_size_where_most_rows_have_labels(pool, labelled):
    truth = pool(labelled).set_index("text").label.to_dict()
    for _ in range(2):
        with opened(audit=40) as desk:
            work(desk, truth, 40)
        assert resumed(source_of(), QUICK).learner().sample.answered.tolist() == [True] * 40
    assert (saved().label == "").sum() <= 1


def test_a_new_class_leaves_undeclared_ones_as_they_were(cli, pool):
    pool(20)
    with opened(source_of(classes=())) as desk:
        desk.answer("ana", desk.next("ana")["item"]["key"], [{"name": "mixed"}])
    assert resumed(source_of(classes=()), QUICK).labelled.declared == ("mixed", "neg", "pos")


def test_suggestions_are_the_models_and_blind_shows_none(cli, pool):
    truth = pool(100).set_index("text").label.to_dict()
    cli("select", "pool.csv", "--set=method=approximate", "--batch=200", "--out=all.csv")
    batch = pd.read_csv("all.csv")
    with opened(audit=0) as desk:
        first = [desk.next(f"coder {number}")["item"] for number in range(8)]  # before any answer
        seen = work(desk, truth, 20)
    shown = {(item["text"], each["name"]) for item in first for each in item["suggestion"]}
    assert shown <= set(zip(batch.text, batch.suggestion, strict=True))
    assert {name for _, name in shown} == {"pos", "neg"}
    assert all(item["ranked"][0] == item["suggestion"][0]["name"] for item in seen)
    with opened(audit=0, blind=True) as desk:
        item = desk.next("ana")["item"]
        assert (item["suggestion"], item["ranked"]) == (None, ())


@pytest.mark.slow
def test_the_progress_is_what_the_commands_say_and_a_click_settles_a_dispute(cli, truth):
    with opened(overlap=0.2) as desk:
        work(desk, truth, 50)
        work(desk, truth, 3, ("ben",), wrong=("ben",))
        work(desk, truth, 7, ("ben",))
        shown = {k: v for part in figures(source_of(), QUICK, None) for k, v in part.items()}
        status = cli("status", *SAME).out
        assert shown["accuracy"] in status
        assert shown["advice"] in status
        assert shown["curve"][-1]["byClass"] == shown["byClass"]
        cli("shares", *SAME, "--out=shares.csv")
        overall = pd.read_csv("shares.csv").head(2)
        for name in ("share", "low", "high"):
            assert [row[name] for row in shown["shares"]] == pytest.approx(
                [*overall[name]], abs=1e-6
            )

        desk._progress.latest = lambda _: dict(shown)
        disputed = [d for d in desk.progress("ana")["doubts"] if "Disputed" in d["earlier"]]
        assert len(disputed) == 3
        for coder, choice in (("ben", 1), ("ana", 0)):  # the later review stands
            desk.answer(coder, disputed[0]["key"], disputed[0]["choices"][choice])
        assert disputed[0] not in desk.progress("ana")["doubts"]
    pool, _, log, _ = resumed(source_of(), QUICK).labelled
    assert log.conflicts.sum() == 2
    assert log.labels[log.reviewed].tolist() == [truth[pool.texts[log.reviewed][0]]]


@pytest.mark.parametrize("out", ["page.jsonl", "page.conll"])
@pytest.mark.slow
def test_spans_come_back_from_the_file_and_from_predict(cli, out):
    X, y, _ = read_conll(EXAMPLES / "sentences_answers.conll")
    tags = {"".join(tokens): tagging for tokens, tagging in zip(X, y, strict=True)}
    source = source_of(EXAMPLES / "sentences.txt", out, ("PER", "LOC", "ORG"))
    given = {}
    for count in (8, 4):
        with opened(source, ModelOptions("crf", "tfidf")) as desk:
            desk.answer("ben", desk.next("ben")["item"]["key"], None, "unclear")
            suggested = 0
            for coder in ("ana", "ben") * count:
                item = desk.next(coder)["item"]
                marks = label_json(tags["".join(item["text"].split())])
                suggested += item["suggestion"] is not None
                desk.answer(coder, item["key"], [], "first thought")
                desk.answer(coder, item["key"], marks)
                given[item["text"]] = [
                    (item["tokens"][m["start"]][0], item["tokens"][m["stop"] - 1][1], m["name"])
                    for m in marks
                ]
            for wrong in ((0, 99), (1, 1), (-1, 1)):
                with pytest.raises(ValueError, match="spans that"):
                    desk.answer(
                        "ana", item["key"], [{"name": "PER", "start": wrong[0], "stop": wrong[1]}]
                    )
    assert 0 < suggested < 8
    job = [EXAMPLES / "sentences.txt", f"--labels={out}"]
    assert "24 labelled" in cli("status", *job, "--model=crf", "--features=tfidf").out

    cli(
        "fit",
        EXAMPLES / "sentences_test.conll",
        "--features=tfidf",
        "--set=iter_sampling=100",
        "--out=m.nc",
    )
    for name in ("spans.jsonl", "spans.csv", "spans.conll"):
        cli("predict", "m.nc", *job, "--out", name)
    records = pd.read_json("spans.jsonl", lines=True).query("source == 'given'")
    assert {
        r.text: [(s["start"], s["end"], s["label"]) for s in r.spans] for r in records.itertuples()
    } == given
    table = pd.read_csv("spans.csv")
    assert (table.probability.isna() == (table.source == "given")).all()
    assert (table.source == "given").sum() == records.spans.map(len).sum()
    for name in ("spans.jsonl", "spans.conll"):  # only people's spans count again
        said = cli("status", job[0], "--labels", name, "--model=crf", "--features=tfidf").out
        assert f"{len(given)} labelled" in said


def test_the_server_answers_only_its_own_page(truth):
    with opened(source_of(team=("Ana", "Ben"))) as desk:
        client, link = application(desk, {"localhost"}).test_client(), f"/{desk.secret}/"

        def status(path=f"{link}next", coder="Ana", **given):
            return client.post(path, **{"json": {"coder": coder}} | given).status_code

        reply = client.get(link)
        assert reply.status_code == 200
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert "unsafe" not in reply.headers["Content-Security-Policy"]
        assert not any(text.encode() in reply.data for text in truth)
        assert status(headers={"Origin": "http://localhost"}) == 200
        assert status(headers={"Host": "127.0.0.1:9"}) == status(headers={"Host": "[::1]:9"}) == 200
        for path in ("/", "/next", link[:-2] + "/next", "/é/next", f"/{desk.secret}x/next"):
            assert status(path) == client.get(path).status_code == 403
        for name in ("Origin", "Host"):
            for other in ("example.test", "localhost.example.test", "null"):
                assert status(headers={name: "http://" * (name == "Origin") + other}) == 403
        assert status(f"{link}close") == status(f"{link}_key") == 404
        assert status(json=None, data='{"coder": "Ana"}', content_type="text/plain") == 415
        assert status(coder="x" * MOST_BYTES) == 413
        assert status(coder="Cy") == status(coder="") == 409
        key = desk.next("ana")["item"]["key"]
        for label in (7, [7], [{"name": 7}], [], [{"name": "pos"}, {"name": "neg"}]):
            assert status(f"{link}answer", json={"coder": "Ana", "key": key, "label": label}) == 400
        assert status(json=[1]) == status(json={}) == status(coder=7) == 400
        assert status(f"{link}take", json={"coder": "Ana", "key": "0" + key}) == 409
    assert not Path("page.csv").exists()
    with opened() as again, opened(source_of(out="other.csv")) as other:
        assert again.secret == desk.secret != other.secret


def test_mistakes_are_named_before_the_page_is_served(cli, pool):
    pool()
    serve = ["serve", "pool.csv", "--no-browser", "--port=0"]
    assert "--out labels.csv" in cli(*serve, status=1).err
    assert "end its name in .csv" in cli(*serve, "--out=page.xlsx", status=1).err
    assert "one of the input files" in cli(*serve, "--out=pool.csv", status=1).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = f"--port={taken.getsockname()[1]}"
        assert "Cannot listen" in cli(*serve[:3], port, "--out=page.csv", status=1).err
    tags = ["serve", EXAMPLES / "sentences_test.conll", "--port=0", "--out=page.conll"]
    assert "for classes" in cli(*tags, "--overlap=0.2", status=1).err
    assert "needs to know the classes" in cli("select", "pool.csv", "--out=b.html", status=1).err
    cli("select", "pool.csv", "--classes=pos,neg", "--out=b.html")
    assert "Save labels" in cli("status", "pool.csv", "--labels=b.html", status=1).err
