"""robots.txt through the SOCKS proxy of a browser context, which Scrapy's handlers cannot use."""

import asyncio
from collections.abc import Awaitable

from playwright.async_api import Error, Playwright, async_playwright
from scrapy import Request
from scrapy.http import Response

from ...base import metakeys
from ...compat.patches import Download
from .devtools import headers_of


class SocksDownloads:
    """Downloads such requests with Playwright's HTTP client, which is started on first use."""

    def __init__(self) -> None:
        self._playwright: asyncio.Future[Playwright] | None = None

    def transfer(self, request: Request, download: Download) -> Awaitable[Response]:
        """Take over a request of our own that has a SOCKS proxy."""
        is_ours = metakeys.OWN in request.meta and not request.meta.get("playwright")
        if is_ours and str(request.meta.get("proxy")).startswith("socks"):
            return self._download(request)
        return download(request)

    async def close(self) -> None:
        if self._playwright:
            playwright = await self._playwright
            await playwright.stop()

    async def _download(self, request: Request) -> Response:
        if not self._playwright:
            self._playwright = asyncio.ensure_future(async_playwright().start())
        playwright = await asyncio.shield(self._playwright)
        client = await playwright.request.new_context(
            proxy={"server": request.meta["proxy"]}, ignore_https_errors=True
        )
        try:
            asked = dict(request.headers.to_unicode_dict())
            answer = await client.get(request.url, headers=asked, max_redirects=0, timeout=0)  # type: ignore[arg-type]
            headers = headers_of(answer.headers_array)
            headers.pop("Content-Encoding", None)  # the client has decoded the body
            body = await answer.body()
        except Error as error:
            # Its further lines are a log of the request, with the credentials in its headers.
            error.args = (error.message.partition("\n")[0],)
            raise
        finally:
            await client.dispose()
        return Response(request.url, status=answer.status, headers=headers, body=body)
