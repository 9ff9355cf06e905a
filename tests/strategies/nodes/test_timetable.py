"""What a policy's status says of the nodes that could go."""

from jobtide.pipeline.node_commands import EvictPods, MarkNode, WritePolicyStatus
from jobtide.strategies.conditions import timestamp
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import node, pod
from tests.strategies.nodes.rig import Rig, budget
from tests.strategies.nodes.test_drain import ROOMY, refuse


def entries(rig):
    return {each["node"]: (each["reason"], each["message"]) for each in rig.status()["timetable"]}


def reasons(rig):
    return {name: reason for name, (reason, _) in entries(rig).items()}


def test_a_timer_names_its_end_and_is_written_once():
    rig = Rig(node("n0"), node("n1"), *ROOMY, maxParallelism=1, settleTime="30s").run(5)
    since = rig.world.controller.engine.store.scale_down.unneeded_since["n0"]
    message = f"it has been unneeded since {timestamp(since)}, and can be cordoned at {timestamp(since + 60)}"
    assert entries(rig) == dict.fromkeys(("n0", "n1"), ("UnneededTime", message))
    commands = []
    rig.world.on_step = lambda event, output: commands.extend(output.commands)
    rig.run(50)
    assert not [each for each in commands if isinstance(each, WritePolicyStatus)]
    assert sorted(reasons(rig.run(10)).values()) == ["NoSlot", "Settling"]
    assert entries(rig.run(100)) == {}


def test_a_new_node_holds_the_others_back():
    new = node("new")
    new["metadata"]["creationTimestamp"] = timestamp(START)
    reason, message = entries(Rig(node("n0"), new).run(5))["n0"]
    assert reason == "DelayAfterAdd"
    assert message.endswith(f"no drain starts before {timestamp(START + 600)}")


def test_a_drain_that_waits_for_a_budget_says_how_far_it_is():
    rig = Rig(node("n0"), *ROOMY, budget("web", 1), pod("a", "n0"), pod("b", "n0"))
    rig.run_until(lambda: rig.cluster.evicted)
    rig.cluster.patch("PodDisruptionBudget", "web-budget", {"status": {"disruptionsAllowed": -5}})
    assert entries(rig.run(60)) == {"n0": ("Evicting", "1 of its pods evicted; 1 to go, the first default/b")}


def test_refusals_and_the_rest_after_them():
    rig = Rig(node("n0"), *ROOMY, pod("web", "n0"))
    refuse(rig, EvictPods, "DisruptionBudget")
    assert reasons(rig.run(100)) == {"n0": "RecentlyFailed"}
    refuse(rig, MarkNode, "Forbidden")
    assert entries(rig.run(400)) == {"n0": ("Forbidden", "the server says no")}


def test_a_timer_may_end_after_the_calendar_does():
    reason, message = entries(Rig(node("n0"), unneededTime="999999999h").run(5))["n0"]
    assert (reason, message[-20:]) == ("UnneededTime", "9999-12-31T23:59:59Z")
