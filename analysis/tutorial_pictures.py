"""The pictures and the status report of docs/tutorial.md."""

import sys
from pathlib import Path

import stanal
from analysis.measuring import STANAL, arguments, run
from stanal.plots import plot_pooling, plot_words

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    work, given = arguments(__doc__, corpora=False).work, [ROOT / "examples/reviews.csv"]
    rounds = [["--classes=pos,neg", "--batch=20"], ["--batch=40", "--audit=60"]]
    for number, options in enumerate(rounds, 1):
        batch = work / f"round{number}.csv"
        batch.unlink(missing_ok=True)
        run(*STANAL, "select", *given, *options, "--out", batch)
        run(sys.executable, ROOT / "examples/answer.py", batch)
        given += ["--labels", batch]
    run(*STANAL, "status", *given)
    run(*STANAL, "fit", *given, "--out", work / "model.nc")
    model = stanal.load(work / "model.nc")
    plot_pooling(model).savefig(ROOT / "docs/pictures/pooling.png")
    plot_words(model, count=10).savefig(ROOT / "docs/pictures/words.png")
