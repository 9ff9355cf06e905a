"""Standing in for scale-down's writer under `--dry-run`."""

import asyncio
from dataclasses import replace

from jobtide.controller.driver import Driver
from jobtide.pipeline.events import Clock, Event
from jobtide.pipeline.events.nodes import (
    ClusterForgotten,
    ClusterPodChanged,
    ClusterPodDeleted,
    NodeChanged,
    NodeCommandEnded,
    NodeDeleted,
)
from jobtide.pipeline.node_commands import DeleteNode, EvictPods, MarkNode, NodeCommand, ReadPods
from jobtide.pipeline.records.nodes.node import Marks, Node
from jobtide.pipeline.records.nodes.pod import Pod


class DryRunNodes:
    """Lays what would have been written over what the watches show, so that each drain is announced once.

    A pod that would have been evicted counts as pending, and so goes on taking room somewhere.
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
                self._nodes[node.name] = node
                self._show(node.name)
                return
            case NodeDeleted(name=name):
                self._nodes.pop(name, None)
                self._marks.pop(name, None)
            case ClusterPodChanged(record=pod) if pod.uid in self._evicted:
                return
            case ClusterPodDeleted(uid=uid):
                self._evicted.pop(uid, None)
            case ClusterForgotten():
                self._nodes, self._marks, self._evicted = {}, {}, {}
        self._driver.emit(event)

    def submit(self, command: NodeCommand) -> None:
        asyncio.get_running_loop().call_soon(self._pretend, command)

    async def aclose(self) -> None:
        """Nothing is ever in flight."""

    def _pretend(self, command: NodeCommand) -> None:
        name, emit = command.subject, self._driver.emit
        pods = self._state.cluster.bound.get(name, {})
        read: tuple[Pod, ...] = ()
        match command:
            case MarkNode() | DeleteNode() if name in self._nodes:
                self._marks[name] = (command.after, command.id) if isinstance(command, MarkNode) else None
                self._show(name)
            case ReadPods():
                read = tuple(pods.values())
            case EvictPods():
                for pod in [pods[move.uid] for move in command.pods if move.uid in pods]:
                    self._evicted[pod.uid] = None
                    emit(ClusterPodDeleted(self._clock(), pod.uid, name))
                    emit(ClusterPodChanged(self._clock(), replace(pod, node="")))
        emit(NodeCommandEnded(self._clock(), name, command.id, "done", pods=read))

    def _show(self, name: str) -> None:
        node = self._nodes[name]
        if name in self._marks:
            pretended = self._marks[name]
            if pretended is None:
                if name in self._state.cluster.nodes:
                    self._driver.emit(NodeDeleted(self._clock(), name))
                return
            marks, command = pretended
            cordoned = marks.holds_cordon or (node.unschedulable and not node.marks.holds_cordon)
            node = replace(node, version=f"{node.version}+{command}", marks=marks, unschedulable=cordoned)
        self._driver.emit(NodeChanged(self._clock(), node))
