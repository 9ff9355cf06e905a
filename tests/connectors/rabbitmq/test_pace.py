"""The rules of who is read when, without a broker or a clock."""

import asyncio
from collections import Counter
from itertools import islice

import pytest

from jobtide.connectors.rabbitmq.budget import Budget
from jobtide.connectors.rabbitmq.pace import due_at, pace
from jobtide.connectors.rabbitmq.pairing import Pairing
from jobtide.connectors.rabbitmq.rota import Rota, Urgency
from jobtide.connectors.rates import Bucket, doubling

IDLE = {"tapped": True, "closely": False, "quiet_for_s": 60, "chasing_for_s": None, "safety_interval_s": 20}


@pytest.mark.parametrize(
    ("state", "interval_s", "urgency"),
    [
        ({}, 20, Urgency.IDLE),
        ({"quiet_for_s": 1}, 0.25, Urgency.ACTIVE),
        ({"closely": True}, 0.025, Urgency.ACTIVE),
        ({"quiet_for_s": 0, "chasing_for_s": 0}, 0.002, Urgency.NOW),
        ({"quiet_for_s": 0.2, "chasing_for_s": 0.2}, 0.052, Urgency.NOW),
        ({"quiet_for_s": 0.2, "chasing_for_s": 0.2, "closely": True}, 0.025, Urgency.NOW),
        ({"quiet_for_s": 0.3, "chasing_for_s": 0.3}, 0.25, Urgency.ACTIVE),
        ({"tapped": False}, 0.1, Urgency.IDLE),
        ({"tapped": False, "quiet_for_s": 1}, 0.1, Urgency.ACTIVE),
        ({"tapped": False, "closely": True}, 0.01, Urgency.ACTIVE),
    ],
)
def test_pace(state, interval_s, urgency):
    assert pace(**IDLE | state) == (pytest.approx(interval_s), urgency)


@pytest.mark.parametrize(("queues_count", "interval_s"), [(1, 1), (100, 4), (500, 20), (5000, 20)])
def test_safety_readings_stretch_with_the_number_of_queues(queues_count, interval_s):
    budget = Budget()
    budget.queues_count = queues_count
    assert budget.safety_interval_s == interval_s


def test_only_long_intervals_end_together():
    assert due_at(100.25, 20) == due_at(101.5, 20) == 120
    assert due_at(100.25, 1) == 101.25


def test_a_bucket_takes_a_burst_and_then_its_rate():
    bucket = Bucket(rate_per_s=4, burst=2)
    assert [bucket.add(1, now=100) for _ in range(4)] == [0, 0, 0.25, 0.5]
    assert [bucket.add(1, now=200) for _ in range(3)] == [0, 0, 0.25]


def test_retries_start_soon_and_stay_within_five_seconds():
    delays = list(islice(doubling(), 20))
    assert delays[0] <= 0.25 and max(delays) < 5


async def test_busy_queues_are_favoured_but_starve_nobody():
    rota, turns = Rota(), Counter()
    for urgency in Urgency:
        rota.add(urgency, urgency)
    for _ in range(60):
        taken = await rota.take()
        turns[taken] += 1
        rota.add(taken, taken)
    assert turns == {Urgency.NOW: 30, Urgency.ACTIVE: 20, Urgency.IDLE: 10}


async def test_a_waiting_queue_moves_up_when_it_rings_and_waits_only_once():
    rota = Rota()
    for name in "abc":
        rota.add(name, Urgency.IDLE)
    rota.add("c", Urgency.NOW)
    rota.add("c", Urgency.IDLE)
    rota.add("a", Urgency.IDLE)
    rota.add("d", Urgency.IDLE)
    assert [await rota.take() for _ in range(4)] == list("cabd")


@pytest.mark.parametrize("urgency", [Urgency.ACTIVE, Urgency.NOW])
async def test_only_idle_queues_wait_out_a_rest(urgency):
    rota = Rota()
    resting = asyncio.create_task(rota.rest(3600))
    rota.add("idle", Urgency.IDLE)
    await asyncio.sleep(0)
    assert not resting.done()
    rota.add("rung", urgency)
    await resting
    await rota.rest(3600)
    assert await rota.take() == "rung"
    await rota.rest(0)


def test_a_rise_may_come_before_its_bell():
    pairing = Pairing()
    assert not pairing.read(1, now=0) and pairing.awaits_bell
    pairing.ring(now=0.1)
    assert not pairing.read(0, now=9) and not pairing.awaits_bell and not pairing.awaits_rise


def test_a_tap_that_lags_in_a_burst_is_not_doubted():
    pairing = Pairing()
    for step in range(50):
        assert not pairing.read(2, now=step / 10)
        pairing.ring(now=step / 10)


def test_an_old_bell_does_not_excuse_a_new_rise():
    pairing = Pairing()
    pairing.ring(now=0)
    assert [pairing.read(rise, now) for rise, now in [(0, 3), (1, 4), (0, 5), (0, 6)]] == [0, 0, 1, 0]
