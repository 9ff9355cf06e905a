"""The limits on inbound events, at and past each."""

import asyncio
from contextlib import asynccontextmanager

import orjson
import pytest

from jobtide.controller.driver import SteadyClock
from jobtide.controller.streams.inbox import EVENTS_PER_S_MAX, REMEMBERED_MAX, WAITING_MAX, Inbox, Throttle
from jobtide.pipeline.codec.reports import EVENT_BYTES_MAX, NESTING_MAX
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported
from tests.servers.waiting import eventually

NOW = 1_800_000_000.0


class Feed:
    name = "feed"

    def __init__(self, bodies=()):
        self._bodies = bodies

    @asynccontextmanager
    async def subscription(self):
        yield self._each()

    async def _each(self):
        for body in self._bodies:
            yield body
        await asyncio.Future()


def event(type, data, **attributes):
    return orjson.dumps({"type": f"dev.jobtide.{type}", "data": {"namespace": "ns", **data}, **attributes})


def depth(ready, **attributes):
    return event("queue.depth", {"queue": "work", "ready": ready}, **attributes)


def claim(number):
    return event("job.claimed", {"jobUid": str(number)}, id=number)


def padded(size):
    return depth(1).ljust(size)


def nested(levels):
    """The event itself is the first level."""
    return depth(1, extension=orjson.Fragment(b"[" * (levels - 1) + b"0" + b"]" * (levels - 1)))


@pytest.mark.parametrize(("make", "limit"), [(padded, EVENT_BYTES_MAX), (nested, NESTING_MAX)])
def test_an_event_past_a_limit_is_counted_and_the_next_is_taken(make, limit, caplog):
    reports = []
    inbox = Inbox(Feed(), [], reports.append, lambda: NOW)
    for body in (make(limit), make(limit + 1), make(limit * 100), depth(2)):
        inbox.take(body)
    assert [each.ready for each in reports] == [1, 2]
    assert inbox.counts["junk"] == 2
    [warning] = caplog.messages
    assert f"the limit of {limit}" in warning


@pytest.fixture
def released():
    return []


@pytest.fixture
def spent(released):
    """A throttle that has just let a second's worth through."""
    throttle = Throttle(released.append)
    for number in range(EVENTS_PER_S_MAX):
        throttle.offer(DepthReported(NOW, NOW, "ns", "work", number))
    assert (len(released), len(throttle)) == (EVENTS_PER_S_MAX, 0)
    released.clear()
    return throttle


def release(throttle, now):
    while throttle.release_one(now):
        pass


def test_past_the_rate_only_the_newest_depth_of_a_queue_waits(spent, released):
    ages_s = {1: 3, 2: 1, 3: 2}
    fates = [spent.offer(DepthReported(NOW, NOW - age_s, "ns", "work", n)) for n, age_s in ages_s.items()]
    release(spent, NOW)
    assert (fates, released) == (["taken", "superseded", "superseded"], [])
    release(spent, NOW + 0.001)
    assert released == [DepthReported(NOW + 0.001, NOW - 1, "ns", "work", 2)]


def test_what_waits_is_let_through_in_order_at_the_rate(spent, released):
    for number in range(WAITING_MAX):
        spent.offer(ClaimReported(NOW, NOW, "ns", str(number)))
    release(spent, NOW + 0.5)
    assert [int(each.job_uid) for each in released] == list(range(EVENTS_PER_S_MAX // 2))


def test_no_depth_is_lost_to_a_flood_of_other_queues(spent, released):
    queues = [f"queue-{number}" for number in range(WAITING_MAX + 10)]
    assert {spent.offer(DepthReported(NOW, NOW, "ns", queue, 1)) for queue in queues} == {"taken"}
    assert len(spent) == WAITING_MAX
    for second in (1, 2):
        release(spent, NOW + second)
    assert [each.queue for each in released] == queues


def test_no_step_of_a_pods_life_supersedes_another(spent, released):
    for phase in ("Running", "Pending", "Succeeded"):
        spent.offer(PodReported(NOW, NOW, "ns", "pod", "uid", "job", phase))
    release(spent, NOW + 1)
    assert [each.phase for each in released] == ["Running", "Pending", "Succeeded"]


def test_a_flood_of_claims_is_refused_and_delays_no_depth(caplog):
    reports, room = [], EVENTS_PER_S_MAX + WAITING_MAX
    assert room < REMEMBERED_MAX
    inbox = Inbox(Feed(), [], reports.append, lambda: NOW)
    for number in range(room):
        inbox.take(claim(number))
    assert +inbox.counts == {"taken": room}
    for body in (claim(room), claim(room), depth(7)):
        inbox.take(body)
    # What was refused hasn't been seen, so it is no repeat when it comes again.
    assert +inbox.counts == {"taken": room + 1, "refused": 2}
    assert (len(reports), reports[-1].ready) == (EVENTS_PER_S_MAX + 1, 7)
    assert caplog.messages == [f"Refusing events from feed: over {EVENTS_PER_S_MAX} of one type a second"]


async def test_the_last_depth_of_a_flood_arrives_and_others_have_had_the_loop_meanwhile():
    count, reports, turns, clock = 2 * EVENTS_PER_S_MAX, [], set(), SteadyClock()

    def now():
        """It stands still during the flood, so that this is over the rate on any machine."""
        return NOW if inbox.counts.total() < count else NOW + clock()

    inbox = Inbox(Feed(map(depth, range(1, count + 1))), [], reports.append, now)
    running = asyncio.create_task(inbox.run())
    while inbox.counts.total() < count:
        turns.add(inbox.counts.total())
        await asyncio.sleep(0)
    await eventually(lambda: reports[-1].ready == count)
    running.cancel()
    assert len(reports) == EVENTS_PER_S_MAX + 1
    assert +inbox.counts == {"taken": len(reports), "superseded": count - len(reports)}
    assert len(turns) > 3
