import asyncio
import os
import platform

import pytest

from bench.usage import usage_of
from jobtide.controller import process
from tests.servers.waiting import eventually

KIB = 1024


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs Linux with glibc")
async def test_free_memory_between_blocks_in_use_is_given_back(monkeypatch):
    monkeypatch.setattr(process, "TRIM_INTERVAL_S", 0.01)
    blocks = [b"x" * (64 * KIB) for _ in range(1600)]
    del blocks[::2]  # 50 MiB
    before = usage_of(os.getpid()).rss_mib
    trimming = asyncio.create_task(process.keep_heap_trimmed())
    try:
        await eventually(lambda: usage_of(os.getpid()).rss_mib < before - 30)
    finally:
        trimming.cancel()
