"""Does sharing help a tagger across the five genres of UNER English-EWT?

It resumes from the runs in the work folder, where it also writes a report. About three minutes.
"""

import shutil

from analysis.corpora import RESULTS
from analysis.measuring import arguments, publish
from stanal import read_conll
from stanal.studies import study_domains


def main():
    given = arguments(__doc__)
    dev, test = (
        read_conll(given.corpora / "uner_ewt" / f"en_ewt-ud-{split}.iob2")
        for split in ("dev", "test")
    )
    X, y, comments = (a + b for a, b in zip(dev, test, strict=True))
    study = study_domains(
        X,
        y,
        [notes["sent_id"].split("-")[0] for notes in comments],
        out=given.work,
        features="tfidf",
        sizes=[25, 100, 250],
        target_sizes=[0, 25],
        source_size=100,
        n_jobs=given.jobs,
    )
    print(study.answer)
    publish(study.summary, "crf_domains")
    shutil.copy(given.work / "growing.png", RESULTS / "crf_domains.png")


if __name__ == "__main__":
    main()
