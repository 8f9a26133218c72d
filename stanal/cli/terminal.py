"""The screen and keyboard of `stanal label`."""

import asyncio
import shutil
import signal
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple

import click
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.keys import Keys

from stanal.errors import InputError
from stanal.formats.cells import NO_CLASS, label_cell
from stanal.labelling.live import LiveSession
from stanal.labelling.log import Label
from stanal.messages import log, printable
from stanal.project.pool import Pool

Command = Enum("Command", ["SKIP", "UNDO", "QUIT"])
_ANYWHERE: dict[str, Command] = {
    Keys.Tab: Command.SKIP,
    Keys.Left: Command.UNDO,
    Keys.Escape: Command.QUIT,
    Keys.ControlD: Command.QUIT,
}
_LETTERS = {"s": Command.SKIP, "u": Command.UNDO, "q": Command.QUIT}
_ENTER = (Keys.Enter, Keys.ControlJ)


class Menu(NamedTuple):
    """The classes on offer, with the key of each."""

    classes: Sequence[str]
    definitions: Mapping[str, str]  # of those that have one
    several: bool  # whether a text may have any number of them


class Screen(NamedTuple):
    """What the terminal shows of one item."""

    heading: str
    text: str
    likeliest: list[str]  # every class, the most probable first


def run_session(session: LiveSession, pool: Pool, menu: Menu) -> None:
    """Ask and record until the user quits, or nothing is left."""
    with keyboard() as keys:
        told = None
        while question := session.next():
            if (refit_error := session.lookahead.refit_error) and refit_error != told:
                log.warning(f"Warning: the model could not be refitted. {refit_error}")
                told = refit_error
            row, count = question.row, session.labelled
            heading = " | ".join([f"{count} labelled", pool.ids[row], *pool.domains.iloc[row]])
            ranked = [*dict.fromkeys([*question.ranked, *pool.classes])]
            if (
                answer := ask(Screen(heading, pool.texts[row], ranked), menu, keys)
            ) is Command.QUIT:
                return
            try:
                if answer is not Command.UNDO:
                    session.answer(row, None if isinstance(answer, Command) else answer)
                elif not session.undo():
                    log.info("Nothing to undo. Labels from earlier can be mended in their file.")
            except InputError as error:  # as on a full disk: the same row is asked about again
                log.error(f"Error: that was not saved. {error}")
        log.info("Nothing is left to label.")


@contextmanager
def keyboard() -> Iterator[Iterator[str]]:
    """Give keys as they are pressed, without echo: a character, or one of prompt_toolkit's Keys."""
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
    """Give each class a key: its initial if those differ, or else a digit. Too many get none.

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
    """Give the classes that hold every word typed. One that is typed in full comes first."""
    words = typed.casefold().split()
    hits = [name for name in likeliest if all(word in name.casefold() for word in words)]
    return sorted(hits, key=lambda name: name.casefold() != typed.casefold().strip())


def ask(question: Screen, menu: Menu, keys: Iterator[str]) -> Label | Command:
    """Show a question, and wait for a label or a command."""
    width = min(shutil.get_terminal_size().columns or 80, 100) - 1
    lines = printable(question.text.replace("\r\n", "\n").expandtabs()).split("\n")
    click.secho(f"\n{_one_line(question.heading)}", bold=True)
    click.echo("\n".join(textwrap.fill(line, width) for line in lines))
    if choices := class_keys(menu.classes):
        answer = _by_key(choices, menu, keys, width)
    else:
        answer = _by_search(question.likeliest, menu, keys, width)
    shown = answer.name.lower() if isinstance(answer, Command) else label_cell(answer)
    _show(f"> {_one_line(shown)}\n")
    return answer


def _by_key(
    choices: dict[str, str], menu: Menu, keys: Iterator[str], width: int
) -> Label | Command:
    for name in filter(menu.definitions.get, choices.values()):
        _define(name, menu, width)
    offers = "  ".join(f"[{key}] {name}" for key, name in choices.items())
    finish = f"[Enter] done  [{NO_CLASS}] none  " if menu.several else ""
    click.echo(_one_line(f"{offers}    {finish}[s] skip  [u] undo  [q] quit"))
    _show("? ")
    known: dict[str, str | Command] = {**_ANYWHERE, **_LETTERS, **choices}
    ticked: frozenset[str] = frozenset()
    for key in keys:
        answer = known.get(key) or known.get(key.lower())
        if menu.several and isinstance(answer, str):
            ticked ^= {answer}
            _show(_one_line(f"? {', '.join(sorted(ticked))}")[:width])
        elif answer:
            return answer
        elif menu.several and key == NO_CLASS:
            return frozenset()
        elif ticked and key in _ENTER:
            return ticked
    return Command.QUIT


def _by_search(
    likeliest: list[str], menu: Menu, keys: Iterator[str], width: int
) -> Label | Command:
    choose = f"[Right] tick  [Enter] done  [{NO_CLASS}] none" if menu.several else "[Enter] choose"
    define = "  [?] define" if menu.definitions else ""
    click.echo(
        f"Type to search  [Up/Down] move  {choose}{define}  [Tab] skip  [Left] undo  [Esc] quit"
    )
    typed, place = "", 0
    ticked: frozenset[str] = frozenset()
    while True:
        hits = matching(typed, likeliest)
        shown = [f"[{hits[place]}]", *hits[place + 1 : place + 9]] if hits else ["(no match)"]
        before = "".join(f"{name}, " for name in sorted(ticked))[-width // 2 :]
        _show(_one_line(f"? {before}{typed}  {'  '.join(shown)}")[:width])
        key = next(keys, Keys.ControlD)
        if key in _ANYWHERE:
            return _ANYWHERE[key]
        if key in _ENTER and hits and not menu.several:
            return hits[place]
        if menu.several and key == NO_CLASS and not typed:
            return frozenset()
        if menu.several and hits and (key == Keys.Right or (key in _ENTER and (typed or place))):
            ticked, typed, place = ticked ^ {hits[place]}, "", 0
        elif key in _ENTER and ticked and not typed:
            return ticked
        elif key == "?" and hits and menu.definitions:
            _show("")
            _define(hits[place], menu, width)
        elif key in (Keys.Up, Keys.Down):
            place = (place + (1 if key == Keys.Down else -1)) % max(len(hits), 1)
        elif key == Keys.Backspace:
            typed, place = typed[:-1], 0
        elif len(key) == 1 and key.isprintable():
            typed, place = typed + key, 0


def _define(name: str, menu: Menu, width: int) -> None:
    line = _one_line(f"{name}: {menu.definitions.get(name, '(no definition)')}")
    click.secho(textwrap.fill(line, width, initial_indent="  ", subsequent_indent="    "), dim=True)


def _show(line: str) -> None:
    """Write a line in place of the one that the cursor is on."""
    click.echo(f"\r\x1b[K{line}", nl=False)


def _one_line(text: str) -> str:
    return printable(text.replace("\n", " "))
