"""Programs and files of an earlier release keep working. observe.py made its record."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stanal.models.logistic import approximation, leaving_out
from stanal.models.logistic.propagation import summed
from tests.released import observe

RECORD = Path(__file__).parent / "d6d921e"
pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")

# The defaults have become better. These options are the docs' way to that release's.
# Its approximation held the domains' intercept scale at the median, as this narrow prior does.
PLAIN_MODEL = ["--set=neighbours=0", "--set=share_prior=6,1.5", "--set=intercept_prior=.5,.1,1e-9"]
PLAIN_PICKS = "--strategy=maxgec-plain"
BETTER_DEFAULTS = {
    "stanal.HierarchicalLogistic": ("share_prior", "intercept_prior"),
    "stanal.ChainCRF": ("domain_share", "max_treedepth"),  # the depth is still 5 with no encoder
}
REPLACED = {"first batch", "large batch"}  # by influence, where that release clustered the pool


def plain(options):
    if "--model=naive-bayes" in options:
        return [*options, "--features=plain-counts"]
    if "--model=crf" in options:
        return [PLAIN_PICKS, *options]
    if options[0] != "pool.csv":
        return options
    return [PLAIN_PICKS, *PLAIN_MODEL, *(o for o in options if o != "--strategy=maxgec")]


def recorded(name):
    return json.loads((RECORD / f"{name}.json").read_text())


@pytest.fixture
def inputs(cli, monkeypatch):
    """That release's approximation left part of each label in, and so was too sure of itself.

    With that fault put back, all else must be as it was.
    """
    solved = threading.local()

    def intercept_variance(terms, variances, information):
        return np.full(len(information), 1 / (information.sum() + 1 / variances[0]))

    def propagate(terms, *arguments):
        solved.terms, solved.solution = terms, real_propagate(terms, *arguments)
        return solved.solution

    def find_stretch(left_out, labelled):
        effects, cavity, variances, *_ = solved.solution
        mean = summed(solved.terms, variances)(effects.dual) - cavity[:, None] * effects.dual
        return real_find_stretch(left_out._replace(mean=mean), labelled)

    real_propagate, real_find_stretch = approximation.propagate, approximation.find_stretch
    monkeypatch.setattr(approximation, "propagate", propagate)
    monkeypatch.setattr(approximation, "find_stretch", find_stretch)
    monkeypatch.setattr(approximation, "_MOST_EXACT", 0)  # that release estimated every variance
    monkeypatch.setattr(leaving_out, "intercept_variance", intercept_variance)
    observe.write_inputs()


def test_every_call_still_fits_its_signature():
    now = observe.signatures()
    for name, before in recorded("signatures").items():
        defaults = {new[0]: new[2] for new in now[name] if new[0] in BETTER_DEFAULTS.get(name, ())}
        before = [[word, kind, defaults.get(word, default)] for word, kind, default in before]
        by_position = [parameter for parameter in before if parameter[1] != "KEYWORD_ONLY"]
        assert now[name][: len(by_position)] == by_position, name
        assert all(parameter in now[name] for parameter in before), name
        assert all(new[2] is not None for new in now[name] if new not in before), name


def test_every_flag_is_still_there():
    now = observe.flags()
    for name, before in recorded("flags").items():
        assert set(before["choices"]) <= set(now[name]["choices"]), name
        assert now[name].get("multiple") or not before.get("multiple"), name
        widened = {"choices": [], "multiple": None}
        assert now[name] | widened == before | widened, name


@pytest.mark.parametrize("name", [*observe.CLASSIFIERS, "crf"])
def test_a_stored_model_draws_picks_and_exports_as_it_did(name):
    now, before = observe.stored_results(name), np.load(RECORD / f"{name}.npz")
    before = dict(before)
    if name != "crf":  # a classifier's log_likelihood was wrong, and test_leave_one_out.py has it
        del before["log_likelihood y"]
    if name == "transductive":  # where it cannot be right, there is none
        del before["log_likelihood y layout"]
    assert set(before) <= set(now)
    for key, values in before.items():
        # A tagger's file has no draws. Stan makes them again, and magnifies any rounding.
        redrawn = name == "crf" and key.startswith(("posterior", "sample_stats", "log_likelihood"))
        if values.dtype.kind == "U":
            assert now[key] == values, key
        elif not redrawn:
            tolerance = 0.02 if (name, key) == ("crf", "draws") else 1e-5
            np.testing.assert_allclose(now[key], values, 1e-5, tolerance, err_msg=key)


@pytest.mark.parametrize("name", [name for name in observe.ROUNDS if name not in REPLACED])
def test_select_picks_what_it_did(inputs, name):
    assert observe.picked_ids(plain(observe.ROUNDS[name])) == recorded("picks")[name]


def test_a_batch_of_texts_is_written_and_read_as_it_was(cli, inputs):
    cli("select", *plain(["pool.csv", *observe.APPROXIMATE, "--batch=5", "--out=batch.csv"]))
    before = pd.read_csv(RECORD / "batch.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("batch.csv").drop(columns="stanal_stamp"), before, atol=2e-3
    )
    before.assign(label=["new", "new", "", "", ""]).to_csv("filled.csv", index=False)
    again = cli("select", "pool.csv", "--labels=filled.csv", *observe.APPROXIMATE, "--batch=200")
    assert "32 labelled" in again.err
    assert "new 2" in again.err
    assert not any(name in again.out for name in before["id"])


def test_a_batch_that_is_still_untouched_may_be_replaced(cli, inputs):
    for name in ("batch.csv", "batch.conll"):
        shutil.copy(RECORD / name, name)
        cli("select", observe.EXAMPLES / "sentences.txt", "--model=crf", "--out=batch.conll")
        cli("select", "unlabelled.csv", "--out=batch.csv")
        assert Path(name).read_bytes() != (RECORD / name).read_bytes()


def test_a_batch_of_sentences_is_written_and_read_as_it_was(cli, inputs):
    def lines(text):
        return [line for line in text.splitlines() if not line.startswith("# gibbs_error")]

    options = ["select", "pool.conll", "--strategy=maxgec-map"]
    assert lines(cli(*options).out) == lines((RECORD / "batch.conll").read_text("utf-8"))
    assert "120 sentences, 22 tagged" in cli(*options, "--labels", RECORD / "batch.conll").err


def test_a_study_folder_keeps_its_runs_and_gives_its_scores_again(cli, inputs):
    shutil.copytree(RECORD / "study", "study")
    runs = {path: path.read_bytes() for path in Path("study/runs").iterdir()}
    cli(*observe.STUDY, *PLAIN_MODEL)
    assert runs == {path: path.read_bytes() for path in runs}
    now, before = (pd.read_csv(f / "results.csv") for f in (Path("study"), RECORD / "study"))
    assert now.drop(columns="value").equals(before.drop(columns="value"))
    random = before["strategy"] == "random"
    np.testing.assert_allclose(now["value"][random], before["value"][random], atol=2e-3)
