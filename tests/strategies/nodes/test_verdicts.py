"""Why a node stays, rule by rule."""

import pytest

from jobtide.strategies.conditions import timestamp
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import named, node, pod, policy
from tests.strategies.nodes.rig import (
    CONSUMES,
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    SCALE_DOWN_DISABLED,
    booking,
    budget,
    pod_rule,
    verdicts,
)

ROOMY = (node("kept", "16"), pod("ballast", "kept", "9", owner="ReplicaSet/ballast"))
OURS = {
    SAFE_TO_EVICT: "false",
    DO_NOT_DISRUPT: "true",
    "jobtide.dev/protection": f"{SAFE_TO_EVICT},{DO_NOT_DISRUPT}",
}
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def with_metadata(manifest, **fields):
    return manifest | {"metadata": manifest["metadata"] | fields}


def subject(**more):
    return pod("subject", "n0", **more)


def ephemeral(storage_class):
    return [
        {"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": storage_class}}}}
    ]


HELD_AN_HOUR = subject(annotations={DO_NOT_DISRUPT: "1h"})
CUSTOM = [{"apiVersion": "apps.kruise.io/v1", "kind": "StatefulSet", "name": "web", "controller": True}]
PINNED = named("ReplicaSet", "web", spec={"template": {"spec": {"nodeName": "n0"}}})
PODS = {
    "plain": ([subject()], "Underused"),
    "bare": ([subject(owner="")], "NotReplicated"),
    "bare, permitted": ([subject(owner="", annotations={SAFE_TO_EVICT: "true"})], "Underused"),
    "custom controller": ([with_metadata(subject(), ownerReferences=CUSTOM)], "NotReplicated"),
    "owner gone": ([subject(), named("ReplicaSet", "ballast")], "OwnerMissing"),
    "owner names the node": ([subject(), PINNED, named("ReplicaSet", "ballast")], "NoPlace"),
    "marked": ([subject(annotations={SAFE_TO_EVICT: "false"})], "DoNotEvict"),
    "until completion": ([subject(annotations={SAFE_TO_EVICT: "on-completion"})], "DoNotEvict"),
    "permitted, marked": (
        [subject(annotations={SAFE_TO_EVICT: "true", DO_NOT_DISRUPT: "true"})],
        "DoNotEvict",
    ),
    "mark means nothing": ([subject(annotations={DO_NOT_DISRUPT: "false"})], "Underused"),
    "held, not started": ([HELD_AN_HOUR], "DoNotEvict"),
    "held still": ([HELD_AN_HOUR | {"status": {"startTime": timestamp(START - 3000)}}], "DoNotEvict"),
    "held no more": ([HELD_AN_HOUR | {"status": {"startTime": timestamp(START - 4000)}}], "Underused"),
    "budget spent": ([subject(), budget("web", 0)], "DisruptionBudget"),
    "permitted, budget": (
        [subject(annotations={SAFE_TO_EVICT: "true"}), budget("web", 0)],
        "DisruptionBudget",
    ),
    "another's budget": ([subject(), budget("db", 0)], "Underused"),
    "two budgets": ([subject(), budget("web", 1), budget("web", 1, "second")], "SeveralBudgets"),
    "young system pod": (
        [with_metadata(subject(namespace="kube-system"), creationTimestamp=None)],
        "SystemPod",
    ),
    "old system pod": ([subject(namespace="kube-system")], "Underused"),
    "emptyDir": ([subject(volumes=SCRATCH)], "LocalStorage"),
    "hostPath": ([subject(volumes=[{"name": "v", "hostPath": {"path": "/v"}}])], "LocalStorage"),
    "in memory": ([subject(volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}])], "Underused"),
    "disposable": (
        [subject(volumes=SCRATCH, annotations={f"{SAFE_TO_EVICT}-local-volumes": "a,scratch"})],
        "Underused",
    ),
    "finished": ([subject(owner="") | {"status": {"phase": "Succeeded"}}], "Empty"),
    "ending": ([with_metadata(subject(owner=""), deletionTimestamp=timestamp(START - 50))], "Underused"),
    "long ending": ([with_metadata(subject(owner=""), deletionTimestamp=timestamp(START - 70))], "Empty"),
    "marked daemon": ([subject(owner="DaemonSet/logs", annotations={SAFE_TO_EVICT: "false"})], "Empty"),
    "Job": ([subject(owner="Job/work", annotations={SAFE_TO_EVICT: "true"})], "WaitingForJob"),
    "Job with no room elsewhere": ([subject(owner="Job/work", nodeSelector={"a": "b"})], "NoPlace"),
    "device claims": ([subject(resourceClaims=[{"name": "gpu"}])], "NotModelled"),
    "other scheduler": ([subject(schedulerName="volcano")], "NotModelled"),
    "claim missing": (
        [subject(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}])],
        "NoPlace",
    ),
    "default class": (
        [
            subject(volumes=ephemeral(None)),
            with_metadata(
                named("StorageClass", "fast", provisioner="disk"),
                annotations={"storageclass.kubernetes.io/is-default-class": "true"},
            ),
        ],
        "Underused",
    ),
    "static volumes": (
        [
            subject(volumes=ephemeral("local")),
            named("StorageClass", "local", provisioner="kubernetes.io/no-provisioner"),
        ],
        "NotModelled",
    ),
}


@pytest.mark.parametrize("case", PODS)
def test_a_pod(case):
    manifests, reason = PODS[case]
    verdict = verdicts(node("n0"), *ROOMY, *manifests)["n0"]
    assert verdict.reason == reason
    assert verdict.removable or "/subject" in verdict.message


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [
        (OURS, "Underused"),
        (OURS | {"jobtide.dev/protection": SAFE_TO_EVICT}, "DoNotEvict"),
        ({SAFE_TO_EVICT: "on-completion"}, "WaitingForJob"),
        (OURS | {SAFE_TO_EVICT: "on-completion"}, "WaitingForJob"),
        (OURS | {DO_NOT_DISRUPT: "2h"}, "DoNotEvict"),
    ],
)
def test_evict_looks_past_our_own_marks_only(annotations, reason):
    job = subject(owner="Job/work", annotations=annotations)
    assert verdicts(node("n0"), *ROOMY, job, runningJobs="Evict")["n0"].reason == reason


NOT_READY = {"status": node("n0")["status"] | {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
DOOMED = [{"key": "ToBeDeletedByClusterAutoscaler", "value": f"{START - 290:.0f}", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        (node("n0", unschedulable=True), "Empty"),
        (node("n0") | NOT_READY, "Empty"),
        (with_metadata(node("n0"), annotations={SCALE_DOWN_DISABLED: "true"}), "ScaleDownDisabled"),
        (with_metadata(node("n0"), annotations={DO_NOT_DISRUPT: "true"}), "ScaleDownDisabled"),
        (node("n0", labels={"node-role.kubernetes.io/control-plane": ""}), "ControlPlane"),
        (node("n0", taints=DOOMED), "AlreadyLeaving"),
        (node("n0", taints=[DOOMED[0] | {"value": f"{START - 310:.0f}"}]), "Empty"),
        (node("n0", "0"), "NoAllocatable"),
    ],
)
def test_a_node(manifest, reason):
    assert verdicts(manifest)["n0"].reason == reason


@pytest.mark.parametrize("other", [node("n1", taints=DOOMED), node("n1") | {"status": NOT_READY["status"]}])
def test_a_node_that_is_leaving_or_not_ready_is_no_destination(other):
    tolerant = subject(tolerations=[{"key": DOOMED[0]["key"], "operator": "Exists"}])
    assert verdicts(node("n0"), other, tolerant)["n0"].reason == "NoPlace"


def test_the_threshold_is_inclusive_and_leaves_daemons_out():
    pods = [subject(cpu="1200m"), pod("agent", "n0", owner="DaemonSet/agent")]
    assert verdicts(node("n0"), *ROOMY, *pods, utilizationThreshold=0.4)["n0"].removable
    assert not verdicts(node("n0"), *ROOMY, *pods, utilizationThreshold=0.39)["n0"].removable


def test_a_budget_may_be_overdrawn_by_one_node_only():
    first = [pod(f"a{index}", "n0", "100m") for index in range(3)]
    found = verdicts(node("n0"), node("n1"), *ROOMY, budget("web", 2), *first, pod("b", "n1"))
    assert (found["n0"].reason, found["n1"].reason) == ("Underused", "DisruptionBudget")


def test_a_pod_follows_the_one_that_it_has_affinity_to():
    follower = pod("a", "n0", "1500m", owner="ReplicaSet/cache", affinity=pod_rule("podAffinity", "web"))
    moves = verdicts(node("n0"), *ROOMY, follower, pod("b", "n0", "100m"))["n0"].moves
    assert [move.to for move in moves] == ["kept", "kept"]


def test_a_node_is_left_alone_by_two_policies_and_by_none():
    def selecting(name, pool):
        return policy(name, nodeSelector={"matchExpressions": [{"key": pool, "operator": "Exists"}]})

    nodes = [node("both", labels={"a": "", "b": ""}), node("one", labels={"a": ""}), node("none")]
    found = verdicts(*nodes, selecting("first", "a"), selecting("second", "b"))
    assert [found[name].reason for name in ("both", "one", "none")] == [
        "SeveralPolicies",
        "Empty",
        "NoPolicy",
    ]


@pytest.mark.parametrize(
    ("manifests", "reason"),
    [
        ([pod("pending", cpu="3")], "NeededSoon"),
        ([pod("pending", cpu="5")], "Empty"),
        ([pod("gated", schedulingGates=[{"name": "queue"}])], "Empty"),
        ([node("old", taints=DOOMED), pod("displaced", "old")], "NeededSoon"),
        (booking(1, {"limits": {"cpu": "1"}}), "Booked"),
        (booking(1, {"limits": {"cpu": "5"}, "requests": {"cpu": "1"}}), "Booked"),
        (booking(1, {"limits": {"cpu": "1"}}, at=START - 601), "Empty"),
        (booking(1, {})[1:], "BookingUnreadable"),
        (booking(10**9, {"limits": {"cpu": "1"}}), "Booked"),
        (
            [*booking(1, {}), subject(annotations={CONSUMES: "train"}) | {"status": {"phase": "Succeeded"}}],
            "Empty",
        ),
    ],
)
def test_room_that_is_spoken_for(manifests, reason):
    assert verdicts(node("n0"), *manifests)["n0"].reason == reason


def test_a_small_booking_moves_to_a_node_that_stays():
    assert verdicts(node("n0"), *ROOMY, *booking(2, {"limits": {"cpu": "1"}}))["n0"].removable


def test_a_booking_of_claimed_devices_keeps_every_node_until_it_is_consumed():
    template, request = booking(1, {"limits": {"cpu": "1"}})
    template["template"]["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    cluster = (node("n0"), *ROOMY, template, request)
    assert verdicts(*cluster)["n0"].reason == "BookingUnreadable"
    assert verdicts(*cluster, pod("consumer", "kept", annotations={CONSUMES: "train"}))["n0"].removable


@pytest.mark.parametrize("starting", ["not ready", "tainted"])
def test_a_booking_that_fits_nowhere_yet_keeps_the_nodes_that_are_starting(starting):
    taint = {"key": "startup-taint.cluster-autoscaler.kubernetes.io/driver", "effect": "NoSchedule"}
    new = node("new", "64", taints=[taint] * (starting == "tainted"))
    new["status"]["conditions"][0]["status"] = str(starting != "not ready")
    found = verdicts(new, node("n0"), node("n1"), *booking(1, {"limits": {"cpu": "60"}}))
    assert (found["new"].reason, found["n0"].removable) == ("Booked", True)
    assert verdicts(new, node("n0"))["new"].removable


@pytest.mark.parametrize(
    ("cpu", "removable"), [("1e100", False), ("1e999999999", False), ("1e-999999999", True)]
)
def test_any_request_that_the_api_server_takes_can_be_judged(cpu, removable):
    template, request = booking(1, {"limits": {"cpu": cpu}})
    new = node("new")
    new["status"]["conditions"][0]["status"] = "False"
    assert verdicts(new, *ROOMY, template, request)["new"].removable == removable
