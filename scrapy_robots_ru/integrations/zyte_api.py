"""scrapy-zyte-api: robots.txt comes back as bytes, and a page with its headers."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from ..compat.patches import Download

PACKAGE = "scrapy_zyte_api"

_MANUAL = "zyte_api"
_AUTOMAP = "zyte_api_automap"
_WAY = ("device", "geolocation", "ipType")


class _Call(NamedTuple):
    """What a request asks of Zyte API."""

    meta_key: str
    params: Mapping[str, object]  # with the defaults from the settings


class ZyteApi:
    """Reads and sets the meta that sends a request through Zyte API."""

    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings

    def route(self, request: Request, page: Request) -> None:
        """Send our own request through Zyte API only if `page` goes so: each one is paid for."""
        # A session's first request would wait for this one.
        request.meta["zyte_api_session_enabled"] = False
        if page.meta.get(_AUTOMAP) is False:
            request.meta[_AUTOMAP] = False
        self._ask_for_bytes(request, page)

    def undo_rendering(self, request: Request) -> None:
        """Ask for bytes again, whatever a middleware has asked for on our own request."""
        if request.meta.get(_AUTOMAP) or request.meta.get(_MANUAL):
            self._ask_for_bytes(request, request)

    def adapt(self, request: Request, download: Download) -> Download:
        """A `download` that gives the headers of a rendered page too."""
        call = self._call_of(request)
        if call and call.params.get("browserHtml") and "httpResponseHeaders" not in call.params:
            return partial(_with_headers, call.meta_key, download)
        return download

    def _ask_for_bytes(self, request: Request, page: Request) -> None:
        call = self._call_of(page)
        if not call:
            return
        way = {name: value for name, value in call.params.items() if name in _WAY}
        request.meta[_MANUAL] = way | {"httpResponseBody": True, "httpResponseHeaders": True}
        request.meta[_AUTOMAP] = False
        request.meta["zyte_api_default_params"] = False

    def _call_of(self, request: Request) -> _Call | None:
        """None if the request does not go through Zyte API."""
        manual = request.meta.get(_MANUAL, False)
        if _is_on(manual):
            defaults = self._settings.getdict("ZYTE_API_DEFAULT_PARAMS")
            return _Call(_MANUAL, defaults | _as_dict(manual))
        automap = request.meta.get(_AUTOMAP, self._settings.getbool("ZYTE_API_TRANSPARENT_MODE"))
        if _is_on(automap):
            defaults = self._settings.getdict("ZYTE_API_AUTOMAP_PARAMS")
            return _Call(_AUTOMAP, defaults | _as_dict(automap))
        return None


def _is_on(meta_value: object) -> bool:
    return bool(meta_value) or meta_value == {}


def _as_dict(meta_value: object) -> dict[str, object]:
    return meta_value if isinstance(meta_value, dict) else {}


async def _with_headers(meta_key: str, download: Download, request: Request) -> Response:
    """Ask for headers during the download alone, so that the request's fingerprint stays."""
    own = request.meta.get(meta_key)
    request.meta[meta_key] = _as_dict(own) | {"httpResponseHeaders": True}
    try:
        return await download(request)
    finally:
        if own is None:
            del request.meta[meta_key]
        else:
            request.meta[meta_key] = own
