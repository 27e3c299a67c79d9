"""Routes the WebSockets that the user's own routes leave.

Playwright gives a socket to one route alone: a page's before a context's, and the newest first. So
ours has to step aside for the user's, wherever and whenever those were added.
"""

from collections.abc import Awaitable, Callable

from playwright.async_api import BrowserContext, Page, WebSocketRoute


class _Probe(str):
    """A URL that we try on all routes. Ours know it by its type, and do not match."""


async def route_other_sockets(
    context: BrowserContext, page: Page | None, handler: Callable[[WebSocketRoute], Awaitable[None]]
) -> None:
    """Give `handler` the sockets of the page, or else of the context, that no other route takes."""
    owners: list[Page | BrowserContext] = [page, context] if page else [context]

    def is_left(url: str) -> bool:
        if isinstance(url, _Probe):
            return False
        return not any(_has_route(owner, _Probe(url)) for owner in owners)

    await owners[0].route_web_socket(is_left, handler)


def _has_route(owner: Page | BrowserContext, url: str) -> bool:
    try:  # Playwright has no public list of them
        return any(route.matches(url) for route in owner._impl_obj._web_socket_routes)
    except AttributeError:  # then we judge every socket
        return False
