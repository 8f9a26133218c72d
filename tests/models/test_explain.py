import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanal
from stanal import Embeddings, HierarchicalLogistic, HierarchicalNaiveBayes
from tests.released.observe import STORED

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")
SHORT = {"iter_warmup": 30, "iter_sampling": 40, "random_state": 0}
FILLER = " ".join(f"w{n}" for n in range(40))
MODELS = {
    "tfidf": HierarchicalLogistic(vectorizer="tfidf", method="approximate", random_state=0),
    "naive Bayes": HierarchicalNaiveBayes("complete", vectorizer="counts", **SHORT),
    "transductive": HierarchicalNaiveBayes(
        "complete", vectorizer="counts", transductive=True, **SHORT
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_words_weight_is_the_fall_in_log_odds_without_it(name, reviews, tmp_path):
    y = reviews.label.where(reviews.index % 2 == 1)
    MODELS[name].fit(reviews.text, y, reviews.domain).save(tmp_path / "m.nc")
    model, text, domain = stanal.load(tmp_path / "m.nc"), reviews.text[41], reviews.domain[41]
    found = model.explain([text, ""], domain)
    first, k = found.loc[0], list(model.classes_).index(found.prediction[0])
    assert found.prediction.tolist() == model.predict([text, ""], domain).tolist()
    texts = [text, pd.Series([text]).str.replace(rf"(?i)\b{first.words[0]}\b", "", regex=True)[0]]
    logs = np.log(model.predict_proba(texts, domain))
    assert first.weights[0] == pytest.approx(-np.diff(logs[:, k] - logs[:, 1 - k])[0])
    assert first.weights == sorted(first.weights, reverse=True)
    assert y[first.similar].notna().all()
    assert first.similar[0] == 41
    assert found.words[1] == []
    assert model.explain([], []).empty


def test_the_telling_word_of_a_long_text_is_found(reviews):
    model = MODELS["tfidf"].fit(reviews.text, reviews.label)
    assert model.explain([f"{FILLER} Awful {FILLER}"]).words[0][0] == "awful"


def test_embeddings_are_explained_by_words():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["to", "we", "lima", "ana", "tom"], 3)) for _ in range(80)]
    encoder = Embeddings(str(STORED / "encoder"))
    model = HierarchicalLogistic(vectorizer=encoder, method="approximate", random_state=0)
    model.fit(texts, ["lima" in text for text in texts])
    assert model.explain(["we to Lima"]).words[0][0] == "lima"


def test_a_table_is_explained_by_its_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["noise", "signal", "hum"])
    y = rng.random(200) < special.expit(3 * X.signal)
    model = HierarchicalLogistic(method="approximate", random_state=0).fit(X, y)
    found = model.explain(X[abs(X.signal) > 1])
    assert {words[0] for words in found.words} == {"signal"}
    X["signal"] = (X.signal > 0).astype(float)
    assert model.fit(X, y).explain(X[X.signal == 0][:1]).words[0][0] == "signal"


def test_a_model_of_format_1_is_explained():
    rows = pd.read_csv(STORED / "reviews.csv")[:2]
    found = stanal.load(STORED / "format-1/logistic.nc").explain(rows.text, rows.domain)
    assert found.because.str.contains("; like a row (", regex=False).all()


def test_a_rows_reasons_do_not_depend_on_the_rows_beside_it_or_on_their_guesses(reviews):
    rng = np.random.default_rng(0)
    frame = reviews[["text", "domain"]].assign(guess=reviews.label, stars=rng.random(len(reviews)))
    frame.loc[::5, "guess"] = rng.permutation(frame.guess[::5])
    model = HierarchicalLogistic(
        vectorizer="tfidf", guess_columns="guess", predictor_columns="stars", method="approximate"
    )
    model.fit(frame.drop(columns="domain"), reviews.label.where(reviews.index < 60), frame.domain)
    together = model.explain(frame.drop(columns="domain")[::-1], frame.domain[::-1])[::-1]
    for row in range(0, len(frame), 29):
        alone = model.explain(frame.drop(columns="domain")[row : row + 1], frame.domain[row])
        assert alone.words[0] == together.words.iloc[row]
