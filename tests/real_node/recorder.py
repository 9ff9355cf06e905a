"""Runs a Job on the real node, and writes down each status that it and its pods go through."""

import asyncio
import time
from contextlib import aclosing

from tests.e2e.scaled_jobs import is_finished
from tests.servers.recordings import Recording, Step
from tests.servers.waiting import eventually

# What differs from run to run, or says nothing of a Job's life.
NOISE = {
    *("containerID", "imageID", "hostIP", "hostIPs", "podIP", "podIPs", "qosClass", "resources", "user"),
    *("volumeMounts", "lastProbeTime", "observedGeneration", "uncountedTerminatedPods", "allocatedResources"),
}


async def record(api, namespace, name, behaviour) -> Recording:
    jobs, pods = f"/apis/batch/v1/namespaces/{namespace}/jobs", f"/api/v1/namespaces/{namespace}/pods"
    steps, last, pod_names = [], {}, []

    def note(pod, status, **flags):
        if last.get(pod) != (now := (_trim(status), flags)):
            last[pod] = now
            steps.append(Step(round(time.monotonic() - began, 1), pod, now[0], **flags))

    async def watch_pods():
        async with aclosing(api.watch(pods, labelSelector=f"job-name={name}")) as changes:
            async for change, pod in changes:
                if (pod_name := pod["metadata"]["name"]) not in pod_names:
                    pod_names.append(pod_name)
                deleting = "deletionTimestamp" in pod["metadata"]
                note(pod_names.index(pod_name), pod["status"], deleting=deleting, gone=change == "DELETED")
                if behaviour.delete_at and behaviour.delete_at in str(pod["status"]) and not deleting:
                    await api.delete(f"{pods}/{pod_name}")

    async def watch_job():
        async with aclosing(api.watch(jobs, fieldSelector=f"metadata.name={name}")) as changes:
            async for _change, job in changes:
                note(None, job["status"])

    watches = [asyncio.create_task(watch_pods()), asyncio.create_task(watch_job())]
    try:
        began = time.monotonic()
        job = await api.post(jobs, {"metadata": {"name": name}, "spec": behaviour.spec})
        if behaviour.watch_s is None:
            await eventually(lambda: None in last and is_finished({"status": last[None][0]}), 150, 0.5)
        await asyncio.sleep(behaviour.watch_s or 3)
    finally:
        for watch in watches:
            watch.cancel()
        await asyncio.wait(watches)
    return Recording(name, job["metadata"]["creationTimestamp"], behaviour.spec, steps)


def _trim(value):
    if isinstance(value, dict):
        return {key: _trim(each) for key, each in value.items() if key not in NOISE and each != {}}
    return list(map(_trim, value)) if isinstance(value, list) else value
