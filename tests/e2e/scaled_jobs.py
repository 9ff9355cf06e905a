"""ScaledJobs in one namespace, and a watch on the Jobs that they get."""

import asyncio
import time
import zlib
from collections import Counter, defaultdict
from contextlib import aclosing, suppress

from tests.servers.api import Api
from tests.servers.waiting import eventually


def rabbit_trigger(host, queue, **metadata):
    keys = {
        "host": host,
        "queueName": queue.name,
        "exchange": queue.exchange,
        "mode": "QueueLength",
        "value": 1,
    }
    return {"type": "rabbitmq", "metadata": {key: value for key, value in (keys | metadata).items() if value}}


def kafka_trigger(kafka, topic, **metadata):
    """For a group with the topic's name."""
    keys = {"bootstrapServers": kafka.address, "topic": topic, "consumerGroup": topic}
    return {
        "type": "kafka",
        "metadata": keys | {"lagThreshold": 1, "offsetResetPolicy": "earliest"} | metadata,
    }


def is_finished(job):
    conditions = job.get("status", {}).get("conditions", ())
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)


class ScaledJobs:
    GROUP, LABEL = "jobtide.dev", "jobtide.dev/scaledjob"

    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self.path = f"/apis/{self.GROUP}/v1alpha1/namespaces/{namespace}/scaledjobs"
        self.jobs_path = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        self._secrets_path, self._secrets = f"/api/v1/namespaces/{namespace}/secrets", set()
        self.seen_at = defaultdict(dict)  # by ScaledJob, then by the UID of each Job that it ever had
        self.unfinished = defaultdict(set)
        self.most_unfinished = Counter()
        self.changed = asyncio.Event()

    async def __aenter__(self):
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *exc_info):
        self._watching.cancel()
        with suppress(asyncio.CancelledError):
            await self._watching

    async def _watch(self):
        async with aclosing(self._api.watch(self.jobs_path)) as changes:
            async for change, job in changes:
                owner = job["metadata"].get("labels", {}).get(self.LABEL)
                uid = job["metadata"]["uid"]
                self.seen_at[owner].setdefault(uid, time.time())
                if change == "DELETED" or is_finished(job):
                    self.unfinished[owner].discard(uid)
                else:
                    self.unfinished[owner].add(uid)
                self.most_unfinished[owner] = max(self.most_unfinished[owner], len(self.unfinished[owner]))
                self.changed.set()

    def created(self, name):
        return len(self.seen_at[name])

    async def until_created(self, name, count, timeout=30):
        await eventually(lambda: self.created(name) >= count, timeout)

    async def settles_at(self, name, count, quiet_s=1.5):
        """Exactly `count` Jobs, and no more after a wait."""
        await self.until_created(name, count)
        await asyncio.sleep(quiet_s)
        assert self.created(name) == count

    async def jobs(self, name):
        return (await self._api.get(self.jobs_path, labelSelector=f"{self.LABEL}={name}"))["items"]

    async def apply(self, name, job_spec, *triggers, **spec):
        manifest = {
            "apiVersion": f"{self.GROUP}/v1alpha1",
            "kind": "ScaledJob",
            "metadata": {"name": name},
            "spec": {"jobTargetRef": job_spec, "triggers": triggers, **spec},
        }
        await self._api.post(self.path, manifest)

    async def apply_feed(self, feed, job_spec, **spec):
        """For one of tests/feeds. Those with equal secrets share a Secret."""
        secret = f"keys-{zlib.crc32(repr(feed.secrets).encode())}"
        if feed.secrets and secret not in self._secrets:
            self._secrets.add(secret)
            await self._api.post(
                self._secrets_path, {"metadata": {"name": secret}, "stringData": feed.secrets}
            )
        references = [{"parameter": key, "name": secret, "key": key} for key in feed.secrets]
        trigger = {"type": feed.type, "metadata": feed.metadata, "secretTargetRef": references}
        await self.apply(feed.name, job_spec, trigger, **spec)

    async def patch(self, name, **patch):
        await self._api.patch(f"{self.path}/{name}", patch)

    async def delete(self, name):
        await self._api.delete(f"{self.path}/{name}")

    async def status(self, name):
        return (await self._api.get(f"{self.path}/{name}")).get("status", {})

    async def until_status(self, name, **fields):
        async def matches():
            status = await self.status(name)
            assert {key: status.get(key) for key in fields} == fields
            return status

        return await eventually(matches, 30)

    async def until_reason(self, name, reason="Ready"):
        """Wait for the Ready condition to have this reason, and return the condition."""

        async def matches():
            conditions = (await self.status(name)).get("conditions", [])
            assert conditions and conditions[0]["reason"] == reason, conditions[:1]
            return conditions[0]

        return await eventually(matches, 30)
