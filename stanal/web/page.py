"""The labelling page as one document, and the job and its rows as its script reads them.

The types of what goes to the script and comes back are in static/types.js.
"""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import NamedTuple

from stanal.arrays import Json
from stanal.data.labels import members
from stanal.formats.cells import as_text
from stanal.formats.output import emit
from stanal.formats.splitting import token_offsets
from stanal.formats.stamp import STAMP, digest
from stanal.labelling.log import Label, Role
from stanal.project.batches import Batch, Format
from stanal.project.options import Source
from stanal.project.pool import Pool
from stanal.project.tag_formats import entity_types, offer_of
from stanal.tags import spans

_IMPORT = re.compile(r'^import [^;]+ from "\./(\w+\.js)";\n', re.MULTILINE)


class Page(NamedTuple):
    content: bytes
    policy: str  # the content security policy, which the page also holds itself


def page(job: Json, is_served: bool) -> Page:
    """Write the page. Only its own script and style can run, and it can reach only its server."""
    script, style = "".join(_modules("main.js").values()), _static("page.css")
    rules = {
        "default-src": "'none'",
        "script-src": _hash(script),
        "style-src": _hash(style),
        "connect-src": "'self'" if is_served else "'none'",
        "img-src": "data:",
        "base-uri": "'none'",
        "form-action": "'none'",
        "require-trusted-types-for": "'script'",
    }
    policy = "; ".join(f"{name} {value}" for name, value in rules.items())
    data = json.dumps(job, separators=(",", ":")).replace("<", "\\u003c")
    text = Template(_static("page.html")).substitute(
        policy=policy, style=style, job=data, script=script
    )
    return Page(text.encode(), policy)


def job_json(source: Source, pool: Pool, classes: Sequence[str], team: Sequence[str]) -> Json:
    """Say what is to be labelled, with what, and by whom."""
    kind = "spans" if pool.sentences is not None else "set" if source.multi_label else "class"
    title = ", ".join(path.name for path in source.data[:3])
    return {"title": title, "kind": kind, "classes": classes_json(source, classes), "team": team}


def classes_json(source: Source, classes: Sequence[str]) -> list[Json]:
    """List the classes with their definitions. Those that were declared keep their order."""
    names = dict.fromkeys([*(name for name in source.classes if name in classes), *classes])
    definitions = source.definitions
    return [{"name": name, "definition": definitions.get(name, "")} for name in names]


def item_json(
    pool: Pool, row: int, key: str, suggestion: Label | None = None, ranked: Sequence[str] = ()
) -> Json:
    """Give what the page shows of a row. Nothing in it says why the row is asked about."""
    item: Json = {
        "key": key,
        "text": text_of(pool, row),
        "about": " / ".join(pool.domains.iloc[row]),
    }
    item |= {"suggestion": label_json(suggestion), "ranked": ranked}
    if pool.sentences is None:
        return item
    return item | {"tokens": token_offsets(pool.sentences[row].tokens, item["text"])}


def text_of(pool: Pool, row: int) -> str:
    """Give a row's text as it was written."""
    return pool.texts[row] if pool.sentences is None else pool.sentences[row].text


def label_json(label: Label | None) -> list[Json] | None:
    """Write a label as a list of marks: each a class, with its tokens if it is a span."""
    if isinstance(label, list):
        return [{"name": kind, "start": start, "stop": stop} for start, stop, kind in spans(label)]
    return None if label is None else [{"name": name} for name in sorted(members(label))]


def _modules(name: str) -> dict[str, str]:
    """Give a module after all that it imports, to run as one script, as a lone file needs.

    So no two modules may have the same name at their top level.
    """
    source, modules = _static(name), dict[str, str]()
    for imported in _IMPORT.findall(source):
        modules |= _modules(imported)
    return modules | {name: _IMPORT.sub("", source)}


def _static(name: str) -> str:
    return (resources.files("stanal.web") / "static" / name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


# ------------------------------------------------------------------------------------------------
# A batch as a page that needs no server. It holds the label file that it will fill in.


def _write(batch: Batch, path: Path | None, source: Source) -> None:
    if not (path and batch.stamps):
        return
    pool, records = batch.rows, _records(batch, source)
    classes = pool.classes if pool.sentences is None else entity_types(pool)
    team = [name for name, out in zip(source.team, source.outputs, strict=False) if out == path]
    items = [_item(batch, row) for row in range(len(records)) if not batch.settled[row]]
    name = path.stem.removesuffix(f"-{team[0]}" if team else "")
    held = {
        "name": name,
        "items": items,
        "records": records,
        "coderColumn": source.coder or "coder",
    }
    job = job_json(source, pool, classes, team) | {"id": digest([name, repr(records)], 16)}
    emit(page(job | {"batch": held}, is_served=False).content, path)


def _item(batch: Batch, row: int) -> Json:
    role, suggestions = batch.stamps[row].role, batch.suggestions
    if role == Role.QUERY and suggestions is not None:
        return item_json(batch.rows, row, str(row), suggestions.label(row), suggestions.ranked(row))
    item = item_json(batch.rows, row, str(row))
    is_shown = role == Role.REVIEW and not batch.is_blind and batch.rows.sentences is None
    return item | ({"earlier": f"Earlier: {batch.earlier[row]}"} if is_shown else {})


def _records(batch: Batch, source: Source) -> list[Json]:
    """Give each row of the label file, as it is before anyone has answered."""
    pool, stamps = batch.rows, [{STAMP: str(stamp)} for stamp in batch.stamps]
    if pool.sentences is not None:
        return [offer_of(pool, row, None, stamp).fields() for row, stamp in enumerate(stamps)]
    rows = pool.described().map(as_text).to_dict("records")
    blanks = dict.fromkeys(["label", source.coder or "coder", "note"], "")
    return [row | blanks | stamp for row, stamp in zip(rows, stamps, strict=True)]


_NEXT = "Open it in a browser, or send it to a colleague. Label its texts, save the labels"
FORMAT = Format(_write, lambda *_: None, _NEXT)
