"""Draws a whole crawl from a seed.

Most crawls are small, and each has only some of the features, so that the others do not hide them.
A change here gives every seed another crawl: see the seeds that test_seeds.py names.
"""

import math
import random
from itertools import count, pairwise

from scrapy.settings.default_settings import RETRY_HTTP_CODES

from tests.support.crawl import FIFO

from .plan import Page, Plan, Robots, Site, Stop, host_of
from .troubles import Ban, BannedProxies, ClosedUrls, Faults, Limit, Noise, Quota, Wall

SIZES = [10, 20, 20, 40, 40, 40, 80, 80, 80, 150, 150, 300]  # pages in a crawl
LARGE = 1200
SITE_COUNTS = [1, 1, 1, 1, 2, 2, 3, 3, 5, 8, 12]
LONGEST_SITE = 1200  # seconds that a delay or a limit may need, since idle time is not quite free
SCRAPER_ROOM = 8  # responses. Scrapy counts a small one as 1 KiB


def draw(seed):
    return Drawing(seed).plan


class Drawing:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.plan = Plan(seed)
        self.numbers = count()
        self.size = LARGE if self.chance(0.005) else self.pick(*SIZES)
        self.tagged_share = self.pick(0, 0.1, 0.3)
        self.forbidden_share = self.pick(0, 0.1, 0.3)
        self.moved_share = self.pick(0, 0, 0.1, 0.5)
        self.dont_retry_share = self.pick(0, 0, 0, 0.2, 1)
        self.file_share = self.pick(0, 0, 0, 0.05, 0.1, 0.5)
        self.part_share = self.pick(0, 0, 0, 0.1, 1)
        self.leaf_priority = self.pick(0, 0, 0, 10, -10)
        self.file_host = None
        self.draw_settings()
        self.draw_sites()
        self.draw_stops()
        self.draw_nights()

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, share):
        return self.rng.random() < share

    # The user's side

    def draw_settings(self):
        plan = self.plan
        settings = plan.settings
        if self.chance(0.25):  # as `scrapy startproject` writes them
            settings["CONCURRENT_REQUESTS_PER_DOMAIN"] = 1
            settings["DOWNLOAD_DELAY"] = 1
        elif self.chance(0.4):
            settings["CONCURRENT_REQUESTS"] = self.pick(1, 4, 16, 32)
            settings["CONCURRENT_REQUESTS_PER_DOMAIN"] = self.pick(1, 2, 16, 32)
        if self.chance(0.2):
            settings["SCHEDULER_PRIORITY_QUEUE"] = "scrapy.pqueues.ScrapyPriorityQueue"
        if self.chance(0.2):  # breadth first
            settings |= {"DEPTH_PRIORITY": 1, **FIFO}
        if self.chance(0.35):
            settings["ROBOTS_ITEM_URL_FIELD"] = "url"
        if self.chance(0.1):
            settings["ROBOTS_PURPOSE"] = "tdm"
        if self.chance(0.15):
            settings["ROBOTS_CACHE_TTL"] = 50
        if self.chance(0.1):
            settings["ROBOTS_CACHE_SIZE"] = 2
        if self.chance(0.04):
            settings["ROBOTS_BACKOFF_HTTP_CODES"] = [429, 430, 503]
            settings["RETRY_HTTP_CODES"] = [*RETRY_HTTP_CODES, 430]
        if self.chance(0.3):
            plan.pipeline_seconds = self.pick(1, 5, 20)
            settings["SCRAPER_SLOT_MAX_ACTIVE_SIZE"] = SCRAPER_ROOM * 1024
        plan.reactor = self.pick("asyncio", "asyncio", "asyncio", "select", "none")
        plan.proxy = self.pick("gateway", "rotating") if self.chance(0.15) else None
        plan.has_jobdir = self.chance(0.35)
        plan.has_cache = self.chance(0.1)

    def draw_stops(self):
        if self.plan.has_jobdir:
            stops = self.pick(0, 1, 1, 1, 2, 3)
        else:
            stops = 1 if self.chance(0.04) else 0
        for _ in range(stops):
            stop = Stop(
                downloads=self.rng.randint(1, self.size // stops),
                seconds=self.pick(0, 0, 0.5, 20),
                break_seconds=self.pick(0, 0, 10, 3600),
            )
            self.plan.stops.append(stop)

    def draw_nights(self):
        self.plan.is_nightly = self.plan.has_jobdir and self.chance(0.3)
        if self.plan.is_nightly and self.chance(0.7):
            self.any_site().robots = Robots(fault="503", down_for=self.pick(20 * 3600, math.inf))

    # Sites and their pages

    def draw_sites(self):
        site_count = self.pick(*SITE_COUNTS)
        weights = [self.pick(1, 1, 5) for _ in range(site_count)]
        sizes = [math.ceil(self.size * weight / sum(weights)) for weight in weights]
        for number, size in enumerate(sizes):
            self.add_site(f"site{number}.test", size)
        sites = list(self.plan.sites.values())
        if self.file_share and self.chance(0.5):
            self.file_host = self.add_site("files.test", math.ceil(self.size * self.file_share))
            self.file_host.shapes = ["files"]
            if self.chance(0.4):  # its rules change while files wait for their turns
                self.file_host.robots = Robots(delay=30, changes_after=10)
                self.plan.settings["ROBOTS_CACHE_TTL"] = 50
        # Sites behind one firewall, or on one platform, have the same trouble.
        common_trouble = self.trouble_kind() if self.chance(0.3) else None
        for site, size in zip(sites, sizes, strict=True):
            starts = self.site_pages(site, size)
            if common_trouble:
                kinds = [common_trouble] if self.chance(0.9) else []
            else:
                kinds = [self.trouble_kind() for _ in range(self.pick(0, 0, 1, 1, 1, 2))]
            for kind in dict.fromkeys(kinds):
                site.troubles.append(kind(site, size, starts))
            self.plan.starts += starts
        if self.chance(0.3):
            self.rng.shuffle(self.plan.starts)

    def add_site(self, host, size):
        self.plan.sites[host] = Site(
            host=host,
            robots=self.robots(size),
            latency=self.pick(0.01, 0.05, 0.05, 0.3, 1),
            has_sections=self.chance(0.8),
            has_tdmrep=self.chance(0.5),
        )
        return self.plan.sites[host]

    def robots(self, size):
        robots = Robots(exists=self.chance(0.8))
        if robots.exists and self.chance(0.35):
            robots.delay = min(self.pick(0.5, 2, 10, 30), math.ceil(LONGEST_SITE / size))
        if robots.exists and self.chance(0.15):
            robots.changes_after = self.pick(1, 10, 60)
        if self.chance(0.1):
            robots.latency = self.pick(2, 20)
        if self.chance(0.15):
            robots.fault = self.pick("503", "503", "429", "timeout", "dns")
            robots.down_from = self.pick(0, 0, 0, 5)
            robots.down_for = self.pick(5, 60, 100, 900, math.inf)
        return robots

    def site_pages(self, site, size):
        """The pages with which the spider starts on a site. They lead to the rest."""
        shapes = {
            "list": self.plain_list,
            "chain": self.chain,
            "links": self.tree,
            "POSTs": self.posts,
            "items from lists": self.lists_of_items,
        }
        site.shapes = self.rng.sample(list(shapes), self.pick(1, 1, 2))
        each = math.ceil(size / len(site.shapes))
        return [page for shape in site.shapes for page in shapes[shape](site, each)]

    def plain_list(self, site, size):
        return [self.with_attachments(self.leaf(site, "p")) for _ in range(size)]

    def chain(self, site, size):
        pages = [self.with_attachments(self.page(site, "page")) for _ in range(size)]
        for page, following in pairwise(pages):
            page.links.append(following.url)
        return pages[:1]

    def tree(self, site, size):
        hubs = [self.page(site, "topic")]
        for _ in range(size - 1):
            parent = self.rng.choice(hubs)
            target = self.any_site() if self.chance(0.1) else site
            if self.chance(0.15):
                page = self.tagged(self.page(target, "topic"))
                hubs.append(page)
            else:
                page = self.with_attachments(self.leaf(target, "p"))
            parent.links.append(page.url)
        return hubs[:1]

    def posts(self, site, size):
        calls = [self.page(site, "api") for _ in range(size)]
        for call in calls:
            call.method = "POST"
            call.content_type = "application/json"
        if self.chance(0.5):
            return calls
        form = self.tagged(self.page(site, "form"))
        form.links = [call.url for call in calls]
        return [form]

    def lists_of_items(self, site, size):
        per_list = min(self.pick(3, 10, 30), size)
        lists = [self.page(site, "list") for _ in range(math.ceil(size / per_list))]
        is_api = self.chance(0.3)
        says = self.pick("", "", "noindex")
        entries = []
        for page in lists:
            page.content_type = "application/json" if is_api else "text/html"
            page.says = says
            page.says_in_header = is_api
            for _ in range(per_list):
                if entries and self.chance(0.05):
                    entry = self.rng.choice(entries)
                else:
                    entry = self.leaf(self.any_site() if self.chance(0.1) else site, "post")
                    entry.dont_retry = False
                entries.append(entry)
                page.entries.append(entry)
        if self.chance(0.5):
            return lists
        for page, following in pairwise(lists):
            page.links.append(following.url)
        return lists[:1]

    def any_site(self):
        return self.pick(*self.plan.sites.values())

    def url(self, site, section):
        separator = "/" if site.has_sections else "-"
        return f"http://{site.host}/{section}{separator}{next(self.numbers)}"

    def page(self, site, section):
        page = Page(self.url(site, section), dont_retry=self.chance(self.dont_retry_share))
        self.plan.pages[page.url] = page
        return page

    def leaf(self, site, section):
        """A page that leads nowhere, and so may be closed in any way without ending the crawl."""
        page = self.tagged(self.page(site, self.section_or_forbidden(section)))
        page.priority = self.leaf_priority
        if self.chance(self.moved_share):
            target = self.any_site() if self.chance(0.3) else site
            page.moved_to = self.url(target, self.section_or_forbidden(section))
            self.plan.pages[page.moved_to] = page
        return page

    def section_or_forbidden(self, section):
        if self.chance(self.forbidden_share):
            return self.pick("private", "private", "late", "reserved")
        return section

    def tagged(self, page):
        if self.chance(self.tagged_share):
            page.says = self.pick("noindex", "noindex", "nofollow", "none")
            page.says_in_header = self.chance(0.3)
        return page

    def with_attachments(self, page):
        own_site = self.plan.sites[host_of(page.url)]
        if self.chance(self.file_share):
            site = self.file_host or own_site
            section = "private" if self.chance(self.forbidden_share) else "files"
            if site.robots.changes_after and self.chance(0.5):
                section = "late"
            page.file = self.attachment(self.url(site, section) + ".pdf", "application/pdf")
            page.file.says = "noindex" if self.chance(self.tagged_share) else ""
            page.file.says_in_header = True
        if self.chance(self.part_share):
            section = self.section_or_forbidden("price")
            page.part = self.attachment(self.url(own_site, section), "application/json")
        return page

    def attachment(self, url, content_type):
        self.plan.pages[url] = Page(url, content_type=content_type, bypasses_the_scheduler=True)
        return self.plan.pages[url]

    # Troubles

    def trouble_kind(self):
        kinds = [self.limit] * 3 + [self.noise] * 2 + [self.closed_urls] * 3
        kinds += [self.ban, self.ban, self.faults, self.wall]
        if self.plan.proxy == "rotating":
            kinds += [self.banned_proxies] * 5
        return self.pick(*kinds)

    def refusal_status(self):
        if "ROBOTS_BACKOFF_HTTP_CODES" in self.plan.settings:
            return 430
        if self.plan.proxy:
            return 429  # a bare 503 would be the proxy's own
        return self.pick(429, 429, 503)

    def in_mid_crawl(self, trouble, size):
        """Now and then, let a trouble begin late or end early."""
        if self.chance(0.2):
            trouble.after_pages = self.rng.randint(1, size)
        if self.chance(0.15):
            trouble.seconds = self.pick(5, 60, 600)
        return trouble

    def limit(self, site, size, starts):
        period = self.pick(1, 1, 5, 10, 60, 60, 60, 300)
        least_count = math.ceil(size * period / LONGEST_SITE)
        most_count = math.ceil(size / 4)  # a limit that is never reached shows nothing
        scopes = ["everything", "everything", "HTML", "uncached"]
        if "POSTs" in site.shapes:
            scopes += ["POST"] * 3
        scope = self.pick(*scopes)
        count = max(min(self.pick(1, 2, 5, 10, 20, 60), most_count), least_count)
        kind = self.pick("bucket", "sliding", "fixed")
        status = self.refusal_status()
        says_when = self.chance(0.3)
        shut_for = period / count if kind == "bucket" else period
        # A plain limit is over within a minute. One that answers 503 is nginx's, and much quicker.
        is_plain = says_when or shut_for <= (10 if status == 503 else 60)
        limit = (Limit if is_plain else Quota)(
            count=count,
            period=period,
            kind=kind,
            scope=scope,
            cached_share=self.pick(0, 0.3) if scope == "uncached" else 0,
            status=status,
            says_when=says_when,
        )
        return self.in_mid_crawl(limit, size)

    def noise(self, site, size, starts):
        noise = Noise(
            share=round(self.rng.uniform(0.02, 0.4), 2),
            status=self.refusal_status(),
            retry_after=self.pick(0, 0, 0, 1, 5),
        )
        if noise.retry_after and self.chance(0.2):
            noise.status = 403
        return self.in_mid_crawl(noise, size)

    def banned_proxies(self, site, size, starts):
        return BannedProxies(count=self.rng.randint(1, 4), retry_after=self.pick(0, 0, 60))

    def closed_urls(self, site, size, starts):
        closed = ClosedUrls(
            count=math.ceil(size * self.pick(0.01, 0.05, 0.1, 0.1, 0.5, 1)),
            where=self.pick("in rows", "in rows", "last", "scattered", "scattered"),
            status=self.refusal_status(),
            retry_after=self.pick(0, 0, 0, 5, 30, 120),
        )
        if closed.where == "scattered":  # pages, items' pages, files and parts alike
            on_site = [page for url, page in self.plan.pages.items() if host_of(url) == site.host]
            leaves = [page for page in on_site if not page.links and not page.entries]
            pages = self.rng.sample(leaves, min(closed.count, len(leaves)))
        else:
            pages = self.add_closed_pages(site, closed, starts)
        closed.urls = {page.url for page in pages}
        return closed

    def add_closed_pages(self, site, closed, starts):
        """Put them among the start pages, in a section of their own or in one that is served."""
        section = self.rng.choice(starts).url.split("/")[3].split("-")[0]
        if section in ("private", "late") or self.chance(0.4):
            section = "closed"
        pages = [self.page(site, section) for _ in range(closed.count)]
        in_a_row = self.pick(10, 30, closed.count)
        for first in range(0, closed.count, in_a_row):
            place = len(starts) if closed.where == "last" else self.rng.randint(0, len(starts))
            starts[place:place] = pages[first : first + in_a_row]
        return pages

    def ban(self, site, size, starts):
        after_pages = self.pick(0, self.rng.randint(1, size))
        return Ban(
            after_pages=after_pages,
            seconds=self.pick(4, 60, 900, math.inf, math.inf),
            status=self.refusal_status(),
            retry_after=self.pick(0, 0, 0, 0, 30, 600),
            covers_robots_txt=after_pages > 0 and self.chance(0.3),
        )

    def faults(self, site, size, starts):
        if self.chance(0.3):  # an outage
            return Faults(share=1, after_pages=self.rng.randint(0, size), seconds=self.pick(1, 30))
        faults = Faults(share=round(self.rng.uniform(0.02, 0.3), 2), hangs=self.chance(0.3))
        return self.in_mid_crawl(faults, size)

    def wall(self, site, size, starts):
        return Wall(after_pages=self.rng.randint(0, size), seconds=self.pick(30, math.inf))
