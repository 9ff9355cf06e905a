"""Logs on standard error, one record a line."""

import logging
import sys
from datetime import UTC, datetime

import orjson

from jobtide.controller.log_writer import LogWriter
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
