"""Publish to Job under dispatch from SQS, where a long poll stands in for a bell."""

from collections.abc import AsyncIterator

from bench.feeds import Feed
from bench.figures import Figure, percentile
from bench.latency import BARE, pause
from bench.rig import JOB, running_rig
from bench.stand import Stand
from tests.feeds import KINDS

_KIND = "aws-sqs-queue"


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    times, bare = [], []
    async with KINDS[_KIND].open(stand.servers) as new_feed, running_rig(stand) as rig:
        feed = Feed.of(_KIND, await new_feed())
        await rig.scaled_jobs.apply_feed(feed, JOB, maxReplicaCount=100_000, dispatch={})
        await rig.time_to_job_ms(feed)  # which also waits for the first poll
        for _ in range(stand.size(stand.samples // 3, quick=1)):
            await pause()
            times.append(await rig.time_to_job_ms(feed))
            await pause()
            bare.append(await rig.time_bare_create_ms())
    value, floor, note = percentile(times, 50), percentile(bare, 50), f"{len(times)} samples"
    yield Figure(f"{_KIND} under dispatch, p50", value, "ms", floor, BARE, note=note, samples=times)
