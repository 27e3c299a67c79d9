"""Turns and pauses that all workers keep."""

import uuid
from dataclasses import dataclass
from urllib.parse import unquote

from ...base.clock import Clock, Timer
from ...base.events import Events, Paused
from ...origins.last_turns import Delay
from ...origins.rate import Pauses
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
# The list has a token that marks each change, and then a line for each paused origin.
_PAUSE = """
local length, lines = tonumber(ARGV[1]), {ARGV[2], KEYS[2]}
if redis.call('PTTL', KEYS[2]) >= length then return end
redis.call('SET', KEYS[2], '', 'PX', length)
for key in string.gmatch(redis.call('MGET', KEYS[1])[1] or '', '\\n([^\\n]+)') do
  local left = redis.call('PTTL', key)
  if left > 0 and key ~= KEYS[2] then
    table.insert(lines, key)
    length = math.max(length, left)
  end
end
redis.call('SET', KEYS[1], table.concat(lines, '\\n'), 'PX', length)
"""
_TIME_LEFT = """
local left = {}
for at, key in ipairs(KEYS) do left[at] = redis.call('PTTL', key) end
return left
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
    """One key lists them all and is polled, so that pages need no call."""

    def __init__(self, connection: Connection, clock: Clock, events: Events, own: Pauses) -> None:
        self._redis = connection
        self._clock = clock
        self._own = own
        self._list_key = connection.key("paused", str(FORMAT))
        self._stem = connection.key("pause", str(FORMAT), "")
        self._last_list: bytes | None = None
        self._is_following = False
        events.on(Paused, self._share)

    async def follow(self) -> None:
        """Called before each robots.txt, so that an origin's first page knows of its pause."""
        if not self._is_following:
            self._is_following = True
            self._clock.spawn(self._poll())
        await self._read()

    def _share(self, event: Paused) -> None:
        keys = self._list_key, self._redis.key("pause", str(FORMAT), event.origin)
        arguments = ms(event.seconds), uuid.uuid4().hex
        self._clock.spawn(self._redis.call("EVAL", _PAUSE, 2, *keys, *arguments))

    async def _poll(self) -> None:
        while True:
            await self._clock.sleep(PAUSE_POLL)
            await self._read()

    async def _read(self) -> None:
        (listed,) = await self._redis.call("MGET", self._list_key) or (None,)
        if listed in (None, self._last_list):
            return
        keys = listed.decode(errors="replace").split("\n")[1:]
        if times := await self._redis.call("EVAL", _TIME_LEFT, len(keys), *keys):
            self._last_list = listed
            for key, left in zip(keys, times, strict=True):
                self._own.extend(unquote(key.removeprefix(self._stem)), left / 1000)
