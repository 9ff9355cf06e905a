"""The rules of who is read when, without a broker or a clock."""

import asyncio
from contextlib import ExitStack
from itertools import islice

import pytest

from jobtide.connectors.rabbitmq.queue import AmqpQueue
from jobtide.connectors.rates import REQUESTS_BURST, REQUESTS_TO_START, Bucket, Budget, Pace, doubling, due_at

PROBING = Pace(closely_s=0.01, active_s=0.1, idle_s=0.1)


@pytest.fixture
def last_interval_s():
    with ExitStack() as rests:

        def rest(budget, count, wanted_s, *, is_active, pace=PROBING):
            each = (budget.resting(pace, wanted_s, is_active=is_active) for _ in range(count))
            return [*map(rests.enter_context, each)][-1]

        yield rest


@pytest.mark.parametrize(("count", "interval_s"), [(1, 1), (100, 4), (500, 20), (5000, 20)])
def test_safety_readings_stretch_with_the_number_of_queues(count, interval_s, last_interval_s):
    assert last_interval_s(Budget(), count, 1, is_active=False, pace=AmqpQueue.pace_with_bell) == interval_s


def test_a_queue_that_has_rung_waits_for_no_other_while_the_budget_lasts(last_interval_s):
    budget = Budget()
    assert last_interval_s(budget, 400, 0.1, is_active=False) == 1
    assert last_interval_s(budget, 40, 0.25, is_active=True) == 0.25
    with budget.resting(PROBING, 0.002, is_active=True) as interval_s:
        assert interval_s == 0.002
    assert last_interval_s(budget, 110, 0.25, is_active=True) == 0.5


async def test_idle_queues_give_way_when_the_burst_is_used_up(last_interval_s):
    budget = Budget()
    await budget.spend(REQUESTS_BURST)
    assert last_interval_s(budget, 400, 0.1, is_active=False) == pytest.approx(5, 0.1)


async def test_each_queue_brings_what_it_takes_to_start_it_and_takes_that_away_again():
    budget = Budget()
    for _ in range(5000):
        budget.join()
    for _ in range(4000):
        budget.leave()
    async with asyncio.timeout(0):
        await budget.spend(1000 * REQUESTS_TO_START)
        await budget.spend(REQUESTS_BURST)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await budget.spend(1000)


def test_only_long_intervals_end_together():
    assert due_at(100.25, 20) == due_at(101.5, 20) == 120
    assert due_at(100.26, 0.25) == 100.51


def test_a_bucket_takes_a_burst_and_then_its_rate():
    bucket = Bucket(rate_per_s=4, burst=2)
    assert [bucket.add(1, now=100) for _ in range(4)] == [0, 0, 0.25, 0.5]
    assert [bucket.add(1, now=200) for _ in range(3)] == [0, 0, 0.25]


def test_retries_start_soon_and_stay_within_five_seconds():
    delays = list(islice(doubling(), 20))
    assert delays[0] <= 0.25 and max(delays) < 5
