from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stanal import InputError
from stanal.features.columns import ColumnVectorizer, decimal_mark, with_decimal_points


def test_numbers_categories_and_gaps():
    frame = pd.DataFrame({"age": ["10", "30", "NA"], "town": ["a", "", "b"]})
    vectorizer = ColumnVectorizer().fit(frame)
    names = ["age", "age=(missing)", "town=(missing)", "town=a", "town=b"]
    assert vectorizer.get_feature_names_out().tolist() == names
    expected = [[-0.5, 0, 0, 1, 0], [0.5, 0, 1, 0, 0], [0, 1, 0, 0, 1]]
    assert vectorizer.transform(frame).toarray() == pytest.approx(np.array(expected))
    new = vectorizer.transform(pd.DataFrame({"TOWN": ["c"], "Age": [20]}))
    assert not new.toarray().any()
    typed = pd.DataFrame({"age": ["\u221210", "\uff13\uff10"], "town": ["A ", "\uff42"]})
    assert vectorizer.transform(typed).toarray().tolist() == [[-1.5, 0, 0, 1, 0], [0.5, 0, 0, 0, 1]]


def test_numbers_with_units_are_not_taken_for_categories_silently(capsys):
    ColumnVectorizer().fit(pd.DataFrame({"weight": ["1 kg", "2 kg", "3"], "town": "a"}))
    assert "'weight' is read as categories, because '1 kg'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1,5", "2", ""], ["1.5", "2", ""]),
        (["1.234,5", "1,234", "n/a"], ["1234.5", "1.234", "n/a"]),
        (["1,234.5", "1,234"], ["1234.5", "1234"]),
        (["0,125", "1,250"], ["0.125", "1.250"]),
        (["1,234", "12"], ["1,234", "12"]),
        (["red, dark", "1,5"], ["red, dark", "1,5"]),
    ],
)
def test_commas_are_read_as_the_column_shows(written, meant):
    cells = pd.Series(written, dtype=object)
    assert with_decimal_points(cells, decimal_mark(cells)).tolist() == meant


def test_a_point_that_may_mark_thousands_is_named(capsys):
    assert decimal_mark(pd.Series(["1.251", "850"], name="weight")) == "."
    assert "the point of 1.251" in capsys.readouterr().err


def test_a_model_reads_its_columns_as_it_was_fitted(cli):
    rows = ["size;code;label", "1.234;1,5;a", "2,5;x;b", "17;y;b"]
    Path("fit.csv").write_text("\n".join(rows))
    Path("new.csv").write_text("\n".join([*rows[:2], "17;2,5;b"]))
    cli("fit", "fit.csv", "--features=columns", "--set=method=approximate", "--out=m.nc")
    fitted, new = (cli("predict", "m.nc", name) for name in ("fit.csv", "new.csv"))
    assert new.out.splitlines()[1] == fitted.out.splitlines()[1]
    assert not new.err


@pytest.mark.parametrize("odd", ["1,234", "12 kg", "inf"])
def test_a_doubtful_number_is_named(odd):
    with pytest.raises(InputError, match=f"Row 5.*'size'.*'{odd}'"):
        ColumnVectorizer().fit(pd.DataFrame({"size": ["1", "2", "3", "4", "5", odd]}))
