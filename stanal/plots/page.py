"""A report as one HTML page that needs no other file. Users' text in it stays text."""

import base64
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pandas as pd

from stanal.messages import printable
from stanal.plots.drawing import rendered

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1b1b; background: #fff; max-width: 62em;
  margin: 2em auto; padding: 0 1em; overflow-wrap: break-word; }
h2 { margin-top: 1.8em; }
.answer { background: #eef4fb; border-left: 4px solid #1f63a8; padding: 0.1em 1em; }
.wide { overflow-x: auto; margin: 1em 0; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25em 0.8em; border-bottom: 1px solid #ddd; text-align: left; }
td { white-space: nowrap; }
img { max-width: 100%; }
blockquote { margin: 0.5em 0; padding: 0 1em; border-left: 3px solid #ddd; color: #444; }
summary { cursor: pointer; color: #1f63a8; }
"""


class Picture(NamedTuple):
    name: str  # for those who cannot see it, and of its file if it gets one
    figure: "Figure"


class Quotations(NamedTuple):
    title: str
    texts: list[str]


class Folded(NamedTuple):
    """A long table, which shows when its title is clicked."""

    title: str
    table: pd.DataFrame


Part: TypeAlias = str | pd.DataFrame | Picture | Quotations | Folded


class Section(NamedTuple):
    title: str
    parts: list[Part]


def page(title: str, answer: Iterable[str], sections: Iterable[Section]) -> bytes:
    """Lay out a title, the paragraphs of the answer in a box, and the sections."""
    body = "".join(
        f"<h2>{_text(section.title)}</h2>\n{''.join(map(_part, section.parts))}"
        for section in sections
    )
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{_text(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n"
        f'<h1>{_text(title)}</h1>\n<div class="answer">\n{"".join(map(_part, answer))}</div>\n'
        f"{body}</body>\n</html>\n"
    ).encode()


def _part(part: Part) -> str:
    match part:
        case str():
            return f"<p>{_text(part)}</p>\n"
        case Quotations(title, texts):
            quoted = (f'<blockquote dir="auto">{_text(text)}</blockquote>\n' for text in texts)
            return f"<h3>{_text(title)}</h3>\n{''.join(quoted)}"
        case Folded(title, table):
            return f"<details><summary>{_text(title)}</summary>\n{_part(table)}</details>\n"
        case Picture(name, figure):
            # In SVG the words stay text, so a browser shows scripts that Matplotlib's font lacks.
            source = (
                f"data:image/svg+xml;base64,{base64.b64encode(rendered(figure, 'svg')).decode()}"
            )
            return f'<p><img alt="Figure: {_text(name)}" src="{source}"></p>\n'
    table = part.fillna("").map(printable).rename(columns=printable)
    return f'<div class="wide">{table.to_html(index=False, border=0, escape=True)}</div>\n'


def _text(value: object) -> str:
    return escape(printable(value))
