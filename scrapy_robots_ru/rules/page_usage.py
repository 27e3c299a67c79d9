"""What a response's tags and headers say of the use that it is fetched for."""

from collections.abc import Collection, Iterable

from . import tdmrep
from .page import Source, directives_in
from .usage import Denial, denies, preferences

SIGNAL_HEADERS = ("Content-Usage", "Content-Signal")

_AI = {"ai-train", "ai-input"}
_DENIED = {"noai": _AI, "noml": _AI}
_DENIED_FOR_IMAGES = {**_DENIED, "noimageai": _AI, "noimageindex": {"search"}}


def by_directives(
    sources: Iterable[Source], names: Collection[str], purposes: Collection[str], *, is_image: bool
) -> Denial | None:
    """The first tag or header with a directive, such as noai, that denies one of `purposes`."""
    denied = _DENIED_FOR_IMAGES if is_image else _DENIED
    for source in sources:
        for directive, _ in directives_in(source.content.lower(), names):
            if denied.get(directive, set()).intersection(purposes):
                return Denial(str(source), source.line)
    return None


def by_signals(headers: Iterable[Source], purposes: Collection[str]) -> Denial | None:
    """The first Content-Usage or Content-Signal header that denies one of `purposes`."""
    for header in headers:  # line by line: a CDN may add its own "yes" to the site's "no"
        if denies(preferences(header.content), purposes):
            return Denial(str(header), line=None)
    return None


def by_reservation(
    in_file: str | None, headers: Iterable[Source], tags: Iterable[Source]
) -> Denial | None:
    """The TDM reservation that holds. A header overrides tdmrep.json and a tag both, even by 0."""
    denial = Denial(in_file, line=None) if in_file else None
    for sources in (headers, tags):
        answers = {tdmrep.is_reserved(each.content): each for each in sources}
        if True in answers:
            denial = Denial(str(answers[True]), answers[True].line)
        elif False in answers:
            denial = None
    return denial
