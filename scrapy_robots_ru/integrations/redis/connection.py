"""The connection to Redis, and what happens while it is away."""

import asyncio
import math
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import redis
import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ...base.config import without_secrets
from ...context import Context, Part
from ...exceptions import SettingError

FORMAT = 1

TIMEOUT = 2.0
_TIMEOUT_STEPS = 20
_RECONNECT_EVERY = 1.0
_CONNECTIONS = 16
_ERRORS = (redis.RedisError, OSError, asyncio.TimeoutError)

_KINDS = ("rules", "outage", "failures", "lease", "turn", "site", "pause", "paused")
# Every command that we use, on every kind of key.
_PROBE = """
for _, key in ipairs(KEYS) do
  redis.call('SET', key, '', 'PX', 1000)
  redis.call('PEXPIRE', key, redis.call('PTTL', key))
  redis.call('MGET', key)
  redis.call('DEL', key)
end
"""
_REMEDIES = (
    ("read ?only", "It is a read-only replica; give the primary's address"),
    ("cluster|slot|moved", "Redis Cluster is not supported"),
    (
        "noperm|acl|can't (run|access)",
        "Its ACL must allow SELECT, EVAL, SET, MGET, DEL, PTTL and PEXPIRE "
        "under ROBOTS_REDIS_PREFIX",
    ),
    ("oom|memory", "It is out of memory"),
    ("", "Start Redis, or correct the address or the password"),
)


def ms(seconds: float) -> int:
    return max(math.ceil(seconds * 1000), 1)


class Connection(Part):
    """Calls that give None, at once, while Redis is away."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._where = without_secrets(url := self._config.redis_url or "")
        self.is_up = True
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
            valid = "a Redis URL, with any '/', '?', '#' or '@' in its password percent-encoded"
            option = re.search(r"keyword argument '(\w+)'", str(error))
            if option and not self._where.endswith("..."):
                valid = f"no option {option[1]!r}, which redis-py {redis.__version__} lacks"
            raise SettingError("ROBOTS_REDIS_URL", self._where, valid) from None
        except _ERRORS as error:
            text = f"{type(error).__name__} {error}"
            remedy = next(remedy for sign, remedy in _REMEDIES if re.search(sign, text, re.I))
            raise ConnectionError(
                f"Cannot use Redis at ROBOTS_REDIS_URL = {self._where!r} "
                f"({type(error).__name__}). {remedy}."
            ) from None
        self._client: Any = redis.asyncio.Redis.from_pool(self._pool)

    def _check(self, url: str) -> None:
        client = redis.Redis.from_url(url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT)
        with client:
            keys = [self.key(kind, "probe") for kind in _KINDS]
            client.eval(_PROBE, len(keys), *keys)

    def key(self, kind: str, *names: str) -> str:
        quoted = (quote(name, safe=":/*") for name in names)
        return ":".join([self._config.redis_prefix, kind, *quoted])

    async def call(self, *command: str | int) -> Any:
        if not self.is_up:
            return None
        try:
            return await self._execute(*command)
        except _ERRORS as error:
            if self.is_up:
                self.is_up = False
                self._log.warning(
                    "Redis at %s is away (%s). Until it returns, this worker enforces robots.txt "
                    "and Crawl-delay on its own.",
                    self._where,
                    type(error).__name__,
                )
                self._clock.spawn(self._reconnect())
            return None

    async def run(self, script: str, keys: Sequence[str], *arguments: str | int) -> Any:
        return await self.call("EVAL", script, len(keys), *keys, *arguments)

    async def _execute(self, *command: str | int) -> Any:
        """The timeout runs in steps, so that a callback that blocks the loop uses up only one."""
        running = asyncio.ensure_future(self._client.execute_command(*command))
        try:
            for _ in range(_TIMEOUT_STEPS):
                await asyncio.wait([running], timeout=TIMEOUT / _TIMEOUT_STEPS)
                if running.done():
                    return running.result()
            raise asyncio.TimeoutError
        finally:
            running.cancel()

    async def _reconnect(self) -> None:
        while not self.is_up:
            await self._clock.sleep(_RECONNECT_EVERY)
            try:
                # After a failover, the old connections lead to a replica.
                await self._pool.disconnect(inuse_connections=False)
                # A write: a Redis that is full or read-only still answers PING.
                await self._execute("SET", self.key("lease", "probe"), "", "PX", 1)
            except _ERRORS:
                continue
            self.is_up = True
        self._log.info("Redis at %s is back; robots.txt and pace are shared again.", self._where)

    async def close(self) -> None:
        await self._client.aclose()
