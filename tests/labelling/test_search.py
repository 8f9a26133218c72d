"""Searching for a rare class, and judging the search's recall."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanal import FitWarning, HierarchicalLogistic, HierarchicalNaiveBayes, InputError, Learner
from stanal.arrays import flat
from stanal.data import class_dataset
from stanal.models.hints import description_trust
from stanal.models.recall import RecallPosterior, Search, hypergeometric_p
from stanal.project.opening import live_session, resumed
from stanal.project.options import ModelOptions, Source
from stanal.selection.finding import PRIOR, Finder
from stanal.web.progress import figures

DESCRIBED = {"classes": ["other", "rare"], "descriptions": {"rare": "t0w0 t0w1 t0w2"}}
FIND = ["pool.csv", "--labels=done", "--find=rare"]


@pytest.fixture(scope="module")
def rows():
    """Made-up texts on twenty topics. The rare class is the first of those, with 20 rows of 800."""
    rng = np.random.default_rng(0)
    topics = rng.permutation([0] * 20 + [*rng.integers(1, 20, 780)])
    texts = [
        " ".join(
            [*(f"t{t}w{w}" for w in rng.integers(6, size=4)), *map(str, rng.integers(60, size=6))]
        )
        for t in topics
    ]
    labels = np.where(topics == 0, "rare", "other").astype(object)
    return pd.DataFrame({"id": [f"r{n:03}" for n in range(800)], "text": texts, "label": labels})


def seeds(rows):
    return rows.label.where(~rows.label.duplicated())


def read(learner, rows, batches, size=10, **how):
    for _ in range(batches):
        picks = learner.next_batch(size, **how)
        learner.teach(picks, rows.label[picks])
    return (learner.log.labels == "rare").sum()


@pytest.fixture
def job(cli, rows):
    """Writes pool.csv with one label of each class, and gives a function that labels a batch."""
    rows.assign(label=seeds(rows)).to_csv("pool.csv", index=False)
    Path("done").mkdir()

    def batch(name, size, *options, change=lambda table: table):
        cli("select", *FIND, f"--batch={size}", f"--out=done/{name}.csv", *options)
        table = pd.read_csv(f"done/{name}.csv", dtype=str)
        table["label"] = table.id.map(rows.set_index("id").label)
        change(table).to_csv(f"done/{name}.csv", index=False)
        return table

    return batch


def reading_in_files(**options):
    learner = resumed(
        Source((Path("pool.csv"),), labels=(Path("done"),), **options), ModelOptions()
    )
    return learner.learner().reading("rare")


def test_the_ranking_is_the_posterior_mean_of_its_regression():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 5)) * [1, 2, 3, 1, 1], rng.random(40) < 0.3
    learner = Learner(HierarchicalLogistic(), X, y.astype(int))
    weights = Finder(learner.dataset, learner.log.labels, np.arange(30)).ranking(1).weights
    design = np.column_stack([X[:30] - X.mean(axis=0), np.ones(30)])
    precision = 1 / np.where(y[:30], PRIOR.found_noise, PRIOR.other_noise)
    prior = np.diag([X.var(axis=0).sum() / PRIOR.features] * 5 + [1 / PRIOR.intercept])
    exact = np.linalg.solve(
        design.T * precision @ design + prior, design.T * precision @ (y[:30] - 0.5)
    )
    assert weights == pytest.approx(exact[:5], abs=1e-4)


@pytest.mark.parametrize("model", [HierarchicalLogistic, HierarchicalNaiveBayes])
def test_a_search_starts_from_a_known_row_or_from_a_description(rows, model):
    assert read(Learner(model(), rows.text, seeds(rows)), rows, 3, find="rare") == 20
    assert read(Learner(model(**DESCRIBED), rows.text), rows, 3, find="Rare") == 20


@pytest.mark.parametrize("known", [False, True])
def test_in_long_texts_the_start_counts_most(rows, known):
    filler = " ".join(rows.text[rows.label == "other"][:10])
    texts = [f"{rows.text[0]} {filler}", f"{filler} t0w0 t0w1", f"t0w0 t0w1 {filler}"] * 2
    texts = [
        *(f"{text} n{n}" for n, text in enumerate(texts)),
        *(rows.text[1:200] + f" {filler}").str.replace("t0w", "t1w"),
    ]
    model = HierarchicalLogistic(**{} if known else DESCRIBED)
    labels = [None] * 5 + ["rare" if known else None] + [None] * 199
    assert Learner(model, texts, labels).next_batch(1, find="rare")[0] in (2, 5)


def test_a_search_follows_guesses_and_gets_over_wrong_ones(rows):
    model = HierarchicalLogistic(text_column="text", guess_columns=["llm"])
    blank = rows[["text"]].assign(text=rows.text.str.replace(r"t\d+w", "w", regex=True))
    assert read(Learner(model, blank.assign(llm=rows.label)), rows, 2, find="rare") == 20
    wrong = rows[["text"]].assign(llm=rows.label[::-1].to_numpy())
    assert read(Learner(model, wrong, seeds(rows)), rows, 5, find="rare") == 20


def test_a_search_ranks_every_row_of_a_pool_that_fits_only_sample(rows, monkeypatch):
    monkeypatch.setattr(class_dataset, "SAMPLED", 300)
    assert read(Learner(HierarchicalLogistic(), rows.text, seeds(rows)), rows, 4, find="rare") == 20


def test_a_search_finds_one_class_of_several_and_near_copies_too(topics):
    texts = pd.concat([topics.text, pd.Series([f"{topics.text[0]} soup {n}" for n in "ab"])])
    learner = Learner(
        HierarchicalLogistic(multilabel=True), texts, [*topics.label[:60], *[None] * 202]
    )
    picks = learner.next_batch(30, find="staff")
    assert np.mean(["staff" in topics.label[row] for row in picks if row < 260]) > 0.9
    learner.teach([260], [["pets"]])
    assert learner.next_batch(1, find="pets").tolist() == [261]


def test_with_nothing_to_go_by_it_says_so_and_spreads_its_picks(rows):
    learner = Learner(HierarchicalLogistic(classes=["other", "rare"]), rows.text)
    with pytest.warns(FitWarning, match="no labelled row, description or guess"):
        read(learner, rows, 1, find="rare")
    assert not learner.status(find="rare").stop
    with pytest.raises(InputError, match="no such class"):
        learner.next_batch(find="rarer")
    with pytest.raises(InputError, match="Give one of them"):
        learner.next_batch(strategy="random", find="rare")


def test_the_default_looks_for_a_described_class_that_is_hardly_seen(rows):
    learner = Learner(HierarchicalLogistic(method="approximate", **DESCRIBED), rows.text)
    assert read(learner, rows, 8) == 20
    assert learner.quick_fit.posterior.description_trust[1] > 0.5


@pytest.mark.parametrize("voting", [0.5, 0.95])  # of random rows, and of those that were sought
def test_a_rare_class_does_not_speak_against_its_description(voting):
    votes = np.where((np.arange(400) < voting * 400)[:, None], [0.1, 0.9], [0.9, 0.1])
    has = np.arange(400) < 20
    assert description_trust(votes, np.column_stack([~has, has]))[1] > 0.9
    assert description_trust(votes, np.column_stack([~has, has])[::-1])[1] < 0.1


def test_the_posterior_agrees_with_importance_sampling_row_by_row():
    rng, size = np.random.default_rng(0), 600
    finds = rng.random(200) < 0.6 * np.exp(-np.arange(200) / 40)
    drawn = RecallPosterior.fit(Search(finds, size - 200, known=2, passed=3), 0)
    level, power, decay, unlike = rng.normal(size=(4, 40_000, 1))
    t = (np.arange(size) + 0.5) / size
    curve = special.expit(
        -3 + 2 * level
        - 0.5 * np.exp(0.75 * power) * np.log((t + 0.01) / 0.11)
        - 5 * np.exp(decay) * (t - 0.1)
    )  # fmt: skip
    hidden = 0.03 * np.exp(unlike) * (curve.sum(axis=1, keepdims=True) + 2 + 15)
    rate = 1 - (1 - curve) * np.exp(-hidden * 2 * (1 - t) / size)
    weights = special.softmax(stats.bernoulli.logpmf(finds, rate[:, :200]).sum(axis=1))
    assert drawn.further[:, -1].mean() == pytest.approx(
        weights @ rate[:, 200:].sum(axis=1), rel=0.1
    )
    assert flat(drawn.draws.variables["level"]).mean() == pytest.approx(
        weights @ level[:, 0] * 2 - 3, abs=0.05
    )
    assert np.bincount((drawn.missed - drawn.further[:, -1]).astype(int)) / 4000 == pytest.approx(
        [0.25] * 4, abs=0.03
    )


@pytest.mark.parametrize("seed", range(10))
def test_the_hypergeometric_test_is_the_least_chance_over_every_run_of_last_rows(seed):
    rng = np.random.default_rng(seed)
    finds, unread = rng.random(80) < np.linspace(0.8, -0.3, 80), rng.integers(1, 100)
    found, chances = finds.sum() + 1, []
    total = next(count for count in range(found, 200) if found / count < 0.95)
    for n in range(1, 81):
        if (relevant := total - found + finds[-n:].sum()) <= unread + n:
            chances.append(stats.hypergeom.cdf(finds[-n:].sum(), unread + n, relevant, n))
    assert hypergeometric_p(Search(finds, unread, 1), 0.95) == pytest.approx(min(chances))


@pytest.mark.slow
def test_the_advice_is_to_stop_only_once_the_finds_have_long_dried_up(rows):
    learner = Learner(HierarchicalLogistic(), rows.text, seeds(rows))
    read(learner, rows, 1, find="rare")
    early = learner.status(find="rare")
    assert not early.stop
    assert early.interval[0] < early.recall < early.interval[1] < 0.95
    read(learner, rows, 2, 250, find="rare")
    late = learner.status(find="rare")
    assert (late.stop, late.found, late.recall) == (True, 20, 1)
    assert not learner.status(1, find="rare").chance > late.chance
    read(learner, rows, 1, 500, find="rare")
    assert "Every text has been read" in str(learner.status(find="rare"))


def test_a_few_finds_are_too_few_to_stop_on(rows):
    few = rows.drop(rows.index[rows.label == "rare"][3:]).reset_index(drop=True)
    learner = Learner(HierarchicalLogistic(), few.text, seeds(few))
    read(learner, few, 1, 750, find="rare")
    assert "go on. With fewer than 5 finds" in learner.status(find="rare").advice


def test_the_order_of_reading_outlives_sorting_and_renaming_the_files(cli, job):
    job("b", 30, change=lambda table: table.sort_values("label"))
    job("a", 500, change=lambda table: table[::-1])
    search = reading_in_files().search
    assert (search.finds[:25].sum(), search.unread, search.known, search.passed) == (19, 268, 1, 0)
    said = cli("status", *FIND, "--plot=finds.png").out
    assert "you can stop" in said
    assert "Callaghan and Müller-Hansen" in said
    assert Path("finds.png").read_bytes().startswith(b"\x89PNG")
    Path("codes.csv").write_text("class,formerly\nwanted,rare\nother,\n")
    assert "found 19 of 'wanted'" in cli("status", *FIND, "--codebook=codes.csv").out


def test_rows_that_were_passed_over_may_all_be_finds(cli, job, rows):
    first = job("1", 30, change=lambda table: table.assign(label=table.label.mask(table.index < 8)))
    job("2", 500)
    said = cli("status", *FIND).out
    assert "go on" in said
    assert "passed over 8 texts" in said
    assert "done/1.csv" in said
    assert sum(name in said for name in first.id[:8]) == 5
    first[8:].to_csv("done/1.csv", index=False)
    assert reading_in_files().search.passed == 8
    Path("done/1.csv").unlink()
    assert reading_in_files().search.passed == 30
    later = pd.read_csv("done/2.csv").id
    rows[~rows.id.isin([*first.id, *later])][["id", "label"]][:40].to_csv(
        "done/more.csv", index=False
    )
    assert reading_in_files().search.passed == 30
    assert "pass every batch" in cli("status", *FIND).out


def test_rows_that_were_labelled_before_there_was_the_class_are_read_again(cli, job, rows):
    rows[["id", "text"]].to_csv("pool.csv", index=False)
    cli(
        "select",
        "pool.csv",
        "--classes=other,odd",
        "--strategy=random",
        "--batch=600",
        "--out=done/0.csv",
    )
    pd.read_csv("done/0.csv").assign(label="other").to_csv("done/0.csv", index=False)
    Path("codes.csv").write_text("class,description\nrare,t0w0 t0w1 t0w2\nother,t1w0\nodd,t2w0\n")
    assert (job("1", 30, "--codebook=codes.csv").label == "rare").sum() == 20
    search = reading_in_files().search
    assert (search.found, search.unread, search.passed) == (20, 770, 0)


@pytest.mark.slow
def test_a_find_that_coders_dispute_keeps_the_search_open(rows):
    learner = Learner(HierarchicalLogistic(), rows.text, seeds(rows), votes="majority")
    picks = learner.next_batch(600, find="rare")
    learner.teach(picks, rows.label[picks], coder="first")
    assert learner.status(find="rare").stop
    for coder in ("second", "third"):
        learner.teach(picks[:4], ["other"] * 4, coder=coder)
    assert "go on" in (said := str(learner.status(find="rare")))
    assert "Settle the coders' 4" in said


def test_a_batch_that_is_still_blank_changes_nothing(job):
    job("1", 30)
    before = reading_in_files().search
    job("2", 30, change=lambda table: table.assign(label=""))
    assert reading_in_files().search[1:] == before[1:]


@pytest.mark.parametrize("fault", ["no stamps", "another strategy", "one domain", "other data"])
def test_labels_that_were_not_read_in_order_are_refused(cli, job, rows, fault):
    if fault == "one domain":
        rows.assign(label=seeds(rows), domain=["a", "b"] * 400).to_csv("pool.csv", index=False)
    if fault == "another strategy":
        cli("select", *FIND[:2], "--strategy=random", "--batch=400", "--out=done/1.csv")
        table = pd.read_csv("done/1.csv")
        table.assign(label=table.id.map(rows.set_index("id").label)).to_csv(
            "done/1.csv", index=False
        )
    else:
        table = job("1", 300, *["--target=a"] * (fault == "one domain"))
    if fault == "no stamps":
        table[["id", "label"]].to_csv("done/1.csv", index=False)
    if fault == "other data":  # so many rows go that a new one hides in their counts
        kept = pd.read_csv("pool.csv").query("id in @table.id or label.notna() or index < 100")
        kept.to_csv("pool.csv", index=False)
        with Path("pool.csv").open("a") as file:
            file.write("new,t0w1 t0w2 t0w3,\n")
        assert "starts anew" in cli("status", *FIND, status=1).err
    assert "cannot be judged" in cli("status", *FIND, status=1).err
    job("2", 10)
    assert "go on" in (said := cli("status", *FIND).out)
    assert "outside its order" in said


def test_a_live_search_keeps_its_order_through_undo_skips_and_a_restart(job, rows):
    job("1", 5)
    source = Source((Path("pool.csv"),), labels=(Path("done"),), out=Path("done/live.csv"))
    truth, asked = rows.set_index("id").label, []
    for count in (12, 13):
        project = resumed(source, ModelOptions())
        with live_session(project, None, find="rare") as session:
            for turn in range(count):
                row = session.next().row
                asked.append(truth[project.labelled.pool.ids[row]])
                if turn == 3:
                    session.answer(row, "other")
                    session.undo()
                    session.next()
                session.answer(row, None if (count, turn) == (12, 5) else asked[-1])
    search = reading_in_files().search
    assert search.finds[5:].tolist() == [label == "rare" for label in asked[:5] + asked[6:]]
    assert (search.found, search.passed, search.unread) == (19, 1, 768)
    [shown] = figures(source, ModelOptions(), None, "rare")
    assert "The search has read 29 texts" in shown["recall"][0]


def test_options_that_do_not_go_with_a_search_are_refused(cli, job):
    assert "--find" in cli("serve", *FIND, "--audit=10", status=2).err
    assert "--find" in cli("status", "pool.csv", "--plot=finds.png", status=2).err
    shutil.copy(Path(__file__).parents[2] / "examples/sentences_test.conll", "tags.conll")
    assert "not for tags" in cli("select", "tags.conll", "--find=PER", status=1).err
