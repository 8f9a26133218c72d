"""Does sharing help a tagger across the five genres of UNER English-EWT?

    python -m analysis.domains.crf_domains CORPORA [--work FOLDER] [--jobs N]

It resumes from the runs in the work folder, where it also writes a report. About three minutes.
"""

import argparse
import shutil
from pathlib import Path

from analysis.corpora import RESULTS
from stanal import read_conll
from stanal.studies import study_domains


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--work", type=Path, default=Path("build/crf_domains"))
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    dev, test = (
        read_conll(arguments.corpora / "uner_ewt" / f"en_ewt-ud-{split}.iob2")
        for split in ("dev", "test")
    )
    X, y, comments = (a + b for a, b in zip(dev, test, strict=True))
    study = study_domains(
        X,
        y,
        [notes["sent_id"].split("-")[0] for notes in comments],
        out=arguments.work,
        sizes=[25, 100, 250],
        target_sizes=[0, 25],
        source_size=100,
        n_jobs=arguments.jobs,
    )
    print(study.answer)
    study.summary.round(4).to_csv(RESULTS / "crf_domains.csv", index=False)
    shutil.copy(arguments.work / "growing.png", RESULTS / "crf_domains.png")


if __name__ == "__main__":
    main()
