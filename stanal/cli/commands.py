"""The commands. Each imports what it needs when it runs, so that --help is instant."""

from pathlib import Path
from typing import Any

import click

from stanal import __version__
from stanal.cli import options
from stanal.cli.studies import study


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="stanal %(version)s")
def stanal() -> None:
    """Classify and tag texts from few labels, and choose what to label next."""


@stanal.command()
@options.data
@options.labels
@options.model
@click.option("--batch", type=click.IntRange(min=0), default=10, metavar="N", help="[default: 10]")
@click.option(
    "--strategy",
    default="maxgec",
    metavar="NAME",
    help="maxgec (the default), influence, maxgec-plain, gibbs, random, least-confidence, margin, "
    "entropy or bald. For crf: maxgec, influence, maxgec-plain, gibbs, maxgec-map, entropy, "
    "least-confidence, longest or random.",
)
@options.target
@click.option("--per-token", is_flag=True, help="For crf: rank sentences by gain per token.")
@click.option(
    "--audit",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Add this many rows at random, from which `status` estimates accuracy or entity F1.",
)
@click.option(
    "--format",
    type=click.Choice(["label-studio", "doccano"]),
    help="Write the batch for this annotation tool.",
)
@options.table_out
def select(**given: Any) -> None:
    """Write the next batch to label."""
    from stanal.cli import actions

    if not given["batch"] and not given["audit"]:
        raise click.BadParameter("give 1 or more, or 0 with --audit.", param_hint="--batch")
    actions.select(actions.Request(**given))


@stanal.command()
@options.data
@options.labels
@options.model
@click.option("--out", type=options.PATH, required=True, metavar="MODEL.nc", help="The model file.")
def fit(**given: Any) -> None:
    """Fit and save a model, and say whether it can be trusted."""
    from stanal.cli import actions

    actions.fit(actions.Request(**given))


@stanal.command()
@click.argument("model_file", type=options.PATH, metavar="MODEL.nc")
@options.data
@options.vectors
@options.table_out
def predict(model_file: Path, **given: Any) -> None:
    """Predict every row of the data, in order. A tagger writes spans to a .jsonl file."""
    from stanal.cli import actions

    actions.predict(model_file, actions.Request(**given))


@stanal.command()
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
@options.settings("Only missing_label, a label that means unlabelled.")
@options.seed
@options.table_out
def evaluate(model_file: Path, **given: Any) -> None:
    """Score a model on labelled data, by domain, with 95% intervals."""
    from stanal.cli import actions

    actions.evaluate(model_file, actions.Request(**given))


@stanal.command()
@options.data
@options.labels
@options.model
@options.target
@click.option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="FILE.csv",
    help="Each answer is added to this file, and a session resumes from it.",
)
def label(**given: Any) -> None:
    """Label in the terminal, one item at a time."""
    from stanal.cli import actions

    actions.label(actions.Request(**given))


@stanal.command()
@options.data
@options.labels
@options.model
@click.option(
    "--goal",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="ACCURACY",
    help="Advise stopping once the accuracy, or entity F1, is surely this high, such as 0.9.",
)
def status(**given: Any) -> None:
    """Show progress, accuracy, advice on stopping, and doubtful labels."""
    from stanal.cli import actions

    actions.status(actions.Request(**given))


@stanal.command()
def doctor() -> None:
    """Check the Stan toolchain, installing and compiling what is missing."""
    from stanal.engine.doctor import examine
    from stanal.files.output import show

    for line in examine():
        show(line)


stanal.add_command(study)
