import pytest

from jobtide.connectors.kubernetes.decode import decode_job, decode_pod
from jobtide.connectors.kubernetes.resources import SCALED_JOB_LABEL, TEMPLATE_ANNOTATION
from jobtide.pipeline.records.workload import JobRecord, PodRecord


def metadata(api_version, kind, **owner):
    reference = {"apiVersion": api_version, "kind": kind, "name": "owner", "uid": "o", "controller": True}
    return {
        "namespace": "shop",
        "name": "a",
        "uid": "u",
        "resourceVersion": "7",
        "labels": {SCALED_JOB_LABEL: "resize"},
        "annotations": {TEMPLATE_ANNOTATION: "abc"},
        "ownerReferences": [reference | owner],
    }


def job(spec=None, owner=None, **status):
    manifest = {
        "metadata": metadata("jobtide.dev/v1alpha1", "ScaledJob"),
        "spec": spec or {},
        "status": status,
    }
    manifest["metadata"]["ownerReferences"][0] |= owner or {}
    return decode_job(manifest)


def pod(owner_kind="Job", named="", **status):
    spec = {"containers": [{"name": "worker"}, {"name": "agent"}], "nodeName": "n1"}
    marks = {"annotations": {"kubectl.kubernetes.io/default-container": named}}
    return decode_pod({"metadata": metadata("batch/v1", owner_kind) | marks, "spec": spec, "status": status})


def condition(kind, status="True"):
    return {"type": kind, "status": status, "lastTransitionTime": "1970-01-01T00:01:00Z"}


def waiting(reason, name="worker"):
    return {"name": name, "state": {"waiting": {"reason": reason}}}


def exited(code, name="worker"):
    return {"name": name, "state": {"terminated": {"exitCode": code}}}


def test_a_new_job():
    assert job({"suspend": True}) == JobRecord("shop", "a", "u", "o", "abc", "7", suspended=True)


@pytest.mark.parametrize(
    "owner", [{"apiVersion": "other.example/v1"}, {"kind": "Other"}, {"controller": False}]
)
def test_a_job_with_another_controller_is_not_ours(owner):
    assert job(owner=owner) is None


@pytest.mark.parametrize(
    ("conditions", "ended", "ended_at"),
    [
        ([condition("SuccessCriteriaMet")], None, 0),
        ([condition("FailureTarget"), condition("Failed", "False")], None, 0),
        ([condition("SuccessCriteriaMet"), condition("Complete")], "Complete", 60),
        ([condition("Suspended", "False"), condition("Failed")], "Failed", 60),
    ],
)
def test_only_a_final_condition_ends_a_job(conditions, ended, ended_at):
    record = job(conditions=conditions)
    assert (record.ended, record.ended_at) == (ended, ended_at)


def test_ended_pods_include_those_not_yet_counted():
    record = job(active=2, succeeded=1, failed=1, terminating=1, uncountedTerminatedPods={"failed": ["p"]})
    assert (record.active_pods, record.ended_pods) == (2, 4)


def test_a_pod_has_only_its_true_conditions():
    record = pod(phase="Running", conditions=[condition("Initialized"), condition("Ready", "False")])
    assert record == PodRecord("shop", "a", "u", "owner", "Running", "o", "7", "n1", ("Initialized",))


def test_odd_pods():
    assert (pod().phase, pod(phase="Hovering").phase, pod("ReplicaSet")) == ("Pending", "Unknown", None)


@pytest.mark.parametrize(
    ("status", "stuck"),
    [
        ({"containerStatuses": [waiting("ContainerCreating")]}, ""),
        (
            {"containerStatuses": [waiting("PodInitializing"), waiting("ErrImagePull", "agent")]},
            "ErrImagePull",
        ),
        ({"initContainerStatuses": [waiting("CrashLoopBackOff", "setup")]}, "CrashLoopBackOff"),
        ({"phase": "Running", "containerStatuses": [waiting("ImagePullBackOff")]}, ""),
    ],
)
def test_stuck(status, stuck):
    assert pod(**{"phase": "Pending"} | status).stuck == stuck


RUNS = {"state": {"running": {}}}


@pytest.mark.parametrize(
    ("worker", "agent", "named", "expected"),
    [
        (waiting("CrashLoopBackOff"), RUNS, "", (True, True)),
        (RUNS, waiting("CrashLoopBackOff"), "", (True, True)),
        (exited(1), exited(0), "", (True, False)),
        (exited(0), RUNS, "", (False, False)),
        (waiting("CrashLoopBackOff"), RUNS, "worker", (True, False)),
        (RUNS, waiting("CrashLoopBackOff"), "worker", (False, False)),
    ],
)
def test_any_container_may_be_the_worker_unless_one_is_named(worker, agent, named, expected):
    statuses = [agent | {"name": "agent", "restartCount": 1}, worker | {"name": "worker", "restartCount": 2}]
    record = pod(named=named, phase="Running", containerStatuses=statuses)
    assert (record.crashed, record.others_run) == expected
    assert record.restarts == (2 if named else 1)


def test_a_crash_is_told_without_the_containers_own_words():
    state = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "the payload"}}
    record = pod(phase="Failed", containerStatuses=[{"name": "worker", "state": state}])
    assert record.detail == "container worker exited with code 137 (OOMKilled)"


def test_a_pod_that_no_container_speaks_for():
    unschedulable = condition("PodScheduled", "False") | {"message": "0/3 nodes are available"}
    assert pod(conditions=[unschedulable]).detail == "0/3 nodes are available"
    record = pod(reason="ProviderFailed", message="no capacity")
    assert (record.stuck, record.detail, record.has_run) == ("ProviderFailed", "no capacity", False)


@pytest.mark.parametrize(
    ("status", "disrupted"),
    [
        ({"conditions": [condition("DisruptionTarget")]}, True),
        ({"conditions": [condition("DisruptionTarget", "False")]}, False),
        ({"reason": "Evicted"}, True),
        ({"reason": "OutOfnvidia.com/gpu"}, True),
        ({"reason": "DeadlineExceeded"}, False),
    ],
)
def test_disrupted(status, disrupted):
    assert pod(phase="Failed", **status).disrupted is disrupted
