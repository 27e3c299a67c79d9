"""One fetch of each robots.txt for all workers."""

import asyncio
import base64
import json
import math
import time
import uuid
from dataclasses import replace
from typing import NamedTuple

from ...context import Context
from ...fetching.body import READ_LIMIT
from ...fetching.download import has_credentials
from ...origins.outcome import Attempt, Failed, Fetched, FileSource, Outcome, retry_pause
from ...rules.text import excerpt
from .connection import FORMAT, Connection, ms
from .pauses import RedisPauses
from .turns import RENEW, TAKE

LEASE = 4.0  # the longest that a dead worker holds the others up
KEPT_AFTER_EXPIRY = 86_400.0  # so long, rules can still stand in for an unreadable answer
_POLL = 0.1
_OUTAGE_MEMORY = 120.0

_READ = """
local entries = redis.call('MGET', KEYS[1], KEYS[2])
return {entries[1], entries[2], redis.call('PTTL', KEYS[2])}
"""


class _Stored(NamedTuple):
    """The result of `_READ`."""

    rules: bytes | None = None
    outage: bytes | None = None
    pause_ms: int = 0


class SharedSource:
    """Gets a file for all workers: one takes a lease and fetches, and the others read that."""

    def __init__(
        self, context: Context, source: FileSource, connection: Connection, pauses: RedisPauses
    ) -> None:
        self._crawler = context.crawler
        self._clock = context.clock
        self._cache_ttl = context.config.cache_ttl
        self._source = source
        self._redis = connection
        self._pauses = pauses

    async def fetch(self, attempt: Attempt) -> Outcome:
        await self._pauses.follow()
        if has_credentials(self._crawler, attempt.url, attempt.page):
            return await self._source.fetch(attempt)
        name = _name(attempt)
        lease = self._redis.key("lease", name)
        token = uuid.uuid4().hex
        # tdmrep.json has no deadline, since its fetch may first wait for the site's turn.
        deadline = (
            self._clock.now() + attempt.timeout + LEASE if attempt.is_robots_txt else math.inf
        )
        while not (shared := await self._read(attempt)):
            others_lease_ms = await self._redis.run(TAKE, [lease], token, ms(LEASE), if_away=0)
            if not others_lease_ms:
                return await self._fetch_for_all(attempt, lease, token)
            if self._clock.now() > deadline:
                return Failed("another worker's fetch has not ended", is_transient=True)
            await self._clock.sleep(_POLL)
        return shared

    async def _fetch_for_all(self, attempt: Attempt, lease: str, token: str) -> Outcome:
        name = _name(attempt)

        async def renew() -> None:
            while True:
                await asyncio.sleep(LEASE / 4)
                await self._redis.run(RENEW, [lease], token, ms(LEASE), if_away=0)

        renewal = asyncio.ensure_future(renew())
        try:
            # The last holder may have finished between our reading and our taking the lease.
            if shared := await self._read(attempt):
                return shared
            outcome = await self._source.fetch(attempt)
            if isinstance(outcome, Fetched):
                outcome = await self._last_good_if_unreadable(attempt, outcome)
                await self._share_rules(attempt, outcome)
            elif outcome.is_transient and attempt.is_robots_txt:
                # Other failures may be this worker's own: its DNS, its proxy.
                await self._share_outage(name, outcome)
            return outcome
        finally:
            renewal.cancel()
            await self._redis.run(RENEW, [lease], token, 0, if_away=0)  # this ends the lease

    async def _last_good_if_unreadable(self, attempt: Attempt, fetched: Fetched) -> Fetched:
        """The answer, or the expired rules in Redis if the answer cannot be read."""
        unreadable = attempt.unreadable(fetched)
        if not unreadable:
            return fetched
        stored = await self._redis.get(self._redis.key("rules", _name(attempt)))
        last_good = _rules_entry(stored, attempt)
        return replace(last_good, renewal_error=unreadable) if last_good else fetched

    async def _read(self, attempt: Attempt) -> Outcome | None:
        """Fresh rules or a running outage, if a worker has stored either."""
        name = _name(attempt)
        keys = [self._redis.key("rules", name), self._redis.key("outage", name)]
        stored = _Stored(*await self._redis.run(_READ, keys, if_away=_Stored()))
        fetched = _rules_entry(stored.rules, attempt)
        if fetched and abs(time.time() - fetched.time) < self._cache_ttl:
            return fetched
        reason = _entry(stored.outage).get("reason")
        if isinstance(reason, str) and stored.pause_ms > 0:
            return Failed(excerpt(reason), is_transient=True, retry_after=stored.pause_ms / 1000)
        return None

    async def _share_rules(self, attempt: Attempt, fetched: Fetched) -> None:
        """Store the file for all workers. A copy that has expired keeps its date."""
        name = _name(attempt)
        left = max(self._cache_ttl - (time.time() - fetched.time), 0) + KEPT_AFTER_EXPIRY
        # An unreadable answer may be one worker's own: its proxy is banned, or it must log in.
        if not fetched.is_private and not attempt.unreadable(fetched):
            bodies = {"body": base64.b64encode(fetched.body).decode()}
            if fetched.error_page:
                bodies["error_page"] = base64.b64encode(fetched.error_page).decode()
            await self._put("rules", name, left, status=fetched.status, time=fetched.time, **bodies)
        await self._redis.delete(self._redis.key("failures", name))

    async def _share_outage(self, name: str, failure: Failed) -> None:
        """Keep all workers off the site, for longer with each failure in a row."""
        before = _entry(await self._redis.get(self._redis.key("failures", name))).get("count")
        count = before + 1 if isinstance(before, int) and before > 0 else 1
        pause = max(retry_pause(count), failure.retry_after)
        await self._put("failures", name, pause + _OUTAGE_MEMORY, count=count)
        await self._put("outage", name, pause, reason=failure.reason)

    async def _put(self, kind: str, name: str, seconds: float, **fields: object) -> None:
        entry = json.dumps({"version": FORMAT, **fields})
        await self._redis.put(self._redis.key(kind, name), entry, seconds)


def _name(attempt: Attempt) -> str:
    """The name of the attempt's file in keys."""
    return attempt.origin if attempt.is_robots_txt else f"tdmrep:{attempt.origin}"


def _entry(stored: bytes | None) -> dict[str, object]:
    """The fields of an entry. A corrupt or unknown one has none."""
    try:
        entry = json.loads(stored or b"{}")
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) and entry.get("version") == FORMAT else {}


def _rules_entry(stored: bytes | None, attempt: Attempt) -> Fetched | None:
    """The answer in an entry, if it is one that a worker would have stored."""
    entry = _entry(stored)
    match entry:
        case {"status": int(status), "body": str(encoded), "time": int() | float() as when}:
            try:
                body = base64.b64decode(encoded, validate=True)
                error_page = base64.b64decode(str(entry.get("error_page", "")))[:READ_LIMIT]
                fetched = Fetched(status, body[:READ_LIMIT], float(when), error_page=error_page)
            except (ValueError, OverflowError):
                return None
            if status >= 200 and not attempt.unreadable(fetched):
                return fetched
    return None
