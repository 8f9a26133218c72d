"""Where the rows and their labels are, and how to read them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    data: tuple[Path, ...]
    labels: tuple[Path, ...] = ()  # later files win
    classes: tuple[str, ...] = ()  # declared, in the spelling that wins

    # The names of columns. None stands for the default name, and "" for no such column.
    text: str | None = None
    id: str | None = None
    label: str | None = None
    domain: tuple[str, ...] = ()
    inherited: frozenset[str] = frozenset()  # those named by a model file, which data may lack

    columns: tuple[str, ...] = ()  # of files with no header
    domain_per_file: bool = False
    encoding: str | None = None
    tag_column: int | None = None  # counted from 1
    predictors: bool = False  # whether the other columns are the features, and not the text


def file_names(paths: tuple[Path, ...]) -> list[str]:
    """A domain's name for each file: its stem, with its folder where stems repeat."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    return [f"{path.resolve().parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)]
