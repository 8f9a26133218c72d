"""stanal leaves its user's process as it found it, and the shell and Python agree."""

import io
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.base import clone

import stanal

WATCHED = """
import csv, logging, os, sys
from pathlib import Path
import arviz, cmdstanpy, matplotlib, numpy, pandas, polars, sklearn.linear_model, threadpoolctl

def state():
    homes = [m for name, m in list(sys.modules.items()) if name.split(".")[0] == "cmdstanpy"]
    homes += [cmdstanpy.CmdStanModel, cmdstanpy.CmdStanMCMC]
    loggers = map(logging.getLogger, ["", "stanal", "cmdstanpy"])
    return {
        "cmdstanpy": [{n: id(v) for n, v in vars(m).items() if callable(v)} for m in homes],
        "environment": os.environ | {"STAN_NUM_THREADS": ""},  # cmdstanpy sets that for every run
        "csv": csv.field_size_limit(),
        "loggers": [(g.level, g.propagate, g.disabled, *g.handlers, *g.filters) for g in loggers],
        "numpy": (numpy.geterr(), numpy.random.get_state()[1].tolist()),
        "plots": dict(dict.items(matplotlib.rcParams)),
        "threads": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
        "folder": os.getcwd(),
    }

cmdstanpy.utils.get_logger()
before = state()
import stanal
from stanal.formats.tables import read_table
read_table(Path("pool.csv"))
rows = pandas.read_csv("pool.csv")
learner = stanal.Learner(stanal.HierarchicalLogistic(), rows.text, rows.label, rows.domain)
learner.next_batch(3)
learner.model.save("model.nc")
learner.model.loo()
print(*(name for name, now in state().items() if now != before[name]))
"""


def test_a_fit_changes_nothing_else_in_the_process(pool):
    pool(30)
    done = subprocess.run([sys.executable, "-c", WATCHED], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


@pytest.mark.filterwarnings("ignore::stanal.FitWarning")
@pytest.mark.parametrize(
    "options",
    [
        ["--model=logistic"],
        ["--model=naive-bayes"],
        ["--model=naive-bayes", "--transductive", "--pooling=complete"],
    ],
    ids=" ".join,
)
def test_the_shell_and_python_give_the_same_predictions(cli, pool, options):
    rows = pool(60)
    cli("fit", "pool.csv", *options, "--out=model.nc")
    shell = pd.read_csv(io.StringIO(cli("predict", "model.nc", "pool.csv").out))
    loaded = stanal.load("model.nc")
    rows = rows.assign(label=rows.label[:60])
    # The commands sort the rows by id, so that a shuffled file gives the very same draws.
    in_order = rows.sort_values("id")
    refitted = clone(loaded).fit(in_order.text, in_order.label, in_order.domain)
    for model in (loaded, refitted):
        proba = model.predict_proba(rows.text, rows.domain)
        assert proba == pytest.approx(shell[["p_neg", "p_pos"]].to_numpy(), abs=1e-5)


def test_a_round_imports_nothing_that_it_does_not_need(pool):
    pool(30)
    command = [sys.executable, "-X", "importtime", "-m", "stanal", "select", "pool.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "cmdstanpy" in imported
    assert not imported & {"sklearn", "scipy.stats", "xarray.core", "arviz_stats", "matplotlib"}
