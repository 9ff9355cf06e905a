"""P1 to P4 in a seeded simulation with late, repeated and lost events, edits and restarts."""

import os
from functools import partial
from random import Random

import pytest

from jobtide.simulator.agenda import START
from jobtide.simulator.run import Arrival, run_arrivals
from jobtide.simulator.workers import WorkerModel
from jobtide.simulator.world import World, scaled_job
from pipeline.store.job import FINISHED, Phase

SEEDS = range(int(os.environ.get("JOBTIDE_TEST_SEEDS", "60")))
CLAIM_TIMEOUT_S = 30
SPAN_S = 90
# The slowest that news of a Job's end, the create of its successor and a retry can be, end to end.
SLACK_S = 12


class Checker:
    """Knows what really happens in the world, which the engine doesn't."""

    def __init__(self, world, *, spare_max):
        self.world, self.spare_max = world, spare_max
        self.uncovered_since = None
        self.steps = 0
        world.on_step = lambda event, output: self.check()

    def check(self):
        world, cluster = self.world, self.world.cluster
        self.steps += 1
        assert cluster.created <= len(world.messages) + self.spare_max, "P1: more Jobs than messages"
        assert not world.kubelet.killed_at_work, "P3: a working Job was deleted"
        assert cluster.unfinished <= cluster.scaled_job.rules.jobs_max, "P4: above the maximum"
        self.check_nothing_is_stranded()
        self.check_the_books()

    def check_nothing_is_stranded(self):
        world, cluster = self.world, self.world.cluster
        on_the_way = any(
            job.pod.phase == "Pending"
            or (job.pod.phase == "Running" and not world.kubelet.workers[name].messages)
            for name, job in cluster.jobs.items()
        )
        full = cluster.unfinished >= cluster.scaled_job.rules.jobs_max
        if not world.queue().ready or on_the_way or full or cluster.scaled_job.paused:
            self.uncovered_since = None
        elif self.uncovered_since is None:
            self.uncovered_since = world.agenda.now
        else:
            assert world.agenda.now - self.uncovered_since <= CLAIM_TIMEOUT_S + SLACK_S, (
                "P2: a stranded message"
            )

    def check_the_books(self):
        store = self.world.controller.engine.store
        for state in store.scaled_jobs.values() if not store.unlisted else ():
            ledger, jobs = state.ledger, state.jobs
            assert state.unfinished == sum(job.phase not in FINISHED for job in jobs.values())
            assert ledger.room_total == sum(ledger.room.values())
            assert all(jobs[name].phase not in (*FINISHED, Phase.ENDING) for name in ledger.room)
            assert list(ledger.open) == [name for name in ledger.open if jobs[name].phase is Phase.RUNNING]
            assert {*ledger.open} == {name for name in ledger.room if jobs[name].phase is Phase.RUNNING}


def random_world(random, *, tap, **spec):
    model = WorkerModel(
        pull_s=random.choice([0.2, 2, 10]),
        boot_s=random.choice([0, 1, 5]),
        work_s=random.choice([0.5, 5, 60]),
        jitter=random.choice([0, 0.3]),
        take=random.choice(["get", "consume"]),
        ack=random.choice(["early", "late"]),
        ready_on_claim="claimedWhen" in spec,
    )
    manifest = scaled_job(
        maxReplicaCount=random.choice([3, 10, 100]),
        claimTimeout=f"{CLAIM_TIMEOUT_S}s",
        successfulJobsHistoryLimit=random.choice([0, 5]),
        **spec,
    )
    world = World(
        manifest, model, tap=tap, count_lag_s=random.choice([0, 0.005]), seed=random.randrange(10**9)
    )
    world.network.delay_max_s, world.network.repeats, world.network.losses = 0.8, 0.1, 0.05
    return world


def random_arrivals(random):
    times = [random.uniform(1, SPAN_S) for _ in range(25)]
    return [Arrival(time) for time in times + [random.uniform(1, SPAN_S)] * 15]


def run_to_the_end(world, random, checker):
    summary = run_arrivals(world, random_arrivals(random), on_step=lambda done: checker.check())
    assert all(message.done for message in world.messages), "P2: a message was never done"
    assert checker.steps > 100
    return summary


@pytest.mark.parametrize("seed", SEEDS)
def test_p1_is_exact_where_every_arrival_is_heard(seed):
    random = Random(seed)
    world = random_world(random, tap=True)
    assert run_to_the_end(world, random, Checker(world, spare_max=0)).jobs == 40


@pytest.mark.parametrize("seed", SEEDS)
def test_p1_is_exact_where_every_claim_is_heard(seed):
    random = Random(seed)
    world = random_world(random, tap=False, claimedWhen="Ready")
    assert run_to_the_end(world, random, Checker(world, spare_max=0)).jobs == 40


def test_p1_holds_to_a_few_percent_by_probing():
    jobs = 0
    for seed in SEEDS:
        random = Random(seed)
        world = random_world(random, tap=False)
        jobs += run_to_the_end(world, random, Checker(world, spare_max=4)).jobs
    assert jobs <= 1.02 * 40 * len(SEEDS)


@pytest.mark.parametrize("seed", SEEDS)
def test_p1_to_p4_hold_through_restarts_edits_and_pauses(seed):
    random = Random(seed)
    warm = random.choice([0, 0, 2])
    spec = {"claimedWhen": "Ready"} if random.random() < 0.3 else {}
    spec["minReplicaMode"] = "buffer" if seed % 2 else "floor"
    world = random_world(random, tap=random.random() < 0.5, minReplicaCount=warm, **spec)
    checker = Checker(world, spare_max=2 + warm)

    def restart(down_s):
        if world.controller.alive:
            world.controller.kill()
            # A Job that is running at a restart may be taken for one that has its work.
            checker.spare_max += min(world.cluster.unfinished, 3)
            world.agenda.after(down_s, world.start_controller)

    def edit():
        template = scaled_job()["spec"]["jobTargetRef"] | {"ttlSecondsAfterFinished": random.randrange(10**6)}
        world.cluster.edit({"jobTargetRef": template}, {})
        checker.spare_max += warm

    def pause(paused):
        world.cluster.edit({}, {"jobtide.dev/paused": paused})

    for _ in range(3):
        world.agenda.at(START + random.uniform(1, SPAN_S), partial(restart, random.uniform(1, 3)))
    world.agenda.at(START + random.uniform(1, SPAN_S), edit)
    paused_at = START + random.uniform(1, SPAN_S)
    world.agenda.at(paused_at, partial(pause, "true"))
    world.agenda.at(paused_at + 5, partial(pause, "false"))

    run_to_the_end(world, random, checker)
