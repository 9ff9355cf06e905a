"""Each status that a real kubelet reported puts its Job in the right row of the table of a Job's life."""

from fnmatch import fnmatchcase

import pytest

from jobtide.connectors.kubernetes.decode import decode_job, decode_pod
from jobtide.pipeline.events.cluster import JobChanged, PodChanged, PodDeleted
from jobtide.pipeline.store.job import Life
from jobtide.pipeline.store.store import Store
from jobtide.pipeline.store.workloads import job_changed, pod_changed, pod_deleted
from tests.servers.recordings import Recording

HOLDS, EMPTY = True, False
# What `describe` gives; the row; whether the Job may hold work; the reason to show. The first match counts.
ROWS = [
    ("Complete*", Life.COMPLETE, EMPTY, None),
    ("Failed*", Life.FAILED, EMPTY, None),
    ("FailureTarget*", Life.ENDING, HOLDS, None),
    ("*pod Succeeded*", Life.ENDING, HOLDS, None),
    ("*no pod", Life.PODLESS, EMPTY, None),
    ("*deleting pod Running*", Life.BETWEEN_PODS, HOLDS, None),
    ("*deleting pod*", Life.BETWEEN_PODS, EMPTY, None),
    ("*later pod Failed*", Life.FAILING, EMPTY, None),
    ("*pod Failed*", Life.BETWEEN_PODS, EMPTY, None),
    ("*unbound pod*", Life.UNSCHEDULED, EMPTY, ""),
    # An init container that has run may have left a message in the pod.
    ("*fetch=Completed worker=ErrImagePull", Life.BLOCKED, HOLDS, "ErrImagePull"),
    ("*fetch=Completed worker=ImagePullBackOff", Life.BLOCKED, HOLDS, "ImagePullBackOff"),
    ("*fetch=Error worker*", Life.RESTARTING, HOLDS, ""),
    ("*fetch=Error+ *", Life.CRASHED, HOLDS, "CrashLoopBackOff"),
    ("*fetch=CrashLoopBackOff*", Life.CRASHED, HOLDS, "CrashLoopBackOff"),
    ("*Pending *=running*", Life.INITIALIZING, HOLDS, ""),
    ("*Pending fetch=Completed*", Life.INITIALIZING, HOLDS, ""),
    ("*worker=ErrImagePull", Life.UNSTARTABLE, EMPTY, "ErrImagePull"),
    ("*worker=ImagePullBackOff", Life.UNSTARTABLE, EMPTY, "ImagePullBackOff"),
    ("*worker=CreateContainerConfigError", Life.UNSTARTABLE, EMPTY, "CreateContainerConfigError"),
    ("*worker=StartError", Life.RESTARTING, EMPTY, ""),
    ("*pod Pending*", Life.STARTING, EMPTY, ""),
    # A native sidecar is never the worker. Of two plain containers, either may be.
    ("*Running native-sidecar=*", Life.RUNNING, HOLDS, ""),
    ("Never*Running sidecar=running worker=Error", Life.CRASHED, HOLDS, "ContainerFailed"),
    ("Never*Running sidecar=Error worker=running", Life.CRASHED, HOLDS, "ContainerFailed"),
    ("*Running sidecar=Error worker=running", Life.RESTARTING, HOLDS, ""),
    ("*Running sidecar=Error+ worker=running", Life.CRASHED, HOLDS, "CrashLoopBackOff"),
    ("*Running sidecar=CrashLoopBackOff+ worker=running", Life.CRASHED, HOLDS, "CrashLoopBackOff"),
    ("*Running worker=Error", Life.RESTARTING, EMPTY, ""),
    ("*Running worker=Error+", Life.CRASHED, EMPTY, "CrashLoopBackOff"),
    ("*Running worker=CrashLoopBackOff*", Life.CRASHED, EMPTY, "CrashLoopBackOff"),
    ("*Running worker=RunContainerError*", Life.CRASHED, EMPTY, "RunContainerError"),
    ("*worker=running*", Life.RUNNING, HOLDS, ""),
    ("*worker=Completed", Life.RUNNING, HOLDS, ""),
]


def describe(recording, job_status, pod):
    """Such as "Never pod Running sidecar=running worker=Error+", where + is for a restart."""
    spec = recording.spec["template"]["spec"]
    words = [each["type"] for each in job_status.get("conditions", [])[-1:]] or [spec["restartPolicy"]]
    if pod is None:
        return " ".join([*words, "no pod"])
    adjectives = {"deleting": pod.deleting, "unbound": "conditions" not in pod.status, "later": pod.pod > 0}
    words += [*[word for word, holds in adjectives.items() if holds][:1], "pod", pod.status["phase"]]
    native = {each["name"] for each in spec.get("initContainers", ()) if "restartPolicy" in each}
    for each in pod.status.get("initContainerStatuses", []) + pod.status.get("containerStatuses", []):
        [(kind, state)] = each["state"].items()
        name = "native-" * (each["name"] in native) + each["name"]
        words.append(f"{name}={state.get('reason', kind)}{'+' * bool(each['restartCount'])}")
    return " ".join(words)


@pytest.mark.parametrize("name", Recording.names())
def test_each_step_is_in_its_row(name):
    recording, store, job_status, pod_step = Recording.load(name), Store(), {}, None
    for step in recording.steps:
        if step.pod is None:
            job_status = step.status
            job_changed(store, JobChanged(step.at_s, decode_job(recording.manifest(step))))
        else:
            pod_step, pod = step, decode_pod(recording.manifest(step))
            apply, event = (pod_deleted, PodDeleted) if step.gone else (pod_changed, PodChanged)
            apply(store, event(step.at_s, pod))
        if job := store.state_of("work").jobs.get(name):  # The pod's watch may be ahead of the Job's.
            seen = describe(recording, job_status, pod_step)
            life, holds_work, reason = next(row for pattern, *row in ROWS if fnmatchcase(seen, pattern))
            assert (job.life, job.may_hold_work) == (life, holds_work), seen
            assert reason is None or pod.stuck == reason, seen
    assert job
