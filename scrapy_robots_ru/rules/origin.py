"""The origin of a URL: one robots.txt covers one (RFC 9309, 2.3)."""

import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from w3lib.url import safe_url_string

_AUTHORITY = re.compile(r"https?://[^/?#]*", re.IGNORECASE)
_DEFAULT_PORTS = {"http": 80, "https": 443}


@lru_cache(maxsize=64)  # a request is asked about as it leaves the queue, and again at once
def origin_of(url: str) -> str | None:
    """Such as "https://xn--p1ai:8443"; None for other schemes. ValueError for a bad host."""
    if authority := _AUTHORITY.match(url):
        return _normal(authority[0])
    # Scrapy picks a handler by the parsed scheme, which may follow blanks.
    return _normal(url) if urlsplit(url).scheme in _DEFAULT_PORTS else None


@lru_cache(maxsize=1024)
def _normal(url: str) -> str:
    parts = urlsplit(url if url.isascii() else safe_url_string(url))
    host = parts.hostname
    port = parts.port
    if not host:
        raise ValueError("the URL has no host")
    if ":" in host:
        host = f"[{host}]"
    is_default = port in (None, _DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}" if is_default else f"{parts.scheme}://{host}:{port}"


@lru_cache(maxsize=1024)
def host_of(origin: str) -> str:
    return urlsplit(address_of(origin)).hostname or ""


def with_host_header(origin: str, host: str) -> str:
    """The origin of a request with its own Host header: "http://192.0.2.1 (Host: example.ru)"."""
    scheme = origin.partition("//")[0]
    with suppress(ValueError):
        named = origin_of(f"{scheme}//{host.strip()}") or ""
        if named == origin:
            return origin
        host = named.partition("//")[2]
    return f"{origin} (Host: {host})"


def address_of(origin: str) -> str:
    """Where to connect: the origin without what `with_host_header` has added."""
    return origin.partition(" ")[0]


def is_same_host(*urls: str) -> bool:
    """Whether they have one host, a leading "www." aside."""
    return len({(urlsplit(url).hostname or "").removeprefix("www.") for url in urls}) == 1
