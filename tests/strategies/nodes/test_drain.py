"""The drain's less travelled ways."""

from dataclasses import replace

import pytest

from jobtide.pipeline.events.nodes import NodeCommandEnded, SightChanged
from jobtide.pipeline.node_commands import DeleteNode, EvictPods, MarkNode, ReadPods
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.conditions import timestamp
from jobtide.tools.simulator.objects import named, node, pod, policy
from jobtide.tools.simulator.world import scaled_job
from tests.strategies.nodes.rig import DO_NOT_DISRUPT, SCALE_DOWN_DISABLED, Rig, booking, budget, pod_rule

ROOMY = (node("kept", "16"), pod("ballast", "kept", "9", owner="ReplicaSet/ballast"))


def refuse(rig, kind, reason, result="refused"):
    execute = rig.cluster.execute
    refusal = NodeCommandEnded(0.0, "", 0, result, reason, "the server says no")
    rig.cluster.execute = lambda command: (
        replace(refusal, subject=command.subject, command=command.id)
        if isinstance(command, kind)
        else execute(command)
    )


def conditions(rig, name="pool"):
    return {each["type"]: (each["status"], each["reason"]) for each in rig.status(name)["conditions"]}


def test_a_drain_waits_for_a_budget_that_it_has_spent_itself():
    rig = Rig(
        node("n0"), *ROOMY, budget("web", 1), *(pod(f"web-{index}", "n0", "500m") for index in range(3))
    )
    assert rig.run(120).story == [
        "node.cordon n0 Underused",
        "node.drain n0 Underused",
        "node.remove n0 DeleteNode",
    ]
    assert len(rig.cluster.evicted) == 3


def test_a_budget_that_never_recovers_reopens_the_node():
    rig = Rig(node("n0"), *ROOMY, budget("web", 1), pod("a", "n0"), pod("b", "n0"))
    rig.run_until(lambda: rig.cluster.evicted)
    rig.cluster.patch("PodDisruptionBudget", "web-budget", {"status": {"disruptionsAllowed": -5}})
    assert (rig.run(130).story[-1], rig.cordoned) == ("node.reopen n0 EvictionStalled", [])


@pytest.mark.parametrize(("kind", "reason"), [(EvictPods, "DisruptionBudget"), (DeleteNode, "Forbidden")])
def test_a_refusal_reopens_the_node_and_rests_it(kind, reason):
    rig = Rig(node("n0"), *ROOMY, pod("web", "n0"), unneededTime="0s")
    refuse(rig, kind, reason)
    assert rig.run(290).story[-2:] == [f"command.failed n0 {reason}", f"node.reopen n0 {reason}"]
    assert [step.startswith("node.cordon") for step in rig.story].count(True) == 1
    assert [step.startswith("node.cordon") for step in rig.run(30).story].count(True) == 2


def test_a_cordon_that_is_forbidden_shows_in_the_status():
    rig = Rig(node("n0"))
    refuse(rig, MarkNode, "Forbidden")
    assert conditions(rig.run(65))["Ready"] == ("False", "Forbidden")


def test_a_pod_that_comes_back_despite_the_cordon_is_not_chased():
    rig = Rig(node("n0"), *ROOMY, pod("web", "n0"))
    rig.run_until(lambda: rig.cluster.evicted)
    rig.cluster.add(pod("again", "n0"))
    assert (rig.run(200).story[-1], len(rig.cluster.evicted)) == ("node.reopen n0 PodArrived", 1)


@pytest.mark.parametrize("phase", ["settling", "released"])
def test_uncordoning_by_hand_calls_a_drain_off(phase):
    rig = Rig(node("n0"), removal="HandOff")
    rig.run_until(lambda: rig.phase("n0") == phase)
    rig.cluster.patch("Node", "n0", {"spec": {"unschedulable": None}})
    assert rig.run(200).story[-1] == "node.reopen n0 Uncordoned"
    assert (rig.cordoned, rig.nodes["n0"]["metadata"]["labels"]) == ([], node("n0")["metadata"]["labels"])


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"minNodes": 1}, "MinNodes"),
        ({"minNodes": -1}, "InvalidPolicy"),
        ({"removal": "HandOff"}, "PolicyChanged"),
    ],
)
def test_an_edit_reopens_the_node(edit, reason):
    rig = Rig(node("n0")).run(62)
    rig.cluster.patch("ScaleDownPolicy", "pool", {"spec": edit})
    assert (rig.run(10).story[-1], rig.cordoned) == (f"node.reopen n0 {reason}", [])


def test_nothing_is_removed_while_a_watch_is_down_and_a_long_outage_reopens():
    rig = Rig(node("n0")).run(62)
    rig.world.controller.emit(SightChanged(rig.agenda.now, "can't watch pods"))
    assert (rig.run(100).phase("n0"), conditions(rig)["Ready"]) == ("settling", ("False", "Blind"))
    assert rig.run(30).story[-1] == "node.reopen n0 Blind"


def test_a_drain_is_left_to_an_autoscaler_that_has_begun_to_remove_the_node():
    rig = Rig(node("n0")).run(62)
    rig.cluster.patch(
        "Node", "n0", {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}}
    )
    assert (rig.run(600).story, rig.cordoned) == (["node.cordon n0 Empty"], ["n0"])


def test_a_node_with_no_policy_left_reopens_when_another_autoscalers_taint_goes_stale():
    rig = Rig(node("n0")).run(62)
    taint = {
        "key": "ToBeDeletedByClusterAutoscaler",
        "value": f"{rig.agenda.now:.0f}",
        "effect": "NoSchedule",
    }
    rig.cluster.patch("Node", "n0", {"spec": {"taints": [taint]}})
    rig.cluster.delete("ScaleDownPolicy", "pool")
    assert (rig.run(290).cordoned, rig.run(20).cordoned) == (["n0"], [])


def test_a_destination_that_fills_after_the_round_stops_the_eviction():
    rig = Rig(node("n0"), *ROOMY, pod("web", "n0"))
    rig.run_until(lambda: rig.phase("n0") == "evicting", step_s=0.001)
    rig.cluster.add(pod("hog", "kept", "7"))
    assert (rig.run(10).story[-1], rig.cluster.evicted) == ("node.reopen n0 NoPlace", [])


def test_a_pod_that_repels_ours_from_its_destination_stops_the_eviction():
    rig = Rig(node("n0"), *ROOMY, pod("web", "n0"))
    rig.run_until(lambda: rig.phase("n0") == "evicting", step_s=0.001)
    rig.cluster.add(
        pod("loner", "kept", owner="ReplicaSet/loner", affinity=pod_rule("podAntiAffinity", "web"))
    )
    assert (rig.run(10).story[-1], rig.cluster.evicted) == ("node.reopen n0 NoPlace", [])


def test_a_fifth_of_the_nodes_wait_for_jobs_and_take_no_slot():
    nodes = [node(f"n{index}") for index in range(10)]
    jobs = [pod(f"job-{index}", f"n{index}", owner=f"Job/job-{index}") for index in range(9)]
    rig = Rig(*nodes, *jobs, maxParallelism=1).run(62)
    assert sorted(filter(None, map(rig.phase, rig.nodes))) == ["settling", "waiting", "waiting"]


def test_one_node_with_pods_drains_at_a_time():
    rig = Rig(node("n0"), node("n1"), node("n2"), *ROOMY, pod("a", "n0"), pod("b", "n1")).run(62)
    assert rig.cordoned == ["n0", "n2"]
    assert list(rig.run(30).nodes) == ["kept"]


def test_a_new_node_holds_drains_back_but_not_their_timers():
    rig = Rig(node("n0"), delayAfterAdd="3m")
    rig.cluster.add(
        node("new") | {"metadata": {"name": "new", "creationTimestamp": timestamp(rig.agenda.now)}}
    )
    assert (rig.run(179).cordoned, rig.run(2).cordoned) == ([], ["n0", "new"])


def test_a_job_that_has_no_pod_yet_keeps_a_node():
    spec = {"jobTargetRef": {"template": {"spec": pod("worker", cpu="3")["spec"]}}}
    rig = Rig(node("n0"), named("ScaledJob", scaled_job()["metadata"]["name"], "default", spec=spec)).run(62)
    rig.world.cluster.pod_refusal = Problem("QuotaExceeded", "no pod for now")
    rig.world.publish()
    assert rig.run(10).story == ["node.cordon n0 Empty", "node.reopen n0 NeededSoon"]


@pytest.mark.parametrize(("mode", "last"), [("fixed", "node.reopen"), ("fit", "node.remove")])
def test_a_job_without_a_pod_keeps_room_for_as_many_as_it_will_have(mode, last):
    job = {"parallelism": 2, "template": {"spec": pod("worker", cpu="3")["spec"]}}
    spec = {"jobTargetRef": job, "parallelismMode": mode}
    rig = Rig(node("n0"), node("n1"), named("ScaledJob", "worker", "default", spec=spec), minNodes=1).run(62)
    rig.world.cluster.edit(spec, {})
    rig.world.cluster.pod_refusal = Problem("QuotaExceeded", "no pod for now")
    rig.world.publish()
    assert [each.split()[0] for each in rig.run(10).story] == ["node.cordon", last]


def test_a_booked_node_gets_the_others_annotations_and_loses_only_ours():
    theirs = {DO_NOT_DISRUPT: "false"}
    rig = Rig(
        node("n0") | {"metadata": {"name": "n0", "annotations": theirs}}, minNodes=1, delayAfterAdd="0s"
    )
    rig.cluster.add(*booking(1, {"limits": {"cpu": "1"}}))
    rig.run(5).restart()
    annotations = rig.run(5).nodes["n0"]["metadata"]["annotations"]
    assert annotations == theirs | {SCALE_DOWN_DISABLED: "true", "jobtide.dev/booked": SCALE_DOWN_DISABLED}
    assert rig.run(600).nodes["n0"]["metadata"]["annotations"] == theirs


def test_an_annotation_that_somebody_changes_during_a_booking_is_theirs():
    rig = Rig(node("n0"), *booking(1, {"limits": {"cpu": "1"}}), minNodes=1).run(5)
    rig.cluster.patch("Node", "n0", {"metadata": {"annotations": {DO_NOT_DISRUPT: "false"}}})
    assert rig.run(600).nodes["n0"]["metadata"]["annotations"] == {DO_NOT_DISRUPT: "false"}


def test_a_node_that_nobody_collects_is_warned_of():
    rig = Rig(node("n0"), removal="HandOff").run(1800)
    assert (rig.status()["released"], conditions(rig)["Uncollected"][0]) == (1, "False")
    assert conditions(rig.run(100))["Uncollected"] == ("True", "NobodyCollects")


def test_overlapping_policies_both_get_a_condition():
    rig = Rig(node("n0"), policy("other")).run(700)
    assert conditions(rig)["Ready"] == conditions(rig, "other")["Ready"] == ("False", "PoliciesOverlap")
    assert rig.story == []


def just_before(rig, kind, happening):
    """As the node's pods are read for the last time before a command of this kind."""
    execute, phase = rig.cluster.execute, "evicting" if kind is EvictPods else "removing"

    def execute_late(command):
        if isinstance(command, ReadPods) and rig.phase(command.subject) == phase:
            rig.cluster.execute = execute
            happening()
        return execute(command)

    rig.cluster.execute = execute_late


def test_a_pod_that_turns_up_pending_after_the_last_round_keeps_its_room():
    rig = Rig(node("n0"), node("kept"), pod("web", "n0"), pod("ballast", "kept", "3"))
    just_before(rig, EvictPods, lambda: rig.cluster.add(pod("late")))
    rig.run(120)
    assert rig.cluster.evicted == []
    assert (rig.cluster.pods["late"].node, rig.cordoned) == ("kept", [])


def test_a_pod_that_takes_booked_room_after_the_last_round_keeps_the_node():
    booked = booking(1, {"limits": {"cpu": "1"}})
    rig = Rig(node("n0"), node("kept"), pod("ballast", "kept", "3"), *booked)
    just_before(rig, DeleteNode, lambda: rig.cluster.add(pod("late", "kept")))
    assert rig.run(120).story == ["node.cordon n0 Empty", "node.reopen n0 Booked"]


def test_a_pod_that_fits_nowhere_holds_no_drain_up():
    rig = Rig(node("n0"), *ROOMY, pod("web", "n0"), pod("huge", cpu="99"))
    assert list(rig.run(120).nodes) == ["kept"]


def test_a_hand_off_that_failed_is_judged_afresh():
    rig = Rig(node("n0"), removal="HandOff")
    rig.run_until(lambda: "node.remove n0 HandOff" in rig.story)
    rig.world.network.failure = ("unknown", "Throttled", "too many requests")
    rig.cluster.add(*booking(1, {"limits": {"cpu": "1"}}, at=rig.agenda.now))
    rig.run(10).world.network.failure = None
    assert (rig.run(10).phase("n0"), rig.cordoned) == (None, [])


def test_the_marks_of_a_booking_go_although_a_watch_is_down():
    rig = Rig(node("n0"), *booking(1, {"limits": {"cpu": "1"}})).run(10)
    rig.world.controller.emit(SightChanged(rig.agenda.now, "can't watch storageclasses"))
    assert SCALE_DOWN_DISABLED in rig.run(590).nodes["n0"]["metadata"]["annotations"]
    assert not rig.run(20).nodes["n0"]["metadata"]["annotations"]


def test_no_node_goes_while_the_one_that_a_booking_needs_is_yet_to_reopen():
    rig = Rig(node("n0"), node("n1"))
    rig.run_until(lambda: len(rig.cordoned) == 2)
    execute = rig.cluster.execute
    stuck = NodeCommandEnded(0.0, "n0", 0, "unknown", "Timeout", "no reply")
    rig.cluster.execute = lambda command: (
        replace(stuck, command=command.id) if command.subject == "n0" else execute(command)
    )
    rig.cluster.add(*booking(1, {"limits": {"cpu": "1"}}, at=rig.agenda.now))
    assert rig.run(30).cordoned == ["n0", "n1"]
    rig.cluster.execute = execute
    assert (list(rig.run(10).nodes), rig.cordoned) == (["n0"], [])
