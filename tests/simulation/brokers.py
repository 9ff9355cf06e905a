"""Other ways to read a queue than the simulator's own, and dispatch."""

from collections import deque
from dataclasses import replace
from itertools import count

from jobtide.connectors.kubernetes.outcomes import DONE, Outcome
from jobtide.pipeline.commands import CheckPayload, DispatchMessage, ReleaseJob, SettleMessage, TakeMessages
from jobtide.pipeline.events.queues import MessagesTaken, Partitions, Reading, TakenMessage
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

    def _store(self, message):
        partition = self._random.choice(self.partitions)
        partition.append(message)
        super()._store(message) if len(partition) == 1 else self.on_change(True)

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


class Dispatcher:
    """Gives each Job a queue of its own, with its payload on it."""

    def __init__(self, world, workload):
        self._world, self._queue, self._cluster = world, workload.queue(), workload.cluster
        self._tickets, self._keys = count(1), {}
        self._held, self.payloads = {}, {}  # by ticket, and by Job
        self._execute, self._cluster.execute = self._cluster.execute, self.execute
        self._create, self._cluster.create = self._cluster.create, self.create
        workload.autopilot.queue_for = lambda slot: self.payloads[slot.job.record.uid][0]

    def drop_all(self):
        """The connection has gone."""
        held, self._held = list(self._held.values()), {}
        self._queue.requeue(held)

    def create(self, job):
        return self._create(replace(job, dispatched_by=self._cluster.scaled_job.name, holds_payload=True))

    def execute(self, command):
        queue, cluster, controller = self._queue, self._cluster, self._world.controller
        match command:
            case TakeMessages() if queue.halted or queue.outage or controller.stopped:
                return Outcome("unknown", "BrokerUnreachable", "no reply")
            case TakeMessages():
                taken = tuple(map(self._hold, queue.take(command.count)))
                controller.emit(MessagesTaken(self._world.agenda.now, command.scaled_job, taken))
            case DispatchMessage() | SettleMessage() if command.ticket not in self._held:
                return Outcome("refused", "Gone")
            case DispatchMessage():
                return self._dispatch(command)
            case SettleMessage(how="requeue"):
                queue.requeue([self._held.pop(command.ticket)])
            case SettleMessage():
                self._held.pop(command.ticket).done |= command.how == "dead-letter"
            case ReleaseJob() if (
                job := cluster.jobs.get(command.job.name)
            ) and job.record.uid == command.job.uid:
                cluster.change_job(job, holds_payload=False)
                if job.record.ended != "Complete":
                    self.payloads[job.record.uid][1].done = True  # as a dead letter
                    cluster.delete_job(job)
            case ReleaseJob() | CheckPayload():
                pass
            case _:
                return self._execute(command)
        return DONE

    def _hold(self, message):
        ticket, again = next(self._tickets), id(message) in self._keys
        self._held[ticket] = message
        return TakenMessage(ticket, self._keys.setdefault(id(message), f"m{ticket}"), again=again)

    def _dispatch(self, command):
        if command.name not in self._cluster.jobs and not command.create:
            return Outcome("refused", "Leaving")
        self._execute(command)
        message, uid = self._held.pop(command.ticket), self._cluster.jobs[command.name].record.uid
        if uid not in self.payloads:
            self.payloads[uid] = (Queue(self._world.agenda), message)
            self.payloads[uid][0].publish(message)
        return DONE
