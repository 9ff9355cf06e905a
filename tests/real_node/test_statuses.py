"""The recordings that CI plays are what a real kubelet reports. They show that:

- A container that crash-loops is `terminated` most of the time. `CrashLoopBackOff` shows 10 s or more
  later, and for a native sidecar never. A healthy native sidecar can end as `Error` in a pod that succeeds.
- A wrong image shows within 2 s, but behind an init container only 10 to 15 s after that has ended.
- A volume whose Secret is missing leaves the pod at `ContainerCreating`. Only an Event says why.
- A start is reported up to a second late, and the pod's phase follows its last container's end by as much.

`ProviderFailed` and `managedBy` have no recording.
"""

import asyncio

from tests.real_node.behaviours import BEHAVIOURS
from tests.real_node.recorder import record
from tests.servers.recordings import Recording


def settled_states(recording):
    """Each container's states, without those that a kubelet reports only when it happens to look."""
    return {
        (container["name"], kind, state.get("reason"))
        for step in recording.steps
        for container in step.status.get("initContainerStatuses", [])
        + step.status.get("containerStatuses", [])
        for kind, state in container["state"].items()
        if kind != "running" and state.get("reason") not in ("RunContainerError", "ContainerStatusUnknown")
    }


async def test_the_recordings_are_what_the_kubelet_reports(node, api, namespace, pytestconfig):
    async def in_turn(turn, name):
        await asyncio.sleep(turn * 0.7)  # A kubelet that starts all at once misses short-lived states.
        return await record(api, namespace, name, BEHAVIOURS[name])

    recordings = await asyncio.gather(*(in_turn(*each) for each in enumerate(BEHAVIOURS)))

    if pytestconfig.getoption("--record-statuses"):
        for recording in recordings:
            recording.save()
    assert Recording.names() == sorted(BEHAVIOURS)
    assert {each.name: settled_states(each) for each in recordings} == {
        name: settled_states(Recording.load(name)) for name in BEHAVIOURS
    }
