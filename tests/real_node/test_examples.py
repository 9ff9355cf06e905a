"""The example manifests and workers, served by the built image under the chart."""

import asyncio
import sys
import time

import yaml

from tests.real_node.install import ROOT
from tests.servers.waiting import eventually

# Each one's ScaledJob and queue have this name, and it keeps this many Jobs warm.
EXAMPLES = {
    "rabbitmq.yaml": ("thumbnails", 0),
    "dispatch.yaml": ("videos", 0),
    "warm-gpu.yaml": ("renders", 2),
    "warm-dispatch.yaml": ("answers", 1),
}
MESSAGES = 3


def manifests(example, url):
    """As they stand, but for the broker's address and the GPU."""
    secret, scaled_job = yaml.safe_load_all((ROOT / "examples" / example).read_text())
    secret["stringData"]["url"] = url
    scaled_job["spec"]["jobTargetRef"]["template"]["spec"]["containers"][0].pop("resources", None)
    return yaml.safe_dump_all([secret, scaled_job])


async def publish(url, queue, count):
    """Returns the messages' ids."""
    command = (ROOT / "examples/workers/publish.py", url, queue, str(count), "--seconds=3")
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output.decode().partition(":")[2].split()


async def test_each_example_works_on_each_message_once(
    node, examples_image, cluster, namespace, scaled_jobs, rabbitmq, queues
):
    await queues.declare(name="videos.failed")
    for example, (name, warm) in EXAMPLES.items():
        await publish(rabbitmq.url, name, 0)
        cluster.kubectl("apply", "-n", namespace, "-f", "-", stdin=manifests(example, rabbitmq.url))
        await scaled_jobs.until_reason(name)
        await scaled_jobs.until_status(name, running=warm)

    ids = [each for name, _ in EXAMPLES.values() for each in await publish(rabbitmq.url, name, MESSAGES)]

    def finished():
        return sorted(line.split()[1] for line in node.logs(namespace) if line.startswith("finished"))

    await eventually(lambda: len(finished()) >= len(ids), 60, 0.5)
    for name, warm in EXAMPLES.values():
        await scaled_jobs.until_status(name, waiting=0, pending=0, running=warm)
        await scaled_jobs.settles_at(name, MESSAGES + warm)
        await scaled_jobs.until_reason(name)
    assert finished() == sorted(ids) and len(ids) == MESSAGES * len(EXAMPLES)
    assert await queues.depth("videos.failed") == 0


async def test_a_payload_reaches_a_pod_that_already_runs(
    node, examples_image, cluster, namespace, scaled_jobs, rabbitmq, queues
):
    """Well before the kubelet's own next look at its volumes, which takes a minute."""
    queue, count, times_s = await queues.declare(name="answers"), 7, []
    text = manifests("warm-dispatch.yaml", rabbitmq.url).replace(
        "minReplicaCount: 1", f"minReplicaCount: {count}"
    )
    cluster.kubectl("apply", "-n", namespace, "-f", "-", stdin=text)
    await scaled_jobs.until_status("answers", running=count)
    await asyncio.sleep(5)
    for number in range(count):
        began = time.monotonic()
        await queues.publish(queue)
        await eventually(
            lambda number=number: sum(each.startswith("working") for each in node.logs(namespace)) > number,
            20,
            0.01,
        )
        times_s.append(time.monotonic() - began)
        await asyncio.sleep(3)
    print("from publish to work, in seconds:", [round(each, 2) for each in sorted(times_s)])
    await scaled_jobs.until_reason("answers")
    assert (await scaled_jobs.status("answers"))["dispatch"]["deadLettered"] == 0
