"""Pauses that all workers keep, once a site has asked one of them to slow down."""

import uuid
from urllib.parse import unquote

from scrapy.utils.python import to_unicode

from ...base.events import Paused
from ...context import Context
from ...pacing.pace import Paces
from .connection import FORMAT, Connection, ms

PAUSE_POLL = 0.1

# Pauses an origin. KEYS[1] lists all pauses: a token that changes with each write, and then a line
# with the key of each paused origin. KEYS[2] is this origin's key. A script may touch only the keys
# that it is given, so the listed ones follow, and those that have expired leave the list.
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


class RedisPauses:
    """Shares pauses through one key that lists them all. It is polled, so pages need no call."""

    def __init__(self, context: Context, connection: Connection, paces: Paces) -> None:
        self._clock = context.clock
        self._redis = connection
        self._paces = paces
        self._list_key = connection.key("paused", str(FORMAT))
        self._key_prefix = connection.key("pause", str(FORMAT), "")
        self._last_list: bytes | None = None
        self._listed_keys: list[str] = []
        self._is_following = False
        context.events.on(Paused, self._share)

    async def follow(self) -> None:
        """Read the pauses and keep polling them. Even an origin's first page must keep a pause."""
        if not self._is_following:
            self._is_following = True
            self._clock.spawn(self._poll())
        await self._read()

    def _share(self, event: Paused) -> None:
        own_key = self._redis.key("pause", str(FORMAT), event.origin)
        keys = [self._list_key, own_key, *self._listed_keys]
        token = uuid.uuid4().hex
        self._clock.spawn(self._redis.run(_PAUSE, keys, ms(event.seconds), token, if_away=None))

    async def _poll(self) -> None:
        while True:
            await self._clock.sleep(PAUSE_POLL)
            await self._read()

    async def _read(self) -> None:
        listed = await self._redis.get(self._list_key)
        if listed is None or listed == self._last_list:
            return
        _token, *keys = to_unicode(listed, errors="replace").split("\n")
        times_left: list[int] = await self._redis.run(_TIME_LEFT, keys, if_away=[])
        if not times_left:
            return
        self._last_list = listed
        self._listed_keys = keys
        for key, left_ms in zip(keys, times_left, strict=True):
            origin = unquote(key.removeprefix(self._key_prefix))
            self._paces.of(origin).backoff.pause(left_ms / 1000)
