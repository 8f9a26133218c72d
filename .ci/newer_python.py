"""Make an environment with Python 3.12 or newer: from this Python, or else from conda-forge."""

import asyncio
import sys
import tempfile
import venv
from pathlib import Path

import rattler


async def install(prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        ["python=3.13", "pip"],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


prefix = Path(sys.argv[1]).absolute()
if sys.version_info >= (3, 12):
    venv.create(prefix, with_pip=True)
else:
    with tempfile.TemporaryDirectory() as cache:
        asyncio.run(install(prefix, Path(cache)))
