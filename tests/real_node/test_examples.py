"""The example manifests and workers, served by the built image under the chart."""

import asyncio
import sys

import yaml

from tests.real_node.install import ROOT
from tests.servers.waiting import eventually

# Each one's ScaledJob and queue have this name, and it keeps this many Jobs warm.
EXAMPLES = {
    "rabbitmq.yaml": ("thumbnails", 0),
    "dispatch.yaml": ("videos", 0),
    "warm-gpu.yaml": ("renders", 2),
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
