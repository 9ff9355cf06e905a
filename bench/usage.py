"""What a process uses, read from Linux so that looking costs it nothing."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    cpu_s: float
    rss_mib: float
    sockets: int


def usage_of(pid: int) -> Usage:
    folder = Path("/proc", str(pid))
    fields = (folder / "stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks, pages = int(fields[11]), int(fields[12]), int(fields[21])
    sockets = 0
    for descriptor in (folder / "fd").iterdir():
        with suppress(FileNotFoundError):  # closed meanwhile
            sockets += descriptor.readlink().name.startswith("socket:")
    cpu_s = (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")
    return Usage(cpu_s, pages * os.sysconf("SC_PAGE_SIZE") / 2**20, sockets)
