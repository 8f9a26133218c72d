import numpy as np
import pytest

import stanal
from stanal import FitWarning, HierarchicalLogistic, HierarchicalNaiveBayes, InputError, Learner
from stanal.models.hints import description_trust

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")
CLASSES = ["a", "b", "c", "d"]
SOUND = {name: [f"{name}0 {name}1 {name}2", f"{name}3 {name}4 {name}5"] for name in CLASSES}
MISLEADING = {
    "swapped": dict(zip("bcda", SOUND.values(), strict=True)),
    "two swapped": dict(zip("bacd", SOUND.values(), strict=True)),
    "meaningless": {name: f"x{number}" for number, name in enumerate(CLASSES)},
}
SHORT = {"iter_sampling": 50, "random_state": 0}
MODELS = {
    "nuts": lambda: HierarchicalLogistic(vectorizer="tfidf", **SHORT),
    "approximate": lambda: HierarchicalLogistic(vectorizer="tfidf", method="approximate", **SHORT),
    "no pool": lambda: HierarchicalLogistic(vectorizer="counts", neighbours=0, **SHORT),
    "contrast": lambda: HierarchicalNaiveBayes(vectorizer="counts", **SHORT),
    "words": lambda: HierarchicalNaiveBayes("none", vectorizer="counts", **SHORT),
    "transductive": lambda: HierarchicalNaiveBayes(
        "complete", vectorizer="counts", transductive=True, **SHORT
    ),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.fixture(scope="module")
def topics():
    """Texts of 4 of their class's 15 words and 6 of 60 others, with their classes and domains."""
    rng, y = np.random.default_rng(0), np.resize(CLASSES, 400)
    words = [
        [
            *(f"{name}{n}" for n in rng.integers(15, size=4)),
            *(f"x{n}" for n in rng.integers(60, size=6)),
        ]
        for name in y
    ]
    return np.array([" ".join(rng.permutation(each)) for each in words]), y, np.arange(400) // 200


def test_descriptions_alone_predict(model, topics, tmp_path):
    X, y, domains = topics
    model.set_params(descriptions=SOUND).fit(X, None, domains)
    assert model.classes_.tolist() == CLASSES
    assert model.score(X, y, domains) > 0.8
    assert "observed_data" not in model.to_arviz()
    model.save(tmp_path / "model.nc")
    loaded = stanal.load(tmp_path / "model.nc")
    assert loaded.predict_proba(X, domains) == pytest.approx(model.predict_proba(X, domains))


def test_misleading_descriptions_cost_next_to_nothing(model, topics):
    X, y, domains = topics
    given = np.where(np.arange(400) % 200 < 16, y, None)
    plain = model.fit(X, given, domains).score(X, y, domains)
    for name, descriptions in MISLEADING.items():
        model.set_params(descriptions=descriptions).fit(X, given, domains)
        assert model.score(X, y, domains) > plain - 0.03, name
        if name == "two swapped":
            data = model.to_arviz()
            trust = data.posterior["description_trust"].mean(["chain", "draw"])
            assert (trust > 0.5).values.tolist() == [False, False, True, True]
            assert data.observed_data["y"].size == 32
            assert "log_likelihood" not in data or data.log_likelihood["y"].shape[2] == 32


def test_a_transductive_fit_answers_for_its_own_rows_alone(topics):
    model = MODELS["transductive"]().set_params(descriptions=SOUND).fit(topics[0], None)
    assert (model.transduction_ == topics[1]).mean() > 0.9
    assert model.label_draws_.shape[1] == model.sample_proba(None).shape[1] == 400
    assert model.predict_proba(None).shape == (400, 4)
    assert model.select(None, 400).max() == 399


def test_a_transductive_fit_says_when_it_strays_from_the_descriptions(topics, tmp_path):
    X, model = topics[0], MODELS["transductive"]()
    assert model.set_params(descriptions=SOUND).fit(X, None).diagnostics_.trusted
    sides = np.random.default_rng(0).choice(["up", "down"], len(X))  # they cut across the topics
    model.set_params(descriptions={"up": "up", "down": "down"})
    with pytest.warns(FitWarning, match="strayed from the descriptions"):
        model.fit([f"{text} {text} {side}" for text, side in zip(X, sides, strict=True)], None)
    model.save(tmp_path / "model.nc")
    assert "strayed" in str(stanal.load(tmp_path / "model.nc").diagnostics_)


@pytest.mark.parametrize("rows", [1, 50, 300])
def test_an_embedding_alone_takes_descriptions(rows):
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(3, 80)), np.arange(300) % 3
    X = centres[y] + rng.normal(size=(300, 80))
    model = HierarchicalLogistic(descriptions=dict(enumerate(centres)), method="approximate")
    assert model.fit(X[:rows], None).score(X, y) > (0.9 if rows > 1 else 0.3)


def test_underscores_part_words_in_a_name_alone():
    X = ["got ERR_OK", "got ERR_LATE", "card lost"]
    descriptions = {"fine": "ERR_OK", "late": "ERR_LATE", "card_lost": "card_lost"}
    model = MODELS["words"]().set_params(descriptions=descriptions).fit(X, None)
    assert model.predict(X).tolist() == list(descriptions)


@pytest.mark.parametrize(("names", "y"), [(["Pos", "Neg"], ["pos", "neg"]), (["0", "1"], [0, 1])])
def test_a_class_described_under_another_spelling_is_refused(names, y):
    model = MODELS["words"]().set_params(descriptions=dict.fromkeys(names, "good"))
    with pytest.raises(InputError, match="Write them alike"):
        model.fit(["good", "bad"], y)
    with pytest.raises(InputError, match="Write them alike"):
        Learner(model, ["good", "bad"]).teach([0, 1], y)


@pytest.mark.parametrize("name", ["approximate", "contrast"])
def test_some_classes_may_go_undescribed(topics, name):
    X, y, _ = topics
    for descriptions in ({"b": SOUND["b"]}, {"b": SOUND["b"], "d": SOUND["d"]}):
        model = MODELS[name]().set_params(descriptions=descriptions)
        model.fit(X, [*y[:4], *[None] * 396])
        assert (model.predict(X[y == "b"]) == "b").mean() > 0.8


def test_the_first_batch_tests_the_descriptions_and_has_suggestions(topics):
    X, y, _ = topics
    plain, described = (Learner(HierarchicalLogistic(descriptions=d), X) for d in (None, SOUND))
    rows = described.next_batch(8)
    assert rows.tolist() == plain.next_batch(8).tolist()
    fit, proba, _ = described.suggest(rows, "maxgec")
    assert (fit.classes[proba.argmax(axis=1)] == y[rows]).all()


def test_a_matrix_takes_rows_of_features_and_classes_keep_their_type(tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = HierarchicalLogistic(descriptions={3: [1, 0], 7: [[-1, 1], [-1, -1]]}, **SHORT)
    assert model.fit(X, None).score(X, np.where(X[:, 0] > 0, 3, 7)) > 0.9
    model.save(tmp_path / "model.nc")
    assert stanal.load(tmp_path / "model.nc").descriptions == model.descriptions


@pytest.mark.parametrize(
    ("descriptions", "message"),
    [
        (["a", "b"], "must be a dict"),
        ({"a": "", "b": "b1"}, "none of them empty"),
        ({"a": [], "b": "b1"}, "must be a text"),
        ({"a": None, "b": "b1"}, "must be a text"),
    ],
)
def test_bad_descriptions_are_named(topics, descriptions, message):
    with pytest.raises(InputError, match=message):
        MODELS["nuts"]().set_params(descriptions=descriptions).fit(topics[0], None)


def test_descriptions_that_cannot_be_compared_are_named(topics):
    with pytest.raises(InputError, match="pass texts and a vectorizer"):
        HierarchicalLogistic(descriptions={0: "no", 1: "yes"}).fit(np.eye(2), [0, 1])
    with pytest.warns(FitWarning, match="'b' have nothing in common"):
        MODELS["words"]().set_params(descriptions={"a": "a1", "b": "zzz"}).fit(topics[0], None)


@pytest.mark.parametrize("seed", range(10))
def test_trust_starts_whole_and_only_contrary_labels_lower_it(seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, 9)
    y = np.arange(8 * classes) % classes
    votes = 0.9 * np.eye(classes)[y] + 0.1 * rng.dirichlet(np.ones(classes), len(y))
    y = np.eye(classes, dtype=bool)[y]
    assert description_trust(votes[:0], y[:0]) == pytest.approx(np.ones(classes))
    assert description_trust(votes, y) == pytest.approx(np.ones(classes))
    assert description_trust(np.full_like(votes, 1 / classes), y) == pytest.approx(1)
    assert (description_trust(votes, np.roll(y, 1, axis=1)) < 0.01).all()
