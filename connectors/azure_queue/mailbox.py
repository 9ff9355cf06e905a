"""Dispatch on an Azure queue. Nothing says whether a body is Base64, so it is passed on as it is.

Messages have no headers, so a dead letter has ours in a first line of its own.
"""

from collections.abc import Mapping
from contextlib import suppress

from azure.core.exceptions import ResourceExistsError
from azure.storage.queue import QueueMessage

from jobtide.connectors.azure_queue.client import BATCH_MAX, Client
from jobtide.connectors.azure_queue.settings import Account
from jobtide.connectors.hiding import HIDE_S, Envelope, HidingMailbox, Received
from jobtide.connectors.mailbox import OUR_HEADERS, Details, Mailbox, Message
from jobtide.connectors.queues import Context
from jobtide.pipeline.records.problem import ProblemError

MARK = f"{OUR_HEADERS}letter "
_FOR_EVER = -1


class AzureMailbox(HidingMailbox):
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
        try:
            await _send_or_create(letters, f"{MARK}{why.write()}\n{text}")
        except ProblemError as error:
            if error.problem.reason != "MessageTooLarge":
                raise
            await _send_or_create(letters, text)  # The body is what counts.

    async def send_back(self, message: Message) -> None:
        await _send(self._client, message.body.decode(errors="replace"))

    async def open_dead_letters(self, name: str) -> tuple[Mailbox, int]:
        letters = AzureMailbox(self._context, self._account, name)
        try:
            return letters, await letters._client.count()
        except ProblemError as error:
            if error.problem.reason != "QueueNotFound":
                raise
            return letters, 0


async def _send(client: Client, text: str) -> None:
    async with client.asking() as queue:
        await queue.send_message(text, time_to_live=_FOR_EVER)


async def _send_or_create(client: Client, text: str) -> None:
    try:
        await _send(client, text)
    except ProblemError as error:
        if error.problem.reason != "QueueNotFound":
            raise
        async with client.asking() as queue:
            with suppress(ResourceExistsError):  # Another dead letter was first.
                await queue.create_queue()
        await _send(client, text)


def _received(raw: QueueMessage) -> Received:
    text = raw.content or ""
    first_line, _, rest = text.partition("\n")
    ours = Envelope.read(first_line.removeprefix(MARK)).ours if first_line.startswith(MARK) else {}
    envelope = Envelope(id=raw.id, time=raw.inserted_on.timestamp() if raw.inserted_on else None, ours=ours)
    message = Message((rest if ours else text).encode(), envelope.write().encode())
    return Received(raw.id, raw.pop_receipt or "", message, (raw.dequeue_count or 1) > 1)
