"""Answers as a drawn site would, and notes each answer."""

import json
import math
from dataclasses import dataclass

from tests.support.site import HANG, ROBOTS, Reply, page, redirect, rules, tag
from tests.support.virtual import NO_DNS

from .plan import FORBIDDEN, FORBIDDEN_LATER, RESERVED, path_of
from .troubles import Ban, Visit

TDMREP = "/.well-known/tdmrep.json"
DOWNLOAD_TIMEOUT = 30

ROBOTS_FAULTS = {
    "503": Reply(status=503),
    "429": Reply(status=429, headers={"Retry-After": 20}),
    "timeout": HANG,
    "dns": NO_DNS,
}


@dataclass
class Answer:
    url: str
    method: str
    asked_at: float
    given_at: float
    status: int  # 0 for a timeout or a network error
    retry_after: float
    trouble: object  # the one that answered in place of the page, if any
    forbids: tuple  # the paths that a robots.txt closes

    @property
    def is_robots_txt(self):
        return path_of(self.url) == ROBOTS

    @property
    def is_for_rules(self):
        return path_of(self.url) in (ROBOTS, TDMREP)

    @property
    def is_served(self):
        return 200 <= self.status < 400

    @property
    def is_refusal(self):
        return self.status in (429, 430, 503) or bool(self.retry_after)

    @property
    def is_banned_for_good(self):
        return isinstance(self.trouble, Ban) and self.trouble.seconds == math.inf

    @property
    def gives_rules(self):
        return self.is_robots_txt and self.status in (200, 404)


class Server:
    """The route for every path of one site."""

    def __init__(self, site, pages):
        self.site = site
        self.pages = pages
        self.answers = []
        self.served = set()

    def __call__(self, hit):
        url = f"http://{self.site.host}{hit.path}"
        trouble, reply = self._trouble(hit, url)
        forbids = ()
        if not reply and hit.path == ROBOTS:
            forbids = self._forbidden_paths(hit.time)
            reply = self._robots_txt(hit.time, forbids)
        elif not reply and hit.path == TDMREP:
            reply = self._tdmrep()
        elif not reply:
            reply = self._page(url)
            self.served.add(url)
        has_status = not reply.error and reply is not HANG
        answer = Answer(
            url=url,
            method=hit.method,
            asked_at=hit.time,
            given_at=hit.time + min(self.site.latency + reply.delay, DOWNLOAD_TIMEOUT),
            status=reply.status if has_status else 0,
            retry_after=reply.headers.get("Retry-After", 0),
            trouble=trouble,
            forbids=forbids,
        )
        self.answers.append(answer)
        return reply

    def _trouble(self, hit, url):
        """The first trouble that takes the request, and its reply."""
        is_html = url not in self.pages or self.pages[url].content_type == "text/html"
        was_served = url in self.served or hit.path == "/"
        visit = Visit(url, hit.method, hit.time, hit.proxy, is_html, was_served)
        for trouble in self.site.troubles:
            if hit.path == TDMREP or (hit.path == ROBOTS and not trouble.covers_robots_txt):
                continue
            if trouble.is_on(len(self.served), hit.time):
                reply = trouble.reply(visit)
                if reply:
                    return trouble, reply
        return None, None

    def _forbidden_paths(self, now):
        robots = self.site.robots
        if not robots.exists:
            return ()
        first_asked = self.answers[0].asked_at if self.answers else now
        if robots.changes_after and now >= first_asked + robots.changes_after:
            return FORBIDDEN, FORBIDDEN_LATER
        return (FORBIDDEN,)

    def _robots_txt(self, now, forbids):
        robots = self.site.robots
        if robots.down_from <= now < robots.down_from + robots.down_for:
            return ROBOTS_FAULTS[robots.fault]
        if not robots.exists:
            return Reply(status=404, delay=robots.latency)
        lines = [f"Disallow: {path}" for path in forbids]
        if robots.delay:
            lines.append(f"Crawl-delay: {robots.delay}")
        return Reply(rules(*lines), delay=robots.latency)

    def _tdmrep(self):
        if not self.site.has_tdmrep:
            return Reply(status=404)
        body = json.dumps([{"location": f"{RESERVED}*", "tdm-reservation": 1}])
        return Reply(body, headers={"Content-Type": "application/json"})

    def _page(self, url):
        drawn = self.pages.get(url)
        if not drawn:
            return Reply(page())
        if url != drawn.final_url:
            return redirect(drawn.moved_to)
        headers = {"Content-Type": drawn.content_type}
        if drawn.says and drawn.says_in_header:
            headers["X-Robots-Tag"] = drawn.says
        if drawn.content_type != "text/html":
            return Reply("{}", headers=headers)
        has_tag = drawn.says and not drawn.says_in_header
        return Reply(page(head=tag(drawn.says) if has_tag else ""), headers=headers)
