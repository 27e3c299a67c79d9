"""scrapy-zyte-api: which requests go through it, and how robots.txt comes back as bytes."""

from collections.abc import Mapping
from typing import NamedTuple

from scrapy import Request
from scrapy.settings import BaseSettings

from ..origins.chosen import is_harmless

PACKAGE = "scrapy_zyte_api"

_MANUAL = "zyte_api"
AUTOMAP = "zyte_api_automap"
_CUSTOM_HEADERS = "customHttpRequestHeaders"
_WAY = ("device", "geolocation", "ipType")


class Call(NamedTuple):
    """What a request asks of Zyte API."""

    meta_key: str
    params: Mapping[str, object]  # with the defaults from the settings


class ZyteApi:
    """Reads and sets the meta that sends a request through Zyte API."""

    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings

    def route(self, request: Request, page: Request) -> None:
        """Send our own request through Zyte API only if `page` goes so: each one is paid for."""
        # The request that opens a session would itself wait for this robots.txt.
        request.meta["zyte_api_session_enabled"] = False
        if page.meta.get(AUTOMAP) is False:
            request.meta[AUTOMAP] = False
        self._ask_for_bytes(request, page)

    def undo_rendering(self, request: Request) -> None:
        """Ask for bytes again, whatever a middleware has asked for on our own request."""
        if request.meta.get(AUTOMAP) or request.meta.get(_MANUAL):
            self._ask_for_bytes(request, request)

    def withhold_defaults(self, request: Request) -> None:
        """Unset, by giving it as None, each default parameter that could hold a secret."""
        call = self.call_of(request)
        if not call:
            return
        overrides: dict[str, object] = {}
        for name, value in self._defaults(request, call.meta_key).items():
            if name == _CUSTOM_HEADERS and isinstance(value, list):
                overrides[name] = [each for each in value if is_harmless(each["name"])] or None
            elif value and value is not True and name not in _WAY:
                overrides[name] = None
        request.meta[call.meta_key] = _as_dict(request.meta.get(call.meta_key)) | overrides
        request.meta["dont_merge_cookies"] = True  # or the API is given the jar, for all sites

    def _ask_for_bytes(self, request: Request, page: Request) -> None:
        call = self.call_of(page)
        if not call:
            return
        way = {name: value for name, value in call.params.items() if name in _WAY}
        request.meta[_MANUAL] = way | {"httpResponseBody": True, "httpResponseHeaders": True}
        request.meta[AUTOMAP] = False
        request.meta["zyte_api_default_params"] = False

    def call_of(self, request: Request) -> Call | None:
        """None if the request does not go through Zyte API."""
        manual = request.meta.get(_MANUAL, False)
        if _is_on(manual):
            return Call(_MANUAL, self._defaults(request, _MANUAL) | _as_dict(manual))
        automap = request.meta.get(AUTOMAP, self._settings.getbool("ZYTE_API_TRANSPARENT_MODE"))
        if _is_on(automap):
            return Call(AUTOMAP, self._defaults(request, AUTOMAP) | _as_dict(automap))
        return None

    def _defaults(self, request: Request, meta_key: str) -> dict[str, object]:
        """The parameters that the plug-in adds to the request from the settings."""
        if meta_key == AUTOMAP:
            return self._settings.getdict("ZYTE_API_AUTOMAP_PARAMS")
        takes_them = request.meta.get("zyte_api_default_params", True)
        return self._settings.getdict("ZYTE_API_DEFAULT_PARAMS") if takes_them else {}


def _is_on(meta_value: object) -> bool:
    return bool(meta_value) or meta_value == {}


def _as_dict(meta_value: object) -> dict[str, object]:
    return dict(meta_value) if isinstance(meta_value, Mapping) else {}
