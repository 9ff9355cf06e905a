"""Dispatch, request by request, in a world that is late, loses replies and kills the process."""

import os
from collections import defaultdict

import pytest

from tests.pipeline.snapshots import through_snapshot
from tests.strategies.jobs.dispatch_world import World

RETRY = {"retry": {"attempts": 3, "delay": "1s"}}
ORDER = {"orderBy": "key"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("DISPATCH_SEEDS", "24"))))
async def test_every_message_ends_once_in_order_and_the_maximum_holds(seed):
    dispatch, ids = ({}, RETRY, ORDER, RETRY | ORDER)[seed % 4], seed % 5 > 0
    spec = {
        "maxReplicaCount": (1, 3, 50)[seed % 3],
        "successfulJobsHistoryLimit": 0,
        "failedJobsHistoryLimit": 0,
    }
    async with World(seed, 30, ids=ids, keys=4 * ("orderBy" in dispatch), dispatch=dispatch, **spec) as world:
        world.losses, api, broker = 0.05, world.api, world.broker
        for number in range(20_000):
            await world.step()
            if number == 1200:
                world.losses = 0.0
            if world.losses and world.random.random() < 0.02:
                await world.restart()
            if world.random.random() < 0.1:
                world.end_one(
                    world.random.choice(("Complete", "Complete", "Complete", "Failed", "Failed", "Deleted"))
                )
            if not (broker.queue or broker.unacked or api.jobs):
                break

    assert (list(broker.queue), broker.unacked, api.jobs, api.secrets) == ([], {}, {}, {})
    assert set(world.succeeded + broker.dead) == set(range(30))
    if not ids:
        return  # one that comes again can't be told from a new one
    assert not set(world.succeeded) & set(broker.dead)
    lives, by_key = defaultdict(list), defaultdict(list)
    for message, attempt, how in world.ended:
        lives[message].append((attempt, how))
        by_key[broker.keys.get(message, message)].append(message)
    for life in lives.values():
        # A Job that is deleted while it is being filled leaves its message where it was.
        earlier = [each for each in life[:-1] if each[1] != "Deleted"]
        assert earlier == [(attempt, "Failed") for attempt in range(1, life[-1][0])]
        assert life[-1][1] != "Failed" or life[-1][0] == (3 if "retry" in dispatch else 1)
    assert all(messages == sorted(messages) for messages in by_key.values())


async def test_a_message_that_succeeds_costs_four_requests():
    async with World(messages=1) as world:
        await world.run(5)
        world.api.calls.clear()
        world.broker.queue.append(1)
        await world.run(5)
        world.end_one("Complete")
        await world.run(5)
    assert world.api.calls == {"POST": 2, "PATCH": 2}


async def test_nothing_is_taken_without_room():
    async with World(messages=10, maxReplicaCount=2) as world:
        await world.run(100)
    broker = world.broker
    assert (len(world.api.jobs), len(broker.queue), broker.unacked, broker.returns) == (2, 8, {}, {})
    assert world.announced("jobs.held") == ["AtMaximum"]


async def test_a_quota_sends_no_message_back_twice():
    async with World(messages=20, successfulJobsHistoryLimit=0) as world:
        world.api.quota = 2
        for _ in range(25):
            await world.run(15)
            world.end_one("Complete")
    assert sorted(world.succeeded) == list(range(20))
    assert max(world.broker.returns.values()) == 1
    assert "QuotaExceeded" in world.announced("jobs.held")


async def test_what_only_a_dry_run_accepts_is_dead_lettered_before_the_broker_drops_it():
    async with World(messages=1) as world:
        world.api.quota, world.api.dry_runs_pass = 0, True
        await world.run(60)
    assert (world.broker.dead, world.broker.returns) == ([0], {0: 3})
    assert world.announced("message.rejected") == ["QuotaExceeded"]


async def test_a_pause_keeps_a_failed_jobs_message_and_lets_a_deleted_ones_go():
    async with World(messages=2) as world:
        await world.run(5)
        world.edit({"jobtide.dev/paused": "true"})
        await world.run(1)
        world.broker.queue.append(2)
        world.end_one("Failed")
        world.end_one("Deleted")
        await world.run(100)
        assert (world.announced("message.dead-letter"), list(world.broker.queue)) == (["Deleted"], [2])

        world.edit()
        await world.run(5)
    assert (sorted(world.broker.dead), list(world.working().values())) == ([0, 1], [(2, 1)])


async def test_a_rule_that_fails_the_job_means_no_retry():
    async with World(messages=1, dispatch=RETRY) as world:
        await world.run(5)
        world.end_one("Failed", "PodFailurePolicy")
        await world.run(10)
    [headers] = world.broker.headers.values()
    assert (headers["x-jobtide-attempts"], headers["x-jobtide-job-reason"]) == ("1", "PodFailurePolicy")
    assert len(world.api.jobs) == 1


@pytest.mark.parametrize("restarts", [False, True])
async def test_what_waits_is_dead_lettered_in_order_with_its_scaled_job(restarts):
    async with World(messages=4, keys=1, dispatch=ORDER | {"retry": {"attempts": 2, "delay": "1h"}}) as world:
        await world.run(5)
        world.end_one("Failed")
        await world.run(5)
        world.delete_scaled_job()
        if restarts:
            await world.restart()
        await world.run(10)
    assert (world.broker.dead, world.api.jobs, world.api.secrets) == ([0, 1, 2, 3], {}, {})
    reasons = [headers["x-jobtide-reason"] for headers in world.broker.headers.values()]
    assert reasons == ["Failed", "Deleted", "Deleted", "Deleted"]


async def test_a_dead_letter_that_comes_back_runs_although_its_job_is_kept():
    async with World(messages=1) as world:
        for how in ("Failed", "Failed", "Complete", "Complete"):
            await world.run(5)
            world.end_one(how)
            await world.run(5)
            world.broker.queue.append(0)
        await world.run(5)
    assert world.ended == [(0, 1, "Failed"), (0, 1, "Failed"), (0, 1, "Complete")]
    assert (len(world.api.jobs), world.announced("message.duplicate")) == (3, ["SameMessage"] * 2)


async def test_a_job_that_has_not_started_is_not_withdrawn_when_dispatch_is_turned_off():
    async with World(messages=2) as world:
        await world.run(5)
        world.edit(dispatch=None, jobTargetRef=world.manifest["spec"]["jobTargetRef"] | {"backoffLimit": 1})
        await world.run(100)
    assert (len(world.api.jobs), world.announced("jobs.delete")) == (2, [])


async def test_a_snapshot_keeps_all_that_is_in_hand():
    async with World(messages=20, keys=2, dispatch=RETRY | ORDER) as world:
        for step in range(100):
            await world.step()
            if step % 10 == 9:
                world.end_one("Failed")
                assert through_snapshot(world.engine.store) == world.engine.store
