"""What a response's tags and headers say of the use that it is fetched for."""

from collections.abc import Collection, Iterable

from . import tdmrep
from .page import Source, directives_in
from .usage import preferences, refuses

SIGNAL_HEADERS = ("Content-Usage", "Content-Signal")

_AI = {"ai-train", "ai-input"}
_REFUSED = {"noai": _AI, "noml": _AI}
_REFUSED_FOR_IMAGES = {**_REFUSED, "noimageai": _AI, "noimageindex": {"search"}}

Refusal = tuple[str, int | None]  # the rule and its line


def by_directives(
    sources: Iterable[Source], names: Collection[str], purposes: Collection[str], is_image: bool
) -> Refusal | None:
    refused = _REFUSED_FOR_IMAGES if is_image else _REFUSED
    for source in sources:
        for directive, _ in directives_in(source.content.lower(), names):
            if refused.get(directive, set()).intersection(purposes):
                return str(source), source.line
    return None


def by_signals(headers: Iterable[Source], purposes: Collection[str]) -> Refusal | None:
    """Line by line: a CDN may add its own "yes" to the site's "no"."""
    found = (each for each in headers if refuses(preferences(each.content), purposes))
    return next(((str(each), None) for each in found), None)


def by_reservation(in_file: str | None, *sources: Iterable[Source]) -> Refusal | None:
    """The header overrides tdmrep.json, and the tag both, even from 1 to 0."""
    refusal: Refusal | None = (in_file, None) if in_file else None
    for same_kind in sources:
        answers = {tdmrep.is_reserved(each.content): each for each in same_kind}
        if reserving := answers.get(True):
            refusal = str(reserving), reserving.line
        elif False in answers:
            refusal = None
    return refusal
