"""Carries out scale-down's commands, and reports one outcome for each."""

import asyncio
import logging
from http import HTTPStatus
from typing import assert_never

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kubernetes.client import MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.errors import DONE, ApiError, Outcome, outcome_of
from jobtide.connectors.kubernetes.nodes.decode.pods import decode_cluster_pod
from jobtide.connectors.kubernetes.nodes.machines import Machines
from jobtide.connectors.kubernetes.nodes.marks import marking_patch
from jobtide.connectors.kubernetes.nodes.webhook import Webhooks
from jobtide.connectors.kubernetes.resources import NODES, PODS, POLICIES
from jobtide.pipeline.events import Clock, Emit
from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.node_commands import (
    CallWebhook,
    DeleteNode,
    EvictPods,
    MarkNode,
    NodeCommand,
    ReadPods,
    RehearseDrain,
    RemoveMachine,
    SpareMachine,
    WritePolicyStatus,
)
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Move

log = logging.getLogger(__name__)


class NodeWriter:
    """Never retries. Nothing needs finishing at a stop, since a successor reads the progress off the node."""

    def __init__(self, client: KubernetesClient, allowed: AllowedHosts, emit: Emit, clock: Clock) -> None:
        self._client, self._emit, self._clock = client, emit, clock
        self._machines, self._webhooks = Machines(client), Webhooks(client, allowed, clock)
        self._running: set[asyncio.Task[None]] = set()

    def submit(self, command: NodeCommand) -> None:
        task = asyncio.create_task(self._run(command))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def aclose(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _run(self, command: NodeCommand) -> None:
        read: list[Pod] = []
        evicted: list[Move] = []
        try:
            outcome = await self._carry_out(command, read, evicted)
        except ApiError as error:
            outcome = outcome_of(error)
        except Exception as error:
            log.exception("%s for %s failed", type(command).__name__, command.subject)
            outcome = Outcome("unknown", "InternalError", f"jobtide failed with {type(error).__name__}")
        identity = (self._clock(), command.subject, command.id)
        self._emit(NodeCommandEnded(*identity, *outcome, pods=tuple(read), evicted=len(evicted)))

    async def _carry_out(self, command: NodeCommand, read: list[Pod], evicted: list[Move]) -> Outcome:
        client, name = self._client, command.subject
        match command:
            case MarkNode():
                patch = marking_patch(command.before, command.after)
                patch["metadata"]["resourceVersion"] = command.version
                await client.write("PATCH", NODES.path(name=name), patch, MERGE_PATCH)
            case ReadPods():
                async for page in client.pages(PODS.path(), {"fieldSelector": f"spec.nodeName={name}"}):
                    read += filter(None, map(decode_cluster_pod, page.get("items") or ()))
            case RehearseDrain():
                return await self._rehearse(command)
            case EvictPods():
                for pod in command.pods:
                    if refusal := await self._evict(pod):
                        return refusal
                    evicted.append(pod)
            case DeleteNode():
                preconditions = {"uid": command.uid, "resourceVersion": command.version}
                await client.write("DELETE", NODES.path(name=name), {"preconditions": preconditions})
            case RemoveMachine():
                return await self._machines.remove(name)
            case SpareMachine():
                return await self._machines.spare(name)
            case CallWebhook():
                return await self._webhooks.call(command)
            case WritePolicyStatus():
                path = f"{POLICIES.path(name=name)}/status"
                await client.write("PATCH", path, {"status": command.status}, MERGE_PATCH)
            case _:
                assert_never(command)
        return DONE

    async def _rehearse(self, command: RehearseDrain) -> Outcome:
        """A dry run meets the same rights, admission and budgets as the real request."""
        for pod in command.pods:
            if refusal := await self._evict(pod, dry_run=True):
                return refusal
        match command.drain.removal:
            case "DeleteNode":
                await self._client.write("DELETE", NODES.path(name=command.subject), {"dryRun": ["All"]})
            case "ClusterAPI":
                return await self._machines.remove(command.subject, dry_run=True)
            case "Webhook":
                return await self._webhooks.rehearse(command.drain.policy)
        return DONE

    async def _evict(self, pod: Move, *, dry_run: bool = False) -> Outcome | None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            # A StatefulSet's next pod has the same name.
            "deleteOptions": {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []},
        }
        try:
            await self._client.write("POST", f"{PODS.path(pod.namespace, pod.name)}/eviction", eviction)
        except ApiError as error:
            message = f"pod {pod.namespace}/{pod.name}: {error.message}"
            if error.is_from_budget:
                return Outcome("refused", "DisruptionBudget", message)
            if "more than one PodDisruptionBudget" in error.message:  # with a 500
                return Outcome("refused", "SeveralBudgets", message)
            if error.status == HTTPStatus.CONFLICT:
                return Outcome("unknown", "Changed", message)
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return None
