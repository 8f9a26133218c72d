"""What the options of a job say: how to read its files and their side columns, and what to fit.

The fields have the names of the command line's options. None stands for one that was not given.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from stanal.data.guesses import is_pattern, matching, with_classes_renamed
from stanal.data.inputs import SideColumns
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, model_of
from stanal.estimators.catalogue import is_program, kind_of, setting_names
from stanal.features.columns import decimal_mark, with_decimal_points, without_unit
from stanal.features.embeddings import EncodedTexts, GivenVectors
from stanal.features.text import name_key
from stanal.features.vectorizers import AUTO, BEST, COUNTED, ENCODED, Recipe, with_encoder
from stanal.formats.codebook import read_codebook
from stanal.formats.header import column_key
from stanal.formats.splitting import TOKENIZER
from stanal.formats.tables import Table
from stanal.formats.text import Encodings
from stanal.messages import listed, log

SIDE_OPTIONS = ("guess", "confidence", "predictor")
_NOT_SETTABLE = {
    "text_column",
    *(f"{option}_columns" for option in SIDE_OPTIONS),
    "vectorizer",
    "domain_column",
    "classes",
    "descriptions",
    "stan_file",
    "encoder",
    "multilabel",
}


@dataclass(frozen=True)
class Source:
    """The user's files, and how they are to be read."""

    data: tuple[Path, ...]
    labels: tuple[Path, ...] = ()  # files and folders
    codebook: Path | None = None
    vectors: Path | None = None  # the user's own embeddings of the data's rows
    out: Path | None = None  # is no label file, even if it lies in their folder
    classes: tuple[str, ...] = ()  # declared, in the spelling that wins
    formerly: Mapping[str, str] = field(default_factory=dict)  # classes by their old names' keys
    descriptions: Mapping[str, list[str]] = field(default_factory=dict)
    multi_label: bool = False
    coder: str | None = None  # the column that says who gave each label
    coder_per_file: bool = False
    votes: str | None = None  # how a row gets its label where coders differ
    team: tuple[str, ...] = ()  # the coders who each get a batch, named after `out`
    keep: bool = False  # whether the pool holds all the data's columns

    # The names of columns. None stands for the default name, and "" for no such column.
    text: tuple[str, ...] | None = None  # several are joined
    id: str | None = None
    label: tuple[str, ...] | None = None  # several are coders', or the ticks of classes
    domain: tuple[str, ...] = ()
    guess: tuple[str, ...] = ()  # one may be a pattern, such as p_*
    confidence: tuple[str, ...] = ()
    predictor: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()  # those of --by and of a formula
    inherited: frozenset[str] = frozenset()  # those named by a model file, which data may lack

    columns: tuple[str, ...] = ()  # of files with no header
    domain_per_file: bool = False
    encoding: str | None = None
    tag_column: int | None = None  # counted from 1
    row_data: tuple[str, ...] = ()  # further columns, for a user's own program
    from_columns: bool = False  # whether the other columns are the features, and not the text
    missing: tuple[str, ...] = ()  # labels that mean unlabelled
    labelled: bool = True  # if not, the data's own labels are not read
    exact: bool = False  # whether a table's cells keep all their spaces and line ends
    blanks: bool = False  # whether a table's empty texts count as sentences

    # How a model's data were read, so that new rows are read alike.
    decimal_marks: Mapping[str, str] = field(default_factory=dict)  # by predictor
    renamed: Mapping[str, str] = field(default_factory=dict)  # side columns, by the model's names
    guessed_as: Mapping[str, str] | None = None  # its classes, by the keys of their other names
    other_guesses: tuple[str, ...] = ()  # columns that hold guesses, though it may not read them
    tokenizer: int = TOKENIZER

    def with_codebook(self) -> "Source":
        """Read the codebook, if there is one, into the classes, descriptions and former names.

        A codebook may list its codes for no answer too, so what --missing names is left out.
        """
        descriptions, formerly = self.descriptions, self.formerly
        if self.codebook and not descriptions:
            descriptions, formerly = read_codebook(self.codebook, name_key, self.label_encodings)
        names = dict.fromkeys([*descriptions, *self.classes])
        classes = tuple(name for name in names if name_key(name) not in self.missing_keys)
        descriptions = {name: texts for name, texts in descriptions.items() if name in classes}
        return replace(self, descriptions=descriptions, formerly=formerly, classes=classes)

    @cached_property
    def missing_keys(self) -> frozenset[str]:
        return frozenset(map(name_key, self.missing))

    @property
    def label_columns(self) -> list[str]:
        """The columns of labels that were named, each once."""
        return [*{column_key(name): name for name in self.label or () if name}.values()]

    @property
    def side(self) -> SideColumns:
        return SideColumns(self.guess, self.confidence, self.predictor)

    @property
    def definitions(self) -> dict[str, str]:
        """What the codebook says of the classes, beyond their names."""
        described = self.descriptions.items()
        return {name: "; ".join(texts) for name, texts in described if texts != [name]}

    @property
    def label_encodings(self) -> Encodings:
        """What stanal writes is UTF-8, but it may have been saved again as the data are."""
        return ("utf-8", self.encoding) if self.encoding else None

    @property
    def has_coders(self) -> bool:
        return bool(self.coder or self.coder_per_file)

    @property
    def outputs(self) -> list[Path | None]:
        """The file that is written or, for a team, each coder's, such as round1-ana.csv."""
        if not (self.team and self.out):
            return [self.out]
        ending = "".join(self.out.suffixes[-2 if self.out.suffix.lower() == ".gz" else -1 :])
        stem = self.out.name.removesuffix(ending)
        return [self.out.with_name(f"{stem}-{name}{ending}") for name in self.team]

    def current_name(self, name: str) -> str:
        """Give the name that a class has now, if it was renamed."""
        return self.formerly.get(name_key(name), name)


@dataclass(frozen=True)
class ModelOptions:
    """The options that say which model to fit, and how."""

    model: str | None = None
    features: str | None = None
    encoder: str | None = None
    pooling: str | None = None
    transductive: bool = False
    seed: int = 0
    settings: Mapping[str, object] = field(default_factory=dict)  # from --set

    def estimator(self, source: Source, **given: object) -> StanEstimator:
        """Make the estimator that the options and `--set` ask for, but for its features."""
        name = self.model or "logistic"
        kind = kind_of(name)
        arguments, known = {"random_state": self.seed, **given}, setting_names(kind)
        if self.pooling:
            arguments["pooling"] = self.pooling
        if self.transductive:
            if "transductive" not in known:
                raise InputError("--transductive is for naive Bayes. Add --model naive-bayes.")
            arguments["transductive"] = True
        if source.multi_label:
            if "multilabel" not in known:
                raise InputError("--multi-label is for the logistic model. Drop --model.")
            arguments["multilabel"] = True
        for role in (each for each in SIDE_OPTIONS if getattr(source, each)):
            if f"{role}_columns" not in known:
                raise InputError(f"--{role} is for the logistic model. Drop it, or drop --model.")
            arguments[f"{role}_columns"] = list(getattr(source, role))
        # For a table of predictors, or a user's program, a codebook only declares the classes.
        if source.descriptions and "descriptions" in known and not source.from_columns:
            arguments["descriptions"] = source.descriptions
        settable = sorted(known - _NOT_SETTABLE)
        if unknown := [setting for setting in self.settings if setting not in settable]:
            raise InputError(
                f"--set {unknown[0]}: this model has no such setting. "
                f"It has {listed(settable, 30)}."
            )
        for setting, option in {"pooling": self.pooling, "random_state": self.seed}.items():
            if option and self.settings.get(setting, option) != option:
                other = "--pooling" if setting == "pooling" else "--seed"
                raise InputError(f"--set {setting} and {other} disagree. Drop one.")
        every: dict[str, Any] = {**arguments, **self.settings}
        if is_program(name):
            every["stan_file"] = name
        model_of(estimator := kind(**every))  # so that a mistake shows before any file is read
        return estimator

    def recipe(self, source: Source, counts: bool) -> Recipe | None:
        """Give the features that are asked for, if any. `counts` is for a model that needs them."""
        vectors, name = source.vectors, self.features
        if name is None and vectors:
            name = "embeddings"
        elif name in (None, AUTO) and (self.encoder or vectors):
            name = BEST
        if counts and name not in (None, AUTO, *COUNTED, "columns"):
            raise InputError(
                f"Naive Bayes needs whole counts, which --features {name} does not give. "
                "Use --features counts, or --model logistic."
            )
        if self.encoder and vectors:
            raise InputError("--vectors takes the place of --encoder. Drop one.")
        if self.encoder or vectors:
            option = "--encoder" if self.encoder else "--vectors"
            if name not in ENCODED:
                raise InputError(
                    f"{option} is for --features embeddings, and not {name}. Drop one."
                )
            return with_encoder(
                name, EncodedTexts(self.encoder) if self.encoder else GivenVectors()
            )
        return name


# ------------------------------------------------------------------------------------------------
# The columns of a table that --guess, --confidence and --predictor name.


def find_side(table: Table, source: Source) -> dict[str, str]:
    """Give the table's side columns, by the names that the model is to know them by."""
    found: dict[str, str] = {}
    for option in reversed(SIDE_OPTIONS):  # a pattern takes only what no other option names
        cure = f"Check --{option}."
        if option in source.inherited:
            cure = (
                f"The model was fitted with it, so add it, or name another with --{option}. Its "
                "cells may be empty."
            )
        for name in getattr(source, option):
            others = [column for column in table.cells.columns if column not in found.values()]
            here = source.renamed.get(name, name)
            if option == "guess" and is_pattern(here, others) and (fits := matching(here, others)):
                spelled = {name.replace("*", part): column for column, part in fits.items()}
                found |= {key: table.computed(column) for key, column in spelled.items()}
            else:
                found[name] = table.require(here, cure=cure)
    return found


def read_side(
    table: Table, source: Source, found: dict[str, str], taken: dict[str | None, str]
) -> tuple[pd.DataFrame, dict[str, str | None]]:
    """Give the side columns' cells, and the decimal marks of those that may hold numbers.

    `taken` has the columns that cannot be among them, each with the option that it belongs to.
    """
    for name, column in found.items():
        if column in taken or name_key(name) == "text":
            raise InputError(
                f"{table.path}: {column!r} is the column of --{taken.get(column, 'text')}, and so "
                "can be no guess, confidence or predictor. Name another column, or rename it."
            )
    frame = table.cells[list(found.values())].set_axis(list(found), axis=1)
    frame, marks = frame.set_axis(table.places()), {}
    for name, cells in frame.items():
        if name in source.guess:
            frame[name] = cells.mask(cells.map(name_key).isin(source.missing_keys), "")
        else:
            bare = without_unit(cells) if name in source.predictor else cells
            marks[name] = decimal_mark(bare, source.decimal_marks.get(name))
            frame[name] = with_decimal_points(bare, marks[name])
    names = source.formerly if source.guessed_as is None else source.guessed_as
    for name in source.guess if names else ():
        guesses = with_classes_renamed(
            source.side.of_guesses(frame), name, names, source.multi_label
        )
        frame = pd.concat([guesses, frame[[*{*source.confidence, *source.predictor}]]], axis=1)
    return frame, marks


def spelled_as(frame: pd.DataFrame, names: Iterable) -> pd.DataFrame:
    """Spell a frame's columns as another file or a model does, since a pattern's vary in case."""
    by_key = {column_key(str(name)): name for name in names}
    return frame.rename(columns=lambda column: by_key.get(column_key(str(column)), column))


def renamed_for(fitted: Source, given: Source) -> dict[str, str]:
    """Give the columns that the options of `predict` name in the place of the model's own."""
    names: dict[str, str] = {}
    for option in SIDE_OPTIONS:
        old, new = getattr(fitted, option), getattr(given, option)
        if new and not old:
            log.warning(f"Warning: the model was not fitted with --{option}, and does not use it.")
            continue
        if new and len(new) != len(old):
            raise InputError(
                f"The model was fitted with --{option} {listed(old)}. Give as many, in that order, "
                "or leave the option out."
            )
        if new and [str(name).count("*") for name in old] != [name.count("*") for name in new]:
            raise InputError(
                f"The model was fitted with --{option} {listed(old)}. Name a pattern in the place "
                "of a pattern, and a column in the place of a column."
            )
        if new and set(new) != set(old):
            names |= dict(zip(old, new, strict=True))
    return names
