"""The `stanal` command: arguments in, messages out."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from stanal.cli.commands import stanal
from stanal.errors import InputError, StanError
from stanal.messages import log, messages_shown


@messages_shown()
def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. Whatever a user can cause ends in one message, and no traceback."""
    if is_ours := arguments is None:  # the process
        # Searches for cycles, among the imports and again at exit, take a tenth of a short command.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack some characters
            sys.stdout.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = stanal.main(arguments, "stanal", standalone_mode=False, obj=is_ours)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        status = _fail("Stopped.", 128 + signal.SIGINT)
    except BrokenPipeError:  # as in `stanal predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except (InputError, StanError, OSError) as error:
        status = _fail(f"Error: {error}")
    except MemoryError:
        status = _fail("Error: out of memory. Use fewer labels or rows, or --model naive-bayes.")
    finally:
        signal.signal(signal.SIGTERM, previous)
    sys.exit(status or 0)


def _fail(message: str, status: int = 1) -> int:
    log.error(message)
    return status


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    log.warning(f"Warning: {message}")
