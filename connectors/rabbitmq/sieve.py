"""Takes the taps' copies and the queues' counts out of the byte stream before the AMQP library sees them.

The library would gather each body in memory and decode each message's properties, and it drops the whole
connection over one that it can't decode, such as a binary correlation id. Here a copy is counted and skipped.
"""

import asyncio
import struct
import time
from collections.abc import Callable, Iterable
from typing import SupportsIndex, cast

import aiormq
from pamqp.constants import FRAME_BODY, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD
from pamqp.heartbeat import Heartbeat

METHOD_BYTES_MAX = 128 * 1024  # RabbitMQ's own limit on a frame
SIGN_OF_LIFE_S = 2.0

_FRAME_START = struct.Struct(">BHI")  # kind, channel, size of the payload; one more byte ends the frame
_HEADER_START = struct.Struct(">4xQ")  # class, weight, size of the body
_DELIVER = aiormq.spec.Basic.Deliver.index.to_bytes(4)  # then the consumer tag's length, and the tag
_DECLARED = aiormq.spec.Queue.DeclareOk.index.to_bytes(4)
_COUNTS = struct.Struct(">II")  # messages and consumers, which end that method


class Sieve(asyncio.StreamReader):
    def __init__(self, on_copy: Callable[[bytes, int], None]) -> None:
        """`on_copy` is given the consumer tag and the size in bytes."""
        super().__init__()
        self.awaited_counts: dict[int, asyncio.Future[tuple[int, int]]] = {}  # by channel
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
            if len(self._unparsed) < _FRAME_START.size or not self._sift_frame():
                return

    def _show_life(self) -> None:
        """A broker that has other things to send sends no heartbeats, and the library would hear nothing."""
        if (now := time.monotonic()) > self._shown_at + SIGN_OF_LIFE_S:
            self._shown_at = now
            super().feed_data(Heartbeat.marshal())

    def _sift_frame(self) -> bool:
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
                if not (reply := self.awaited_counts[channel]).done():
                    reply.set_result(_COUNTS.unpack_from(unparsed, end - 1 - _COUNTS.size))
                self._show_life()
            else:
                super().feed_data(unparsed[:end])
        elif kind != FRAME_BODY:
            self.set_exception(aiormq.ProtocolSyntaxError())
            return False
        self._skip_bytes = end
        return True
