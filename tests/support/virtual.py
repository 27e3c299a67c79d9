"""Sites without sockets, for whole crawls on a virtual clock. An idle hour takes a moment."""

import asyncio
import selectors
import sys
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from scrapy import signals
from scrapy.http import Headers
from scrapy.responsetypes import responsetypes
from scrapy.utils.asyncio import is_asyncio_available
from twisted.internet import base, error, selectreactor, task

from .site import ROBOTS, Hit, Recorder, Reply

EPOCH = 1_800_000_000
_STEP = 1e-6  # a turn of the event loop is not free, or a timer could be due for ever

REFUSED = Reply(error=error.ConnectionRefusedError)
NO_DNS = Reply(error=error.DNSLookupError)


@dataclass
class During:
    """A route that gives `reply` between two times, and `otherwise` outside them."""

    start: float
    end: float
    reply: object
    otherwise: object = "<html></html>"

    def __call__(self, hit):
        return self.reply if self.start <= hit.time < self.end else self.otherwise


class VirtualSite(Recorder):
    def __init__(self, host, routes=None, default=None, latency=0.01):
        super().__init__(routes, default)
        self.host, self.origin, self.latency = host, f"http://{host}", latency
        self.is_closed = False

    def close(self):
        self.is_closed = True


class World:
    """The sites and the time. Both carry over from one crawl to the next."""

    current = None  # in the crawl's process

    def __init__(self):
        self.sites = {}
        self.now = 0.0

    def serve(self, robots=None, routes=None, host=None, **options):
        routes = {**(routes or {}), **({} if robots is None else {ROBOTS: robots})}
        host = host or f"site{len(self.sites) + 1}.test"
        self.sites[host] = VirtualSite(host, routes, **options)
        return self.sites[host]

    def catch_up(self, later):
        self.now = later.now
        for host, site in later.sites.items():
            vars(self.sites[host]).update(vars(site))

    def enter(self):
        """Put this process on the world's clock, and return the settings that reach its sites."""
        World.current = self
        clocks = {time.monotonic: lambda: 1000 + self.now, time.time: lambda: EPOCH + self.now}
        base.ReactorBase.seconds = staticmethod(clocks[time.time])
        for real, virtual in clocks.items():
            for name, module in list(sys.modules.items()):
                is_timed = name == "time" or name.startswith("scrapy.")
                if is_timed and vars(module).get(real.__name__) is real:
                    setattr(module, real.__name__, virtual)
        selectors.DefaultSelector.select = self._skipping(selectors.DefaultSelector.select)
        selectreactor._select = self._skipping(selectreactor._select)
        return {
            "DOWNLOAD_HANDLERS": {"http": Handler, "https": Handler},
            "MEMUSAGE_ENABLED": False,
        }

    def _skipping(self, select):
        def skip_the_wait(*arguments):
            *rest, timeout = arguments
            ready = select(*rest, None if timeout is None else 0)
            self.now += _STEP + (0 if any(ready) else max(timeout or 0, 0))
            return ready

        return skip_the_wait


async def sleep(seconds):
    if is_asyncio_available():
        await asyncio.sleep(seconds)
    else:
        from twisted.internet import reactor

        await task.deferLater(reactor, seconds)


class Handler:
    lazy = True

    def __init__(self, crawler):
        self.crawler = crawler

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    async def download_request(self, request):
        site = World.current.sites.get(urlsplit(request.url).hostname)
        if site is None or site.is_closed:
            await sleep(0.001)
            raise (REFUSED if site else NO_DNS).error
        await sleep(request.meta.get("connecting", 0))
        reply = await answer(site, request)
        kind = "text/plain" if request.url.endswith(ROBOTS) else "text/html"
        headers = Headers({"Content-Type": kind} | reply.headers)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.crawler.signals.send_catch_log(
            signals.headers_received,
            headers=headers,
            body_length=len(body),
            request=request,
            spider=self.crawler.spider,
        )
        if seconds := request.meta.get("reading"):
            await sleep(seconds)
        kind = responsetypes.from_args(headers=headers)
        return kind(request.url, status=reply.status, headers=headers, body=body)

    async def close(self):
        pass


async def answer(site, request):
    path = urlsplit(request.url)._replace(scheme="", netloc="", fragment="").geturl()
    hit = Hit(path, World.current.now, None, request.method, request.meta.get("proxy"))
    reply = site.reply(hit)
    timeout = request.meta.get("download_timeout", 180)
    site.in_flight += 1
    site.most_in_flight = max(site.most_in_flight, site.in_flight)
    try:
        await sleep(min(site.latency + reply.delay, timeout))
    finally:
        site.in_flight -= 1
    if reply.error:
        raise reply.error
    if reply.delay >= timeout or not reply.status:
        raise error.TimeoutError
    return reply
