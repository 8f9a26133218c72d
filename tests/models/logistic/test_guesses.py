"""Guesses and predictors beside the text, from Python. The guesses here are simulated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import stanal
from analysis.calibration.logistic_calibration import uniformity
from analysis.calibration.side_calibration import guess_ranks
from stanal import HierarchicalLogistic, InputError
from stanal.data import guesses
from stanal.data.guesses import guessed_classes, read_votes
from stanal.features.columns import ColumnVectorizer
from stanal.formats.model_file import read_model

CLASSES = np.array(["a", "b", "c"], dtype=object)


@pytest.fixture(scope="module")
def rows():
    """Texts that say nothing of their classes, in two domains."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(60, size=8)) for _ in range(600)]
    frame = pd.DataFrame({"body": texts, "domain": ["x", "y"] * 300, "sure": rng.random(600)})
    frame["label"] = CLASSES[codes := rng.integers(3, size=600)]
    frame["noise"] = CLASSES[rng.integers(3, size=600)]
    frame["good"] = frame.label.where(rng.random(600) < 0.8, frame.noise)
    frame["local"] = frame.label.where(frame.domain == "x", frame.noise)
    frame["hedged"] = frame.label.where(frame.sure > 0.5, frame.noise)
    return frame.assign(swapped=CLASSES[(codes + 1) % 3])


def fitted(frame, labels, method="approximate", **settings):
    model = HierarchicalLogistic(text_column="body", method=method, random_state=0, **settings)
    return model.fit(frame, frame.label.where(np.arange(len(frame)) < labels))


def test_with_no_label_the_model_is_the_guess(rows):
    model = fitted(rows, 0, guess_columns="hedged", confidence_columns="sure")
    assert model.predict(rows).tolist() == rows.hedged.tolist()
    top = model.predict_proba(rows).max(axis=1)
    assert top[rows.sure > 0.8].min() > top[rows.sure < 0.2].max()


def test_with_no_label_probabilities_are_followed(rows):
    proba = np.random.default_rng(0).dirichlet([0.3] * 3, len(rows))
    frame = rows.assign(**dict(zip(["p_a", "P_B", "p_c"], 100 * proba.T, strict=True)))
    found = fitted(frame, 0, guess_columns="p_*", classes=CLASSES).predict_proba(frame)
    assert np.mean(found.argmax(axis=1) == proba.argmax(axis=1)) > 0.97
    assert np.corrcoef(found.ravel(), proba.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_labels_teach_which_source_to_trust_and_where(rows, method):
    model = fitted(
        rows, 150, method, guess_columns=["noise", "good", "local"], domain_column="domain"
    )
    posterior = model.to_arviz().posterior.mean(["chain", "draw"])
    weights = posterior["domain_guess_weight"].to_pandas()
    assert weights.loc["x", "local"] > weights.loc["y", "local"] + 1
    assert posterior["guess_weight"].sel(guess="good") > posterior["guess_weight"].sel(
        guess="noise"
    )
    new = rows[150:]
    assert model.score(new[::2], new.label[::2]) > 0.93
    assert model.score(new[1::2], new.label[1::2]) > 0.8


def test_a_few_labels_of_many_classes_seldom_overturn_a_weak_guess(reviews):
    """The texts say nothing of these classes, so each overturned guess is a loss."""
    rng, kept, rows = np.random.default_rng(0), [], reviews.rename(columns={"text": "body"})
    for _ in range(8):
        label, noise = rng.integers(8, size=(2, len(rows)))
        frame = rows.assign(label=label, weak=np.where(rng.random(len(rows)) < 0.4, label, noise))
        model = fitted(frame, 16, guess_columns="weak", classes=range(8))
        kept.append(np.mean(model.predict(frame[16:]) == frame.weak[16:]))
    assert np.mean(kept) > 0.95


def test_labels_teach_what_a_source_confuses(rows):
    assert fitted(rows, 90, guess_columns="swapped").score(rows[90:], rows.label[90:]) > 0.95


def test_labels_teach_what_a_confidence_means(rows):
    frame = rows.assign(doubt=-1000 * rows.sure)
    model = fitted(frame, 250, guess_columns="hedged", confidence_columns="doubt")
    top = model.predict_proba(frame[250:]).max(axis=1)
    assert top[frame.sure[250:] > 0.7].mean() > top[frame.sure[250:] < 0.3].mean() + 0.2


def test_the_text_mends_a_source_that_errs_at_random(reviews):
    flips = np.random.default_rng(0).random(len(reviews)) < 0.25
    guess = reviews.label.where(~flips, reviews.label.map({"pos": "neg", "neg": "pos"}))
    frame = reviews.assign(body=reviews.text, guess=guess)
    with_it, without = (
        fitted(frame, 40, guess_columns=g).score(frame[40:], frame.label[40:])
        for g in ("guess", [])
    )
    assert with_it > max(without, 1 - flips[40:].mean()) + 0.02


def test_a_row_is_distilled_without_its_own_fold():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 20)) / np.sqrt(20)
    votes = np.eye(2)[(points[:, 0] + rng.normal(0, 0.2, 400) > 0).astype(int)]
    found, others = guesses._distilled(points, votes)[3], guesses._folds(points) != 3
    ridges = (Ridge(penalty, fit_intercept=False) for penalty in guesses._PENALTIES)
    fits = [r.fit(points[others], (votes - votes.mean(0))[others]).coef_.T for r in ridges]
    assert min(abs(each - found).max() for each in fits) < 2e-3
    assert found[0, 1] > 0.5


def test_sets_are_guessed_too(topics):
    frame = topics.assign(body=topics.text, guess=["; ".join(each) or "-" for each in topics.label])
    for labels in (0, 30):
        model = fitted(frame, labels, multilabel=True, guess_columns="guess")
        assert model.predict(frame) == [sorted(each) for each in topics.label]


def test_cells_are_read_as_a_language_model_writes_them():
    cells = ["card_arrival", ' "Card arrival." ', "**1**", 1.0, ["1"], "I cannot say", "", None]
    votes = read_votes(pd.DataFrame({"g": cells}), "g", ["1", "card_arrival"], sets=False)
    assert votes[:5].argmax(axis=1).tolist() == [1, 1, 0, 0, 0]
    assert np.isnan(votes[5:]).all()
    cells = ["a|b", "a, B", '["a", "b"]', "['b' 'a']", {"a", "b"}, "a|b|zz", "-", [], "zz", ""]
    votes = read_votes(pd.DataFrame({"g": cells}), "g", ["a", "b", "c"], sets=True)
    assert votes[:8].tolist() == [[1, 1, 0]] * 6 + [[0, 0, 0]] * 2
    assert np.isnan(votes[8:]).all()
    votes = read_votes(pd.DataFrame({"p_b": ["0.8", "30%", ""]}), "p_*", ["a", "b"], sets=False)
    np.testing.assert_allclose(votes, [[0.2, 0.8], [0.7, 0.3], [np.nan] * 2])


def test_guesses_name_classes_only_while_the_labels_may_have_missed_some():
    frame = pd.DataFrame({"g": ["a", "B", "c", "N/A", "I cannot say.", 0.75] * 20 + ["once"]})

    def named(*labels, step=6):
        given = np.full(len(frame), None)
        given[: step * len(labels) : step] = labels
        return guessed_classes(frame, ["g"], given, sets=False)

    assert named() == ["B", "a", "c"]
    assert named("a", "a", "b") == ["c"]
    assert named("a", "a", "b", "b") == ["c"]
    assert named(*"ab" * 12, step=1) == ["c"]
    assert named(*"ab" * 15, step=1) == []  # five rows were guessed as c, and none is
    assert named("yes", "no") == []
    frame = pd.DataFrame({"g": ["a"] * 300 + ["c"] * 10})
    assert named(*"ab" * 24) == ["c"]
    assert named(*"ab" * 25) == []
    numbers = pd.DataFrame({"g": [0, 1, np.nan] * 3})
    assert guessed_classes(numbers, ["g"], np.full(9, None), sets=False) == [0, 1]


def test_a_cell_that_is_no_class_abstains(rows):
    odd, blank = (
        rows.assign(good=rows.good.mask(rows.sure < 0.2, cell)) for cell in ("unsure", "")
    )
    first, second = (fitted(frame, 60, guess_columns="good") for frame in (odd, blank))
    assert first.classes_.tolist() == ["a", "b", "c"]
    assert first.predict_proba(odd) == pytest.approx(second.predict_proba(blank))


def test_new_guesses_that_are_no_class_are_reported(rows, caplog):
    model = fitted(rows, 60, guess_columns="good")
    model.predict(rows[:30].assign(good=""))
    assert "abstain" not in caplog.text
    model.predict(rows[:3].assign(good="A grade"))
    assert "'A grade' is no class, and such guesses abstain: 3 in all" in caplog.text
    with pytest.raises(InputError, match="No guess in 'good' is a class"):
        model.predict(rows.assign(good=rows.good + " grade"))


@pytest.mark.parametrize(("before", "after"), [(1, 100), (100, 1), (1, -1)])
def test_confidences_on_another_scale_are_refused(rows, before, after):
    frame = rows.assign(sure=rows.sure * before)
    model = fitted(frame, 60, guess_columns="hedged", confidence_columns="sure")
    least = frame[rows.sure < 0.1]
    assert model.predict_proba(least) == pytest.approx(model.predict_proba(frame)[least.index])
    with pytest.raises(InputError, match="Put them on that scale"):
        model.predict(rows.assign(sure=rows.sure * after))


def test_confidences_may_be_words(rows):
    levels = (3 * rows.sure).astype(int)
    words = levels.map({0: "Low", 1: "medium ", 2: "HIGH"})
    first, second = (
        fitted(frame, 60, guess_columns="hedged", confidence_columns="sure").predict_proba(frame)
        for frame in (rows.assign(sure=each.mask(rows.index < 9)) for each in (levels, words))
    )
    assert first == pytest.approx(second)


def test_a_predictor_that_names_each_row_is_reported(rows):
    with pytest.warns(stanal.FitWarning, match="No two rows have the same 'name'"):
        fitted(rows.assign(name=rows.body.str.replace(" ", "")), 30, predictor_columns="name")


def test_a_learner_follows_the_classes_as_they_come(rows):
    estimator = HierarchicalLogistic(text_column="body", guess_columns="good", method="approximate")
    learner = stanal.Learner(estimator, rows.assign(good=rows.good.str.upper()))
    first = learner.next_batch(12)
    assert set(rows.good[first]) == {"a", "b", "c"}
    learner.teach(first, rows.label[first])
    assert learner.model.classes_.tolist() == ["a", "b", "c"]
    assert learner.model.score(rows, rows.label) > 0.8


def test_rounds_ask_where_the_sources_disagree(rows):
    flipped = rows.label.where(rows.sure > 0.2, rows.swapped)
    frame = rows.assign(one=rows.label.where(rows.index % 2 == 0, flipped))
    frame["two"] = rows.label.where(rows.index % 2 == 1, flipped)
    estimator = HierarchicalLogistic(text_column="body", guess_columns=["one", "two"])
    learner = stanal.Learner(estimator, frame, rows.label.where(rows.index < 30))
    assert (frame.one != frame.two)[learner.next_batch(20)].mean() > 0.7


@pytest.mark.parametrize("written", [str, "{}-06-30".format, "30/06/{}".format, "Jun {}".format])
def test_next_year_follows_the_trend(rows, written):
    rng = np.random.default_rng(0)
    years = rng.integers(2015, 2025, len(rows))
    label = np.where(rng.logistic(size=len(rows)) < 0.5 * (years - 2021), "yes", "no")
    frame = rows.assign(label=label, when=list(map(written, years)))
    model = fitted(frame, 200, predictor_columns="when")
    shares = [
        model.predict_proba(frame.assign(when=written(year)))[:, 1].mean()
        for year in (2016, 2024, 2026)
    ]
    assert shares == pytest.approx([0.08, 0.82, 0.92], abs=0.1)
    assert shares[2] > shares[1] + 0.03


def test_dates_are_read_in_the_order_that_their_column_shows():
    def read(*cells):
        frame = pd.DataFrame({"d": cells})
        return ColumnVectorizer(dates=True).fit_transform(frame).toarray()

    plain = read("2024-01-02", "2024-03-25", "2025-02-01", "")
    for cells in (["2/1/2024", "25/3/2024", "1.2.2025"], ["1/2/24", "3/25/24", "Feb 1, 2025"]):
        assert read(*cells, "NA") == pytest.approx(plain)
    assert read(*pd.to_datetime(["2024-01-02", "2024-03-25", "2025-02-01", None])) == pytest.approx(
        plain
    )
    assert read("may", "june", "may").shape == (3, 2)
    with pytest.raises(InputError, match="whether the day or the month"):
        read("1/2/2024", "3/4/2024")
    day_first = ColumnVectorizer(dates=True).fit(pd.DataFrame({"d": ["2/1/2024", "25/3/2024"]}))
    with pytest.raises(InputError, match="'3/25/2024' is not one with the day first"):
        day_first.transform(pd.DataFrame({"d": ["1/2/2024", "3/25/2024"]}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"guess_columns": "absent"}, "no column 'absent'"),
        ({"guess_columns": "q_*"}, "no column 'q_"),
        ({"guess_columns": "domain"}, "No guess in 'domain' is a class"),
        ({"guess_columns": ["good", "good"]}, "named twice"),
        ({"confidence_columns": "sure"}, "goes with the guess"),
        ({"guess_columns": "good", "confidence_columns": "noise"}, "'noise' holds numbers, but"),
        ({"guess_columns": "log_*"}, "no logarithms"),
    ],
)
def test_mistakes_are_named(rows, settings, message):
    with pytest.raises(InputError, match=message):
        fitted(rows.assign(log_a=-1.0, log_b=-2.0), 30, **settings)


def test_a_saved_model_predicts_alike_and_keeps_no_stray_guess(rows, tmp_path):
    frame = rows.assign(good=rows.good.mask(rows.index > 500, "a secret"), kind=rows.local)
    frame.loc[599, "kind"] = "a secret too"
    columns = {"guess_columns": "good", "confidence_columns": "sure", "predictor_columns": "kind"}
    model = fitted(frame, 50, domain_column="domain", **columns)
    model.save(tmp_path / "model.nc")
    loaded = stanal.load(tmp_path / "model.nc")
    assert (loaded.predict_proba(frame) == model.predict_proba(frame)).all()
    assert loaded.predict_proba(frame[7:8]) == pytest.approx(model.predict_proba(frame)[7:8])
    assert loaded.predict_proba(frame[:0]).shape == (0, 3)
    assert "secret" not in str(read_model(tmp_path / "model.nc")[0].description)
    assert "as guessed in good" in " ".join(loaded.explain(frame[:5])["because"])
    assert np.isfinite(loaded.loo().pareto_k).all()
    with pytest.raises(InputError, match="no column 'good'"):
        loaded.predict(frame.drop(columns="good"))


@pytest.mark.slow
def test_true_weights_rank_uniformly_among_the_draws():
    assert uniformity(pd.DataFrame(map(guess_ranks, range(40)))).min() > 0.002
