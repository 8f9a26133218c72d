"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from stanal import __version__
from stanal.cli import config, options

_COUNT: dict[str, Any] = {"type": click.IntRange(min=0), "metavar": "N"}
_COUNTS: dict[str, Any] = {"callback": options.counts, "metavar": "N,N"}
_scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")

_common = options.together(
    options.data,
    options.labels,
    options.classes,
    options.features,
    click.option("--repeats", **_COUNT, help="Random splits.  [default: 5]"),
    click.option(
        "--test-size",
        type=float,
        metavar="X",
        help="A fraction of each domain, or a number of its rows.  [default: 0.3]",
    ),
    click.option(
        "--jobs", "n_jobs", type=int, metavar="N", help="Runs at once.  [default: one a core]"
    ),
    _scheduler,
    click.option(
        "--out",
        type=options.PATH,
        required=True,
        metavar="DIR",
        help="The folder for results. A study resumes from it.",
    ),
)


def _with_action(check: Callable[[dict[str, Any]], None]) -> Callable[..., None]:
    """Make a command of a function that checks its options. The action of its name then runs."""

    @wraps(check)
    def command(**given: Any) -> None:
        check(given)
        from stanal.cli import actions

        getattr(actions, check.__name__)(given)

    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="stanal %(version)s")
def stanal() -> None:
    """Classify and tag texts from few labels, and choose what to label next."""


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@options.batches
@click.option(
    "--audit",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Add this many rows at random, by which `status` and `shares` judge the model.",
)
@click.option("--per-domain", is_flag=True, help="Draw that many audit rows from each domain.")
@click.option("--relabel", metavar="CLASS", help="Ask again about the rows of this class.")
@click.option("--conflicts", is_flag=True, help="Ask again about the rows on which coders differ.")
@options.table_out
@_with_action
def select(given: dict[str, Any]) -> None:
    """Write the next batch to label. An .html file is a page to label it in."""
    if not given["batch"] and not given["audit"]:
        raise click.BadParameter("give 1 or more, or 0 with --audit.", param_hint="--batch")
    if given["per_domain"] and not given["audit"]:
        raise click.UsageError("--per-domain is for an audit sample. Add --audit N.")
    if given["relabel"] is not None and given["conflicts"]:
        raise click.UsageError("--relabel and --conflicts each make a batch. Give one at a time.")
    typed = click.get_current_context().get_parameter_source("batch") is ParameterSource.COMMANDLINE
    if (given["relabel"] is not None or given["conflicts"]) and not typed:
        given["batch"] = sys.maxsize


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@click.option("--out", type=options.PATH, required=True, metavar="MODEL.nc", help="The model file.")
@_with_action
def fit(given: dict[str, Any]) -> None:
    """Fit and save a model, and say whether it can be trusted."""


@stanal.command(cls=config.Command)
@click.argument("model_file", type=options.PATH, metavar="MODEL.nc")
@options.data
@options.labels
@options.codebook
@options.vectors
@options.keep
@click.option("--explain", is_flag=True, help="Say why: the weightiest words, and rows like it.")
@click.option(
    "--held-out",
    is_flag=True,
    help="Fit again in folds, so that no row's label shapes its prediction. Mark the audit.",
)
@_scheduler
@options.table_out
@_with_action
def predict(given: dict[str, Any]) -> None:
    """Predict every row of the data, in order. A tagger writes spans to .jsonl or a table."""
    for name in ("explain", "scheduler"):
        if given["held_out"] and given[name]:
            raise click.UsageError(
                f"--{name} is for the stored model, and --held-out fits anew. Drop one."
            )


@stanal.command(cls=config.Command)
@click.argument("model_file", type=options.PATH, metavar="MODEL.nc")
@options.data
@options.labels
@options.codebook
@options.vectors
@click.option(
    "--sigma",
    type=click.FloatRange(min=0),
    default=0.0,
    metavar="S",
    help="Also give the areas when each probability has a normal error of this size.",
)
@click.option(
    "--against",
    type=options.PATH,
    metavar="MODEL.nc",
    help="Give the chance of beating this model.",
)
@options.settings("Only missing_label, which is as --missing.")
@options.seed
@options.table_out
@_with_action
def evaluate(given: dict[str, Any]) -> None:
    """Score a model on labelled data, by domain, with 95% intervals."""


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@options.target
@options.find
@click.option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="FILE.csv",
    help="Each answer is added to this file, and a session resumes from it.",
)
@_with_action
def label(given: dict[str, Any]) -> None:
    """Label in the terminal, one item at a time."""


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@options.target
@options.find
@options.team
@options.goal
@click.option(
    "--audit",
    **_COUNT,
    help="Mix in random rows until the audit has so many.  [default: 200, or 0 with --target "
    "or --find]",
)
@click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", help="[default: 127.0.0.1, this machine only]"
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="0 takes a free one.  [default: 8642, or else a free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--out",
    type=options.PATH,
    metavar="FILE",
    help="Each answer is added to this .csv, or for tags .jsonl or .conll.  [default: page.csv or "
    "page.jsonl in a folder of --labels]",
)
@_with_action
def serve(given: dict[str, Any]) -> None:
    """Label in the browser, alone or with colleagues."""
    if given["find"] and given["audit"]:
        raise click.UsageError(
            "--audit would keep rows out of the order in which --find reads them. Drop one."
        )


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@options.goal
@click.option("--find", metavar="CLASS", help="Judge the recall of the search for this class.")
@click.option("--plot", type=options.PATH, metavar="FILE.png", help="With --find, draw the finds.")
@_with_action
def status(given: dict[str, Any]) -> None:
    """Show progress, accuracy or recall, advice on stopping, and doubtful labels."""
    if given["plot"] and not given["find"]:
        raise click.UsageError("--plot draws a search's finds. Add --find CLASS.")


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@options.groups
@options.draws
@click.option("--plot", type=options.PATH, metavar="FILE.png", help="Also draw them.")
@options.table_out
@_with_action
def shares(given: dict[str, Any]) -> None:
    """Estimate each class's share in each domain or group, with 90% intervals."""


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@options.formula(required=True)
@options.draws
@options.table_out
@_with_action
def regress(given: dict[str, Any]) -> None:
    """Regress the true class on columns, with 90% intervals."""


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@options.draws
@options.table_out
@_with_action
def coders(given: dict[str, Any]) -> None:
    """Give each item's label from its votes, and say how reliable each coder is."""


@stanal.command(cls=config.Command)
@options.data
@options.labels
@options.model
@options.groups
@options.formula(required=False)
@click.option(
    "--examples",
    **_COUNT,
    default=3,
    help="Texts to quote of each class; 0 for none.  [default: 3]",
)
@click.option("--out", type=options.PATH, required=True, metavar="FILE.html", help="The page.")
@_with_action
def report(given: dict[str, Any]) -> None:
    """Write one page on the job, for someone who was not there."""


@stanal.command(cls=config.Command)
@options.reading
@options.side
@options.labels
@options.model
@options.batches
@options.goal
@options.groups
@options.formula(required=False)
@options.verbose
@click.option(
    "--config",
    "path",
    type=options.PATH,
    default=config.NAME,
    metavar="FILE",
    help=f"The file to write.  [default: {config.NAME}]",
)
def init(path: Path, **given: Any) -> None:
    """Write these options to a file, from which every command then reads them."""
    from stanal.cli import actions

    actions.init(path, partial(config.formatted, click.get_current_context(), path), given)


@stanal.command()
def doctor() -> None:
    """Check Stan and the encoder, and fetch or compile what is missing."""
    from stanal.engine.build import examine
    from stanal.features.encoder_files import DEFAULT
    from stanal.features.vectorizers import encoder_fault
    from stanal.formats.output import show

    for line in examine():
        show(line)
    if fault := encoder_fault():
        show(f"{fault}\nStan is well, and until the encoder can be had the features are tfidf.")
    else:
        show(f"Encoder: {DEFAULT}\nAll is well.")


@click.group()
def study() -> None:
    """Run an experiment on labelled data, and write a report."""


@study.command(cls=config.Command)
@_common
@click.option(
    "--model",
    "models",
    type=options.MODEL,
    multiple=True,
    help="Repeatable.  [default: both classifiers]",
)
@click.option(
    "--sizes", **_COUNTS, help="Labels a domain.  [default: those of 10,25,50,100 that fit]"
)
@click.option("--target-sizes", **_COUNTS, help="Labels in a left-out domain.  [default: 0,5]")
@click.option(
    "--source-size", **_COUNT, help="Labels in each other domain.  [default: the middle size]"
)
@click.option("--targets", **_COUNT, help="Domains left out in each repeat.  [default: all]")
@_with_action
def domains(given: dict[str, Any]) -> None:
    """Does sharing across domains help?"""


@study.command(cls=config.Command)
@_common
@click.option(
    "--model",
    "models",
    type=options.MODEL,
    multiple=True,
    help="Repeatable.  [default: logistic, and crf for token files]",
)
@options.pooling
@options.codebook
@click.option(
    "--strategy", "strategies", multiple=True, metavar="NAME", help="Repeatable.  [default: all]"
)
@click.option(
    "--setting",
    type=click.Choice(["batch", "adaptive", "non-adaptive"]),
    multiple=True,
    help="Repeatable.  [default: batch]",
)
@click.option("--batch", **_COUNTS, help="Labels between scores.  [default: 10]")
@click.option("--initial", **_COUNT, help="Random labels to start from.  [default: 10]")
@click.option("--budget", **_COUNT, help="Labels in all.  [default: 200 more]")
@click.option(
    "--goal",
    type=float,
    metavar="SCORE",
    help="Count the labels to reach this.  [default: the last score of random]",
)
@_with_action
def active(given: dict[str, Any]) -> None:
    """How many labels does selection save?"""


stanal.add_command(study)
