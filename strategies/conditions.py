"""The conditions in a status."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from jobtide.pipeline.records.problem import Condition, Problem

_LAST_SECOND = 253_402_300_799  # of the year 9999; people write "never" as a duration that ends later


def condition(
    type: str,
    status: str,
    cause: Problem,
    now: float,
    written: dict[str, Any] | None,
    saved: Sequence[Condition],
) -> dict[str, str]:
    """It keeps its time from the status that this process last wrote, or else from the one that it found."""
    if written:
        earlier = [
            each["lastTransitionTime"]
            for each in written["conditions"]
            if each["type"] == type and each["status"] == status
        ]
    else:
        earlier = [each.since for each in saved if each.type == type and each.status == status]
    since = (earlier[0] if earlier else "") or timestamp(now)
    return {
        "type": type,
        "status": status,
        "reason": cause.reason,
        "message": cause.message,
        "lastTransitionTime": since,
    }


@lru_cache(4096)  # each status repeats most of the last one's times
def timestamp(time: float) -> str:
    return datetime.fromtimestamp(min(time, _LAST_SECOND), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
