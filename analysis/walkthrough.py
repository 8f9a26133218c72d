"""The notebook and the pictures of docs/walkthrough.md."""

import json
import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/walkthrough.md"
PICTURES = {
    "prior_check": "prior-check",
    "trace": "trace",
    "learned": "prior",
    "posterior_check": "posterior-check",
    "words": "own-words",
}


def notebook() -> dict:
    """The page's text and code. Its pictures come when it is run."""
    text = re.sub(r"^!\[.*\n\n", "", PAGE.read_text("utf-8"), flags=re.MULTILINE)
    cells = []
    for number, part in enumerate(re.split(r"^```(?:python)?\n", text, flags=re.MULTILINE)):
        code = {"cell_type": "code", "execution_count": None, "outputs": []}
        kind = code if number % 2 else {"cell_type": "markdown"}
        source = part.strip().splitlines(keepends=True)
        cells += [kind | {"id": f"cell-{number}", "metadata": {}, "source": source}] * bool(source)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}


if __name__ == "__main__":
    made, names = notebook(), {}
    PAGE.with_suffix(".ipynb").write_text(json.dumps(made, indent=1) + "\n", "utf-8")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(ROOT / "examples", "examples")
        for cell in made["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
    for name, file in PICTURES.items():
        figure = np.ravel(names[name])[0].figure
        figure.set_layout_engine("constrained")
        figure.savefig(ROOT / f"docs/pictures/{file}.png", dpi=80)
