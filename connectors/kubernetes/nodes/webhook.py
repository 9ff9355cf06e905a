"""Asking a policy's webhook to end a machine, in requests that are signed as Standard Webhooks are."""

import base64
import hmac
from http import HTTPStatus

import aiohttp
from yarl import URL

from jobtide.connectors.hosts import AllowedHosts, is_plain_host
from jobtide.connectors.http import REPLY_BYTES_MAX, HttpError, fetch
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import DONE, ApiError, Outcome
from jobtide.connectors.kubernetes.resources import POLICIES, SECRETS
from jobtide.pipeline.codec.envelope import encode
from jobtide.pipeline.events import Clock
from jobtide.pipeline.node_commands import CallWebhook
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.scale_down_policy import read_policy_spec

TIMEOUT_S = 10.0
_CONFIRMED = range(200, 300)
_LISTENING = (*_CONFIRMED, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)


class Webhooks:
    """The URL and the key are read for each request, so neither is ever in the engine or its log."""

    def __init__(self, client: KubernetesClient, allowed: AllowedHosts, clock: Clock) -> None:
        self._client, self._allowed, self._clock = client, allowed, clock

    async def call(self, command: CallWebhook) -> Outcome:
        """Every repeat has the same id and body, also from another process."""
        drain = command.drain
        id, source = f"{command.uid}-{drain.since:.0f}", f"/jobtide/scaledownpolicies/{drain.policy}"
        data = {"node": command.subject, "uid": command.uid, "providerID": command.provider_id}
        body = encode(
            "machine.remove",
            id,
            source,
            drain.since,
            data | {"policy": drain.policy},
            subject=command.subject,
        )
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
