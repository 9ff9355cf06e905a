"""The rules of who is read when, without a broker or a clock."""

from itertools import islice

import pytest

from jobtide.connectors.rabbitmq.queue import AmqpQueue
from jobtide.connectors.rates import REQUESTS_BURST, Bucket, Budget, doubling, due_at


@pytest.mark.parametrize(("queues_count", "interval_s"), [(25, 1), (100, 4), (500, 20), (5000, 20)])
def test_safety_readings_stretch_with_the_number_of_queues(queues_count, interval_s):
    budget, pace = Budget(), AmqpQueue.pace_with_bell
    budget.resting[pace, False] = queues_count
    assert budget.shortest_interval_s(pace, False) == interval_s


async def test_idle_queues_hold_up_no_busy_one_and_give_way_when_the_budget_is_short():
    budget, pace = Budget(), AmqpQueue.pace
    budget.resting.update({(pace, False): 400, (pace, True): 3})
    assert [budget.shortest_interval_s(pace, each) for each in (False, True)] == [1, 0.01]
    await budget.spend(REQUESTS_BURST)
    assert [budget.shortest_interval_s(pace, each) for each in (False, True)] == [pytest.approx(5, 0.1), 0.01]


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
