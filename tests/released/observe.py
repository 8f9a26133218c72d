"""What a release does, seen through its public names alone.

`python tests/released/observe.py FOLDER`, run with a release installed, writes that release's
record. The tests hold later code to it, so a record is written once and never again.
"""

import inspect
import io
import json
import shutil
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

import click
import numpy as np
import pandas as pd

import stanal
from stanal.cli import main
from stanal.cli.commands import stanal as program

EXAMPLES = Path(__file__).parents[2] / "examples"
STORED = Path(__file__).parents[1] / "models" / "stored"
CLASSIFIERS = ["approximate", "columns", "contrast", "logistic", "transductive", "words"]
STRATEGIES = ["maxgec", "gibbs", "random", "least-confidence", "margin", "entropy", "bald"]
BY_MODE = ["maxgec-map", "entropy", "least-confidence", "longest", "random"]

# NUTS magnifies the rounding of each machine, so these rounds are those that do without it.
APPROXIMATE = ["--set=method=approximate"]
CONJUGATE = ["--model=naive-bayes", "--pooling=complete"]
ROUNDS = {
    "first batch": ["unlabelled.csv"],
    "first batch at random": ["unlabelled.csv", "--strategy=random"],
    "audit": ["pool.csv", "--batch=0", "--audit=10"],
    **{name: ["pool.csv", *APPROXIMATE, f"--strategy={name}"] for name in STRATEGIES},
    "large batch": ["pool.csv", *APPROXIMATE, "--batch=70"],
    "target": ["pool.csv", *APPROXIMATE, "--target=hotels", "--seed=3"],
    "no pooling": ["pool.csv", *APPROXIMATE, "--pooling=none"],
    "naive Bayes": ["pool.csv", *CONJUGATE, "--strategy=margin"],
    "first sentences": [EXAMPLES / "sentences.txt", "--model=crf"],
    **{f"tags by {name}": ["pool.conll", f"--strategy={name}"] for name in BY_MODE},
    "tags per token": ["pool.conll", "--strategy=maxgec-map", "--per-token"],
}
STUDY = [
    *("study", "active", "labelled.csv", *APPROXIMATE, "--out=study", "--jobs=1"),
    *("--strategy=random", "--strategy=margin", "--budget=30", "--repeats=1"),
]


def signatures():
    """Each public function's and method's parameters, with their kinds and defaults."""

    def parameters(function):
        return [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(function).parameters.values()
        ]

    found = {}
    for module in (stanal, stanal.evaluation, stanal.plots, stanal.selection, stanal.studies):
        for name in module.__all__:
            thing, title = getattr(module, name), f"{module.__name__}.{name}"
            is_error = inspect.isclass(thing) and issubclass(thing, Exception)
            found[title] = parameters(thing) if callable(thing) and not is_error else []
            for member, method in inspect.getmembers(thing, inspect.isfunction):
                if not member.startswith("_") and method.__module__.startswith("stanal."):
                    found[f"{title}.{member}"] = parameters(method)
    return found


def flags(command=program, title="stanal"):
    """Each command's arguments and options."""
    found = {}
    for parameter in command.params:
        facts = parameter.to_info_dict()
        name = parameter.opts[0] if isinstance(parameter, click.Option) else parameter.name
        found[f"{title} {name}"] = {
            **{key: facts.get(key) for key in ("required", "multiple", "is_flag", "nargs")},
            "default": facts["default"]
            if isinstance(facts["default"], int | float | str)
            else None,
            "choices": list(facts["type"].get("choices", ())),
        }
    for name, inner in getattr(command, "commands", {}).items():
        found |= {f"{title} {name}": {"choices": []}} | flags(inner, f"{title} {name}")
    return found


def stored_results(name):
    """A stored model's draws, picks and ArviZ groups, as arrays by name."""
    model = stanal.load(STORED / "format-1" / f"{name}.nc")
    if name == "crf":
        X = stanal.read_conll(STORED / "sentences.txt")[0]
        results = {
            "marginals": np.vstack(model.predict_proba(X)),
            "picks by mode": model.select(X, 3, draws="mode"),
            "picks": model.select(X, 3, draws=6),
            "draws": np.hstack(model.sample_proba(X, draws=6)),
        }
        return results | _groups(model.to_arviz(["bias"]))
    rows = pd.read_csv(STORED / "reviews.csv", dtype=str)
    X = rows[["length", "opening"]] if name == "columns" else rows["text"]
    results = {
        "draws": model.sample_proba(X, rows["domain"], draws=9),
        "picks": model.select(X, 4, rows["domain"]),
    }
    if name == "transductive":
        results["picks among its own rows"] = model.select(None, 8)
    return results | _groups(model.to_arviz([0, 1]))


def _groups(data):
    """Every variable's layout, and a spread of its values."""
    results = {}
    for group in ("posterior", "mode", "sample_stats", "log_likelihood", "observed_data"):
        for name, variable in data[group].data_vars.items() if group in data else ():
            coords = [(dim, variable[dim].values.tolist()[-3:]) for dim in variable.dims]
            values = variable.values.ravel()
            results[f"{group} {name} layout"] = np.array(repr((variable.shape, coords)))
            results[f"{group} {name}"] = values[:: max(len(values) // 60, 1)]
    return results


def write_inputs():
    """The files that ROUNDS and STUDY name, in the working folder. Their ids are generated."""
    rows = pd.read_csv(EXAMPLES / "reviews.csv").merge(pd.read_csv(EXAMPLES / "answers.csv"))
    rows = rows.drop(columns="id")
    rows.to_csv("labelled.csv", index=False)
    rows.assign(label=rows.label[::10]).to_csv("pool.csv", index=False)
    rows.drop(columns="label").to_csv("unlabelled.csv", index=False)
    X, y, _ = stanal.read_conll(EXAMPLES / "sentences_answers.conll")
    blocks = [
        "".join(f"{token}\t{tag if n < 12 else '_'}\n" for token, tag in zip(*pair, strict=True))
        for n, pair in enumerate(zip(X, y, strict=True))
    ]
    Path("pool.conll").write_text("\n".join(blocks), "utf-8")


def run(*words):
    with redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        main(list(map(str, words)))
    return out.getvalue()


def picked_ids(options):
    batch = run("select", *options)
    if batch.startswith("#"):
        return [line.split()[-1] for line in batch.splitlines() if line.startswith("# id = ")]
    return pd.read_csv(io.StringIO(batch))["id"].tolist()


def write_record(folder):
    def write(name, values):
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in values.items()]
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    folder.mkdir()
    write("signatures", signatures())
    write("flags", flags())
    for name in (*CLASSIFIERS, "crf"):
        np.savez_compressed(folder / f"{name}.npz", **stored_results(name))
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_inputs()
        write("picks", {name: picked_ids(options) for name, options in ROUNDS.items()})
        run("select", "pool.csv", *APPROXIMATE, "--batch=5", "--out", folder / "batch.csv")
        run("select", "pool.conll", "--strategy=maxgec-map", "--out", folder / "batch.conll")
        run(*STUDY)
        shutil.copytree("study", folder / "study", ignore=shutil.ignore_patterns("*.png", "*.html"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", stanal.FitWarning)
    write_record(Path(sys.argv[1]).absolute())
