"""What the world is told."""

from dataclasses import dataclass
from typing import Any, Literal

Mode = Literal["live", "dry-run", "shadow", "replay"]


@dataclass(frozen=True, slots=True)
class Decision:
    """`data` is plain JSON.

    For `jobs.create`, `jobs.delete`, `jobs.held` and `command.failed` it has `namespace`, `scaledJob`,
    `reason` (a CamelCase code) and `message` (a sentence); all but `jobs.held` list their `jobs`.
    Those about a node have `node` and `policy` instead, and the `node.*` ones list `pods`.
    """

    id: str
    sequence: int
    time: float
    mode: Mode
    type: str
    subject: str  # namespace/name, or a node's name
    data: dict[str, Any]
