"""Logs on standard error, one record a line. A thread writes them, so a reader who stops holds up nothing."""

import logging
import os
import queue
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime

import orjson

from jobtide.views.terminal.text import printable


def configure_logging(level: str, style: str) -> None:
    handler = LogWriter(sys.stderr.fileno())
    handler.setFormatter(_Json() if style == "json" else _Text())
    # Libraries stay at warnings: below that they print frames and headers, which hold credentials.
    logging.basicConfig(
        level=max(logging.getLevelNamesMapping()[level.upper()], logging.WARNING), handlers=[handler]
    )
    logging.getLogger("jobtide").setLevel(level.upper())
    logging.captureWarnings(True)


class _Json(logging.Formatter):
    def entry(self, record: logging.LogRecord) -> dict[str, object]:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return entry

    def format(self, record: logging.LogRecord) -> str:
        return orjson.dumps(self.entry(record), default=str).decode()


class _Text(_Json):
    def format(self, record: logging.LogRecord) -> str:
        entry = self.entry(record)
        mode = f"({entry['mode']})" if entry.get("mode", "live") != "live" else ""
        about = f"{entry['namespace']}/{entry['scaledJob']}" if "scaledJob" in entry else entry.get("policy")
        parts = (entry["time"], f"{entry['level']:<7}", mode, about, entry["message"])
        line = "  ".join(printable(part) for part in parts if part)
        return f"{line}\n{entry['exception']}" if "exception" in entry else line


BYTES_MAX = 4 * 2**20  # that wait; past this, new lines are dropped and counted
_CLOSING_S = 2.0


class LogWriter(logging.Handler):
    """Writes to the descriptor itself: a thread that is stuck in `sys.stderr` would keep its lock at exit."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._queued_bytes = self._written_bytes = 0  # each has one writer, so they need no lock
        self._dropped = 0
        self._thread = threading.Thread(target=self._write_all, name="log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._queued_bytes - self._written_bytes > BYTES_MAX:
            self._dropped += 1
            return
        self._report_dropped()
        try:
            self._put(record)
        except Exception:  # as in the standard handlers: a bad record must not fail its caller
            self.handleError(record)

    def close(self) -> None:
        """`logging` calls this at exit."""
        self._report_dropped()
        self._lines.put(b"")
        self._thread.join(_CLOSING_S)
        super().close()

    def _report_dropped(self) -> None:
        if count := self._dropped:
            self._dropped = 0
            message = "%d log lines were dropped, since standard error wasn't being read"
            self._put(logging.LogRecord("jobtide", logging.WARNING, "", 0, message, (count,), None))

    def _put(self, record: logging.LogRecord) -> None:
        line = f"{self.format(record)}\n".encode(errors="backslashreplace")
        self._queued_bytes += len(line)
        self._lines.put(line)

    def _write_all(self) -> None:
        while line := self._lines.get():
            rest = line
            with suppress(OSError):  # a closed pipe or a full disk leaves nowhere to say so
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            self._written_bytes += len(line)
