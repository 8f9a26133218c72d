"""The domain study's page: its tables, and the words around them."""

from collections.abc import Iterator

import pandas as pd

from stanal.studies import domains_figures as figures
from stanal.studies.baselines import BASELINE
from stanal.studies.corpus import Corpus
from stanal.studies.domains_summary import BEST_BASELINE, GROWING, LEFT_OUT, TRANSFER, Summaries
from stanal.studies.report import Part, Picture, Section, portrait_sections, settings_text
from stanal.studies.runner import Outcome
from stanal.studies.splits import Split, describe_splits
from stanal.studies.summaries import Estimate, metric_name

_BASELINES = (
    "The baselines are scikit-learn's logistic regression on the same features. Five-fold "
    "cross-validation on the training labels chooses its C, and whether a pooled one has an "
    "intercept for each domain: for accuracy where predictions are scored, and for log loss where "
    "probabilities are. The best baseline is the one with the best mean test score at each size, "
    "which favours it."
)


def sections(
    corpus: Corpus, splits: list[Split], outcomes: list[Outcome], summaries: Summaries, source: int
) -> list[Section]:
    def rows(summary: pd.DataFrame, design: str, *metrics: str) -> pd.DataFrame:
        return summary[(summary["design"] == design) & summary["metric"].isin(metrics)]

    overall, by_domain, transfer = summaries
    metric, both = corpus.metric, (corpus.metric, "log_loss")
    growing = "Every domain has the same number of labels, picked at random."
    left_out = f"One domain is left out, and scored alone. Each other domain has {source} labels."
    found = {
        "As labels grow": _curves(
            rows(overall, GROWING, *both), metric, growing, "Labels in each domain"
        ),
        "By domain": _by_domain(rows(by_domain, GROWING, metric)),
        "In a new domain": _curves(
            rows(overall, LEFT_OUT, *both), metric, left_out, "Labels in the new domain"
        ),
        "By the domain left out": _by_left_out(rows(by_domain, LEFT_OUT, metric)),
        "How each domain's labels serve the others": _transfer(
            transfer[transfer["metric"] == metric]
        ),
    }
    method: list[Part] = [describe_splits(corpus, splits), corpus.method]
    method += [_BASELINES] * bool(corpus.baselines)
    return [
        *(Section(title, parts) for title, each in found.items() if (parts := list(each))),
        *portrait_sections(outcomes, "with partial pooling and the most labels"),
        Section("Method", [*method, settings_text(corpus.estimators)]),
    ]


def _curves(part: pd.DataFrame, first: str, lead: str, axis: str) -> Iterator[Part]:
    if part.empty:
        return
    metrics = sorted(part["metric"].unique(), key=lambda metric: metric != first)
    yield f"{lead} The bars are 95% intervals. Those that are too long run off the figure."
    yield Picture(part["design"].iloc[0], figures.curves(part[part["minus"] == ""], metrics, axis))
    for metric in metrics:
        own = part[part["metric"] == metric]
        yield f"{metric_name(metric, True)}, with 95% intervals:"
        across = own["labels"].astype(str) + " labels"
        yield _table(own, {"Model": own["model"], "Pooling": _arms(own)}, across)


def _by_domain(part: pd.DataFrame) -> Iterator[Part]:
    most = part[(part["labels"] == part["labels"].max()) & (part["minus"] != BEST_BASELINE)]
    for model, own in most.groupby("model", sort=False):
        yield f"{_heading(own, model)}, at {own['labels'].iloc[0]} labels a domain:"
        yield _table(own, {"Domain": own["domain"]}, _arms(own))


def _by_left_out(part: pd.DataFrame) -> Iterator[Part]:
    ours = part[(part["model"] != BASELINE) & (part["minus"] != BEST_BASELINE)]
    for model, own in ours.groupby("model", sort=False):
        own = own.sort_values(["domain", "labels"], kind="stable")
        yield f"{_heading(own, model)}:"
        yield _table(own, {"Left out": own["domain"], "Its labels": own["labels"]}, _arms(own))


def _transfer(part: pd.DataFrame) -> Iterator[Part]:
    if part.empty:
        return
    first = part.iloc[0]
    yield (
        f"{_heading(part, first['model'])}, with complete pooling and {first['labels']} labels of "
        "one domain alone. The colour compares each score with that from the scored domain's own "
        "labels, on the diagonal. transfer.csv has the intervals."
    )
    means = part.pivot(index="source", columns="domain", values="mean")
    yield Picture(TRANSFER, figures.transfer(100 * means))


def _heading(part: pd.DataFrame, model: str) -> str:
    return f"{metric_name(part['metric'].iloc[0], True)}, of {model}"


def _arms(part: pd.DataFrame) -> pd.Series:
    return part["pooling"].where(part["minus"] == "", "partial minus " + part["minus"])


def _table(part: pd.DataFrame, down: dict[str, pd.Series], across: pd.Series) -> pd.DataFrame:
    """Each of the summary's rows in the cell that `down` and `across` name. Differences go last."""
    models = {name: place for place, name in enumerate(part["model"].unique())}
    order = pd.DataFrame({"model": part["model"].map(models), "minus": part["minus"] != ""})
    rows: dict[tuple, dict[str, object]] = {}
    for row in part.loc[order.sort_values(["model", "minus"], kind="stable").index].itertuples():
        names = {title: column[row.Index] for title, column in down.items()}
        scale, digits = (1, 3) if row.metric == "log_loss" else (100, 1)
        text = Estimate(row.mean, row.low, row.high).text(scale, digits, bool(row.minus))
        rows.setdefault(tuple(names.values()), dict(names))[across[row.Index]] = text
    return pd.DataFrame(rows.values())
