"""Publishing that never holds anything up, and tries again after a failure."""

import asyncio
import logging
import math
import time
from collections import OrderedDict
from itertools import islice

from jobtide.connectors.rates import doubling
from jobtide.connectors.topics import Letter, LettersRefusedError, Topic
from jobtide.errors import RunError
from jobtide.pipeline.codec.envelope import encode_decision, routing_key
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.records.problem import Problem, ProblemError

_LONGEST_PAUSE_S = 2.0
LETTERS_MAX = 10_000
BYTES_MAX = 16 * 2**20
BATCH_MAX = 200
_DELAY_S = 0.005  # lets the creates that a decision tells of leave first
_REFUSAL_LOG_INTERVAL_S = 60.0

log = logging.getLogger("jobtide")


class Outage:
    """Pauses between attempts, and logs each outage once."""

    def __init__(self, activity: str) -> None:
        self.problem: Problem | None = None
        self._activity = activity
        self._pauses_s = doubling(max_s=_LONGEST_PAUSE_S)

    async def pause(self, problem: Problem) -> None:
        if self.problem is None or problem.reason != self.problem.reason:
            log.warning("%s fails, and is tried again: %s", self._activity, problem.message)
        self.problem = problem
        await asyncio.sleep(next(self._pauses_s))

    def end(self) -> None:
        if self.problem:
            log.info("%s works again", self._activity)
            self.problem, self._pauses_s = None, doubling(max_s=_LONGEST_PAUSE_S)


def decision_letter(decision: Decision) -> Letter:
    key = routing_key(decision.type, decision.subject)
    return Letter(encode_decision(decision), decision.id, decision.subject, key)


class Outbox:
    """Sends in order, and at least once. When it is full, the oldest letter is dropped."""

    def __init__(self, topic: Topic) -> None:
        self.topic = topic
        self.outage = Outage(f"Publishing to {topic.name}")
        self.published = self.dropped = 0
        self._letters: OrderedDict[str, Letter] = OrderedDict()
        self._bytes = 0
        self._refusal_logged_at = -math.inf
        self._filled, self._emptied = asyncio.Event(), asyncio.Event()
        self._emptied.set()

    def __len__(self) -> int:
        return len(self._letters)

    def put(self, letter: Letter, slot: str = "") -> None:
        """It replaces a letter that still waits in the same `slot`."""
        slot = slot or letter.id
        self._remove(slot)
        self._letters[slot] = letter
        self._bytes += len(letter.body)
        while len(self._letters) > LETTERS_MAX or self._bytes > BYTES_MAX:
            self._remove(next(iter(self._letters)))
            self.dropped += 1
        self._filled.set()
        self._emptied.clear()

    async def run(self) -> None:
        while await self._filled.wait():
            await asyncio.sleep(_DELAY_S)
            while batch := dict(islice(self._letters.items(), BATCH_MAX)):
                try:
                    await self.topic.publish(list(batch.values()))
                    self.published += len(batch)
                except LettersRefusedError as refusal:
                    self.published += len(batch) - refusal.count
                    self._give_up(refusal.count, refusal.problem)
                except ProblemError as error:
                    await self.outage.pause(error.problem)
                    continue
                self.outage.end()
                for slot, letter in batch.items():
                    if self._letters.get(slot) is letter:
                        self._remove(slot)
            self._filled.clear()
            self._emptied.set()

    async def flush(self) -> None:
        await self._emptied.wait()

    def _give_up(self, count: int, problem: Problem) -> None:
        """The other subscribers have these. Sending them again would repeat them and hold up the rest."""
        self.dropped += count
        if time.monotonic() > self._refusal_logged_at + _REFUSAL_LOG_INTERVAL_S:
            self._refusal_logged_at = time.monotonic()
            log.warning("%s, so that subscriber has a gap", problem.message)

    def _remove(self, slot: str) -> None:
        if letter := self._letters.pop(slot, None):
            self._bytes -= len(letter.body)


async def publish_all(topic: Topic, letters: list[Letter]) -> None:
    """For a command that can wait: drops nothing, and gives up at the first failure."""
    try:
        for offset in range(0, len(letters), BATCH_MAX):
            await topic.publish(letters[offset : offset + BATCH_MAX])
    except ProblemError as error:
        raise RunError(error.problem.message) from None
    finally:
        await topic.aclose()
