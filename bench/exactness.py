"""Jobs made and waits beyond a pod's start, with slow workers."""

from collections.abc import AsyncIterator

from bench.figures import Figure, percentile
from bench.rig import running_rig
from bench.stand import Stand
from tests.e2e.workloads import Result, overlapping_stream, two_waves
from tests.servers.kubelet import Kubelet
from tests.servers.queues import Queues


async def _run(stand: Stand, workload) -> dict[str, Result]:
    url = stand.rabbitmq.url
    async with (
        Queues(url) as queues,
        running_rig(stand) as rig,
        Kubelet(rig.api, rig.namespace, url) as kubelet,
    ):
        return await workload(rig.scaled_jobs, url, queues, kubelet)


def _figures(name: str, results: list[Result], percent: int) -> tuple[Figure, Figure]:
    jobs, messages = sum(each.jobs for each in results), sum(len(each.pods) for each in results)
    late_s = [pod.wait - each.worker.pull - each.worker.boot for each in results for pod in each.pods]
    return (
        Figure(f"{name}: Jobs", jobs, "", messages, "messages"),
        Figure(f"{name}: late, p{percent}", percentile(late_s, percent), "s", samples=late_s),
    )


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    for figure in _figures("Two waves", list((await _run(stand, two_waves)).values()), 100):
        yield figure
    for name, result in (await _run(stand, overlapping_stream)).items():
        for figure in _figures(f"Stream, {name}", [result], 95):
            yield figure
