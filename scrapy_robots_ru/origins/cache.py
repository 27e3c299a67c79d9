"""The origins of a crawl and their files, within a bound on memory."""

import random
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from scrapy import Request

from ..base import metakeys
from ..base.events import RulesLoaded, TdmRepLoaded
from ..context import Context
from ..pacing.pace import Paces
from ..rules.tdmrep import TdmRep
from .origin import CachedRobotsTxt, File, Origin
from .outcome import LONGEST_RETRY_PAUSE, Fetched
from .targets import origin_for, page_behind

MAX_BYTES = 256 * 2**20  # for all files together, by `estimated_size`
MAX_COUNTED = 100_000  # names of origins that have queued requests, and no `Origin` yet
_MISSES = 16  # a search for origins to forget ends after meeting so many that are needed


class OriginAdded(NamedTuple):
    """An event: the crawl has met an origin, or met it again after forgetting it."""

    origin: Origin


class OriginForgotten(NamedTuple):
    """An event: an origin that nothing needed has made room for others."""

    origin: Origin


class Origins:
    """Finds the origin of a request, and forgets origins that nothing needs when they are many.

    It forgets at random. Forgetting the least recently used would miss on every request of a crawl
    that goes round a few more origins than fit.
    """

    def __init__(self, context: Context, paces: Paces) -> None:
        self._context = context
        self._config = context.config
        self._clock = context.clock
        self._events = context.events
        self._paces = paces
        self._by_name: dict[str, Origin] = {}
        self._all: list[Origin] = []
        self._random = random.Random(0)
        self._bytes = 0
        self._queued: Counter[str] = Counter()  # requests, by origins that have no object yet

    def __iter__(self) -> Iterator[Origin]:
        return iter(self._all)

    def named(self, name: str) -> Origin:
        """The origin of that name, made on first use."""
        origin = self._by_name.get(name)
        if not origin:
            self._forget_down_to(self._config.cache_size - 1)
            origin = Origin(self._context, name, self._paces.of(name))
            origin.queued = self._queued.pop(name, 0)
            self._by_name[name] = origin
            self._all.append(origin)
            self._events.publish(OriginAdded(origin))
        return origin

    def of(self, request: Request) -> Origin | None:
        """The origin whose robots.txt covers the request's own URL, if any.

        A bad host raises ValueError.
        """
        name = origin_for(request, self._config)
        return (self._by_name.get(name) or self.named(name)) if name else None

    def to_wait_for(self, request: Request) -> Origin | None:
        """The origin in whose backlog the request would wait.

        For a request to a service it is that of the page, unless the service is paced too.
        """
        try:
            own = self.of(request)
        except ValueError:  # its errback will hear of it
            return None
        if metakeys.SERVICE_FOR not in request.meta or (own and own.is_paced):
            return own
        return self.of(page_behind(request) or request)

    def if_known(self, request: Request) -> Origin | str | None:
        """The origin in whose backlog the request would wait, or just its name if it is new.

        A queue may hold requests for millions of origins, so no object is made for them yet.
        """
        if metakeys.SERVICE_FOR in request.meta:
            return self.to_wait_for(request)
        try:
            name = origin_for(request, self._config)
        except ValueError:  # its errback will hear of it
            return None
        return name and self._by_name.get(name, name)

    def count_queued(self, origin: Origin | str) -> None:
        """Count one more request in the user's queue for an origin, or for its name."""
        if isinstance(origin, Origin):
            origin.queued += 1
        elif len(self._queued) < MAX_COUNTED or origin in self._queued:
            self._queued[origin] += 1

    def waiting(self) -> Iterator[tuple[str, int]]:
        """The name of each origin that has requests which are not on their way, and their count."""
        yield from ((origin.name, origin.waiting) for origin in self._all if origin.waiting)
        yield from self._queued.items()

    async def keep_rules(self, origin: Origin, fetched: Fetched, page: Request) -> None:
        """Parse the file, and make it the origin's robots.txt, for as long as it is good."""
        rules = CachedRobotsTxt.of(fetched, self._config.parse_robots_txt(fetched.body))
        loaded = RulesLoaded(
            origin.name, rules.robots, fetched.body, page, rules.unreadable, fetched.error_page
        )
        await self._events.publish_and_wait(loaded)
        ttl = self._config.cache_ttl
        age = max(time.time() - fetched.time, 0)
        # An expired copy comes from HTTPCACHE when the site cannot be reached.
        lifetime = ttl - age if age < ttl else min(ttl, LONGEST_RETRY_PAUSE)
        origin.set_rules(rules, self._clock.now() + lifetime)
        origin.robots.outage = None
        self._count_bytes(origin.robots, fetched.body)

    def keep_tdmrep(self, origin: Origin, file: File, body: bytes | None) -> None:
        """Keep the origin's tdmrep.json until its robots.txt expires. No `body` means no file."""
        file.content = TdmRep(body)
        file.outage = None
        file.due = origin.robots.due
        self._count_bytes(file, body or b"")
        if body is not None:
            self._events.publish(TdmRepLoaded(body))

    def _count_bytes(self, file: File, body: bytes) -> None:
        self._bytes -= file.size
        file.size = estimated_size(body)
        self._bytes += file.size
        self._forget_down_to(self._config.cache_size)

    def _forget_down_to(self, size: int) -> None:
        """Forget origins that nothing needs, until at most `size` are left and memory suffices."""
        origins = self._all
        misses = 0
        while origins and misses < _MISSES and (len(origins) > size or self._bytes > MAX_BYTES):
            at = self._random.randrange(len(origins))
            origin = origins[at]
            if origin.is_needed:
                misses += 1
                continue
            origins[at] = origins[-1]
            origins.pop()
            del self._by_name[origin.name]
            self._bytes -= sum(file.size for file in origin.files)
            self._events.publish(OriginForgotten(origin))


def estimated_size(body: bytes) -> int:
    """The bytes that a file may take once it is parsed. Most take a fraction of this."""
    per_octet = 8 if body.isascii() else 16  # rules that are not ASCII have several spellings
    names = body.count(b"&")  # each parameter name of Clean-param is an object
    return 2000 + per_octet * len(body) + 200 * names
