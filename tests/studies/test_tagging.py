from pathlib import Path

import pandas as pd
import pytest

from stanal import ChainCRF, InputError, read_conll
from stanal.studies import study_active

EXAMPLES = Path(__file__).parents[2] / "examples"
FILES = [EXAMPLES / "sentences_answers.conll", EXAMPLES / "sentences_test.conll"]


def test_the_active_study_runs_every_strategy(cli):
    design = ("--initial", 3, "--budget", 7, "--batch", 4, "--repeats", 1, "--jobs", 1)
    said = cli("study", "active", FILES[1], *design, "--set", "chains=1", "--out", "out").out
    assert "entity F1" in said
    results = pd.read_csv("out/results.csv").query("metric == 'entity_f1'")
    start, end = (results[results.labels == n].set_index("strategy") for n in (3, 7))
    assert {"random", "longest", "entropy", "least-confidence", "maxgec-map"} < set(end.index)
    assert {"gibbs", "maxgec", "maxgec-map-per-token"} < set(end.index)
    assert start.value.nunique() == 1
    assert end.value.mean() > start.value.mean()
    assert end.tokens["longest"] == end.tokens.max() > end.tokens["maxgec-map-per-token"]
    assert "Viterbi" in Path("out/report.html").read_text("utf-8")


def test_the_domain_study_shows_what_sharing_gives_a_new_domain(cli):
    design = ("--sizes", 15, "--target-sizes", 0, "--targets", 1, "--repeats", 1, "--jobs", 1)
    cli("study", "domains", *FILES, "--domain-per-file", *design, "--out", "out")
    results = pd.read_csv("out/results.csv").query("metric == 'entity_f1' and labels == 0")
    scores = results.set_index("pooling").value
    assert min(scores["partial"], scores["complete"]) > 0.6 > 0.2 > scores["none"]


def test_other_tags_are_scored_by_token_and_bad_input_is_refused():
    X, y, _ = read_conll(FILES[1])
    kinds = [[tag[-3:] for tag in tags] for tags in y]
    design = {"strategies": ["random"], "initial": 0, "budget": 10, "repeats": 1, "n_jobs": 1}
    results = study_active(X, kinds, model=ChainCRF(scale=2), **design).results
    assert set(results.metric) == {"token_accuracy"}
    assert results.value.iloc[-1] > 0.75
    with pytest.raises(InputError, match="needs tagged sentences"):
        study_active(X, None)
    with pytest.raises(InputError, match="takes the model 'crf'"):
        study_active(X, y, model="logistic")
