"""Entities in raw text: their places, and their probabilities."""

import random
from itertools import product

import numpy as np
import pytest

from stanal import ChainCRF, InputError
from stanal.tags import find_scheme, spans

NAMES = {"Oslo": "LOC", "Zoe\u0308 Ruiz": "PER", "東京": "LOC", "เชียง": "LOC"}
FILLERS = [
    "we",
    "met",
    "😀",
    "👩\u200d👩\u200d👧",
    "cafe\u0301",
    "left.",
    "so,",
    "(",
    ")",
    "へ",
    "。",
]
GAPS = [" ", "  ", "\t", "\n", "\r\n", "\r", "\r\n\r\n", "\u2028", "\xa0", "\x85", " \ufeff"]


def random_text(rng):
    """A text, and the start, the end and the type of each name in it."""
    text, truth = rng.choice(["", *GAPS]), []
    for _ in range(rng.randrange(4)):
        name = rng.choice(list(NAMES))
        text += rng.choice(FILLERS) + rng.choice(GAPS)
        truth.append((len(text), len(text) + len(name), NAMES[name]))
        text += name + rng.choice(["", "", ".", "!", "😀", "。"]) + rng.choice(GAPS)
    return text, truth


def test_offsets_hold_the_entitys_own_characters():
    names = [["Oslo"], ["Zoe\u0308", "Ruiz"], list("東京"), ["เ", "ชี", "ย", "ง"]]
    tags = [
        [f"{'I' if i else 'B'}-{k}" for i in range(len(n))]
        for n, k in zip(names, NAMES.values(), strict=True)
    ]
    others = [[word] for word in [*FILLERS, "left", "so", *".,!"]]
    parts = [*zip(names, tags, strict=True), *((word, ["O"]) for word in others)]
    pairs = [(a + c, b + d) for (a, b), (c, d) in product(parts, parts)]
    model = ChainCRF().fit(*zip(*parts, *pairs, strict=True))
    rng = random.Random(0)
    texts, truths = zip(*(random_text(rng) for _ in range(400)), strict=True)
    for text, truth, found in zip(texts, truths, model.predict_spans(texts), strict=True):
        assert [(span["start"], span["end"], span["label"]) for span in found] == truth, repr(text)


@pytest.mark.parametrize(
    "tags",
    [
        ["B-X", "I-X", "O", "B-Y", "B-Y"],
        ["I-X", "I-X", "O", "I-Y", "B-Y"],
        ["B-X", "E-X", "O", "S-Y", "S-Y"],
    ],
)
@pytest.mark.parametrize("constrained", [True, False])
def test_a_probability_is_the_sum_over_the_taggings_with_that_entity(tags, constrained):
    model = ChainCRF(scale=0.3, constrained=constrained).fit([list("abcde")], [tags])
    names, checked = model.classes_.tolist(), 0
    for text in ("a b c d", "c a b e", "d", "d e a b", "a", "e c a"):
        every = list(product(names, repeat=len(text.split())))
        if constrained:
            every = [each for each in every if find_scheme([tags, each], names) == model.scheme_]
        proba = np.exp(model.sample_log_proba([text.split()] * len(every), every, draws="mode")[0])
        assert proba.sum() == pytest.approx(1)
        for span in model.predict_spans([text])[0]:
            entity = (span["start"] // 2, span["end"] // 2 + 1, span["label"])
            having = [entity in spans(each) for each in every]
            assert span["probability"] == pytest.approx(proba[having].sum())
            checked += 1
    assert checked > 5


def test_each_sentence_of_a_text_is_tagged_in_its_domain(tagger):
    texts = ["Hana Kim flew to Oslo.", "", "Orbix declined to comment."]
    first, empty, second = tagger.predict_spans(texts, ["chat", "news", "chat"])
    shift = len(texts[0]) + 2
    moved = [s | {"start": s["start"] + shift, "end": s["end"] + shift} for s in second]
    assert len(first) == 2
    assert empty == tagger.predict_spans([], []) == []
    [both] = tagger.predict_spans([" ".join(texts)], "chat")
    assert both == [pytest.approx(span) for span in first + moved]


@pytest.mark.parametrize(
    ("texts", "message"),
    [("one text", "must be a list"), ([["a"]], "call predict"), ([None], "Entry 0 of texts")],
)
def test_what_is_not_a_list_of_texts_is_refused(tagger, texts, message):
    with pytest.raises(InputError, match=message):
        tagger.predict_spans(texts, "news")


def test_models_that_find_no_spans_say_why():
    with pytest.raises(InputError, match="mark no entities"):
        ChainCRF().fit([["a", "b"]], [["DET", "NOUN"]]).predict_spans(["a b"])
    with pytest.raises(InputError, match="fitted on feature dicts"):
        ChainCRF().fit([[{"a": 1}, {"b": 1}]], [["O", "B-X"]]).predict_spans(["a b"])
