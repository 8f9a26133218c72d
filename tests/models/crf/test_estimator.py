import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from stanal import ChainCRF, FitWarning, InputError, Learner, token_features
from stanal.arrays import limits
from stanal.estimators.base import fit_of, model_of
from stanal.selection.rounds import by_fit
from stanal.selection.strategies import TAG_STRATEGIES, Candidates, select
from stanal.tags import find_scheme, to_iob2

SHORT = [["Zed", "left"], ["Oslo"], ["in", "Quux"], ["Ana", "Ruiz"]]


def every_tagging(model, sentence, draws):
    paths = [list(path) for path in product(model.classes_, repeat=len(sentence))]
    logs = model.sample_log_proba([sentence] * len(paths), paths, "news", draws)
    return paths, np.exp(logs)


def test_it_learns_and_works_with_scikit_learn(tagged):
    X, y, _ = tagged
    features = FunctionTransformer(lambda X: [token_features(s) for s in X])
    scores = cross_val_score(make_pipeline(features, ChainCRF()), X, y, cv=2)
    assert scores.min() > 0.9
    assert scores[1] == ChainCRF().fit(X[:60], y[:60]).score(X[60:], y[60:])


@pytest.mark.parametrize("draws", ["mode", 7])
def test_public_results_equal_enumeration(tagger, draws):
    listed = [every_tagging(tagger, sentence, draws) for sentence in SHORT]
    errors = tagger.gibbs_error(SHORT, "news", draws)
    marginals = tagger.sample_proba(SHORT, "news", draws)
    for index, (paths, proba) in enumerate(listed):
        assert proba.sum(axis=1) == pytest.approx(1)
        assert errors[index] == pytest.approx(1 - (proba.mean(axis=0) ** 2).sum())
        marks = np.array(paths)[:, :, None] == tagger.classes_
        assert marginals[index] == pytest.approx(np.tensordot(proba, marks, 1))
        if draws == "mode":
            assert tagger.predict(SHORT, "news")[index] == paths[proba.argmax()]
            assert tagger.entropy(SHORT, "news")[index] == pytest.approx(entr(proba).sum())
            first = tagger.predict_marginals(SHORT, "news")[index][0]
            assert list(first.values()) == pytest.approx(marginals[index][0, 0])
    first, second = tagger.select(SHORT, 2, "news", draws)
    agreement = {i: ((listed[first][1].T @ p) ** 2).sum() for i, (_, p) in enumerate(listed)}
    assert first == errors.argmax()
    assert second == min(agreement.keys() - {first}, key=agreement.get)


def test_a_sentences_result_depends_on_no_other(tagger, tagged):
    X, domains = tagged[0][20:26], ["news", "chat", "new"] * 2
    together = tagger.gain(X, domains)
    apart = [tagger.gain([x], [d])[0] for x, d in zip(X, domains, strict=True)]
    assert together == pytest.approx(apart, rel=1e-5)


def test_the_seed_fixes_the_draws_whatever_was_asked_before(tagger, tagged):
    again = clone(tagger).fit(*(part[:12] for part in tagged))
    again.gain(SHORT, "chat", draws=4)
    assert again.gain(SHORT, "chat") == pytest.approx(tagger.gain(SHORT, "chat"))
    copy = pickle.loads(pickle.dumps(again))
    assert copy.gain(SHORT, "chat").tolist() == again.gain(SHORT, "chat").tolist()


def test_long_sentences_rank_where_their_errors_round_to_one(tagger, tagged):
    known = [token for sentence in tagged[0][:12] for token in sentence] * 6
    strange = [f"Q{chr(97 + i % 26)}{chr(97 + i // 26)}" for i in range(500)]
    X = [known[:150] + strange[:350], strange, known[:75] + strange[:425]]
    assert (tagger.gibbs_error(X, "news", "mode") == 1).all()
    for draws in ("mode", 10):
        gains = tagger.gain(X, "news", draws)
        assert np.isfinite(gains).all()
        assert len(set(gains)) == 3
        assert tagger.select(X, 1, "news", draws) == gains.argmax()
    assert tagger.select(X, 3, "news", "mode").tolist() == [1, 2, 0]


def test_per_token_copies_and_empty_sentences(tagger, tagged):
    long = [token for sentence in tagged[0][20:26] for token in sentence]
    X = [[], long, long, ["Quux"]]
    assert tagger.select(X, 9, "news").tolist() == [1, 3, 2, 0]
    assert tagger.select(X, 2, "news", per_token=True).tolist() == [3, 1]
    assert tagger.predict([[]], "news") == [[]]
    assert tagger.predict([], "news") == []
    assert tagger.gibbs_error([[]], "news").tolist() == [0]


def test_a_pool_too_large_to_hold_is_screened_by_the_mode(tagger, tagged, monkeypatch):
    X = tagged[0][12:60]
    monkeypatch.setattr(limits, "shortlist_numbers", 1)
    best = np.sort(np.argsort(-tagger.gain(X, "news", "mode"))[:10])
    expected = best[tagger.select([X[i] for i in best], 2, "news", 6)]
    assert tagger.select(X, 2, "news", 6).tolist() == expected.tolist()


def test_the_baselines_rank_by_their_definitions(tagger):
    proba = [every_tagging(tagger, sentence, "mode")[1] for sentence in SHORT]
    scores = {
        "entropy": [entr(p).sum() for p in proba],
        "least-confidence": [-p.max() for p in proba],
        "maxgec-map": [-(p**2).sum() for p in proba],
        "gibbs": tagger.gibbs_error(SHORT, "news"),
    }

    def pick(name):
        candidates = Candidates(np.arange(4), model_of(tagger).read(SHORT, None, "news").items)
        criteria, strategy = by_fit(fit_of(tagger), name)
        return select(criteria, candidates, 4, strategy, np.random.default_rng(0))

    for name, values in scores.items():
        assert pick(name).tolist() == np.argsort(values)[::-1].tolist()
    assert pick("longest")[-1] == 1
    assert all(sorted(pick(name)) == [0, 1, 2, 3] for name in TAG_STRATEGIES)


@pytest.mark.parametrize(
    ("scheme", "tags"),
    [
        ("IOB2", ["B-X", "I-X", "I-X", "O", "B-Y", "B-Y"]),
        ("IOB1", ["I-X", "I-X", "I-X", "O", "I-Y", "B-Y"]),
        ("BIOES", ["B-X", "I-X", "E-X", "O", "S-Y", "S-Y"]),
    ],
)
@pytest.mark.parametrize("constrained", [True, False])
def test_predictions_are_valid_in_the_scheme_of_the_training_tags(scheme, tags, constrained):
    model = ChainCRF(constrained=constrained, scale=5).fit([list("abcdef")], [tags])
    predicted = model.predict([list(words) for words in product("abcdef", repeat=3)])
    assert model.scheme_ == scheme
    assert model.predict([list("abcdef")]) == [tags]
    assert find_scheme([tags, *predicted], model.classes_.tolist()) == scheme


def test_mixed_schemes_are_mended_and_other_tags_are_free():
    y = [["B-X", "O", "I-X"], ["I-X", "I-X", "O"]]
    X = [list("abc"), list("def")]
    assert ChainCRF().fit(X, y).predict(X) == [to_iob2(tags) for tags in y]
    numbers = ChainCRF().fit(np.array(X), np.array([[3, 1, 2], [1, 1, 3]]))
    assert numbers.predict(X) == [[3, 1, 2], [1, 1, 3]]
    assert numbers.score(X, [[3, 1, 1], None]) == pytest.approx(2 / 3)


@pytest.mark.parametrize("y", [None, [None, None], [["O", "O"], None]])
def test_a_cold_start(y):
    model = ChainCRF(classes=["O", "B-X", "I-X"], random_state=0).fit(SHORT[:2], y)
    assert model.classes_.tolist() == ["B-X", "I-X", "O"]
    assert model.select([["a"], list("bcde")], 1).tolist() == [1]


def test_pooling_shares_what_it_says():
    X, y = [["Java"], ["Java"], ["Oslo"], ["the"]], [["B-LOC"], ["B-LANG"], ["B-LOC"], ["O"]]
    domains = ["travel", "code", "travel", "travel"]
    fits = {p: ChainCRF(p).fit(X * 4, y * 4, domains * 4) for p in ("partial", "complete", "none")}
    assert fits["partial"].predict(X[:3], ["travel", "code", "new"]) == y[:3]
    same = fits["complete"].predict_proba(X[:2], domains[:2])
    assert same[0] == pytest.approx(same[1])
    assert fits["none"].predict_proba([["Oslo"]], ["new"])[0] == pytest.approx(1 / 3)
    with pytest.raises(InputError, match="several domains"):
        fits["partial"].predict(X)
    frame = pd.DataFrame({"topic": domains * 4, "language": ["en"] * 8 + ["de"] * 8})
    crossed = ChainCRF().fit(X * 4, y * 4, frame)
    assert crossed.predict(X[:2], pd.DataFrame({"language": "fr", "topic": domains[:2]})) == y[:2]


def test_people_can_run_cmdstanpy_themselves(tagged):
    model = ChainCRF(random_state=0)
    program, data = model.stan_problem(SHORT[:2], [["B-X", "O"], ["B-X"]])
    fit = program.sample(data, chains=1, iter_warmup=150, seed=1, show_progress=False)
    theirs = model.from_stanfit(fit).gibbs_error(SHORT, draws=400)
    assert model.stanfit_ is fit
    assert model.diagnostics_.trusted
    ours = clone(model).fit(SHORT[:2], [["B-X", "O"], ["B-X"]]).gibbs_error(SHORT, draws=400)
    assert theirs == pytest.approx(ours, abs=0.08)
    with pytest.raises(InputError, match="other data"):
        model.fit(SHORT[2:], [["O", "B-X"]] * 2).from_stanfit(fit)


def test_trouble_is_reported(tagged, monkeypatch):
    with pytest.warns(FitWarning, match="max_iter"):
        model = ChainCRF(max_iter=1, iter_sampling=10).fit(tagged[0][:3], tagged[1][:3])
    with pytest.warns(FitWarning, match="too few independent draws"):
        assert not model.sample_posterior().diagnostics_.trusted
    monkeypatch.setattr("stanal.models.crf.posterior._MOST_DRAWN", 1000)
    with pytest.raises(InputError, match="would not fit in memory"):
        model.gibbs_error(SHORT)
    with pytest.raises(NotFittedError):
        ChainCRF().predict(SHORT)


@pytest.mark.parametrize(
    ("settings", "X", "y", "message"),
    [
        ({}, ["a b"], [["O", "B-X"]], "Split each text"),
        ({}, [["a", "b"]], [["O"]], "2 tokens but 1 tags"),
        ({}, [["a", "b"]], [["O", None]], "Token 1 of sentence 0"),
        ({}, [["a"], ["b"]], [["O"]], "2 sentences but y has 1"),
        ({}, [["a"], ["b"]], ["O", "B-X"], "not a list of tags"),
        ({}, [["a"]], [["O"]], "only one tag"),
        ({}, [], [], "no sentences"),
        ({}, [["a"], [{"b": 1}]], [["O"], ["B-X"]], "mixes"),
        ({"pooling": "some"}, [["a", "b"]], [["O", "B-X"]], "pooling must be"),
        ({"scale": 0}, [["a", "b"]], [["O", "B-X"]], "scale must be"),
        ({"domain_share": 1}, [["a", "b"]], [["O", "B-X"]], "between 0 and 1"),
        ({"chains": 0}, [["a", "b"]], [["O", "B-X"]], "chains must be"),
    ],
)
def test_bad_input(settings, X, y, message):
    with pytest.raises(InputError, match=message):
        ChainCRF(**settings).fit(X, y)


def test_the_tags_choose_a_larger_share_only_where_the_domains_differ(tagged):
    X, y, domains = tagged
    other = {"LOC": "ORG", "ORG": "LOC"}
    swapped = [
        [tag[:2] + other.get(tag[2:], tag[2:]) if domain == "chat" else tag for tag in tags]
        for tags, domain in zip(y, domains, strict=True)
    ]
    alike, unlike = (ChainCRF().fit(X[:80], tags[:80], domains[:80]) for tags in (y, swapped))
    assert (alike.domain_share_, unlike.domain_share_) == (0.01, 0.4)
    narrow = ChainCRF(domain_share=0.01).fit(X[:80], swapped[:80], domains[:80])
    test = X[80:], swapped[80:], domains[80:]
    assert unlike.score(*test) > narrow.score(*test)


def test_the_default_batch_is_the_most_doubtful_of_the_most_influential(tagged):
    X, y, _ = tagged
    learner = Learner(ChainCRF(), X, [*y[:5], *[None] * 115])
    offered = learner.next_batch(11, "influence")
    gains = learner.model.gain([X[row] for row in offered], draws="mode")
    assert len(offered) > 10
    assert learner.next_batch(10).tolist() == offered[np.argsort(-gains)[:10]].tolist()
    assert learner.quick_fit.posterior.draws is None


@pytest.mark.parametrize("strategy", ["maxgec", "maxgec-per-token"])
def test_the_first_batch_covers_the_kinds_of_sentence(strategy):
    """Four random sentences would do so one time in ten."""
    kinds = ["Ana Ruiz left for Oslo", "3 - 1 ( 45 )", "so we will see , yes", "東 京 へ 行 く"]
    X = [[*text.split(), chr(0x2200 + n)] for text in kinds for n in range(15)]
    assert set(Learner(ChainCRF(), X).next_batch(4, strategy) // 15) == {0, 1, 2, 3}
