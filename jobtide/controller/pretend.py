"""Carrying out commands in memory: for the simulator, and in place of the writers under `--dry-run`."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import replace

from jobtide.connectors.kubernetes.errors import DONE, Outcome
from jobtide.controller.driver import Driver
from jobtide.pipeline.commands import (
    Command,
    CreateJob,
    DeleteJob,
    DispatchMessage,
    SetDeadline,
    TakeMessages,
    Target,
    Write,
)
from jobtide.pipeline.events import Clock, Event
from jobtide.pipeline.events.cluster import JobChanged, JobDeleted
from jobtide.pipeline.events.nodes import (
    ClusterForgotten,
    ClusterPodChanged,
    ClusterPodDeleted,
    FactsChanged,
    NodeChanged,
    NodeCommandEnded,
    NodeDeleted,
)
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.events.queues import MessagesTaken, TakenMessage
from jobtide.pipeline.node_commands import DeleteNode, EvictPods, MarkNode, NodeCommand, ReadPods
from jobtide.pipeline.records.nodes.node import Marks, Node
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.workload import JobRecord
from jobtide.strategies.jobs.beside_keda import IMAGINED_MAX

_ENOUGH = Outcome("refused", "DryRunLimit", f"a dry run stops at {IMAGINED_MAX} unfinished Jobs")


class PretendJobs(ABC):
    """What each command does to the Jobs. A subclass keeps them, and tells the engine as a watch would."""

    def execute(self, command: Command) -> Outcome:
        match command:
            case CreateJob(name=name) | DispatchMessage(job=Target(name=name)):
                uid, pods = command.scaled_job, command.pods if isinstance(command, CreateJob) else 0
                if not self.find(uid, name):
                    return self.create(JobRecord(command.namespace, name, "", uid, parallelism=pods or 1))
            case DeleteJob() if known := self.find(command.scaled_job, command.job.name):
                if known.uid == command.job.uid:
                    return self.delete(known, command)
            case SetDeadline() if known := self.find(command.scaled_job, command.name):
                self.change(replace(known, deadline_for=command.claimants))
        return DONE

    @abstractmethod
    def find(self, scaled_job: str, name: str) -> JobRecord | None: ...

    @abstractmethod
    def create(self, job: JobRecord) -> Outcome:
        """It lacks its UID and template."""

    @abstractmethod
    def change(self, job: JobRecord) -> None: ...

    @abstractmethod
    def delete(self, job: JobRecord, command: DeleteJob) -> Outcome: ...


class PretendNodes(ABC):
    """Likewise for the nodes."""

    def execute(self, command: NodeCommand) -> NodeCommandEnded:
        """The outcome lacks its time."""
        done = NodeCommandEnded(0.0, command.subject, command.id, "done")
        match command:
            case MarkNode():
                self.mark(command)
            case DeleteNode():
                self.remove(command.subject)
            case ReadPods():
                return replace(done, pods=tuple(self.pods_on(command.subject)))
            case EvictPods():
                pods = {pod.uid: pod for pod in self.pods_on(command.subject)}
                for move in command.pods:
                    if move.uid in pods:
                        self.evict(pods[move.uid])
                return replace(done, evicted=len(command.pods))
        return done

    @abstractmethod
    def pods_on(self, node: str) -> list[Pod]: ...

    @abstractmethod
    def mark(self, command: MarkNode) -> None: ...

    @abstractmethod
    def remove(self, node: str) -> None: ...

    @abstractmethod
    def evict(self, pod: Pod) -> None: ...


class DryRunWriter(PretendJobs):
    """Tells the engine that each command worked. A Job that it would have made stays pending."""

    def __init__(self, driver: Driver, clock: Clock) -> None:
        self._driver, self._clock, self._store = driver, clock, driver.engine.store
        self.nodes = DryRunNodes(driver, clock)

    def submit(self, command: Write) -> None:
        asyncio.get_running_loop().call_soon(self._carry_out, command)

    def _carry_out(self, command: Write) -> None:
        emit = self._driver.emit
        if isinstance(command, NodeCommand):
            ended = self.nodes.execute(command)
            emit(replace(ended, time=self._clock(), evicted=0))  # the metrics count real ones
        elif (uid := command.scaled_job) in self._store.scaled_jobs:
            if isinstance(command, TakeMessages):
                emit(MessagesTaken(self._clock(), uid, self._make_up(command)))
            outcome = self.execute(command)
            emit(CommandEnded(self._clock(), uid, command.id, *outcome))

    def find(self, scaled_job: str, name: str) -> JobRecord | None:
        job = self._store.scaled_jobs[scaled_job].jobs.get(name)
        return job.record if job else None

    def create(self, job: JobRecord) -> Outcome:
        """No quota or API server holds imagined Jobs back."""
        state = self._store.scaled_jobs[job.scaled_job]
        if state.record is None or state.unfinished - len(state.creation.unsettled) >= IMAGINED_MAX:
            return _ENOUGH
        uid = f"dry-run-{job.scaled_job}-{job.name}"
        job = replace(job, uid=uid, template=state.record.rules.template)
        if (known := state.jobs.get(job.name)) and known.message:
            job = replace(job, dispatched_by=state.record.name, message=known.message)
        self.change(job)
        return DONE

    def change(self, job: JobRecord) -> None:
        asyncio.get_running_loop().call_soon(lambda: self._driver.emit(JobChanged(self._clock(), job)))

    def delete(self, job: JobRecord, command: DeleteJob) -> Outcome:
        asyncio.get_running_loop().call_soon(lambda: self._driver.emit(JobDeleted(self._clock(), job)))
        return DONE

    def _make_up(self, command: TakeMessages) -> tuple[TakenMessage, ...]:
        """Nothing is taken, so the depth still includes the messages that have been made up."""
        state = self._store.scaled_jobs[command.scaled_job]
        assert state.dispatch
        made = state.dispatch.tally.assigned - state.dispatch.tally.retried
        numbers = range(made, min(made + command.count, state.waiting or 0))
        return tuple(TakenMessage(number, f"dry{number}") for number in numbers)

    async def drain(self, timeout_s: float) -> None:
        """Nothing is ever in flight."""


class DryRunNodes(PretendNodes):
    """Lays what would have been written over what the watches show, so that each drain is announced once.

    A pod that would have been evicted counts as pending, and so goes on taking room somewhere.
    Its volumes would never be detached, so none is shown as attached.
    """

    def __init__(self, driver: Driver, clock: Clock) -> None:
        self._driver, self._clock = driver, clock
        self._state = driver.engine.store.scale_down
        self._nodes: dict[str, Node] = {}  # as they really are
        self._marks: dict[str, tuple[Marks, int] | None] = {}  # with the command; None for a deleted node
        self._evicted: dict[str, None] = {}

    def emit(self, event: Event) -> None:
        """For the watches."""
        match event:
            case NodeChanged(record=node):
                self._nodes[node.name] = replace(node, attached=())
                self._show(node.name)
                return
            case NodeDeleted(name=name):
                self._nodes.pop(name, None)
                self._marks.pop(name, None)
            case ClusterPodChanged(record=pod) if pod.uid in self._evicted:
                return
            case FactsChanged(facts=facts) if facts.attachments:
                return
            case ClusterPodDeleted(uid=uid):
                self._evicted.pop(uid, None)
            case ClusterForgotten():
                self._nodes, self._marks, self._evicted = {}, {}, {}
        self._driver.emit(event)

    def pods_on(self, node: str) -> list[Pod]:
        return list(self._state.cluster.bound.get(node, {}).values())

    def mark(self, command: MarkNode) -> None:
        self._lay_over(command.subject, (command.after, command.id))

    def remove(self, node: str) -> None:
        self._lay_over(node, None)

    def evict(self, pod: Pod) -> None:
        self._evicted[pod.uid] = None
        self._driver.emit(ClusterPodDeleted(self._clock(), pod.uid, pod.node))
        self._driver.emit(ClusterPodChanged(self._clock(), replace(pod, node="")))

    def _lay_over(self, name: str, marks: tuple[Marks, int] | None) -> None:
        if name in self._nodes:
            self._marks[name] = marks
            self._show(name)

    def _show(self, name: str) -> None:
        node = self._nodes[name]
        if pretended := self._marks.get(name):
            marks, command = pretended
            cordoned = marks.holds_cordon or (node.unschedulable and not node.marks.holds_cordon)
            node = replace(node, version=f"{node.version}+{command}", marks=marks, unschedulable=cordoned)
        if pretended or name not in self._marks:
            self._driver.emit(NodeChanged(self._clock(), node))
        elif name in self._state.cluster.nodes:
            self._driver.emit(NodeDeleted(self._clock(), name))
