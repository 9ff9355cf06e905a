"""The simulator's pods go through the states that a real kubelet was recorded to report."""

from dataclasses import replace
from itertools import groupby

import pytest

from jobtide.connectors.kubernetes.decode import decode_pod
from jobtide.pipeline.events.cluster import PodChanged
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World as PlainWorld
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.pods import Behaviour
from tests.faulty.world import World
from tests.servers.recordings import Recording

BEHAVIOURS = {
    "success": Behaviour(),
    "failure": Behaviour(crash_s=3, fails_after_s=1),
    "failures-with-retries": Behaviour(crash_s=3, fails_after_s=1),
    "init-then-success": Behaviour(init_s=5),
    "init-then-wrong-image": Behaviour(init_s=5, stuck="ErrImagePull"),
    "wrong-image": Behaviour(stuck="ErrImagePull"),
    "missing-secret-env": Behaviour(stuck="CreateContainerConfigError"),
    "missing-secret-volume": Behaviour(stuck="ContainerCreating"),
    "crash-loop": Behaviour(crash_s=3, restarts=True),
    "dead-worker-then-sidecar": Behaviour(crash_s=3, sidecar=True),
    "sidecar-then-dead-worker": Behaviour(crash_s=3, sidecar=True),
}


def states(pods):
    """Without names, nodes, words and the deletion at the end, and of the conditions only Ready."""
    blank = dict.fromkeys(("namespace", "name", "uid", "job", "job_uid", "version"), "")
    plain = (
        replace(
            pod,
            **blank,
            deleting=False,
            node="",
            detail=bool(pod.detail),
            conditions="Ready" in pod.conditions,
        )
        for pod in pods
    )
    return [state for state, _ in groupby(plain)]


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_a_simulated_pod_goes_through_the_recorded_states(name):
    check_states(name, World, BEHAVIOURS[name])


@pytest.mark.parametrize("name", ["success", "failure"])
def test_so_does_a_pod_of_the_simulator_that_users_get(name):
    check_states(name, PlainWorld, None)


def check_states(name, world_type, behaviour):
    recording = Recording.load(name)
    real = states(decode_pod(recording.manifest(step)) for step in recording.steps if step.pod is not None)
    world, events = world_type(scaled_job(jobTargetRef=recording.spec), WorkerModel(pull_s=1, work_s=5)), []
    world.cluster.behaviour, world.on_step = behaviour, lambda event, output: events.append(event)
    world.publish(poison=name == "failure")
    world.agenda.run_for(60)
    pods = [each.record for each in events if isinstance(each, PodChanged) and each.record.job.endswith("-1")]

    remaining = iter(real)
    for state in states(pods):
        assert state in remaining, "the kubelet never reported this, or not in this order"
    # It skips only the second in which a container has ended well and its pod has yet to follow.
    skipped = set(real) - set(states(pods))
    assert not [each for each in skipped if each.stuck or each.crashed or each.phase != "Running"]
