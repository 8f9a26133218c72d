import re

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from stanal import HierarchicalLogistic, InputError
from stanal.estimators import migrations
from stanal.features.text import TOKEN, split_tokens
from stanal.features.words import NgramVectorizer

ODD = ["", "  ", "Été, ÉTÉ!! 价格很好 😀", "a", "tab\tand\nline", "zebra zebra zebra"]


@pytest.mark.parametrize(("count", "copies"), [(20, 1), (250, 1), (250, 12)])
def test_it_equals_scikit_learns_tfidf(reviews, count, copies):
    texts = [" ".join([text] * copies) for text in [*reviews.text[:count], *ODD[:4]]]
    common = {"min_df": 1 + (count > 200), "sublinear_tf": True}
    theirs = [TfidfVectorizer(token_pattern=TOKEN, ngram_range=(1, 2), **common).fit(texts)]
    names = list(theirs[0].get_feature_names_out())
    if copies == 1:
        theirs.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **common).fit(texts))
        names += [f"[{run}]" for run in theirs[1].get_feature_names_out()]
    ours = NgramVectorizer()
    fitted = ours.fit_transform(texts)
    assert sorted(ours.get_feature_names_out()) == sorted(names)
    order = [names.index(name) for name in ours.get_feature_names_out()]
    new = [*reviews.text[250:], *ODD]
    for found, given in [(fitted, texts), (ours.transform(new), new)]:
        expected = sparse.hstack([part.transform(given) for part in theirs], format="csr")
        assert abs(found - expected[:, order] / np.sqrt(len(theirs))).max() < 1e-12


def test_text_without_spaces_is_learned():
    rng = np.random.default_rng(0)
    things, words = ["这本书", "这家酒店", "我的手机", "那部电影"], ["非常好看", "让人失望"]
    y = np.arange(60) % 2
    texts = [f"{rng.choice(things)}{words[k]}{chr(0x4E00 + i)}" for i, k in enumerate(y)]
    model = HierarchicalLogistic(vectorizer="tfidf", method="approximate").fit(texts[:20], y[:20])
    assert model.score(texts[20:], y[20:]) == 1


def test_words_keep_their_marks():
    names = NgramVectorizer().fit(["अच्छी किताब cafe\u0301"]).get_feature_names_out()
    assert {"अच्छी", "किताब", "café"} <= set(names)


@pytest.mark.parametrize("recipe", ["tfidf", "counts"])
def test_texts_without_words_are_refused(recipe):
    with pytest.raises(InputError, match="no words"):
        HierarchicalLogistic(vectorizer=recipe).fit(["", " "], [0, 1])


@pytest.mark.parametrize("pattern", [TOKEN, migrations._FIRST_TOKEN], ids=["today", "format 1"])
def test_ascii_is_split_as_any_other_text(pattern):
    texts = [
        "".join(map(chr, row)) for row in np.random.default_rng(0).integers(128, size=(50, 99))
    ]
    assert list(split_tokens(texts, pattern)) == [re.findall(pattern, text) for text in texts]
