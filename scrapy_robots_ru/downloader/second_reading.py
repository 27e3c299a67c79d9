"""A robots.txt that a site has withheld from us as a stranger is asked for again, with the login.

An item or a part of a browser's page may lead to a site before the spider does. A 401 to that
request must not open the site for the spider, which can log in.
"""

import math
from enum import Enum, auto

from scrapy import Request

from ..base.events import Events, RulesLoaded
from ..origins.cache import OriginForgotten, Origins
from ..origins.chosen import is_for_stranger
from ..origins.origin import Origin
from .gate import Steps
from .ticket import Stage, Tickets


class _Copy(Enum):
    """The state of an unreadable robots.txt that a stranger's request has brought."""

    IN_FORCE = auto()
    EXPIRED = auto()  # but requests that were waiting for it may still be judged by it


class SecondReading:
    """Lets such a copy expire as soon as a request of the user's choice needs it."""

    def __init__(self, events: Events, origins: Origins, tickets: Tickets) -> None:
        self._origins = origins
        self._tickets = tickets
        self._copies: dict[str, _Copy] = {}  # by origin
        events.on(RulesLoaded, self._note)
        events.on(OriginForgotten, lambda event: self._forget(event.origin.name))

    async def admit(self, steps: Steps, request: Request) -> Request | None:
        """Take the request through `steps`, and again if such a copy came while it waited."""
        self._expire_copy_for(request)
        instead = await steps(request)
        ticket = self._tickets.get(request)
        if instead or not ticket or not self._expire_copy_for(request):
            return instead
        ticket.stage = Stage.JUDGED
        ticket.release_turn()
        return await steps(request)

    def _expire_copy_for(self, request: Request) -> bool:
        """Expire the copy if this request could get a better one, and return whether it could."""
        if not self._copies or is_for_stranger(request):
            return False
        origin = self._origins.if_known(request)
        if not isinstance(origin, Origin) or origin.name not in self._copies:
            return False
        if self._copies[origin.name] is _Copy.IN_FORCE:
            self._copies[origin.name] = _Copy.EXPIRED
            origin.robots.due = -math.inf
        return True

    def _note(self, loaded: RulesLoaded) -> None:
        if loaded.unreadable and is_for_stranger(loaded.page):
            self._copies[loaded.origin] = _Copy.IN_FORCE
        else:
            self._forget(loaded.origin)

    def _forget(self, origin_name: str) -> None:
        self._copies.pop(origin_name, None)
