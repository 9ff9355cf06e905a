"""An event log on a Kafka topic: a line a record, keyed by its process so that each run stays in order."""

from collections.abc import Sequence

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
