import os
import signal
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

# Some tests import the encoder's libraries before stanal does.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

EXAMPLES = Path(__file__).parent.parent / "examples"


class Finished(NamedTuple):
    status: int
    out: str
    err: str


def pytest_collection_modifyitems(config, items):
    """Leave out those that need PyTorch unless asked, and start with those that compile."""
    if config.option.markexpr != "pytorch":
        items[:] = [item for item in items if not item.get_closest_marker("pytorch")]
    compiling = ("tests/stan/", "test_own_", "[walkthrough.md]", "[own-stan.md]")
    items.sort(key=lambda item: not any(part in item.nodeid for part in compiling))


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """The tests run side by side, a core each."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def words_alone():
    """In this process, "auto" finds every pool too large to encode, which saves minutes."""
    from stanal.arrays import limits

    limits.encoded_texts = limits.encoded_tokens = -1


@pytest.fixture
def default_features(monkeypatch):
    """Gives "auto" its real limits again."""
    from stanal.arrays import Limits, limits

    for name in ("encoded_texts", "encoded_tokens"):
        monkeypatch.setattr(limits, name, getattr(Limits(), name))


@pytest.fixture(autouse=True)
def messages():
    """Messages go to stderr, as they do from a command."""
    from stanal.messages import messages_shown

    with messages_shown():
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A run in the background ignores Ctrl-C, and would hand that on to the commands it tests."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("STANAL_CORPORA"):
        pytest.skip("STANAL_CORPORA does not name the folder of real corpora")
    return Path(os.environ["STANAL_CORPORA"])


@pytest.fixture(scope="session")
def reviews():
    """The model-written example with all its labels, shuffled. Copy it before changing it."""
    frame = pd.read_csv(EXAMPLES / "reviews.csv").merge(pd.read_csv(EXAMPLES / "answers.csv"))
    return frame.sample(frac=1, random_state=0, ignore_index=True).astype(object)


@pytest.fixture(scope="session")
def word_counts():
    """A function that simulates counts, labels and domain names."""

    def simulate(rows=60, classes=2, words=30, domains=3, seed=0):
        rng = np.random.default_rng(seed)
        y, domain = np.arange(rows) % classes, rng.integers(domains, size=rows)
        topics = rng.dirichlet(np.ones(words), classes)
        return rng.multinomial(15, topics[y]), y, np.array([f"d{d}" for d in domain])

    return simulate


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """A function that runs `stanal` in this process, in an empty folder."""
    from stanal.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        finished = Finished(ended.value.code, *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return run


@pytest.fixture(scope="session")
def topics():
    """Model-written texts that each name up to three topics, with the lists of those."""
    rng = np.random.default_rng(0)
    words = {
        "cost": ["price", "cheap", "expensive", "bill"],
        "food": ["soup", "bread", "dinner", "menu"],
        "staff": ["waiter", "rude", "friendly", "manager"],
    }
    filler = ["we", "went", "there", "today", "again", "with", "family", "it", "was", "late"]
    labels = [[name for name in words if rng.random() < 0.35] for _ in range(260)]
    texts = [
        " ".join(rng.permutation([*rng.choice(filler, 5), *(rng.choice(words[k]) for k in own)]))
        for own in labels
    ]
    ids, domains = [f"t{n}" for n in range(260)], ["north", "south"] * 130
    return pd.DataFrame({"id": ids, "domain": domains, "text": texts, "label": labels})


@pytest.fixture
def pool(cli, reviews):
    """Writes pool.csv, with this many labels in it, and returns all the rows with their labels."""

    def write(labels=0, rows=reviews):
        rows.assign(label=rows.label.where(rows.index < labels)).to_csv("pool.csv", index=False)
        return rows

    return write


@pytest.fixture
def answer(reviews):
    """Fills in a CSV batch, as a person would, and returns it."""

    def fill(path):
        batch = pd.read_csv(path, dtype=str)
        batch["label"] = batch.id.map(reviews.set_index("id").label)
        batch.to_csv(path, index=False)
        return batch

    return fill
