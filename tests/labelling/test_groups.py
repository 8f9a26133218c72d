"""Shares by any column or period, their differences, and those of a population."""

from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.calibration.simulated_jobs import made_up
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, InputError, Learner, class_shares
from stanal.data.formula import Groups, period_starts
from stanal.estimators.shares import audited, find_shares
from stanal.labelling.shares import Survey
from stanal.plots import plot_shares

QUICK = ("--set=method=approximate", "--set=neighbours=0")


def guessed(groups, rates, wrong, seed=0):
    """The probabilities of a guess that calls a share `wrong` of each group's "no" a "yes"."""
    rng = np.random.default_rng(seed)
    y = rng.random(len(groups)) < np.array(rates)[groups]
    said = y | (rng.random(len(y)) < np.array(wrong)[groups])
    return np.where(said[:, None], [0.05, 0.95], [0.95, 0.05]), np.where(y, "yes", "no")


@pytest.fixture
def dated(cli, reviews, answer):
    """Writes pool.csv with dates and regions, and a labelled batch with an audit."""
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(reviews.index % 120, "D")
    rows = reviews.assign(Date=days.strftime("%d/%m/%Y"), Region=["North", "south", "South "] * 100)
    rows.drop(columns="label").to_csv("pool.csv", index=False)
    cli("select", "pool.csv", "--classes=pos,neg", "--audit=20", "--per-domain", "--out=b.csv")
    answer("b.csv")
    return rows


def test_a_guess_that_errs_in_one_group_does_not_make_a_difference():
    groups = np.arange(6000) % 2
    proba, y = guessed(groups, [0.3, 0.3], [0.02, 0.5])
    audit, names = np.where(np.arange(6000) < 300, y, None), np.array(["a", "b"])[groups]
    table, draws = class_shares(proba, audit, by=names, versus="a", return_draws=True)
    assert list(table)[:2] + list(table)[-3:] == [
        *("group", "class", "difference", "difference_low", "difference_high")
    ]
    a, b = (table.set_index(["group", "class"]).loc[name, "yes"] for name in "ab")
    assert np.diff(proba[:, 1].reshape(-1, 2).mean(axis=0)) > 0.25
    assert b.difference_low < 0 < b.difference_high < 0.15
    assert b.difference == pytest.approx(b.share - a.share)
    assert (a.difference, a.difference_low, a.difference_high) == (0, 0, 0)
    assert a.high - a.low < 0.6 * (b.high - b.low)  # the guess is trusted where it is good
    drawn = draws["posterior"]["difference"].sel({"group": "b", "class": "yes"})
    assert np.quantile(drawn, [0.05, 0.95]) == pytest.approx([b.difference_low, b.difference_high])


@pytest.mark.slow
def test_strata_of_uneven_weight_do_not_bias_groups_that_cut_across_them():
    """The groups differ one way in the large stratum, and the other way in the small one."""
    strata, groups = (np.arange(8400) >= 8000) * 1, np.arange(8400) % 2
    _, y = guessed(2 * strata + groups, [0.2, 0.6, 0.9, 0.1], [0] * 4)
    audit = np.where(pd.Series(y).groupby(strata).cumcount() < 200, y, None)
    table = class_shares(np.full((8400, 2), 0.5), audit, strata, by=groups, versus=0)
    found = table.set_index(["group", "class"]).loc["1", "yes"]
    truth = np.diff((y == "yes").reshape(-1, 2).mean(axis=0))[0]
    assert 0.15 < found.difference_low < truth < found.difference_high


def test_a_population_of_labelled_rows_has_jeffreyss_interval():
    labels, proba = ["yes"] * 12 + ["no"] * 28, np.full((40, 2), 0.5)
    assert class_shares(proba, labels).iloc[1, 2:].tolist() == pytest.approx([0.3] * 3)
    table = class_shares(proba, labels, population=True)
    expected = [0.3, *stats.beta(12.5, 28.5).interval(0.9)]
    assert table.iloc[1, 2:].tolist() == pytest.approx(expected, abs=0.012)
    assert "population" in plot_shares(table).get_supxlabel()
    assert "this file" in plot_shares(class_shares(proba, labels)).get_supxlabel()


def test_unanswered_rows_widen_a_difference_to_all_that_they_could_be():
    rows = made_up(600, 0)
    learner = Learner(HierarchicalLogistic(neighbours=0), rows.text)
    drawn, by, widths = learner.audit(100), pd.DataFrame({"side": rows.index % 2}), []
    for answered in (drawn[:80], drawn):
        learner.teach(answered, rows.label[answered])
        last = Survey(learner).shares(by, "0").table.iloc[-1]
        widths.append(last.difference_high - last.difference_low)
    assert widths[0] > widths[1] + 0.3


def test_the_audit_trains_the_classifier_but_never_on_a_rows_own_label():
    rows, found = made_up(800, 0, vague=0), []
    for labels in (rows.label, rows.label.sample(frac=1, random_state=0, ignore_index=True)):
        learner = Learner(HierarchicalLogistic(neighbours=0), rows.text)
        learner.teach(drawn := learner.audit(100), labels[drawn])
        found.append(Survey(learner).shares().table.iloc[0])
    alone = np.ptp(stats.beta(50.5, 50.5).interval(0.9))
    assert found[0].high - found[0].low < 0.5 * alone
    assert found[1].high - found[1].low > 0.85 * alone  # shuffled labels, so nothing to learn


def test_the_copies_of_a_text_are_one_unknown():
    labels, classes = np.array(["a", "b"] * 30 + [None] * 640), np.array(["a", "b"])
    proba, questions = np.full((700, 2), 0.5), pd.Index(np.arange(700).clip(max=400))
    rows = audited(proba, labels, pd.notna(labels), np.zeros(700), classes, questions)
    first = find_shares(rows, classes, Groups(pd.DataFrame(index=range(700)))).table.iloc[0]
    assert first.high - first.low > 0.4


@pytest.mark.parametrize(
    ("period", "names"),
    [
        ("day", ["2024-12-30", "2024-12-31", "2025-04-01"]),
        ("week", ["2025-W01", "2025-W01", "2025-W14"]),
        ("month", ["2024-12", "2024-12", "2025-04"]),
        ("Quarter", ["2024-Q4", "2024-Q4", "2025-Q2"]),
        ("year", ["2024", "2024", "2025"]),
    ],
)
def test_dates_are_binned_by_their_own_clock_however_they_are_written(period, names):
    iso = ["2024-12-30T00:00:00+09:00", "2024-12-31T23:30:00-05:00", "2025-04-01T00:00:00Z", ""]
    written = (
        ["30.12.2024", "31.12.2024", "1.4.2025", "NA"],
        ["Dec 30, 2024", "31 December 2024", "1 Apr 2025", None],
    )
    for cells in (iso, *written, pd.to_datetime([each[:10] for each in iso])):
        groups = Groups.of_columns(pd.DataFrame({f"When:{period}": cells}))
        assert groups.values["When"].tolist() == [*names, "(none)"]
    assert (
        period_starts(names)[-1]
        <= pd.Timestamp("2025-04-01")
        < period_starts(names)[-1] + pd.Timedelta(days=366)
    )


def test_groups_come_in_the_order_of_their_numbers_or_categories():
    frame = pd.DataFrame({"n": [10, 9.0, None, -1], "week": ["w10", "W9", "w1", "w1"]})
    frame["size"] = pd.Categorical(["low", "high", "low", "low"], ["low", "unused", "high"])
    orders = [[*cells.cat.categories] for _, cells in Groups.of_columns(frame).values.items()]
    assert orders == [["-1", "9", "10", "(none)"], ["w1", "W9", "w10"], ["low", "high"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "region"}, "values, and not their names"),
        ({"by": [1, 2]}, "by has 2 rows"),
        ({"by": range(200)}, "makes 200 groups"),
        ({"by": ["a", "b"] * 100, "versus": "c"}, "one of 'a', 'b'"),
        ({"versus": "c"}, "no groups to compare"),
        ({"by": pd.Series(["a"] * 200, name="x:month")}, "holds 'a', and no dates"),
        ({"by": pd.Series(["1/2/2024"] * 200, name="x:month")}, "day or the month comes first"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        class_shares(np.full((200, 2), 0.5), ["a", "b"] * 100, **options)


def test_the_command_groups_by_columns_that_the_audit_was_not_drawn_by(cli, dated):
    job = ["shares", "pool.csv", "--labels=b.csv", *QUICK]
    by = ["--by=date:month", "--by=Region", "--versus=NORTH"]
    done = cli(*job, *by, "--out=s.csv", "--plot=s.png", "--draws=s.nc")
    table = pd.read_csv("s.csv")
    assert list(table)[:3] == ["date", "Region", "class"]
    assert len(table) == 2 * (1 + 4 * 2)
    found = table[table["class"] == "pos"].dropna().set_index(["date", "Region"])
    truth = (dated.label == "pos").groupby([dated.Date.str[3:5], dated.Region != "North"]).mean()
    assert found.share.tolist() == pytest.approx(truth.tolist(), abs=0.2)
    assert found.difference[1::2].tolist() == pytest.approx(np.diff(found.share)[::2], abs=1e-5)
    assert f"{100 * found.share.iloc[-1]:.1f} (" in done.out
    assert "the rows of this file" in done.err
    assert az.from_netcdf("s.nc")["posterior"]["share"].shape[2:] == (8, 2)
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    for axes in plot_shares(table).axes:  # a line with a band for each region
        assert (len(axes.lines), len(axes.collections)) == (2, 2)

    assert "Check --by" in cli(*job, "--by=Date:mont", status=1).err
    Path("mine.nc").write_text("work")
    assert "would replace mine.nc" in cli(*job, "--draws=mine.nc", status=1).err


def test_the_question_may_stand_in_stanal_toml(cli, dated):
    dated.to_csv("all.csv", index=False)
    cli("init", "all.csv", "--by=Region", "--versus=North", "--population")
    assert cli("shares").out.startswith("Region,class,share,low,high,difference")
    other = cli("shares", "--by=domain", "--no-population").out.splitlines()
    assert other[:2] == [
        "domain,class,share,low,high",
        ",neg,{0},{0},{0}".format(round((dated.label == "neg").mean(), 6)),
    ]


@pytest.mark.parametrize("kind", [HierarchicalLogistic, HierarchicalNaiveBayes])
def test_a_domains_audit_rows_do_not_count_twice(kind):
    """The texts say nothing, so only the audit could make the domains' predictions differ."""
    texts, domains = made_up(400, 0, vague=1).text, np.arange(400) % 2
    learner = Learner(kind(), texts, None, domains)
    learner.teach(drawn := learner.audit(20, per_domain=True), np.array(["a", "b"])[domains[drawn]])
    survey = Survey(learner)
    means = pd.Series(survey.audited.proba[:, 0]).groupby(domains[survey.rows]).mean()
    assert means.tolist() == pytest.approx([0.5, 0.5], abs=0.06)
