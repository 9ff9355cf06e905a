"""The part that all our CloudEvents share."""

from datetime import UTC, datetime
from typing import Any

import orjson

TYPE_PREFIX = "dev.jobtide."


def encode(type: str, id: str, source: str, time: float, data: object, **attributes: Any) -> bytes:
    return orjson.dumps(
        {
            "specversion": "1.0",
            "id": id,
            "source": source,
            "type": TYPE_PREFIX + type,
            "time": format_time(time),
            **attributes,
            "data": data,
        }
    )


def source_of(run: str) -> str:
    return f"/jobtide/{run}"


def format_time(time: float) -> str:
    """Exact for a time in whole microseconds, which is all that clocks here give."""
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_time(text: str) -> float:
    return seconds(datetime.fromisoformat(text))


def seconds(moment: datetime) -> float:
    """A time with no zone is in UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
