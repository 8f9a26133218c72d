"""`class_regression`, `stanal regress`, formulas, and `predict --held-out`."""

from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from analysis.calibration.simulated_jobs import made_up
from stanal import HierarchicalLogistic, InputError, Learner, class_regression
from stanal.data.formula import Formula
from stanal.labelling.shares import Survey

QUICK = ("--set=method=approximate", "--set=neighbours=0")
FRAME = pd.DataFrame(
    {
        "x": ["1,5", "2", "4,25", "", "8", "3"],
        "my price": ["$10", "$1,200.50", "$3", "$4", "$7", "$1"],
        "shop": ["b", "a", "c", "a", "", "b"],
        "when": [
            "2024-01-01",
            "2025-01-01",
            "2024-07-01",
            "2024-01-01",
            "2024-02-01",
            "2024-03-01",
        ],
    }
)


def simulated(rows=4000, seed=0):
    """The true coefficient is 0.6. The classifier errs towards "yes" where x is low."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "shop": rng.choice(["a", "b"], rows)})
    y = rng.random(rows) < special.expit(0.6 * data.x - 0.5 * (data.shop == "b"))
    said = special.expit(4 * (y - 0.5) - 0.6 * data.x + 1.5 * rng.normal(size=rows))
    return np.column_stack([1 - said, said]), np.where(y, "yes", "no"), data


def test_the_audit_corrects_what_a_regression_on_predictions_gets_wrong():
    proba, y, data = simulated()
    X, audit = data.assign(shop=data.shop == "b"), np.where(data.index < 300, y, None)
    table, draws = class_regression(proba, audit, data, "yes ~ x + shop", return_draws=True)
    assert list(table) == ["term", "estimate", "low", "high"]
    assert table.term.tolist() == ["Intercept", "x", "shop[T.b]"]
    naive = LogisticRegression(C=np.inf).fit(X, proba.argmax(axis=1)).coef_[0, 0]
    assert naive < table.low[1] < 0.6 < table.high[1]
    alone = class_regression(proba[:300], y[:300], data[:300], "yes ~ x + shop")
    assert ((table.high - table.low) < 0.8 * (alone.high - alone.low)).all()
    assert az.summary(draws, ["coefficient"])["r_hat"].astype(float).max() < 1.05
    assert table.equals(class_regression(proba, audit, data, "yes ~ x + shop"))


def test_with_every_label_it_is_the_ordinary_regression():
    proba, y, data = simulated(1500)
    data["x"] = 2000 + 50 * data.x
    table = class_regression(proba, y, data, "yes ~ x * shop")
    X = np.column_stack([np.ones(1500), data.x, b := data.shop == "b", data.x * b])
    peer = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky").fit(X, y)
    errors = np.sqrt(np.diag(np.linalg.inv(X.T * peer.predict_proba(X).prod(axis=1) @ X)))
    assert (table.estimate - peer.coef_[0]).to_numpy() / errors == pytest.approx(0, abs=0.2)
    assert (table.high - table.low).to_numpy() / errors == pytest.approx(3.29, rel=0.12)


@pytest.mark.slow
def test_strata_of_uneven_weight_do_not_bias_a_coefficient():
    rng, strata = np.random.default_rng(0), np.arange(8400) >= 8000
    data = pd.DataFrame({"x": rng.normal(size=8400)})
    y = np.where(rng.random(8400) < special.expit(np.where(strata, -2, 1) * data.x), "yes", "no")
    audit = np.where(data.groupby(strata).cumcount() < 200, y, None)
    found = class_regression(np.full((8400, 2), 0.5), audit, data, "yes ~ x", strata).iloc[1]
    drawn, weights = pd.notna(audit), np.where(strata, 1, 20)
    weighted = LogisticRegression(C=np.inf).fit(data[drawn], y[drawn], weights[drawn])
    assert found.estimate == pytest.approx(weighted.coef_[0, 0], abs=0.08)


def test_unanswered_audit_rows_widen_it_to_the_worst_that_they_could_be():
    rows = made_up(600, 0)
    data, formula = pd.DataFrame({"side": rows.index % 2}), Formula("pos ~ side")
    learner = Learner(HierarchicalLogistic(neighbours=0), rows.text)
    drawn = learner.audit(150)
    learner.teach(drawn[15:], rows.label[drawn[15:]])
    bounded = Survey(learner).regression(formula, data).table.iloc[1]
    learner.teach(drawn[:15], np.where(data.side[drawn[:15]], "pos", "neg"))
    worst = Survey(learner).regression(formula, data).table.iloc[1]
    assert bounded.estimate + 0.15 < worst.estimate < bounded.high


def test_a_value_whose_rows_all_lack_the_class_is_named(capsys):
    proba, y, data = simulated(300)
    y[data.shop == "b"] = "no"
    assert class_regression(proba, y, data, "yes ~ shop").high[1] < -2
    assert "hardly bound 'shop[T.b]'" in capsys.readouterr().err


def test_columns_are_read_as_people_write_them():
    def matrix(terms):
        return Formula(f"y ~ {terms}").applied(FRAME)

    X, kept, notes = matrix("0 + I(x**2 - 1) + np.log(`my price`)")
    assert kept.tolist() == [True, True, True, False, True, True]
    assert X.iloc[1].tolist() == pytest.approx([3, np.log(1200.5)])
    assert "1 rows have no value of 'I(x ** 2 - 1)'" in notes[0]
    assert matrix("when").X.when[:2].tolist() == pytest.approx([0, 1], abs=0.003)
    assert list(matrix("shop").X)[1:] == ["shop[T.b]", "shop[T.c]", "shop[T.(none)]"]
    X = matrix("C(shop, Treatment(reference='c'))").X
    assert X.iloc[2].tolist() == [1, 0, 0, 0]
    assert Formula("`Very good` ~ x").class_among(["bad", "very good"]) == 1
    assert Formula("1 ~ x").class_among([0, 1]) == 1


@pytest.mark.parametrize(
    "term",
    [
        "{open('made', 'w')}",
        "I(open('made', 'w'))",
        "C(shop, open('made', 'w'))",
        "C(shop, Treatment(open('made', 'w')))",
        "log(x, open('made', 'w'))",
        "x.apply(print)",
        "I([open('made', 'w') for _ in x])",
        "np.save('made', x)",
    ],
)
def test_a_formula_is_never_run(term, cli):
    with pytest.raises(InputError, match="never run as code"):
        Formula(f"y ~ {term}").applied(FRAME)
    frame = pd.DataFrame({term: [1, 2, 4], "shop": [f"{term}", "a", "a"]})
    assert Formula(f"y ~ `{term}` + shop").applied(frame).X.shape == (3, 3)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + shop", "needs a class, a ~ and terms"),
        ("y ~ my price", "in `backticks`"),
        ("y ~ x +", "cannot be read"),
        ("y ~ .", "Name those that you want"),
        ("y ~ x + (1 | shop)", "no \\||cannot be read"),
        ("y ~ size", "names 'size', but the columns are"),
        ("y ~ log(shop)", "holds categories"),
        ("y ~ log(x - 2)", "Row 0: log\\(x - 2\\) is no number"),
        ("y ~ I(9**9**9 * x)", "is no number"),
        ("y ~ x + I(2 * x)", "follows from the terms before it"),
        ("y ~ C(shop, Treatment('z'))", "has no value 'z'"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvwxyz"), "too large"),
        ("y ~ (a + b + c)**99", "too large"),
    ],
)
def test_a_mistake_in_a_formula_is_named(formula, message):
    with pytest.raises(InputError, match=message):
        Formula(formula).applied(FRAME)


def test_too_little_to_go_by_is_refused():
    proba, y, data = simulated(300)
    with pytest.raises(InputError, match="Label a larger audit"):
        class_regression(proba, np.where(data.index < 8, y, None), data, "yes ~ x")
    with pytest.raises(InputError, match="'maybe', which is no class"):
        class_regression(proba, y, data, "maybe ~ x")
    with pytest.raises(InputError, match="'C\\(x\\)' has the most values"):
        class_regression(proba, y, data, "yes ~ C(x)")


def test_the_command_and_the_held_out_table(cli):
    """The labels are noise, so only a fit that has seen a row's label can predict it."""
    rows = made_up(400, 0, vague=1).assign(domain=["a", "a", "a", "b"] * 100, Stars=range(400))
    rows["text"] += " word" + (rows.index // 2).astype(str)
    rows.drop(columns="label").to_csv("pool.csv", index=False)
    assert "audit sample" in cli("regress", "pool.csv", "--formula=pos ~ stars", status=1).err
    cli("select", "pool.csv", "--classes=pos,neg", "--audit=50", "--per-domain", "--out=b.csv")
    batch = pd.read_csv("b.csv")
    batch.assign(label=batch.id.map(rows.set_index("id").label)).to_csv("b.csv", index=False)
    job = ["pool.csv", "--labels=b.csv"]
    done = cli("regress", *job, *QUICK, "--formula=POS ~ stars + domain", "--out=r.csv")
    assert pd.read_csv("r.csv").term.tolist() == ["Intercept", "stars", "domain[T.b]"]
    assert "domain[T.b]" in done.out

    cli("fit", *job, *QUICK, "--set=calibrate=False", "--out=m.nc")
    cli("predict", "m.nc", *job, "--out=plain.csv")
    cli("predict", "m.nc", *job, "--held-out", "--out=held.csv")
    plain, held = pd.read_csv("plain.csv"), pd.read_csv("held.csv")
    assert set(held.id[held.audit == 1]) == set(batch.id[batch.role == "audit"])
    assert held.audit_probability[:4].tolist() == pytest.approx([1 / 6] * 3 + [1 / 2])
    means = (each[held.audit == 1].groupby("label").p_pos.mean() for each in (plain, held))
    fitted, fair = (each["pos"] - each["neg"] for each in means)
    assert abs(fair) < 0.06 < 0.15 < fitted
    assert "labelled audit sample" in cli("predict", "m.nc", "pool.csv", "--held-out", status=1).err


def test_a_small_coefficient_keeps_its_digits(cli):
    _, y, data = simulated(500)
    rows = made_up(500, 0).assign(label=y, income=(5e7 + 1e7 * data.x).round())
    rows.to_csv("all.csv", index=False)
    assert " 0.0000000" in cli("regress", "all.csv", "--formula=yes ~ income", "--out=t.csv").out
    assert pd.read_csv("t.csv").estimate[1] == pytest.approx(6e-8, rel=0.3)
