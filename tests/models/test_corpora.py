"""Default fits on real text."""

import pytest

from analysis.corpora import load
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes


@pytest.mark.parametrize(
    ("corpus", "least"), [("multi_domain_sentiment", 0.62), ("youtube_spam", 0.8)]
)
@pytest.mark.parametrize(
    ("kind", "features"), [(HierarchicalLogistic, "tfidf"), (HierarchicalNaiveBayes, "counts")]
)
@pytest.mark.slow
def test_the_sampler_mixes_and_the_model_learns(corpora, corpus, least, kind, features):
    frame = load(corpora, corpus).sample(1200, random_state=0, ignore_index=True)
    model = kind(vectorizer=features, random_state=0).fit(
        frame.text, frame.label.where(frame.index < 200), frame.domain
    )
    assert model.diagnostics_.trusted
    assert model.score(frame.text[200:], frame.label[200:], frame.domain[200:]) > least
