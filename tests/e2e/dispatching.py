"""A dispatching ScaledJob and its queue or topic, alike for both brokers."""

import asyncio
import secrets
from base64 import b64decode

import aio_pika
import orjson
from pamqp.commands import Basic

from tests.e2e.scaled_jobs import is_finished, rabbit_trigger
from tests.servers.waiting import eventually

FINALIZER = "jobtide.dev/payload"


class RabbitEnd:
    def __init__(self, url, queues, connection, kind):
        self._url, self._queues, self._connection, self._kind = url, queues, connection, kind

    async def open(self, **arguments):
        self.queue = await self._queues.declare(self._kind, arguments=arguments)
        self.name, self.trigger = self.queue.name, rabbit_trigger(self._url, self.queue)
        self._channel, self._got = await self._connection.channel(), {}
        return self

    async def send(self, *bodies, ids=True, headers=None):
        channel = await self._channel.get_underlay_channel()
        for body in bodies:
            properties = Basic.Properties(
                message_id=body[:20].hex() if ids else _NoId(), delivery_mode=2, headers=headers
            )
            await channel.basic_publish(body, routing_key=self.name, properties=properties)

    async def full_queue(self):
        full = {"x-max-length": 0, "x-overflow": "reject-publish"}
        return (await self._queues.declare(arguments=full)).name

    async def left(self):
        return await self._queues.depth(self.name)

    async def dead(self, name=None):
        """Body and headers of all that has arrived so far."""
        name = name or f"{self.name}.dead-letter"
        got = self._got.setdefault(name, [])
        async with self._connection.channel() as channel:
            try:
                queue = await channel.get_queue(name)
            except aio_pika.exceptions.ChannelNotFoundEntity:
                return []
            while message := await queue.get(no_ack=True, fail=False):
                got.append((message.body, message.headers))
        return got

    async def aclose(self):
        for name in self._got:
            await self._queues.delete(name)


class _NoId(str):
    """Empty, and yet true, or the library would make an id up."""

    def __bool__(self):
        return True


class KafkaEnd:
    def __init__(self, address, topics):
        self._address, self._topics = address, topics

    async def open(self, partitions=3, **metadata):
        self.name = await self._topics.create(partitions, config={"max.message.bytes": "3000000"})
        self._partitions, self._group, self._sent = partitions, f"group-{secrets.token_hex(4)}", 0
        keys = {"bootstrapServers": self._address, "consumerGroup": self._group, "topic": self.name}
        self.trigger = {"type": "kafka", "metadata": keys | {"offsetResetPolicy": "earliest"} | metadata}
        return self

    async def send(self, *bodies, headers=None):
        headers = [(name, value.encode()) for name, value in (headers or {}).items()]
        for partition in range(self._partitions):
            if share := bodies[partition :: self._partitions]:
                await self._topics.produce(self.name, share, partition=partition, key=b"key", headers=headers)
        self._sent += len(bodies)

    async def left(self):
        return self._sent - sum((await self._topics.committed(self._group, self.name)).values())

    async def dead(self, name=None):
        name = name or f"{self.name}.dead-letter"
        records = await self._topics.read(name) if await self._topics.exists(name) else []
        assert all(each.key == b"key" for each in records)
        return [(each.value, {key: value.decode() for key, value in each.headers}) for each in records]

    async def aclose(self):
        if await self._topics.exists(f"{self.name}.dead-letter"):
            await self._topics.delete(f"{self.name}.dead-letter")


class Case:
    """Its pods are never scheduled. A test ends them by hand."""

    def __init__(self, name, end, api, namespace, scaled_jobs):
        self.name, self.end, self.api, self.scaled_jobs = name, end, api, scaled_jobs
        self.namespace, self.core = namespace, f"/api/v1/namespaces/{namespace}"

    async def apply(self, job=None, **spec):
        pod = {"restartPolicy": "Never", "schedulerName": "none", "containers": [{"name": "w", "image": "w"}]}
        template = {"backoffLimit": 0, "template": {"spec": pod}, **(job or {})}
        await self.scaled_jobs.apply(self.name, template, self.end.trigger, **{"dispatch": {}} | spec)

    @property
    def created(self):
        return self.scaled_jobs.created(self.name)

    async def secrets(self):
        selector = f"jobtide.dev/scaledjob={self.name}"
        return (await self.api.get(f"{self.core}/secrets", labelSelector=selector))["items"]

    async def jobs(self, *, failed=False):
        def has_failed(job):
            return any(each["type"] == "Failed" for each in job["status"].get("conditions", ()))

        return [job for job in await self.scaled_jobs.jobs(self.name) if has_failed(job) == failed]

    async def by_payload(self):
        """The Jobs that haven't failed, by what a worker would read at /jobtide/payload."""
        stored = {each["metadata"]["name"]: each for each in await self.secrets()}
        found = {}
        for job in await self.jobs():
            pod = job["spec"]["template"]["spec"]
            [volume], [mount] = pod["volumes"], pod["containers"][0]["volumeMounts"]
            item = volume["secret"]["items"][0]
            assert (mount["name"], f"{mount['mountPath']}/{item['path']}") == (
                volume["name"],
                "/jobtide/payload",
            )
            if secret := stored.get(volume["secret"]["secretName"]):
                assert secret["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
                details = orjson.loads(b64decode(secret["data"].get("message.json", "")) or b"null")
                found[b64decode(secret["data"][item["key"]])] = job | {"message.json": details}
        return found

    async def until_jobs(self, *bodies):
        async def match():
            jobs = await self.by_payload()
            assert sorted(jobs) == sorted(bodies)
            assert len(await self.jobs()) == len(bodies)
            return [jobs]

        return (await eventually(match, 40, 0.2))[0]

    async def until_dead(self, *bodies, name=None):
        async def match():
            dead = await self.end.dead(name)
            assert sorted(body for body, _ in dead) == sorted(bodies)
            return dict(dead)

        return await eventually(match, 40, 0.3)

    async def until_left(self, count):
        async def match():
            assert await self.end.left() == count
            return True

        await eventually(match, 30, 0.2)

    def path(self, job):
        return f"{self.scaled_jobs.jobs_path}/{job['metadata']['name']}"

    async def pod_of(self, job):
        async def pods():
            selector = f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}"
            found = (await self.api.get(f"{self.core}/pods", labelSelector=selector))["items"]
            return [each for each in found if each["status"]["phase"] != "Failed"]

        [pod] = await eventually(pods, 30, 0.2)
        return pod

    async def finish(self, job, phase, code=1, reason="Error", **more):
        state = {"terminated": {"exitCode": code if phase == "Failed" else 0, "reason": reason}}
        container = {
            "name": "w",
            "image": "w",
            "imageID": "",
            "ready": False,
            "restartCount": 0,
            "state": state,
        }
        await self.set_pod(job, phase=phase, containerStatuses=[container], **more)

    async def set_pod(self, job, **status):
        pod = await self.pod_of(job)
        await self.api.patch(f"{self.core}/pods/{pod['metadata']['name']}/status", {"status": status})

    async def until_job(self, job, check=is_finished):
        async def match():
            return check(await self.api.get(self.path(job)))

        await eventually(match, 30, 0.2)

    async def lose_secrets(self):
        """As if the process had died between each Job and its Secret."""
        await self._strip_finalizers(f"{self.core}/secrets", await self.secrets())
        await self.api.delete(f"{self.core}/secrets", labelSelector=f"jobtide.dev/scaledjob={self.name}")

    async def aclose(self):
        """Or the namespace would never go."""
        await self._strip_finalizers(f"{self.core}/secrets", await self.secrets())
        await self._strip_finalizers(self.scaled_jobs.jobs_path, await self.scaled_jobs.jobs(self.name))
        await self.end.aclose()

    async def _strip_finalizers(self, path, objects):
        held = [each["metadata"] for each in objects if FINALIZER in each["metadata"].get("finalizers", ())]
        patch = {"metadata": {"finalizers": None}}
        await asyncio.gather(*(self.api.patch(f"{path}/{each['name']}", patch) for each in held))
