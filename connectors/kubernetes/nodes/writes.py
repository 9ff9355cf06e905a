"""Scale-down's commands, as requests. An `ApiError` of no special meaning is left to the caller."""

import base64
import hmac
from http import HTTPStatus
from typing import NamedTuple, assert_never

import aiohttp
from yarl import URL

from jobtide.connectors.hosts import AllowedHosts, is_plain_host
from jobtide.connectors.http import REPLY_BYTES_MAX, HttpError, fetch
from jobtide.connectors.kubernetes.client import MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.errors import DONE, ApiError, Outcome, outcome_of
from jobtide.connectors.kubernetes.nodes.decode.nodes import marking_patch
from jobtide.connectors.kubernetes.nodes.decode.pods import decode_cluster_pod
from jobtide.connectors.kubernetes.nodes.machines import Machines
from jobtide.connectors.kubernetes.resources import NODES, PODS, POLICIES, SECRETS
from jobtide.pipeline.codec.envelope import encode
from jobtide.pipeline.events import Clock
from jobtide.pipeline.events.process import Result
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
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.scale_down_policy import read_policy_spec

TIMEOUT_S = 10.0
_CONFIRMED = range(200, 300)
_LISTENING = (*_CONFIRMED, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)


class NodeOutcome(NamedTuple):
    result: Result
    reason: str = ""
    message: str = ""
    pods: tuple[Pod, ...] = ()
    evicted: int = 0


class NodeWrites:
    def __init__(self, client: KubernetesClient, allowed: AllowedHosts, clock: Clock) -> None:
        self._client, self._machines, self._webhooks = (
            client,
            Machines(client),
            Webhooks(client, allowed, clock),
        )

    async def carry_out(self, command: NodeCommand) -> Outcome | NodeOutcome:
        client, name = self._client, command.subject
        match command:
            case MarkNode():
                patch = marking_patch(command.before, command.after)
                patch["metadata"]["resourceVersion"] = command.version
                await client.write("PATCH", NODES.path(name=name), patch, MERGE_PATCH)
            case ReadPods():
                read: list[Pod] = []
                async for page in client.pages(PODS.path(), {"fieldSelector": f"spec.nodeName={name}"}):
                    read += filter(None, map(decode_cluster_pod, page.get("items") or ()))
                return NodeOutcome("done", pods=tuple(read))
            case RehearseDrain():
                return await self._rehearse(command)
            case EvictPods():
                for number, pod in enumerate(command.pods):
                    if refusal := await self._evict(pod):
                        return NodeOutcome(*refusal, evicted=number)
                return NodeOutcome("done", evicted=len(command.pods))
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
                return outcome_of(error)
        return None


class Webhooks:
    """Asks a policy's webhook to end a machine, in requests that are signed as Standard Webhooks are.

    The URL and the key are read for each request, so neither is ever in the engine or its log.
    """

    def __init__(self, client: KubernetesClient, allowed: AllowedHosts, clock: Clock) -> None:
        self._client, self._allowed, self._clock = client, allowed, clock

    async def call(self, command: CallWebhook) -> Outcome:
        """Every repeat has the same id and body, also from another process."""
        drain = command.drain
        id, source = f"{command.uid}-{drain.since:.0f}", f"/jobtide/scaledownpolicies/{drain.policy}"
        data = {"node": command.subject, "uid": command.uid, "providerID": command.provider_id}
        data["policy"] = drain.policy
        body = encode("machine.remove", id, source, drain.since, data, subject=command.subject)
        return await self._request(drain.policy, "POST", id, body)

    async def rehearse(self, policy: str) -> Outcome:
        """It names no node, so no receiver can take it for the real thing."""
        return await self._request(policy, "OPTIONS", "rehearsal", b"")

    async def _request(self, policy: str, method: str, id: str, body: bytes) -> Outcome:
        try:
            url, key = await self._read(policy)
        except ProblemError as error:
            return Outcome("refused", error.problem.reason, error.problem.message)
        now = int(self._clock())
        signature = hmac.digest(key, f"{id}.{now}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/cloudevents+json",
            "webhook-id": id,
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            async with aiohttp.ClientSession(headers=headers) as session:
                await fetch(session, method, url, timeout_s=TIMEOUT_S, bytes_max=REPLY_BYTES_MAX, data=body)
        except HttpError as error:
            if error.status not in (_CONFIRMED if body else _LISTENING):
                return Outcome("refused", "WebhookFailed", f"the webhook at {url.host}:{url.port}: {error}")
        return DONE

    async def _read(self, policy: str) -> tuple[URL, bytes]:
        manifest = await self._client.get(POLICIES.path(name=policy))
        try:
            webhook = read_policy_spec(manifest["spec"])["webhook"]
            url = URL(webhook["url"] if webhook else "")
            if not (webhook and url.raw_host and url.port and is_plain_host(url.raw_host)):
                raise ValueError
        except ValueError:
            raise ProblemError("InvalidSpec", f"policy {policy} has no valid webhook.url") from None
        self._allowed.check(url.raw_host, url.port)
        return url, await self._key(**webhook["secret"])

    async def _key(self, name: str, namespace: str, key: str) -> bytes:
        namespace = namespace or self._client.namespace
        title = f"Secret {namespace}/{name}"
        try:
            secret = await self._client.get(SECRETS.path(namespace, name))
        except ApiError as error:
            if not error.is_refusal:
                raise
            raise ProblemError("SecretUnreadable", f"can't read {title}: {error.message}") from None
        if value := base64.b64decode((secret.get("data") or {}).get(key, "")).strip():
            return value
        raise ProblemError("SecretUnreadable", f"{title} has no value for {key}")
