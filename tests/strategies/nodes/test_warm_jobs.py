"""An idle Job is moved off a node that waits for it."""

import pytest

from jobtide.tools.simulator.objects import node, pod, policy
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.world import World

REPORTING = {"claimedWhen": "Ready"}


def warm_world(spec, room="9"):
    """Two warm Jobs on `old`, and then `kept` comes."""
    model = WorkerModel(pull_s=5, boot_s=2, work_s=600, take="consume", ready_on_claim="claimedWhen" in spec)
    world = World(scaled_job(minReplicaCount=2, maxReplicaCount=2, **spec), model)
    world.nodes.add(node("old"))
    world.use_nodes(lambda: "")
    world.agenda.run_for(30)
    world.nodes.add(
        node("kept", "16"), pod("ballast", "kept", room), policy(removal="DeleteNode", unneededTime="5s")
    )
    return world


def outcome(world):
    moved = [each.time for each in world.decisions if each.data["reason"] == "NodeDraining"]
    places = sorted(each.node for each in world.nodes.pods.values() if each.owner_kind == "Job")
    assert not world.nodes.evicted
    return moved, places, sorted(world.nodes.objects["Node"])


@pytest.mark.parametrize("spec", [REPORTING, {"dispatch": {}}])
def test_idle_jobs_move_one_after_another_and_their_node_goes(spec):
    world = warm_world(spec)
    world.agenda.run_for(90)
    (first, second), *rest = outcome(world)
    assert (second - first >= 5, rest) == (True, [["kept", "kept"], ["kept"]])


@pytest.mark.parametrize("spec", [REPORTING, {"dispatch": {}}])
def test_a_job_that_has_a_message_stays_until_its_work_is_done(spec):
    world = warm_world(spec)
    world.publish()
    world.agenda.run_for(500)
    moved, *rest = outcome(world)
    assert (len(moved), rest) == (1, [["kept", "old"], ["kept", "old"]])
    world.agenda.run_for(200)
    assert (outcome(world)[2], bool(world.messages[0].done)) == (["kept"], True)


@pytest.mark.parametrize(("spec", "room"), [({}, "9"), (REPORTING, "15")])
def test_no_job_moves_that_may_have_work_or_has_nowhere_to_go(spec, room):
    world = warm_world(spec, room)
    world.agenda.run_for(600)
    assert outcome(world) == ([], ["old", "old"], ["kept", "old"])
