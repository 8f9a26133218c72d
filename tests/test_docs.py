"""The examples in the docs run, and their links lead somewhere."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pandas as pd
import pytest

from analysis.corpora import RESULTS
from analysis.figures import TABLES
from analysis.walkthrough import notebook
from stanal.cli.commands import stanal

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page.name == "own-stan.md"))
        for page in PAGES
        if BLOCK.search(page.read_text())
    ],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, cli, default_features):
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line, comments=True) or [""]
            if program == "stanal":
                cli(*words)
            elif program:
                assert program == "python", f"No test runs this line: {line}"
                subprocess.run([sys.executable, *words], check=True)
    if page.name == "tutorial.md":
        check_the_tutorials_results()


def check_the_tutorials_results():
    data, table = pd.read_excel("examples/reviews.xlsx"), pd.read_excel("labelled.xlsx")
    truth, given = pd.read_csv("examples/answers.csv").label, table.source == "given"
    pd.testing.assert_frame_equal(table[data.columns], data)
    assert table.label[given].equals(truth[given])
    assert 100 < given.sum() <= 120
    assert (table.label == truth)[~given].mean() > 0.85
    shares = pd.read_excel("shares.xlsx").set_index(["class", "domain"]).share["neg"]
    expected = (truth == "neg").groupby(data.Product).mean()
    assert shares[expected.index].tolist() == pytest.approx(expected.tolist(), abs=0.08)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_notebook_is_the_walk_through():
    assert json.loads((ROOT / "docs/walkthrough.ipynb").read_text()) == notebook()


def test_each_result_table_has_a_script_and_was_made_by_committed_code():
    tables = {path.stem: pd.read_csv(path, dtype=str) for path in RESULTS.glob("*.csv")}
    assert set(tables) == {name for names in TABLES.values() for name in names}
    for name, table in tables.items():
        assert table["commit"].str.fullmatch("[0-9a-f]+").all(), name


def test_every_option_is_documented():
    def options(command):
        yield from (p.opts[0] for p in command.params if isinstance(p, click.Option))
        for inner in getattr(command, "commands", {}).values():
            yield from options(inner)

    text = "".join(page.read_text() for page in PAGES)
    assert {option for option in options(stanal) if not re.search(rf"{option}(?![\w-])", text)} <= {
        "--version"
    }
