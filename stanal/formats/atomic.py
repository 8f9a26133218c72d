"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stanal.errors import InputError


def check_writable(path: Path) -> None:
    """Fail now rather than after the work is done."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied. Choose another place.")


def write_bytes(
    path: Path, content: bytes, last_check: Callable[[], None] = lambda: None, private: bool = False
) -> None:
    """A file keeps the mode of the one that it replaces. A `private` one is its owner's alone."""
    check_writable(path)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            path.write_bytes(content)
            return
        with _replacing(path.resolve(), private) as draft, draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            last_check()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Nothing was changed. Free some disk space, "
            "close the file if another program has it open, or choose another place."
        ) from error


@contextmanager
def _replacing(path: Path, private: bool) -> Iterator[Path]:
    draft = path.with_name(f".stanal-{secrets.token_hex(4)}.part")
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        if path.exists() and not private:
            shutil.copymode(path, draft)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
