"""`stanal study domains` and `stanal study active`."""

from typing import Any

import click

from stanal.cli import config, options

_COUNT: dict[str, Any] = {"type": click.IntRange(min=0), "metavar": "N"}
_COUNTS: dict[str, Any] = {"callback": options.counts, "metavar": "N,N"}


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
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "--out",
        type=options.PATH,
        required=True,
        metavar="DIR",
        help="The folder for results. A study resumes from it.",
    ),
)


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
def domains(models: tuple[str, ...], **given: Any) -> None:
    """Does sharing across domains help?"""
    from stanal.cli import study_actions

    study_actions.domains(models, given)


@study.command(cls=config.Command)
@_common
@click.option("--model", type=options.MODEL, help="[default: logistic, and crf for token files]")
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
def active(model: str | None, **given: Any) -> None:
    """How many labels does selection save?"""
    from stanal.cli import study_actions

    study_actions.active(model, given)
