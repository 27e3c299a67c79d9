"""What happens in a crawl, as typed values for the parts that report it or share it."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple, TypeVar

from scrapy import Request

from ..rules.robotstxt import RobotsTxt, Verdict

_E = TypeVar("_E")
_Listener = Callable[..., Awaitable[None] | None]

robots_dropped = object()
"""Scrapy signal, with the arguments `record`, `request`, `item` and `spider`."""

REPLACED = "a middleware sent another request in its place"  # why our own fetch failed

# Why something was dropped, as it stands in reports.
Reason = (
    Literal["disallow", "unreachable", "unreadable", "clean_param", "usage"]
    | Literal["noindex", "nofollow", "rel_nofollow", "noindex_block"]
)


class Events:
    """Hands each event to those who listen for its class."""

    def __init__(self) -> None:
        self._listeners: dict[type, list[_Listener]] = defaultdict(list)

    def on(self, kind: type[_E], listener: Callable[[_E], Awaitable[None] | None]) -> None:
        self._listeners[kind].append(listener)

    def publish(self, event: object) -> None:
        for listener in self._listeners[type(event)]:
            listener(event)

    async def publish_and_wait(self, event: object) -> None:
        """Publish it, and wait for each listener that is a coroutine function."""
        for listener in self._listeners[type(event)]:
            pending = listener(event)
            if pending:
                await pending


class RobotsFile(NamedTuple):
    """Which copy of a robots.txt decided."""

    status: int
    sha256: str
    fetched_at: float  # seconds since the epoch


class Objection(NamedTuple):
    """Why a request or an item is dropped, or why a URL is rewritten."""

    reason: Reason
    verdict: Verdict  # with the rule, whether of robots.txt or of a page
    clean_url: str | None = None  # what Clean-param makes of the URL
    cause: str | None = None  # what went wrong, where there is no rule
    is_of_one_page: bool = False  # for "unreachable": only an item's page failed, not its site
    unreachable_url: str | None = None  # the URL that has no rules; a redirect may have led there


class Dropped(NamedTuple):
    """A request or an item was dropped for this objection. In a dry run, it would have been."""

    objection: Objection
    url: str
    page: str | None  # where the request or the item came from
    request: Request | None = None
    item: object = None
    file: RobotsFile | None = None


class FilePassed(NamedTuple):
    """Page rules let a media pipeline store this file."""

    url: str


class TdmRepLoaded(NamedTuple):
    """An origin's tdmrep.json has arrived."""

    body: bytes


class RulesLoaded(NamedTuple):
    """An origin's robots.txt has arrived and is parsed."""

    origin: str
    robots: RobotsTxt
    body: bytes
    page: Request  # the request that needed it
    unreadable: str | None  # the cause
    error_page: bytes  # the body of a 404 or 410, if it looks like rules


class Paused(NamedTuple):
    """A site has refused a request, and gets no more for this long."""

    origin: str
    seconds: float


class Blocked(NamedTuple):
    """A site that has served pages now answers 403 to one URL after another."""

    origin: str


class Doubtful(NamedTuple):
    """A site's robots.txt has a line that seems meant to forbid something, and does not."""

    origin: str


class LeftWaiting(NamedTuple):
    """The crawl closes, and no queue can keep this request, which waited in the downloader."""

    request: Request
