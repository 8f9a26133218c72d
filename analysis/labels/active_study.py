"""Small and large batches, and calibration after chosen labels. Reports go to the work folder."""

import pandas as pd

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic
from stanal.studies import study_active

GROUPS = ["rec.autos", "rec.motorcycles", "talk.politics.guns", "talk.politics.misc"]
BUDGETS = {10: 150, 100: 310}  # by batch
STRATEGIES = ["maxgec", "margin", "random"]


def curves(frame: pd.DataFrame, out, jobs: int, calibrate: bool = True, **design):
    return study_active(
        frame["text"],
        frame["label"],
        frame["domain"] if frame["domain"].nunique() > 1 else None,
        out=out,
        model={"logistic": HierarchicalLogistic(vectorizer="tfidf", calibrate=calibrate)},
        test_size=0.35,
        n_jobs=jobs,
        **design,
    )


if __name__ == "__main__":
    given, summaries, results, raw = arguments(__doc__), [], [], []
    for corpus in ("youtube_spam", "sms_spam", "20newsgroups"):
        frame = load(given.corpora, corpus).drop_duplicates("text")
        frame = frame[frame["label"].isin(GROUPS)] if corpus == "20newsgroups" else frame
        frame = frame.sample(min(len(frame), 2500), random_state=0)
        for batch, budget in BUDGETS.items():
            out, design = given.work / f"{corpus}-{batch}", {"batch": batch, "budget": budget}
            study = curves(frame, out, given.jobs, strategies=STRATEGIES, repeats=8, **design)
            print(corpus, study.answer, sep="\n")
            summaries.append(study.summary.assign(corpus=corpus))
            results.append(study.results.assign(corpus=corpus))
        design = {"batch": 10, "budget": BUDGETS[10], "strategies": ["maxgec"], "repeats": 2}
        study = curves(frame, given.work / f"{corpus}-raw", given.jobs, False, **design)
        raw.append(study.results.assign(corpus=corpus, strategy="maxgec, calibrate=False"))
    publish(pd.concat(summaries), "active_study")
    last = pd.concat(results + raw).query(f"batch == 10 and labels == {BUDGETS[10]}")
    table = last.pivot_table("value", ["corpus", "strategy"], "metric")
    publish(
        table[["accuracy", "log_loss", "calibration_error"]].reset_index(), "active_calibration"
    )
