"""The passive declare, sent and read past the AMQP library.

It is nearly all that is ever asked of a broker, and it stands between a bell and its Job. The library passes
each request through four tasks and three queues, which costs several times as much as the rest of a reading.
"""

import asyncio
import struct

import aiormq
from aiormq.abc import AbstractChannel
from pamqp.constants import FRAME_END_CHAR, FRAME_METHOD
from pamqp.frame import marshal

from jobtide.connectors.rabbitmq.sieve import Sieve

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


async def count(sieve: Sieve, channel: AbstractChannel, queue: str) -> tuple[int, int]:
    """Ready messages and consumers. It fails as the library's own request would."""
    assert isinstance(channel, aiormq.Channel)
    if channel.is_closed:
        raise aiormq.ChannelInvalidStateError
    sieve.send(passive_declare(channel.number, queue))
    # The library fails such a future when the broker closes the channel, which is how it refuses.
    reply: asyncio.Future[tuple[int, int]] = channel.create_future()
    sieve.awaited_counts[channel.number] = reply
    try:
        return await reply
    except asyncio.CancelledError:
        if not channel.is_closed:  # A late reply would be taken for the next request's.
            sieve.send(marshal(aiormq.spec.Channel.Close(200, "", 0, 0), channel.number))
        raise
    finally:
        del sieve.awaited_counts[channel.number]
