"""What the naive Bayes studies share."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.datasets import _twenty_newsgroups as news  # the rules behind its `remove=`
from sklearn.feature_extraction.text import CountVectorizer

from analysis.measuring import publish


class Results:
    """A table that grows run by run in the work folder, so that a study can resume."""

    def __init__(self, name, work):
        self.name, self.path = name, work / f"{name}.csv"
        self.rows = pd.read_csv(self.path).to_dict("records") if self.path.exists() else []

    def add(self, key, rows):
        """`rows` is a generator, which is not started if the table has this key."""
        if not any(key.items() <= row.items() for row in self.rows):
            self.rows += [key | row for row in rows]
            self.table.round(2).to_csv(self.path, index=False)

    def publish(self):
        publish(self.table.round(2), self.name)

    @property
    def table(self):
        return pd.DataFrame(self.rows)


def counted(frame):
    """Word counts and rows of the distinct texts. With no split given, a quarter is for testing."""
    frame = frame[~frame["text"].str.lower().str.replace(r"\W+", "", regex=True).duplicated()]
    if "split" not in frame:
        test = np.random.default_rng(2024).random(len(frame)) < 0.25
        frame = frame.assign(split=np.where(test, "test", "train"))
    X = CountVectorizer(token_pattern=r"\w+|[!?$]", min_df=2).fit_transform(frame["text"])
    return X.sorted_indices(), frame.reset_index(drop=True)


def body(post):
    """A newsgroup post without its header, quotes and signature."""
    text = news.strip_newsgroup_footer(news.strip_newsgroup_header(post))
    return news.strip_newsgroup_quoting(text).strip()


def interval(gaps):
    """The mean of paired differences, with its 95% t interval."""
    half = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps)
    return f"{np.mean(gaps):+.2f} ± {half:.2f}"
