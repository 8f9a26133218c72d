"""`stanal report`."""

import base64
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup

QUICK = ("--set=method=approximate", "--set=neighbours=0")
MARKUP = "<script>alert(1)</script> $x_$"


def opened(path):
    return BeautifulSoup(Path(path).read_text("utf-8"), "html.parser")


@pytest.mark.slow
def test_it_has_the_commands_figures_and_users_text_stays_text(cli, reviews, answer):
    rows = reviews.assign(
        text=reviews.text + f" {MARKUP}", Date=[f"2024-0{n}-15" for n in (1, 2, 3)] * 100
    )
    rows.drop(columns="label").assign(**{MARKUP: [MARKUP, "b"] * 150}).to_csv(
        "pool.csv", index=False
    )
    cli("init", "pool.csv", "--labels=done", *QUICK, "--by=Date:month", f"--by={MARKUP}")
    team = ["--for=ana,ben", "--overlap=0.3", "--out=done/b.csv"]
    cli("select", "--classes=pos,neg", "--batch=30", "--audit=50", *team)
    for path in Path("done").iterdir():
        answer(path)
    cli("report", "--formula=pos ~ Date", "--versus=b", "--out=report.html")
    page = opened("report.html")
    assert [each.text.split(" by ")[0] for each in page("h2")] == [
        *("Shares", "The trend", "Regression", "The classifier's accuracy"),
        *("The coders' agreement", "Examples", "Methods"),
    ]
    assert not page("script")
    assert not page(href=True)
    assert [each["src"][:10] for each in page(src=True)] == ["data:image"] * 2
    assert b"<script" not in base64.b64decode(page("img")[1]["src"].partition(",")[2])
    assert [each.text.endswith(MARKUP) for each in page("blockquote")] == [True] * 6

    cli("shares", "--out=shares.csv")
    first = pd.read_csv("shares.csv")[:2].sort_values("share").iloc[-1]
    assert (
        f"{first['class']}, {first.share:.1%} ({first.low:.1%} to"
        in page.find(class_="answer").text
    )
    [accuracy] = [line for line in cli("status").out.splitlines() if line.startswith("Accuracy")]
    assert "The largest difference from b is" in page.text
    for said in (accuracy, "audit sample of 50 rows", "features tfidf", "method=approximate"):
        assert said in page.text

    cli("report", "--examples=0", "--out=report.html")
    assert not any(text in opened("report.html").text for text in reviews.text)


def test_without_an_audit_it_gives_no_figure(cli, pool):
    pool(40)
    assert "has no shares" in cli("report", "pool.csv", *QUICK, "--out=report.html").err
    text = opened("report.html").text
    assert "shares are unknown" in text
    assert "%" not in text
    assert "cross-fitted" not in text


def test_mistakes_are_named(cli, pool):
    pool()
    Path("mine.html").write_text("<p>My own work")
    assert "would replace" in cli("report", "pool.csv", "--out=mine.html", status=1).err
    assert "in .html" in cli("report", "pool.csv", "--out=report.pdf", status=1).err
    assert "no labels to report on" in cli("report", "pool.csv", "--out=r.html", status=1).err
