"""Scores of taggings: entities as conlleval counts them, and tokens."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stanal.arrays import Seed
from stanal.errors import InputError
from stanal.evaluation.metrics import share_of
from stanal.evaluation.table import check_bootstrap, domain_groups
from stanal.tags import Tag, marks_entities, matches, parse, spans

Taggings = Sequence[Sequence[Tag]]


def tagging_scores(
    y: Taggings,
    predicted: Taggings,
    domains: ArrayLike | None = None,
    *,
    level: float = 0.95,
    resamples: int = 1000,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Score anyone's tags, overall and by domain, with intervals.

    An entity is right if its type and both its ends are. Intervals are by a Bayesian bootstrap of
    the `n` sentences and one more, so that a small sample never claims certainty.

    Parameters
    ----------
    y, predicted : the true and the predicted tags, as a list for each sentence.
    domains : each sentence's domain.
    level : the coverage of the intervals.
    resamples : the number of bootstrap draws.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    A data frame with a row for each domain and metric: `domain`, `metric`, `value`, `low`, `high`
    and `n`. The first rows, whose domain is "all", cover every sentence.

    Examples
    --------
    >>> table = stanal.evaluation.tagging_scores([["B-PER", "O"]], [["B-PER", "B-LOC"]])
    >>> float(table.set_index("metric").loc["entity_precision", "value"])
    0.5
    """
    check_bootstrap(level, resamples)
    parts = dict(ratios(y, predicted, by_kind=True))
    rng, rows = np.random.default_rng(random_state), []
    for domain, members in domain_groups(domains, len(y)):
        for name, counts in parts.items():
            above, below = counts[:, members]
            value = float(share_of(above.sum(), below.sum()))
            bounds = cautious_interval(above, below, level, resamples, rng)
            rows.append((domain, name, value, *bounds, members.sum()))
    return pd.DataFrame(rows, columns=["domain", "metric", "value", "low", "high", "n"])


def cautious_interval(
    above: np.ndarray, below: np.ndarray, level: float, resamples: int = 20_000, seed: Seed = 0
) -> tuple[float, float]:
    """Bootstrap an F1's interval, from each sentence's numerator and denominator.

    It has one more sentence, of the usual size: all wrong for the low end, and all right for the
    high one. For one entity a sentence that is Clopper and Pearson's interval.
    """
    counted, rng = below > 0, np.random.default_rng(seed)
    pairs, repeats = np.unique(np.array([above, below])[:, counted], axis=1, return_counts=True)
    right, total = pairs @ rng.standard_gamma(repeats[:, None], (len(repeats), resamples))
    more = (below[counted].mean() if counted.any() else 1) * rng.standard_exponential(len(total))
    low = np.quantile(right / (total + more), (1 - level) / 2)
    return float(low), float(np.quantile((right + more) / (total + more), (1 + level) / 2))


def tagging_point_scores(y: Taggings, predicted: Taggings, entities: bool) -> dict[str, float]:
    """Give each metric of some taggings, with no interval."""
    by_metric = ratios(y, predicted, entities=entities)
    return {name: float(share_of(*counts.sum(axis=1))) for name, counts in by_metric}


def ratios(
    y: Taggings, predicted: Taggings, by_kind: bool = False, entities: bool | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each metric's name, and its numerator and denominator by sentence: (2, sentences)."""
    pairs = _paired(y, predicted)
    tags = {tag for pair in pairs for tagging in pair for tag in tagging}
    if marks_entities(tags) if entities is None else entities:
        right, true, claimed = np.array([matches(*pair) for pair in pairs]).T
        yield "entity_f1", np.array([2 * right, true + claimed])
        yield "entity_precision", np.array([right, claimed])
        yield "entity_recall", np.array([right, true])
    yield "token_accuracy", np.array([matches(*pair, entities=False)[:2] for pair in pairs]).T
    if by_kind:
        marked = [(set(spans(truth)), set(spans(guess))) for truth, guess in pairs]
        for kind in sorted({parse(tag)[1] for tag in tags} - {""}):
            counts = [
                [sum(s.kind == kind for s in some) for some in (a & b, [*a, *b])] for a, b in marked
            ]
            yield f"f1_{kind}", (np.array(counts) * [2, 1]).T


def _paired(y: Taggings, predicted: Taggings) -> list[tuple[Sequence[Tag], Sequence[Tag]]]:
    if len(y) != len(predicted) or not len(y):
        raise InputError(
            f"y has {len(y)} sentences and the predictions {len(predicted)}. "
            "Give as many of each, and at least one."
        )
    pairs = list(zip(y, predicted, strict=True))
    for number, (truth, guess) in enumerate(pairs):
        if any(tags is None or isinstance(tags, str) for tags in (truth, guess)):
            raise InputError(f"Sentence {number} has no list of tags. Leave untagged ones out.")
        if len(truth) != len(guess):
            raise InputError(
                f"Sentence {number} has {len(truth)} true tags but {len(guess)} predicted ones."
            )
    return pairs
