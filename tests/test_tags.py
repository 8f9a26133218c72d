from itertools import product

import pytest

from stanal.tags import find_scheme, marks_entities, rules, seem_entities, spans, to_iob2

IOB2 = ["B-PER", "I-PER", "B-PER", "O", "B-LOC", "B-ORG", "I-ORG", "I-ORG"]
SCHEMES = {
    "IOB2": IOB2,
    "IOB1": ["I-PER", "I-PER", "B-PER", "O", "I-LOC", "I-ORG", "I-ORG", "I-ORG"],
    "BIOES": ["B-PER", "E-PER", "S-PER", "O", "S-LOC", "B-ORG", "I-ORG", "E-ORG"],
}
BILOU = ["B-PER", "L-PER", "U-PER", "O", "U-LOC", "B-ORG", "I-ORG", "L-ORG"]
BMES = ["B-PER", "E-PER", "S-PER", "O", "S-LOC", "B-ORG", "M-ORG", "E-ORG"]


@pytest.mark.parametrize(("scheme", "tags"), [*SCHEMES.items(), ("BIOES", BILOU), ("BIOES", BMES)])
def test_each_scheme_is_recognised_and_marks_the_same_entities(scheme, tags):
    assert spans(tags) == [(0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC"), (5, 8, "ORG")]
    assert to_iob2(tags) == IOB2
    assert find_scheme([tags], sorted(set(tags))) == scheme


@pytest.mark.parametrize(("scheme", "places"), [("IOB2", "BI"), ("IOB1", "BI"), ("BIOES", "BIES")])
def test_valid_sequences_and_sets_of_entities_pair_off(scheme, places):
    tags = ["O", *(f"{place}-{kind}" for place in places for kind in "XY")]
    valid = rules(tags, scheme)
    everything = list(product(range(len(tags)), repeat=4))
    allowed = [
        p for p in everything if valid.open[p[0]] and valid.close[p[-1]]
        and valid.follow[p[:-1], p[1:]].all()
    ]  # fmt: skip

    def entities(paths):
        return [tuple(spans([tags[i] for i in path])) for path in paths]

    assert sorted(entities(allowed)) == sorted(set(entities(everything)))


def test_entity_tags_in_other_spellings_are_noticed():
    for tags in (["PER-B", "PER-I", "O"], ["B_PER", "I_PER", "O"], ["PER", "O", "O"]):
        assert seem_entities([tags])
    assert not seem_entities([["NOUN", "VERB", "O", "-LRB-"]])


def test_mixed_schemes_and_other_tags():
    assert find_scheme([["B-X", "O", "I-X"]], ["B-X", "I-X", "O"]) is None
    assert not marks_entities(["NOUN", "VERB", "-LRB-", 3])
    assert marks_entities(["B", "I", "O"])
    assert spans(["B-creative-work", "I-creative-work"]) == [(0, 2, "creative-work")]
