"""Each public function has its parameters, its result and an example, and the example runs."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import pytest
from sklearn.base import clone

import stanal

EXAMPLES = Path(__file__).parent.parent / "examples"
WITH_METHODS = [stanal.HierarchicalLogistic, stanal.HierarchicalNaiveBayes, stanal.ChainCRF]
pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


def public():
    modules = stanal, stanal.evaluation, stanal.plots, stanal.selection, stanal.studies
    found = [getattr(module, name) for module in modules for name in module.__all__]
    found += [
        getattr(kind, name)
        for kind in WITH_METHODS
        for name in dir(kind)
        if name[0] != "_" and inspect.isfunction(inspect.getattr_static(kind, name))
    ]
    found += [getattr(stanal.Learner, name) for name in ("next_batch", "audit", "teach", "status")]
    results = stanal.studies.Study, stanal.FitWarning, stanal.InputError, stanal.StanError
    ours = [each for each in found if callable(each) and each.__module__.startswith("stanal")]
    return [each for each in dict.fromkeys(ours) if each not in results]


@pytest.fixture(scope="module")
def names(reviews):
    """Those that the package's docstring describes."""
    texts, domains = reviews.text.to_numpy(), reviews.domain.to_numpy()
    labels = [*reviews.label[:60], *[None] * 240]
    model = stanal.HierarchicalLogistic(vectorizer="tfidf", random_state=0)
    sentences, tags, _ = stanal.read_conll(EXAMPLES / "sentences_answers.conll")
    return {
        **{"stanal": stanal, "texts": texts, "labels": labels, "domains": domains},
        **{"sentences": sentences[:20], "tags": tags[:20]},
        "model": model.fit(texts, labels, domains),
        "tagger": stanal.ChainCRF(random_state=0).fit(sentences[:20], tags[:20]),
    }


@pytest.mark.parametrize("function", public(), ids=lambda each: each.__qualname__)
def test_it_is_documented_and_its_example_runs(function, names, cli):
    text, signature = inspect.getdoc(function), inspect.signature(function)
    described = ", ".join(re.findall(r"^(\w[\w, ]*) : ", text, re.MULTILINE)).split(", ")
    assert set(signature.parameters) - {"self"} == set(described) - {""}
    gives = inspect.isfunction(function) and signature.return_annotation is not None
    assert ("\nReturns\n-------\n" in text) == gives

    shutil.copytree(EXAMPLES, "examples")
    rows = (names[name] for name in ("texts", "labels", "domains"))
    learner = stanal.Learner(clone(names["model"]), *rows)
    example = doctest.DocTestParser().get_doctest(text, names | {"learner": learner}, "", "", 0)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed
