"""One `jobtide run` that records and publishes its decisions, with a ScaledJob of each kind."""

import asyncio
import fcntl
import os
import secrets
from contextlib import AsyncExitStack, suppress

import orjson

from tests import commands
from tests.connectors.kubernetes.crds import install_crds
from tests.e2e.process import Jobtide
from tests.e2e.scaled_jobs import ScaledJobs
from tests.faults.lanes import PATIENCE_S, KafkaSource, Lane, RabbitSource
from tests.servers.api import Api, ApiError
from tests.servers.api_proxy import ApiProxy
from tests.servers.kafka_topics import Topics
from tests.servers.namespaces import fresh_namespace
from tests.servers.queues import Queues
from tests.servers.waiting import eventually

PIPE_BYTES = 4096
# RabbitMQ saves a new quorum queue's name after a moment. Killed before that, it never gets the queue back.
_QUORUM_SAVED_S = 2


class PipedJobtide(Jobtide):
    """Its standard error is a small pipe, which is copied to the log file while that is switched on."""

    async def __aenter__(self):
        await super().__aenter__()
        self._file = self._log
        self._pipe, writing = os.pipe()
        self._stack.callback(os.close, self._pipe)
        self._log = self._stack.enter_context(os.fdopen(writing, "wb"))
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self.read_log(True)
        self._stack.callback(self.read_log, False)
        return self

    def read_log(self, on):
        if on:
            asyncio.get_running_loop().add_reader(self._pipe, self._copy)
        else:
            asyncio.get_running_loop().remove_reader(self._pipe)

    def _copy(self):
        self._file.write(os.read(self._pipe, PIPE_BYTES))
        self._file.flush()


class Rig:
    def __init__(self, cluster, rabbitmq, kafka, folder):
        self.cluster, self.rabbitmq, self.kafka = cluster, rabbitmq, kafka
        self.user, self.record, self._folder = f"user-{secrets.token_hex(4)}", folder / "record", folder
        self.afterwards = []  # checks that a fault leaves for the end of its trial

    async def __aenter__(self):
        install_crds(self.cluster)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            self.api = await enter(Api(self.cluster))
            namespace = await enter(fresh_namespace(self.api))
            self.core = f"/api/v1/namespaces/{namespace}"
            self.scaled_jobs = await enter(ScaledJobs(self.api, namespace))
            stack.push_async_callback(self._strip_finalizers)
            # Apart, since an alarm blocks a connection that publishes.
            self.publishers = await enter(Queues(self.rabbitmq.url))
            self.takers = await enter(Queues(self.rabbitmq.url))
            self.topics = await enter(Topics(self.kafka.address))
            self.proxy = await enter(ApiProxy(self.cluster, self._folder))
            log_file = self._folder / "jobtide.log"
            self.jobtide = await enter(PipedJobtide(self.proxy.kubeconfig, log_file, forked=False))
            await self.api.post(f"{self.core}/secrets", {"metadata": {"name": "broker"}})
            await self.write_secret(self.new_password())
            stack.callback(self.rabbitmq.manage, "DELETE", f"users/{self.user}")
            await self._start(namespace)
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, failure, *_):
        if failure:
            print(self.jobtide.log_file.read_text()[-20_000:])
        await self._cleanup.aclose()

    async def _start(self, namespace):
        self.rabbitmq.manage("PUT", f"exchanges/%2F/{self.user}", {"type": "topic", "durable": True})
        self._subscriber, self._heard = await self.subscribe(), []
        self._decision_topic = await self.topics.create()
        await self.jobtide.start(
            *("--namespace", namespace, "--record", str(self.record)),
            *("--decisions", f"{self.rabbitmq.url}?exchange={self.user}"),
            *("--decisions", f"kafka://{self.kafka.address}/{self._decision_topic}"),
        )
        declare = self.publishers.declare
        self.lanes = [
            Lane(self, "tapped", "rabbitmq", RabbitSource(self, await declare("quorum", exchange=True))),
            Lane(self, "probed", "rabbitmq", RabbitSource(self, await declare())),
            Lane(self, "amqp-dispatch", "rabbitmq", RabbitSource(self, await declare()), dispatches=True),
            Lane(self, "kafka", "kafka", KafkaSource(self, await self.topics.create())),
            Lane(
                self,
                "kafka-dispatch",
                "kafka",
                KafkaSource(self, await self.topics.create()),
                dispatches=True,
            ),
        ]
        await asyncio.gather(self.on_each(Lane.apply), asyncio.sleep(_QUORUM_SAVED_S))

    async def subscribe(self, **arguments):
        """A queue for the decisions."""
        queue = await self.takers.declare(arguments=arguments)
        self.rabbitmq.manage("POST", f"bindings/%2F/e/{self.user}/q/{queue.name}", {"routing_key": "#"})
        return queue

    def new_password(self):
        """For the ScaledJobs' own user."""
        password = secrets.token_hex(8)
        self.rabbitmq.manage("PUT", f"users/{self.user}", {"password": password, "tags": ""})
        everything = dict.fromkeys(("configure", "write", "read"), ".*")
        self.rabbitmq.manage("PUT", f"permissions/%2F/{self.user}", everything)
        return password

    async def write_secret(self, password):
        url = f"amqp://{self.user}:{password}@127.0.0.1:{self.rabbitmq.port}/"
        await self.api.patch(f"{self.core}/secrets/broker", {"stringData": {"url": url}})

    async def on_each(self, *steps, broker=None):
        """On every lane, or on those of one broker."""

        async def run(lane):
            for step in steps:
                await step(lane)

        await asyncio.gather(*(run(lane) for lane in self.lanes if broker in (None, lane.broker)))

    async def until(self, check):
        return await eventually(check, PATIENCE_S, 0.1)

    async def until_logged(self, text):
        await self.until(lambda: text in self.jobtide.log_file.read_text())

    async def heard_on_rabbitmq(self):
        """The sequence number of each decision that a healthy subscriber has got, repeats included."""
        while message := await self.takers.take(self._subscriber):
            self._heard.append(orjson.loads(message.body)["sequence"])
        return self._heard

    async def finish(self):
        """Stop the process, which must have kept its books through it all."""
        await self.until(self.is_at_rest)
        assert await self.jobtide.stop() == 0
        await self.until(lambda: self.jobtide.log[-1]["message"] == "Stopped")
        assert [each for each in self.jobtide.log if each["level"] == "error" or "exception" in each] == []
        for lane in self.lanes:
            lane.check()
        decided = set(range(1, sum("type" in each for each in self.jobtide.log) + 1))
        on_kafka = await self.topics.read(self._decision_topic)
        assert {orjson.loads(each.value)["sequence"] for each in on_kafka} == decided
        assert set(await self.heard_on_rabbitmq()) == decided
        replay = await asyncio.to_thread(commands.jobtide, "replay", "--check", "-o", "json", self.record)
        assert (replay.returncode, len(replay.stdout.splitlines())) == (0, len(decided)), replay.stderr

    async def is_at_rest(self):
        buffered = await self.jobtide.metric("jobtide_decisions_buffered", by="topic")
        return not any(buffered.values()) and not any(self.scaled_jobs.unfinished.values())

    async def _strip_finalizers(self):
        """Or the namespace would never go."""
        for path in (f"{self.core}/secrets", self.scaled_jobs.jobs_path):
            for each in (await self.api.get(path))["items"]:
                if each["metadata"].get("finalizers"):
                    with suppress(ApiError):
                        patch = {"metadata": {"finalizers": None}}
                        await self.api.patch(f"{path}/{each['metadata']['name']}", patch)
