"""How many Jobs a ScaledJob gets, and which of them go: measure, count, allocate, act."""

from collections.abc import Iterator, Sequence

from jobtide.pipeline.stage import Stage, StagePicker
from jobtide.pipeline.store.scaled_job import ScaledJobState
from jobtide.strategies.jobs import beside_keda
from jobtide.strategies.jobs.act.create import create_jobs, settle_commands
from jobtide.strategies.jobs.act.deadline import set_deadlines
from jobtide.strategies.jobs.act.delete import sweep
from jobtide.strategies.jobs.act.move import move_idle_jobs
from jobtide.strategies.jobs.allocate.backoff import back_off, follow_failures
from jobtide.strategies.jobs.allocate.limits import apply_limits, keep_level, pack_pods
from jobtide.strategies.jobs.allocate.partitions import fit_partitions
from jobtide.strategies.jobs.count import formula
from jobtide.strategies.jobs.count.exact import count_claims, propose_exact
from jobtide.strategies.jobs.count.ledger import follow_jobs, write_off_late
from jobtide.strategies.jobs.dispatch import dispatch_messages
from jobtide.strategies.jobs.dispatch.intake import take_messages
from jobtide.strategies.jobs.measure import ask_for_readings, expire_reports
from jobtide.strategies.jobs.report.health import judge_health
from jobtide.strategies.jobs.report.status import report_fault, report_status
from jobtide.strategies.jobs.warm.dispatched import keep_warm
from jobtide.strategies.jobs.warm.pool import Pool, drop_pool, size_pool


def job_stages(custom: Sequence[Stage] = (), *, polls_only: bool = False) -> StagePicker:
    """Custom stages come before the limits, so none can break the maximum.

    With `polls_only`, KEDA's formulas run as they do in KEDA, and never between their polls.
    """
    return lambda state: tuple(_stages(state, custom, polls_only))


def _stages(state: ScaledJobState, custom: Sequence[Stage], polls_only: bool) -> Iterator[Stage]:
    record = state.record
    if state.fault:
        yield from (report_fault,) if record else ()
        return
    if record is None:  # the Jobs of a deleted ScaledJob may still hold payloads
        yield from (dispatch_messages, keep_warm)
        return
    rules = record.rules
    strategy = None if record.problem else rules.strategy
    yield settle_commands

    # Measure
    if any(trigger.reported for trigger in rules.triggers):
        yield expire_reports

    # Count
    if record.keda == "shadow":
        yield beside_keda.follow_keda
    yield from (follow_jobs, count_claims, write_off_late)
    if rules.target_wait_s is not None:
        yield size_pool
    elif Pool in state.parts:
        yield drop_pool
    yield from (follow_failures, sweep)
    if strategy == "exact":
        yield propose_exact
    elif strategy and strategy != "dispatch":
        if rules.pending_pod_conditions:
            yield formula.follow_pending
        yield formula.propose_at_polls
        if not polls_only:
            yield formula.propose_between_polls
    if state.dispatch:  # also after an edit, for the Jobs that were dispatched before it
        yield from (dispatch_messages, keep_warm)

    # Allocate
    if strategy == "exact":
        yield fit_partitions
    if rules.has_levels:
        yield keep_level
    if strategy == "exact":
        yield back_off
    if rules.fit_pods_max:
        yield pack_pods
    yield from custom
    if record.keda:
        yield beside_keda.bound_shadow if record.keda == "shadow" else beside_keda.await_handover
    yield apply_limits

    # Act
    yield take_messages if strategy == "dispatch" else create_jobs
    if rules.work_deadline_s is not None:
        yield set_deadlines
    if strategy == "dispatch" or (strategy == "exact" and rules.claimed_when):
        yield move_idle_jobs
    yield from (ask_for_readings, judge_health, report_status)
