"""Backlogs in Scrapy's own scheduler: in memory, or on disk with JOBDIR."""

import logging
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from scrapy import Request

from ..compat.queues import QueueFactory, head_priority, slot_folder
from ..rules.text import printable
from .queue import BuildQueue
from .storage import Key

logger = logging.getLogger(__name__)

# In a JOBDIR, each backlog is one more slot of Scrapy's default queue, so that Scrapy can go on
# without us. The number is the format's version.
PREFIX = "robots1|"
MAX_OPEN = 48  # on disk; each has up to three files for each priority


class Queues:
    """One of the user's queues for each backlog."""

    is_shared = False

    def __init__(self, factory: QueueFactory, folder: str, states: dict[str, Any]) -> None:
        self._factory = factory
        self._folder = folder
        self._open: OrderedDict[Key, Any] = OrderedDict()
        self._closed = {Key(*name.split("|", 2)[1:]): state for name, state in states.items()}
        self._priorities: dict[Key, int | None] = {}
        self.is_durable = bool(folder)
        self.keeps_places = factory.is_scrapys  # another class may not go by `priority`
        self.sizes: dict[Key, int] = {}
        for key in list(self._closed):
            self._measure(key, self._queue(key))

    def push(self, key: Key, request: Request) -> None:
        queue = self._queue(key)
        try:
            queue.push(request)
        except ValueError:  # it cannot be stored, and has left an empty part that would hide others
            self._closed[key] = self._open.pop(key).close()
            queue = self._queue(key)
            raise
        finally:
            self._measure(key, queue)

    def pop(self, key: Key) -> Request | None:
        if key not in self.sizes:
            return None
        queue = self._queue(key)
        request: Request | None = queue.pop()
        self._measure(key, queue)
        return request

    def priority(self, key: Key) -> int | None:
        return self._priorities.get(key)

    def drain(self) -> Iterator[Request]:
        for key in list(self.sizes):
            yield from iter(partial(self.pop, key), None)

    def close(self) -> dict[str, Any]:
        while self._open:
            self._close_oldest()
        return {_name(key): state for key, state in self._closed.items()}

    def _queue(self, key: Key) -> Any:
        if key in self._open:
            self._open.move_to_end(key)
        else:
            if self._folder and len(self._open) >= MAX_OPEN:
                self._close_oldest()
            state = self._closed.pop(key, None)
            self._open[key] = self._factory.for_backlog(self._path(key), state)
        return self._open[key]

    def _path(self, key: Key) -> str:
        return self._folder and slot_folder(self._folder, _name(key))

    def _close_oldest(self) -> None:
        key, queue = self._open.popitem(last=False)
        self._closed[key] = queue.close()

    def _measure(self, key: Key, queue: Any) -> None:
        if size := len(queue):
            self.sizes[key], self._priorities[key] = size, head_priority(queue)
            return
        self.sizes.pop(key, None)
        self._priorities.pop(key, None)
        self._open.pop(key).close()
        if self._folder:
            with suppress(OSError):
                Path(self._path(key)).rmdir()


def _name(key: Key) -> str:
    return f"{PREFIX}{key.origin}|{key.slot}"


class LocalQueue:
    """What the scheduler gets in place of its SCHEDULER_PRIORITY_QUEUE."""

    def __init__(self, build: BuildQueue, factory: QueueFactory, folder: str, state: Any) -> None:
        ours = {}
        self._is_by_slot = factory.is_by_slot
        if self._is_by_slot and isinstance(state, dict):
            ours = {name: state.pop(name) for name in list(state) if name.startswith(PREFIX)}
        self._own = factory.own(folder, state)
        self._queues = Queues(factory, folder, ours)
        self.queue = build(self._own, self._queues, by_priority=not self._is_by_slot)
        self.push = self.queue.push
        self.pop = self.queue.pop

    def __len__(self) -> int:
        return len(self._own) + self.queue.size

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def close(self) -> Any:
        for key, request in self.queue.take_returned():
            try:
                self._queues.push(key, request)
            except ValueError as error:  # a middleware has changed more than its meta
                logger.warning("%s cannot be kept for resume: %s", printable(request.url), error)
        if self._is_by_slot:
            return self._own.close() | self._queues.close()
        # This class would not find the backlogs without us.
        for waiting in self._queues.drain():
            self._own.push(waiting)
        return self._own.close()
