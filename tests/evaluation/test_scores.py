import io

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics

from stanal import InputError
from stanal.evaluation import measurement_error, pr_area, probability_better, roc_area, scores
from stanal.evaluation.metrics import METRICS


def predictions(rows, classes, seed=0):
    """Calibrated ones, with ties."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 1.5, (rows, classes)).round(1)
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), special.softmax(logits, axis=1)


@pytest.mark.parametrize("classes", [2, 4])
def test_every_metric_is_scikit_learns(classes):
    y, proba = predictions(200, classes)
    weights, best = np.random.default_rng(0).random(200), proba.argmax(axis=1)
    truth, score = (y, proba[:, 1]) if classes == 2 else (np.eye(classes)[y], proba)
    gaps = [
        pd.Series(weights * ((y == k) - p)).groupby(p * 10 // 1).sum().abs().sum()
        for k, p in enumerate(proba.T)
    ]
    expected = {
        "accuracy": metrics.accuracy_score(y, best, sample_weight=weights),
        "macro_f1": metrics.f1_score(y, best, average="macro", sample_weight=weights),
        "log_loss": metrics.log_loss(y, proba, sample_weight=weights),
        "calibration_error": sum(gaps) / 2 / weights.sum(),
        "roc_area": metrics.roc_auc_score(truth, score, sample_weight=weights),
        "pr_area": metrics.average_precision_score(truth, score, sample_weight=weights),
    }
    assert {name: f(y, proba, weights[None])[0] for name, f in METRICS.items()} == pytest.approx(
        expected
    )


def test_intervals_cover_the_population_value():
    truth = scores(*predictions(100_000, 2, 999), resamples=1).value
    tables = [scores(*predictions(150, 2, s), resamples=200, random_state=s) for s in range(80)]
    assert np.mean([truth.between(t.low, t.high) for t in tables], axis=0).min() > 0.85


def test_a_small_sample_is_not_taken_as_certain():
    y, proba = np.arange(20) % 2, np.tile([[0.9, 0.1], [0.1, 0.9]], (10, 1))
    rival = np.vstack([proba[:1, ::-1], proba[1:]])
    table = scores(y, proba, domains=["all"] * 20, rival=rival, random_state=0)
    assert table.domain.unique().tolist() == ["all", "all (domain)"]
    table = table[:6].set_index("metric")
    assert table.low[["macro_f1", "roc_area", "pr_area"]].max() < 0.92
    assert table.beats_rival["accuracy"] == pytest.approx(stats.beta.sf(0.5, 2, 1), abs=0.05)


def test_noisy_areas_equal_simulation():
    rng = np.random.default_rng(0)
    y = np.arange(30) % 3 == 0
    first, second = y + rng.normal(size=(2, 30))
    noisy = [s + 0.7 * rng.normal(size=(3000, 30)) for s in (first, second)]
    areas = [(s[:, y, None] > s[:, None, ~y]).mean(axis=(1, 2)) for s in noisy]
    assert roc_area(y, first, 0.7) == pytest.approx(areas[0].mean(), abs=0.004)
    expected = np.mean([metrics.average_precision_score(y, s) for s in noisy[0][:400]])
    assert pr_area(y, first, 0.7, random_state=0) == pytest.approx(expected, abs=0.015)
    wins = (1 + np.sign(areas[0] - areas[1])).mean() / 2
    assert probability_better(y, first, second, 0.7, random_state=0) == pytest.approx(
        wins, abs=0.04
    )
    assert roc_area(y, first) == pytest.approx(metrics.roc_auc_score(y, first))
    assert roc_area(y, first, 1e9) == pytest.approx(0.5)
    assert probability_better(y, first, first, resample=True, draws=9) == 0.5


def test_sigma_is_estimated_or_integrated_over():
    rng = np.random.default_rng(0)
    assert measurement_error(rng.normal(np.arange(3000)[:, None], 0.3, (3000, 2))) == pytest.approx(
        0.3, rel=0.04
    )
    y, repeats = np.array([1, 0, 1]), np.array([[2.0, 1], [0.5, 0], [1, 3]])
    sigma = measurement_error(repeats)
    assert roc_area(y, repeats, "estimate") == roc_area(y, repeats.mean(axis=1), sigma / np.sqrt(2))
    posterior = sigma * np.sqrt(3 / stats.chi2.ppf((np.arange(500) + 0.5) / 500, 3))
    expected = np.mean([roc_area(y, repeats, s) for s in posterior])
    assert roc_area(y, repeats, "integrate") == pytest.approx(expected, abs=1e-3)


def test_mistakes_are_named():
    for words, attempt in [
        ("repeated measurements", lambda: roc_area([0, 1], [1, 2], "estimate")),
        ("both True", lambda: roc_area([1, 1], [1, 2])),
        ("NaN", lambda: pr_area([0, 1], [1, np.nan])),
        ("sum to one", lambda: scores([0, 1], [[1, 1], [0, 1]])),
        ("not among", lambda: scores(["a", "c"], np.eye(2), ["a", "b"])),
    ]:
        with pytest.raises(InputError, match=words):
            attempt()


def test_the_command(cli, reviews):
    for name, rows in [("few", reviews[:8]), ("many", reviews[:150]), ("test", reviews[150:])]:
        rows.to_csv(f"{name}.csv")
    for name in ("few", "many"):
        cli("fit", f"{name}.csv", "--set=method=approximate", f"--out={name}.nc")
    out = cli("evaluate", "many.nc", "test.csv", "--against=few.nc").out
    table = pd.read_csv(io.StringIO(out), index_col=["domain", "metric"])
    predicted = pd.read_csv(io.StringIO(cli("predict", "many.nc", "test.csv").out)).prediction
    right = (reviews.label[150:] == predicted.to_numpy()).groupby(reviews.domain).mean()
    assert table.value["books", "accuracy"] == pytest.approx(right["books"], abs=1e-4)
    assert table.beats_rival["all", "log_loss"] > 0.99
    assert "noisy_roc_area" in cli("evaluate", "many.nc", "test.csv", "--sigma=0.2").out
    assert "fitted on all 8" in cli("evaluate", "many.nc", "few.csv", status=1).err
    reviews.to_csv("all.csv")
    assert cli("evaluate", "many.nc", "all.csv", "--against=few.nc").out == out


def test_calibration_error_sees_a_class_that_is_favoured():
    """Texts given a half are 83% positive, and yet the likeliest class is right half the time."""
    positive = np.tile([0.49, 0.51], 300)
    y, proba = (np.arange(600) // 2 % 6 > 0).astype(int), np.column_stack([1 - positive, positive])
    assert np.mean(proba.argmax(axis=1) == y) == 0.5
    assert METRICS["calibration_error"](y, proba, np.ones((1, 600))) == pytest.approx([1 / 3])
