"""One fetch of each robots.txt for all workers."""

import asyncio
import base64
import json
import math
import time
import uuid
from typing import Any

from ...context import Context, Part
from ...fetching.body import READ_LIMIT
from ...fetching.download import has_credentials
from ...origins.outcome import Attempt, Failed, Fetched, FileSource, Outcome, backoff
from ...rules.text import excerpt
from .connection import FORMAT, Connection, ms
from .pace import RENEW, TAKE, RedisPauses

LEASE = 4.0  # the longest that a dead worker holds the others up
_POLL = 0.1
_OUTAGE_MEMORY = 120.0

_READ = """
local entries = redis.call('MGET', KEYS[1], KEYS[2])
return {entries[1], entries[2], redis.call('PTTL', KEYS[2])}
"""


class SharedSource(Part):
    """One worker takes a lease and fetches; the others read its result."""

    def __init__(
        self, context: Context, source: FileSource, connection: Connection, pauses: RedisPauses
    ) -> None:
        super().__init__(context)
        self._source = source
        self._redis = connection
        self._pauses = pauses

    async def fetch(self, attempt: Attempt) -> Outcome:
        await self._pauses.follow()
        if has_credentials(self._crawler, attempt.url, attempt.page):
            return await self._source.fetch(attempt)
        lease, token = self._redis.key("lease", _name(attempt)), uuid.uuid4().hex
        # Another file may first have to wait for its turn.
        give_up = self._clock.now() + attempt.timeout + LEASE if attempt.is_robots_txt else math.inf
        while not (shared := await self._read(_name(attempt))):
            if not await self._redis.run(TAKE, [lease], token, ms(LEASE)):
                return await self._fetch_for_all(attempt, lease, token)
            if self._clock.now() > give_up:
                return Failed("another worker's fetch has not ended", True)
            await self._clock.sleep(_POLL)
        return shared

    async def _fetch_for_all(self, attempt: Attempt, lease: str, token: str) -> Outcome:
        origin = _name(attempt)

        async def renew() -> None:
            while True:
                await asyncio.sleep(LEASE / 4)
                await self._redis.run(RENEW, [lease], token, ms(LEASE))

        renewal = asyncio.ensure_future(renew())
        try:
            # The last holder may have finished between our reading and our taking the lease.
            if shared := await self._read(origin):
                return shared
            outcome = await self._source.fetch(attempt)
            if isinstance(outcome, Fetched):
                await self._share_rules(origin, outcome)
                return outcome
            is_outage = outcome.is_transient and attempt.is_robots_txt
            # Other failures may be this worker's own: its DNS, its proxy.
            return await self._share_outage(origin, outcome) if is_outage else outcome
        finally:
            renewal.cancel()
            await self._redis.run(RENEW, [lease], token, 0)

    async def _read(self, origin: str) -> Outcome | None:
        keys = self._redis.key("rules", origin), self._redis.key("outage", origin)
        rules, outage, pause_ms = await self._redis.run(_READ, keys) or (None, None, 0)
        fetched = _rules_entry(rules)
        if fetched and abs(time.time() - fetched.time) < self._config.cache_ttl:
            return fetched
        reason = _entry(outage).get("reason")
        if isinstance(reason, str) and pause_ms > 0:
            return Failed(excerpt(reason), True, retry_after=pause_ms / 1000)
        return None

    async def _share_rules(self, origin: str, fetched: Fetched) -> None:
        left = self._config.cache_ttl - (time.time() - fetched.time)
        # An unreadable answer may be one worker's own: its proxy is banned, or it must log in.
        if left > 0 and not fetched.used_credentials and not fetched.unreadable:
            body = base64.b64encode(fetched.body).decode()
            entry = {"status": fetched.status, "time": fetched.time, "body": body}
            await self._put("rules", origin, left, **entry)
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
        await self._redis.call("SET", self._redis.key(kind, origin), entry, "PX", ms(seconds))


def _name(attempt: Attempt) -> str:
    return attempt.origin if attempt.is_robots_txt else f"tdmrep:{attempt.origin}"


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
    return fetched if fetched.status >= 200 and not fetched.unreadable else None
