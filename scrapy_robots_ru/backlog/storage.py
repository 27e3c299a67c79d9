"""Where a backlog's requests are kept, and the part of the scheduler that it stands beside."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from scrapy import Request


class Key(NamedTuple):
    origin: str
    slot: str = ""  # set only where the user's queue keeps slots apart, and it is not the host


class Order(Enum):
    """How the user's queue chooses between origins."""

    BY_SLOT = auto()  # Scrapy's default, which we do ourselves for every origin
    OWN = auto()  # in a way of its own, for the origins that need not wait
    SHARED = auto()  # the same, and other processes or threads may use the queue


class Queue(Protocol):
    def push(self, request: Request) -> None: ...

    def pop(self) -> Request | None: ...

    def priority(self) -> int | None:
        """That of the next request, if there is a cheap way to tell."""


class Storage(Protocol):
    is_durable: bool
    sizes: dict[Key, int]  # none is 0

    def push(self, key: Key, request: Request) -> None: ...

    def pop(self, key: Key) -> Request | None: ...

    def priority(self, key: Key) -> int | None: ...
