"""An event log on disk: the named file is the newest part, then `NAME.1`, `NAME.2` and so on."""

import asyncio
import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import IO

from jobtide.pipeline.codec.log import could_begin_log
from jobtide.pipeline.records.problem import ProblemError

LOG_GONE = "LogGone"  # the reason when lines can't follow their snapshot any more


class LogFile:
    def __init__(self, path: Path, bytes_max: int, parts_kept: int) -> None:
        """Raises `ProblemError` if the file can't be written, or is something other than a log."""
        self.name = str(path)
        self._path, self._bytes_max, self._parts_kept = path, bytes_max, parts_kept
        self._held: IO[bytes] | None = None
        if path.is_fifo():
            raise ProblemError("NotALog", f"{path} is a pipe: name a file")
        try:
            head = os.pread(self._hold().fileno(), 100, 0) if path.is_file() or not path.exists() else b""
        except OSError as error:
            raise self._problem(error) from None
        if head.startswith(b"\n") or not could_begin_log(head):
            self.close()
            raise ProblemError("NotALog", f"{path} exists and is not a jobtide log: name another file")

    def _hold(self) -> IO[bytes]:
        """Lock the file that has the name now, since two writers would spoil each other's segments."""
        self.close()
        self._held = self._path.open("ab+")
        try:
            fcntl.flock(self._held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise ProblemError("LogInUse", f"another process is recording to {self.name}") from None
        return self._held

    def close(self) -> None:
        if self._held:
            self._held.close()

    async def write(self, lines: Sequence[bytes], *, starts_segment: bool) -> None:
        """All of them or none."""
        try:
            await asyncio.to_thread(self.append, lines, starts_segment=starts_segment)
        except OSError as error:
            raise self._problem(error) from None

    def append(self, lines: Sequence[bytes], *, starts_segment: bool) -> None:
        size = self._path.stat().st_size if self._path.exists() else 0
        if starts_segment and size >= self._bytes_max:
            self._rotate()
            size = 0
        if not size and not starts_segment and (self._path.is_file() or not self._path.exists()):
            raise ProblemError(LOG_GONE, f"{self.name} was moved or emptied")
        if starts_segment and not size:
            self._hold()
        data = b"\n".join(lines) + b"\n"
        try:
            # By name each time, so that the file can be moved or deleted meanwhile.
            with self._path.open("ab+") as file:
                # An earlier process may have died in the middle of a line.
                if size and starts_segment and os.pread(file.fileno(), 1, size - 1) != b"\n":
                    file.write(b"\n")
                file.write(data)
        except OSError:
            with suppress(OSError):
                os.truncate(self._path, size)
            raise

    def _rotate(self) -> None:
        parts = [self._path, *(Path(f"{self._path}.{number}") for number in range(1, self._parts_kept + 1))]
        parts[-1].unlink(missing_ok=True)
        for newer, older in reversed(list(pairwise(parts))):
            if newer.exists():
                newer.rename(older)

    def _problem(self, error: OSError) -> ProblemError:
        return ProblemError("LogUnwritable", f"{self.name}: {error.strerror or error}")
