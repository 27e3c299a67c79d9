"""A drawn crawl: what the sites hold and say, and how the user runs the spider."""

from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from .troubles import Limit

FORBIDDEN = "/private"  # by each robots.txt that has rules
FORBIDDEN_LATER = "/late"  # once that robots.txt has changed
RESERVED = "/reserved"  # by each tdmrep.json


def host_of(url):
    return urlsplit(url).hostname


def path_of(url):
    return urlsplit(url).path


@dataclass
class Page:
    """Something that the crawl may ask for: a page, an item's own page, or a file."""

    url: str
    method: str = "GET"
    dont_retry: bool = False
    moved_to: str = None  # `url` redirects there
    content_type: str = "text/html"
    says: str = ""  # noindex, nofollow or none
    says_in_header: bool = False
    links: list = field(default_factory=list)  # the URLs that the spider asks for next
    entries: list = field(default_factory=list)  # a list gives an item for each of these pages
    file: "Page" = None  # what its item has the FilesPipeline fetch
    part: "Page" = None  # what its callback fetches with `download_async`
    priority: int = 0
    bypasses_the_scheduler: bool = False  # it is a file or a part

    @property
    def final_url(self):
        return self.moved_to or self.url

    @property
    def urls(self):
        return [self.url, self.moved_to] if self.moved_to else [self.url]

    @property
    def attachments(self):
        return [each for each in (self.file, self.part) if each]

    @property
    def is_data(self):
        """Whether it is an API's answer, for which a general header does not count."""
        return self.content_type == "application/json"

    @property
    def is_noindex(self):
        return self.says in ("noindex", "none") and not self.is_data

    @property
    def is_nofollow(self):
        return self.says in ("nofollow", "none") and not self.is_data

    def item_id(self, number):
        """The name of the item for its entry of that number."""
        return f"{self.url} entry {number}"


@dataclass
class Robots:
    """A site's robots.txt."""

    exists: bool = True
    delay: float = 0
    latency: float = 0
    changes_after: float = None  # seconds from the first request for it
    fault: str = None  # 503, 429, timeout or dns
    down_from: float = 0
    down_for: float = 0

    def __str__(self):
        facts = ["rules" if self.exists else "no robots.txt"]
        if self.delay:
            facts.append(f"Crawl-delay {self.delay}")
        if self.latency:
            facts.append(f"comes in {self.latency} s")
        if self.changes_after:
            facts.append(f"changes after {self.changes_after} s")
        if self.fault:
            facts.append(f"{self.fault} from {self.down_from} s for {self.down_for} s")
        return ", ".join(facts)


@dataclass
class Site:
    host: str
    robots: Robots
    latency: float
    has_sections: bool  # /post/7, or else /post-7
    has_tdmrep: bool
    troubles: list = field(default_factory=list)
    shapes: list = field(default_factory=list)  # how the spider goes through it, in words

    @property
    def has_one_plain_limit(self):
        return [type(trouble) for trouble in self.troubles] == [Limit]


@dataclass
class Stop:
    """One Ctrl-C: so many seconds after a run's n-th download. The next run comes after a break."""

    downloads: int
    seconds: float
    break_seconds: float


@dataclass
class Plan:
    seed: int
    sites: dict = field(default_factory=dict)  # by host
    pages: dict = field(default_factory=dict)  # of every kind, by each of their URLs
    starts: list = field(default_factory=list)
    settings: dict = field(default_factory=dict)
    reactor: str = "asyncio"
    proxy: str = None  # gateway or rotating
    has_jobdir: bool = False
    is_nightly: bool = False  # a job that keeps requests is run again the next night
    has_cache: bool = False
    pipeline_seconds: float = 0
    stops: list = field(default_factory=list)

    @property
    def judges_entries(self):
        return "ROBOTS_ITEM_URL_FIELD" in self.settings

    def spider_pages(self):
        """Every page that the spider would ask for, if nothing stopped it."""
        pages = list(self.starts)
        for page in pages:
            pages += [self.pages[url] for url in page.links]
        return pages

    def __str__(self):
        options = [f"{name}={value}" for name, value in self.settings.items()]
        options.append(f"reactor {self.reactor}")
        if self.proxy:
            options.append(f"{self.proxy} proxy")
        if self.has_jobdir:
            options.append("a nightly JOBDIR" if self.is_nightly else "JOBDIR")
        if self.has_cache:
            options.append("HTTPCACHE")
        if self.pipeline_seconds:
            options.append(f"a pipeline of {self.pipeline_seconds} s")
        lines = [", ".join([*options, *map(str, self.stops)])]
        sizes = Counter(map(host_of, self.pages))
        for host, site in self.sites.items():
            size = f"{sizes[host]} URLs ({', '.join(site.shapes)})"
            facts = [size, f"{site.latency} s a page", site.robots, *site.troubles]
            lines.append(f"{host}: {'; '.join(map(str, facts))}")
        return "\n".join(lines)
