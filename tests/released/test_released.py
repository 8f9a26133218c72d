"""Programs and files of earlier releases keep working. observe.py made their records."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.released import observe

HERE = Path(__file__).parent
FIRST, LATEST = HERE / "d6d921e", HERE / "3632a8d"
MODEL_FORMATS = {FIRST: "format-1", LATEST: "format-2"}
pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


def recorded(name):
    return json.loads((LATEST / f"{name}.json").read_text())


def test_every_call_still_fits_its_signature():
    now = observe.signatures()
    signatures = recorded("signatures")
    # The one default that has changed, with its upgrade step in the changelog.
    next(each for each in signatures["stanal.ChainCRF"] if each[0] == "encoder")[2] = "'auto'"
    for name, before in signatures.items():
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


@pytest.mark.parametrize(
    "record", sorted(HERE.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_draws_picks_and_exports_as_it_did(record):
    name, before = record.stem, dict(np.load(record))
    now = observe.stored_results(observe.STORED / MODEL_FORMATS[record.parent] / f"{name}.nc")
    if record.parent == FIRST and name != "crf":  # it was wrong, and test_leave_one_out.py has it
        del before["log_likelihood y"]
        if name == "transductive":  # where it cannot be right, there is none
            del before["log_likelihood y layout"]
    elif name in ("logistic", "sets"):  # it was edited, and test_leave_one_out.py has it too
        del before["log_likelihood y"]
    assert set(before) <= set(now)
    for key, values in before.items():
        # A tagger's file has no draws. Stan makes them again, and magnifies any rounding.
        redrawn = name == "crf" and key.startswith(("posterior", "sample_stats", "log_likelihood"))
        if values.dtype.kind == "U":
            assert now[key] == values, key
        elif not redrawn:
            tolerance = 0.02 if (name, key) == ("crf", "draws") else 1e-5
            np.testing.assert_allclose(now[key], values, 1e-5, tolerance, err_msg=key)


def test_a_stored_job_has_the_labels_and_the_audit_that_it_had(cli):
    shutil.copytree(LATEST / "job", ".", dirs_exist_ok=True)
    observe.write_data()
    assert observe.job_results() == recorded("job")


def test_a_batch_of_the_first_layout_is_read(cli):
    observe.write_data()
    batch = pd.read_csv(FIRST / "batch.csv")
    batch.assign(label=["new", "new", "", "", ""]).to_csv("filled.csv", index=False)
    again = cli("select", "pool.csv", "--labels=filled.csv", observe.APPROXIMATE, "--batch=200")
    assert "32 labelled" in again.err
    assert "new 2" in again.err
    assert not any(name in again.out for name in batch["id"])


def test_a_batch_of_sentences_in_the_first_layout_is_read(cli):
    """One tag of each sentence is corrected."""
    blocks = (FIRST / "batch.conll").read_text("utf-8").split("\n\n")
    corrected = (block.replace("\tO\n", "\tB-NEW\n", 1) for block in blocks)
    Path("done.conll").write_text("\n\n".join(corrected), "utf-8")
    said = cli("select", observe.EXAMPLES / "sentences.txt", "--labels=done.conll").err
    assert "120 sentences, 10 tagged" in said


@pytest.mark.parametrize("record", [FIRST, LATEST], ids=lambda path: path.name)
def test_a_study_folder_keeps_its_runs_and_can_be_used_again(cli, record):
    observe.write_data()
    shutil.copytree(record / "study", "study")
    runs = {path: path.read_bytes() for path in Path("study/runs").iterdir()}
    cli(*observe.STUDY)
    assert runs == {path: path.read_bytes() for path in runs}
    now, before = (pd.read_csv(f / "results.csv") for f in (Path("study"), record / "study"))
    assert now.drop(columns="value").equals(before.drop(columns="value"))
