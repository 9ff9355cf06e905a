"""Fifteen things that users have reported of Cluster Autoscaler and Karpenter, and what happens here."""

import pytest

from jobtide.tools.simulator.objects import node, pod
from tests.strategies.nodes.rig import (
    CONSUMES,
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    Rig,
    booking,
    budget,
    fleet,
    spread,
    verdicts,
)

GPU = "nvidia.com/gpu"


def nodes(count, cpu="4", **more):
    return [node(f"n{index}", cpu, **more) for index in range(count)]


def gpu_pod(name, on, **more):
    return pod(name, on, containers=[{"name": "main", "resources": {"limits": {GPU: "1"}}}], **more)


def test_long_jobs_are_never_restarted_to_pack_nodes():
    jobs = [pod(f"job-{index}", f"n{index % 4}", owner=f"Job/job-{index}") for index in range(16)]
    rig = Rig(*nodes(4), *jobs, unneededTime="10m")
    for index in range(16):
        rig.run(1800).cluster.delete("Pod", f"job-{index}")
        rig.run(700)
        assert set(rig.nodes) == {f"n{later % 4}" for later in range(index + 1, 16)}
    assert rig.cluster.evicted == []


def test_a_stream_of_protected_jobs_does_not_keep_every_node_alive():
    rig = Rig(*nodes(5, "5"), unneededTime="10m")

    def arrive(name):
        rig.cluster.add(pod(name, owner=f"Job/{name}", annotations={SAFE_TO_EVICT: "false"}))
        rig.agenda.after(299, lambda: rig.cluster.delete("Pod", name))

    for minute in range(90):
        arrive(f"job-{minute}")
        rig.run(5)
        assert rig.cluster.pods_on("") == []
        rig.run(55)
    assert len(rig.nodes) <= 2
    assert rig.cluster.evicted == []


def test_a_node_that_waits_for_jobs_reopens_when_pods_need_its_room():
    rig = Rig(*nodes(2), pod("job", "n0", owner="Job/job"), pod("web", "n1", "3")).run(70)
    assert rig.phase("n0") == "waiting"
    rig.cluster.add(pod("big", cpu="3"))
    rig.run(3)
    assert (rig.story[-1], rig.cluster.pods["big"].node) == ("node.reopen n0 NeededSoon", "n0")


@pytest.mark.parametrize("watch_lag_s", [0.5, 60])
def test_a_pod_that_lands_just_before_the_cordon_calls_the_removal_off(watch_lag_s):
    rig = Rig(node("n0"), node("n1"), pod("web", "n1", "3")).run(59.8)
    rig.stall("Pod", watch_lag_s)
    rig.cluster.add(pod("late", "n0"))
    rig.run(10)
    assert rig.story == ["node.cordon n0 Empty", "node.reopen n0 PodArrived"]
    assert rig.cordoned == []
    assert rig.cluster.pods["late"].node == "n0"


def test_protected_pods_reset_the_timer_of_an_empty_node():
    rig = Rig(node("n0")).run(40)
    names = [f"busy-{index}" for index in range(8)]
    rig.cluster.add(*(pod(name, "n0", "100m", annotations={DO_NOT_DISRUPT: "true"}) for name in names))
    rig.run(100)
    for name in names:
        rig.cluster.delete("Pod", name)
    assert rig.run(55).story == []
    assert rig.run(15).nodes == {}


def test_a_movable_pod_resets_the_timer_of_an_empty_node():
    rig = Rig(node("n0"), node("n1"), pod("web", "n1", "3")).run(40)
    rig.cluster.add(pod("late", "n0"))
    assert rig.run(55).story == []
    assert list(rig.run(20).nodes) == ["n1"]


def test_the_step_that_ends_the_machine_looks_for_protected_pods_again():
    rig = Rig(*fleet("n0"), removal="ClusterAPI", unneededTime="1s")
    rig.run_until(lambda: rig.phase("n0") == "removing")
    rig.stall("Pod", 30)
    rig.cluster.add(pod("late", "n0", annotations={DO_NOT_DISRUPT: "true"}))
    rig.run(60)
    assert (rig.cluster.machines_removed, rig.cordoned) == ([], [])


@pytest.mark.parametrize(("taints_policy", "removable"), [("Ignore", 0), ("Honor", 1)])
def test_the_drained_node_still_counts_as_a_spread_domain(taints_policy, removable):
    rule = spread("web", nodeTaintsPolicy=taints_policy)
    pods = [pod(f"web-{index}", f"n{index}", "2", topologySpreadConstraints=rule) for index in range(3)]
    assert sum(each.removable for each in verdicts(*nodes(3), *pods).values()) == removable


def test_a_spread_constraint_that_keeps_a_node_is_named_with_its_remedy():
    def five(**constraint):
        rule = spread("dns", **constraint)
        pods = [
            pod(f"dns-{n}", f"n{n}", owner="ReplicaSet/dns", topologySpreadConstraints=rule) for n in range(5)
        ]
        return verdicts(*nodes(5), *pods, minNodes=4)

    assert sum(each.removable for each in five(nodeTaintsPolicy="Honor").values()) == 1
    for verdict in five().values():
        assert verdict.reason == "NoPlace"
        for words in (
            "default/dns-",
            "PodTopologySpread",
            "kubernetes.io/hostname",
            "nodeTaintsPolicy: Honor",
        ):
            assert words in verdict.message


@pytest.mark.parametrize("still_wanted", [True, False])
def test_a_restart_strands_no_cordoned_node(still_wanted):
    taint = {"key": "theirs", "effect": "NoSchedule"}
    busy = [pod("a", "n1", "3"), pod("b", "n2", "3")]
    rig = Rig(node("n0", taints=[taint]), node("n1"), node("n2", unschedulable=True), *busy).run(61)
    assert rig.phase("n0") == "settling"
    rig.crash()
    if not still_wanted:
        rig.cluster.patch("ScaleDownPolicy", "pool", {"spec": {"minNodes": 3}})
    rig.run(100).restart()
    assert rig.run(10).cordoned == ["n2"]
    assert rig.nodes.get("n0", {}).get("spec") == (None if still_wanted else {"taints": [taint]})


def test_booked_nodes_stay_and_the_other_goes_on_time():
    rig = Rig(*nodes(3), unneededTime="10m").run(540)
    rig.cluster.add(*booking(2, {"requests": {"cpu": "4"}}, at=rig.agenda.now))
    booked = list(rig.run(68).nodes)
    assert len(booked) == 2
    assert all("default/train" in rig.verdict(name).message for name in booked)
    assert list(rig.run(1130).nodes) == booked
    assert rig.run(15).nodes == {}


def test_a_booking_is_not_counted_beside_its_own_pods():
    def reasons(bound):
        busy = [gpu_pod(f"old-{index}", "n0") for index in range(8)]
        consumers = [
            gpu_pod(f"new-{index}", f"n{1 + index // 8}", annotations={CONSUMES: "train"})
            for index in range(bound)
        ]
        found = verdicts(*nodes(8, extra={GPU: "8"}), *busy, *consumers, *booking(48, {"limits": {GPU: "1"}}))
        return sorted(each.reason for each in found.values())

    assert reasons(48) == ["Empty", *["Utilized"] * 7]
    assert reasons(16) == [*["Booked"] * 4, "Empty", *["Utilized"] * 3]


def test_a_node_with_only_daemons_and_mirror_pods_is_empty():
    mirror = pod("static", "n0", "260m", owner="", annotations={"kubernetes.io/config.mirror": "x"})
    assert (
        verdicts(node("n0", "2"), pod("agent", "n0", owner="DaemonSet/agent"), mirror)["n0"].reason == "Empty"
    )


def test_a_threshold_of_zero_removes_only_empty_nodes():
    found = verdicts(*nodes(3), pod("tiny", "n1", "0"), pod("web", "n2"), utilizationThreshold=0)
    assert [found[name].reason for name in ("n0", "n1", "n2")] == ["Empty", "Utilized", "Utilized"]


def test_a_pod_is_charged_to_its_budget_once():
    # Only n1 can take the pod, until n1 itself is simulated away with the room that its own pod leaves.
    cluster = [
        node("n0"),
        node("n1"),
        node("n2", "8"),
        budget("db", 1),
        pod("db", "n0", owner="ReplicaSet/db"),
    ]
    found = verdicts(*cluster, pod("web", "n1", "2"), pod("big", "n2", "5"))
    assert [found[name].removable for name in ("n0", "n1")] == [True, True]

    found = verdicts(*cluster[:2], *cluster[3:], pod("web", "n1", "2"))
    assert found["n0"].removable
    assert "budget" not in found["n1"].message.lower()


def test_a_reason_tells_a_simulated_pod_from_a_real_one():
    found = verdicts(
        node("n0"), node("n1"), pod("small", "n0"), pod("web", "n1", "500m"), pod("x", "n1", "600m")
    )
    assert (found["n1"].reason, "pod default/small from n0" in found["n1"].message) == ("Destination", True)


def test_a_slow_drain_does_not_hold_up_empty_nodes():
    slow = pod("slow", "old", terminationGracePeriodSeconds=1800)
    rig = Rig(node("old"), node("kept"), slow, pod("web", "kept", "3")).run(80)
    rig.cluster.add(*nodes(10))
    assert list(rig.run(80).nodes) == ["old", "kept"]
    assert rig.phase("old") == "evicting"
    assert list(rig.run(1720).nodes) == ["kept"]


def test_eighteen_parallel_removals_take_eighteen_machines():
    """tests/e2e/test_machines.py checks the pool's size on a real API server."""
    rig = Rig(
        *fleet(*(f"n{index}" for index in range(20))),
        pod("a", "n0", "3"),
        pod("b", "n1", "3"),
        removal="ClusterAPI",
    )
    rig.world.network.losses = 0.3
    assert list(rig.run(200).nodes) == ["n0", "n1"]
    assert len(rig.cluster.machines_removed) == 18


def test_an_idle_gpu_node_is_not_kept_for_its_cpu():
    cluster = [node("gpu", "2", extra={GPU: "1"}), node("n0"), pod("web", "n0", "2500m")]
    found = verdicts(*cluster, pod("plugin", "gpu", "1"), pod("small", "gpu", "200m"))
    assert found["gpu"].removable
    assert verdicts(*cluster, gpu_pod("train", "gpu"))["gpu"].reason == "Utilized"
