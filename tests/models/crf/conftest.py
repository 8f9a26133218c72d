from pathlib import Path

import pytest

from stanal import ChainCRF, read_conll


@pytest.fixture(scope="session")
def tagged():
    """The model-written sentences, their tags, and two domains."""
    X, y, _ = read_conll(Path(__file__).parents[3] / "examples" / "sentences_answers.conll")
    return X, y, ["news", "chat"] * (len(X) // 2)


@pytest.fixture(scope="session")
def tagger(tagged):
    """Fitted on 12 sentences, and sampled."""
    model = ChainCRF(random_state=0, iter_sampling=250, max_treedepth=6)
    return model.fit(*(part[:12] for part in tagged)).sample_posterior()
