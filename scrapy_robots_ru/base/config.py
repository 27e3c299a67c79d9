"""Every setting, with its default and its check."""

import difflib
import json
import math
import os
import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from scrapy.http import Headers
from scrapy.settings import BaseSettings

from ..exceptions import SettingError
from ..rules.agent import agent_names, product_name
from ..rules.robotstxt import RobotsTxt
from ..rules.usage import PURPOSES, purposes_of
from .site_settings import Sites

_T = TypeVar("_T")

_PREFIX = re.compile(r"\AROBOTS?_", re.IGNORECASE)
_REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
_NAME_FORM = "a robot name of Latin letters, digits, '_', '-' and '.', such as 'Webalta'"


class Config:
    def __init__(self, settings: BaseSettings) -> None:
        read = _Reader(settings)
        self.agent_setting, self.agents = read.agents()
        self.meta_enabled = read.flag("ROBOTS_META_ENABLED", True)
        self.header_enabled = read.flag("ROBOTS_HEADER_ENABLED", True)
        self.header_scope = read.choice("ROBOTS_HEADER_SCOPE", "documents", "all")
        self.nofollow_scope = read.choice("ROBOTS_NOFOLLOW_SCOPE", "all", "external")
        self.unreachable_wait = read.optional("ROBOTS_UNREACHABLE_WAIT", read.seconds, 0)
        self.forbids_unreadable = read.choice("ROBOTS_UNREADABLE", "allow", "forbid") == "forbid"
        self.cache_ttl = read.seconds("ROBOTS_CACHE_TTL", 86_400, may_be_zero=False)
        self.cache_size = read.count("ROBOTS_CACHE_SIZE", 10_000)
        self.max_held = read.count("ROBOTS_MAX_HELD", 5_000)
        self.max_crawl_delay = read.seconds("ROBOTS_MAX_CRAWL_DELAY", 300)
        self.backoff = read.flag("ROBOTS_BACKOFF", True) and self.max_crawl_delay > 0
        self.paces_by_domain = read.choice("ROBOTS_PACE_BY", "host", "domain") == "domain"
        self.sites = Sites(read.get("ROBOTS_SITES"))
        self.dry_run = read.flag("ROBOTS_DRY_RUN", False)
        self.report = read.path("ROBOTS_REPORT")
        self.clean_param = read.flag("ROBOTS_CLEAN_PARAM", False)
        self.clean_param_keep = read.names("ROBOTS_CLEAN_PARAM_KEEP")
        self.strip_noindex = read.flag("ROBOTS_STRIP_NOINDEX", False) and self.meta_enabled
        self.rel_nofollow = read.flag("ROBOTS_REL_NOFOLLOW", False) and self.meta_enabled
        self.purposes = read.several("ROBOTS_PURPOSE", purposes_of, f"any of {', '.join(PURPOSES)}")
        self.reads_pages = self.meta_enabled or bool(self.purposes)
        self.also_obey = read.several("ROBOTS_ALSO_OBEY", agent_names, f"a list, each {_NAME_FORM}")
        self.audit = read.path("ROBOTS_AUDIT")
        self.item_url_field = read.optional("ROBOTS_ITEM_URL_FIELD", read.text, "")
        self.browser_scope = read.choice("ROBOTS_BROWSER_SCOPE", "all", "documents")
        self.redis_url = read.redis_url("ROBOTS_REDIS_URL")
        self.redis_prefix = read.text("ROBOTS_REDIS_PREFIX", "robotstxt")
        self.misspelled = read.misspelled()  # last: it knows the others from their reading

        # Scrapy's own.
        self.concurrency = settings.getint("CONCURRENT_REQUESTS") or sys.maxsize
        self.download_timeout = settings.getfloat("DOWNLOAD_TIMEOUT") or 3600
        retries = settings.getint("RETRY_TIMES") if settings.getbool("RETRY_ENABLED") else 0
        self.retry_times = max(retries, 0)
        self.retry_statuses = frozenset(map(int, settings.getlist("RETRY_HTTP_CODES")))
        self.host_header = Headers(settings.getdict("DEFAULT_REQUEST_HEADERS")).get("Host")
        self.logstats_interval = settings.getfloat("LOGSTATS_INTERVAL")

    def parse_robots_txt(self, body: bytes) -> RobotsTxt:
        """The rules in `body` for the robot names and purposes of this crawl."""
        return RobotsTxt.parse(body, self.agents, purpose=self.purposes, also_obey=self.also_obey)


def is_enabled(settings: BaseSettings) -> bool:
    """Apart from Config: with everything off, no other setting needs to be right."""
    return _Reader(settings).flag("ROBOTS_ENABLED", True)


def is_dry_run(settings: BaseSettings) -> bool:
    return _Reader(settings).flag("ROBOTS_DRY_RUN", False)


class _Reader:
    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings
        self._known = {"ROBOTS_ENABLED", "ROBOTS_AGENT"}

    def get(self, name: str, default: object = None) -> Any:
        self._known.add(name)
        return self._settings.get(name, default)

    def misspelled(self) -> dict[str, str]:
        known = {_PREFIX.sub("", name): name for name in self._known if _PREFIX.match(name)}
        return {
            name: known[nearest]
            for name in map(str, self._settings)
            if _PREFIX.match(name) and name not in self._known
            for nearest in difflib.get_close_matches(_PREFIX.sub("", name).upper(), known, 1, 0.65)
        }

    def _read(self, name: str, default: object, convert: Callable[[Any], _T], valid: str) -> _T:
        value = self.get(name, default)
        try:
            return convert(value)
        except (ValueError, TypeError, AttributeError, OverflowError):
            raise SettingError(name, value, valid) from None

    def flag(self, name: str, default: bool) -> bool:
        getbool = self._settings.getbool
        return self._read(name, default, lambda _: getbool(name, default), "True or False")

    def seconds(self, name: str, default: float, may_be_zero: bool = True) -> float:
        convert = _checked(_number, lambda it: 0 < it < math.inf or (may_be_zero and it == 0))
        valid = f"a number of seconds, {'0 or more' if may_be_zero else 'more than 0'}"
        return self._read(name, default, convert, valid)

    def optional(self, name: str, read: Callable[[str, Any], _T], default: object) -> _T | None:
        return None if self.get(name) in (None, "") else read(name, default)

    def count(self, name: str, default: int) -> int:
        convert = _checked(_number, lambda number: number >= 1 and number.is_integer())
        return int(self._read(name, default, convert, "a whole number, 1 or more"))

    def choice(self, name: str, *choices: str) -> str:
        convert = _checked(lambda value: str(value).strip().lower(), choices.__contains__)
        return self._read(name, choices[0], convert, " or ".join(map(repr, choices)))

    def text(self, name: str, default: str) -> str:
        return self._read(name, default, _checked(str.strip, bool), "a string that is not empty")

    def path(self, name: str) -> str | None:
        return self._read(name, "", lambda value: os.fsdecode(value or ""), "a path") or None

    def names(self, name: str) -> frozenset[str]:
        def convert(_: object) -> frozenset[str]:
            one = _checked(str.strip, set("&=\"'").isdisjoint)
            return frozenset(map(one, self._settings.getlist(name))) - {""}

        return self._read(name, (), convert, "a list of names, or 'page,PAGEN_1'")

    def several(
        self, name: str, convert: Callable[[Any], tuple[str, ...]], valid: str
    ) -> tuple[str, ...]:
        def read(value: Any) -> tuple[str, ...]:
            is_json = isinstance(value, str) and value.lstrip().startswith("[")
            value = json.loads(value) if is_json else value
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

    def agents(self) -> tuple[str, tuple[str, ...]]:
        if self._settings.get("ROBOTS_AGENT") is not None:
            valid = f"{_NAME_FORM}, or a list of such names"
            return "ROBOTS_AGENT", self._read("ROBOTS_AGENT", None, agent_names, valid)
        for name in ("ROBOTSTXT_USER_AGENT", "USER_AGENT"):
            if self._settings.get(name):
                valid = f"it to start with {_NAME_FORM}, or ROBOTS_AGENT to be set"
                return name, (self._read(name, None, product_name, valid),)
        raise SettingError("ROBOTS_AGENT", None, f"{_NAME_FORM}, since USER_AGENT is empty too")


def _checked(convert: Callable[[Any], _T], check: Callable[[_T], object]) -> Callable[[Any], _T]:
    def checked(value: object) -> _T:
        if not check(converted := convert(value)):
            raise ValueError
        return converted

    return checked


def _number(value: object) -> float:
    return float(str(value))  # True is none


def without_secrets(url: str) -> str:
    """A Redis URL, even a broken one, without the parts that can hold a password."""
    scheme, mark, rest = url.partition("://")
    if not mark:
        scheme, rest = "", url
    if "@" in rest.partition("?")[2]:  # no telling on which side the password is
        return f"{scheme}{mark}..."
    return scheme + mark + rest.rpartition("@")[2].partition("?")[0]
