"""What the stand-in kubelet saw of each pod."""

from dataclasses import dataclass
from typing import Any, Literal

import orjson

# "idle" is a worker that ran out of patience: it exits 0 with no message.
Outcome = Literal["succeeded", "idle", "failed", "killed"]


@dataclass
class PodRecord:
    """Times are from time.time(). None means that it hasn't happened."""

    pod: str
    job: str | None
    image: str
    queue: str | None
    bound_at: float
    started_at: float | None = None
    took_at: float | None = None
    body: bytes | None = None
    redelivered: bool = False
    ended_at: float | None = None
    outcome: Outcome | None = None

    @property
    def message(self) -> dict[str, Any] | None:
        return None if self.body is None else orjson.loads(self.body)

    @property
    def wait(self) -> float | None:
        """Seconds from publish to take, for a message that `Queues` published."""
        return None if self.message is None else self.took_at - self.message["published_at"]
