"""Makes a fetched robots.txt or tdmrep.json the origin's own, for as long as it is good."""

import time

from scrapy import Request

from ..base.events import RulesLoaded, TdmRepLoaded
from ..context import Context, Part
from ..origins.cache import Origins
from ..origins.origin import CachedRobotsTxt, File, Origin
from ..origins.outcome import MAX_BACKOFF, Fetched
from ..rules import tdmrep


class Keeper(Part):
    def __init__(self, context: Context, origins: Origins) -> None:
        super().__init__(context)
        self._origins = origins

    async def keep_rules(self, origin: Origin, fetched: Fetched, page: Request) -> None:
        robots, old = self._config.parse(fetched.body), origin.robots.content
        rules = CachedRobotsTxt.of(fetched, robots)
        await self._events.publish_and_wait(
            RulesLoaded(origin.name, robots, fetched.body, page, rules.unreadable)
        )
        ttl, age = self._config.cache_ttl, max(time.time() - fetched.time, 0)
        # An expired copy comes from HTTPCACHE when the site cannot be reached.
        lifetime = ttl - age if age < ttl else min(ttl, MAX_BACKOFF)
        origin.set_rules(rules, self._clock.now() + lifetime)
        origin.robots.outage = None
        self._origins.count_bytes(old, rules)

    def keep_tdmrep(self, origin: Origin, file: File, body: bytes | None) -> None:
        old, file.content, file.outage = file.content, tdmrep.TdmRep(body), None
        file.due = origin.robots.due
        self._origins.count_bytes(old, file.content)
        if body is not None:
            self._events.publish(TdmRepLoaded(body))
