"""Dispatch on SQS, by long poll.

A message has at most 10 attributes. So a dead letter has all our headers in one, as JSON, and with them what
would otherwise be lost: its group, and the attribute that had to make room.
"""

import asyncio
import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import orjson
from pydantic import Field

from jobtide.connectors.hiding import HIDE_S, Envelope, HidingMailbox, Received
from jobtide.connectors.mailbox import OUR_HEADERS, Details, Mailbox, Message
from jobtide.connectors.queues import Context
from jobtide.connectors.sqs.client import Client
from jobtide.connectors.sqs.settings import FIFO, Location, name_of
from jobtide.pipeline.records.problem import ProblemError

LONG_POLL_S = 20
_EMPTY_POLL_MIN_S = 1.0
PACKED = f"{OUR_HEADERS}letter"
_BATCH_MAX = _ATTRIBUTES_MAX = 10
_MESSAGE_BYTES_MAX = 2**20
_REPLY_BYTES_MAX = 32 * 2**20  # a batch of the largest, which JSON's escapes can triple
_KEPT_S = 14 * 86400  # the longest that SQS allows
_SYSTEM_ATTRIBUTES = ("ApproximateReceiveCount", "SentTimestamp", "MessageGroupId")


class _Envelope(Envelope):
    group: str | None = None
    attributes: dict[str, dict[str, str]] = Field({})  # as SQS takes them


class SqsMailbox(HidingMailbox):
    def __init__(self, context: Context, location: Location, wait_s: int = LONG_POLL_S) -> None:
        super().__init__()
        self._context, self._location, self._wait_s = context, location, wait_s
        self._client, self._url = Client(context, location, long_polls=True), location.queue_url

    async def receive(self, count: int) -> list[Received]:
        request = {
            "QueueUrl": self._url,
            "MaxNumberOfMessages": min(count, _BATCH_MAX),
            "WaitTimeSeconds": self._wait_s,
            "VisibilityTimeout": HIDE_S,
            "MessageAttributeNames": ["All"],
            "AttributeNames": _SYSTEM_ATTRIBUTES,  # the older name, which emulators know too
        }
        began_at = time.monotonic()
        received = await self._client.call(
            "ReceiveMessage",
            request,
            lambda reply: [_received(each) for each in (reply.get("Messages") or [])[:_BATCH_MAX]],
            wait_s=self._wait_s,
            bytes_max=_REPLY_BYTES_MAX,
        )
        if not received:  # A server that doesn't wait would be asked without pause.
            await asyncio.sleep(began_at + _EMPTY_POLL_MIN_S - time.monotonic())
        return received

    async def hide(self, received: Received, seconds: int) -> None:
        request = {"QueueUrl": self._url, "ReceiptHandle": received.receipt, "VisibilityTimeout": seconds}
        await self._client.call("ChangeMessageVisibility", request, dict)

    async def delete(self, received: Received) -> None:
        request = {"QueueUrl": self._url, "ReceiptHandle": received.receipt}
        await self._client.call("DeleteMessage", request, dict)

    def describe(self, message: Message) -> Details:
        envelope = _Envelope.read(message.envelope)
        headers = {
            name: each.get("StringValue", each.get("BinaryValue", ""))
            for name, each in envelope.attributes.items()
        }
        return Details(envelope.id, envelope.group, headers | envelope.ours, None, envelope.time)

    async def dead_letter(self, name: str, message: Message, headers: Mapping[str, str]) -> None:
        envelope = _Envelope.read(message.envelope)
        attributes = list(envelope.attributes.items())
        kept, surplus = attributes[: _ATTRIBUTES_MAX - 1], attributes[_ATTRIBUTES_MAX - 1 :]
        packed = _Envelope(group=envelope.group, attributes=dict(surplus), ours={**envelope.ours, **headers})
        ours = {"DataType": "String", "StringValue": packed.write()}
        marked = {**dict(kept), PACKED: ours}
        # One that is nearly as large as can be goes as it came: the body is what counts.
        fits = len(message.body) + len(orjson.dumps(marked)) <= _MESSAGE_BYTES_MAX
        group = envelope.group if name.endswith(FIFO) else None
        letter = (message.body, marked if fits else envelope.attributes, group)
        try:
            await self._send(self._beside(name), *letter)
        except ProblemError as error:
            if error.problem.reason != "QueueNotFound":
                raise
            await self._create(name)
            await self._send(self._beside(name), *letter)

    async def send_back(self, message: Message) -> None:
        envelope = _Envelope.read(message.envelope)
        await self._send(self._url, message.body, envelope.attributes, envelope.group)

    async def open_dead_letters(self, name: str) -> tuple[Mailbox, int]:
        url = self._beside(name)
        try:
            [count] = await self._client.counts(url, "")
        except ProblemError as error:
            if error.problem.reason != "QueueNotFound":
                raise
            count = 0
        return SqsMailbox(self._context, replace(self._location, queue_url=url), wait_s=1), count

    def _beside(self, name: str) -> str:
        return self._url.removesuffix(name_of(self._url)) + name

    async def _create(self, name: str) -> None:
        fifo = {"FifoQueue": "true"} if name.endswith(FIFO) else {}
        request = {"QueueName": name, "Attributes": {"MessageRetentionPeriod": str(_KEPT_S), **fifo}}
        await self._client.call("CreateQueue", request, lambda reply: reply["QueueUrl"])

    async def _send(self, url: str, body: bytes, attributes: Mapping[str, object], group: str | None) -> None:
        request: dict[str, Any] = {"QueueUrl": url, "MessageBody": body.decode(errors="replace")}
        if attributes:
            request["MessageAttributes"] = attributes
        if group or url.endswith(FIFO):
            request["MessageGroupId"] = group or "jobtide"
        if url.endswith(FIFO):  # SQS would confirm, and drop, what it has seen in the last five minutes.
            request["MessageDeduplicationId"] = secrets.token_hex(16)
        await self._client.call("SendMessage", request, lambda reply: reply["MessageId"])


def _received(raw: dict[str, Any]) -> Received:
    system = raw.get("Attributes") or {}
    attributes = {
        name: {key: each[key] for key in ("DataType", "StringValue", "BinaryValue") if each.get(key)}
        for name, each in islice((raw.get("MessageAttributes") or {}).items(), _ATTRIBUTES_MAX)
    }
    packed = _Envelope.read(attributes.pop(PACKED, {}).get("StringValue", "{}"))
    envelope = _Envelope(
        id=raw["MessageId"],
        time=int(system["SentTimestamp"]) / 1000 if "SentTimestamp" in system else None,
        group=system.get("MessageGroupId") or packed.group,
        attributes=attributes | packed.attributes,
        ours=packed.ours,
    )
    message = Message(raw["Body"].encode(), envelope.write().encode())
    again = int(system.get("ApproximateReceiveCount", 1)) > 1
    return Received(str(raw["MessageId"]), raw["ReceiptHandle"], message, again)
