"""ScaledJobs of each kind, with their publishers and workers. The workers move only when told to."""

import asyncio
from base64 import b64decode
from functools import partial

import orjson

from tests.e2e.scaled_jobs import kafka_trigger, rabbit_trigger
from tests.servers.waiting import eventually

PATIENCE_S = 60
POD = {"restartPolicy": "Never", "schedulerName": "none", "containers": [{"name": "w", "image": "w"}]}


class RabbitSource:
    def __init__(self, rig, queue):
        self._rig, self.queue = rig, queue
        reference = {"parameter": "host", "name": "broker", "key": "url"}
        self.trigger = rabbit_trigger("", queue) | {"secretTargetRef": [reference]}

    async def publish(self):
        [body] = await self._rig.publishers.publish(self.queue)
        return body["id"]

    async def take(self):
        message = await self._rig.takers.take(self.queue)
        return orjson.loads(message.body)["id"]

    async def left(self):
        return await self._rig.takers.depth(self.queue)


class KafkaSource:
    def __init__(self, rig, topic):
        self._topics, self._topic, self._published, self._taken = rig.topics, topic, 0, 0
        self.trigger = kafka_trigger(rig.kafka, topic, allowIdleConsumers=True)

    async def publish(self):
        self._published += 1
        id = str(self._published)
        await self._topics.produce(self._topic, [orjson.dumps({"id": id})])
        return id

    async def take(self):
        self._taken += 1
        await self._topics.commit(self._topic, self._topic, {0: self._taken})
        return str(self._taken)

    async def left(self):
        return self._published - sum((await self._topics.committed(self._topic, self._topic)).values())


class Lane:
    def __init__(self, rig, name, broker, source, *, dispatches=False):
        self.name, self.broker, self.source, self.dispatches = name, broker, source, dispatches
        self.published, self.taken = [], []  # ids
        self.working = []  # pods
        self._rig, self._started = rig, set()

    async def apply(self):
        job = {"backoffLimit": 0, "template": {"spec": POD}}
        more = {"dispatch": {}} if self.dispatches else {}
        await self._rig.scaled_jobs.apply(
            self.name, job, self.source.trigger, successfulJobsHistoryLimit=1, **more
        )
        await self._rig.scaled_jobs.until_status(self.name, waiting=0)

    async def publish(self):
        self.published.append(await self.source.publish())

    @property
    def jobs(self):
        return self._rig.scaled_jobs.created(self.name)

    async def until_served(self):
        """Every message so far has had its Job."""

        def is_served():
            assert self.jobs >= len(self.published), f"{self.name}: a message is stranded"
            return True

        await eventually(is_served, PATIENCE_S, 0.01)

    async def until_noticed(self):
        """jobtide has read the queue as it is now, so the next publish can't hide a take."""

        async def has_read():
            waiting = await self._rig.jobtide.metric("jobtide_messages_waiting", by="scaledjob")
            return waiting.get(self.name) == len(self.published) - len(self.taken)

        if not self.dispatches:
            await eventually(has_read, PATIENCE_S, 0.1)

    async def start_worker(self):
        async def new_pod():
            selector = f"jobtide.dev/scaledjob={self.name}"
            pods = (await self._rig.api.get(f"{self._rig.core}/pods", labelSelector=selector))["items"]
            return next((each for each in pods if each["metadata"]["uid"] not in self._started), None)

        pod = await eventually(new_pod, PATIENCE_S, 0.2)
        self._started.add(pod["metadata"]["uid"])
        steps = [partial(self._set_phase, pod, "Running"), partial(self._take, pod)]
        # A stall between the two would be a boot that has suddenly grown, which costs a probe a spare Job.
        for step in reversed(steps) if self.name == "probed" else steps:
            await step()
        self.working.append(pod)

    async def end_worker(self, phase="Succeeded"):
        """Returns the path of its Job."""
        pod = self.working.pop()
        await self._set_phase(pod, phase)
        return f"{self._rig.scaled_jobs.jobs_path}/{pod['metadata']['ownerReferences'][0]['name']}"

    async def work_off(self):
        while len(self.taken) < len(self.published):
            await self.start_worker()
        await self.until_noticed()
        await asyncio.gather(*(self.end_worker() for _ in self.working))

        async def is_empty():
            return await self.source.left() == 0

        await eventually(is_empty, PATIENCE_S, 0.1)

    def check(self):
        assert self.jobs == len(self.published), f"{self.name}: {self.jobs} Jobs for {len(self.published)}"
        # Dispatched Jobs start in no particular order.
        order = sorted if self.dispatches else list
        assert order(self.taken) == order(self.published), self.name

    async def _take(self, pod):
        self.taken.append(await (self._read_payload(pod) if self.dispatches else self.source.take()))

    async def _read_payload(self, pod):
        path = f"{self._rig.core}/secrets"
        selector = f"metadata.name={pod['spec']['volumes'][0]['secret']['secretName']}"

        async def written():
            return (await self._rig.api.get(path, fieldSelector=selector))["items"]

        [secret] = await eventually(written, PATIENCE_S, 0.1)
        return orjson.loads(b64decode(secret["data"]["payload"]))["id"]

    async def _set_phase(self, pod, phase):
        path = f"{self._rig.core}/pods/{pod['metadata']['name']}/status"
        await self._rig.api.patch(path, {"status": {"phase": phase}})
