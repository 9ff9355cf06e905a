"""Other ways to read a queue than the simulator's own."""

from collections import deque
from dataclasses import replace

from jobtide.pipeline.events.queues import Partitions, Reading
from jobtide.pipeline.events.reports import DepthReported
from jobtide.tools.simulator.broker import Queue, QueueMonitor

PARTITIONS = 4


class Sampler:
    """A depth in an event every 2 s."""

    period_s = 2

    def __init__(self, agenda, queue, reporter, tap):
        self._agenda, self._queue, self._reporter, self._tap = agenda, queue, reporter, tap
        self._closed = False
        agenda.after(0.1, self._tick)

    def _tick(self):
        if not self._closed:
            self._agenda.after(self.period_s, self._tick)
            self._sample(self._agenda.now, self._queue)

    def _sample(self, now, queue):
        if not queue.halted and not queue.outage:
            published = queue.arrivals if self._tap else None
            self._reporter.emit(
                DepthReported(now, now, "default", "work", len(queue.ready), published=published)
            )

    def measure(self, *, closely):
        pass

    def close(self):
        self._closed = True


class StaleSampler(Sampler):
    """Counts that are one period old when they come, as from RabbitMQ's management API."""

    period_s = 5
    _last = _gap_s = None

    def _sample(self, now, queue):
        if queue.outage:
            self._reporter.failed(queue.outage)
            self._last = self._gap_s = None
        elif not queue.halted:
            if self._last:
                self._reporter.read(replace(self._last, gap_s=self._gap_s))
                self._gap_s = self.period_s
            self._last = Reading(now, len(queue.ready), unacked=queue.unacked, stale=True)


class Topic(Queue):
    """Only the oldest message of each partition can be taken, and it is lag until it is committed."""

    def __init__(self, agenda, random):
        super().__init__(agenda)
        self.partitions, self._random = [deque() for _ in range(PARTITIONS)], random

    def publish(self, message):
        partition = self._random.choice(self.partitions)
        partition.append(message)
        if len(partition) == 1:
            super().publish(message)
        else:
            self.arrivals += 1
            self.on_change(True)

    def ack(self, messages):
        super().ack(messages)
        for partition in self.partitions:
            if partition and any(partition[0] is each for each in messages):
                partition.popleft()
                if partition:
                    self.ready.append(partition[0])
        self._agenda.after(0, lambda: self._offer(bell=False))


class LagMonitor(QueueMonitor):
    def _read(self, asked_at, gap_s):
        lags = [len(each) for each in self._queue.partitions]
        partitions = Partitions(sum(map(bool, lags)), PARTITIONS)
        return Reading(asked_at, sum(lags), 0, self._queue.arrivals, gap_s, partitions)
