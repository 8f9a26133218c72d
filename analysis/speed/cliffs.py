"""How the time of a command grows with the batch, and with the classes."""

from itertools import product
from pathlib import Path

import pandas as pd

from analysis.corpora import load
from analysis.measuring import STANAL, arguments, figures, partly_labelled, publish, run, write_pool

BATCHES = (10, 500, 1000, 2500, 5000)
# By classes, the labels just below which the approximation takes over. There NUTS costs most.
WORST = {"select": {5: 330, 20: 130, 50: 68}, "fit": {5: 650, 20: 60, 50: 8}}


def measure(command: str, frame: pd.DataFrame, work: Path, *options: object) -> dict:
    out = work / ("model.nc" if command == "fit" else "batch.csv")
    out.unlink(missing_ok=True)
    cost = run(
        *STANAL,
        command,
        write_pool(frame, work / "pool.csv"),
        *options,
        *["--verbose"] * (command == "select"),  # `fit` names an approximation anyway
        "--features=tfidf",
        "--out",
        out,
    )
    return figures(cost) | {"approximate": "approximation" in cost.messages}


def by_batch(corpora: Path, work: Path) -> list[dict]:
    frame = partly_labelled(load(corpora, "multi_domain_sentiment"), 500)
    measure("select", frame, work)  # so that every size has the features from the cache
    return [{"batch": n} | measure("select", frame, work, "--batch", n) for n in BATCHES]


def by_classes(corpora: Path, work: Path) -> list[dict]:
    """The same texts each time: fifty of banking77's intents, dealt out to fewer classes."""
    corpus = load(corpora, "banking77")
    intents = pd.factorize(corpus["label"])[0]
    corpus, intents, known = corpus[intents < 50], intents[intents < 50], {}

    def cost(command: str, classes: int, labels: int) -> dict:
        if (command, classes, labels) not in known:
            frame = partly_labelled(
                corpus.assign(label=[f"c{n % classes}" for n in intents]), labels
            )
            names = ",".join(f"c{n}" for n in range(classes))
            known[command, classes, labels] = measure(command, frame, work, "--classes", names)
        return known[command, classes, labels]

    cost("select", 2, 10)
    rows = []
    for command, worst in WORST.items():
        for classes, labels in [*worst.items(), *product(worst, (200, 1000))]:
            many, two = cost(command, classes, labels), cost(command, 2, labels)
            ratios = {
                f"{name}_ratio": many[name] / two[name] for name in ("seconds", "cpu_seconds")
            }
            rows.append({"command": command, "classes": classes, "labels": labels} | many | ratios)
    return rows


if __name__ == "__main__":
    given = arguments(__doc__)
    publish(by_batch(given.corpora, given.work), "batch_sizes")
    publish(by_classes(given.corpora, given.work), "class_counts")
