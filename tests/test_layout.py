"""ruff refuses private attributes, but lets a package import its own private names."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def private_imports(source):
    return [
        f"{node.module}.{alias.name}"
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("stanal"))
        for alias in node.names
        if alias.name.startswith("_") and not alias.name.endswith("__")
    ]


def test_no_module_imports_a_private_name_of_another():
    assert private_imports("from stanal.tags import _TAG, parse") == ["stanal.tags._TAG"]
    for path in [*ROOT.glob("stanal/**/*.py"), *ROOT.glob("analysis/**/*.py")]:
        assert not private_imports(path.read_text("utf-8")), path
