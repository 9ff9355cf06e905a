"""Every drain that starts is finished, and none starts that can't be."""

import pytest

from jobtide.pipeline.node_commands import CallWebhook, EvictPods, RehearseDrain
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.conditions import timestamp
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import named, node, pod
from tests.faulty.nodes import attachment
from tests.strategies.nodes.rig import (
    SAFE_TO_EVICT,
    WEBHOOK,
    Rig,
    budget,
    disk,
    fleet,
    machine,
    verdicts,
)
from tests.strategies.nodes.test_drain import ROOMY, conditions, refuse
from tests.strategies.nodes.test_verdicts import CUSTOM, subject, with_metadata

GPU = "nvidia.com/gpu"
DRAINED = ["node.cordon n0 Underused", "node.drain n0 Underused", "node.remove n0 DeleteNode"]
UNREADY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}
PENDING = {"status": {"phase": "Pending"}}
CORDON = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
CLONE = with_metadata(subject(), ownerReferences=CUSTOM)


def spent(policy=None, current=0, desired=1):
    made = budget("web", 0)
    status = made["status"] | {"currentHealthy": current, "desiredHealthy": desired}
    return made | {"spec": made["spec"] | {"unhealthyPodEvictionPolicy": policy}, "status": status}


def bare(name):
    return pod(name, "n0", owner="", labels={"app": "web"}, annotations={SAFE_TO_EVICT: "true"})


PODS = {
    "tolerates all": ([subject(tolerations=[{"operator": "Exists"}])], {}, "ToleratesCordon"),
    "tolerates the cordon": ([subject(tolerations=[CORDON])], {}, "ToleratesCordon"),
    "tolerates NoExecute": ([subject(tolerations=[{"operator": "Exists", "effect": "NoExecute"}])], {}, ""),
    "tolerant, and never replaced": (
        [subject(owner="", annotations={SAFE_TO_EVICT: "true"}, tolerations=[CORDON])],
        {},
        "",
    ),
    "GKE's scheduler": ([subject(schedulerName="gke.io/optimize-utilization-scheduler")], {}, ""),
    "a named scheduler": ([subject(schedulerName="packer")], {"schedulerNames": ["packer"]}, ""),
    "another scheduler": ([subject(schedulerName="volcano")], {"schedulerNames": ["packer"]}, "NotModelled"),
    "a named controller": ([CLONE], {"replacingControllers": ["StatefulSet.apps.kruise.io"]}, ""),
    "another controller": ([CLONE], {"replacingControllers": ["CloneSet.apps.kruise.io"]}, "NotReplicated"),
    "the older mark": ([subject(annotations={"karpenter.sh/do-not-evict": "true"})], {}, "DoNotEvict"),
    "the older mark, off": ([subject(annotations={"karpenter.sh/do-not-evict": "false"})], {}, ""),
    "unready, always allowed": ([subject() | UNREADY, spent("AlwaysAllow")], {}, ""),
    "ready, always allowed": ([subject(), spent("AlwaysAllow")], {}, "DisruptionBudget"),
    "unready, enough are healthy": ([subject() | UNREADY, spent(current=1)], {}, ""),
    "unready, too few are": ([subject() | UNREADY, spent()], {}, "DisruptionBudget"),
    "unready, none is desired": ([subject() | UNREADY, spent(desired=0)], {}, "DisruptionBudget"),
    "unready, two budgets": (
        [subject() | UNREADY, spent("AlwaysAllow"), budget("web", 1, "second")],
        {},
        "SeveralBudgets",
    ),
    "pending, two budgets": ([subject() | PENDING, spent(), budget("web", 0, "second")], {}, ""),
    "a budget that can't recover": ([bare("a"), bare("b"), budget("web", 1)], {}, "DisruptionBudget"),
    "a budget that needn't": ([bare("a"), bare("b"), budget("web", 2)], {}, ""),
}


@pytest.mark.parametrize("case", PODS)
def test_a_pod(case):
    manifests, spec, reason = PODS[case]
    assert verdicts(node("n0"), *ROOMY, *manifests, **spec)["n0"].reason == (reason or "Underused")


@pytest.mark.parametrize(
    ("more", "spec", "reason"),
    [
        ({"priority": -100}, {}, "Underused"),
        ({"priority": -100, "owner": "", "cpu": "4"}, {"utilizationThreshold": 0}, "Underused"),
        ({"priority": -10}, {}, "NoPlace"),
        ({"priority": -100}, {"expendablePriority": -100}, "NoPlace"),
        ({"priority": -100, "annotations": {SAFE_TO_EVICT: "false"}}, {}, "DoNotEvict"),
        ({"priority": -100, "owner": "Job/work"}, {}, "WaitingForJob"),
    ],
)
def test_an_expendable_pod_needs_no_place(more, spec, reason):
    assert verdicts(node("n0"), subject(**more), **spec)["n0"].reason == reason


def test_an_expendable_pod_is_evicted_and_its_pending_replacement_holds_nothing():
    rig = Rig(node("n0"), subject(priority=-100)).run(120)
    assert (rig.story, len(rig.cluster.pods_on(""))) == (DRAINED, 1)


@pytest.mark.parametrize(("replicas", "reason"), [(None, "Empty"), (0, "StaticPool"), (3, "StaticPool")])
def test_a_static_karpenter_pool_is_left_alone(replicas, reason):
    pool = named("NodePool", "fixed", spec={"replicas": replicas})
    assert verdicts(node("n0", labels={"karpenter.sh/nodepool": "fixed"}), pool)["n0"].reason == reason


MANAGED = {"cluster.x-k8s.io/replicas-managed-by": "external-autoscaler"}
HEEDING = {"jobtide.dev/removes-marked-machines": "true"}
FLEETS = {
    "Empty": fleet("n0", kind="MachinePool", annotations=HEEDING),
    "MachinePool": fleet("n0", kind="MachinePool"),
    "ManagedElsewhere": fleet("n0", annotations=MANAGED),
    "PoolAtMinimum": fleet("n0", size_min=1),
    "PoolChanging": fleet("n0", status={"replicas": 1, "upToDateReplicas": 0}),
    "SiblingDeleting": (*fleet("n0"), machine("sick", deletionTimestamp=timestamp(START))),
    "NoMachine": (node("n0"), machine("another")),
    "NoPool": (node("n0", providerID="n0"), machine("n0", "KubeadmControlPlane")),
}


@pytest.mark.parametrize("reason", FLEETS)
def test_what_cluster_api_would_refuse_is_the_nodes_reason(reason):
    assert verdicts(*FLEETS[reason], removal="ClusterAPI")["n0"].reason == reason


def test_a_pool_with_one_machine_to_spare_has_one_node_drained():
    pods = [pod(f"web-{name}", name) for name in "abc"]
    rig = Rig(*fleet(*"abc", size_min=2), *pods, removal="ClusterAPI", maxDrainParallelism=3).run(900)
    assert (len(rig.cluster.evicted), len(rig.nodes), rig.cordoned) == (1, 2, [])


def slow_pair():
    slow = {"owner": "StatefulSet/db", "terminationGracePeriodSeconds": 600}
    return Rig(node("n0"), *ROOMY, budget("db", 1), pod("db-0", "n0", **slow), pod("db-1", "n0", **slow))


def test_two_pods_that_each_take_ten_minutes_to_end_under_a_budget_of_one():
    rig = slow_pair()
    assert 1265 < rig.run_until(lambda: "n0" not in rig.nodes, step_s=1) < 1290
    assert rig.story == DRAINED


def test_a_successor_finishes_a_drain_that_has_spent_its_budget():
    rig = slow_pair().run(300)
    rig.restart()
    assert (list(rig.run(1100).nodes), len(rig.cluster.evicted)) == (["kept"], 2)
    assert not any("reopen" in step for step in rig.story)


@pytest.mark.parametrize(("after_s", "cordoned"), [(800, ["n0"]), (1000, [])])
def test_a_drain_waits_a_quarter_of_an_hour_for_a_replacement_that_is_starting(after_s, cordoned):
    rig = Rig(node("n0"), *ROOMY, budget("web", 1), pod("a", "n0"), pod("b", "n0"))
    rig.run_until(lambda: rig.cluster.evicted)
    rig.cluster.patch("PodDisruptionBudget", "web-budget", {"status": {"disruptionsAllowed": -5}})
    rig.cluster.add(pod("slow", "kept") | UNREADY)
    assert rig.run(after_s).cordoned == cordoned


def test_a_removal_that_would_be_refused_costs_no_pod_and_plan_says_why():
    rig = Rig(node("n0"), *ROOMY, subject())
    rig.cluster.kept.add("n0")
    assert (rig.run(100).story, rig.cluster.evicted) == ([DRAINED[0], "node.reopen n0 Forbidden"], [])
    verdict = verdicts(node("n0"), rig.cluster.objects["ScaleDownPolicy"]["pool"])["n0"]
    assert (verdict.reason, verdict.message.endswith(": this node must stay")) == ("RecentlyFailed", True)


def test_a_node_that_could_never_go_doesnt_wait_for_its_job_behind_a_cordon():
    rig = Rig(node("n0"), *ROOMY, subject(owner="Job/work"))
    rig.cluster.kept.add("n0")
    assert rig.run(100).story == ["node.cordon n0 WaitingForJob", "node.reopen n0 Forbidden"]


@pytest.mark.parametrize("kind", [RehearseDrain, EvictPods])
def test_a_drain_whose_requests_get_no_answer_ends(kind):
    rig = Rig(node("n0"), *ROOMY, subject())
    refuse(rig, kind, "ServerError", "unknown")
    assert rig.run(200).story[-1] == "node.reopen n0 EvictionStalled"


def test_a_node_stays_ours_until_its_volume_is_detached():
    rig = Rig(node("n0"), *ROOMY, subject(volumes=disk("data")), removal="HandOff")
    rig.cluster.detach_s = 300
    assert rig.run(360).status()["timetable"] == [
        {
            "node": "n0",
            "reason": "Removing",
            "message": "it is drained, and waits for volume subject to be detached",
        }
    ]
    assert rig.run(15).phase("n0") == "released"


def unwell(status, since_s):
    conditions = [{"type": "Ready", "status": status, "lastTransitionTime": timestamp(START - since_s)}]
    return node("n0") | {"status": node("n0")["status"] | {"conditions": conditions}}


STUCK = with_metadata(subject(), deletionTimestamp=timestamp(START - 3600))
AGENT = pod(
    "agent",
    "n0",
    owner="DaemonSet/agent",
    volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}],
)
CLAIM = named("PersistentVolumeClaim", "c", spec={"volumeName": "pv"})
IN_STATUS = node("n0")["status"] | {"volumesAttached": [{"name": "kubernetes.io/iscsi/lun"}]}


@pytest.mark.parametrize(
    ("manifests", "awaits"),
    [
        ([node("n0"), STUCK], "pod default/subject to end"),
        ([node("n0") | {"status": IN_STATUS}], "volume kubernetes.io/iscsi/lun to be detached"),
        ([node("n0"), AGENT, CLAIM, attachment("pv", "n0")], ""),
        ([node("n0"), AGENT, CLAIM, attachment("other", "n0")], "volume other to be detached"),
        ([unwell("Unknown", 0), STUCK, attachment("pv", "n0")], ""),
        ([unwell("False", 60), STUCK], "pod default/subject to end"),
        ([unwell("False", 600), STUCK], ""),
    ],
)
def test_what_an_empty_node_waits_for(manifests, awaits):
    verdict = verdicts(*manifests)["n0"]
    assert (verdict.reason, verdict.awaits) == ("Empty", awaits)


def test_a_pod_that_never_ends_keeps_its_node_but_not_its_slot_until_the_node_dies():
    rig = Rig(node("n0"), STUCK, maxParallelism=1).run(100)
    rig.cluster.add(node("n1"))
    assert (list(rig.run(900).nodes), rig.phase("n0")) == (["n0"], "removing")
    rig.cluster.patch("Node", "n0", {"status": unwell("Unknown", 0)["status"]})
    assert not rig.run(5).nodes


def released(**spec):
    rig = Rig(*(node(name, extra={GPU: "8"}) for name in "abc"), **{"removal": "HandOff"} | spec)
    rig.cluster.webhook_answers = False
    return rig.run(70)


@pytest.mark.parametrize("spec", [{}, {"removal": "Webhook", "webhook": WEBHOOK}])
def test_as_many_uncollected_nodes_reopen_as_pods_need_once_the_timeout_is_over(spec):
    rig = released(**spec)
    rig.cluster.add(pod("train", cpu="3"), pod("tune", cpu="3"), pod("filler", cpu="3", priority=-100))
    assert len(rig.run(590).cordoned) == 3
    assert (len(rig.run(10).cordoned), rig.story[-1].split()[-1]) == (1, "Uncollected")
    assert rig.cluster.pods["train"].node


def test_a_node_whose_removal_has_begun_is_not_reopened():
    rig = released(collectTimeout="1s")
    for name in "abc":
        rig.cluster.patch("Node", name, {"metadata": {"deletionTimestamp": timestamp(START)}})
    rig.cluster.add(pod("train", tolerations=[{"operator": "Exists"}]))
    assert len(rig.run(900).cordoned) == 3


def test_the_webhook_is_asked_the_same_until_it_confirms_also_after_a_restart():
    rig, calls = Rig(node("n0", providerID="metal://7"), removal="Webhook", webhook=WEBHOOK), []
    rig.cluster.webhook_answers = False
    rig.world.on_step = lambda event, output: calls.extend(
        (each.uid, each.provider_id, each.drain) for each in output.commands if isinstance(each, CallWebhook)
    )
    rig.run(300).restart()
    assert (rig.run(300).phase("n0"), conditions(rig)["Ready"]) == ("asking", ("False", "WebhookFailed"))
    assert (len(set(calls)), calls[0][1], 10 < len(calls) < 20) == (1, "metal://7", True)
    rig.cluster.webhook_answers = True
    rig.run_until(lambda: rig.phase("n0") == "released", most_s=65, step_s=1)
    assert (rig.run(3).cluster.machines_removed, conditions(rig)["Ready"][0]) == (["n0"], "True")


def test_a_webhook_that_is_down_keeps_an_empty_node_open_but_undoes_no_drain():
    empty = Rig(node("n0"), removal="Webhook", webhook=WEBHOOK)
    refuse(empty, RehearseDrain, "WebhookFailed")
    assert empty.run(100).story == ["node.cordon n0 Empty", "node.reopen n0 WebhookFailed"]
    drained = Rig(node("n0"), *ROOMY, subject(volumes=disk("data")), removal="Webhook", webhook=WEBHOOK)
    drained.run_until(lambda: drained.phase("n0") == "removing", step_s=1)
    refuse(drained, RehearseDrain, "WebhookFailed")
    drained.restart()
    assert drained.run(20).cluster.machines_removed == ["n0"]


def test_no_pod_is_evicted_while_the_webhook_confirms_nothing_and_its_nodes_reopen_with_the_policy():
    rig = released(removal="Webhook", webhook=WEBHOOK).run(60)
    rig.cluster.add(node("n0"), *ROOMY, subject())
    assert (rig.run(600).verdict("n0").reason, rig.cluster.evicted) == ("Unconfirmed", [])
    rig.cluster.delete("ScaleDownPolicy", "pool")
    assert rig.run(5).cordoned == []


def test_the_status_adds_up_what_is_given_back_across_restarts():
    def totals():
        return [tuple(rig.status()[key].values()) for key in ("toGiveBack", "givenBack")]

    def of(count):
        return (count, 4 * count, 64 * 2**30 * count, 8 * count)

    rig = Rig(*(node(name, extra={GPU: "8"}) for name in "abc"), removal="HandOff").run(30)
    assert totals() == [of(3), of(0)]
    rig.run(60).cluster.delete("Node", "a")
    rig.run(5).restart()
    rig.run(5).cluster.patch("Node", "b", {"spec": {"unschedulable": None}})
    rig.cluster.patch("ScaleDownPolicy", "pool", {"spec": {"removal": "DeleteNode"}})
    rig.run(5)
    assert totals() == [of(0), of(2)]
    rig.run(400)
    assert (totals(), list(rig.nodes)) == ([of(0), of(3)], ["c"])


@pytest.mark.parametrize("change", [{"suspended": True}, {"ended": "Failed"}])
def test_a_job_holds_no_node_once_no_pod_of_its_is_on_the_way(change):
    spec = {"jobTargetRef": {"template": {"spec": pod("worker", cpu="3")["spec"]}}}
    rig = Rig(node("n0"), named("ScaledJob", "worker", "default", spec=spec), unneededTime="5s").run(1)
    jobs = rig.world.cluster
    jobs.pod_refusal = Problem("QuotaExceeded", "no pod for now")
    rig.world.publish()
    assert rig.run(20).verdict("n0").reason == "NeededSoon"
    jobs.edit({}, {"jobtide.dev/paused": "true"})
    for job in list(jobs.jobs.values()):
        jobs.change_job(job, **change)
    assert not rig.run(20).nodes
