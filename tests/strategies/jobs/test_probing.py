"""P1 on average, where jobtide can only probe. `tests/simulation` checks each promise step by step."""

from random import Random

from jobtide.tools.simulator.run import Arrival, run_arrivals
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.world import Scenario, World

CLAIM_TIMEOUT_S = 30
SPAN_S = 90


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


def test_p1_holds_to_a_few_percent_by_probing():
    randoms = map(Random, range(60))
    runs = [run_arrivals(random_world(random, tap=False), random_arrivals(random)) for random in randoms]
    assert all(len(run.waits) == run.messages for run in runs)
    assert sum(run.jobs for run in runs) <= 1.02 * sum(run.messages for run in runs)


def test_no_job_is_written_off_while_the_queue_gives_no_answer():
    """As when a connector holds back a sudden zero: the Jobs have their messages, and it isn't known yet."""
    s = Scenario(tap=False)
    s.publish()
    s.take(1)  # so a boot is known to take no time
    s.publish(2)
    s.start(2)
    s.publish()  # which may have hidden a take
    for job in (2, 3, 4):
        s.world.kubelet.take(s.worker(job), s.world.queue())
    s.world.queue().halted = True
    s.wait(10)
    s.world.queue().set_halted(False)
    s.wait(1)
    assert (s.created, s.status["unclaimed"]) == (4, 0)
