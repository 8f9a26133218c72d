"""The time of `shares`, `regress`, `coders` and `report` on 10,000 tweets, with features cached.

The tweets are crisislex26's, with made-up dates. One job has 300 picked labels and an audit of 200.
In the next, three made-up coders give those, with a third of the rows given to two. In the last,
each of the 10,000 rows has three votes from thirty such coders. The peer is a script that does the
first job's regression with scikit-learn and ppi_py, on tf-idf. It needs the extra `benchmark`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import STANAL, arguments, figures, publish, run

ROWS, CLASS = 10_000, "Related and informative"
QUESTIONS = {
    "shares": ["--by", "date:month", "--versus", "2024-01", "--out", "shares.csv"],
    "regress": ["--formula", f"{CLASS} ~ date + link", "--out", "terms.csv"],
    "coders": ["--out", "items.csv"],
    "report": ["--by", "date:month", "--out", "report.html"],
}
PEER = f"""
import sys, numpy as np, pandas as pd, ppi_py
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
rows = pd.read_csv(sys.argv[1]).merge(pd.read_csv(sys.argv[2])[["id", "label", "role"]], how="left")
words, y = TfidfVectorizer().fit_transform(rows.text), (rows.label == {CLASS!r}).to_numpy(float)
taught, audit = (rows.role == "query").to_numpy(), (rows.role == "audit").to_numpy()
p = LogisticRegression(C=100).fit(words[taught], y[taught]).predict_proba(words)[:, 1]
X = np.column_stack([np.ones(len(y)), pd.to_datetime(rows.date).dt.dayofyear / 365, rows.link])
ppi_py.ppi_logistic_ci(X[audit], y[audit], p[audit], X[~audit], p[~audit])
"""


def jobs(frame: pd.DataFrame, work: Path) -> dict[str, list]:
    rng, truth = np.random.default_rng(0), frame.set_index("id").label

    def said(ids: pd.Series) -> pd.Series:
        return ids.map(truth).where(rng.random(len(ids)) < 0.8, rng.choice(truth, len(ids)))

    pool, options = work / "pool.csv", {}
    frame.drop(columns="label").to_csv(pool, index=False)
    batch = ["--classes", ",".join(sorted(set(truth))), "--batch", 300, "--audit", 200, "--out"]
    for name, team in (("one coder", []), ("three", ["--for", "a,b,c", "--overlap", 0.33])):
        (folder := work / name).mkdir(exist_ok=True)
        if not any(folder.iterdir()):
            run(*STANAL, "select", pool, *team, *batch, folder / "round.csv")
        for path in folder.iterdir():
            (rows := pd.read_csv(path)).assign(label=said(rows.id)).to_csv(path, index=False)
        options[name] = [pool, "--labels", folder]
    coders = rng.random((ROWS, 30)).argsort(axis=1)[:, :3]
    votes = pd.DataFrame({"id": frame.id.repeat(3), "coder": coders.ravel()})
    votes.assign(label=said(votes.id)).to_csv(work / "crowd.csv", index=False)
    return options | {"a crowd": [pool, "--labels", work / "crowd.csv", "--coder", "coder"]}


if __name__ == "__main__":
    given, rng = arguments(__doc__), np.random.default_rng(0)
    run(*STANAL, "doctor")
    frame = load(given.corpora, "crisislex26").sample(ROWS, random_state=0, ignore_index=True)
    frame["id"], frame["link"] = "r" + frame.index.astype(str), frame.text.str.contains("http") * 1
    frame["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(366, size=ROWS), "D")
    options, rows = jobs(frame, work := given.work), []
    peer = run(sys.executable, "-c", PEER, work / "pool.csv", work / "one coder/round.csv")
    for job, data in options.items():
        for command, (*question, out) in QUESTIONS.items():
            if (job, command) != ("one coder", "coders"):
                cost = run(*STANAL, command, *data, *question, work / out)
                ratio = round(cost.seconds / peer.seconds, 1)
                rows.append({"job": job, "command": command, **figures(cost), "to_peer": ratio})
    publish([*rows, {"job": "one coder", "command": "peer", **figures(peer)}], "findings_speed")
