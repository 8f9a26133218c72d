import numpy as np
import pycrfsuite
import pytest

from stanal import InputError, token_features
from stanal.features.tokens import encode, feature_key, take_sentences


@pytest.mark.parametrize(
    ("token", "shape"),
    [("McCoy-2", "XxXx-d"), ("Москва", "Xx"), ("Zoe\u0308", "Xx"), ("東京", "a"), ("٣٤", "d")],
)
def test_shapes_assume_no_language(token, shape):
    assert f"shape:{shape}" in token_features([token])[0]


def test_features_see_neighbours_and_fold_case_and_digits():
    first, second = token_features(["In", "1996"])
    assert {"word:in", "token:In", "word+1:0000"} <= first.keys()
    assert "word-1:in" in second
    with pytest.raises(InputError, match="list of texts"):
        token_features("In 1996")


def test_tokens_and_their_dicts_are_the_same_rows():
    sentences = [["Ana", "left", "."], [], ["\ud800", ""]]
    plain, dicts = encode(sentences), encode([token_features(s) for s in sentences])
    assert all(map(np.array_equal, plain, dicts))
    assert all(
        map(np.array_equal, take_sentences(plain, np.array([2, 1, 0])), encode(sentences[::-1]))
    )


def test_dicts_mean_what_they_do_to_crfsuite():
    token = {"w": "a", "n": 2.5, "yes": True, "deep": {"k": "v", "x": -1}, "set": ["p", "q"]}
    [theirs] = pycrfsuite.ItemSequence([token]).items()
    rows = encode([[token]])
    assert dict(zip(rows.keys, rows.values, strict=True)) == {
        feature_key(name): value for name, value in theirs.items()
    }


def test_stored_keys_never_change():
    """Model files hold them."""
    assert feature_key("bias") == 8234549041007231156


@pytest.mark.parametrize("token", [{"x": float("nan")}, {"x": None}, 3, "text"])
def test_a_bad_token_is_named(token):
    with pytest.raises(InputError, match="Token 1 of sentence 0"):
        encode([[{"x": 1}, token]])
