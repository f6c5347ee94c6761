"""Code that several test modules share belongs in tests/helpers/."""

import ast
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]


def iter_imported_names(path):
    """Yield the dotted name of each module or member that the Python file `path` imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module or ''}.{alias.name}" for alias in node.names)


def test_no_module_imports_a_test_module():
    test_module_names = {path.stem for path in TESTS_DIRECTORY.rglob("test_*.py")}
    violations = [
        f"{path.relative_to(TESTS_DIRECTORY)} imports {name}"
        for path in TESTS_DIRECTORY.rglob("*.py")
        for name in iter_imported_names(path)
        if test_module_names.intersection(name.split("."))
    ]
    assert violations == []
