"""docs/architecture.md leads a reader by the real names."""

import ast
import re
from pathlib import Path

import scrapy

ROOT = Path(__file__).parents[2]


def defined_names(package):
    for path in package.rglob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef):
                yield node.name
                yield from (
                    f"{node.name}.{each.name}" for each in node.body if hasattr(each, "name")
                )


def test_every_class_and_method_that_it_names_exists():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([A-Z][a-z]\w*(?:\.\w+)?)`", text))
    assert "Admission.admit" in named
    not_ours = named - set(defined_names(ROOT / "scrapy_robots_ru"))
    assert not_ours - set(defined_names(Path(scrapy.__file__).parent)) == set()
