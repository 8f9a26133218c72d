"""Everything that a command was asked for."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Request:
    """The fields are the command line's options; None stands for one that was not given."""

    data: tuple[Path, ...]
    labels: tuple[Path, ...] = ()
    out: Path | None = None

    # How to read the data. `text` and the three after it name columns.
    text: str | None = None
    id: str | None = None
    label: str | None = None
    domain: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    domain_per_file: bool = False
    encoding: str | None = None
    tag_column: int | None = None  # counted from 1
    inherited: frozenset[str] = frozenset()  # names from a model file, which data may lack

    model: str | None = None
    features: str | None = None
    encoder: str | None = None
    pooling: str | None = None
    transductive: bool = False
    classes: tuple[str, ...] = ()
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)  # from --set

    batch: int = 10
    strategy: str = "maxgec"
    target: str | None = None
    per_token: bool = False
    audit: int = 0
    format: str | None = None  # of the batch: "label-studio" or "doccano"

    goal: float | None = None
    sigma: float = 0.0
    against: Path | None = None
