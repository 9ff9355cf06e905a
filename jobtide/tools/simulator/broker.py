"""A queue, and a monitor that tells the engine only what a real broker would: counts, never who took what."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from jobtide.connectors.queues import Reporter
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem
from jobtide.tools.simulator.agenda import Agenda

# The paces of the RabbitMQ connector: idle, and while Jobs are about to take messages.
_PROBE_S = (0.1, 0.01)
_TAPPED_PROBE_S = (1.0, 0.025)
_BELL_S = 0.002
ROUND_TRIP_S = 0.0005


@dataclass(slots=True)
class Message:
    published_at: float
    work_s: float | None = None  # instead of the worker model's
    poison: bool = False
    key: str = ""  # for `dispatch.orderBy`
    id: str = ""  # once dispatch has taken it
    taken_at: float | None = None  # by a worker, for the first time
    done: bool = False


class Queue:
    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self.ready: deque[Message] = deque()
        self.arrivals = 0
        self.unacked = self.consumers = 0
        self.takers: dict[str, Callable[[], None]] = {}  # idle workers, each told when a message comes
        self.outage: Problem | None = None  # for jobtide alone
        self.halted = False  # it hands out nothing, and answers nobody
        self.on_change: Callable[[bool], None] = lambda bell: None

    def publish(self, message: Message) -> None:
        self.arrivals += 1
        self.ready.append(message)
        self._offer(bell=True)

    def ack(self, messages: list[Message]) -> None:
        self.unacked -= len(messages)

    def requeue(self, messages: list[Message]) -> None:
        self.unacked -= len(messages)
        self.ready.extendleft(reversed(messages))
        self._offer(bell=False)

    def _offer(self, *, bell: bool) -> None:
        for _ in range(0 if self.halted else min(len(self.ready), len(self.takers))):
            self.takers.pop(next(iter(self.takers)))()
        self.on_change(bell)

    def hand_out(self, most: int) -> list[Message]:
        messages = [self.ready.popleft() for _ in range(0 if self.halted else min(most, len(self.ready)))]
        self.unacked += len(messages)
        self.on_change(False)
        return messages

    def take(self, most: int) -> list[Message]:
        messages = self.hand_out(most)
        for message in messages:
            if message.taken_at is None:
                message.taken_at = self._agenda.now
        return messages

    def subscribe(self, step: int) -> None:
        self.consumers += step
        self.on_change(False)

    def set_halted(self, halted: bool) -> None:
        self.halted = halted
        self._offer(bell=False)

    def set_outage(self, problem: Problem | None) -> None:
        self.outage = problem
        self.on_change(False)


class QueueMonitor:
    """Probes that would find no change are skipped, so a quiet hour costs nothing to simulate."""

    def __init__(self, agenda: Agenda, queue: Queue, reporter: Reporter, *, tap: bool) -> None:
        self._agenda, self._queue, self._reporter, self._tap = agenda, queue, reporter, tap
        self._pace_s = (_TAPPED_PROBE_S if tap else _PROBE_S)[False]
        self._probed_at = agenda.now
        self._due_at: float | None = None
        self._counts: tuple[int, int, int | None] | None = None
        self._asked = self._closed = self._failing = False
        queue.on_change = self._changed
        self._probe_in(ROUND_TRIP_S)

    def measure(self, *, closely: bool) -> None:
        self._asked = True
        self._pace_s = (_TAPPED_PROBE_S if self._tap else _PROBE_S)[closely]
        self._probe_in(ROUND_TRIP_S)

    def close(self) -> None:
        self._closed = True

    def _read(self, asked_at: float, gap_s: float | None) -> Reading:
        queue = self._queue
        return Reading(
            asked_at, len(queue.ready), queue.consumers, queue.arrivals if self._tap else None, gap_s
        )

    def _changed(self, bell: bool) -> None:
        next_probe_s = self._pace_s - (self._agenda.now - self._probed_at) % self._pace_s
        self._probe_in(min(next_probe_s, _BELL_S) if bell and self._tap else next_probe_s)

    def _probe_in(self, delay_s: float) -> None:
        due_at = round(self._agenda.now + max(delay_s, 1e-5), 6)
        if self._due_at is None or due_at < self._due_at:
            self._due_at = due_at
            self._agenda.at(due_at, self._probe)

    def _probe(self) -> None:
        now, queue = self._agenda.now, self._queue
        if self._closed or self._due_at != now:
            return
        gap_s = None if self._counts is None else round(min(now - self._probed_at, self._pace_s), 6)
        self._due_at, self._probed_at = None, now
        if queue.outage:
            self._counts, failing, self._failing = None, self._failing, True
            if not failing:
                self._reporter.failed(queue.outage)
            return
        if queue.halted:
            return
        reading = self._read(now, gap_s)
        counts = (reading.ready, reading.consumers, reading.arrivals)
        if self._asked or counts != self._counts:
            self._asked, self._failing, self._counts = False, False, counts
            self._reporter.read(reading)
