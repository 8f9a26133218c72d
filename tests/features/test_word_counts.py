import re
import unicodedata

import numpy as np
import pytest

from analysis.corpora import load
from analysis.labels.naive_bayes_pairs import KNOWN, scores
from stanal.estimators import migrations
from stanal.features.vectorizers import fit_vectorizer, restore_vectorizer, vectorizer_record
from stanal.marks import MARKS

TEXTS = ["Go go GO team", "team spirit", " ".join(f"w{n}" for n in range(500))]


@pytest.mark.parametrize(
    ("recipe", "sums"), [("counts", [2, 2, 100]), ("plain-counts", [4, 2, 500])]
)
def test_no_text_outweighs_the_others_unless_counts_are_plain(recipe, sums):
    vectorizer, X = fit_vectorizer(recipe, TEXTS, counts=True)
    assert X.sum(axis=1).tolist() == sums
    again = restore_vectorizer(vectorizer_record(vectorizer)).transform(TEXTS)
    assert np.array_equal(again.toarray(), X.toarray())


@pytest.mark.parametrize("recipe", ["counts", "plain-counts", "tfidf"])
def test_marks_belong_to_their_letters_however_they_are_stored(recipe):
    words = ["סֵפֶר", "סַפָּר", "ការ", "កីរ", "ကား", "ကိုး", "ބަސް", "ބިސް", "བོད", "བུད", "tốt", "tót"]
    vectorizer, X = fit_vectorizer(recipe, words, counts=recipe != "tfidf")
    assert len(np.unique(X.toarray(), axis=0)) == len(words)
    assert {"סֵפֶר", "ބަސް", "tốt"} <= set(vectorizer.get_feature_names_out())
    apart = [unicodedata.normalize("NFD", word) for word in words]
    again = restore_vectorizer(vectorizer_record(vectorizer)).transform(apart)
    assert np.array_equal(again.toarray(), X.toarray())


def test_a_vectorizer_of_format_1_cuts_words_as_it_did():
    learned = {
        "words": ["\u05e1", "סֵפֶר"],
        "pairs": [],
        "runs": [],
        "frequencies": [1, 1],
        "texts": 2,
    }
    record = {"kind": "NgramVectorizer", "settings": {}, "learned": learned}
    migrations._complete_vectorizer(record)
    vectorizer = restore_vectorizer(record)
    assert vectorizer.transform(["סֵפֶר"]).toarray().tolist() == [[1, 0]]


@pytest.mark.parametrize(("pair", "least"), list(zip(KNOWN, [0.9, 0.7], strict=True)))
def test_long_posts_do_not_take_over_a_class(corpora, pair, least):
    posts = load(corpora, "20newsgroups")
    found = scores(posts[posts["label"].isin(pair[:2])], pair[2], "counts", seed=1)
    assert found["transductive"] > least
    assert found["supervised"] > 0.65


def test_every_combining_mark_is_known_but_those_that_make_emoji():
    codes = (*range(0x20D0), *range(0x2100, 0xFE00), *range(0xFE10, 0x1F000))
    marks = [chr(code) for code in codes if unicodedata.category(chr(code))[0] == "M"]
    assert re.findall(f"[{MARKS}]", "".join(map(chr, codes))) == marks
