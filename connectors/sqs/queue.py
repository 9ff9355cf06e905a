"""An SQS queue's counts, and dispatch by long poll, in SQS's JSON protocol."""

import asyncio
import re
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import orjson
from pydantic import Field

from jobtide.connectors.aws.signer import Signer
from jobtide.connectors.hiding import HIDE_S, Envelope, HidingMailbox, Received, tolerating
from jobtide.connectors.hosts import understood
from jobtide.connectors.http import REPLY_BYTES_MAX, HttpError, Sessions, fetch
from jobtide.connectors.mailbox import OUR_HEADERS, Details, Mailbox, Message
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget, Pace
from jobtide.connectors.sqs.settings import FIFO, Location, name_of
from jobtide.pipeline.records.problem import ProblemError

T = TypeVar("T")

TIMEOUT_S = 4.0
_READERS_MAX = 32  # connections to one endpoint. A long poll needs one of its own, so mailboxes have no limit
_CODE = re.compile(rb'(?:"__type"\s*:\s*"(?:[\w.]{0,80}[#.])?|<Code>(?:[\w.]{0,80}\.)?)([A-Za-z]{1,60})["<]')
_NOT_FOUND = ("QueueNotFound", "there is no such queue in this account and region")
_BAD_LOGIN = ("AuthenticationFailed", "it doesn't accept the credentials")
_FORBIDDEN = ("AccessRefused", "the credentials need sqs:{action} on it")
_THROTTLED = ("BrokerUnreachable", "it throttles requests")
_FAILURES = {
    **dict.fromkeys(("QueueDoesNotExist", "NonExistentQueue"), _NOT_FOUND),
    **dict.fromkeys(("AccessDenied", "AccessDeniedException"), _FORBIDDEN),
    **dict.fromkeys(("InvalidClientTokenId", "UnrecognizedClientException", "InvalidSecurity"), _BAD_LOGIN),
    **dict.fromkeys(("SignatureDoesNotMatch", "InvalidSignatureException"), _BAD_LOGIN),
    **dict.fromkeys(
        ("ExpiredToken", "ExpiredTokenException"), ("AuthenticationFailed", "the credentials have expired")
    ),
    **dict.fromkeys(("RequestThrottled", "ThrottlingException"), _THROTTLED),
    "KmsAccessDenied": ("AccessRefused", "the credentials may not use the queue's KMS key"),
}

STALE_S = 60.0  # what AWS says that its counts may need to settle
_FOR_THE_STATUS = Pace(closely_s=5.0, active_s=5.0, idle_s=20.0, idle_per_s=100)

LONG_POLL_S = 20
_EMPTY_POLL_MIN_S = 1.0
PACKED = f"{OUR_HEADERS}letter"
_BATCH_MAX = _ATTRIBUTES_MAX = 10
_MESSAGE_BYTES_MAX = 2**20
_BATCH_BYTES_MAX = 32 * 2**20  # a batch of the largest, which JSON's escapes can triple
_KEPT_S = 14 * 86400  # the longest that SQS allows
_SYSTEM_ATTRIBUTES = ("ApproximateReceiveCount", "SentTimestamp", "MessageGroupId")


class Client:
    def __init__(self, context: Context, location: Location, *, long_polls: bool = False) -> None:
        context.allowed.check(*location.address)
        self._location = location
        self._sessions = context.share(Sessions, location.address, 0 if long_polls else _READERS_MAX)
        self._signer = context.share(Signer, location.access)

    async def call(
        self,
        action: str,
        request: dict[str, Any],
        read: Callable[[Any], T],
        *,
        wait_s: float = 0.0,
        bytes_max: int = REPLY_BYTES_MAX,
    ) -> T:
        """`read` takes what is wanted from the reply, and may raise anything usual if that is junk."""
        url, body = self._location.endpoint, orjson.dumps(request)
        name = request.get("QueueName") or name_of(request["QueueUrl"])
        subject = f"Queue {name} of SQS at {self._location.address}"
        headers = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": f"AmazonSQS.{action}"}
        try:
            reply = await fetch(
                self._sessions.session,
                "POST",
                url,
                timeout_s=wait_s + TIMEOUT_S,
                bytes_max=bytes_max,
                keeps_errors=True,
                headers=await self._signer.sign("sqs", url, headers, body),
                data=body,
            )
        except HttpError as error:
            code = found[1].decode() if (found := _CODE.search(error.body)) else ""
            other = (error.reason, f"{error} ({code})" if code else str(error))
            reason, cause = _FAILURES.get(code, _BAD_LOGIN if error.status == 403 and not code else other)
            raise ProblemError(reason, f"{subject}: {cause.format(action=action)}") from None
        with understood(f"{subject}: its answer isn't SQS's"):
            return read(orjson.loads(reply or b"{}"))

    async def counts(self, queue_url: str, *kinds: str) -> list[int]:
        """Each kind is the end of an attribute's name, such as NotVisible."""
        names = [f"ApproximateNumberOfMessages{kind}" for kind in kinds]
        request = {"QueueUrl": queue_url, "AttributeNames": names}
        return await self.call(
            "GetQueueAttributes", request, lambda reply: [_count(reply["Attributes"][name]) for name in names]
        )


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise ValueError
    return int(text)


class SqsQueue(Queue):
    """There is no bell: a receive would count towards the queue's redrive limit."""

    pace = Pace(idle_per_s=100)  # Requests are billed, and a few seconds matter little beside that minute.
    # After a reported failure the core waits for counts that are newer, so one stray 500 would cost a minute.
    failures_forgiven = 2

    def __init__(self, context: Context, location: Location, *, counts_delayed: bool) -> None:
        self._client, self._url = Client(context, location), location.queue_url
        self._kinds = ("NotVisible", "", "Delayed") if counts_delayed else ("NotVisible", "")
        self.budget = context.share(Budget, location.address)
        if context.dispatched:  # The long poll finds the messages, and requests are billed.
            self.pace = _FOR_THE_STATUS

    async def read(self, cause: Cause) -> Measurement:
        in_flight, *waiting = await self._client.counts(self._url, *self._kinds)
        return Measurement(ready=sum(waiting), unacked=in_flight, age_s=STALE_S)


class _Envelope(Envelope):
    group: str | None = None
    attributes: dict[str, dict[str, str]] = Field({})  # as SQS takes them


class SqsMailbox(HidingMailbox):
    """A message has at most 10 attributes. So a dead letter has all our headers in one, as JSON, and with
    them what would otherwise be lost: its group, and the attribute that had to make room.
    """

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
            bytes_max=_BATCH_BYTES_MAX,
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
        with tolerating("QueueNotFound"):
            await self._send(self._beside(name), *letter)
            return
        await self._create(name)
        await self._send(self._beside(name), *letter)

    async def send_back(self, message: Message) -> None:
        envelope = _Envelope.read(message.envelope)
        await self._send(self._url, message.body, envelope.attributes, envelope.group)

    async def open_dead_letters(self, name: str) -> tuple[Mailbox, int]:
        url, count = self._beside(name), 0
        with tolerating("QueueNotFound"):
            [count] = await self._client.counts(url, "")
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
