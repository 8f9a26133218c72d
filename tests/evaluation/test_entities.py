import numpy as np
import pytest
from scipy import stats

from stanal import InputError
from stanal.evaluation import tagging_scores
from stanal.evaluation.table import cautious_interval


def conlleval(y, predicted):
    """Counts as the CoNLL script does, by comparing neighbouring tags, with no list of spans."""

    def ends(before, now):
        changed = before[2:] != now[2:]
        return before != "O" and (before[0] in "ES" or now[0] in "BSO" or changed)

    def starts(before, now):
        changed = before[2:] != now[2:]
        return now != "O" and (now[0] in "BS" or before[0] in "ESO" or changed)

    truth, guess = (["O", *(t for tags in side for t in (*tags, "O"))] for side in (y, predicted))
    right, true, found, agreeing = 0, 0, 0, False
    for i in range(1, len(truth)):
        a, b = truth[i - 1 : i + 1], guess[i - 1 : i + 1]
        if agreeing and (ends(*a) or ends(*b)):
            right, agreeing = right + (ends(*a) and ends(*b)), False
        agreeing = agreeing or (starts(*a) and starts(*b) and a[1][2:] == b[1][2:])
        true, found = true + starts(*a), found + starts(*b)
    return 2 * right / (true + found), right / found, right / true


def noisy(rng, places, count, noise=0.3):
    tags = ["O", "O", *(f"{place}-{kind}" for place in places for kind in ("PER", "LOC"))]
    y = rng.choice(tags, (count, 6))
    return y.tolist(), np.where(rng.random(y.shape) < noise, rng.choice(tags, y.shape), y).tolist()


@pytest.mark.parametrize("places", ["BI", "BIES"])
def test_scores_are_conllevals_even_for_invalid_sequences(places):
    y, predicted = noisy(np.random.default_rng(0), places, 300)
    values = tagging_scores(y, predicted, resamples=10).set_index("metric")["value"]
    assert tuple(values[:3]) == pytest.approx(conlleval(y, predicted))
    assert values["token_accuracy"] == pytest.approx(np.mean(np.array(y) == predicted))
    only = [[[t if "LOC" in t else "O" for t in s] for s in side] for side in (y, predicted)]
    assert values["f1_LOC"] == pytest.approx(conlleval(*only)[0])


def test_intervals_cover_the_score_of_the_population():
    rng = np.random.default_rng(0)
    truth = conlleval(*noisy(rng, "BI", 8000))[0]
    rows = [
        tagging_scores(*noisy(rng, "BI", 50), level=0.8, resamples=200, random_state=0).iloc[0]
        for _ in range(100)
    ]
    assert 68 <= sum(row.low < truth < row.high for row in rows) <= 90


def test_domains_and_tags_that_mark_no_entities():
    table = tagging_scores([["N", "V"], ["N"]], [["N", "N"], ["N"]], ["b", "a"])
    assert set(table.metric) == {"token_accuracy"}
    assert table.domain.tolist() == ["all", "a", "b"]
    assert table.value.tolist() == pytest.approx([2 / 3, 1, 0.5])


@pytest.mark.parametrize(
    ("y", "message"),
    [([], "at least one"), ([None], "no list of tags"), ([["O", "O"]], "2 true tags but 1")],
)
def test_bad_input(y, message):
    with pytest.raises(InputError, match=message):
        tagging_scores(y, [["O"]])


@pytest.mark.parametrize("right", [0, 7, 20])
def test_with_one_entity_a_sentence_the_cautious_interval_is_clopper_and_pearsons(right):
    found = cautious_interval(2 * (np.arange(20) < right), np.full(20, 2), 0.9)
    assert found == pytest.approx(stats.binomtest(right, 20).proportion_ci(0.9), abs=0.005)


def test_the_cautious_interval_covers_when_a_sentences_errors_go_together():
    rng = np.random.default_rng(0)
    true, skill = rng.poisson(rng.gamma(1, 1.5, 5000)), rng.beta(2, 0.7, 5000)
    right = rng.binomial(true, skill)
    above, below = 2 * right, true + right + rng.binomial(true - right, 0.5)
    samples = rng.integers(5000, size=(200, 30))
    low, high = np.transpose([cautious_interval(above[s], below[s], 0.9) for s in samples])
    assert np.mean((low <= above.sum() / below.sum()) & (above.sum() / below.sum() <= high)) >= 0.9
    assert np.mean(high - low) < 0.3


def test_a_few_sentences_with_no_mistake_claim_no_certainty():
    y = [["B-PER", "O"]] * 12
    scores = tagging_scores(y, y, resamples=20_000, random_state=0)
    exact = stats.binomtest(12, 12).proportion_ci().low  # Clopper and Pearson's
    assert scores.low.tolist() == pytest.approx([exact] * 5, abs=0.015)
    assert (scores.high == 1).all()
