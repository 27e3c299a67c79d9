"""Which origins are one site to its server."""

from functools import cache, lru_cache

from tldextract import TLDExtract

from ..rules.origin import host_of

# The list has these only in its private part, beside the blog platforms that must share a pace.
_SHARED_BY_STRANGERS = [
    *(f"{name}.ru" for name in ("ac", "com", "edu", "gov", "int", "mil", "net", "org", "pp")),
    *("msk.ru", "spb.ru", "msk.su", "spb.su"),
]


@cache
def _splitter() -> TLDExtract:
    # Its bundled list, never the network.
    return TLDExtract(cache_dir=None, suffix_list_urls=(), extra_suffixes=_SHARED_BY_STRANGERS)


@lru_cache(maxsize=1024)
def domain_of(origin: str) -> str:
    """The registrable domain, or an IP address."""
    host = host_of(origin).rstrip(".")
    if host.count(".") < 2 or ":" in host or host.rpartition(".")[2].isdigit():
        return host
    # A suffix that is not on the list has one label.
    labels = _splitter()(host).suffix.count(".") + 2
    return ".".join(host.split(".")[-labels:])


def pace_name(origin: str, *, by_domain: bool) -> str:
    """The key that origins with one pace share. It has the form of an origin."""
    host = origin.partition("://")[2]
    if not has_other_names(origin):
        return origin
    if by_domain and not host.startswith("["):
        return f"https://{domain_of(origin)}"
    host = host.rstrip(".")
    while host.startswith("www.") and host.count(".") > 1:
        host = host[4:]
    return f"https://{host}"


def has_other_names(origin: str) -> bool:
    """Whether it may share a pace. One with an explicit port or a Host header does not."""
    return ":" not in origin.partition("://")[2].rpartition("]")[2]
