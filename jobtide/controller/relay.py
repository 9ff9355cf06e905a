"""`jobtide relay`: what the controller would see for itself, as events on a topic."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import count

from pydantic import ValidationError

from jobtide.cluster import cluster_client
from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kafka.settings import KafkaSettings, url_parameters
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.parameters import ParameterResolver
from jobtide.connectors.kubernetes.source import ClusterSource
from jobtide.connectors.poller import Monitor, Poller
from jobtide.connectors.queues import Reporter, TriggerType
from jobtide.connectors.rabbitmq.settings import RabbitSettings, parse_url
from jobtide.connectors.topics import Letter, Topic, take_keys
from jobtide.controller.driver import SteadyClock
from jobtide.controller.options import RunOptions
from jobtide.controller.process import stop_on_signals
from jobtide.controller.streams.outbox import Outbox
from jobtide.controller.triggers import Triggers
from jobtide.errors import InputError
from jobtide.pipeline.codec.envelope import routing_key
from jobtide.pipeline.codec.reports import encode_report, report_parts
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import JobChanged, JobDeleted, PodChanged, PodDeleted
from jobtide.pipeline.events.queues import QueueFailed, QueueRead
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported, Report
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.faults import describe
from jobtide.pipeline.specs.reading import Blueprint

_KAFKA_KEYS = ("consumerGroup", "offsetResetPolicy", "isolationLevel", "partitionLimitation")
REPEAT_S = 10.0  # a listener that has just started knows nothing until it is told again
_FLUSH_S = 3.0

log = logging.getLogger("jobtide")


@dataclass(frozen=True, slots=True)
class RelayedQueue:
    namespace: str
    name: str  # in its events
    settings: TriggerType
    parameters: dict[str, str] = field(repr=False)


def parse_queue_url(url: str) -> RelayedQueue:
    """A `ValueError` is one line with no credential in it."""
    url, taken = take_keys(url, ("namespace", "queue", *(_KAFKA_KEYS if url.startswith("kafka:") else ())))
    keys = {key: values[-1] for key, values in taken.items()}
    if "namespace" not in keys:
        raise ValueError("must say whose event triggers it is for, as in ?namespace=default")
    model: type[TriggerType]
    if url.startswith("kafka:"):
        model, parameters = KafkaSettings, url_parameters(url) | keys
        if "consumerGroup" not in keys:
            raise ValueError("must name the workers' group, as in ?consumerGroup=NAME")
    else:
        given = parse_url(url, ("queueName", "exchange", "routingKey"))
        model, parameters = RabbitSettings, {"queueName": keys.get("queue", "")} | given
        if not parameters["queueName"]:
            raise ValueError("must name the queue, as in ?queueName=NAME")
    try:
        settings = model.model_validate(parameters)
    except ValidationError as error:
        raise ValueError(describe(error, "query")) from None
    return RelayedQueue(keys["namespace"], keys.get("queue") or settings.queue, settings, parameters)


async def run_relay(options: RunOptions, topics: Sequence[Topic], queues: Sequence[RelayedQueue]) -> None:
    stop = stop_on_signals()
    async with cluster_client() as client, AsyncExitStack() as cleanup:
        await _Relay(client, options, topics).run(queues, stop, cleanup)
    log.info("Stopped")


class _Relay:
    def __init__(self, client: KubernetesClient, options: RunOptions, topics: Sequence[Topic]) -> None:
        clock = self._clock = SteadyClock()
        resolver = ParameterResolver(client, clock, options.cluster_secrets, options.identity_rules)
        self._outboxes = [Outbox(topic) for topic in topics]
        self._source_name, self._ids = f"/jobtide/relay/{secrets.token_hex(6)}", count(1)
        self._triggers = Triggers(Poller(AllowedHosts(options.allow_host)), resolver, self._take, clock)
        self._catalog = Catalog(self._follow)
        self._cluster = ClusterSource(client, options.namespaces, self._take, clock, self._catalog)
        self._queues: dict[str, dict[str, tuple[str, str]]] = {}  # namespace and name, by owner and key
        self._speakers: dict[tuple[str, str], tuple[str, str]] = {}  # the other way round
        self._monitors: dict[str, Monitor] = {}
        self._busy: dict[str, bool] = {}  # by owner: whether it is read closely
        self._pods: dict[str, PodReported] = {}  # that haven't ended
        self._owners: dict[str, str] = {}  # by Job UID

    async def run(self, queues: Sequence[RelayedQueue], stop: asyncio.Event, cleanup: AsyncExitStack) -> None:
        poller = Poller(AllowedHosts())  # these queues are the administrator's own
        cleanup.push_async_callback(self._triggers.aclose)
        cleanup.push_async_callback(poller.aclose)
        for outbox in self._outboxes:
            cleanup.push_async_callback(outbox.topic.aclose)
        for index, queue in enumerate(queues):
            owner = f"--queue {index}"
            self._queues[owner] = {"": (queue.namespace, queue.name)}
            if not self._speaks_for(owner, ""):
                raise InputError(
                    f"--queue: two are called {queue.namespace}/{queue.name}: rename one with queue="
                )
            reporter = Reporter(self._take, self._clock, queue.namespace, owner, "")
            try:
                self._monitors[owner] = poller.monitor(queue.settings, queue.parameters, reporter)
            except ProblemError as error:
                raise InputError(f"--queue: {error}") from None
        log.info("Relaying to %s", ", ".join(outbox.topic.name for outbox in self._outboxes))
        async with asyncio.TaskGroup() as group:
            work = (self._cluster.run(), self._repeat(), *(outbox.run() for outbox in self._outboxes))
            tasks = [group.create_task(each) for each in work]
            await stop.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(each.flush() for each in self._outboxes)), _FLUSH_S)
            for task in tasks:
                task.cancel()

    def _follow(self, uid: str, blueprint: Blueprint | None) -> None:
        self._triggers.update(uid, blueprint)
        if blueprint:
            namespace = blueprint.record.namespace
            self._queues[uid] = {each.key: (namespace, each.settings.queue) for each in blueprint.triggers}
        else:
            for key, name in self._queues.pop(uid, {}).items():
                if self._speakers.get(name) == (uid, key):
                    del self._speakers[name]
            self._busy.pop(uid, None)

    def _speaks_for(self, owner: str, key: str) -> bool:
        """Two groups on one topic have one name and different depths, so only the first is heard."""
        name = self._queues[owner][key]
        speaker, its_key = self._speakers.setdefault(name, (owner, key))
        if self._queues.get(speaker, {}).get(its_key) != name:
            speaker, its_key = self._speakers[name] = (owner, key)
        return (speaker, its_key) == (owner, key)

    def _measure(self, owner: str) -> None:
        closely = self._busy.get(owner, False)
        if owner in self._monitors:
            self._monitors[owner].measure(closely=closely)
        else:
            self._triggers.measure(owner, closely=closely)

    async def _repeat(self) -> None:
        while True:
            await asyncio.sleep(REPEAT_S)
            for owner in self._queues:
                self._measure(owner)
            for pod in self._pods.values() if self._cluster.problem is None else ():
                self._publish(replace(pod, as_of=self._clock()))

    def _take(self, event: Event) -> None:
        match event:
            case QueueRead(time, owner, key, reading) if not reading.level and self._speaks_for(owner, key):
                namespace, queue = self._queues[owner][key]
                self._publish(
                    DepthReported(
                        time, reading.asked_at, namespace, queue, reading.ready, None, reading.consumers
                    )
                )
                if len(self._queues[owner]) == 1 and self._busy.get(owner, False) != bool(reading.ready):
                    self._busy[owner] = bool(reading.ready)
                    self._measure(owner)
            case QueueFailed(_, owner, key, problem):
                log.warning("%s/%s can't be read: %s", *self._queues[owner][key], problem.message)
            case JobChanged(_, job):
                self._owners[job.uid] = job.scaled_job
            case JobDeleted(_, job):
                self._owners.pop(job.uid, None)
            case PodChanged() | PodDeleted():
                self._take_pod(event)

    def _take_pod(self, event: PodChanged | PodDeleted) -> None:
        pod, now = event.record, event.time
        deleted = isinstance(event, PodDeleted) or pod.deleting
        state = (pod.node, pod.conditions, deleted, pod.restarts)
        report = PodReported(now, now, pod.namespace, pod.name, pod.uid, pod.job, pod.phase, *state)
        before = self._pods.pop(pod.uid, None)
        if not deleted and pod.phase not in ("Succeeded", "Failed"):
            self._pods[pod.uid] = report
        if before and replace(before, time=now, as_of=now) == report:
            return
        self._publish(report)
        owner = self._owners.get(pod.job_uid, "")
        blueprint = self._catalog.get(owner)
        condition = blueprint.record.rules.claimed_when if blueprint else ""
        if condition in pod.conditions and not (before and condition in before.conditions):
            self._publish(ClaimReported(now, now, pod.namespace, pod.job_uid))
        if pod.phase in ("Succeeded", "Failed"):
            # The listener decides nothing about that Job's work until it has a newer depth.
            relayed = (key for key in self._monitors if self._queues[key][""][0] == pod.namespace)
            for each in (owner, *relayed):
                self._measure(each)

    def _publish(self, report: Report) -> None:
        type, subject, _ = report_parts(report)
        id = str(next(self._ids))
        letter = Letter(encode_report(report, id, self._source_name), id, subject, routing_key(type, subject))
        for outbox in self._outboxes:
            outbox.put(letter, slot=f"{type} {subject}")
