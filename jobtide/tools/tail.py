"""Following a decision topic."""

import asyncio
import signal
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

import orjson

from jobtide.connectors.topics import Topic
from jobtide.controller.streams.outbox import Outage
from jobtide.errors import RunError
from jobtide.pipeline.codec.envelope import decode_decision, run_of
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.records.problem import ProblemError

_RUNS_MAX = 100
_MISSING_MAX = 10_000


class Sequences:
    """Tells repeats and gaps by sequence number. Kafka keeps order only within a subject."""

    def __init__(self) -> None:
        self._runs: OrderedDict[tuple[str, str], tuple[int, set[int], int]] = OrderedDict()

    def take(self, decision: Decision) -> bool:
        """Returns whether it is new."""
        key, number = (run_of(decision), decision.mode), decision.sequence
        highest, missing, first = self._runs.pop(key, (number - 1, set(), number))
        is_new = number > highest or number in missing or number < first or decision.mode == "replay"
        missing.discard(number)
        if len(missing) < _MISSING_MAX:
            missing.update(range(max(highest + 1, number - _MISSING_MAX), number))
        self._runs[key] = (max(highest, number), missing, first)
        if len(self._runs) > _RUNS_MAX:
            self._runs.popitem(last=False)
        return is_new

    @property
    def missing(self) -> int:
        return sum(len(missing) for _, missing, _ in self._runs.values())


async def follow_until_stopped(
    topic: Topic, show: Callable[[Decision], None], note: Callable[[str], None]
) -> None:
    following = asyncio.create_task(_follow(topic, show, note))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, following.cancel)
    with suppress(asyncio.CancelledError):
        await following


async def _follow(topic: Topic, show: Callable[[Decision], None], note: Callable[[str], None]) -> None:
    """For ever, once the first subscription has worked."""
    outage, sequences, subscribed = Outage(f"Listening to {topic.name}"), Sequences(), False
    try:
        while True:
            try:
                async with topic.subscription() as bodies:
                    outage.end()
                    if not subscribed:
                        note(f"following {topic.name}")
                    subscribed = True
                    async for body in bodies:
                        try:
                            decision = decode_decision(orjson.loads(body))
                        except ValueError:
                            continue
                        if sequences.take(decision):
                            show(decision)
            except ProblemError as error:
                if not subscribed:
                    raise RunError(error.problem.message) from None
                await outage.pause(error.problem)
    finally:
        if sequences.missing:
            note(f"{sequences.missing} decisions never came")
        await topic.aclose()
