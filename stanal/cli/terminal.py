"""The screen and keyboard of `stanal label`."""

import codecs
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from stanal.labelling.session import Command, Question
from stanal.messages import printable

_KEY = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_ANYWHERE = {
    "\t": Command.SKIP,
    "\x1b[D": Command.UNDO,
    "\x1b": Command.QUIT,
    "\x04": Command.QUIT,
}
_LETTERS = {"s": Command.SKIP, "u": Command.UNDO, "q": Command.QUIT}


@contextmanager
def keyboard() -> Iterator[Iterator[str]]:
    """Keys as they are pressed, without echo."""
    if sys.platform == "win32":
        yield iter(click.getchar, "")
        return
    import termios
    import tty

    def keys() -> Iterator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while pressed := os.read(sys.stdin.fileno(), 1024):
            yield from (
                key.replace("\x1bO", "\x1b[") for key in _KEY.findall(decoder.decode(pressed))
            )

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)  # this drops what was typed before any text was shown
    try:
        yield keys()
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def class_keys(classes: Sequence[str]) -> dict[str, str]:
    """Initials if they tell the classes apart, and else digits. Empty if there are too many.

    Where a class starts as a number does, a digit is the key of that class alone.
    """
    initials = [name[0].lower() for name in classes]
    if len(classes) > 10:
        return {}
    if any(name[0] in "+-0123456789" for name in classes):
        letters = iter("abcdefghij")
        return {name if name in set("0123456789") else next(letters): name for name in classes}
    distinct = len(set(initials) - set(_LETTERS)) == len(classes) and "".join(initials).isascii()
    return dict(zip(initials if distinct else "1234567890", classes, strict=False))


def matching(typed: str, likeliest: Sequence[str]) -> list[str]:
    """The classes that hold every word typed. One that is typed in full comes first."""
    words = typed.casefold().split()
    found = [name for name in likeliest if all(word in name.casefold() for word in words)]
    return sorted(found, key=lambda name: name.casefold() != typed.casefold().strip())


def ask(question: Question, classes: Sequence[str], keys: Iterator[str]) -> str | Command:
    width = min(shutil.get_terminal_size().columns or 80, 100) - 1
    lines = printable(question.text.replace("\r\n", "\n").expandtabs()).split("\n")
    click.secho(f"\n{_one_line(question.heading)}", bold=True)
    click.echo("\n".join(textwrap.fill(line, width) for line in lines))
    choices = class_keys(classes)
    answer = _by_key(choices, keys) if choices else _by_search(question.likeliest, keys, width)
    _show(f"> {_one_line(answer) if isinstance(answer, str) else answer.name.lower()}\n")
    return answer


def _by_key(choices: dict[str, str], keys: Iterator[str]) -> str | Command:
    menu = "  ".join(f"[{key}] {name}" for key, name in choices.items())
    click.echo(_one_line(f"{menu}    [s] skip  [u] undo  [q] quit"))
    _show("? ")
    known: dict[str, str | Command] = {**_ANYWHERE, **_LETTERS, **choices}
    for key in keys:
        if answer := known.get(key) or known.get(key.lower()):
            return answer
    return Command.QUIT


def _by_search(likeliest: list[str], keys: Iterator[str], width: int) -> str | Command:
    click.echo(
        "Type to search  [Up/Down] move  [Enter] choose  [Tab] skip  [Left] undo  [Esc] quit"
    )
    typed, place = "", 0
    while True:
        found = matching(typed, likeliest)
        shown = [f"[{found[place]}]", *found[place + 1 : place + 9]] if found else ["(no match)"]
        _show(_one_line(f"? {typed}  {'  '.join(shown)}")[:width])
        key = next(keys, "\x04")
        if key in _ANYWHERE:
            return _ANYWHERE[key]
        if key in ("\r", "\n") and found:
            return found[place]
        if key in ("\x1b[A", "\x1b[B"):
            place = (place + (1 if key == "\x1b[B" else -1)) % max(len(found), 1)
        elif key in ("\x7f", "\b"):
            typed, place = typed[:-1], 0
        elif key.isprintable():
            typed, place = typed + key, 0


def _show(line: str) -> None:
    """In place of the line that the cursor is on."""
    click.echo(f"\r\x1b[K{line}", nl=False)


def _one_line(text: str) -> str:
    return printable(text.replace("\n", " "))
