"""Dispatch, beside the same requests made bare: a burst, and Jobs' whole lives."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from itertools import product

from bench.feeds import kafka_feed, rabbit_feed
from bench.figures import Figure, percentile
from bench.rig import AT_A_TIME, JOB, Rig, running_rig, side_by_side
from bench.stand import Stand
from tests.e2e.scaled_jobs import ScaledJobs
from tests.servers.kafka_topics import Topics
from tests.servers.queues import Queues
from tests.servers.waiting import eventually

# The Job controller completes such a Job at once, so that no pod competes for the machine.
_INSTANT = JOB | {"suspend": False, "completions": 0}
_SAME = "the same Jobs and Secrets, sent bare"
_LEAN = "the least Jobs and Secrets, with no volume, owner or finalizer"
_LEAN_SECRET = {"stringData": {"payload": "x"}}
_AT_ONCE = 100


async def _pair(rig: Rig, job: dict, secret: dict = _LEAN_SECRET) -> str:
    name = f"bare-{secrets.token_hex(6)}"
    labels = job.get("metadata", {}).get("labels", {}) | {ScaledJobs.LABEL: "bare"}
    uid = (await rig.api.post(rig.scaled_jobs.jobs_path, _with(job, name=name, labels=labels)))["metadata"][
        "uid"
    ]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
    await rig.api.post(rig.secrets_path, _with(secret, name=name, ownerReferences=[owner]))
    return name


def _with(manifest: dict, **metadata: object) -> dict:
    return manifest | {"metadata": manifest.get("metadata", {}) | metadata}


async def _as_jobtide_sent(rig: Rig, name: str) -> tuple[dict, dict]:
    """One of its Jobs and Secrets, without what the server adds, and changed so that jobtide lets them be."""
    selection = {"labelSelector": f"{ScaledJobs.LABEL}={name}", "limit": 1}
    paths = rig.scaled_jobs.jobs_path, rig.secrets_path
    job, secret = [(await rig.api.get(path, **selection))["items"][0] for path in paths]
    for each in (job, secret):
        kept = ("labels", "annotations", "ownerReferences")
        each["metadata"] = {key: each["metadata"][key] for key in kept if key in each["metadata"]}
        each["metadata"]["finalizers"] = ["example.com/payload"]
    job["metadata"]["ownerReferences"][0]["controller"] = False
    template = _with(job["spec"]["template"], labels={ScaledJobs.LABEL: "bare"})
    del job["status"], job["spec"]["selector"]
    return job | {"spec": job["spec"] | {"template": template}}, secret


async def _bare_life(rig: Rig) -> None:
    name = await _pair(rig, {"spec": _INSTANT})
    await rig.api.delete(f"{rig.scaled_jobs.jobs_path}/{name}", propagationPolicy="Background")


async def _until_succeeded(rig: Rig, count: int) -> None:
    async def reached() -> bool:
        outcomes = await rig.jobtide.metric("jobtide_dispatch_messages_total", by="outcome")
        return outcomes.get("succeeded", 0) >= count

    await eventually(reached, 300, 0.1)


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    count, rounds, quiet_s = stand.size((500, 5, 0.5), quick=(3, 1, 0.01))
    floors_s, bursts_s = defaultdict(list), defaultdict(list)
    async with Queues(stand.rabbitmq.url) as queues, Topics(stand.kafka.address) as topics:
        async with running_rig(stand) as rig:
            for _ in range(rounds):
                feeds = [await rabbit_feed(stand, queues, tapped=True)]
                feeds.append(await kafka_feed(stand, topics, warm_up_records=1))
                for feed in feeds:
                    await rig.scaled_jobs.apply_feed(feed, JOB, maxReplicaCount=count, dispatch={})
                    await rig.scaled_jobs.until_reason(feed.name)
                for feed in feeds:
                    bursts_s[feed.source].append(await rig.time_to_job_ms(feed, count) / 1000)
                    await rig.until_quiet(quiet_s)
                for floor, pair in (
                    (_SAME, await _as_jobtide_sent(rig, feed.name)),
                    (_LEAN, [{"spec": JOB}]),
                ):
                    pairs = side_by_side(lambda pair: _pair(rig, *pair), [pair] * count)
                    floors_s[floor].append(await rig.time_ms("bare", count, pairs) / 1000)
                    await rig.until_quiet(quiet_s)
        for (source, times_s), floor in product(bursts_s.items(), floors_s):
            yield Figure(
                f"{count} messages dispatched, {source}",
                percentile(times_s, 50),
                "s",
                percentile(floors_s[floor], 50),
                f"{floor}, {AT_A_TIME} at a time",
                ratio_at_most=1.3 if floor == _SAME else None,  # the server alone is past that for the other
                note=f"median of {rounds}",
                samples=times_s,
            )

        async with running_rig(stand) as rig:
            feed = await rabbit_feed(stand, queues, tapped=True)
            spec = {"maxReplicaCount": _AT_ONCE, "successfulJobsHistoryLimit": 0, "dispatch": {}}
            await rig.scaled_jobs.apply_feed(feed, _INSTANT, **spec)
            await rig.scaled_jobs.until_reason(feed.name)
            began = time.monotonic()
            await side_by_side(lambda _: _bare_life(rig), range(2 * count))
            floor_s = time.monotonic() - began
            await rig.until_quiet(4 * quiet_s)
            began, before = time.monotonic(), rig.usage()
            await asyncio.gather(feed.publish(2 * count), _until_succeeded(rig, 2 * count))
            cpu_ms = (rig.usage().cpu_s - before.cpu_s) / (2 * count) * 1000
            yield Figure(
                "dispatch, over Jobs' whole lives",
                2 * count / (time.monotonic() - began),
                "messages/s",
                2 * count / floor_s,
                "bare Jobs, each with a Secret and a delete",
                note=f"{_AT_ONCE} at once; {cpu_ms:.1f} ms of CPU a message",
            )
