import io

import pytest

from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, InputError
from stanal.plots import plot_calibration, plot_pooling, plot_words


def rows(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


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
    assert {"dreadful", "superb", "awful", "excellent", "waste", "wonderful"} & set(
        rows(words.axes[0])
    )
    assert {"unpredictable", "predictable"} <= set(rows(words.axes[1]))
    pooling = plot_pooling(model)
    assert rows(pooling.axes[0])[1:] == ["hotels", "kitchen"]
    for figure in (words, pooling, plot_calibration(model, reviews.text, reviews.label, domains)):
        figure.savefig(io.BytesIO(), dpi=30)
    with pytest.raises(InputError, match="stanal's classifiers"):
        plot_pooling("a model")
