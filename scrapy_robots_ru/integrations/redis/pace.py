"""Turns and pauses that all workers keep."""

import uuid
from dataclasses import dataclass

from ...clock import Clock, Timer
from ...events import Events, Paused
from ...pacing.pace import Delay
from ...pacing.pauses import Pauses
from .connection import EXPIRE_OWN, FORMAT, TAKE, Connection, ms

GRACE = 3.0  # how long a worker may be silent, blocked or dead, before it loses a turn
PAUSE_POLL = 0.1

# If the key is no longer ours, the next turn still must not come sooner.
_GIVE_BACK = """
local is_own = redis.call('MGET', KEYS[1])[1] == ARGV[1]
if is_own or redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then
  redis.call('SET', KEYS[1], ARGV[3], 'PX', ARGV[2])
end
"""
_NOW = "local time = redis.call('TIME') local now = time[1] * 1000 + math.floor(time[2] / 1000)"
PAUSE = f"""{_NOW}
local length = tonumber(ARGV[2])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now)
if (tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) or 0) < now + length then
  redis.call('ZADD', KEYS[1], now + length, ARGV[1])
  length = math.max(length, redis.call('PTTL', KEYS[1]))
  redis.call('PEXPIRE', KEYS[1], length)
  redis.call('SET', KEYS[2], ARGV[3], 'PX', length)
end
"""
READ_PAUSES = f"""{_NOW}
return {{now, redis.call('ZRANGEBYSCORE', KEYS[1], now, '+inf', 'WITHSCORES')}}
"""


@dataclass(slots=True)
class _Claim:
    key: str
    token: str
    seconds: float
    renewal: Timer
    confirmed_at: float


class RedisTurns:
    """Only the next turn is ever taken, so a dead worker wastes one at most."""

    def __init__(self, connection: Connection, clock: Clock) -> None:
        self._redis = connection
        self._clock = clock
        self._claims: dict[str, _Claim] = {}

    def holds(self, origin: str) -> bool:
        claim = self._claims.get(origin)
        return claim is not None and self._clock.now() < claim.confirmed_at + GRACE

    async def take(self, origin: str, delay: Delay) -> float:
        key, asked_at = self._redis.key("turn", delay.group, origin), self._clock.now()
        if stale := self._claims.pop(origin, None):
            stale.renewal.cancel()
        token = stale.token if stale else f"{FORMAT}:{uuid.uuid4().hex}"
        if wait := await self._redis.call("EVAL", TAKE, 1, key, token, ms(delay.seconds + GRACE)):
            return float(wait) / 1000
        renewal = Timer(self._clock, lambda: self._clock.spawn(self._renew(origin)))
        renewal.set(GRACE / 3)
        self._claims[origin] = _Claim(key, token, delay.seconds, renewal, asked_at)
        return 0

    def give_back(self, origin: str, free_in: float) -> None:
        if claim := self._claims.pop(origin, None):
            claim.renewal.cancel()
            arguments = claim.key, claim.token, ms(free_in), FORMAT
            self._clock.spawn(self._redis.call("EVAL", _GIVE_BACK, 1, *arguments))

    async def _renew(self, origin: str) -> None:
        if claim := self._claims.get(origin):
            claim.renewal.set(GRACE / 3)
            asked_at, arguments = self._clock.now(), (claim.token, ms(claim.seconds + GRACE))
            if await self._redis.call("EVAL", EXPIRE_OWN, 1, claim.key, *arguments) != 0:
                claim.confirmed_at = asked_at


class RedisPauses:
    """One small key tells whether any pause has changed, so that pages need no call."""

    def __init__(self, connection: Connection, clock: Clock, events: Events, own: Pauses) -> None:
        self._redis = connection
        self._clock = clock
        self._own = own
        self._keys = connection.key("pauses", str(FORMAT)), connection.key("paused", str(FORMAT))
        self._change: bytes | None = None
        self._is_following = False
        events.on(Paused, self._share)

    async def follow(self) -> None:
        """Called before each robots.txt, so that an origin's first page knows of its pause."""
        if not self._is_following:
            self._is_following = True
            self._clock.spawn(self._poll())
        await self._read()

    def _share(self, event: Paused) -> None:
        arguments = event.origin, ms(event.seconds), uuid.uuid4().hex
        self._clock.spawn(self._redis.call("EVAL", PAUSE, 2, *self._keys, *arguments))

    async def _poll(self) -> None:
        while True:
            await self._clock.sleep(PAUSE_POLL)
            await self._read()

    async def _read(self) -> None:
        (change,) = await self._redis.call("MGET", self._keys[1]) or (None,)
        if change in (None, self._change):
            return
        if answer := await self._redis.call("EVAL", READ_PAUSES, 1, self._keys[0]):
            self._change, (now, ends) = change, answer
            for origin, end in zip(ends[::2], ends[1::2], strict=True):
                self._own.extend(origin.decode(errors="replace"), (float(end) - now) / 1000)
