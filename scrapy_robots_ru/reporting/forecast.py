"""What a dry run foresees: how long each site's Crawl-delay would make the crawl."""

from collections import defaultdict
from heapq import nlargest
from weakref import WeakSet

from scrapy import Request

from ..base.events import Dropped
from ..context import Context
from ..origins.origin import Origin
from ..rules.text import FEW_SHOWN
from .delayed import DelayedSite
from .sites import SiteTallies
from .tally import Tally

_TRACKED = 500  # sites; when there are more, the quicker half is forgotten


class ObservedTallies(SiteTallies):
    """The tallies of a dry run. It sends more than the rules allow, so only some requests count
    towards a site's time. The sites that would take longest are named in the log's summary."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._dropped_links: WeakSet[Request] = WeakSet()
        self._sent_early: dict[str, list[str]] = defaultdict(list)  # before robots.txt, by origin
        self._refused: dict[str, set[str]] = defaultdict(set)  # URLs not yet retried, by origin
        self._delayed: dict[str, DelayedSite] = {}  # by the name of their pace
        context.events.on(Dropped, self._note_dropped_link)

    def _note_dropped_link(self, drop: Dropped) -> None:
        if drop.request and drop.objection.reason in ("nofollow", "rel_nofollow"):
            self._dropped_links.add(drop.request)

    def _count_refusal(self, tally: Tally, url: str) -> None:
        super()._count_refusal(tally, url)
        self._refused[tally.name].add(url)

    def _count_turn(self, tally: Tally, url: str, request: Request) -> None:
        """Count the request if the real crawl would send it. Without rules, decide that later."""
        if request in self._dropped_links or not tally.origin:
            return
        if url in self._refused.get(tally.name, ()):  # at its delay, it would need no retry
            self._refused[tally.name].remove(url)
            return
        rules = tally.origin.robots.content
        if rules:
            if tally.origin.delay and rules.robots.allowed(url):
                tally.turns += 1
        elif len(self._sent_early[tally.name]) < self._config.max_held:
            self._sent_early[tally.name].append(url)
        else:  # robots.txt may never come, and memory must stay bounded
            tally.turns += 1

    def _finish(self, tally: Tally) -> None:
        self._refused.pop(tally.name, None)
        sent_early = self._sent_early.pop(tally.name, [])
        origin = tally.origin
        if origin and origin.robots.content and origin.delay:
            tally.turns += sum(map(origin.robots.content.robots.allowed, sent_early))
            self._add_to_forecast(origin, tally.turns)
        super()._finish(tally)

    def _add_to_forecast(self, origin: Origin, requests: int) -> None:
        if not requests:
            return
        if len(self._delayed) >= _TRACKED:
            longest = nlargest(_TRACKED // 2, self._delayed.items(), lambda each: each[1].seconds)
            self._delayed = dict(longest)
        self._delayed.setdefault(origin.pace.name, DelayedSite(origin.name)).add(origin, requests)

    def _close(self) -> None:
        super()._close()
        waiting = [site for site in self._delayed.values() if site.requests > 1]
        longest = nlargest(FEW_SHOWN, waiting, lambda site: site.seconds)
        if longest:
            sites = "; ".join(map(str, longest))
            self._context.add_to_summary(f"Would take longest at their Crawl-delay: {sites}")
