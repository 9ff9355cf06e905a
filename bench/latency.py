"""From publish to Job, beside a bare Job create."""

import asyncio
import random
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial

from bench.feeds import KAFKA, PROBED, TAPPED, kafka_feed, rabbit_feed
from bench.figures import Figure, percentile
from bench.reflex import REFLEX, kafka_reflex, rabbit_reflex
from bench.rig import running_rig
from bench.stand import Stand
from tests.servers.kafka_topics import Topics
from tests.servers.queues import Queues

BARE = "bare create"
_KINDS = ("classic", "quorum")


async def pause() -> None:
    """Lets the Job controller finish with the last Job, and puts each publish anywhere between probes."""
    await asyncio.sleep(random.uniform(0.05, 0.09))


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    width = stand.size(10, quick=2)
    rounds = stand.size(-(-stand.samples // width), quick=1)
    samples = defaultdict(list)
    async with (
        Queues(stand.rabbitmq.url) as queues,
        Topics(stand.kafka.address) as topics,
        running_rig(stand) as rig,
        rabbit_reflex(stand, queues, rig, "classic") as on_classic,
        rabbit_reflex(stand, queues, rig, "quorum") as on_quorum,
        kafka_reflex(stand, topics, rig) as on_kafka,
    ):
        feeds = []
        for kind in _KINDS * (width // 2):
            feeds.append((kind, await rabbit_feed(stand, queues, tapped=True, kind=kind)))
            feeds.append((kind, await rabbit_feed(stand, queues, tapped=False, kind=kind)))
            feeds.append(("", await kafka_feed(stand, topics, warm_up_records=stand.size(100, quick=0))))
        await rig.serve(*(feed for _, feed in feeds))
        trials = [(feed.source, kind, partial(rig.time_to_job_ms, feed)) for kind, feed in feeds]
        trials += [(BARE, "", rig.time_bare_create_ms)] * width
        reflexes = [(REFLEX, "classic", on_classic), (REFLEX, "quorum", on_quorum), (REFLEX, "", on_kafka)]
        trials += reflexes * (width // 2)
        for _ in range(rounds):
            for source, kind, trial in random.sample(trials, len(trials)):
                await pause()
                samples[source].append(await trial())
                samples[source, kind].append(samples[source][-1])

    def figure(name: str, times: list[float], percent: int, target: float | None = None) -> Figure:
        value, floor = percentile(times, percent), percentile(samples[BARE], percent)
        name, note = f"{name}, p{percent}", f"{len(times)} samples"
        return Figure(name, value, "ms", floor, BARE, ratio_at_most=target, note=note, samples=times)

    yield figure(TAPPED, samples[TAPPED], 50, target=2)
    yield figure(TAPPED, samples[TAPPED], 99)
    for source, kind in (*((TAPPED, kind) for kind in _KINDS), (KAFKA, "")):
        ours, least = percentile(samples[source, kind], 50), percentile(samples[REFLEX, kind], 50)
        name = f"{source}, {kind} queues only, p50" if kind else f"{source}, p50"
        yield Figure(name, ours, "ms", least, f"{REFLEX}, on the same", ratio_at_most=1.15)
    for source in (PROBED, KAFKA):
        yield figure(source, samples[source], 50)
        yield figure(source, samples[source], 99)
