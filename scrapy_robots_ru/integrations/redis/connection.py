"""The connection to Redis, and what happens while it is away."""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar, cast
from urllib.parse import quote

import redis
import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ...base.config import without_secrets
from ...context import Context
from ...exceptions import SettingError

_T = TypeVar("_T")

FORMAT = 1

TIMEOUT = 2.0
_TIMEOUT_STEPS = 20
_RECONNECT_EVERY = 1.0
_CONNECTIONS = 16
_ERRORS = (redis.RedisError, OSError, asyncio.TimeoutError)

_KINDS = ("rules", "outage", "failures", "lease", "turn", "site", "pause", "paused")
# Tries every command that we use on every kind of key, so that a wrong ACL fails at start.
_PROBE = """
for _, key in ipairs(KEYS) do
  redis.call('SET', key, '', 'PX', 1000)
  redis.call('PEXPIRE', key, redis.call('PTTL', key))
  redis.call('MGET', key)
  redis.call('DEL', key)
end
"""
_REMEDIES = {  # by a pattern in the error
    "read ?only": "It is a read-only replica; give the primary's address",
    "cluster|slot|moved": "Redis Cluster is not supported",
    "noperm|acl|can't (run|access)": (
        "Its ACL must allow SELECT, EVAL, SET, MGET, DEL, PTTL and PEXPIRE "
        "under ROBOTS_REDIS_PREFIX"
    ),
    "oom|memory": "It is out of memory",
}


def ms(seconds: float) -> int:
    """A key's time to live, in whole milliseconds. Redis takes none below 1."""
    return max(math.ceil(seconds * 1000), 1)


class Connection:
    """Sends commands to Redis. While Redis is away, each returns a default value at once."""

    def __init__(self, context: Context) -> None:
        url = context.config.redis_url or ""
        self._clock = context.clock
        self._log = context.log
        self._prefix = context.config.redis_prefix
        self._where = without_secrets(url)
        self._is_up = True
        # No error is chained or quoted blindly: redis-py's may hold a piece of the URL.
        try:
            self._check(url)
            self._pool = redis.asyncio.BlockingConnectionPool.from_url(
                url,
                max_connections=_CONNECTIONS,
                timeout=None,
                socket_timeout=None,
                socket_connect_timeout=None,
                retry=Retry(NoBackoff(), 1),  # a pooled connection may have gone stale
                retry_on_error=[redis.ConnectionError],
            )
            self._pool.make_connection()  # type: ignore[no-untyped-call,unused-ignore]
        except (ValueError, TypeError) as error:
            raise SettingError("ROBOTS_REDIS_URL", self._where, self._valid_url(error)) from None
        except _ERRORS as error:
            raise ConnectionError(
                f"Cannot use Redis at ROBOTS_REDIS_URL = {self._where!r} "
                f"({type(error).__name__}). {_remedy(error)}."
            ) from None
        self._client = redis.asyncio.Redis.from_pool(self._pool)

    def _valid_url(self, error: Exception) -> str:
        """What to ask of the user, in the place of a URL that redis-py cannot use."""
        option = re.search(r"keyword argument '(\w+)'", str(error))
        if option and not self._where.endswith("..."):
            return f"no option {option[1]!r}, which redis-py {redis.__version__} lacks"
        return "a Redis URL, with any '/', '?', '#' or '@' in its password percent-encoded"

    def _check(self, url: str) -> None:
        """Raise unless Redis lets us do all that we are going to."""
        client = redis.Redis.from_url(url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT)
        with client:
            keys = [self.key(kind, "probe") for kind in _KINDS]
            client.eval(_PROBE, len(keys), *keys)

    def key(self, kind: str, *names: str) -> str:
        quoted = (quote(name, safe=":/*") for name in names)
        return ":".join([self._prefix, kind, *quoted])

    async def get(self, key: str) -> bytes | None:
        # Unlike GET, MGET gives nothing for a key of another type.
        values: list[bytes | None] = await self._call("MGET", key, if_away=[None])
        return values[0]

    async def put(self, key: str, value: str, seconds: float) -> None:
        await self._call("SET", key, value, "PX", ms(seconds), if_away=None)

    async def delete(self, key: str) -> None:
        await self._call("DEL", key, if_away=None)

    async def run(self, script: str, keys: Sequence[str], *arguments: str | int, if_away: _T) -> _T:
        """A script's result, which has the type of `if_away`."""
        return await self._call("EVAL", script, len(keys), *keys, *arguments, if_away=if_away)

    async def _call(self, *command: str | int, if_away: _T) -> _T:
        if not self._is_up:
            return if_away
        try:
            return cast(_T, await self._execute(*command))
        except _ERRORS as error:
            if self._is_up:
                self._is_up = False
                self._log.warning(
                    "Redis at %s is away (%s). Until it returns, this worker enforces robots.txt "
                    "and Crawl-delay on its own.",
                    self._where,
                    type(error).__name__,
                )
                self._clock.spawn(self._reconnect())
            return if_away

    async def _execute(self, *command: str | int) -> object:
        """Send one command, within TIMEOUT.

        The time is counted in steps, so that a spider's callback that blocks the event loop uses
        up only one step, and does not make Redis look away.
        """
        execute: Callable[..., Awaitable[object]] = self._client.execute_command
        running = asyncio.ensure_future(execute(*command))
        try:
            for _ in range(_TIMEOUT_STEPS):
                await asyncio.wait([running], timeout=TIMEOUT / _TIMEOUT_STEPS)
                if running.done():
                    return running.result()
            raise asyncio.TimeoutError
        finally:
            running.cancel()

    async def _reconnect(self) -> None:
        while not self._is_up:
            await self._clock.sleep(_RECONNECT_EVERY)
            try:
                # After a failover, the old connections lead to a replica.
                await self._pool.disconnect(inuse_connections=False)
                # A write: a Redis that is full or read-only still answers PING.
                await self._execute("SET", self.key("lease", "probe"), "", "PX", 1)
            except _ERRORS:
                continue
            self._is_up = True
        self._log.info("Redis at %s is back; robots.txt and pace are shared again.", self._where)

    async def close(self) -> None:
        await self._client.aclose()


def _remedy(error: Exception) -> str:
    text = f"{type(error).__name__} {error}"
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, text, re.IGNORECASE):
            return remedy
    return "Start Redis, or correct the address or the password"
