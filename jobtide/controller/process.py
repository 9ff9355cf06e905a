"""What the long-running commands share."""

import asyncio
import ctypes
import signal

TRIM_INTERVAL_S = 30.0


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def keep_heap_trimmed() -> None:
    """Gives freed memory back to the system.

    asyncio reads a socket into a new 256 KiB block each time. Small blocks that stay end up between those,
    and glibc by itself only gives back the heap's end, so a busy process would grow with memory that is free.
    """
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it
    while trim:
        await asyncio.sleep(TRIM_INTERVAL_S)
        trim(ctypes.c_size_t(0))
