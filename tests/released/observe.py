"""What a release does, seen through its public names alone.

`python tests/released/observe.py FOLDER FORMAT`, run with a release installed, writes that
release's record. FORMAT is the version of its model files. The tests hold later code to a record,
so each is written once and never again.
"""

import inspect
import io
import json
import re
import shutil
import sys
import warnings
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

import click
import numpy as np
import pandas as pd

import stanal
from stanal.cli import main
from stanal.cli.commands import stanal as program

ROOT = Path(__file__).parents[2]
EXAMPLES, STORED = ROOT / "examples", ROOT / "tests/models/stored"
APPROXIMATE = "--set=method=approximate"  # NUTS would magnify the rounding of each machine
STUDY = [
    *("study", "active", "labelled.csv", APPROXIMATE, "--config=", "--out=study", "--jobs=1"),
    *("--strategy=random", "--strategy=margin", "--budget=30", "--repeats=1"),
]


def signatures():
    """The parameters of each public function, and of each method that the manual names."""

    def parameters(function):
        return [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(function).parameters.values()
        ]

    manual = "".join(
        page.read_text("utf-8") for page in ROOT.glob("docs/*.md") if page.stem != "design"
    )
    documented = set(re.findall(r"[`.](\w+)[`(]", manual)) - {"prior"}  # a group of ArviZ's
    found = {}
    for module in (stanal, stanal.evaluation, stanal.plots, stanal.selection, stanal.studies):
        for name in module.__all__:
            thing, title = getattr(module, name), f"{module.__name__}.{name}"
            is_error = inspect.isclass(thing) and issubclass(thing, Exception)
            found[title] = parameters(thing) if callable(thing) and not is_error else []
            for member, method in inspect.getmembers(thing, inspect.isfunction):
                if member in documented and method.__module__.startswith("stanal."):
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


def stored_results(path):
    """A stored model's draws, picks and ArviZ groups, as arrays by name."""
    model, name = stanal.load(path), path.stem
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


def run(*words):
    with redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        main(list(map(str, words)))
    return out.getvalue()


def write_data():
    """Write the example reviews to the working folder, and give their labels by generated id."""
    rows = pd.read_csv(EXAMPLES / "reviews.csv").merge(pd.read_csv(EXAMPLES / "answers.csv"))
    rows = rows.drop(columns="id")
    rows.to_csv("labelled.csv", index=False)
    rows.assign(label=rows.label[::10]).to_csv("pool.csv", index=False)
    rows.drop(columns="label").to_csv("unlabelled.csv", index=False)
    return rows.set_index("text").label


def job_results():
    """What the commands make of the job in the working folder."""
    report = run("status")
    run("fit", "--out=model.nc")
    table = pd.read_csv(io.StringIO(run("predict", "model.nc")))
    given = table[table.source == "given"]
    return {
        "progress": report.splitlines()[0],
        "accuracy": re.findall(r"Accuracy: .*? on \d+ audit rows", report),
        "labels": dict(zip(given.id, given.label, strict=True)),
    }


def write_job():
    """A job with settings, a codebook, and a batch of each kind, which a script fills in."""
    truth = write_data()
    Path("codebook.csv").write_text(
        "class,description,formerly\ngood,praise,pos\nbad,a complaint,neg\n", "utf-8"
    )
    run("init", "pool.csv", "--codebook=codebook.csv", "--labels=labels", APPROXIMATE)
    for name, *options in [
        ("round1.csv", "--batch=10", "--audit=20"),
        ("round2.xlsx", "--batch=5", "--audit=4", "--per-domain"),
        ("round3.csv", "--batch=3", "--relabel=good"),
    ]:
        path = Path("labels", name)
        run("select", *options, "--out", path)
        is_csv = path.suffix == ".csv"
        batch = (pd.read_csv if is_csv else pd.read_excel)(path)
        batch["label"] = batch.text.map(truth).mask(batch.role == "review", "bad")
        batch.loc[batch.suggestion.astype(str).str.startswith("("), "label"] = None
        (batch.to_csv if is_csv else batch.to_excel)(path, index=False)


def write_record(folder, model_format):
    def write(name, values):
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in values.items()]
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    (folder / "job").mkdir(parents=True)
    write("signatures", signatures())
    write("flags", flags())
    for path in (STORED / f"format-{model_format}").glob("*.nc"):
        if path.stem not in ("vectors", "spans"):  # these need further files
            np.savez_compressed(folder / f"{path.stem}.npz", **stored_results(path))
    with chdir(folder / "job"):
        write_job()
        write("job", job_results())
        run(*STUDY)
        shutil.copytree("study", "../study", ignore=shutil.ignore_patterns("*.png", "*.html"))
        shutil.rmtree("study")
        for name in ("model.nc", "pool.csv", "labelled.csv", "unlabelled.csv"):
            Path(name).unlink()


if __name__ == "__main__":
    warnings.simplefilter("ignore", stanal.FitWarning)
    write_record(Path(sys.argv[1]).absolute(), sys.argv[2])
