"""An event log on a Kafka topic: a line a record, keyed by its process so that each run stays in order."""

from collections.abc import Sequence

import orjson

from jobtide.connectors.topics import Letter, Topic

_BATCH_MAX = 500


class KafkaLog:
    def __init__(self, topic: Topic, run: str) -> None:
        self.name = topic.name
        self._topic, self._run = topic, run

    async def write(self, lines: Sequence[bytes], *, starts_segment: bool) -> None:
        for offset in range(0, len(lines), _BATCH_MAX):
            await self._topic.publish(
                [Letter(line, "", self._run, "") for line in lines[offset:][:_BATCH_MAX]]
            )


async def read_kafka_log(url: str) -> list[bytes]:
    """Each run from its oldest snapshot that retention has left, the oldest run first."""
    from jobtide.connectors.kafka.topic import KafkaTopic
    from jobtide.pipeline.codec.envelope import TYPE_PREFIX
    from jobtide.pipeline.codec.log import START

    topic = KafkaTopic.from_url(url)
    runs: dict[bytes | None, dict[bytes, None]] = {}
    try:
        async for key, line in topic.read_all():
            if key in runs or f'"type":"{TYPE_PREFIX}{START}"'.encode() in line[:200]:
                # No two lines of a run are alike, so an equal one is a batch that was sent again.
                runs.setdefault(key, {})[line] = None
    finally:
        await topic.aclose()
    ordered = sorted(runs.values(), key=lambda lines: orjson.loads(next(iter(lines)))["time"])
    return [line for lines in ordered for line in lines]
