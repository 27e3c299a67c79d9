"""What we use of scrapy-redis, which has no types, and of its Redis client."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from scrapy import Request


class Server(Protocol):
    """The client. Its answers are text under REDIS_DECODE_RESPONSES, and else bytes."""

    def delete(self, key: str) -> object: ...

    def eval(self, script: str, key_count: int, *keys_and_arguments: str | bytes) -> int: ...

    def hdel(self, key: str, field: str) -> object: ...

    def hgetall(self, key: str) -> dict[str | bytes, str | bytes]: ...

    def hincrby(self, key: str, field: str, amount: int) -> int: ...

    def hkeys(self, key: str) -> list[str | bytes]: ...

    def hset(self, key: str, field: str, value: int) -> object: ...

    def pipeline(self) -> AbstractContextManager[Transaction]: ...

    def zrange(
        self, key: str, start: int, end: int, *, withscores: bool
    ) -> list[tuple[object, float]]: ...


class Transaction(Server, Protocol):
    def execute(self) -> object: ...


class Queue(Protocol):
    server: Server
    spider: object
    key: str
    serializer: object

    def __init__(self, server: Server, spider: object, key: str, serializer: object) -> None: ...

    def __len__(self) -> int: ...

    def push(self, request: Request) -> None: ...

    def pop(self, timeout: int) -> Request | None: ...

    def clear(self) -> None: ...


class Scheduler(Protocol):
    queue: Queue
    persist: bool
    flush_on_start: bool


class Spider(Protocol):
    def schedule_next_requests(self) -> None: ...
