"""Dispatch, between a simulated queue and cluster. A Job's Secret is a queue of its own, of one message."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import count, takewhile

from jobtide.connectors.kubernetes.errors import DONE, Outcome
from jobtide.pipeline.commands import (
    CheckPayload,
    DispatchCommand,
    DispatchMessage,
    ForwardPayload,
    ParkMessage,
    ReleaseJob,
    SettleMessage,
    TakeMessages,
    Target,
    parked_secret,
)
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.queues import MessagesTaken, ParkedFound, ParkedMessage, TakenMessage
from jobtide.pipeline.records.workload import JobRecord
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.broker import Message, Queue
from jobtide.tools.simulator.cluster import ENDED, Cluster, PodSlot

_LEAVING = Outcome("refused", "Leaving")


class Dispatcher:
    def __init__(self, agenda: Agenda, queue: Queue, cluster: Cluster) -> None:
        self._agenda, self._queue, self._cluster = agenda, queue, cluster
        self._tickets = count(1)
        self.in_hand: dict[int, Message] = {}
        self._volumes: dict[str, Queue] = defaultdict(lambda: Queue(agenda))  # by the Job's UID
        self._parked: dict[str, ParkedMessage] = {}
        self.secrets: dict[str, Message] = {}  # those that are held
        self.dead_letters: list[Message] = []

    def volume_of(self, slot: PodSlot) -> Queue:
        return self._volumes[slot.job.record.uid]

    def disconnect(self) -> None:
        in_hand, self.in_hand = list(self.in_hand.values()), {}
        if in_hand:
            self._requeue(in_hand)

    def _requeue(self, messages: list[Message]) -> None:
        """Each gets its old place."""
        ready = self._queue.ready
        returned = [ready.popleft() for _ in list(takewhile(lambda each: each.id, ready))]
        self._queue.unacked += len(returned)
        self._queue.requeue(sorted((*returned, *messages), key=lambda each: int(each.id[1:])))

    def execute(self, command: DispatchCommand, emit: Callable[[Event], None] | None) -> Outcome:
        """`emit` is None where the process that asked has died."""
        now, queue = self._agenda.now, self._queue
        match command:
            case TakeMessages():
                if queue.halted or queue.outage or emit is None:
                    return Outcome("unknown", "BrokerUnreachable", "no reply")
                taken = tuple(map(self._hold, queue.hand_out(command.count)))
                emit(MessagesTaken(now, command.scaled_job, taken))
            case DispatchMessage() | ParkMessage() | SettleMessage():
                return self._see_through(command)
            case ForwardPayload():
                if (message := self.secrets.get(command.secret)) is None:
                    job = self._cluster.jobs.get(command.job.name)
                    is_filled = job and job.record.payload in self.secrets
                    return Outcome("done", "Duplicate") if is_filled else Outcome("refused", "PayloadMissing")
                if (outcome := self._fill(command, command.job, message)).result == "done":
                    del self.secrets[command.secret]
                return outcome
            case CheckPayload() if command.line and emit:
                names = (
                    name for name in self._parked if name.startswith(command.line) and name in self.secrets
                )
                behind = tuple(each for name in names if (each := self._parked[name]).place > command.place)
                emit(ParkedFound(now, command.scaled_job, command.line, behind))
            case ReleaseJob():
                return self._release(command)
        return DONE

    def _hold(self, message: Message) -> TakenMessage:
        ticket, again = next(self._tickets), bool(message.id)
        self.in_hand[ticket], message.id = message, message.id or f"m{ticket}"
        order = message.key if self._cluster.scaled_job.rules.is_ordered else ""
        return TakenMessage(ticket, message.id, again=again, order=order, published_at=message.published_at)

    def _see_through(self, command: DispatchMessage | ParkMessage | SettleMessage) -> Outcome:
        if (message := self.in_hand.get(command.ticket)) is None:
            return Outcome("done", "NotAcked")  # its connection has gone, or the last reply was lost
        outcome = DONE
        if isinstance(command, DispatchMessage):
            outcome = self._fill(command, command.job, message)
        elif isinstance(command, ParkMessage):
            name = parked_secret(command.line, command.message.place)
            if self._parked.setdefault(name, command.message).key != message.id:
                return Outcome("refused", "Changed")
            self.secrets[name] = message
        elif command.how == "dead-letter":
            self._dead_letter(message)
        if outcome.result == "done":
            del self.in_hand[command.ticket]
            is_requeued = isinstance(command, SettleMessage) and command.how == "requeue"
            (self._requeue if is_requeued else self._queue.ack)([message])
        return outcome

    def _fill(self, command: DispatchMessage | ForwardPayload, target: Target, message: Message) -> Outcome:
        cluster, assignment = self._cluster, target.message
        job = cluster.jobs.get(target.name)
        if job is None:
            record = JobRecord(
                command.namespace, target.name, "", command.scaled_job, message=assignment, holds_payload=True
            )
            if (outcome := cluster.create(record) if target.create else _LEAVING) != DONE:
                return outcome
            job = cluster.jobs[target.name]
        elif job.record.message and not job.record.message.key and not job.record.ended:
            if job.pod and job.pod.phase in ENDED:
                assignment = replace(
                    assignment, void_if="Failed" if job.pod.phase == "Failed" else "Complete"
                )
            cluster.change_job(job, message=assignment, holds_payload=True)
        elif (
            job.record.message
            and job.record.message.key == assignment.key
            and (job.record.payload in self.secrets or job.record.ended == "Complete")
        ):
            return Outcome("done", "Duplicate")
        else:
            return _LEAVING
        self.secrets[job.record.payload] = message
        self.volume_of(job).publish(message)
        return Outcome("done", assignment.void_if)

    def _release(self, command: ReleaseJob) -> Outcome:
        job, outcome = self._cluster.jobs.get(command.job.name), DONE
        if job is None or job.record.uid != command.job.uid:
            return DONE
        if message := self.secrets.pop(job.record.payload, None):
            message.done = True
            if job.record.ended != "Complete":
                self._dead_letter(message)
                outcome = Outcome("done", "DeadLettered")
        if not command.keeps_job:
            for name in command.abandoned:
                if name in self.secrets:
                    self._dead_letter(self.secrets.pop(name))
            self._volumes.pop(job.record.uid, None)
            self._cluster.change_job(job, holds_payload=False)
            if job.record.deleting:
                self._cluster.delete_job(job)
        return outcome

    def _dead_letter(self, message: Message) -> None:
        message.done = True
        self.dead_letters.append(message)
