"""A script that outlives its parent by a moment, to clear up after it even if it was killed.

It reads the paths of scratch folders from standard input, which ends when the parent does.
"""

import json
import os
import shutil
import sys
from contextlib import suppress


def end_processes(name: str, parent: int | None = None) -> None:
    """End the processes whose command has `name` in it. `parent` limits the search."""
    import psutil

    for process in psutil.Process(parent).children(True) if parent else psutil.process_iter():
        with suppress(psutil.Error):
            if any(name in word for word in process.cmdline()):
                process.suspend()  # so that it starts no more
                for member in (*process.children(recursive=True), process):
                    with suppress(psutil.Error):
                        member.kill()


if __name__ == "__main__":
    for folder in filter(os.path.exists, [json.loads(line) for line in sys.stdin]):
        end_processes(os.path.basename(folder))
        shutil.rmtree(folder, ignore_errors=True)
