"""The options that commands have in common. Their names are the fields of a project's options."""

import ast
import codecs
import csv
import os
import re
from collections.abc import Callable
from pathlib import Path

import click

from stanal.cli import config

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
PATH = click.Path(path_type=Path)
_LARGEST_TEAM = 100


def together(*decorators: Decorator) -> Decorator:
    """Make one decorator of several options."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def names(_: click.Context, __: click.Parameter, value: str | None) -> tuple[str, ...]:
    """Split an option's value into names, so that A,B,"C, D" is three."""
    cells = next(csv.reader([(value or "").replace("\n", " ")], skipinitialspace=True), [])
    return tuple(cell.strip() for cell in cells if cell.strip())


def _classes(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...]:
    for value in given:
        if Path(value).suffix and "," not in value and os.path.isfile(value):
            raise click.BadParameter(f"{value} is a file. Pass a table of classes with --codebook.")
    return tuple(name for value in given for name in names(context, option, value))


def _team(context: click.Context, option: click.Parameter, given: str | None) -> tuple[str, ...]:
    team = names(context, option, given)
    if odd := [name for name in team if not re.fullmatch(r"[^\x00-\x1f/\\:*?\"<>|]{1,60}", name)]:
        raise click.BadParameter(f"{odd[0]!r} cannot be part of a file's name. Give a plain name.")
    if len({name.casefold() for name in team}) < len(team) or len(team) > _LARGEST_TEAM:
        raise click.BadParameter(f"name each coder once, and no more than {_LARGEST_TEAM}.")
    return team


def _encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError as error:
        raise click.BadParameter(f"there is no encoding {name!r}. Try latin-1.") from error


def counts(_: click.Context, __: click.Parameter, value: str | None) -> tuple[int, ...] | None:
    """Split an option's value into whole numbers."""
    try:
        return None if value is None else tuple(int(part) for part in value.split(","))
    except ValueError as error:
        raise click.BadParameter(
            "give whole numbers with commas between, such as 10,50."
        ) from error


def _marks(text: str) -> list[str]:
    """Take `98,99` and `NA,DK` for two marks, but `no, never` for one."""
    marks = [mark.strip() for mark in re.split(r",(?! +[^-\d ])", text) if mark.strip()]
    return [text] if any(" " in mark for mark in marks) else marks


def _settings(
    context: click.Context, _: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, object]:
    """Join the typed settings to those of stanal.toml, except where a model is fitted already."""
    stored = (context.default_map or {}).get("settings", ())
    return _assigned(() if context.command.name == "evaluate" else stored) | _assigned(pairs)


def _assigned(pairs: tuple[str, ...]) -> dict[str, object]:
    """Read NAME=VALUE. Only missing_label can take several values, and its marks stay as typed."""
    settings: dict[str, object] = {}
    marks: list[str] = []
    for pair in pairs:
        name, equals, word = (part.strip() for part in pair.partition("="))
        if not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE, as in iter_sampling=2000.")
        try:
            value = ast.literal_eval(word.title() if word in ("true", "false") else word)
        except (ValueError, SyntaxError, TypeError):
            value = word
        if (name := name.replace("-", "_")) == "missing_label":
            is_text = isinstance(value, str)
            marks += (
                map(str, value) if isinstance(value, list) else _marks(value if is_text else word)
            )
            value = marks[0] if len(marks) == 1 else marks
        elif settings.get(name, value) != value:
            raise click.BadParameter(f"{name} is set twice, to different values. Keep one.")
        settings[name] = value
    return settings


def settings(meaning: str) -> Decorator:
    """Make the option --set, with this help."""
    return click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", callback=_settings, help=meaning
    )


reading = together(
    click.argument("data", nargs=-1, required=True, type=PATH),
    click.option(
        "--text",
        metavar="COLUMN",
        multiple=True,
        callback=lambda _, __, given: given or None,
        help="The column of texts; repeat to join several.  [default: text]",
    ),
    click.option("--id", metavar="COLUMN", help="The column of ids; '' for none.  [default: id]"),
    click.option(
        "--label",
        metavar="COLUMN",
        multiple=True,
        callback=lambda _, __, given: given or None,
        help="The column of labels; '' for none. Repeat it for a column of each coder or, with "
        "--multi-label, of each class.  [default: label]",
    ),
    click.option(
        "--domain",
        metavar="COLUMN",
        multiple=True,
        help="A column of domains; repeat for several groupings.  [default: domain]",
    ),
    click.option("--domain-per-file", is_flag=True, help="Each file is a domain."),
    click.option(
        "--columns", metavar="A,B", callback=names, help="The columns of a file with no header."
    ),
    click.option(
        "--encoding", metavar="NAME", callback=_encoding, help="The data's encoding, if not UTF-8."
    ),
    click.option(
        "--tag-column",
        type=click.IntRange(min=1),
        metavar="N",
        help="In token files, the column of tags.",
    ),
)
side = together(
    click.option(
        "--guess",
        metavar="COLUMN",
        multiple=True,
        help="Classes from a language model or a rule: evidence, and never labels. Repeatable. "
        "'p_*' names a column of probabilities for each class.",
    ),
    click.option(
        "--confidence",
        metavar="COLUMN",
        multiple=True,
        help="A number that says how sure the guess of the same position is.",
    ),
    click.option(
        "--predictor",
        metavar="COLUMN",
        multiple=True,
        help="A number, date or category that predicts beside the text. Repeatable.",
    ),
)
verbose = click.option(
    "--verbose",
    is_flag=True,
    help="Print the sampler's notes, the priors, and remarks on files that were made before.",
)
data = together(
    reading,
    side,
    click.option(
        "--config",
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=config.read,
        help=f"The file of options; '' for none.  [default: {config.NAME}, if it is there]",
    ),
    verbose,
)
labels = together(
    click.option(
        "--labels",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="Labels by id, or a folder of such files; a later --labels corrects an earlier one.",
    ),
    click.option(
        "--multi-label", is_flag=True, help="A text has any number of classes: a|b, or - for none."
    ),
    click.option(
        "--missing",
        metavar="MARK",
        multiple=True,
        callback=lambda _, __, given: tuple(mark for each in given for mark in _marks(each)),
        help="A label that means no answer, such as NA or 99; repeatable.",
    ),
    click.option(
        "--coder",
        metavar="COLUMN",
        help="The column that says who gave each label.",
    ),
    click.option("--coder-per-file", is_flag=True, help="Each file of labels is by another coder."),
    click.option(
        "--votes",
        type=click.Choice(["model", "majority"]),
        help="Where coders differ: a model of the coders, or their majority.  [default: model]",
    ),
)
classes = click.option(
    "--classes", metavar="A,B", multiple=True, callback=_classes, help="The classes, seen or not."
)
codebook = click.option(
    "--codebook",
    type=PATH,
    metavar="FILE",
    help="A table of the classes, with the columns class and description.",
)
vectors = click.option(
    "--vectors",
    type=PATH,
    metavar="FILE.npy",
    help="Your own embeddings, a row for each row of the data, in place of an encoder.",
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="[default: 0]"
)
features = together(
    click.option(
        "--features",
        type=click.Choice(
            ["auto", "tfidf", "counts", "plain-counts", "embeddings", "embeddings+tfidf", "columns"]
        ),
        help="For crf: auto, embeddings or tfidf.  [default: auto, which is embeddings+tfidf for "
        "all but large pools, and counts for naive Bayes]",
    ),
    click.option(
        "--encoder",
        metavar="NAME",
        help="For embeddings: a hub name or a folder.  [default: Xenova/all-MiniLM-L6-v2]",
    ),
    vectors,
    click.option(
        "--transductive", is_flag=True, help="Naive Bayes learns from unlabelled rows too."
    ),
    settings("Any other argument of the estimator; repeatable."),
    seed,
)


class _Model(click.Choice):
    """One of ours by name, or the path of the user's own program."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if value not in self.choices and not value.lower().endswith(".stan"):
            self.fail(f"{value!r} is not one of {', '.join(self.choices)}, or a .stan file.", param)
        return value

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"[{'|'.join(self.choices)}|FILE.stan]"


MODEL = _Model(["logistic", "naive-bayes", "crf"])
pooling = click.option(
    "--pooling", type=click.Choice(["partial", "complete", "none"]), help="[default: partial]"
)
model = together(
    click.option("--model", type=MODEL, help="[default: logistic, and crf for token files]"),
    pooling,
    classes,
    codebook,
    features,
)
target = click.option("--target", metavar="DOMAIN", help="Pick from this domain only.")
find = click.option(
    "--find", metavar="CLASS", help="Search for this class: read its likeliest rows first."
)
table_out = click.option(
    "--out", type=PATH, metavar="FILE", help="Format by extension.  [default: standard output]"
)
keep = click.option("--keep/--no-keep", help="Keep all the data's columns in the output.")
team = together(
    click.option(
        "--for",
        "team",
        metavar="A,B",
        callback=_team,
        help="The coders, who each get their own rows.",
    ),
    click.option(
        "--overlap",
        type=click.FloatRange(0, 1),
        default=0.0,
        metavar="X",
        help="The fraction of the rows to give to two coders, such as 0.2.  [default: 0]",
    ),
    click.option("--blind/--no-blind", help="Show no suggestions, guesses or earlier labels."),
)
batches = together(
    click.option(
        "--batch", type=click.IntRange(min=0), default=10, metavar="N", help="[default: 10]"
    ),
    click.option(
        "--strategy",
        default="maxgec",
        metavar="NAME",
        help="maxgec (the default), influence, maxgec-plain, gibbs, random, least-confidence, "
        "margin, entropy or bald. For crf: maxgec, influence, maxgec-plain, gibbs, maxgec-map, "
        "entropy, least-confidence, longest or random.",
    ),
    target,
    find,
    click.option("--per-token", is_flag=True, help="For crf: rank sentences by gain per token."),
    click.option(
        "--format",
        type=click.Choice(["label-studio", "doccano"]),
        help="Write the batch for this annotation tool.",
    ),
    keep,
    team,
)
groups = together(
    click.option(
        "--by",
        metavar="COLUMN",
        multiple=True,
        help="Group by any column. Date:month bins a date, as do day, week, quarter and year. "
        "Repeatable.  [default: the domains]",
    ),
    click.option("--versus", metavar="VALUE", help="Add each group's difference from this one."),
    click.option(
        "--population/--no-population",
        help="Give intervals for the population that the rows are a sample of, not for this file.",
    ),
)


def formula(required: bool) -> Decorator:
    """Make the option --formula."""
    return click.option(
        "--formula",
        required=required,
        metavar="'CLASS ~ TERMS'",
        help="Regress this class on columns, as in 'complaint ~ region + log(price)'.",
    )


draws = click.option(
    "--draws", type=PATH, metavar="FILE.nc", help="Also save the draws, for ArviZ."
)
goal = click.option(
    "--goal",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SCORE",
    help="Advise stopping once the accuracy, or entity F1, is surely this high, such as 0.9. With "
    "--find it is the recall, and 0.95 by default.",
)
