"""The same rules, backoff and pace, shared between workers. Imported only when it is used."""

import asyncio
import base64
import json
import logging
import math
import time
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import redis
import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from scrapy import Request

from ..clock import Clock
from ..config import Config, SettingError, without_secrets
from ..robotstxt.body import READ_LIMIT
from ..robotstxt.outcome import Failed, Fetched, Outcome, Source, backoff
from ..rules.text import excerpt

logger = logging.getLogger(__name__)

FORMAT = 1

TIMEOUT = 2.0
LEASE = 4.0  # the longest that a dead worker holds the others up
_POLL = 0.1
_RECONNECT_EVERY = 1.0
_CONNECTIONS = 16
_OUTAGE_MEMORY = 120.0
_UNAUTHORIZED = 401
_ERRORS = (redis.RedisError, OSError, asyncio.TimeoutError)

# A lease and a turn are keys that expire, so Redis's clock alone decides. A key without an
# expiry is not ours, and counts as free.
_TAKE = """
local left = redis.call('PTTL', KEYS[1])
if left > 0 then return left end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 0
"""
_EXTEND = """
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
"""
_EXPIRE_OWN = """
if redis.call('MGET', KEYS[1])[1] == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
"""
_READ = """
local entries = redis.call('MGET', KEYS[1], KEYS[2])
return {entries[1], entries[2], redis.call('PTTL', KEYS[2])}
"""


def _ms(seconds: float) -> int:
    return max(math.ceil(seconds * 1000), 1)


def check_connection(url: str) -> None:
    """Called once, before the crawl starts."""
    # No error is chained or quoted blindly: redis-py's may hold a piece of the URL.
    try:
        client = redis.Redis.from_url(url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT)
        with client:
            client.eval("return 1", 0)
    except (ValueError, TypeError):
        valid = "a Redis URL, with any '/', '?', '#' or '@' in its password percent-encoded"
        raise SettingError("ROBOTS_REDIS_URL", without_secrets(url), valid) from None
    except _ERRORS as error:
        raise ConnectionError(
            f"Cannot use Redis at ROBOTS_REDIS_URL = {without_secrets(url)!r} "
            f"({type(error).__name__}). Start Redis, or correct the address or the password."
        ) from None


class Connection:
    """Calls that give None, at once, while Redis is away."""

    def __init__(self, url: str, prefix: str, clock: Clock) -> None:
        pool = redis.asyncio.BlockingConnectionPool.from_url(
            url,
            max_connections=_CONNECTIONS,
            timeout=None,
            socket_timeout=TIMEOUT,
            socket_connect_timeout=TIMEOUT,
            retry=Retry(NoBackoff(), 1),  # a pooled connection may have gone stale
            retry_on_error=[redis.ConnectionError],
        )
        self._client = redis.asyncio.Redis.from_pool(pool)
        self._where = without_secrets(url)
        self._prefix = prefix
        self._clock = clock
        self.is_up = True

    def key(self, kind: str, *names: str) -> str:
        return ":".join([self._prefix, kind, *(quote(name, safe=":/*") for name in names)])

    async def call(self, *command: str | int) -> Any:
        if not self.is_up:
            return None
        try:
            return await self._execute(*command)
        except _ERRORS as error:
            if self.is_up:
                self.is_up = False
                logger.warning(
                    "Redis at %s is away (%s). Until it returns, this worker enforces robots.txt "
                    "and Crawl-delay on its own.",
                    self._where,
                    type(error).__name__,
                )
                self._clock.spawn(self._reconnect())
            return None

    async def _execute(self, *command: str | int) -> Any:
        client: Any = self._client
        return await asyncio.wait_for(client.execute_command(*command), TIMEOUT)

    async def _reconnect(self) -> None:
        while not self.is_up:
            await self._clock.sleep(_RECONNECT_EVERY)
            try:
                # A write: a Redis that is full or read-only still answers PING.
                await self._execute("SET", self.key("probe"), "", "PX", 1)
            except _ERRORS:
                continue
            self.is_up = True
        logger.info("Redis at %s is back; robots.txt and pace are shared again.", self._where)

    async def close(self) -> None:
        await self._client.aclose()


class RedisTurns:
    """Only the next turn is ever taken, so a dead worker wastes one at most."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def take_turn(self, origin: str, group: str, seconds: float) -> float:
        key = self._redis.key("turn", group.lower(), origin)
        return (await self._redis.call("EVAL", _TAKE, 1, key, FORMAT, _ms(seconds)) or 0) / 1000

    async def extend_turn(self, origin: str, group: str, seconds: float) -> None:
        key = self._redis.key("turn", group.lower(), origin)
        await self._redis.call("EVAL", _EXTEND, 1, key, FORMAT, _ms(seconds))


class SharedSource:
    """One worker takes a lease and fetches; the others read its result."""

    def __init__(
        self,
        source: Source,
        connection: Connection,
        config: Config,
        clock: Clock,
        has_credentials: Callable[[str, Request], bool],
    ) -> None:
        self._source = source
        self._redis = connection
        self._ttl = config.cache_ttl
        self._clock = clock
        self._has_credentials = has_credentials

    async def fetch(self, origin: str, page: Request, timeout: float) -> Outcome:
        if self._has_credentials(origin, page):
            return await self._source.fetch(origin, page, timeout)
        lease, token = self._redis.key("lease", origin), uuid.uuid4().hex
        give_up = self._clock.now() + timeout + LEASE
        while not (shared := await self._read(origin)):
            if not await self._redis.call("EVAL", _TAKE, 1, lease, token, _ms(LEASE)):
                return await self._fetch_for_all(origin, page, timeout, lease, token)
            if self._clock.now() > give_up:
                return Failed("another worker's fetch has not ended", True)
            await self._clock.sleep(_POLL)
        return shared

    async def _fetch_for_all(
        self, origin: str, page: Request, timeout: float, lease: str, token: str
    ) -> Outcome:
        async def renew() -> None:
            while True:
                await asyncio.sleep(LEASE / 4)
                await self._redis.call("EVAL", _EXPIRE_OWN, 1, lease, token, _ms(LEASE))

        renewal = asyncio.ensure_future(renew())
        try:
            # The last holder may have finished between our reading and our taking the lease.
            if shared := await self._read(origin):
                return shared
            outcome = await self._source.fetch(origin, page, timeout)
            if isinstance(outcome, Fetched):
                await self._share_rules(origin, outcome)
                return outcome
            # Other failures may be this worker's own: its DNS, its proxy.
            return await self._share_outage(origin, outcome) if outcome.is_transient else outcome
        finally:
            renewal.cancel()
            await self._redis.call("EVAL", _EXPIRE_OWN, 1, lease, token, 0)

    async def _read(self, origin: str) -> Outcome | None:
        keys = self._redis.key("rules", origin), self._redis.key("outage", origin)
        rules, outage, pause_ms = await self._redis.call("EVAL", _READ, 2, *keys) or (None, None, 0)
        fetched = _rules_entry(rules)
        if fetched and abs(time.time() - fetched.time) < self._ttl:
            return fetched
        reason = _entry(outage).get("reason")
        if isinstance(reason, str) and pause_ms > 0:
            return Failed(excerpt(reason), True, retry_after=pause_ms / 1000)
        return None

    async def _share_rules(self, origin: str, fetched: Fetched) -> None:
        left = self._ttl - (time.time() - fetched.time)
        # A 401 says nothing about the rules for a worker whose own middleware logs in.
        if left > 0 and not fetched.used_credentials and fetched.status != _UNAUTHORIZED:
            body = base64.b64encode(fetched.body).decode()
            await self._put(
                "rules", origin, left, status=fetched.status, time=fetched.time, body=body
            )
        await self._redis.call("DEL", self._redis.key("failures", origin))

    async def _share_outage(self, origin: str, failure: Failed) -> Failed:
        (before,) = await self._redis.call("MGET", self._redis.key("failures", origin)) or (None,)
        count = _entry(before).get("count")
        count = count + 1 if isinstance(count, int) and count > 0 else 1
        pause = max(backoff(count), failure.retry_after)
        await self._put("failures", origin, pause + _OUTAGE_MEMORY, count=count)
        await self._put("outage", origin, pause, reason=failure.reason)
        return failure

    async def _put(self, kind: str, origin: str, seconds: float, **fields: object) -> None:
        entry = json.dumps({"version": FORMAT, **fields})
        await self._redis.call("SET", self._redis.key(kind, origin), entry, "PX", _ms(seconds))


def _entry(stored: bytes | None) -> dict[str, Any]:
    """A corrupt or unknown entry is an empty one."""
    try:
        entry = json.loads(stored or b"{}")
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) and entry.get("version") == FORMAT else {}


def _rules_entry(stored: bytes | None) -> Fetched | None:
    entry = _entry(stored)
    try:
        body = base64.b64decode(entry["body"], validate=True)
        fetched = Fetched(int(entry["status"]), body[:READ_LIMIT], float(entry["time"]))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return fetched if 200 <= fetched.status < 500 and fetched.status != 429 else None
