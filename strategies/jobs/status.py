"""Writing a ScaledJob's status: at most once a second, and only what has changed since."""

import math
from typing import Any

from jobtide.pipeline.commands import WriteStatus
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import TriggerRecord
from jobtide.pipeline.specs.base import INT32_MAX
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import Phase
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.pipeline.store.trigger import TriggerState
from jobtide.strategies.conditions import condition, timestamp
from jobtide.strategies.jobs.activity import activity_of
from jobtide.strategies.jobs.backoff import describe_failures
from jobtide.strategies.jobs.levels import level_of
from jobtide.strategies.jobs.measure import queues_read_since
from jobtide.strategies.jobs.naming import name_prefix
from jobtide.strategies.jobs.unclaimed import unclaimed_jobs

_DELAY_S = 0.1  # lets the create that caused the change go first
_INTERVAL_S = 1.0
_RETRY_S = 2.0
_DECISIONS_SHOWN = ("jobs.create", "jobs.delete", "jobs.held", "message.rejected", "command.failed")


def report_status(turn: Turn) -> None:
    reporting = turn.state.reporting
    if turn.outcome and turn.outcome[0].kind == "status":
        if turn.outcome[1].result == "done":
            reporting.written = reporting.writing
        else:
            reporting.earliest = turn.now + _RETRY_S
        reporting.writing = None
    if reporting.due_at is None:
        reporting.due_at = max(turn.now + _DELAY_S, reporting.earliest)
    last_chance = turn.store.stopping and not (turn.outcome and turn.outcome[1].result != "done")
    if reporting.writing or not (last_chance or turn.reached(reporting.due_at)):
        return
    reporting.due_at = None
    if not queues_read_since(turn, 0.0):
        return  # or every restart would flicker through "unknown"
    status = _status(turn)
    if status != reporting.written:
        reporting.writing, reporting.earliest = status, turn.now + _INTERVAL_S
        record = turn.record
        command = WriteStatus(
            turn.command_id(), record.uid, record.namespace, record.name, status, bool(record.keda)
        )
        turn.send(command, Sent("status"))


def _status(turn: Turn) -> dict[str, Any]:
    state, prefix = turn.state, name_prefix(turn.record)
    ledger, creation = state.ledger, state.creation
    # Jobs that the last process made after its last status have numbers beyond ours.
    while f"{prefix}{creation.sequence + 1}" in state.jobs:
        creation.sequence += 1
    unclaimed, numbers = unclaimed_jobs(turn)
    return {
        "observedGeneration": turn.record.generation,
        "waiting": state.waiting,
        "pending": state.pending,
        "running": state.unfinished - state.pending,
        "unclaimed": unclaimed,
        "counting": _counting(turn),
        "conditions": _conditions(turn),
        "ledger": {
            "sequence": min(creation.unsettled.values(), default=creation.sequence + 1) - 1,
            "unclaimed": numbers,
            "bootSeconds": ledger.boot_s,
            "template": ledger.boot_template,
        },
        **_explanation(turn),
    }


def _explanation(turn: Turn) -> dict[str, Any]:
    """Nothing in it moves with the clock alone, or an idle ScaledJob would be written for ever."""
    state = turn.state
    activity = activity_of(state)
    explanation: dict[str, Any] = {
        **{phase.value: len(jobs) for phase, jobs in state.by_phase.items() if phase is not Phase.RUNNING},
        "activity": activity.reason,
        "explanation": activity.message,
        "triggers": [_trigger(each, state.triggers[each.key]) for each in turn.rules.triggers],
    }
    # A key that is left out stays as it is, so the last process's decisions outlive it.
    if decisions := [state.decided[type] for type in _DECISIONS_SHOWN if type in state.decided]:
        decisions.sort(key=lambda decision: -decision.sequence)
        explanation["decisions"] = [_decision(each) for each in decisions]
    return explanation


def _trigger(record: TriggerRecord, trigger: TriggerState) -> dict[str, Any]:
    shown: dict[str, Any] = {"type": record.type, "queue": record.queue}
    reading = trigger.reading
    if reading and reading.level:
        # Not the rate itself, which differs in every reading.
        wanted = min(reading.level.metric / record.value, INT32_MAX) if reading.level.active else 0
        shown["jobsWanted"] = math.ceil(wanted)
    elif reading:
        shown["ready"] = reading.ready
        if reading.unacked is not None:
            shown["unacked"] = reading.unacked
        if reading.consumers:
            shown["consumers"] = reading.consumers
        if reading.partitions:
            shown["laggingPartitions"] = reading.partitions.lagging
    if problem := trigger.problem or trigger.warning:
        shown |= {"reason": problem.reason, "message": problem.message}
    return shown


def _decision(decision: Decision) -> dict[str, Any]:
    data = decision.data
    return {
        "id": decision.id,
        "type": decision.type,
        "time": timestamp(decision.time),
        "reason": data["reason"],
        "message": data["message"],
        "jobs": len(data.get("jobs", ())),
        "inputs": data.get("inputs", {}),
    }


def _counting(turn: Turn) -> str | None:
    if turn.rules.strategy == "dispatch":
        return "Exact"
    readings = [
        each.reading for each in turn.state.triggers.values() if each.reading and not each.reading.level
    ]
    if turn.rules.strategy != "exact" or not readings:
        return None
    claims_heard = turn.rules.claimed_when or turn.state.ledger.reports_seen
    heard = claims_heard or all(reading.arrivals is not None for reading in readings)
    return "Exact" if heard else "Estimated"


def _conditions(turn: Turn) -> list[dict[str, str]]:
    state = turn.state
    problem = state.problem
    note = next((each.warning for each in state.triggers.values() if each.warning), None)
    if state.backoff.failures.places and turn.rules.strategy == "exact":
        note = describe_failures(state.backoff.failures)
    cause = problem or note or Problem("Ready", "")
    waiting = state.waiting
    active = ("Unknown", "DepthUnknown")
    if waiting is not None:
        active = ("True", "MessagesWaiting") if waiting else ("False", "QueuesEmpty")
    elif turn.rules.has_levels and all(each.reading for each in state.triggers.values()):
        active = ("False", "NoJobsWanted")
    if not waiting and level_of(turn):
        active = ("True", "JobsWanted")
    return [
        _condition(turn, "Ready", str(problem is None), cause.reason, cause.message),
        _condition(turn, "Active", *active),
        _condition(turn, "Paused", str(turn.record.paused), "Paused" if turn.record.paused else "NotPaused"),
    ]


def _condition(turn: Turn, type: str, status: str, reason: str, message: str = "") -> dict[str, str]:
    written, saved = turn.state.reporting.written, turn.record.saved.conditions
    return condition(type, status, Problem(reason, message), turn.now, written, saved)
