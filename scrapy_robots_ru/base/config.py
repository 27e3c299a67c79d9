"""Every setting, with its default and its check."""

import difflib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from scrapy.http import Headers
from scrapy.settings import BaseSettings

from ..exceptions import SettingError
from ..rules.agent import agent_names, product_name
from ..rules.robotstxt import RobotsTxt
from ..rules.usage import PURPOSES, purposes_of
from .site_settings import SiteEntries

_T = TypeVar("_T")

USUAL_BACKOFF_STATUSES = (429, 503)

_PREFIX = re.compile(r"\AROBOTS?_", re.IGNORECASE)
_REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
_NAME_FORM = "a robot name of Latin letters, digits, '_', '-' and '.', such as 'Webalta'"


class Config:
    """The settings of one crawl, read and checked once. A bad one raises SettingError."""

    def __init__(self, settings: BaseSettings) -> None:
        read = _Reader(settings)
        self.agent_setting = read.agent_setting()
        self.agents = read.agents(self.agent_setting)
        self.meta_enabled = read.flag("ROBOTS_META_ENABLED", default=True)
        self.header_enabled = read.flag("ROBOTS_HEADER_ENABLED", default=True)
        self.header_scope = read.choice("ROBOTS_HEADER_SCOPE", "documents", "all")
        self.nofollow_scope = read.choice("ROBOTS_NOFOLLOW_SCOPE", "all", "external")
        self.unreachable_wait = read.optional_seconds("ROBOTS_UNREACHABLE_WAIT")
        self.forbids_unreadable = read.choice("ROBOTS_UNREADABLE", "allow", "forbid") == "forbid"
        self.cache_ttl = read.seconds("ROBOTS_CACHE_TTL", 86_400, may_be_zero=False)
        self.cache_size = read.count("ROBOTS_CACHE_SIZE", 10_000)
        self.max_held = read.count("ROBOTS_MAX_HELD", 5_000)
        self.max_crawl_delay = read.seconds("ROBOTS_MAX_CRAWL_DELAY", 300)
        self.backoff = read.flag("ROBOTS_BACKOFF", default=True) and self.max_crawl_delay > 0
        self.backoff_statuses = read.statuses("ROBOTS_BACKOFF_HTTP_CODES", USUAL_BACKOFF_STATUSES)
        self.paces_by_domain = read.choice("ROBOTS_PACE_BY", "host", "domain") == "domain"
        self.sites = SiteEntries(read.get("ROBOTS_SITES"))
        self.dry_run = read.flag("ROBOTS_DRY_RUN", default=False)
        self.report = read.path("ROBOTS_REPORT")
        self.summary = read.path("ROBOTS_SUMMARY")
        self.clean_param = read.flag("ROBOTS_CLEAN_PARAM", default=False)
        self.clean_param_keep = read.names("ROBOTS_CLEAN_PARAM_KEEP")
        self.strip_noindex = read.flag("ROBOTS_STRIP_NOINDEX", default=False) and self.meta_enabled
        self.rel_nofollow = read.flag("ROBOTS_REL_NOFOLLOW", default=False) and self.meta_enabled
        self.purposes = read.several("ROBOTS_PURPOSE", purposes_of, f"any of {', '.join(PURPOSES)}")
        self.reads_pages = self.meta_enabled or bool(self.purposes)
        self.also_obey = read.several("ROBOTS_ALSO_OBEY", agent_names, f"a list, each {_NAME_FORM}")
        self.audit = read.path("ROBOTS_AUDIT")
        self.item_url_field = read.optional_text("ROBOTS_ITEM_URL_FIELD")
        self.browser_scope = read.choice("ROBOTS_BROWSER_SCOPE", "all", "documents")
        self.redis_url = read.redis_url("ROBOTS_REDIS_URL")
        self.redis_prefix = read.text("ROBOTS_REDIS_PREFIX", "robotstxt")
        self.misspelled = read.misspelled()  # last: only names that were read count as known

        # Scrapy's own.
        self.concurrency = settings.getint("CONCURRENT_REQUESTS") or sys.maxsize
        self.download_timeout = settings.getfloat("DOWNLOAD_TIMEOUT") or 3600
        retries = settings.getint("RETRY_TIMES") if settings.getbool("RETRY_ENABLED") else 0
        self.retry_times = max(retries, 0)
        self.retry_statuses = frozenset(map(int, settings.getlist("RETRY_HTTP_CODES")))
        self.host_header = Headers(settings.getdict("DEFAULT_REQUEST_HEADERS")).get("Host")
        self.logstats_interval = settings.getfloat("LOGSTATS_INTERVAL")
        self.time_limit = settings.getfloat("CLOSESPIDER_TIMEOUT")

    def parse_robots_txt(self, body: bytes) -> RobotsTxt:
        """The rules in `body` for the robot names and purposes of this crawl."""
        return RobotsTxt.parse(body, self.agents, purpose=self.purposes, also_obey=self.also_obey)


def why_disabled(settings: BaseSettings) -> str | None:
    """The name of the setting that turns the package off, if one does.

    This does not use Config, so that a bad setting cannot fail a crawl that has the package off.
    """
    read = _Reader(settings)
    if not read.flag("ROBOTS_ENABLED", default=True):
        return "ROBOTS_ENABLED"
    only_if_obey = read.flag("ROBOTS_ONLY_IF_OBEY", default=False)
    if only_if_obey and not read.flag("ROBOTSTXT_OBEY", default=False):
        return "ROBOTS_ONLY_IF_OBEY"
    return None


def is_dry_run(settings: BaseSettings) -> bool:
    return _Reader(settings).flag("ROBOTS_DRY_RUN", default=False)


class _Reader:
    """Reads a setting as one kind of value, and remembers which names it was asked for."""

    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings
        self._known = {"ROBOTS_ENABLED", "ROBOTS_ONLY_IF_OBEY", "ROBOTS_AGENT"}

    def get(self, name: str, default: object = None) -> object:
        self._known.add(name)
        return self._settings.get(name, default)

    def misspelled(self) -> dict[str, str]:
        """Each unknown setting that looks like one of ours, with the one that it looks like."""
        known = {_PREFIX.sub("", name): name for name in self._known if _PREFIX.match(name)}
        meant = {}
        for name in map(str, self._settings):
            if _PREFIX.match(name) and name not in self._known:
                stem = _PREFIX.sub("", name).upper()
                nearest = difflib.get_close_matches(stem, known, n=1, cutoff=0.65)
                if nearest:
                    meant[name] = known[nearest[0]]
        return meant

    def _read(self, name: str, default: object, convert: Callable[[Any], _T], valid: str) -> _T:
        value = self.get(name, default)
        try:
            return convert(value)
        except (ValueError, TypeError, AttributeError, OverflowError):
            raise SettingError(name, value, valid) from None

    def flag(self, name: str, *, default: bool) -> bool:
        getbool = self._settings.getbool
        return self._read(name, default, lambda _: getbool(name, default), "True or False")

    def seconds(self, name: str, default: float, *, may_be_zero: bool = True) -> float:
        convert = _checked(_number, lambda it: 0 < it < math.inf or (may_be_zero and it == 0))
        valid = f"a number of seconds, {'0 or more' if may_be_zero else 'more than 0'}"
        return self._read(name, default, convert, valid)

    def optional_seconds(self, name: str) -> float | None:
        return self.seconds(name, 0) if self._is_set(name) else None

    def optional_text(self, name: str) -> str | None:
        return self.text(name, "") if self._is_set(name) else None

    def _is_set(self, name: str) -> bool:
        return self.get(name) not in (None, "")

    def count(self, name: str, default: int) -> int:
        convert = _checked(_number, lambda number: number >= 1 and number.is_integer())
        return int(self._read(name, default, convert, "a whole number, 1 or more"))

    def choice(self, name: str, *choices: str) -> str:
        """One of `choices`, of which the first is the default."""
        convert = _checked(lambda value: str(value).strip().lower(), lambda word: word in choices)
        return self._read(name, choices[0], convert, " or ".join(map(repr, choices)))

    def text(self, name: str, default: str) -> str:
        return self._read(name, default, _checked(str.strip, bool), "a string that is not empty")

    def path(self, name: str) -> str | None:
        return self._read(name, "", lambda value: os.fsdecode(value or ""), "a path") or None

    def names(self, name: str) -> frozenset[str]:
        """Names of query parameters."""

        def convert(_: object) -> frozenset[str]:
            one = _checked(str.strip, set("&=\"'").isdisjoint)
            return frozenset(map(one, self._settings.getlist(name))) - {""}

        return self._read(name, (), convert, "a list of names, or 'page,PAGEN_1'")

    def statuses(self, name: str, default: tuple[int, ...]) -> frozenset[int]:
        """HTTP statuses that are errors: one, a list, or a list as the command line gives it."""
        one = _checked(lambda value: int(str(value)), lambda status: 400 <= status < 600)

        def convert(value: object) -> frozenset[int]:
            if isinstance(value, str | int):
                value = str(value).strip("[] ").replace(",", " ").split()
            if not isinstance(value, Iterable):
                raise TypeError
            return frozenset(map(one, value))

        valid = "a list of HTTP statuses from 400 to 599, or '429,503,430'"
        return self._read(name, default, convert, valid)

    def several(
        self, name: str, convert: Callable[[Any], tuple[str, ...]], valid: str
    ) -> tuple[str, ...]:
        """Read one value or a list with `convert`. The command line may give the list as JSON."""

        def read(value: object) -> tuple[str, ...]:
            if isinstance(value, str) and value.lstrip().startswith("["):
                value = json.loads(value)
            return convert(value) if value else ()

        return self._read(name, (), read, valid)

    def redis_url(self, name: str) -> str | None:
        url = self.get(name)
        if not url:
            return None
        if not isinstance(url, str) or not url.strip().startswith(_REDIS_SCHEMES):
            valid = f"a URL that starts with {', '.join(_REDIS_SCHEMES)}"
            raise SettingError(name, without_secrets(str(url)), valid)
        return url.strip()

    def agent_setting(self) -> str:
        """Which setting gives the robot's name."""
        if self._settings.get("ROBOTS_AGENT") is not None:
            return "ROBOTS_AGENT"
        for name in ("ROBOTSTXT_USER_AGENT", "USER_AGENT"):
            if self._settings.get(name):
                return name
        raise SettingError("ROBOTS_AGENT", None, f"{_NAME_FORM}, since USER_AGENT is empty too")

    def agents(self, name: str) -> tuple[str, ...]:
        """The robot's names, as this setting gives them."""
        if name == "ROBOTS_AGENT":
            return self._read(name, None, agent_names, f"{_NAME_FORM}, or a list of such names")
        valid = f"it to start with {_NAME_FORM}, or ROBOTS_AGENT to be set"
        return (self._read(name, None, product_name, valid),)


def _checked(convert: Callable[[Any], _T], check: Callable[[_T], object]) -> Callable[[Any], _T]:
    """`convert`, made to raise ValueError where its result fails `check`."""

    def checked(value: object) -> _T:
        converted = convert(value)
        if not check(converted):
            raise ValueError
        return converted

    return checked


def _number(value: object) -> float:
    return float(str(value))  # through `str`, so that True is rejected


def without_secrets(url: str) -> str:
    """A Redis URL, even a broken one, without the parts that can hold a password."""
    scheme, mark, rest = url.partition("://")
    if not mark:
        scheme = ""
        rest = url
    if "@" in rest.partition("?")[2]:  # the password may be on either side of the "?"
        return f"{scheme}{mark}..."
    return scheme + mark + rest.rpartition("@")[2].partition("?")[0]
