"""The screen and keyboard of `stanal label`."""

import asyncio
import shutil
import signal
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.keys import Keys

from stanal.labelling.session import Command, Question
from stanal.messages import printable

_ANYWHERE: dict[str, Command] = {
    Keys.Tab: Command.SKIP,
    Keys.Left: Command.UNDO,
    Keys.Escape: Command.QUIT,
    Keys.ControlD: Command.QUIT,
}
_LETTERS = {"s": Command.SKIP, "u": Command.UNDO, "q": Command.QUIT}


@contextmanager
def keyboard() -> Iterator[Iterator[str]]:
    """Keys as they are pressed, without echo: a character, or one of prompt_toolkit's Keys."""
    terminal = create_input()
    with terminal.raw_mode():
        _discard(terminal)  # what was typed before any text was shown answers nothing
        yield _keys(terminal)
        _discard(terminal)  # and what was typed after the last is not for the shell


def _discard(terminal: Input) -> None:
    while terminal.read_keys() or terminal.flush_keys():
        pass


def _keys(terminal: Input) -> Iterator[str]:
    async def wait() -> None:
        ready = asyncio.Event()
        with terminal.attach(ready.set):
            await ready.wait()

    while not terminal.closed:
        asyncio.run(wait())
        keys = [press.key for press in (*terminal.read_keys(), *terminal.flush_keys())]
        if Keys.Escape in keys[:-1]:  # not Esc, but the start of a key such as Alt and Left
            del keys[keys.index(Keys.Escape) :]
        for key in keys:
            if key == Keys.ControlC:
                raise KeyboardInterrupt
            if key == Keys.ControlZ and hasattr(signal, "SIGTSTP"):
                with terminal.cooked_mode():
                    signal.raise_signal(signal.SIGTSTP)
            yield key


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
        key = next(keys, Keys.ControlD)
        if key in _ANYWHERE:
            return _ANYWHERE[key]
        if key in (Keys.Enter, Keys.ControlJ) and found:
            return found[place]
        if key in (Keys.Up, Keys.Down):
            place = (place + (1 if key == Keys.Down else -1)) % max(len(found), 1)
        elif key == Keys.Backspace:
            typed, place = typed[:-1], 0
        elif len(key) == 1 and key.isprintable():
            typed, place = typed + key, 0


def _show(line: str) -> None:
    """In place of the line that the cursor is on."""
    click.echo(f"\r\x1b[K{line}", nl=False)


def _one_line(text: str) -> str:
    return printable(text.replace("\n", " "))
