"""Whether a request of ours goes to an origin that the user chose, or to a stranger.

The user has chosen an origin if the spider asks for a page there, or if its URL is an argument of
the command. `own_request` then notes that in meta. Without the note, a request gets no secret.
"""

from scrapy import Request
from scrapy.utils.python import to_bytes

from ..base import metakeys
from ..rules.origin import host_of, is_same_host, origin_of

# The headers that say who asks, for what, and by which way. Any other may be a key.
_HARMLESS_HEADERS = {
    b"accept",
    b"accept-charset",
    b"accept-encoding",
    b"accept-language",
    b"cache-control",
    b"connection",
    b"content-type",
    b"dnt",
    b"from",
    b"host",
    b"pragma",
    b"priority",
    b"upgrade-insecure-requests",
    b"user-agent",
}
# The families that browsers add, and those that steer Zyte's proxies.
_HARMLESS_PREFIXES = (b"sec-ch-", b"sec-fetch-", b"x-crawlera-", b"zyte-")


def target_of(request: Request) -> str:
    """The URL that a request is to get. It is not its own URL if a service fetches that."""
    page_url, service_url = request.meta.get(metakeys.SERVICE_FOR) or (None, None)
    target: str = request.meta.get(metakeys.FILE_URL, request.url)
    return page_url if page_url and service_url == request.url else target


def goes_to_a_service(request: Request) -> bool:
    """Whether a middleware has addressed it to another host, which is to fetch its target."""
    return not is_same_host(request.url, target_of(request))


def is_for_stranger(request: Request) -> bool:
    """Whether it is a request of ours, for a site that the user is not known to have chosen."""
    if metakeys.OWN not in request.meta:
        return False
    chosen = request.meta.get(metakeys.CHOSEN_ORIGIN)
    return not chosen or not _is_own_site(target_of(request), chosen)


def given_headers(request: Request) -> dict[str, bytes]:
    """The headers that are meant for the request's site, although that is a stranger."""
    origin, headers = request.meta.get(metakeys.GIVEN_HEADERS, (None, {}))
    return dict(headers) if origin and _is_own_site(target_of(request), origin) else {}


def is_harmless(header_name: str | bytes) -> bool:
    """Whether a stranger may get this header."""
    name = to_bytes(header_name).lower()
    return name in _HARMLESS_HEADERS or name.startswith(_HARMLESS_PREFIXES)


def _is_own_site(url: str, own: str) -> bool:
    """Whether a redirect to `url` stays with the origin `own`: a site may move to https, or www."""
    try:
        origin = origin_of(url) or ""
    except ValueError:  # a bad host
        return False
    shorter, longer = sorted((f".{host_of(origin)}", f".{host_of(own)}"), key=len)
    return origin == own or (origin.startswith("https:") and longer.endswith(shorter))
