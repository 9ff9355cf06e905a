"""A message that always fails goes back to the head of its queue, where the next Job finds it."""

from itertools import count

import pytest

from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.pods import Behaviour
from tests.faulty.world import World


def ready(world):
    condition = world.cluster.manifest["status"]["conditions"][0]
    return condition["status"], condition["reason"]


def run(times, model, seconds, fails_after_s=0, **spec):
    world = World(scaled_job(**spec), model)
    world.cluster.behaviour = Behaviour(fails_after_s=fails_after_s)
    world.agenda.at(START + 0.5, lambda: world.publish(poison=True))
    for time in times:
        world.agenda.at(START + time, world.publish)
    world.agenda.run_for(seconds)
    healthy = world.messages[1:]
    assert all(each.done for each in healthy)
    return (
        world,
        world.cluster.created - len(healthy),
        max(each.taken_at - each.published_at for each in healthy),
    )


@pytest.mark.parametrize("work_s", [0.2, 1, 3])
@pytest.mark.parametrize("every_s", [0.5, 1, 2])
def test_a_poison_message_burns_few_jobs_and_is_named(work_s, every_s):
    times = [1 + every_s * index for index in range(int(40 / every_s))]
    world, burnt, longest_wait_s = run(times, WorkerModel(pull_s=0.2, boot_s=0.3, work_s=work_s), 100)
    assert burnt <= 16 and longest_wait_s < 15
    assert ready(world) == ("False", "PoisonMessage")
    assert "a message seems to be failing" in world.cluster.manifest["status"]["conditions"][0]["message"]

    world.queue().ready[0].poison = False
    world.agenda.run_for(310)
    assert ready(world) == ("True", "Ready")


def test_a_backlog_behind_it_is_served_at_nearly_full_speed():
    _, burnt, longest_wait_s = run([1] * 100, WorkerModel(work_s=2), 150, maxReplicaCount=5)
    assert burnt <= 100 / 4 + 8 and longest_wait_s < 100 / 4 * 4


def test_a_pod_that_fails_a_second_after_its_worker_keeps_no_message_waiting_for_a_batch():
    _, _, longest_wait_s = run([1 + index for index in range(40)], WorkerModel(0.2, 0.3, 3), 100, 1)
    assert longest_wait_s < 15
    world, _, _ = run([1] * 100, WorkerModel(work_s=2), 150, 1, maxReplicaCount=5)
    before_last, last = sorted({round(each.taken_at) for each in world.messages})[-2:]
    assert last - before_last == 4  # one round: the work, the pod's failure and the Job's


def test_a_message_that_comes_long_after_it_does_not_wait_for_the_back_off():
    _, burnt, longest_wait_s = run([600], WorkerModel(work_s=1), 650)
    assert burnt <= 14 and longest_wait_s < 15


def test_rare_failures_among_much_work_are_no_poison():
    world, ends, reasons = World(scaled_job(), WorkerModel(work_s=1)), count(1), set()
    end = world.kubelet.end
    world.kubelet.end = lambda worker, succeeded: end(worker, succeeded=next(ends) % 20 > 1)
    for index in range(600):
        world.agenda.at(START + 1 + index / 5, world.publish)
    for _ in range(140):
        world.agenda.run_for(1)
        reasons.add(ready(world)[0])
    assert all(each.done for each in world.messages) and reasons == {"True"}
    assert max(each.taken_at - each.published_at for each in world.messages) < 5
