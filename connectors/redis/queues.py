"""Reading a list or a stream. Each reading also has the server ring at the key's next change."""

from collections.abc import AsyncIterator

from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget
from jobtide.connectors.redis.client import Client
from jobtide.connectors.redis.connection import count_of, tolerating, understood
from jobtide.connectors.redis.settings import ListSettings, StreamSettings
from jobtide.pipeline.records.problem import Problem, ProblemError

CONSUMER = "jobtide"  # its name in the group, under dispatch
_COUNTERS = {b"list": "LLEN", b"set": "SCARD", b"zset": "ZCARD", b"hash": "HLEN"}

# A script, so that the counts are of one moment and no entry leaves the server. The group's own `lag` is
# wrong or absent after deletions, so entries are counted, as far as that is cheap for the server.
_STREAM_COUNTS = """
local key, name, consumer, idle_ms = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local function map(list)
    local fields = {}
    for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
    return fields
end
local length = redis.call('XLEN', key)
if length == 0 and redis.call('EXISTS', key) == 0 then return {} end
local stream, group = map(redis.call('XINFO', 'STREAM', key)), nil
local added = stream['entries-added'] or false
for _, each in ipairs(name == '' and {} or redis.call('XINFO', 'GROUPS', key)) do
    if map(each).name == name then group = map(each) end
end
if not group then return {length, false, added} end

local waiting, bytes, last = 0, 0, group['last-delivered-id']
while last ~= stream['last-generated-id'] do
    local entries = redis.call('XRANGE', key, '(' .. last, '+', 'COUNT', 10)
    if #entries == 0 then break end
    if waiting == 0 and entries[1][1] == stream['first-entry'][1] then waiting = length break end
    waiting, last = waiting + #entries, entries[#entries][1]
    for _, entry in ipairs(entries) do
        for _, part in ipairs(entry[2]) do bytes = bytes + #part end
    end
    if #entries == 10 and (waiting >= 1000 or bytes > 1000000) then
        waiting = math.max(waiting, math.min(group.lag or waiting, length))
        break
    end
end
local again = 0
if group.pending > 0 and consumer ~= '' then
    again = #redis.call('XPENDING', key, name, '-', '+', 1000, consumer)
elseif group.pending > 0 and idle_ms ~= '' then
    again = #redis.call('XPENDING', key, name, 'IDLE', idle_ms, '-', '+', 1000)
end
return {waiting + again, group.pending - again, added}
"""


class _Key(Queue):
    def __init__(self, settings: ListSettings | StreamSettings, context: Context) -> None:
        self._name, self._key, endpoint = settings.queue, settings.queue.encode(), settings.endpoint(context)
        self._client = context.share(Client, endpoint, context.allowed, False)
        self.budget = context.share(Budget, endpoint.seeds)

    def listen(self) -> AsyncIterator[None]:
        return self._client.changes(self._key)


class ListQueue(_Key):
    """Or a set, a sorted set or a hash. Redis keeps no empty one, so a missing key is an empty queue."""

    _counter = "LLEN"

    async def read(self, cause: Cause) -> Measurement:
        with understood(self._client):
            with tolerating("WRONGTYPE"):
                return await self._count()
            self._counter = _COUNTERS.get(await self._client.call(self._key, "TYPE", self._key), "LLEN")
            return await self._count()

    async def _count(self) -> Measurement:
        return Measurement(count_of(await self._client.call(self._key, self._counter, self._key)))


class StreamQueue(_Key):
    def __init__(self, settings: StreamSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._group, self._is_dispatched = settings.consumer_group, context.dispatched
        idle_ms = "" if settings.reclaim_after is None else round(settings.reclaim_after * 1000)
        self._arguments = (self._key, self._group, CONSUMER if context.dispatched else "", idle_ms)
        self._added = self._forgotten = 0

    async def read(self, cause: Cause) -> Measurement:
        counts = await self._client.call(self._key, "EVAL", _STREAM_COUNTS, 1, *self._arguments)
        if counts == []:
            raise ProblemError("QueueNotFound", f"Redis at {self._client} has no stream {self._name} yet")
        with understood(self._client):
            ready, unacked, added = counts
            warning = None
            if unacked is None and self._group:
                unacked = 0
                if not self._is_dispatched:
                    message = f"Stream {self._name} has no group {self._group} yet, so all its entries count"
                    warning = Problem("GroupNotFound", message)
            return Measurement(
                count_of(ready),
                unacked=None if unacked is None else count_of(unacked),
                arrivals=None if added is None else self._arrivals(count_of(added)),  # from Redis 7 on
                warning=warning,
            )

    def _arrivals(self, added: int) -> int:
        """The stream's own total falls when it is made anew, or a replica that was behind takes over."""
        self._forgotten += max(self._added - added, 0)
        self._added = added
        return self._forgotten + added
