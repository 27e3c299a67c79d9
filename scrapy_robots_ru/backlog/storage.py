"""Where backlogs are kept, and the user's queue that they stand beside."""

from typing import NamedTuple, Protocol

from scrapy import Request


class Key(NamedTuple):
    """The name of a backlog."""

    origin: str
    slot: str = ""  # set only in a JOBDIR of 0.2.0, which kept an origin's slots apart


class UsersQueue(Protocol):
    """The queue that the scheduler would have without us."""

    def push(self, request: Request) -> object: ...

    def pop(self) -> Request | None: ...


class Storage(Protocol):
    """The requests of all backlogs: in memory, on disk or in Redis."""

    is_durable: bool  # they outlive the process
    is_shared: bool  # other processes or threads may use the user's queue
    keeps_returned: bool  # whether requests that have left that queue may wait in memory, in order
    sizes: dict[Key, int]  # an empty backlog has no entry

    def push(self, key: Key, request: Request) -> None: ...

    def pop(self, key: Key) -> Request | None: ...

    def priority(self, key: Key) -> int | None:
        """The priority of the next request, if there is a cheap way to tell."""
