"""Find CmdStan and its compiler, installing conda-forge's build if there is none."""

import asyncio
import os
import re
import shutil
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import cmdstanpy

from stanal.engine.locks import locked
from stanal.errors import StanError
from stanal.folders import cache_folder
from stanal.messages import bars_wanted, log

OLDEST = (2, 37)
INSTALLED = "2.39"
_OWN_CMDSTAN = "or install CmdStan yourself and set CMDSTAN to its folder"


class Toolchain(NamedTuple):
    cmdstan: Path
    version: str
    make: str
    compiler: str | None  # None leaves the choice to CmdStan's makefiles


def find_toolchain() -> Toolchain:
    """Take $CMDSTAN, then cmdstanpy's own install, then ours, which is made on first use."""
    prefix = cache_folder() / f"cmdstan-{INSTALLED}"
    ours = prefix / ("Library/bin/cmdstan" if os.name == "nt" else "bin/cmdstan")
    chosen = os.environ.get("CMDSTAN")
    if chosen and Path(chosen) != ours:
        return _describe(Path(chosen).expanduser().absolute())
    for folder in sorted(Path("~/.cmdstan").expanduser().glob("cmdstan-*"), reverse=True):
        with suppress(StanError):
            return _describe(folder)
    if not _is_whole(prefix, ours):
        with locked(prefix, "installing CmdStan"):
            if not _is_whole(prefix, ours):
                _install(prefix)
    return _describe(ours)


def activate(toolchain: Toolchain) -> None:
    """Tell cmdstanpy where CmdStan is, so that `stanfit_.summary()` and its like work."""
    cmdstanpy.set_cmdstan_path(str(toolchain.cmdstan))


def _is_whole(prefix: Path, cmdstan: Path) -> bool:
    return (prefix / "complete").exists() and any(cmdstan.glob("bin/stanc*"))


def _describe(cmdstan: Path) -> Toolchain:
    cure = "Point CMDSTAN to a built CmdStan 2.37 or newer, or unset it and stanal installs one."
    found = None
    with suppress(OSError):
        found = re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\S*", (cmdstan / "makefile").read_text())
    if not found or not any(cmdstan.glob("bin/stanc*")):
        raise StanError(f"{cmdstan} does not hold a built CmdStan. {cure}")
    version = found[0].split()[-1]
    if (int(found[1]), int(found[2])) < OLDEST:
        raise StanError(f"CmdStan {version} in {cmdstan} is too old. {cure}")
    # A conda build lies beside its own make and compiler, which need no activation.
    tools = cmdstan.parent
    compilers = [*tools.glob("*-conda-linux-gnu-c++"), *tools.glob("*-apple-darwin*-clang++")]
    if compilers and (tools / "make").exists():
        return Toolchain(cmdstan, version, str(tools / "make"), str(compilers[0]))
    return Toolchain(cmdstan, version, os.environ.get("MAKE") or "make", None)


def _install(prefix: Path) -> None:
    if os.environ.get("STANAL_INSTALL") == "0":
        raise StanError(
            f"CmdStan was not found, and STANAL_INSTALL=0 forbids installing it. "
            f"Unset STANAL_INSTALL, {_OWN_CMDSTAN}."
        )
    log.info(
        f"Installing CmdStan {INSTALLED} and a C++ compiler from conda-forge into {prefix} "
        "(once: about 210 MB to download, 1 GB on disk). "
        "STANAL_CACHE moves it; STANAL_INSTALL=0 forbids it."
    )
    downloads = prefix.with_name("downloads")
    for leftover in (prefix, downloads):  # the prefix cannot be moved, so it is made in place
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        _run(_fetch(prefix, downloads, bars_wanted()))
    except Exception as error:  # rattler's exceptions have no common base
        raise StanError(
            f"Could not install CmdStan from conda-forge ({error}). Check the network and the "
            f"free disk space and try again, {_OWN_CMDSTAN}."
        ) from error
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    _escape_spaces(prefix)
    (prefix / "complete").touch()


def _escape_spaces(prefix: Path) -> None:
    """conda writes the prefix into the compiler's link command as it is."""
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        specs.write_bytes(
            specs.read_bytes().replace(bytes(prefix), bytes(prefix).replace(b" ", rb"\ "))
        )


def _run(work: Coroutine[object, object, None]) -> None:
    """In a thread, since a notebook's own thread has a loop already. Ctrl-C cancels it."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as worker:
        task = loop.create_task(work)
        try:
            worker.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


async def _fetch(prefix: Path, downloads: Path, progress: bool) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"cmdstan={INSTALLED}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=progress)
