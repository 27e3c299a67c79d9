"""Which site's URL `scrapy robots check` takes next."""

import heapq
from dataclasses import dataclass


@dataclass
class _Site:
    name: str
    position: int  # in the input: of the URL that was last taken, or else of its first
    waiting: int = 0  # URLs
    running: int = 0  # tasks
    most_running: int = 1  # until a row shows that it has no Crawl-delay


class SiteChooser:
    """Chooses the site with the fewest tasks running, so that slow ones cannot take all the room.

    Among equals it chooses the earliest in the input, whose rows can be printed first.
    """

    def __init__(self, per_site: int) -> None:
        self._per_site = per_site
        self._by_name: dict[str, _Site] = {}
        self._idle: list[tuple[int, str]] = []  # a heap of positions and names
        self._with_room: dict[str, _Site] = {}  # those that are running, and can take more

    def add(self, name: str, position: int) -> None:
        """Count a waiting URL."""
        site = self._by_name.get(name)
        if site is None:
            site = _Site(name, position)
            self._by_name[name] = site
        site.waiting += 1
        if site.waiting == 1:
            self._offer(site)

    def choose(self) -> str | None:
        """The site that may start a task now. `started` must follow."""
        if self._idle:
            _, name = heapq.heappop(self._idle)
            return name
        if self._with_room:
            return min(self._with_room.values(), key=lambda it: (it.running, it.position)).name
        return None

    def started(self, name: str, position: int, urls: int) -> None:
        """Count one task, which has taken some of the site's URLs, up to `position`."""
        site = self._by_name[name]
        site.position = position
        site.waiting -= urls
        site.running += 1
        self._offer(site)

    def finished(self, name: str, *, has_delay: bool) -> None:
        site = self._by_name[name]
        site.running -= 1
        site.most_running = 1 if has_delay else self._per_site
        self._offer(site)

    def _offer(self, site: _Site) -> None:
        """Put a site where `choose` finds it, if it can start a task."""
        self._with_room.pop(site.name, None)
        if not site.waiting:
            return
        if not site.running:
            heapq.heappush(self._idle, (site.position, site.name))
        elif site.running < site.most_running:
            self._with_room[site.name] = site
