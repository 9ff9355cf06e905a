"""An Azure queue's depth and mailbox. The SDK is held to one host, bounded replies and the given login."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from azure.core.credentials import AccessToken, AzureNamedKeyCredential, AzureSasCredential
from azure.core.exceptions import HttpResponseError, ResourceExistsError
from azure.core.pipeline.transport import AioHttpTransport
from azure.storage.queue import QueueMessage
from azure.storage.queue.aio import QueueClient

from jobtide.connectors.azure_queue.settings import Account, Federation
from jobtide.connectors.hiding import HIDE_S, Envelope, HidingMailbox, Received, tolerating
from jobtide.connectors.http import HttpError, Sessions, failure_of, post_once, read_body, read_token
from jobtide.connectors.identity import Renewed
from jobtide.connectors.keys import Login
from jobtide.connectors.mailbox import OUR_HEADERS, Details, Mailbox, Message
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget, Pace
from jobtide.pipeline.records.problem import ProblemError

BATCH_MAX = 32
TIMEOUT_S = 4.0
_API_VERSION = "2021-02-12"  # which has all that is used, and which emulators and Azure Stack know
_CONNECTIONS_MAX = 32
_BATCH_BYTES_MAX = 12 * 2**20  # of the largest messages, were they all escapes
_TAGS_MAX = 32 * BATCH_MAX
_FAILURES = {
    401: ("AuthenticationFailed", "it doesn't accept the token"),
    403: ("AccessRefused", "it refuses the credentials, their rights or this network"),
    404: ("QueueNotFound", "there is no such queue"),
    413: ("MessageTooLarge", "the message is too large"),
}
_PEEKS_MAX = 2  # for one reading of a queue that keeps changing
MARK = f"{OUR_HEADERS}letter "
_FOR_EVER = -1


class _BoundedReply(aiohttp.ClientResponse):
    async def read(self) -> bytes:
        async with self:
            body = await read_body(self, _BATCH_BYTES_MAX)
        # The SDK would inflate, expand or parse it for as long as that takes, with all else waiting.
        if "Content-Encoding" in self.headers or b"<!ENTITY" in body or body.count(b"<") > _TAGS_MAX:
            raise HttpError("its answer isn't Azure's")
        return body


class Client:
    def __init__(self, context: Context, account: Account, queue: str) -> None:
        context.allowed.check(*account.address)
        self._subject = f"Queue {queue} of Azure Storage at {account.address}"
        sessions = context.share(Sessions, account.address, _CONNECTIONS_MAX, _BoundedReply)
        credential: Any
        match account.login:
            case Login(name, key):
                credential = AzureNamedKeyCredential(name, key)
            case Federation():
                credential = context.share(_FederatedCredential, account.login)
            case signature:
                credential = AzureSasCredential(signature)
        self._queue = QueueClient(
            account.url,
            queue,
            credential,
            api_version=_API_VERSION,
            transport=AioHttpTransport(session=sessions.session, session_owner=False),
            permit_redirects=False,
            retry_total=0,
        )

    @asynccontextmanager
    async def asking(self) -> AsyncIterator[QueueClient]:
        """The SDK's words can hold a signature, and junk can make it raise anything."""
        try:
            async with asyncio.timeout(TIMEOUT_S):
                yield self._queue
        except ProblemError:
            raise
        except Exception as error:
            reason, cause = _explain(error)
            raise ProblemError(reason, f"{self._subject}: {cause}") from None

    async def count(self) -> int:
        """With the hidden messages. It is never too low."""
        async with self.asking() as queue:
            count = (await queue.get_queue_properties()).approximate_message_count
            if count is None or not 0 <= count < 2**53:
                raise ValueError
            return count

    async def send(self, text: str) -> None:
        async with self.asking() as queue:
            await queue.send_message(text, time_to_live=_FOR_EVER)

    async def send_or_create(self, text: str) -> None:
        with tolerating("QueueNotFound"):
            await self.send(text)
            return
        async with self.asking() as queue:
            with suppress(ResourceExistsError):  # Another dead letter was first.
                await queue.create_queue()
        await self.send(text)


def _explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, HttpResponseError) and error.response and (status := error.status_code or 0) >= 300:
        code = getattr(error.response, "headers", {}).get("x-ms-error-code", "")
        reason, cause = _FAILURES.get(status, ("BrokerUnreachable", f"it answered {status}"))
        return reason, f"{cause} ({code})" if re.fullmatch(r"[A-Za-z]{1,60}", code) else cause
    if not isinstance(error, HttpError):
        error = failure_of(error, "its answer is cut short, or isn't Azure's")
    return error.reason, str(error)


class _FederatedCredential:
    """azure-identity's would take the scope and the tenant from a server's challenge."""

    def __init__(self, federation: Federation) -> None:
        self._federation = federation
        self._token = Renewed(self._exchange)

    async def get_token(self, *scopes: str, **options: object) -> AccessToken:
        return AccessToken(await self._token.get(), int(time.time()))  # so that the SDK asks each time

    async def _exchange(self) -> tuple[str, float]:
        federation = self._federation
        form = {
            "grant_type": "client_credentials",
            "client_id": federation.client_id,
            "scope": "https://storage.azure.com/.default",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": await federation.identity.token(),
        }
        failure = f"Microsoft Entra gave {federation.identity.subject} no token"
        try:
            body = await post_once(federation.token_url, form, TIMEOUT_S - 1, keeps_errors=True)
        except HttpError as error:
            if code := re.search(rb"AADSTS\d{1,9}", error.body):
                fix = "the client needs a federated credential for that subject"
                raise ProblemError("IdentityRefused", f"{failure}: {code[0].decode()}; {fix}") from None
            raise ProblemError("TokenRequestFailed", f"{failure}: {error}") from None
        if token := read_token(body):
            return token
        raise ProblemError("TokenRequestFailed", f"{failure}: its answer holds none")


class AzureQueue(Queue):
    """Its count includes hidden messages, and a peek shows up to 32 that wait."""

    pace = Pace(idle_per_s=100)  # A request costs the SDK about a millisecond.
    timeout_s = None

    def __init__(self, context: Context, account: Account, name: str) -> None:
        self._client = Client(context, account, name)
        self.budget = context.share(Budget, account.address)
        self._waiting = self._hidden = 0

    async def read(self, cause: Cause) -> Measurement:
        total, seen, total_before = await self._client.count(), 0, self._waiting + self._hidden
        for _ in range(_PEEKS_MAX):
            if not total:
                break
            async with self._client.asking() as queue:
                seen = len(await queue.peek_messages(BATCH_MAX))
            if seen >= BATCH_MAX or (seen, total) == (self._waiting, total_before):
                break
            # A message that came or went between the two requests would pass for one that was taken.
            counted, total = total, await self._client.count()
            if total == counted:
                break
        if not total:
            self._waiting = self._hidden = 0
        elif seen < BATCH_MAX:
            self._waiting, self._hidden = seen, max(total - seen, 0)
        else:
            # Takes don't show now. Those known to be hidden stay so, and are the first to be deleted.
            deleted = max(total_before - total, 0)
            self._hidden = max(min(self._hidden - deleted, total - seen), 0)
            self._waiting = max(total - self._hidden, seen)
        return Measurement(ready=self._waiting, unacked=self._hidden)


class AzureMailbox(HidingMailbox):
    """Nothing says whether a body is Base64, so it is passed on as it is.

    Messages have no headers, so a dead letter has ours in a first line of its own.
    """

    def __init__(self, context: Context, account: Account, name: str) -> None:
        super().__init__()
        self._context, self._account = context, account
        self._client = Client(context, account, name)

    async def receive(self, count: int) -> list[Received]:
        async with self._client.asking() as queue:
            batch = min(count, BATCH_MAX)
            pages = queue.receive_messages(messages_per_page=batch, visibility_timeout=HIDE_S).by_page()
            page = await anext(pages, None)
            return [_received(each) async for each in page] if page else []

    async def hide(self, received: Received, seconds: int) -> None:
        async with self._client.asking() as queue:
            updated = await queue.update_message(received.id, received.receipt, visibility_timeout=seconds)
            received.receipt = updated.pop_receipt or ""

    async def delete(self, received: Received) -> None:
        async with self._client.asking() as queue:
            await queue.delete_message(received.id, received.receipt)

    def describe(self, message: Message) -> Details:
        envelope = Envelope.read(message.envelope)
        return Details(envelope.id, None, envelope.ours, None, envelope.time)

    async def dead_letter(self, name: str, message: Message, headers: Mapping[str, str]) -> None:
        letters, text = Client(self._context, self._account, name), message.body.decode(errors="replace")
        why = Envelope(ours={**Envelope.read(message.envelope).ours, **headers})
        with tolerating("MessageTooLarge"):
            await letters.send_or_create(f"{MARK}{why.write()}\n{text}")
            return
        await letters.send_or_create(text)  # The body is what counts.

    async def send_back(self, message: Message) -> None:
        await self._client.send(message.body.decode(errors="replace"))

    async def open_dead_letters(self, name: str) -> tuple[Mailbox, int]:
        letters = AzureMailbox(self._context, self._account, name)
        with tolerating("QueueNotFound"):
            return letters, await letters._client.count()
        return letters, 0


def _received(raw: QueueMessage) -> Received:
    text = raw.content or ""
    first_line, _, rest = text.partition("\n")
    ours = Envelope.read(first_line.removeprefix(MARK)).ours if first_line.startswith(MARK) else {}
    envelope = Envelope(id=raw.id, time=raw.inserted_on.timestamp() if raw.inserted_on else None, ours=ours)
    message = Message((rest if ours else text).encode(), envelope.write().encode())
    return Received(raw.id, raw.pop_receipt or "", message, (raw.dequeue_count or 1) > 1)
