"""Servers that answer with junk, with too much, without end or not at all."""

import asyncio
from contextlib import asynccontextmanager, suppress

from tests.servers.ports import LOOPBACK

FLOOD_BYTES_MAX = 2**26  # a client that reads this much has no bound


@asynccontextmanager
async def liar(opening: bytes, then: bytes = b"", *, speaks_first: bool = False):
    """Gives the address of one that says `opening`, and `then` again and again."""
    tasks, floods = set(), []

    async def answer(reader, writer):
        tasks.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            if not speaks_first:
                await reader.read(1)
            writer.write(opening)
            sent_bytes = 0
            while then and sent_bytes < FLOOD_BYTES_MAX:
                writer.write(chunk := then * (2**16 // len(then)))
                sent_bytes += len(chunk)
                await writer.drain()
                await asyncio.sleep(0)
            floods.append(sent_bytes)
            await reader.read()
        writer.transport.abort()

    async with await asyncio.start_server(answer, LOOPBACK, 0) as server:
        try:
            yield f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks)
    assert not any(floods), "a reply without end was read on and on"
