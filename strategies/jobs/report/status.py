"""Writing a ScaledJob's status: at most once a second, and only what has changed since."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

from jobtide.pipeline.commands import WriteStatus
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.notation import INT32_MAX, format_edges
from jobtide.pipeline.stage import Turn, wakes_on
from jobtide.pipeline.store.job import RUNNING
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import ScaledJobState, Sent, TriggerState
from jobtide.strategies.conditions import condition, timestamp
from jobtide.strategies.jobs.allocate.limits import level_of
from jobtide.strategies.jobs.count.estimator import Estimator
from jobtide.strategies.jobs.count.reports import claims_are_heard
from jobtide.strategies.jobs.measure import queues_were_read
from jobtide.strategies.jobs.naming import job_number, name_prefix
from jobtide.strategies.jobs.report.activity import activity_of
from jobtide.strategies.jobs.report.health import Health, verdict_of, warning_of
from jobtide.strategies.jobs.warm.pool import Pool, shortfall

_DELAY_S = 0.1  # lets the create that caused the change go first
_INTERVAL_S = 1.0
_RETRY_S = 2.0
_DECISIONS_SHOWN = (
    "jobs.create",
    "jobs.delete",
    "jobs.held",
    "message.rejected",
    "message.retry",
    "message.dead-letter",
    "message.duplicate",
    "message.handover",
    "command.failed",
)


@part
@dataclass(slots=True)
class Reporting:
    written: dict[str, Any] | None = None
    writing: dict[str, Any] | None = None
    due_at: float | None = None
    earliest: float = 0.0
    jobs: dict[str, None] = field(default_factory=dict)  # that have yet to claim
    edges: list[int] = field(default_factory=list)  # of their numbers: each range's first, and its last + 1


@wakes_on("reading", "job", "node", "outcome")
def report_status(turn: Turn) -> None:
    reporting = turn.state.parts[Reporting]
    if turn.outcome and turn.outcome[0].kind == "status":
        _settle(turn, reporting, turn.outcome[1])
    if reporting.due_at is None:
        reporting.due_at = max(turn.now + _DELAY_S, reporting.earliest)
    last_chance = turn.store.stopping and not (turn.outcome and turn.outcome[1].result != "done")
    if reporting.writing or not (last_chance or turn.reached(reporting.due_at)):
        return
    reporting.due_at = None
    if not queues_were_read(turn):
        return  # or every restart would flicker through "unknown"
    _write(turn, reporting, _status(turn))


def report_fault(turn: Turn) -> None:
    """The one stage of a ScaledJob that is stopped. The ledger in its status stays as it was last sound."""
    state, saved, reporting = turn.state, turn.record.saved, turn.state.parts[Reporting]
    assert state.fault
    if turn.outcome and turn.outcome[0].kind == "status":
        _settle(turn, reporting, turn.outcome[1])
    if any(sent.kind == "status" for sent in state.sent.values()) or not turn.reached(reporting.earliest):
        return
    unclaimed = format_edges([edge for first, last in saved.unclaimed for edge in (first, last + 1)])
    found = {"ledger": _ledger(saved.sequence, unclaimed, saved.boot_s, saved.template)}
    stopped = {"activity": state.fault.reason, "explanation": state.fault.message, "failingJob": None}
    _write(turn, reporting, (reporting.written or found) | _outline(turn) | stopped)


def _settle(turn: Turn, reporting: Reporting, outcome: CommandEnded) -> None:
    if outcome.result == "done" and reporting.writing:
        reporting.written = reporting.writing
        turn.state.creation.saved_sequence = reporting.written["ledger"]["sequence"]
    else:
        reporting.earliest = turn.now + _RETRY_S
    reporting.writing = None


def _write(turn: Turn, reporting: Reporting, status: dict[str, Any]) -> None:
    if status != reporting.written:
        reporting.writing, reporting.earliest = status, turn.now + _INTERVAL_S
        record = turn.record
        command = WriteStatus(
            turn.command_id(), record.uid, record.namespace, record.name, status, bool(record.keda)
        )
        turn.send(command, Sent("status"))


def _status(turn: Turn) -> dict[str, Any]:
    state, prefix = turn.state, name_prefix(turn.record)
    creation, estimator, health = state.creation, state.parts[Estimator], state.parts[Health]
    # Jobs that the last process made after its last status have numbers beyond ours.
    while f"{prefix}{creation.sequence + 1}" in state.jobs:
        creation.sequence += 1
    unclaimed, numbers = unclaimed_jobs(turn)
    settled = min(creation.unsettled.values(), default=creation.sequence + 1) - 1
    return {
        **_outline(turn),
        "unclaimed": unclaimed + (len(state.dispatch.idle) if state.dispatch else 0),
        "counting": _counting(turn),
        "failingJob": health.job if health.fault and verdict_of(state) is health.fault else None,
        "dispatch": dispatch_status(state),
        "warm": warm_status(state),
        "ledger": _ledger(settled, numbers, estimator.boot_s, estimator.template or ""),
        **_explanation(turn),
    }


def _outline(turn: Turn) -> dict[str, Any]:
    state = turn.state
    return {
        "observedGeneration": turn.record.generation,
        "waiting": state.waiting,
        "pending": state.pending,
        "running": state.unfinished - state.pending,
        "conditions": _conditions(turn),
    }


def _ledger(sequence: int, unclaimed: str, boot_s: float | None, template: str) -> dict[str, Any]:
    return {"sequence": sequence, "unclaimed": unclaimed, "bootSeconds": boot_s, "template": template}


def warm_status(state: ScaledJobState) -> dict[str, Any] | None:
    if (pool := state.parts.get(Pool)) is None:
        return None
    forecast, problem = pool.forecast, shortfall(state)
    return {
        "size": pool.size,
        "expected": round(forecast.expected, 1),
        "margin": round(forecast.margin, 1),
        "leaving": pool.leaving,
        "perSecond": float(f"{forecast.per_s:.2g}"),
        "startSeconds": round(pool.start_s, 1),
        "waitSeconds": pool.waits.quantile(0.5),
        "waitSecondsP95": pool.waits.quantile(0.95),
        "idleSeconds": int(float(f"{pool.idle_s:.3g}")),
        "reason": problem and problem.reason,
        "message": problem and problem.message,
    }


def dispatch_status(state: ScaledJobState) -> dict[str, Any] | None:
    if (dispatch := state.dispatch) is None:
        return None
    tally = dispatch.tally
    ours = (tally.succeeded, tally.retried, tally.dead_lettered, tally.duplicates)
    totals = map(sum, zip(ours, dispatch.earlier_tally, strict=True))
    return {
        **dict(zip(("succeeded", "retried", "deadLettered", "duplicates"), totals, strict=True)),
        "awaitingRetry": len(dispatch.retrying),
        "awaitingOrder": dispatch.parked,
        "startSeconds": tally.to_start.quantile(0.5),
        "startSecondsP95": tally.to_start.quantile(0.95),
        "finishSeconds": tally.to_finish.quantile(0.5),
        "finishSecondsP95": tally.to_finish.quantile(0.95),
        "stoppedTemplate": dispatch.breaker.template if dispatch.breaker.is_open else None,
    }


def _explanation(turn: Turn) -> dict[str, Any]:
    """Nothing in it moves with the clock alone, or an idle ScaledJob would be written for ever."""
    state = turn.state
    activity = activity_of(state)
    explanation: dict[str, Any] = {
        **{str(phase): len(jobs) for phase, jobs in state.by_phase.items() if phase is not RUNNING},
        "failing": len(state.faulty),
        "activity": activity.reason,
        "explanation": activity.message,
        "triggers": [_trigger(each) for each in state.triggers.values()],
    }
    # A key that is left out stays as it is, so the last process's decisions outlive it.
    if decisions := [state.decided[type] for type in _DECISIONS_SHOWN if type in state.decided]:
        decisions.sort(key=lambda decision: -decision.sequence)
        explanation["decisions"] = [_decision(each) for each in decisions]
    return explanation


def _trigger(trigger: TriggerState) -> dict[str, Any]:
    record, reading = trigger.record, trigger.reading
    shown: dict[str, Any] = {"type": record.type, "queue": record.queue}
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
    readings = [each for each in turn.state.readings if not each.level]
    if turn.rules.strategy != "exact" or not readings:
        return None
    heard = claims_are_heard(turn) or all(reading.arrivals is not None for reading in readings)
    return "Exact" if heard else "Estimated"


def _conditions(turn: Turn) -> list[dict[str, str]]:
    state = turn.state
    problem = verdict_of(state)
    cause = problem or warning_of(state) or Problem("Ready", "")
    waiting = state.waiting
    active = ("Unknown", "DepthUnknown")
    if waiting is not None:
        active = ("True", "MessagesWaiting") if waiting else ("False", "QueuesEmpty")
    elif turn.rules.has_levels and state.all_are_read:
        active = ("False", "NoJobsWanted")
    if not waiting and level_of(turn):
        active = ("True", "JobsWanted")
    return [
        _condition(turn, "Ready", str(problem is None), cause.reason, cause.message),
        _condition(turn, "Active", *active),
        _condition(turn, "Paused", str(turn.record.paused), "Paused" if turn.record.paused else "NotPaused"),
    ]


def _condition(turn: Turn, type: str, status: str, reason: str, message: str = "") -> dict[str, str]:
    written, saved = turn.state.parts[Reporting].written, turn.record.saved.conditions
    return condition(type, status, Problem(reason, message), turn.now, written, saved)


def unclaimed_jobs(turn: Turn) -> tuple[int, str]:
    """How many have yet to claim, and their numbers. Only those whose room has changed are looked at."""
    ledger, prefix, unclaimed = turn.state.ledger, name_prefix(turn.record), turn.state.parts[Reporting]
    for name in {worker.partition("/")[0]: None for worker in ledger.changed}:
        waits = name in ledger.room and name not in ledger.guessed
        if ledger.by_pod and (job := turn.state.jobs.get(name)):
            waits |= any(each.name in ledger.room and each.name not in ledger.guessed for each in job.workers)
        if waits == (name in unclaimed.jobs):
            continue
        if waits:
            unclaimed.jobs[name] = None
        else:
            del unclaimed.jobs[name]
        if (number := job_number(prefix, name)) is not None:
            _mark(unclaimed.edges, number, waits)
    ledger.changed = {}
    return len(unclaimed.jobs), format_edges(unclaimed.edges)


def _mark(edges: list[int], number: int, inside: bool) -> None:
    if bisect_right(edges, number) % 2 == inside:
        return
    for edge in (number, number + 1):
        index = bisect_right(edges, edge)
        if index and edges[index - 1] == edge:
            del edges[index - 1]
        else:
            edges.insert(index, edge)
