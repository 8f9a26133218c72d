"""What a language model's guesses are worth, beside scikit-learn with the guesses as columns."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from analysis.measuring import arguments, publish, quick_model
from stanal import HierarchicalLogistic, Learner
from stanal.messages import quietly

SIX = ["gemini_flash", "gemini_pro", "gpt_4o", "llama_31", "gpt_4o_mini", "mistral_v03"]
TASKS = {  # the file, the one domain that is the task if any, the guesses and their confidences
    "politeness": ("politeness/politeness.csv.gz", None, ["gpt4o"], []),
    "politeness, confidence": (
        "politeness/politeness.csv.gz",
        None,
        ["gpt4o"],
        ["gpt4o_confidence"],
    ),
    "cebab, mistral_v03": ("cebab/cebab.csv", None, ["mistral_v03"], []),
    "cebab, all six": ("cebab/cebab.csv", None, SIX, []),
    "discourse": ("weak_guesses/weak_guesses.csv", "discourse", ["chatgpt"], []),
    "emotion": ("weak_guesses/weak_guesses.csv", "emotion", ["chatgpt"], []),
}
WITH_NOISE = ("politeness", "cebab, mistral_v03", "discourse", "emotion")
SIZES, BATCH, SPLITS, PENALTIES = (0, 20, 50, 200), 20, 8, (1, 10, 100)


def split(folder: Path, task: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A shuffled pool, and 30% of the texts to test on. Both have a column of noise."""
    file, domain, *_ = TASKS[task]
    frame, rng = pd.read_csv(folder / file), np.random.default_rng(seed)
    if domain:
        frame = frame[frame["domain"] == domain].drop(columns="domain")
    frame = frame.assign(noise=rng.choice(frame["label"].unique(), len(frame)))
    frame = frame.sample(frac=1, random_state=seed, ignore_index=True)
    tested = frame["text"].isin(frame["text"].drop_duplicates().sample(frac=0.3, random_state=seed))
    return frame[~tested].reset_index(drop=True), frame[tested]


def learner_for(
    pool: pd.DataFrame, guesses: list[str], confidences: list[str], seed: int
) -> Learner:
    estimator = HierarchicalLogistic(
        classes=sorted(set(pool["label"])),
        text_column="text",
        domain_column="domain" if "domain" in pool else None,
        guess_columns=guesses,
        confidence_columns=confidences,
    )
    return Learner(estimator, pool, random_state=seed)


def taught(learner: Learner, rows: np.ndarray, pool: pd.DataFrame, test: pd.DataFrame) -> float:
    learner.teach(rows, pool["label"].iloc[rows])
    return quick_model(learner).score(test, test["label"])


def peer_columns(vectorizer, rows: pd.DataFrame, pool: pd.DataFrame, task: str) -> sparse.csr_array:
    """The same features, indicators of the domain and each guess, and those times a confidence."""
    _, _, guesses, confidences = TASKS[task]
    classes = np.array(sorted(set(pool["label"])), dtype=object)
    columns = [rows[[name]].to_numpy(object) == classes for name in guesses]
    for indicators, name in zip(list(columns), confidences, strict=False):
        columns.append(indicators * ((rows[[name]] - pool[name].mean()) / pool[name].std()).values)
    if "domain" in pool:
        columns.append(rows[["domain"]].to_numpy(object) == np.unique(pool["domain"]))
    more = sparse.csr_array(np.hstack(columns).astype(float))
    return sparse.hstack([vectorizer.transform(rows["text"].to_numpy()), more], format="csr")


def trial(folder: Path, task: str, seed: int) -> list[dict]:
    (pool, test), (_, _, guesses, confidences) = split(folder, task, seed), TASKS[task]
    majority = test[guesses].mode(axis=1)[0]
    scores = {("guess alone", 0): np.mean(majority == test["label"])}
    with quietly(silent=True):
        learner = learner_for(pool, guesses, confidences, seed)
        for size in SIZES:
            scores["stanal", size] = taught(learner, np.arange(size), pool, test)
        vectorizer = quick_model(learner).vectorizer_
        X, new = (peer_columns(vectorizer, rows, pool, task) for rows in (pool[: SIZES[-1]], test))
        X, new = X[:, (used := np.unique(X.indices))], new[:, used]
        for size in SIZES[1:]:
            for C in PENALTIES:
                peer = LogisticRegression(C=C, max_iter=1000).fit(X[:size], pool["label"][:size])
                scores[f"scikit-learn, C={C}", size] = peer.score(new, test["label"])
        learner = learner_for(pool, guesses, confidences, seed)
        learner.effort = learner.effort._replace(steady=True)  # as the studies' rounds are
        for _ in range(0, SIZES[-1], BATCH):
            learner.teach(rows := learner.next_batch(BATCH), pool["label"].iloc[rows])
        scores["stanal, chosen", SIZES[-1]] = quick_model(learner).score(test, test["label"])
        for arm, columns in (
            {"noise": ["noise"], "no guess": []}.items() if task in WITH_NOISE else ()
        ):
            scores[arm, 100] = taught(
                learner_for(pool, columns, [], seed), np.arange(100), pool, test
            )
    return [
        {"task": task, "arm": arm, "labels": labels, "seed": seed, "accuracy": 100 * accuracy}
        for (arm, labels), accuracy in scores.items()
    ]


if __name__ == "__main__":
    given = arguments(__doc__)
    calls = (joblib.delayed(trial)(given.corpora, t, seed) for t in TASKS for seed in range(SPLITS))
    table = pd.DataFrame(row for rows in joblib.Parallel(given.jobs)(calls) for row in rows)
    publish(table, "guesses")
    print(table.pivot_table("accuracy", ["labels", "arm"], "task").round(1).to_string())
