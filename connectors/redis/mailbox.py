"""Dispatch on a stream: jobtide reads as the group's consumer `jobtide`.

An entry stays pending for that consumer until it is acked. So whatever is pending and not in hand, after a
requeue, a crash or a lost reply, is simply taken again.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import orjson

from jobtide.connectors.mailbox import (
    OUR_HEADERS,
    TAKE_BYTES_MAX,
    Delivery,
    Details,
    Mailbox,
    Message,
    as_text,
    message_key,
)
from jobtide.connectors.redis.client import Client
from jobtide.connectors.redis.connection import Word, count_of, tolerating, understood
from jobtide.connectors.redis.queues import CONSUMER

_ORIGINAL_ID = b"x-original-id"  # a field, since a dead letter is a new entry

Fields = list[tuple[bytes, bytes]]


class StreamMailbox(Mailbox):
    def __init__(
        self, client: Client, stream: str, group: str, payload_field: str, *, deletes: bool = False
    ) -> None:
        self._client, self._stream, self._group = client, stream.encode(), group
        self._payload_field, self._deletes = payload_field, deletes
        self._in_hand: set[bytes] = set()

    async def take(self, count: int, expected: Collection[str]) -> list[Delivery]:
        deliveries: dict[bytes, Delivery] = {}
        size_bytes = 0
        with understood(self._client):
            again = await self._pending(count)
            while len(deliveries) < count and size_bytes < TAKE_BYTES_MAX:
                is_again = bool(again)
                entries = await (self._fetch(again.pop(0)) if is_again else self._read_new())
                if not entries and not is_again:
                    break
                for entry_id, flat in entries:
                    fields = list(zip(flat[::2], flat[1::2], strict=True))
                    deliveries[entry_id] = self._delivery(entry_id, fields, is_again)
                    size_bytes += sum(map(len, flat))
        self._in_hand.update(deliveries)
        return list(deliveries.values())

    async def _call(self, command: str, *words: Word) -> Any:
        return await self._client.call(self._stream, command, self._stream, *words)

    async def _pending(self, count: int) -> list[bytes]:
        in_hand = set(self._in_hand)  # as of now, since an ack may end meanwhile
        with tolerating("NOGROUP"):
            pending = await self._call("XPENDING", self._group, "-", "+", len(in_hand) + count, CONSUMER)
            return [entry_id for entry_id, *_ in pending if entry_id not in in_hand]
        if await self._call("EXISTS"):
            await self._client.call(self._stream, "XGROUP", "CREATE", self._stream, self._group, 0)
        return []

    async def _fetch(self, entry_id: bytes) -> Any:
        if not (entries := await self._call("XRANGE", entry_id, entry_id)):  # its owner has deleted it
            await self._call("XACK", self._group, entry_id)
        return entries

    async def _read_new(self) -> Any:
        """One at a time, since nothing says how large they are."""
        words = ("GROUP", self._group, CONSUMER, "COUNT", 1, "STREAMS", self._stream, ">")
        with tolerating("NOGROUP"):
            if streams := await self._client.call(self._stream, "XREADGROUP", *words):
                return streams[0][1]
        return []

    def _delivery(self, entry_id: bytes, fields: Fields, again: bool) -> Delivery:
        async def settle(*, ack: bool) -> None:
            try:
                if ack and self._deletes:
                    await self._call("XDEL", entry_id)
                if ack:
                    await self._call("XACK", self._group, entry_id)
            finally:
                self._in_hand.discard(entry_id)

        message = _pack(entry_id, fields, self._payload_field)
        key = message_key(b"%b\0%b" % (self._stream, entry_id), message.body)
        return Delivery(key, message, again, partial(settle, ack=True), partial(settle, ack=False))

    def describe(self, message: Message) -> Details:
        entry_id, _, others = _unpack(message)
        headers = {as_text(name): as_text(value) for name, value in others}
        entry_id = headers.pop(_ORIGINAL_ID.decode(), entry_id)
        milliseconds = entry_id.partition("-")[0]
        time = int(milliseconds) / 1000 if milliseconds.isdecimal() and len(milliseconds) <= 13 else None
        content_type = None if self._payload_field else "application/json"
        return Details(entry_id or None, self._stream.decode(), headers, content_type, time)

    async def dead_letter(self, name: str, message: Message, headers: Mapping[str, str]) -> None:
        entry_id, own, others = _unpack(message)
        added = {key.encode(): value.encode() for key, value in headers.items()}
        if _ORIGINAL_ID not in dict(others):
            added[_ORIGINAL_ID] = entry_id.encode()
        await self._add(name.encode(), [*own, *(it for it in others if it[0] not in added), *added.items()])

    async def send_back(self, message: Message) -> None:
        _, own, others = _unpack(message)
        await self._add(self._stream, [*own, *(each for each in others if not _is_ours(each[0]))])

    async def _add(self, stream: bytes, fields: Fields) -> None:
        await self._client.call(stream, "XADD", stream, "*", *chain.from_iterable(fields))

    async def open_dead_letters(self, name: str) -> tuple[Mailbox, int]:
        letters = StreamMailbox(self._client, name, CONSUMER, self._payload_field, deletes=True)
        with understood(self._client):
            return letters, count_of(await letters._call("XLEN"))


def _is_ours(name: bytes) -> bool:
    return name == _ORIGINAL_ID or name.startswith(OUR_HEADERS.encode())


def _pack(entry_id: bytes, fields: Fields, payload_field: str) -> Message:
    """The body is one field, or all as JSON. The envelope has whatever else it takes to write the entry."""
    envelope: dict[str, Any] = {"id": as_text(entry_id)}
    if payload_field:
        others = list(fields)
        index = next((at for at, each in enumerate(fields) if each[0] == payload_field.encode()), None)
        body = b"" if index is None else others.pop(index)[1]
        envelope["own" if index is None else "field"] = [] if index is None else payload_field
    else:
        own, others = ([each for each in fields if _is_ours(each[0]) == ours] for ours in (False, True))
        body = orjson.dumps({as_text(name): as_text(value) for name, value in own})
        if _from_json(body) != own:  # bytes that aren't text, or a name that repeats
            envelope["own"] = _spelt(own)
    return Message(body, orjson.dumps(envelope | {"others": _spelt(others)}))


def _unpack(message: Message) -> tuple[str, Fields, Fields]:
    """The entry's id, the fields that make its body, and the others."""
    with suppress(ValueError, TypeError, KeyError, AttributeError):  # A tenant can write the Secret.
        envelope = orjson.loads(message.envelope)
        if "field" in envelope:
            own = [(envelope["field"].encode(), message.body)]
        else:
            own = _unspelt(envelope["own"]) if "own" in envelope else _from_json(message.body)
        return str(envelope["id"]), own, _unspelt(envelope["others"])
    return "", [(b"payload", message.body)], []


def _from_json(body: bytes) -> Fields:
    return [(name.encode(), value.encode()) for name, value in orjson.loads(body).items()]


def _spelt(fields: Fields) -> list[tuple[str, str]]:
    """Latin-1 has a letter for every byte."""
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in fields]


def _unspelt(fields: Iterable[tuple[str, str]]) -> Fields:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in fields]
