"""The JavaScript that has to run first wherever a site's code runs."""

from functools import cache
from importlib.resources import files

NAME = "_robotsSocket"


def _run(*parts: str) -> str:
    sources = (files(__package__).joinpath(f"{part}.js").read_text("utf-8") for part in parts)
    return ";".join(f"({source})({NAME!r})" for source in sources)


ROUTE = _run("route")


@cache
def first_script(only_documents: bool) -> str:
    """Its value tells whether it was the first of its kind there."""
    return _run("documents") if only_documents else _run("features", "sockets", "documents")
