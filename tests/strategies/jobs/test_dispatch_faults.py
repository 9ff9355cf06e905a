"""Dispatch, request by request, in a world that is late, loses replies and kills the process."""

import asyncio
import json
import os
from base64 import b64decode
from collections import defaultdict

import pytest

from jobtide.connectors.kubernetes.payloads import Payloads
from jobtide.controller.dispatcher import Dispatcher
from tests.pipeline.snapshots import through_snapshot
from tests.strategies.jobs.dispatch_world import World

RETRY = {"retry": {"attempts": 3, "delay": "1s"}}
ORDER = {"orderBy": "key"}
PAUSED = {"jobtide.dev/paused": "true"}
MESSAGE = "jobtide.dev/message"
SEEDS = range(int(os.environ.get("DISPATCH_SEEDS", "24")))


async def _check_that_every_message_ends_once(seed):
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


@pytest.mark.parametrize("seed", SEEDS)
async def test_every_message_ends_once_in_order_and_the_maximum_holds(seed):
    await _check_that_every_message_ends_once(seed)


def _ack_before_the_job_is_made(patch):
    see_through = Dispatcher._see_through

    async def hasty(self, command):
        await self._intakes[command.scaled_job].held[command.ticket][0].ack()
        return await see_through(self, command)

    patch(Dispatcher, "_see_through", hasty)


def _send_no_dead_letter(patch):
    patch(Dispatcher, "_dead_letter", lambda *arguments: asyncio.sleep(0))


def _dead_letter_a_message_that_is_retried(patch):
    forward = Payloads.forward

    async def doubling(self, command, complete):
        world = self._client._world
        if secret := world.api.secrets.get(command.secret):
            world.broker.dead.append(int(b64decode(secret["data"]["payload"])))
        return await forward(self, command, complete)

    patch(Payloads, "forward", doubling)


def _let_finished_jobs_go_before_their_messages_are_back(patch):
    patch("jobtide.strategies.jobs.dispatch.release.is_recovering", lambda turn, dispatch: False)


@pytest.mark.parametrize(
    "plant",
    [
        _ack_before_the_job_is_made,
        _send_no_dead_letter,
        _dead_letter_a_message_that_is_retried,
        _let_finished_jobs_go_before_their_messages_are_back,
    ],
)
async def test_those_seeds_find_a_planted_bug(plant, monkeypatch):
    plant(monkeypatch.setattr)
    with pytest.raises(AssertionError):
        for seed in range(24):
            await _check_that_every_message_ends_once(seed)


def _resize(world):
    template = world.manifest["spec"]["jobTargetRef"] | {"backoffLimit": world.random.randrange(2)}
    minimum, wait = world.random.randrange(3), world.random.choice((None, "0.1s"))
    world.edit(
        **world.random.choice(({"jobTargetRef": template}, {"minReplicaCount": minimum, "targetWait": wait}))
    )


def _interrupt(world):
    edits = ({}, {}, {"annotations": PAUSED}, {"pollingInterval": "invalid"}, {"dispatch": None})
    world.edit(**world.usual | world.random.choice(edits))


def _set_quota(world):
    world.api.quota = len(world.api.jobs) + world.random.choice((0, 1, 100))


def _delete_scaled_job(world):
    if world.manifest and world.requests and len(world.ended) > 3:
        world.delete_scaled_job()


def _tamper(world):
    jobs, choice = list(world.api.jobs.values()), world.random.choice
    world.is_tampered = True
    if jobs:
        job, other = choice(jobs), choice(jobs)["metadata"]
        odd = {
            "key": "m1",
            "line": "x",
            "place": -1,
            "attempt": -9,
            "published_at": 1e300,
            "follows": other["uid"],
        }
        marks = ("{", "{}", '{"warm":true}', json.dumps(odd), other["annotations"].get(MESSAGE, ""))
        annotations = job["metadata"]["annotations"]
        annotations |= choice([{MESSAGE: each} for each in marks] + [{name: ""} for name in annotations])
        if world.random.random() < 0.2:
            job["metadata"].pop("finalizers", None)
        world.api.changed(job)


def _harm(world):
    """A TTL's deletion, or the death of a worker that has no message."""
    api, choice = world.api, world.random.choice
    if (ended := [job for job in api.jobs.values() if job["status"]]) and choice((True, False)):
        job = choice(ended)
        for each in filter(None, (api.secret_of(job), job)):
            api.delete(each)
    elif idle := world.idle():
        api.set_pod(choice(idle), "Failed")


async def _run_with_warm_jobs(seed, disturb, steps=6000):
    """Returns what is left unfinished or with a finalizer, long after the last fault."""
    dispatch = ({}, RETRY, ORDER, RETRY | ORDER)[seed % 4]
    spec = {"maxReplicaCount": (2, 3, 20)[seed % 3], "minReplicaCount": 2, "long_polls": seed % 5 == 0}
    spec |= dict.fromkeys(("successfulJobsHistoryLimit", "failedJobsHistoryLimit"), seed % 7 // 4 * 100)
    async with World(seed, 20, keys=3 * ("orderBy" in dispatch), dispatch=dispatch, **spec) as world:
        world.losses, world.has_pods, api, broker = 0.05, True, world.api, world.broker
        world.usual, chance = {"dispatch": dispatch, "pollingInterval": 30}, world.random.random
        unsent = list(broker.queue)
        broker.queue.clear()
        for number in range(steps):
            await world.step()
            if unsent and chance() < 0.04:
                broker.queue.append(unsent.pop(0))
            if number == 500:
                world.losses, api.quota = 0.0, 10**6
                if world.manifest:
                    world.edit(**world.usual, minReplicaCount=0, targetWait=None)
            for act in (disturb, _harm):
                if world.losses and chance() < 0.04:
                    act(world)
            if world.losses and chance() < 0.015:
                await world.restart()
                for job in world.idle()[: chance() < 0.5]:  # it gave up while nobody was there
                    world.end(job, "Complete")
            if chance() < 0.1:
                world.end_one(world.random.choice(("Complete",) * 4 + ("Failed", "Failed", "Deleted")))
            for job in world.idle():
                if "volumes" not in job["spec"]["template"]["spec"]:  # made while dispatch was off
                    world.end(job, "Complete")
            objects = (api.jobs | api.secrets).items()
            left = [name for name, each in objects if each["metadata"].get("finalizers")]
            left += [name for name, job in api.jobs.items() if not job["status"]]
            if number > 500 and not (unsent or (broker.queue and world.manifest) or broker.unacked or left):
                break
    return world, left


@pytest.mark.parametrize("disturb", [_resize, _interrupt, _set_quota, _delete_scaled_job])
@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
async def test_so_it_does_with_warm_jobs_edits_and_long_polls(seed, disturb):
    world, left = await _run_with_warm_jobs(seed, disturb)
    broker, done = world.broker, world.succeeded
    assert (broker.unacked, left) == ({}, [])
    assert {*done, *broker.dead, *(() if world.manifest else broker.queue)} == set(range(20))
    # A message may outlast its Job while nothing is taken, and a line that is given up may be taken up again.
    given_up = {number for number, headers in broker.headers.items() if "x-jobtide-job" not in headers}
    excused = {*broker.returns, *given_up} if disturb in (_interrupt, _set_quota) else set()
    assert {number for number in done if done.count(number) + broker.dead.count(number) > 1} <= excused
    for key in set(broker.keys.values()):
        ran = [number for number, *_ in world.ended if broker.keys[number] == key and number not in excused]
        assert ran == sorted(ran)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
async def test_no_edit_of_a_job_stops_the_engine(seed):
    world, _ = await _run_with_warm_jobs(seed, _tamper, steps=600)
    assert world.ended


@pytest.mark.parametrize("comes_at", [0, 100])
async def test_a_warm_worker_that_gave_up_before_its_payload_has_not_done_its_message(comes_at):
    async with World(minReplicaCount=1) as world:
        world.has_pods = True
        await world.run(5)
        [job] = world.idle()
        world.broker.queue.append(0)
        while not job["metadata"].get("finalizers"):
            await world.step()
        world.requests.clear()
        world.end(job, "Complete")
        await world.restart()
        world.broker.queue.clear()
        await world.run(comes_at)
        await world.restart()
        world.broker.queue.append(0)
        await world.run(5)
    assert list(world.working().values()) == [(0, 1)]


async def test_a_scaled_job_may_be_deleted_while_a_retry_is_being_made():
    async with World(messages=1, dispatch=RETRY) as world:
        await world.run(5)
        world.end_one("Failed")
        while "Retry" not in world.announced("jobs.create"):
            await world.step()
        world.delete_scaled_job()
        await world.run(10)
    assert (world.broker.dead, world.api.jobs, world.api.secrets) == ([0], {}, {})


async def test_no_finalizer_is_left_on_a_message_whose_parking_was_in_doubt():
    async with World(messages=1, keys=1, dispatch=ORDER) as world:
        await world.run(5)
        world.broker.keys[1] = "k0"
        world.broker.queue.append(1)
        while len(world.api.secrets) < 2:
            world.losses = 1.0
            await world.step()
        world.losses = 0.0
        world.delete_scaled_job()
        await world.run(20)
    assert (world.api.jobs, world.api.secrets) == ({}, {})


@pytest.mark.parametrize("edit", [{}, {"dispatch": None}, {"pollingInterval": "invalid"}, None])
async def test_a_warm_worker_that_had_exited_has_not_done_its_message(edit):
    async with World(minReplicaCount=1) as world:
        world.has_pods = True
        await world.run(5)
        [job] = world.idle()
        world.broker.queue.append(0)
        while not job["metadata"].get("finalizers"):
            await world.step()
        world.end(job, "Complete")
        world.delete_scaled_job() if edit is None else world.edit(**edit)
        await world.run(5)
        if is_mended := edit == {"pollingInterval": "invalid"}:
            world.edit(pollingInterval=30)
            await world.run(5)
    fate = list(world.working().values()), world.broker.dead
    assert fate == (([(0, 1)], []) if edit == {} or is_mended else ([], [0]))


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
        world.edit(PAUSED)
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
