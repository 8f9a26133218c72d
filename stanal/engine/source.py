"""A Stan program as one text, and what stanc says of it."""

import hashlib
import json
import os
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bs4 import UnicodeDammit

from stanal.arrays import Json
from stanal.engine.toolchain import find_toolchain
from stanal.errors import InputError, unreadable

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the programs inside the package; a checkout has them beside it.
SOURCES = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"
# Comments and strings are matched too, so that an `#include` inside one is left as it is.
_INCLUDE = re.compile(r'//.*|/\*[\s\S]*?\*/|".*?"|#include[ \t]+(?:["<](.+?)[">]|(\S+))')
_HEADER = re.compile(r"^\s*// C\+\+ header:\s+(\S+)", re.MULTILINE)


class StanSource(NamedTuple):
    """The text of a program, with the files that it includes filled in."""

    name: str  # of the file, in characters that make and stanc can take
    code: str  # with each `#include` replaced by its file
    header: str | None  # the C++ that a comment `// C++ header: FILE` names

    @classmethod
    def read(cls, file: str | os.PathLike[str]) -> "StanSource":
        """Read a program. A path like reference/logistic.stan is ours, unless the user has it."""
        if not isinstance(file, str | os.PathLike) or "\n" in str(file):
            raise InputError("Give the path of a .stan file. Write a program's text to one first.")
        path = Path(file).expanduser()
        if len(path.parts) > 1 and not path.exists() and (SOURCES / path).is_file():
            path = SOURCES / path
        code = _with_includes(path, ())
        header = _HEADER.search(code)
        name = re.sub(r"\W", "_", path.stem, flags=re.ASCII)
        return cls(name, code, header and _text(_find(header[1], path)))

    @property
    def digest(self) -> str:
        """A hash of its text, whatever line ends that was saved with."""
        return hashlib.sha256(
            "\n".join(f"{self.code}{self.header}".splitlines()).encode()
        ).hexdigest()

    def __repr__(self) -> str:
        return repr(f"{self.name}.stan")

    @cache  # noqa: B019  (a few short texts)
    def declarations(self) -> Json:
        """List its variables by block, as `stanc --info` does, or name a mistake in it."""
        stanc = find_toolchain().cmdstan / "bin" / "stanc"
        options = [
            f"--filename-in-msg={self.name}.stan",
            *["--allow-undefined"] * bool(self.header),
        ]
        answer = subprocess.run(
            [stanc, "--info", *options, "-"], input=self.code.encode(), capture_output=True
        )
        if answer.returncode:
            said = answer.stderr.decode(errors="replace").strip()
            raise InputError(
                f"{self.name}.stan is not valid Stan. Mend it where stanc says:\n{said}"
            )
        return json.loads(answer.stdout)


def _with_includes(path: Path, outer: tuple[Path, ...]) -> str:
    if path.resolve() in outer:
        raise InputError(f"{path} includes itself. Remove that #include.")

    def replaced(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return _with_includes(_find(name, path), (*outer, path.resolve())) if name else match[0]

    return _INCLUDE.sub(replaced, _text(path))


def _find(name: str, named_in: Path) -> Path:
    for folder in (named_in.parent, SOURCES):
        if (folder / name).is_file():
            return folder / name
    raise InputError(
        f"{named_in} includes {name}, which is neither beside it nor in {SOURCES}. Check the name."
    )


def _text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    return UnicodeDammit(content, user_encodings=["utf-8", "latin-1"]).unicode_markup or ""
