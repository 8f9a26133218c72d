"""Refuse an output that would replace someone's work, before any work is done."""

from collections.abc import Iterable
from pathlib import Path

from stanal.errors import InputError
from stanal.files.atomic import check_writable
from stanal.files.spans import ID
from stanal.files.tables import TABLES, UNREAD, Table, read_table
from stanal.files.tagged import CHECK, is_untouched, read_tagged
from stanal.files.text import extension, read_bytes

# The columns that stanal fills in a batch, in predictions and in scores.
_OURS = [
    {"id", "stanal_id", "domain", "text", "suggestion", "probability", "gibbs_error", "role"},
    {"id", "prediction", "gibbs_error", "p_"},
    {"domain", "metric", "value", "low", "high", "n", "beats_rival"},
    {"data", "predictions"},
]
_SIGNS = {"role", "prediction", "metric", "data"}  # each kind has one of these


def protect(out: Path | None, inputs: Iterable[Path]) -> None:
    if out is None:
        return
    check_writable(out)
    if not out.is_file() or not out.stat().st_size:
        return
    protect_inputs(out, inputs)
    if _is_someones_work(out):
        raise InputError(
            f"--out {out} holds labels or other data that stanal did not write, which would be "
            "lost. Choose another name, or delete it first."
        )


def protect_inputs(out: Path, inputs: Iterable[Path]) -> None:
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"--out {out} is one of the input files. Choose another name.")


def protect_tags(out: Path | None) -> None:
    """Older predictions are kept too: they look like anyone's tags, and may have been corrected."""
    if out is None or not out.is_file():
        return
    content = read_bytes(out).replace(b"\0", b"")
    is_batch = any(mark.encode() in content for mark in (f"# {CHECK} =", ID))
    try:
        worked_on = any(s.tags and not is_untouched(s) for s in read_tagged(out))
    except InputError:  # a batch that was mangled while it was corrected is still someone's work
        worked_on = is_batch
    if b'"annotations"' in content and is_batch:  # it was checked, even if nothing was changed
        worked_on = True
    if worked_on:
        raise InputError(
            f"--out {out} holds tags, which would be lost. Choose another name, or delete it first."
        )


def _is_someones_work(path: Path) -> bool:
    kind = extension(path)
    if kind not in (*TABLES, ".txt", ""):
        return kind in UNREAD
    if kind != ".xlsx" and b"# id = " in read_bytes(path)[:1000]:  # tags have a check of their own
        return False
    try:
        table = read_table(path, ("label", *_SIGNS), quiet=True)
    except InputError:  # a table that was mangled while it was filled in is still someone's work
        return kind in TABLES
    filled = _filled_columns(table)
    if kind not in TABLES:
        return "label" in filled
    if "label" not in filled and len(table.cells.columns) < 2:
        return False
    return bool(filled) and not (filled & _SIGNS and any(filled <= ours for ours in _OURS))


def _filled_columns(table: Table) -> set[str]:
    names = [name.lower() for name, cells in table.cells.items() if cells.str.strip().any()]
    return {"p_" if name.startswith("p_") else name for name in names}
