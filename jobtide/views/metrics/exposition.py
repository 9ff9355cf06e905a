"""Writing a scrape's answer without holding up the event loop."""

import asyncio
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector


@dataclass(frozen=True, slots=True)
class _Piece(Collector):
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


async def render(registry: CollectorRegistry) -> bytes:
    """A collector may give a large family in pieces, one after the other. Events are served between them."""
    parts, previous = [], ""
    for family in registry.collect():
        text = generate_latest(_Piece(family))
        parts.append(text.split(b"\n", 2)[2] if family.name == previous else text)  # HELP and TYPE once
        previous = family.name
        await asyncio.sleep(0)
    return b"".join(parts)
