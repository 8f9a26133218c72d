"""`stanal label`, in a real pseudo-terminal."""

import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pexpect
import psutil
import pytest
from prompt_toolkit.keys import Keys

from stanal import HierarchicalLogistic, InputError, Learner
from stanal.cli.terminal import Menu, Screen, ask, class_keys
from stanal.labelling.live import LiveSession, reweighted
from stanal.project.opening import live_session, resumed
from stanal.project.options import ModelOptions, Source


@pytest.fixture
def start(pool):
    started = []

    def spawn(*options):
        command = ["-m", "stanal", "label", "pool.csv", "--out", "mine.csv", *options]
        started.append(pexpect.spawn(sys.executable, command, encoding="utf-8", timeout=120))
        return started[-1]

    yield spawn
    for terminal in started:
        terminal.close(force=True)


def shown(terminal, key=None):
    """The id of the next item, once it waits for an answer."""
    if key:
        terminal.send(key)
    terminal.expect(r"labelled \| (\w+)")
    name = terminal.match[1]
    terminal.expect(r"\x1b\[K\? ")
    return name


def saved():
    return (
        pd.read_csv("mine.csv", dtype=str, keep_default_na=False)[["id", "label"]]
        .to_numpy()
        .tolist()
    )


def test_label_skip_undo_kill_and_resume(pool, start):
    pool(6)
    terminal = start()
    first = shown(terminal)
    second = shown(terminal, "xp")
    assert saved() == [[first, "pos"]]
    third = shown(terminal, "s")
    shown(terminal, "p")
    assert shown(terminal, "u") == third
    fourth = shown(terminal, "N")
    expected = [[first, "pos"], [second, ""], [third, "neg"]]
    other = start()
    other.expect("Another `stanal label` is writing")
    terminal.kill(9)
    terminal.wait()
    assert saved() == expected
    assert fourth not in (first, second, third)

    terminal = start()
    terminal.expect("8 labelled")
    fifth = shown(terminal)
    shown(terminal, "p")
    helpers = psutil.Process(terminal.pid).children(recursive=True)
    terminal.send("q")
    terminal.expect("1 new label")
    assert terminal.wait() == 0
    assert saved() == [*expected, [fifth, "pos"]]
    assert fifth not in (first, second, third)
    assert not psutil.wait_procs(helpers, 5)[1]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_search_a_full_disk_and_text_that_stays_text(pool, reviews, start):
    pool(rows=reviews[:30].assign(text="=\x1b]0;title\x07" + reviews.text[:30]))
    classes = [
        f"{verb} {thing}"
        for verb in ("lost", "new", "late")
        for thing in ("card", "pin", "phone", "bill")
    ]
    terminal = start("--classes", ",".join(classes), "--set", "method=approximate")
    first = shown(terminal)
    assert r"=\x1b]0;title\x07" in terminal.before
    second = shown(terminal, "pix\x7fn new\r")
    limits = resource.prlimit(terminal.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(
        terminal.pid, resource.RLIMIT_FSIZE, (Path("mine.csv").stat().st_size + 5, limits[1])
    )
    terminal.send("\r")
    terminal.expect("that was not saved")
    assert shown(terminal) == second
    assert saved() == [[first, "new pin"]]
    resource.prlimit(terminal.pid, resource.RLIMIT_FSIZE, limits)
    shown(terminal, "bill\x1b[B\r")
    terminal.sendintr()
    assert "Traceback" not in terminal.read()
    assert saved() == [[first, "new pin"], [second, "lost bill"]]
    assert pd.read_csv("mine.csv").text.str.startswith("'=").all()
    assert not list(Path().glob("*.part"))


def test_early_and_unknown_keys_answer_nothing(pool, start):
    pool(6)
    terminal = start("--set=method=approximate")
    terminal.sendline("p" * 2000)
    terminal.send("\x1b")
    first = shown(terminal)
    terminal.send("\x1b[1;3D")  # Alt and Left
    terminal.send("\x1b[99n")
    shown(terminal, "n")
    terminal.send("\x1b")
    terminal.expect("1 new label")
    assert saved() == [[first, "neg"]]


def test_it_needs_a_terminal_and_classes(cli, pool):
    pool()
    assert "needs a terminal" in cli("label", "pool.csv", "--out", "mine.csv", status=1).err


def test_reweighting_is_bayes_rule():
    draws = np.random.default_rng(0).dirichlet([2, 2, 2], size=(300, 4))
    joint = np.einsum("d,d,dik->ik", draws[:, 1, 2], draws[:, 3, 0], draws)
    assert reweighted(draws, draws[:, [1, 3], [2, 0]]) == pytest.approx(
        joint / joint.sum(1, keepdims=True)
    )


def test_answers_steer_the_picks_at_once_and_reach_the_next_fit(reviews):
    y, model = reviews.label.where(reviews.index < 10), HierarchicalLogistic(method="approximate")
    session, differing = (
        LiveSession(Learner(model, reviews.text, y, reviews.domain), Mock(source="none")),
        0,
    )
    session.close()  # so that no refit changes the draws
    for _ in range(10):
        row, followers = session.next().row, set()
        for label in ("pos", "neg", None):
            session.answer(row, label)
            followers.add(session.next().row)
            session.undo()
            del session._open[""][0]  # the follower, which would otherwise keep its turn
        differing += len(followers) > 1
        session.answer(row, None)
    assert differing > 5  # an answer need not change the next pick

    with closing(
        LiveSession(Learner(model, reviews.text, y, reviews.domain), Mock(source="none"))
    ) as session:
        for _ in range(10):
            assert not session.lookahead.is_fitting
            session.answer(row := session.next().row, "pos")
        while (
            not session.lookahead.snapshot.log.known[row] and session.lookahead.refit_error is None
        ):
            session.lookahead._worker.join(0.05)
    assert session.lookahead.snapshot.log.labels[row] == "pos"
    assert row not in session.lookahead.snapshot.rows


def test_several_people_label_at_once_and_each_undoes_their_own(pool):
    truth = pool(6).set_index("id").label
    source = Source((Path("pool.csv"),), coder="Who", out=Path("all.csv"))
    project = resumed(source, ModelOptions(settings={"method": "approximate"}))

    def work(coder):
        done = []
        for _ in range(15):
            done.append(session.next(coder).row)
            session.answer(done[-1], truth[project.labelled.pool.ids[done[-1]]], coder)
        assert session.undo(coder)
        assert session.next(coder).row == done.pop()
        return done

    with live_session(project, None) as session, ThreadPoolExecutor(3) as people:
        done = dict(zip(("ana", "ben", "cy"), people.map(work, ("ana", "ben", "cy")), strict=True))
        assert not session.undo("dee")
        with pytest.raises(InputError, match="not the one being asked about"):
            session.answer(session.next("ana").row, "pos", "ben")
    again = resumed(source, ModelOptions()).labelled.log
    assert again.known.sum() == session.labelled == 6 + 3 * 14
    assert again.labels.tolist() == session.learner.log.labels.tolist()
    assert all([*again.votes[row]] == [coder] for coder, own in done.items() for row in own)


def test_keys_are_initials_or_digits():
    assert class_keys(["0", "1"]) == {"0": "0", "1": "1"}
    assert class_keys(["ham", "spam"]) == {"1": "ham", "2": "spam"}
    assert class_keys(["-1", "1", "10", "2"]) == {"a": "-1", "1": "1", "b": "10", "2": "2"}
    assert not class_keys(list("abcdefghijk"))


def test_several_classes_are_ticked_under_their_definitions(pool, start):
    pool(6)
    Path("codes.csv").write_text("class,description\npos,praise\x1b[2J of it\nneg,a complaint\n")
    terminal = start("--multi-label", "--codebook=codes.csv", "--set=method=approximate")
    terminal.expect_exact(r"pos: praise\x1b[2J of it")
    for keys in ("\rpn\r", "-", "pnp\r", "q"):
        terminal.expect(r"\[q\] quit")
        terminal.send(keys)
    terminal.expect("3 new labels")
    assert [label for _, label in saved()] == ["neg|pos", "-", "neg"]


def test_several_of_many_classes_are_found_by_typing(capsys):
    names = [f"topic {letter}" for letter in "abcdefghijkl"]
    menu, question = Menu(names, {"topic a": "the first"}, True), Screen("", "A text", names)
    keys = ["?", Keys.Enter, Keys.Right, "k", Keys.Enter, Keys.Enter]
    assert ask(question, menu, iter(keys)) == {"topic a", "topic k"}
    assert "topic a: the first" in capsys.readouterr().out
    assert ask(question, menu, iter("-")) == set()
