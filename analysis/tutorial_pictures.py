"""The pictures and the status reports of docs/tutorial.md and docs/finding.md."""

import os
import sys
import tempfile
from pathlib import Path

import stanal
from analysis.measuring import STANAL, arguments, run
from stanal.plots import plot_pooling, plot_words

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    os.chdir(tempfile.mkdtemp(dir=arguments(__doc__, corpora=False).work.resolve()))
    columns = ["--id=Number", "--text=Review", "--domain=Product", "--labels=labels"]
    codebook = ["--codebook", ROOT / "examples/codebook.csv"]
    run(*STANAL, "init", ROOT / "examples/reviews.xlsx", *columns, *codebook)
    rounds = [["--batch=20"], ["--batch=40", "--audit=20", "--per-domain"]]
    for number, options in enumerate(rounds, 1):
        run(*STANAL, "select", *options, "--out", batch := f"labels/round{number}.xlsx")
        run(sys.executable, ROOT / "examples/answer.py", batch)
    run(*STANAL, "status")
    run(*STANAL, "shares", "--plot", ROOT / "docs/pictures/shares.png")
    run(*STANAL, "fit", "--out=model.nc")
    model = stanal.load("model.nc")
    plot_pooling(model).savefig(ROOT / "docs/pictures/pooling.png")
    plot_words(model, count=10).savefig(ROOT / "docs/pictures/words.png")

    search = [ROOT / "examples/papers.ris", "--codebook", ROOT / "examples/criteria.csv"]
    search += ["--find=include", "--labels=screened", "--config="]
    Path("screened").mkdir()
    for size in (50, 200):
        run(*STANAL, "select", *search, f"--batch={size}", "--out", batch := f"screened/{size}.csv")
        run(sys.executable, ROOT / "examples/screen.py", batch)
    run(*STANAL, "status", *search, "--plot", ROOT / "docs/pictures/finds.png")
