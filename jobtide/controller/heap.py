"""Giving freed memory back to the system.

asyncio reads a socket into a new 256 KiB block each time. Small blocks that stay end up between those, and
glibc by itself only gives back the heap's end, so a busy process would grow with memory that is free.
"""

import asyncio
import ctypes

INTERVAL_S = 30.0


async def keep_heap_trimmed() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it
    while trim:
        await asyncio.sleep(INTERVAL_S)
        trim(ctypes.c_size_t(0))
