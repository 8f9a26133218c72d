"""A study's output: means over repeats, tables, figures, and one page that needs no other file."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from stanal.formats.output import Kind, protect, write_file, write_table
from stanal.plots import drawing
from stanal.plots.drawing import rendered
from stanal.plots.page import Part, Picture, Section, page
from stanal.studies.runner import RunOutcome

FEWEST_REPEATS = 3
_NEAR_CHANCE = 0.05

_PORTRAITS = {
    "pooling": "How far each domain is pulled to the shared model, and the prior behind that.",
    "words": "The words that the domains share, and those on which they differ.",
    "calibration": "How often the test rows have a class, against the probability given to it.",
}


class Estimate(NamedTuple):
    """A mean and its 95% t interval, cut to the score's range. It is NaN for a single value."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(
        cls, values: pd.Series | np.ndarray, metric: str, is_difference: bool = False
    ) -> "Estimate":
        """Give the mean of some values with its t interval.

        Missing values, as from failed runs or unmatched pairs, are left out.
        """
        present = np.asarray(values, dtype=float)
        present = present[np.isfinite(present)]
        if len(present) < 2:
            return cls(present[0] if len(present) else np.nan, np.nan, np.nan)
        if np.ptp(present) < 1e-12 and len(present) < 5:  # a tie by chance, and no certainty
            return cls(present.mean(), np.nan, np.nan)
        reach = stats.t.ppf(0.975, len(present) - 1) * present.std(ddof=1) / np.sqrt(len(present))
        most = np.inf if metric == "log_loss" else 1.0
        ends = np.clip(
            present.mean() + np.array([-reach, reach]), -most if is_difference else 0, most
        )
        return cls(present.mean(), *ends)

    def text(self, scale: float = 100, digits: int = 1, signed: bool = False) -> str:
        """Write the mean, and in brackets any interval."""
        if np.isnan(self.mean):
            return "no result"
        mean, low, high = (f"{scale * v:{'+' if signed else ''}.{digits}f}" for v in self)
        return mean if np.isnan(self.low) else f"{mean} ({low} to {high})"

    def is_at(self, chance: float) -> bool:
        """Tell whether a score is neither clearly nor far above what guessing gets."""
        return not self.low > chance and self.mean < chance + _NEAR_CHANCE

    def verdict(self) -> str:
        """Say in words what the interval shows, for a difference in which more is better."""
        if self.low > 0:
            return "better than"
        return "worse than" if self.high < 0 else "not clearly different from"


def too_few_repeats(repeats: int) -> str:
    """Say why there is no verdict, or nothing if there are enough repeats for one."""
    if repeats >= FEWEST_REPEATS:
        return ""
    return f"there are too few repeats, and so no verdict. It takes {FEWEST_REPEATS} or more."


def metric_name(metric: str, heading: bool = False) -> str:
    """Name a metric in a sentence or, with its unit, in a heading."""
    name = metric.replace("_", " ").replace("f1", "F1")
    unit = "" if metric == "log_loss" else ", %"
    return name[0].upper() + name[1:] + unit if heading else name


def curve_area(labels: np.ndarray, scores: np.ndarray) -> float:
    """Give the area under a learning curve over its width: the mean score along the way."""
    return float(np.trapezoid(scores, labels) / (labels[-1] - labels[0]))


def labels_needed(labels: np.ndarray, scores: np.ndarray, goal: float) -> float:
    """Find where the curve, drawn with straight lines, first reaches the goal, or give NaN."""
    reached = np.flatnonzero(scores >= goal - 1e-12)
    if not len(reached):
        return np.nan
    span = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(goal, scores[span], labels[span]))


def compared_text(
    model: str, rival: str, metric: str, lead: Estimate, loss: Estimate | None, has_verdict: bool
) -> str:
    """Say how one model compares with another, from their paired differences."""
    verdict = f"is {lead.verdict()}" if has_verdict else "minus"
    text = f"{model} {verdict} {rival}: {lead.text(signed=True)} points of {metric_name(metric)}"
    return f"{text}, and {loss.text(1, 3, signed=True)} in log loss." if loss else f"{text}."


@dataclass(frozen=True)
class Study:
    answer: str  # in words
    results: pd.DataFrame  # one score a row
    summary: pd.DataFrame  # means, paired differences and their intervals
    failures: list[str]


def paired(
    scores: pd.DataFrame, arm: tuple, rivals: dict[str, tuple], metric: str
) -> Iterator[tuple[str, Estimate]]:
    """Yield an arm's mean under the name "", and then its lead over each rival by that one's name.

    `scores` has a column for each arm, and a row for each repeat and left-out domain. So a failed
    run removes only its own pair.
    """
    leads = {name: scores[arm] - scores[rival] for name, rival in rivals.items()}
    for minus, values in ({"": scores[arm]} | leads).items():
        yield minus, Estimate.of(values.groupby("repeat").mean(), metric, bool(minus))


def tidy_results(outcomes: Iterable[RunOutcome]) -> pd.DataFrame:
    """Gather the runs' scores in a table, one score a row."""
    rows = [o.run.about | row for o in outcomes if o.result for row in o.result["scores"]]
    return pd.DataFrame(rows)


def failures_of(outcomes: Iterable[RunOutcome]) -> list[str]:
    """List the runs that failed, each with its error."""
    return [f"{outcome.run}: {outcome.error}" for outcome in outcomes if outcome.error]


def cautions(outcomes: list[RunOutcome], faults_only: bool = False) -> list[str]:
    """List what a reader must know before believing the answer, or only what went wrong."""
    notes = []
    if failed := len(failures_of(outcomes)):
        notes.append(f"{failed} of {len(outcomes)} runs failed, and are left out of every figure.")
    if doubted := sum(
        any(not row["trusted"] for row in o.result["scores"]) for o in outcomes if o.result
    ):
        notes.append(
            f"In {doubted} of {len(outcomes)} runs a fit missed the sampler's checks (the column "
            "trusted of results.csv). Raise iter_sampling to be sure of them."
        )
    rows = (row for o in outcomes if o.result for row in o.result["scores"])
    if not faults_only and any(row["approximate"] for row in rows):
        notes.append(
            "Some fits are approximations, not NUTS (the column approximate), so that the study "
            "is quick. To use NUTS throughout, set method=nuts."
        )
    return notes


def portrait_sections(outcomes: Iterable[RunOutcome], when: str) -> Iterator[Section]:
    """Yield a section of pictures of the posterior for each run that has any."""
    portraits = [o for o in outcomes if o.result and o.result.get("portrait")]
    for number, outcome in enumerate(portraits, 1):
        assert outcome.result is not None
        parts: list[Part] = [f"From the first repeat, {when}."]
        for name, shown in outcome.result["portrait"].items():
            parts += [_PORTRAITS[name], Picture(f"{name}-{number}", getattr(drawing, name)(shown))]
        yield Section(f"The posterior: {outcome.run.about['model']}", parts)


def output_folder(out: str | os.PathLike[str] | None, tables: Iterable[str] = ()) -> Path | None:
    """Check the folder before the runs, and refuse it if the study would replace other files."""
    if out is None:
        return None
    names = ["report.html", *(f"{name}.csv" for name in ("results", "summary", *tables))]
    for name in names if Path(out).is_dir() else ():
        protect(Path(out, name), Kind.STUDY)
    return Path(out)


def write_study(study: Study, title: str, sections: list[Section], out: Path) -> None:
    """Write the tables, the figures and the report's page."""
    write_table(study.results, out / "results.csv", kind=Kind.STUDY)
    write_table(study.summary, out / "summary.csv", kind=Kind.STUDY)
    if study.failures:
        sections = [*sections, Section("Failed runs", list(study.failures))]
    for picture in (part for each in sections for part in each.parts if isinstance(part, Picture)):
        write_file(out / f"{picture.name}.png", rendered(picture.figure, "png"), Kind.STUDY)
    write_file(out / "report.html", page(title, study.answer.split("\n"), sections), Kind.STUDY)
