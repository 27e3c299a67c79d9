"""Lets MkDocs build the pages as they are written: with links that work in the repository."""

import re
from pathlib import Path

from mkdocs.structure.files import File


def on_config(config):
    config.mdx_configs["toc"]["slugify"] = _anchor


def on_files(files, config):
    """Add the pages at the top of the repository. The README becomes the home page."""
    root = Path(config.config_file_path).parent
    for path in root.glob("*.md"):
        files.append(File.generated(config, path.name, abs_src_path=str(path)))


def on_page_markdown(markdown, **_):
    """Point links into docs/ and out of it at the one folder that has all pages on the site."""
    return re.sub(r"\]\((docs|\.\.)/", "](", markdown)


def _anchor(heading, separator):
    """Make a heading's anchor as GitHub does. MkDocs would drop Cyrillic and join hyphens."""
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", separator)
