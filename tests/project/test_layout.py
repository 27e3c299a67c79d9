"""The rules of the layout of tests/."""

import ast
from importlib.util import resolve_name

from tests.support.shared import ROOT

TESTS = ROOT / "tests"
WITHOUT_A_TWIN = {"project", "released", "simulation", "support"}


def imported_by(path):
    """The dotted name of each thing that a module imports."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_nothing_imports_a_test_module():
    found = [
        f"{path.relative_to(ROOT)} imports {name}"
        for folder in (TESTS, ROOT / "benchmarks")
        for path in folder.rglob("*.py")
        for name in imported_by(path)
        if name.startswith("tests.") and ".test_" in name
    ]
    assert found == [], "move what is shared to tests/support"


def test_tests_mirror_the_package():
    def has_twin(folder):
        twin = ROOT / "scrapy_robots_ru" / folder
        return folder.name and (twin.is_dir() or twin.with_suffix(".py").is_file())

    modules = [path.relative_to(TESTS) for path in TESTS.rglob("test_*.py")]
    mirrored = [path for path in modules if path.parts[0] not in WITHOUT_A_TWIN]
    assert mirrored
    assert [path for path in mirrored if not has_twin(path.parent)] == []
