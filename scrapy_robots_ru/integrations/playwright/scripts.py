"""The JavaScript that has to run first wherever a site's code runs."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

from playwright.async_api import BrowserContext, Page

NAME = "_robotsSocket"
SCRIPT = f"({files(__package__).joinpath('sockets.js').read_text('utf-8')})({NAME!r})"


async def watch_frames(
    context: BrowserContext, is_allowed: Callable[[Page, str], Awaitable[bool]]
) -> None:
    await context.expose_binding(NAME, lambda source, url: is_allowed(source["page"], str(url)))
    await context.add_init_script(SCRIPT)
