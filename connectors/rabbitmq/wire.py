"""All that goes past the AMQP libraries' public interfaces.

A tap's copies are counted and skipped in the byte stream. The library would gather each body in memory, and
drops the whole connection over properties that it can't decode, such as a binary correlation id.

The passive declare is sent and read there too. It stands between a bell and its Job, and the library passes
each request through four tasks and three queues, which costs several times as much as the rest of a reading.
"""

import asyncio
import re
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex, cast

import aiormq
from aiormq.abc import AbstractChannel
from pamqp import decode
from pamqp.constants import (
    DOMAIN_REGEX,
    FRAME_BODY,
    FRAME_END_CHAR,
    FRAME_HEADER,
    FRAME_HEARTBEAT,
    FRAME_METHOD,
)
from pamqp.frame import marshal
from pamqp.heartbeat import Heartbeat

METHOD_BYTES_MAX = 128 * 1024  # RabbitMQ's own limit on a frame
SIGN_OF_LIFE_S = 2.0

_FRAME_START = struct.Struct(">BHI")  # kind, channel, size of the payload; one more byte ends the frame
_HEADER_START = struct.Struct(">4xQ")  # class, weight, size of the body
_DELIVER = aiormq.spec.Basic.Deliver.index.to_bytes(4)  # then the consumer tag's length, and the tag
_DECLARED = aiormq.spec.Queue.DeclareOk.index.to_bytes(4)
_COUNTS = struct.Struct(">II")  # messages and consumers, which end that method


class Counts(NamedTuple):
    ready: int
    consumers: int
    at: float  # on the monotonic clock
    took_s: float  # since the request, or since the reply before it


class FrameFilter(asyncio.StreamReader):
    def __init__(self, on_copy: Callable[[bytes, int], None]) -> None:
        """`on_copy` is given the consumer tag and the size in bytes."""
        super().__init__()
        self.awaited_counts: dict[int, Callable[[int, int], None]] = {}  # by channel
        self._on_copy = on_copy
        self._socket: asyncio.BaseTransport | None = None
        self._shown_at = time.monotonic()
        self._unparsed = bytearray()
        self._skip_bytes = 0
        self._tag = b""

    def set_transport(self, transport: asyncio.BaseTransport) -> None:
        super().set_transport(transport)
        self._socket = transport

    def send(self, frame: bytes) -> None:
        """The library writes whole frames too, so the two never mix."""
        if self._socket and not self._socket.is_closing():
            cast(asyncio.WriteTransport, self._socket).write(frame)

    def feed_data(self, data: Iterable[SupportsIndex]) -> None:
        if self.exception():
            return
        self._unparsed.extend(data)
        while True:
            skipped = min(self._skip_bytes, len(self._unparsed))
            del self._unparsed[:skipped]
            self._skip_bytes -= skipped
            if len(self._unparsed) < _FRAME_START.size or not self._take_frame():
                return

    def _show_life(self) -> None:
        """A broker that has other things to send sends no heartbeats, and the library would hear nothing."""
        if (now := time.monotonic()) > self._shown_at + SIGN_OF_LIFE_S:
            self._shown_at = now
            super().feed_data(Heartbeat.marshal())

    def _take_frame(self) -> bool:
        """False if too little of the frame is here yet."""
        unparsed, payload_at = self._unparsed, _FRAME_START.size
        kind, channel, size = _FRAME_START.unpack_from(unparsed)
        end = payload_at + size + 1
        if kind == FRAME_HEADER:
            if len(unparsed) < payload_at + _HEADER_START.size:
                return False
            self._on_copy(self._tag, size + _HEADER_START.unpack_from(unparsed, payload_at)[0])
        elif kind in (FRAME_METHOD, FRAME_HEARTBEAT) and size <= METHOD_BYTES_MAX:
            if len(unparsed) < end:
                return False
            if unparsed.startswith(_DELIVER, payload_at, end - 1):
                length_at = payload_at + len(_DELIVER)
                self._tag = bytes(unparsed[length_at + 1 : length_at + 1 + unparsed[length_at]])
                self._show_life()
            elif channel in self.awaited_counts and unparsed.startswith(_DECLARED, payload_at, end - 1):
                self.awaited_counts[channel](*_COUNTS.unpack_from(unparsed, end - 1 - _COUNTS.size))
                self._show_life()
            else:
                super().feed_data(unparsed[:end])
        elif kind != FRAME_BODY:
            self.set_exception(aiormq.ProtocolSyntaxError())
            return False
        self._skip_bytes = end
        return True


_START = struct.Struct(">BHII2x")  # kind, channel, size of the payload, method, a reserved field
_PASSIVE_WITHOUT_ARGUMENTS = b"\x01\x00\x00\x00\x00"
_FIXED_BYTES = 12  # of the payload: all but the name itself


def passive_declare(channel_number: int, queue: str) -> bytes:
    """Raises `ValueError` for a name of more than 255 bytes."""
    name = queue.encode()
    start = _START.pack(
        FRAME_METHOD, channel_number, _FIXED_BYTES + len(name), aiormq.spec.Queue.Declare.index
    )
    return b"".join((start, bytes([len(name)]), name, _PASSIVE_WITHOUT_ARGUMENTS, FRAME_END_CHAR))


async def count(
    frames: FrameFilter, queues: Sequence[str], replies: list[Counts], channel: AbstractChannel
) -> None:
    """Fills `replies`, in order. It fails as the library's own request would, at the first that does."""
    assert isinstance(channel, aiormq.Channel)
    if channel.is_closed:
        raise aiormq.ChannelInvalidStateError

    def on_reply(ready: int, consumers: int) -> None:
        if not answered.done():
            now = time.monotonic()
            replies.append(Counts(ready, consumers, now, now - (replies[-1].at if replies else sent_at)))
            if len(replies) == len(queues):
                answered.set_result(None)

    frames.send(b"".join([passive_declare(channel.number, queue) for queue in queues]))
    # The library fails such a future when the broker closes the channel, which is how it refuses.
    answered: asyncio.Future[None] = channel.create_future()
    frames.awaited_counts[channel.number], sent_at = on_reply, time.monotonic()
    try:
        await answered
    except asyncio.CancelledError:
        if not channel.is_closed:  # A late reply would be taken for the next request's.
            frames.send(marshal(aiormq.spec.Channel.Close(200, "", 0, 0), channel.number))
        raise
    finally:
        del frames.awaited_counts[channel.number]


def relax_pamqp() -> None:
    """Makes it take what RabbitMQ takes. It has no setting for that, so this holds for every connection."""
    # RabbitMQ takes any text as a name. pamqp refuses most punctuation, and all that isn't ASCII.
    DOMAIN_REGEX.update(dict.fromkeys(("queue-name", "exchange-name"), re.compile(".*", re.DOTALL)))
    # The broker passes on properties that pamqp can't read, such as a binary id. Each would cut the
    # connection, and with it a subscription or all that is in hand. Each lambda gives a size and a value.
    _tolerate("shortstr", lambda data: (1 + data[0], data[1 : 1 + data[0]].decode(errors="backslashreplace")))
    _tolerate("table", lambda data: (4 + int.from_bytes(data[:4]), {}))
    _tolerate("timestamp", lambda data: (8, None))


def _tolerate(kind: str, instead: Callable[[bytes], tuple[int, Any]]) -> None:
    strict = decode.METHODS[kind]

    def tolerant(data: bytes) -> tuple[int, Any]:
        try:
            return strict(data)
        except (ValueError, OverflowError, RecursionError):
            return instead(data)

    decode.METHODS[kind] = tolerant
