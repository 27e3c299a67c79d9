"""Tells which visit a request of the browser belongs to: DevTools names only its frame."""

from contextlib import suppress

from playwright.async_api import BrowserContext, CDPSession, Error, Page

from .visit import Visit


class Frames:
    """The frames, pages and contexts of one browser, by their ids in DevTools."""

    def __init__(self, first_visit: Visit) -> None:
        self._latest = first_visit  # for a request that outlives every page
        self._visits: dict[Page, Visit] = {}
        self._pages: dict[str, Page] = {}  # by frame
        self._main_frames: set[str] = set()
        self._contexts: dict[str, BrowserContext] = {}

    def begin(self, visit: Visit) -> None:
        """Put the requests of the visit's page down to it from now on."""
        self._visits[visit.page] = visit
        if visit.ticket:
            self._latest = visit

    async def follow(self, page: Page, session: CDPSession) -> None:
        """Learn the ids of a page and of the frames that it will have, from its own session."""
        target = (await session.send("Target.getTargetInfo"))["targetInfo"]
        self._pages[target["targetId"]] = page
        self._main_frames.add(target["targetId"])
        self._contexts[target.get("browserContextId", "")] = page.context
        session.on("Page.frameAttached", lambda event: self._pages.update({event["frameId"]: page}))
        await session.send("Page.enable")

    def forget_page(self, page: Page) -> None:
        self._visits.pop(page, None)
        self._pages = {frame: its for frame, its in self._pages.items() if its is not page}
        self._main_frames &= self._pages.keys()

    def forget_context(self, context: BrowserContext) -> None:
        self._contexts = {key: its for key, its in self._contexts.items() if its is not context}

    def is_main(self, frame: str) -> bool:
        """Whether it is the top frame of a page that Scrapy has opened."""
        return frame in self._main_frames

    async def visit_of_frame(self, frame: str, referer: str, browser_session: CDPSession) -> Visit:
        context = None
        if frame not in self._pages:  # a popup, a worker, or a frame in a process of its own
            with suppress(Error):
                found = await browser_session.send("Target.getTargetInfo", {"targetId": frame})
                target = found["targetInfo"]
                context = self._contexts.get(target.get("browserContextId", ""))
                parent = target.get("openerId") or target.get("parentFrameId")
                if parent in self._pages:
                    self._pages[frame] = self._pages[parent]
        return self.visit_of_page(self._pages.get(frame), context, referer)

    def visit_of_page(
        self, page: Page | None, context: BrowserContext | None, referer: str = ""
    ) -> Visit:
        """The page's visit, or else the likeliest in its context, preferring one not exempt."""
        if page is not None and page in self._visits:
            return self._visits[page]
        return max(
            (visit for visit in self._visits.values() if context in (None, visit.page.context)),
            key=lambda visit: (bool(visit.ticket), visit.url.startswith(referer)),
            default=self._latest,
        )
