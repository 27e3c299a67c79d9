"""Backlogs in Scrapy's own scheduler: in memory, or on disk with JOBDIR."""

import logging
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from scrapy import Request

from ..compat.queues import QueueFactory, head_priority, slot_folder
from ..rules.text import printable
from .queue import BuildQueue
from .storage import Key, UsersQueue

logger = logging.getLogger(__name__)

# In a JOBDIR, each backlog is one more slot of Scrapy's default queue, so that Scrapy can go on
# without us. The number is the format's version.
PREFIX = "robots1|"
MAX_OPEN = 48  # on disk; each has up to three files for each priority


class PriorityQueue(UsersQueue, Protocol):
    """An instance of SCHEDULER_PRIORITY_QUEUE."""

    def __len__(self) -> int: ...

    def close(self) -> object:
        """Close it, and return the state from which it can be opened again."""


class Queues:
    """One of the user's queues for each backlog."""

    is_shared = False

    def __init__(self, factory: QueueFactory, folder: str, states: Mapping[str, object]) -> None:
        self._factory = factory
        self._folder = folder
        self._open: OrderedDict[Key, PriorityQueue] = OrderedDict()  # the last used is last
        self._closed = {_key(name): state for name, state in states.items()}
        self._priorities: dict[Key, int | None] = {}
        self.is_durable = bool(folder)
        self.keeps_returned = factory.is_scrapys  # another class may not go by `priority`
        self.sizes: dict[Key, int] = {}
        for key in list(self._closed):
            self._measure(key, self._queue(key))

    def push(self, key: Key, request: Request) -> None:
        queue = self._queue(key)
        try:
            queue.push(request)
        except ValueError:
            # The request cannot be stored. Scrapy has left an empty queue for its priority, which
            # would make `pop` return None, so we close the queue and open it again.
            self._closed[key] = self._open.pop(key).close()
            queue = self._queue(key)
            raise
        finally:
            self._measure(key, queue)

    def pop(self, key: Key) -> Request | None:
        if key not in self.sizes:
            return None
        queue = self._queue(key)
        request = queue.pop()
        self._measure(key, queue)
        return request

    def priority(self, key: Key) -> int | None:
        return self._priorities.get(key)

    def drain(self) -> Iterator[Request]:
        """Take out every request."""
        for key in list(self.sizes):
            yield from iter(partial(self.pop, key), None)

    def close(self) -> dict[str, object]:
        """Close the queues, and return their states by the names of their slots."""
        while self._open:
            self._close_oldest()
        return {_name(key): state for key, state in self._closed.items()}

    def _queue(self, key: Key) -> PriorityQueue:
        """The backlog's queue, open. Another may be closed to make room for it."""
        if key in self._open:
            self._open.move_to_end(key)
        else:
            if self._folder and len(self._open) >= MAX_OPEN:
                self._close_oldest()
            state = self._closed.pop(key, None)
            self._open[key] = self._factory.for_backlog(self._path(key), state)
        return self._open[key]

    def _path(self, key: Key) -> str:
        return slot_folder(self._folder, _name(key)) if self._folder else ""

    def _close_oldest(self) -> None:
        key, queue = self._open.popitem(last=False)
        self._closed[key] = queue.close()

    def _measure(self, key: Key, queue: PriorityQueue) -> None:
        """Note the queue's size and priority after a change, or remove it if it is empty."""
        size = len(queue)
        if size:
            self.sizes[key] = size
            self._priorities[key] = head_priority(queue)
            return
        self.sizes.pop(key, None)
        self._priorities.pop(key, None)
        self._open.pop(key).close()
        if self._folder:
            with suppress(OSError):
                Path(self._path(key)).rmdir()


def _name(key: Key) -> str:
    return f"{PREFIX}{key.origin}|{key.slot}"


def _key(name: str) -> Key:
    return Key(*name.removeprefix(PREFIX).split("|", 1))


class LocalQueue:
    """What the scheduler gets in place of its SCHEDULER_PRIORITY_QUEUE."""

    def __init__(
        self, build: BuildQueue, factory: QueueFactory, folder: str, state: object
    ) -> None:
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

    def __getattr__(self, name: str) -> object:
        return getattr(self._own, name)

    def close(self) -> object:
        """Store all that waits, and return the state that the scheduler keeps for a resume."""
        for key, request in self.queue.take_returned():
            try:
                self._queues.push(key, request)
            except ValueError as error:  # a middleware has made it unserializable
                logger.warning("%s cannot be kept for resume: %s", printable(request.url), error)
        if self._is_by_slot:
            return self._own.close() | self._queues.close()
        # Another queue class could not find the backlogs if the package were taken out of the job.
        for waiting in self._queues.drain():
            self._own.push(waiting)
        return self._own.close()
