"""Turns under a Crawl-delay that all workers keep."""

import math
import uuid
from dataclasses import dataclass

from ...base.clock import Timer
from ...context import Context
from ...pacing.names import has_other_names
from ...pacing.pace import POLLS_PER_DELAY, PacedOrigin
from .connection import FORMAT, Connection, ms

GRACE = 3.0  # how long a worker may be silent, blocked or dead, before it loses a turn
_RENEW_EVERY = GRACE / 3

# TAKE gets a turn or a lease and returns 0, or returns the milliseconds to wait for it.
# Each is a key that expires, so Redis's clock alone decides. A key without an expiry is not ours,
# and counts as free.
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
# Ends a turn. A key that another worker has taken meanwhile is changed only to make it last longer.
_GIVE_BACK = """
for at, key in ipairs(KEYS) do
  local value, length = ARGV[2 * at], ARGV[2 * at + 1]
  local old = redis.call('MGET', key)[1]
  if old == ARGV[1] or redis.call('PTTL', key) < tonumber(ARGV[3]) then
    redis.call('SET', key, value, 'PX', length)
  end
end
"""


@dataclass(slots=True)
class _Claim:
    """This worker's wish for an origin's next turn, or its hold on it."""

    keys: list[str]
    token: str
    timer: Timer  # for its renewal
    confirmed_at: float = -math.inf
    ask_at: float = -math.inf  # infinite while the answer is on its way


class RedisTurns:
    """Takes turns in Redis. A worker reserves only the next turn, so a dead one wastes no more."""

    def __init__(self, context: Context, connection: Connection) -> None:
        self._clock = context.clock
        self._max_crawl_delay = context.config.max_crawl_delay
        self._redis = connection
        self._agent = context.config.agents[0].lower()
        self._claims: dict[PacedOrigin, _Claim] = {}

    def wait_time(self, origin: PacedOrigin) -> float:
        """Seconds until this worker has the turn. Infinite while Redis is being asked."""
        if origin not in self._claims:
            self._claims[origin] = self._new_claim(origin)
        claim = self._claims[origin]
        now = self._clock.now()
        if now < claim.confirmed_at + GRACE:
            return 0
        if now >= claim.ask_at:
            claim.ask_at = math.inf
            claim.timer.cancel()
            self._clock.spawn(self._take(origin, claim))
        return claim.ask_at - now

    def give_back(self, origin: PacedOrigin, free_in: float) -> None:
        """End this worker's turn, and let the next one begin in `free_in` seconds."""
        claim = self._claims.pop(origin, None)
        if not claim:
            return
        claim.timer.cancel()
        kept_ms = ms(max(self._max_crawl_delay, origin.delay))
        age_ms = math.floor((origin.delay - free_in) * 1000)
        # For each key, its value and its time to live.
        for_origin = [FORMAT, ms(free_in)]
        for_site = [kept_ms + age_ms, kept_ms]
        self._clock.spawn(
            self._redis.run(
                _GIVE_BACK, claim.keys, claim.token, *for_origin, *for_site, if_away=None
            )
        )

    def _new_claim(self, origin: PacedOrigin) -> _Claim:
        keys = [self._redis.key("turn", origin.group, origin.name)]
        if has_other_names(origin.name):
            keys.append(self._redis.key("site", str(FORMAT), self._agent, origin.pace.name))
        timer = Timer(self._clock, lambda: self._clock.spawn(self._renew(origin)))
        return _Claim(keys, f"{FORMAT}:{uuid.uuid4().hex}", timer)

    async def _take(self, origin: PacedOrigin, claim: _Claim) -> None:
        """Ask for the turn. While Redis is away, the worker has it."""
        asked_at = self._clock.now()
        delay = origin.delay
        left_ms = await self._redis.run(
            TAKE, claim.keys, claim.token, ms(delay + GRACE), ms(delay), if_away=0
        )
        wait = min(left_ms / 1000, delay / POLLS_PER_DELAY)
        claim.ask_at = self._clock.now() + wait
        claim.confirmed_at = -math.inf if wait else asked_at
        claim.timer.set(wait + _RENEW_EVERY)
        origin.pace.advance()

    async def _renew(self, origin: PacedOrigin) -> None:
        """Keep a turn that is in use, and end a claim that is not."""
        claim = self._claims.get(origin)
        if not claim or claim.ask_at == math.inf:
            return
        turn = origin.pace.turn
        if turn and turn.origin is origin:
            asked_at = self._clock.now()
            claim.timer.set(_RENEW_EVERY)
            length_ms = ms(origin.delay + GRACE)
            if await self._redis.run(RENEW, claim.keys, claim.token, length_ms, if_away=1):
                claim.confirmed_at = asked_at
        elif claim.confirmed_at > -math.inf:  # we hold the turn, but no request has used it
            self.give_back(origin, 0)
        else:
            del self._claims[origin]
