"""How each event changes the store. Nothing here decides; it only notes what was touched."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    PodWatchChanged,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from jobtide.pipeline.events.process import CommandEnded, Stopping, Tick
from jobtide.pipeline.events.queues import MessagesTaken, ParkedFound, QueueFailed, QueueRead
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported, ReportsChanged
from jobtide.pipeline.store import reports, workloads
from jobtide.pipeline.store.dispatching import Dispatching, Held
from jobtide.pipeline.store.job import FINISHED
from jobtide.pipeline.store.reduce_nodes import NODE_REDUCERS
from jobtide.pipeline.store.scaled_job import READ, TOUCHED, ScaledJobState, Touched, TriggerState
from jobtide.pipeline.store.store import Store


def _everything(store: Store) -> Touched:
    return dict.fromkeys(store.scaled_jobs, TOUCHED)


def _listed(store: Store, event: Listed) -> Touched:
    if event.kind not in store.unlisted:
        return {}
    store.unlisted.remove(event.kind)
    return _everything(store)


def _pod_watch_changed(store: Store, event: PodWatchChanged) -> Touched:
    store.pods_seen_since = None if event.broken else store.now
    return {}


def _stopping(store: Store, event: Stopping) -> Touched:
    store.stopping = True
    return _everything(store)


def _scaled_job_changed(store: Store, event: ScaledJobChanged) -> Touched:
    record = event.record
    state = store.state_of(record.uid)
    if state.record and record.generation < state.record.generation:
        return {}
    if state.record is None or state.record.rules.template != record.rules.template:
        state.template_since = store.now
    before, state.record, state.edited = state.record, record, True
    for job in list(state.jobs.values()) if before is None else ():
        if job.record and job.record.namespace != record.namespace:
            store.remove_job(record.uid, job.record.namespace, job)
    known, state.triggers = state.triggers, {}
    for trigger in record.rules.triggers:
        state.triggers[trigger.key] = replace(known.get(trigger.key) or TriggerState(trigger), record=trigger)
    reports.listen(store, before, record)
    state.sum_up_readings()
    if record.rules.strategy == "dispatch" and state.dispatch is None:
        state.dispatch = Dispatching()
    return {record.uid: TOUCHED}


def _scaled_job_deleted(store: Store, event: ScaledJobDeleted) -> Touched:
    state = store.scaled_jobs.get(event.uid)
    if state and state.record:
        # No deletion will ever be seen for a Job that may not exist. Dispatch finds out about its own.
        for job in list(state.jobs.values()):
            if job.record is None and (job.payload is None or event.moved):
                store.remove_job(event.uid, state.record.namespace, job)
        reports.listen(store, state.record, None)
        if state.record.keda:  # it may come back in another role, in which only its Jobs still count
            blank = store.scaled_jobs[event.uid] = ScaledJobState()
            for job in state.jobs.values():
                job.workers = ()
                blank.add_job(job)
        if state.fault and state.dispatch:  # Its finalizers must come off, so it begins as after a restart.
            state.fault, state.sent = None, {}
            state.dispatch = Dispatching(stand_in=state.dispatch.stand_in)
            for job in list(state.jobs.values()):
                job.message = job.payload = None
                if job.record is None:
                    store.remove_job(event.uid, state.record.namespace, job)
        state.record, state.edited, state.triggers = None, True, {}
        state.sum_up_readings()
        store.drop_if_unused(event.uid)
    for job in list(state.jobs.values()) if state and event.moved else ():
        if job.record:
            store.remove_job(event.uid, job.record.namespace, job)
    return {event.uid: TOUCHED}


def _queue_heard(store: Store, event: QueueRead | QueueFailed) -> Touched:
    state = store.scaled_jobs.get(event.scaled_job)
    trigger = state.triggers.get(event.trigger) if state else None
    as_of = event.reading.asked_at if isinstance(event, QueueRead) else event.time
    if state is None or trigger is None or as_of < trigger.heard_at:
        return {}
    trigger.heard_at = as_of
    if isinstance(event, QueueFailed):
        trigger.reading, trigger.problem, trigger.warning = None, event.problem, None
    elif event.reading.repeats(trigger.reading):
        return {}
    else:
        trigger.reading, trigger.problem, trigger.warning = event.reading, None, event.warning
    state.sum_up_readings()
    return {event.scaled_job: READ}


def _messages_taken(store: Store, event: MessagesTaken) -> Touched:
    """The take's outcome follows at once, and sets the stages off."""
    state = store.scaled_jobs.get(event.scaled_job)
    if state and state.dispatch:
        state.dispatch.held |= {message.ticket: Held(message, store.now) for message in event.messages}
        state.dispatch.got = len(event.messages)
        state.dispatch.got_again = {message.again for message in event.messages} == {True}
    return {}


def _parked_found(store: Store, event: ParkedFound) -> Touched:
    """The check's outcome follows at once."""
    state = store.scaled_jobs.get(event.scaled_job)
    for line in state.dispatch.lines.values() if state and state.dispatch else ():
        if line.name == event.line:
            known = sorted({*line.parked.values(), *event.messages}, key=lambda each: each.place)
            line.parked = {each.key: each for each in known}
            line.last_place = max([line.last_place, *(each.place for each in known)])
    return {}


def _command_ended(store: Store, event: CommandEnded) -> Touched:
    state = store.scaled_jobs.get(event.scaled_job)
    sent = state.sent.pop(event.command, None) if state else None
    if sent is None or sent.kind == "measure":  # its reading follows as an event of its own
        return {}
    assert state
    job = state.jobs.get(sent.job)
    if sent.kind == "create" and job and job.record:
        return {}  # the watch was quicker, and it knows best
    is_minor = sent.kind == "status" or (sent.kind == "delete" and (job is None or job.phase in FINISHED))
    return {event.scaled_job: ("outcome" if is_minor else "any", (), (sent, event))}


def _scale_down(store: Store, event: Event) -> Touched:
    NODE_REDUCERS[type(event)](store.scale_down, event, store.now)
    return {}


REDUCERS: dict[type, Callable[[Store, Any], Touched]] = {
    **dict.fromkeys(NODE_REDUCERS, _scale_down),
    Listed: _listed,
    PodWatchChanged: _pod_watch_changed,
    ScaledJobChanged: _scaled_job_changed,
    ScaledJobDeleted: _scaled_job_deleted,
    JobChanged: workloads.job_changed,
    JobDeleted: workloads.job_deleted,
    PodChanged: workloads.pod_changed,
    PodDeleted: workloads.pod_deleted,
    QueueRead: _queue_heard,
    QueueFailed: _queue_heard,
    MessagesTaken: _messages_taken,
    ParkedFound: _parked_found,
    DepthReported: reports.depth_reported,
    PodReported: reports.pod_reported,
    ClaimReported: reports.claim_reported,
    ReportsChanged: reports.reports_changed,
    CommandEnded: _command_ended,
    Stopping: _stopping,
    Tick: lambda store, event: {},
}
