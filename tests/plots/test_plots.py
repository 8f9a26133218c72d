import io

import numpy as np
import pytest

from examples.make_reviews import OWN, SHARED
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, InputError
from stanal.plots import plot_calibration, plot_pooling, plot_prior, plot_words


def rows(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def intervals(axes):
    """Each row's 90% interval and its median."""
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    medians = axes.lines[-1].get_xdata()
    return dict(zip(rows(axes), np.insert(ends, 1, medians, axis=1), strict=True))


def planted(label):
    """The words that only this class is written with."""
    found = {
        name: {w for words in (SHARED, *OWN.values()) for p in words[name] for w in p.split()}
        for name in SHARED
    }
    return found.pop(label) - found.popitem()[1]


@pytest.mark.filterwarnings("ignore::stanal.FitWarning")
@pytest.mark.parametrize(
    "model",
    [
        HierarchicalLogistic(iter_sampling=50),
        HierarchicalLogistic(method="approximate"),
        HierarchicalNaiveBayes(iter_sampling=50),
    ],
)
def test_the_pictures_show_what_was_planted(model, reviews):
    domains = reviews.domain.replace("books", r"$\books$")
    model.set_params(vectorizer="counts", random_state=0).fit(reviews.text, reviews.label, domains)
    words = plot_words(model, 10)
    shared, differing = intervals(words.axes[0]), intervals(words.axes[1])
    leanings = {word: np.sign(middle) for word, (_, middle, _) in shared.items()}
    assert len(leanings) == 10
    assert set(leanings.values()) == {-1, 1}
    assert all(word in planted("pos" if sign > 0 else "neg") for word, sign in leanings.items())
    assert all(low < middle < high for low, middle, high in shared.values())
    [(name, (_, middle, _))] = [row for row in differing.items() if row[0].startswith("unpredic")]
    assert (middle > 0) == ("books" in name)
    pooling = plot_pooling(model)
    assert rows(pooling.axes[0])[1:] == ["hotels", "kitchen"]
    assert pooling.axes[1].get_legend().get_texts()[0].get_text() == "prior"
    for figure in (
        words,
        pooling,
        plot_prior(model),
        plot_calibration(model, reviews.text, reviews.label, domains),
    ):
        figure.savefig(io.BytesIO(), dpi=30)
    with pytest.raises(InputError, match="stanal's classifiers"):
        plot_pooling("a model")
