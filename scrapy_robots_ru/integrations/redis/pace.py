"""Turns and pauses that all workers keep."""

import math
import uuid
from dataclasses import dataclass
from urllib.parse import unquote

from scrapy.utils.python import to_unicode

from ...base.clock import Timer
from ...base.events import Paused
from ...context import Context, Part
from ...pacing.names import has_other_names
from ...pacing.pace import POLLS_PER_DELAY, PacedOrigin, Paces
from .connection import FORMAT, Connection, ms

GRACE = 3.0  # how long a worker may be silent, blocked or dead, before it loses a turn
PAUSE_POLL = 0.1

# A turn or a lease is a key that expires, so Redis's clock alone decides. One without an expiry is
# not ours, and counts as free.
# The first key is the origin's, and expires when its next turn is free. A second one is for all
# names of its site, whose delays may differ: its value less its PTTL is the age of the last turn.
TAKE = """
for at, key in ipairs(KEYS) do
  local left, value = redis.call('PTTL', key), redis.call('MGET', key)[1]
  if left > 0 and value ~= ARGV[1] then
    if at == 2 and tonumber(value) then left = left - value + ARGV[3] end
    if left > 0 then return left end
  end
end
for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[1], 'PX', ARGV[2]) end
return 0
"""
RENEW = """
if redis.call('MGET', KEYS[1])[1] ~= ARGV[1] then return 0 end
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, ARGV[2]) end
return 1
"""
# If a key is no longer ours, the next turn still must not come sooner.
_GIVE_BACK = """
for at, key in ipairs(KEYS) do
  local value, length = ARGV[2 * at], ARGV[2 * at + 1]
  local old = redis.call('MGET', key)[1]
  if old == ARGV[1] or redis.call('PTTL', key) < tonumber(ARGV[3]) then
    redis.call('SET', key, value, 'PX', length)
  end
end
"""
# The list has a token that marks each change, and then a line for each paused origin. A script
# may touch only the keys that it is given, so those after the second are the lines to check.
_PAUSE = """
local length, lines, ended = tonumber(ARGV[1]), {ARGV[2], KEYS[2]}, {[KEYS[2]] = true}
if redis.call('PTTL', KEYS[2]) >= length then return end
redis.call('SET', KEYS[2], '', 'PX', length)
for at = 3, #KEYS do ended[KEYS[at]] = ended[KEYS[at]] or redis.call('PTTL', KEYS[at]) <= 0 end
for key in string.gmatch(redis.call('MGET', KEYS[1])[1] or '', '\\n([^\\n]+)') do
  if not ended[key] then table.insert(lines, key) end
end
length = math.max(length, redis.call('PTTL', KEYS[1]))
redis.call('SET', KEYS[1], table.concat(lines, '\\n'), 'PX', length)
"""
_TIME_LEFT = """
local left = {}
for at, key in ipairs(KEYS) do left[at] = redis.call('PTTL', key) end
return left
"""


@dataclass(slots=True)
class _Claim:
    keys: list[str]
    token: str
    timer: Timer
    confirmed_at: float = -math.inf
    ask_at: float = -math.inf  # infinite while the answer is on its way


class RedisTurns(Part):
    """Only the next turn is ever taken, so a dead worker wastes one at most."""

    def __init__(self, context: Context, connection: Connection) -> None:
        super().__init__(context)
        self._redis = connection
        self._agent = self._config.agents[0].lower()
        self._claims: dict[PacedOrigin, _Claim] = {}

    def wait_time(self, origin: PacedOrigin) -> float:
        if not (claim := self._claims.get(origin)):
            keys = [self._redis.key("turn", origin.group, origin.name)]
            if has_other_names(origin.name):
                keys.append(self._redis.key("site", str(FORMAT), self._agent, origin.pace.name))
            timer = Timer(self._clock, lambda: self._clock.spawn(self._renew(origin)))
            claim = self._claims[origin] = _Claim(keys, f"{FORMAT}:{uuid.uuid4().hex}", timer)
        now = self._clock.now()
        if now < claim.confirmed_at + GRACE:
            return 0
        if now >= claim.ask_at:
            claim.ask_at = math.inf
            claim.timer.cancel()
            self._clock.spawn(self._take(origin, claim))
        return claim.ask_at - now

    def give_back(self, origin: PacedOrigin, free_in: float) -> None:
        if claim := self._claims.pop(origin, None):
            claim.timer.cancel()
            kept = ms(max(self._config.max_crawl_delay, origin.delay))
            age = math.floor((origin.delay - free_in) * 1000)
            values = FORMAT, ms(free_in), kept + age, kept
            self._clock.spawn(self._redis.run(_GIVE_BACK, claim.keys, claim.token, *values))

    async def _take(self, origin: PacedOrigin, claim: _Claim) -> None:
        asked_at, delay = self._clock.now(), origin.delay
        left = await self._redis.run(TAKE, claim.keys, claim.token, ms(delay + GRACE), ms(delay))
        wait = min((left or 0) / 1000, delay / POLLS_PER_DELAY)
        claim.ask_at = self._clock.now() + wait
        claim.confirmed_at = -math.inf if wait else asked_at
        claim.timer.set(wait + GRACE / 3)
        origin.pace.advance()

    async def _renew(self, origin: PacedOrigin) -> None:
        if not (claim := self._claims.get(origin)) or claim.ask_at == math.inf:
            return
        turn, asked_at = origin.pace.turn, self._clock.now()
        if turn and turn.origin is origin:
            claim.timer.set(GRACE / 3)
            if await self._redis.run(RENEW, claim.keys, claim.token, ms(origin.delay + GRACE)) != 0:
                claim.confirmed_at = asked_at
        elif claim.confirmed_at > -math.inf:  # nothing came for it
            self.give_back(origin, 0)
        else:
            del self._claims[origin]


class RedisPauses(Part):
    """One key lists them all and is polled, so that pages need no call."""

    def __init__(self, context: Context, connection: Connection, paces: Paces) -> None:
        super().__init__(context)
        self._redis = connection
        self._paces = paces
        self._listed: list[str] = []
        self._list_key = connection.key("paused", str(FORMAT))
        self._stem = connection.key("pause", str(FORMAT), "")
        self._last_list: bytes | None = None
        self._is_following = False
        self._events.on(Paused, self._share)

    async def follow(self) -> None:
        """Called before each robots.txt, so that an origin's first page knows of its pause."""
        if not self._is_following:
            self._is_following = True
            self._clock.spawn(self._poll())
        await self._read()

    def _share(self, event: Paused) -> None:
        keys = self._list_key, self._redis.key("pause", str(FORMAT), event.origin), *self._listed
        arguments = ms(event.seconds), uuid.uuid4().hex
        self._clock.spawn(self._redis.run(_PAUSE, keys, *arguments))

    async def _poll(self) -> None:
        while True:
            await self._clock.sleep(PAUSE_POLL)
            await self._read()

    async def _read(self) -> None:
        (listed,) = await self._redis.call("MGET", self._list_key) or (None,)
        if listed in (None, self._last_list):
            return
        keys = to_unicode(listed, errors="replace").split("\n")[1:]
        if times := await self._redis.run(_TIME_LEFT, keys):
            self._last_list, self._listed = listed, keys
            for key, left in zip(keys, times, strict=True):
                self._paces.of(unquote(key.removeprefix(self._stem))).backoff.pause(left / 1000)
