"""Takes the taps' copies out of the byte stream before the AMQP library sees them.

The library would gather each body in memory and decode each message's properties, and it drops the whole
connection over one that it can't decode, such as a binary correlation id. Here a copy is counted and skipped.
"""

import asyncio
import struct
from collections.abc import Callable, Iterable
from typing import SupportsIndex

import aiormq
from pamqp.constants import FRAME_BODY, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD

METHOD_BYTES_MAX = 128 * 1024  # RabbitMQ's own limit on a frame

_FRAME_START = struct.Struct(">BxxI")  # kind, channel, size of the payload; one more byte ends the frame
_HEADER_START = struct.Struct(">4xQ")  # class, weight, size of the body
_DELIVER = aiormq.spec.Basic.Deliver.index.to_bytes(4)  # then the consumer tag's length, and the tag


class Sieve(asyncio.StreamReader):
    def __init__(self, on_copy: Callable[[bytes, int], None]) -> None:
        """`on_copy` is given the consumer tag and the size in bytes."""
        super().__init__()
        self._on_copy = on_copy
        self._unparsed = bytearray()
        self._skip_bytes = 0
        self._tag = b""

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

    def _sift_frame(self) -> bool:
        """False if too little of the frame is here yet."""
        unparsed, payload_at = self._unparsed, _FRAME_START.size
        kind, size = _FRAME_START.unpack_from(unparsed)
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
            else:
                super().feed_data(unparsed[:end])
        elif kind != FRAME_BODY:
            self.set_exception(aiormq.ProtocolSyntaxError())
            return False
        self._skip_bytes = end
        return True
