"""Many messages at once, beside as many bare creates."""

from collections import defaultdict
from collections.abc import AsyncIterator

from bench.feeds import kafka_feed, rabbit_feed
from bench.figures import Figure, percentile
from bench.rig import AT_A_TIME, running_rig
from bench.stand import Stand
from tests.servers.kafka_topics import Topics
from tests.servers.queues import Queues


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    count, rounds, quiet_s = stand.size((500, 5, 0.5), quick=(3, 1, 0.01))
    bare_s, bursts_s, cpu_s = [], defaultdict(list), defaultdict(float)
    async with (
        Queues(stand.rabbitmq.url) as queues,
        Topics(stand.kafka.address) as topics,
        running_rig(stand) as rig,
    ):
        for _ in range(rounds):
            feeds = [await rabbit_feed(stand, queues, tapped=tapped) for tapped in (True, False)]
            feeds.append(await kafka_feed(stand, topics, warm_up_records=1))
            await rig.serve(*feeds)
            bare_s.append(await rig.time_bare_create_ms(count) / 1000)
            await rig.until_quiet(quiet_s)
            for feed in feeds:
                before = rig.usage()
                bursts_s[feed.source].append(await rig.time_to_job_ms(feed, count) / 1000)
                await rig.until_quiet(quiet_s)
                cpu_s[feed.source] += rig.usage().cpu_s - before.cpu_s
                assert rig.scaled_jobs.created(feed.name) == count, f"spare Jobs on {feed.source}"
    for source, times_s in bursts_s.items():
        yield Figure(
            f"{count} Jobs, {source}",
            percentile(times_s, 50),
            "s",
            percentile(bare_s, 50),
            f"bare creates, {AT_A_TIME} at a time",
            ratio_at_most=1.2,
            note=f"median of {rounds}; {cpu_s[source] / rounds / count * 1000:.2f} ms of CPU a Job",
            samples=times_s,
        )
