"""Why a ScaledJob is creating no Job now. It is worked out from the store when someone asks.

No sentence holds the present time, since a status is written whenever its sentence changes.
"""

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import Rules
from jobtide.pipeline.store.job import Phase
from jobtide.pipeline.store.scaled_job import ScaledJobState
from jobtide.strategies.jobs.allocate.backoff import backoff_warning
from jobtide.strategies.jobs.allocate.limits import PAUSED
from jobtide.strategies.jobs.report.health import job_fault_of, why_unscheduled

_PENDING_WORDS = (
    (Phase.PODLESS, "without a pod"),
    (Phase.UNSCHEDULED, "waiting for a node"),
    (Phase.STARTING, "starting"),
)


def activity_of(state: ScaledJobState) -> Problem:
    """A code and a sentence. The code is `Creating` while Jobs are being created."""
    record, creation = state.record, state.creation
    if record is None:
        return Problem("Deleted", "the ScaledJob is gone, and only its Jobs are left")
    if problem := state.fault or record.problem:
        return problem
    if record.paused:
        return PAUSED
    if creation.refusal:
        return creation.refusal
    if creation.unsettled or (state.dispatch and state.dispatch.held and not state.dispatch.problem):
        return Problem("Creating", "Jobs are being created")
    rules = record.rules
    return _hold(state, rules) or _in_dispatch(state) or _no_work(state) or _with_work(state, rules)


def _in_dispatch(state: ScaledJobState) -> Problem | None:
    """The queue may be empty while messages that have left it get no further."""
    if (dispatch := state.dispatch) is None or state.waiting != 0:
        return None
    if dispatch.problem or state.faulty:
        return dispatch.problem or job_fault_of(state)
    retrying, parked = len(dispatch.retrying), dispatch.parked
    if retrying or parked:
        words = f"the queue is empty; {retrying} wait for a retry, and {parked} for their key"
        return Problem("AwaitingRetry" if retrying else "AwaitingOrder", words)
    if state.pending > sum(state.jobs[name].phase is not Phase.RUNNING for name in dispatch.idle):
        return Problem("JobsOnTheWay", f"the queue is empty, but not every Job has started{_pending(state)}")
    return None


def _hold(state: ScaledJobState, rules: Rules) -> Problem | None:
    held = state.creation.limit
    # Not every turn has a plan, so the limits that the store itself shows are taken from there.
    if held is None or held.reason in ("Paused", "AtMaximum"):
        return None
    if rules.strategy != "exact" and state.waiting == 0 and state.unfinished >= rules.jobs_min:
        return None
    return (backoff_warning(state) if held.reason == "BackingOff" else None) or held


def _no_work(state: ScaledJobState) -> Problem | None:
    unread, waiting = None, 0
    for trigger in state.triggers.values():
        record, reading = trigger.record, trigger.reading
        if reading is None:
            cause = trigger.problem.message if trigger.problem else "no reading has come yet"
            unread = unread or Problem("DepthUnknown", f"the depth of {record.queue} is unknown: {cause}")
        elif reading.level.active if reading.level else reading.ready > record.activation:
            return None
        else:
            waiting += reading.ready
    if unread:
        return unread
    if waiting:
        return Problem("BelowActivation", f"{waiting} waiting, which is not above the activation value")
    if state.waiting is None:
        return Problem("NoJobsWanted", "no trigger asks for Jobs now")
    return Problem("QueueEmpty", "no message waits")


def _with_work(state: ScaledJobState, rules: Rules) -> Problem:
    creation = state.creation
    if rules.strategy == "exact" and state.waiting and not creation.needed:
        return _covered(state)
    if not state.waiting and (level := creation.inputs.get("level")):
        asked = f"the triggers ask for {level}, and {state.unfinished} are unfinished"
        if state.unfinished >= level:
            return Problem("LevelMet", asked)
        return Problem("AwaitingPoll", f"{asked}; those that end are replaced once a pollingInterval")
    if state.unfinished >= rules.jobs_max:
        full = f"{state.unfinished} unfinished{_pending(state)}, and maxReplicaCount is {rules.jobs_max}"
        return Problem("AtMaximum", full)
    if rules.strategy not in ("exact", "dispatch"):
        formula = f"the {rules.strategy} formula gives no more with {state.unfinished} unfinished"
        return Problem("AwaitingPoll", f"{formula}; it runs again every {rules.polling_interval_s:g} s")
    if state.dispatch and state.dispatch.problem:
        return state.dispatch.problem
    return Problem("Measuring", "the next Jobs wait for a fresh reading, or for the end of a burst")


def _covered(state: ScaledJobState) -> Problem:
    if fault := job_fault_of(state):
        return fault
    message = f"{state.waiting} waiting; {len(state.ledger.room)} on the way for them{_pending(state)}"
    return Problem("JobsOnTheWay", message)


def _pending(state: ScaledJobState) -> str:
    parts = [f"{count} {words}" for phase, words in _PENDING_WORDS if (count := state.count(phase))]
    text = ", ".join(parts) + (f"; {len(state.faulty)} failing" if state.faulty else "")
    if oldest := next(iter(state.by_phase[Phase.UNSCHEDULED]), None):
        text += why_unscheduled(state.jobs[oldest])
    return f" ({text})" if text else ""
