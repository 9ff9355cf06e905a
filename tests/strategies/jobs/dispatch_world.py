"""The engine and the real dispatcher, on an API server and a broker in memory that answer when told to.

So a crash, or a lost reply, can come between any two requests. Messages are numbers.
"""

import asyncio
import copy
import random
from base64 import b64decode
from bisect import insort
from collections import Counter, deque
from dataclasses import replace
from functools import partial, reduce
from itertools import count
from operator import getitem

import orjson

from jobtide.connectors.kubernetes.client import JSON_PATCH, Reply
from jobtide.connectors.kubernetes.decode import decode_job, decode_pod
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.payloads import Payloads
from jobtide.connectors.kubernetes.writer import ClusterWriter
from jobtide.connectors.mailbox import Delivery, Details, Mailbox, Message
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.controller.dispatcher import Dispatcher
from jobtide.controller.routes import Routes
from jobtide.pipeline.commands import ExplainJob, MeasureQueues, WriteStatus
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from jobtide.pipeline.events.process import CommandEnded, Tick
from jobtide.pipeline.events.queues import QueueRead, Reading
from jobtide.pipeline.store.store import Store
from jobtide.strategies.conditions import timestamp
from jobtide.strategies.jobs import job_stages
from jobtide.tools.simulator.world import scaled_job

STEP_S = 0.05


class Api:
    def __init__(self, world):
        self._world, self._uids = world, count(1)
        self.jobs, self.secrets, self.pods = {}, {}, {}  # a Job's one pod has its name
        self.quota, self.dry_runs_pass = 10**6, False
        self.calls = Counter()

    async def get(self, path):
        return orjson.loads((await self.write("GET", path, None)).body)

    async def write(self, method, path, body, content_type=None):
        self.calls[method] += 1
        body = orjson.loads(body()) if callable(body) else copy.deepcopy(body)
        answer = await self._world.request(partial(self._answer, method, path, body, content_type))
        return Reply(answer, [])

    def _answer(self, method, path, body, content_type):
        kind, _, name = path.removesuffix("?dryRun=All").partition("/ns/")[2].partition("/")
        objects = getattr(self, kind)
        if method == "POST":
            return orjson.dumps(self._create(objects, body, is_dry="?" in path))
        if (found := objects.get(name)) is None:
            raise ApiError(404, "NotFound", name)
        if method == "DELETE":
            if not body["preconditions"].items() <= found["metadata"].items():
                raise ApiError(409, "Conflict", name)
            if objects is self.pods:
                return orjson.dumps(found)  # it goes with its Job
            is_working = "conditions" not in found["status"] and self.secret_of(found)
            assert not is_working or self._world.is_tampered, "a working Job is deleted"
            self.delete(found)
        elif method == "PATCH" and content_type == JSON_PATCH:
            found.update(_patched(found, body))
            self.changed(found)
        elif method == "PATCH" and objects is self.jobs:
            found["metadata"]["annotations"] |= body["metadata"]["annotations"]
            self.changed(found)
        elif method == "PATCH" and objects is self.pods and (secret := self.secret_of(self.jobs[name])):
            secret["mountedAt"] = 0.0
        return orjson.dumps(found)

    def _create(self, objects, body, is_dry):
        metadata = body["metadata"]
        if objects is self.jobs and len(objects) >= self.quota and not (is_dry and self.dry_runs_pass):
            raise ApiError(403, "Forbidden", "exceeded quota")
        if metadata["name"] in objects:
            raise ApiError(409, "AlreadyExists", metadata["name"])
        metadata |= {"namespace": "ns", "uid": f"uid-{next(self._uids)}", "resourceVersion": "1"}
        if not is_dry:
            objects[metadata["name"]] = body | {"status": {}}
            self.changed(objects[metadata["name"]])
            objects[metadata["name"]]["mountedAt"] = self._world.now + 2  # unless its pod is told
            owners = [job["metadata"]["uid"] for job in self.jobs.values()]
            if objects is self.secrets and metadata["ownerReferences"][0]["uid"] not in owners:
                self.delete(objects[metadata["name"]])
        return body

    def delete(self, found):
        found["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
        self.changed(found)

    def changed(self, found):
        metadata, objects = found["metadata"], self.jobs if "spec" in found else self.secrets
        is_gone = "deletionTimestamp" in metadata and not metadata.get("finalizers")
        metadata["resourceVersion"] = str(next(self._uids))
        if is_gone:
            del objects[metadata["name"]]
        if objects is self.jobs:
            self._world.watch.append((JobDeleted if is_gone else JobChanged, decode_job(found)))
        if is_gone and objects is self.jobs:
            if pod := self.pods.pop(metadata["name"], None):
                self._world.pod_watch.append((PodDeleted, decode_pod(pod)))
            for secret in list(self.secrets.values()):
                if secret["metadata"]["ownerReferences"][0]["uid"] == metadata["uid"]:
                    self.delete(secret)

    def set_pod(self, job, phase):
        name, uid = job["metadata"]["name"], job["metadata"]["uid"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": True}
        metadata = {"namespace": "ns", "name": name, "uid": f"pod-{uid}", "resourceVersion": phase}
        self.pods[name] = {
            "metadata": metadata | {"ownerReferences": [owner]},
            "spec": {"nodeName": "node"},
            "status": {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]},
        }
        self._world.pod_watch.append((PodChanged, decode_pod(self.pods[name])))

    def secret_of(self, job):
        volumes = job["spec"]["template"]["spec"].get("volumes")
        return volumes and self.secrets.get(volumes[0]["secret"]["secretName"])


def _needs_secret(job):
    volumes = job["spec"]["template"]["spec"].get("volumes")
    return volumes and not volumes[0]["secret"].get("optional")


def _patched(found, operations):
    found = copy.deepcopy(found)
    for operation in operations:
        steps = operation["path"].split("/")[1:]
        *above, last = (int(each) if each.isdigit() else each.replace("~1", "/") for each in steps)
        try:
            parent = reduce(getitem, above, found)
            if operation["op"] == "remove":
                del parent[last]
            elif operation["op"] == "add":
                parent[last] = operation["value"]
            elif (parent.get(last) if isinstance(parent, dict) else parent[last]) != operation["value"]:
                raise KeyError(last)
        except LookupError:
            raise ApiError(422, "Invalid", "the test has failed") from None
    return found


class Broker(Mailbox):
    def __init__(self, world, ids):
        self._world, self._ids, self._tags = world, ids, count(1)
        self.queue, self.unacked, self.returns = deque(), {}, Counter()
        self.dead, self.headers, self.keys = [], {}, {}

    async def take(self, count, expected):
        until = self._world.now + 20 * self._world.long_polls
        while not self.queue and self._world.now < until:
            await self._world.request(lambda: None, can_fail=False)
        return [self._deliver() for _ in range(min(count, len(self.queue)))]

    def _deliver(self):
        tag, number = next(self._tags), self.queue.popleft()
        self.unacked[tag] = number
        self.tags.append(tag)

        async def ack():
            await self._world.request(partial(self.unacked.pop, tag, None), can_fail=False)

        async def requeue():
            self.give_back(tag)

        key = f"m{number}" if self._ids else f"mx{tag}"
        return Delivery(key, Message(b"%d" % number, b""), number in self.returns, ack, requeue)

    def give_back(self, tag):
        self.returns[self.unacked[tag]] += 1
        insort(self.queue, self.unacked.pop(tag))

    def describe(self, message):
        return Details(key=self.keys.get(int(message.body)))

    async def dead_letter(self, name, message, headers):
        self.headers[int(message.body)] = headers
        await self._world.request(partial(self.dead.append, int(message.body)), can_fail=False)


class _NoSecrets:
    async def resolve(self, blueprint, trigger, **_):
        return {}


class World:
    def __init__(self, seed=0, messages=0, *, ids=True, keys=0, dispatch=None, long_polls=False, **spec):
        self.manifest = scaled_job("work", dispatch=dispatch or {}, **spec)
        self.manifest["metadata"] |= {"namespace": "ns", "uid": "uid"}
        self.random, self.now, self.losses, self._runs = random.Random(seed), 1e9, 0.0, count(1)
        self.api, self.broker = Api(self), Broker(self, ids)
        self.broker.queue += range(messages)
        self.broker.keys = {
            number: f"k{self.random.randrange(keys)}" for number in range(messages * bool(keys))
        }
        self.decisions, self.requests, self.ended = [], [], []  # the last: message, attempt and how
        self._writer = self._dispatcher = self._crash = None
        self.long_polls, self.has_pods, self.is_tampered = long_polls, False, False

    async def __aenter__(self):
        await self.restart()
        return self

    async def __aexit__(self, *_):
        await self._kill()

    async def _kill(self):
        if self._writer:
            self.engine = None
            for effect, *_ in self.requests:  # some had been sent
                if self.random.random() < 0.5:
                    self._attempt(effect)
            self.requests = []
            await self._writer.drain(0)
            await self._dispatcher.aclose()

    async def restart(self):
        await self._kill()
        for tag in list(self.broker.unacked):
            self.broker.give_back(tag)
        self.engine, self._depth = Engine(job_stages(), Store(run=f"run{next(self._runs)}")), None
        self._catalog, clock = Catalog(lambda uid, blueprint: None), lambda: self.now
        payloads = Payloads(self.api, self._catalog)
        self._dispatcher = Dispatcher(None, Routes(_NoSecrets()), payloads, self._catalog, self.emit, clock)
        self._dispatcher._open = self._open
        self._writer = ClusterWriter(self.api, self._catalog, self.emit, clock, self._dispatcher.carry_out)
        self.watch = deque((JobChanged, decode_job(job)) for job in self.api.jobs.values())
        self.pod_watch = deque()
        self.watch += [(PodChanged, decode_pod(pod)) for pod in self.api.pods.values()]
        if self.manifest:
            self.edit(self.manifest["metadata"].get("annotations"))
        self.watch += [(Listed, each) for each in self.engine.store.unlisted]

    def _open(self, _route, closing, _created_at=None):
        """A connection, which gives back what it has taken when it closes."""
        connection = copy.copy(self.broker)
        connection.tags = []
        closing.callback(
            lambda: [self.broker.give_back(it) for it in connection.tags if it in connection.unacked]
        )
        return connection

    def edit(self, annotations=None, **spec):
        self.manifest["metadata"]["annotations"] = annotations or {}
        self.manifest["spec"] |= spec
        record, blueprint = read_scaled_job(self.manifest)
        if self.long_polls:
            triggers = tuple(replace(each, long_polls=True) for each in record.rules.triggers)
            record = replace(record, rules=replace(record.rules, triggers=triggers))
        if not record.problem:
            self.record = record
        self._catalog.put("uid", blueprint)
        self._dispatcher.update("uid", blueprint)
        self._depth = None
        self.emit(ScaledJobChanged(self.now, record))

    def delete_scaled_job(self):
        self.manifest = None
        self._catalog.put("uid", None)
        self._dispatcher.update("uid", None)
        self.emit(ScaledJobDeleted(self.now, "uid"))

    def request(self, effect, *, can_fail=True):
        self.requests.append((effect, reply := asyncio.get_running_loop().create_future(), can_fail))
        return reply

    @staticmethod
    def _attempt(effect):
        try:
            return effect()
        except ApiError as error:
            return error

    def emit(self, event):
        if self.engine is None:
            return
        try:
            output = self.engine.step(replace(event, time=self.now))
        except Exception as error:  # The loop would only log it, for a command's outcome.
            self._crash = self._crash or error
            return
        self.decisions += output.decisions
        for command in output.commands:
            if isinstance(command, MeasureQueues | WriteStatus | ExplainJob):
                self._depth = None if isinstance(command, MeasureQueues) else self._depth
                asyncio.get_running_loop().call_soon(self._end, self.engine, command)
            else:
                self._writer.submit(command)

    def _end(self, engine, command):
        if engine is self.engine:
            self.emit(CommandEnded(self.now, "uid", command.id, "done"))

    async def step(self):
        self.now += STEP_S
        for job in [] if self.manifest else list(self.api.jobs.values()):
            if "deletionTimestamp" not in job["metadata"]:
                self.api.delete(job)
        if (wake := self.engine.next_wake) is not None and wake <= self.now:
            self.emit(Tick(self.now))
        for job in self._unfinished() if self.has_pods else ():
            phase = self.api.pods.get(job["metadata"]["name"], {}).get("status", {}).get("phase")
            if self.random.random() < 0.2 and phase != "Running":
                if phase == "Failed":
                    self.end(job, "Failed")
                else:
                    self.api.set_pod(job, "Running" if phase else "Pending")
        for watch in (self.watch, self.pod_watch):
            while (
                watch
                and self.random.random() < 0.7
                and (watch is self.watch or not self.engine.store.unlisted)
            ):
                kind, what = watch.popleft()
                self.emit(kind(self.now, what))
        if self._depth != len(self.broker.queue) and not self.engine.store.unlisted:
            self._depth = len(self.broker.queue)
            self.emit(
                QueueRead(self.now, "uid", self.record.rules.triggers[0].key, Reading(self.now, self._depth))
            )
        for entry in [each for each in self.requests if self.random.random() < 0.7]:
            self.requests.remove(entry)
            effect, reply, can_fail = entry
            if reply.cancelled():
                continue
            is_lost = can_fail and self.random.random() < self.losses
            answer = None if is_lost and self.random.random() < 0.5 else self._attempt(effect)
            answer = ApiError(504, "Timeout", "no reply") if is_lost else answer
            (reply.set_exception if isinstance(answer, ApiError) else reply.set_result)(answer)
        for _ in range(3):
            await asyncio.sleep(0)
        if self._crash:
            raise self._crash
        assert len(self._unfinished()) <= self.record.rules.jobs_max
        keys = [self.broker.keys[number] for number, _ in self.working().values() if self.broker.keys]
        assert len(keys) == len(set(keys)) or self.is_tampered, "two messages of one key are at work"

    async def run(self, seconds):
        for _ in range(round(seconds / STEP_S)):
            await self.step()

    def _unfinished(self):
        jobs = self.api.jobs.values()
        return [job for job in jobs if not job["status"] and "deletionTimestamp" not in job["metadata"]]

    def working(self):
        """What each Job that can run reads from its files: the message, and the attempt."""
        data = {
            job["metadata"]["name"]: (self.api.secret_of(job) or {}).get("data")
            for job in self._unfinished()
            if self._runs_now(job) and (_needs_secret(job) or self._has_mounted(job))
        }
        return {
            name: (
                int(b64decode(files["payload"])),
                orjson.loads(b64decode(files["message.json"]))["attempt"],
            )
            for name, files in data.items()
            if files
        }

    def end_one(self, how, failure="BackoffLimitExceeded"):
        if working := self.working():
            name = self.random.choice(list(working))
            job = self.api.jobs[name]
            self.ended.append((*working[name], how))
            if how == "Deleted":
                self.api.delete(job)
                return
            self.end(job, how, failure)

    def end(self, job, how, failure="BackoffLimitExceeded"):
        if self.has_pods:
            self.api.set_pod(job, "Succeeded" if how == "Complete" else "Failed")
        time = timestamp(self.now)
        job["status"]["conditions"] = [
            {"type": how, "status": "True", "reason": failure, "lastTransitionTime": time}
        ]
        self.api.changed(job)

    def idle(self):
        """The Jobs whose worker runs, and has no payload."""
        running = (job for job in self._unfinished() if self._runs_now(job))
        return [job for job in running if not self.api.secret_of(job) and not _needs_secret(job)]

    def _has_mounted(self, job):
        return (secret := self.api.secret_of(job)) and secret["mountedAt"] <= self.now

    def _runs_now(self, job):
        pod = self.api.pods.get(job["metadata"]["name"])
        return not self.has_pods or (pod and pod["status"]["phase"] == "Running")

    @property
    def succeeded(self):
        return [number for number, _, how in self.ended if how == "Complete"]

    def announced(self, type):
        return [each.data["reason"] for each in self.decisions if each.type == type]
